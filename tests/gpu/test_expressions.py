"""The CUDA source that is generated for an element-wise expression gives the CPU's bits.

Compiling is what takes time, so each expression has many outputs.
"""

import itertools
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import weirflow as wf
from gpu.agreement import agrees
from weirflow.codegen import cuda_source, elementary, functions, loops
from weirflow.codegen.expression import (
    NATIVE,
    PRIMITIVES,
    REAL,
    Expression,
    apply,
    argument,
    bitcast,
    constant,
    make,
    rare,
    require,
    select,
    walk,
)
from weirflow.codegen.floats import HALVES, cast
from weirflow.devices.cuda import expressions, gpu
from weirflow.intrinsics.fused import fused

pytestmark = pytest.mark.usefixtures("cupy")

WAVES = (elementary.sin, elementary.cos)  # They leave huge arguments to the C library.
LIBM_ULPS = 16  # CUDA documents at most 6, but for lgamma below zero, and the CPU's has its own.


def edges(dtype):
    if dtype is wf.bool:
        return np.array([False, True])
    if dtype.is_integer:
        width = 8 * dtype.size
        ties = [2**24 + 1, 2**53 + 1, 2**62 + 2**38 + 1]  # They round on becoming floats.
        sizes = [0, 1, 2, 3, 7, width - 1, width, width + 1, dtype.max - 1, dtype.max, *ties]
        values = {dtype.min, *sizes, *[-size for size in sizes]}
        return np.array([x for x in values if dtype.min <= x <= dtype.max], dtype.as_numpy_dtype)
    limits = np.finfo(dtype.as_numpy_dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 20, 88.8, 127.9, 255.5, 710, 65520, np.inf, np.nan]
    sizes += [limits.smallest_subnormal, limits.tiny, limits.max, 1 + limits.eps, 2.0**-25, 3e-6]
    sizes += [2.0**31, 2.0**32, 2.0**63, 2.0**64]
    return np.array([*sizes, *np.negative(sizes)], dtype.as_numpy_dtype)


def combinations(*dtypes):
    """Flat arrays with every pair of edge values, and a third that goes along."""
    x, y = (each.ravel() for each in np.meshgrid(edges(dtypes[0]), edges(dtypes[1])))
    return [x, y, np.random.default_rng(0).choice(edges(dtypes[2]), x.size)]


def run(device, expression, arrays):
    with wf.device(device):
        types = [y.dtype for y in expression.outputs]
        results = fused(list(arrays), expression=expression, Tout=types)
    assert all(device[1:].upper() in y.device for y in results)
    return [y.numpy() for y in results]


def traced(function, arrays):
    inputs = [argument(i, wf.as_dtype(x.dtype)) for i, x in enumerate(arrays)]
    return Expression(inputs, function(*inputs))


def check(function, *arrays, ulps=0):
    """Bit for bit, but for which NaN it is."""
    expression = traced(function, arrays)
    results = (run(device, expression, arrays) for device in ("/gpu:0", "/cpu:0"))
    for node, found, wanted in zip(expression.outputs, *results, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        word = f"u{found.itemsize}"
        fits = found.view(word) == wanted.view(word)
        with np.errstate(all="ignore"):
            fits |= (found != found) & (wanted != wanted)
            if ulps:
                fits |= abs(found - wanted) <= ulps * np.spacing(abs(wanted))
        operands = [np.broadcast_to(x, fits.shape)[~fits] for x in arrays]
        assert fits.all(), (walk([node]), operands, found[~fits], wanted[~fits])


def operations(dtype):
    """Each exactly specified operation on this dtype, and how many operands it takes."""
    found = [
        (lambda *operands, kind=kind: apply(kind, *operands), arity)
        for kind, (arity, dtypes) in PRIMITIVES.items()
        if dtype in dtypes
    ]
    inexact = (*WAVES, functions.float_power) if dtype is wf.float64 else WAVES
    return found + [
        (function, function.arity)
        for function in loops.FUNCTIONS
        if dtype in function.dtypes and function not in inexact
    ]


def conversions(x):
    alike = [dtype for dtype in loops.STORED if dtype.size == x.dtype.size and dtype is not wf.bool]
    return [*[cast(x, dtype) for dtype in loops.STORED], *[bitcast(x, dtype) for dtype in alike]]


@pytest.mark.parametrize("dtype", NATIVE, ids=repr)
def test_every_operation_and_cast(dtype):
    def everything(x, y, z):
        constants = [constant(value, dtype) for value in edges(dtype)]
        exact = [operation(*(x, y, z)[:arity]) for operation, arity in operations(dtype)]
        if dtype in REAL:
            exact += [functions.fmod(x, y), functions.nextafter(x, y), x * y + z]
            exact += [wave(functions.fmod(x, 2.0**16)) for wave in WAVES]
        return [*exact, *conversions(x), select(x == y, z, x), rare(x != z, y, x), *constants]

    check(everything, *combinations(dtype, dtype, dtype))


@pytest.mark.parametrize("dtype", HALVES, ids=repr)
def test_every_half(dtype):
    def everything(x):
        wide = cast(x, wf.float32)
        return [*conversions(x), cast(wide * 1.5, dtype), cast(wide * 0.001, dtype)]

    check(everything, np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype))


@pytest.mark.parametrize("dtype", REAL, ids=repr)
def test_functions_of_the_c_library(dtype):
    def everything(x, y, _):
        calls = [make("libm", dtype, (x, y)[:n], name) for name, n in functions.LIBM.items()]
        calls = [call for call in calls if call is not functions.lgamma(x)]
        return [*calls, functions.lgamma(abs(x)), x**y, *[wave(x) for wave in WAVES]]

    check(everything, *combinations(dtype, dtype, dtype), ulps=LIBM_ULPS)


def numbered(*shapes):
    return [np.arange(np.prod(shape), dtype=np.float64).reshape(shape) for shape in shapes]


def mixture(*inputs):
    return [sum(x * 2.0 ** (24 * k) for k, x in enumerate(inputs)), inputs[-1]]


def test_each_way_for_inputs_to_run_along_three_axes():
    shapes = list(itertools.product((1, 5), (1, 9), (1, 31)))
    check(lambda *inputs: inputs, *numbered(*shapes))


@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(1, 1, 1), (1,)],
        [(256,), ()],
        [(1, 257, 1), (1, 1)],
        [(0, 3), (3,)],
        [(30, 1), (40,)],
        [(2, 3, 1, 1, 1), (4, 1, 5)],
        [(3, 1, 2, 1, 4, 1, 2), (2, 1, 3, 1, 5, 1)],
    ],
    ids=str,
)
def test_broadcasts(shapes):
    check(mixture, *numbered(*shapes))


@pytest.mark.parametrize("extra", [0, 1, 256, 769, 1023])
def test_four_elements_a_thread(extra):
    check(mixture, *numbered((expressions._MANY + extra,), ()))


def test_four_elements_a_thread_in_a_broadcast():
    check(mixture, *numbered((1031, 1), (1, expressions._MANY // 1000)))


def test_positions_of_64_bits(monkeypatch):
    monkeypatch.setattr(expressions, "_BEYOND_32_BITS", 0)
    check(lambda x, y: [x - y], *numbered((7, 1, 13), (11, 1)))


@pytest.mark.parametrize("count", [expressions._MOST_WORDS - 1, 512])
def test_a_sum_of_as_many_inputs_as_a_kernel_takes_and_more(count):
    agrees("AddN", list(np.arange(count * 3.0).reshape(count, 3)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_other_constants_need_no_other_kernel(dtype):
    step = wf.function(lambda x, rate: x - rate * wf.tanh(x) / (rate + 3))
    x, loaded = np.linspace(-2, 2, 100, dtype=dtype), set()
    for rate in (0.1, -0.2, 3e-41, 1e6):
        with wf.device("/gpu:0"):
            found = step(wf.constant(x), rate)
        np.testing.assert_array_equal(found, step(wf.constant(x), rate), strict=True)
        loaded.add(len(gpu.gpu_at(0).functions))
    assert len(loaded) == 1


def test_a_rare_choice_is_computed_in_a_branch_but_always_checked():
    def function(x):
        dear = functions.tan(require(x != 5, "Not five.", x))
        return [rare(x < 0, rare(x < -1, dear * 2, dear), x)]

    expression = traced(function, arrays := numbered((9,)))
    source = cuda_source.kernel_source(expression, [(True,)])
    assert source.index("report()") < source.rindex("if (v", 0, source.index("tan("))
    check(function, arrays[0] - 4, ulps=LIBM_ULPS)
    with pytest.raises(wf.errors.InvalidArgumentError, match="Not five"):
        run("/gpu:0", expression, arrays)


def test_many_inputs_with_many_axes():
    shapes = [(2, 1) * 5, (1, 2) * 5] * 30
    check(lambda *inputs: [sum(inputs)], *numbered(*shapes))


def test_each_requirement_has_its_message():
    def checked(x, y):
        return [require(x >= 0, "Must be 100% {x} or {}.", x) // y, x**y]

    x = y = np.arange(700, dtype=np.int32)
    check(checked, x, y + 1)
    for message, *arrays in [
        ("Must be 100% {x} or {}", 698 - x, y + 1),
        ("division by zero", x, y),
        ("negative integer powers", x, 1397 - 2 * y),
    ]:
        for device in "/gpu:0", "/cpu:0":
            with pytest.raises(wf.errors.InvalidArgumentError, match=message):
                run(device, traced(checked, arrays), arrays)
    check(checked, x, y + 1)


def grown(random, inputs, steps):
    """Random steps, each on earlier ones. No bitcast reads a float, whose NaN may be any."""
    nodes = list(inputs)
    for _ in range(steps):
        x = random.choice(nodes[-8:] + list(inputs))
        y, z = (cast(random.choice(nodes), x.dtype) for _ in range(2))
        if random.random() < 0.2:
            y = constant(random.choice(edges(x.dtype)), x.dtype)
        choices = [operation(*(x, y, z)[:arity]) for operation, arity in operations(x.dtype)]
        choices += [select(x != z, y, z), cast(x, random.choice(loops.STORED))] * 4
        step = random.choice(choices)
        nodes.append(cast(step, wf.float32) if step.dtype in HALVES else step)
    return nodes[len(inputs) :]


@settings(
    max_examples=5,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.tuples(*[st.sampled_from(NATIVE)] * 2, st.sampled_from(REAL)), st.integers(0, 2**32))
def test_random_expressions(dtypes, seed):
    arrays = edges(dtypes[0])[:, None], edges(dtypes[1]), edges(dtypes[2])[-5:, None, None]
    check(lambda *inputs: grown(Random(seed), inputs, 50), *arrays)
