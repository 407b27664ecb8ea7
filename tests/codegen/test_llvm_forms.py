"""Each inline form gives the bits, and the errors, of the kernel that it stands for."""

import itertools

import numpy as np
import pytest

import weirflow as wf
from random_programs.checks import assert_same
from weirflow.extend import ops
from weirflow.lowering.settings import override

pytest.importorskip("llvmlite")
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float32, np.float64]


def edges(dtype):
    """Eight awkward values."""
    if dtype in FLOATS:
        return np.array([np.nan, np.inf, -3e9, 0.0, -0.0, 1e-40, -1.5, 700.25], dtype)
    limits = np.iinfo(dtype)
    return np.array(
        [limits.min, limits.max, *np.array([0, 1, -1, -7, 3, limits.bits]).astype(dtype)], dtype
    )


def check(function, *arrays):
    inputs = [wf.constant(array) for array in arrays]
    with override(executor="jit", optimize=False):
        found = wf.function(function, autograph=False)(*inputs)
    for index, pair in enumerate(zip(found, function(*inputs), strict=True)):
        try:
            assert_same(*map(np.asarray, pair))
        except AssertionError as error:
            error.add_note(f"In result {index}.")
            raise


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_on_every_pair_of_edge_cases(dtype):
    names = "AddV2 Sub Mul Maximum Less LeftShift RightShift BitwiseXor"

    def function(x, y):
        divisor = wf.where(y == 0, y + 1, y)
        divisions = [
            op(x, divisor) for op in (ops.FloorDiv, ops.FloorMod, ops.TruncateDiv, ops.TruncateMod)
        ]
        return [*divisions, *[getattr(ops, name)(x, y) for name in names.split()], ~x, wf.sign(x)]

    check(function, edges(dtype)[:, None], edges(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_on_every_pair_of_edge_cases(dtype):
    names = "AddV2 Mul RealDiv FloorDiv FloorMod Maximum Minimum Pow Atan2 Less Equal NotEqual"
    check(
        lambda x, y: [getattr(ops, name)(x, y) for name in names.split()],
        edges(dtype)[:, None],
        edges(dtype),
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_elementary_functions(dtype):
    names = (
        "Exp Expm1 Log Log1p Sin Cos Tan Tanh Sigmoid Erf Sqrt Rsqrt Round Floor Sign Softplus Relu"
    )
    values = np.concatenate([edges(dtype), np.random.default_rng(0).normal(size=3).astype(dtype)])
    check(lambda x: [getattr(ops, name)(y) for name in names.split() for y in (x, x[-1])], values)


def test_every_cast():
    kinds = [*INTEGERS, *FLOATS]
    check(
        lambda *inputs: [wf.cast(x, kind) for x in inputs for kind in (*kinds, wf.bool)],
        *map(edges, kinds),
    )


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
def test_reductions_keep_their_order(dtype):
    random = np.random.default_rng(0)
    arrays = [
        (random.normal(size=shape) * 50).astype(dtype)
        for shape in [(32,), (33,), (2, 17), (3, 4, 5)]
    ]
    reductions = [wf.reduce_sum, wf.reduce_mean, wf.reduce_prod, wf.reduce_max, wf.reduce_min]

    def function(*inputs):
        axes = {1: [0], 2: [0, 1], 3: [0, 1, 2, [0, 2], [1, 2], []]}
        return [reduce(x, axis) for x in inputs for axis in axes[x.ndim] for reduce in reductions]

    zeros = np.array([[0.0, -0.0], [-0.0, -0.0]]).astype(dtype)
    check(function, *arrays, edges(dtype).reshape(4, 2), zeros)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (1, 32, 32), (32, 32, 1), (3, 5, 2), (1, 200, 1), (8, 16, 8)], ids=str
)
def test_products_keep_their_order(dtype, sizes):
    random, flags = np.random.default_rng(0), list(itertools.product([False, True], repeat=2))
    a, b = random.normal(size=sizes[:2]).astype(dtype), random.normal(size=sizes[1:]).astype(dtype)

    def function(*inputs):
        return [wf.matmul(inputs[left], inputs[2 + right], left, right) for left, right in flags]

    check(function, a, a.T, b, b.T)


def test_a_matrix_that_is_invariant_only_in_the_inner_loop():
    def function(matrix, x):
        def outer(i, matrix, x):
            inner = lambda j, x: (j + 1, wf.tanh(wf.matmul(x, matrix, transpose_b=True)))  # noqa: E731
            return i + 1, wf.sin(matrix), wf.while_loop(lambda j, _: j < 3, inner, (0, x))[1]

        return wf.while_loop(lambda i, *_: i < 3, outer, (0, matrix, x))

    for size in (4, 20, 100):
        check(function, *np.split(np.random.default_rng(0).normal(size=(size + 1, size)), [size]))


def test_lookups_that_are_out_of_the_ordinary():
    table = np.arange(600.0).reshape(200, 3)
    check(
        lambda x, i: [x[i], x[-i], x[i, -1], wf.gather(x, i), wf.gather_nd(x, [i, 2])], table, 199
    )


@pytest.mark.parametrize(
    "step",
    [
        lambda i: 10 // (3 - i),
        lambda i: wf.reduce_sum([10, 10] % wf.stack([1, 3 - i])),
        lambda i: 2 ** (2 - i),
        lambda i: wf.gather([1, 2, 3], i),
        lambda i: wf.gather([1, 2, 3], [0, i])[1],
        lambda i: wf.slice([1, 2, 3, 4], [i], [2])[1],
        lambda i: wf.constant([1, 2, 3])[-1 - i],
        lambda i: wf.TensorArray(wf.int32, 3).write(0, i).write(i, i).read(0),
    ],
)
def test_errors_are_the_interpreters(step):
    def function(n):
        return wf.while_loop(lambda i, _: i < n, lambda i, total: (i + 1, total + step(i)), (0, 0))

    def message(executor):
        with override(executor=executor), pytest.raises(wf.errors.InvalidArgumentError) as caught:
            wf.function(function)(wf.constant(9))
        return str(caught.value)

    assert "in iteration 3:" in message("jit") == message("plan")


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int64])
def test_ops_along_a_short_axis(dtype):
    def function(*inputs):
        flags = list(itertools.product([False, True], repeat=2))
        pairs = [(x, axis) for x in inputs for axis in range(-1, x.ndim - 1)]
        return [
            *[find(x, axis) for x, axis in pairs for find in (wf.argmax, wf.argmin, wf.reduce_sum)],
            *[wf.cumsum(x, axis, *each) for x, axis in pairs for each in flags],
            *[wf.math.cumprod(x, axis, True) for x, axis in pairs],
        ]

    values = (np.random.default_rng(0).normal(size=(12, 9)) * 3).astype(dtype)
    check(function, edges(dtype).reshape(4, 2), edges(dtype)[[0, 0]], values[0], values)


def test_one_hot():
    check(
        lambda i, on: [wf.one_hot(i, 3, on, -on, axis) for axis in (-1, 0, 1)],
        [[0, 2], [-1, 3]],
        1.5,
    )


@pytest.mark.parametrize("rows", [5, 400])
def test_several_parts_at_once(rows):
    def function(x, i):
        pairs, twice = wf.stack([i, i[::-1] % 3], 1), wf.concat([i, i], 0)[:, None]
        return [
            wf.gather(x, i),
            wf.gather_nd(x, pairs),
            wf.slice(x, [i[1], i[2]], [2, 2]),
            wf.tensor_scatter_nd_update(x + 1, pairs, x[0]),
            wf.tensor_scatter_nd_update(x + 2, twice, wf.concat([x[:3], -x[:3]], 0)),
            wf.tensor_scatter_nd_add(x + 3, twice, wf.concat([x[:3], x[2:5]], 0)),
        ]

    check(function, np.random.default_rng(0).normal(size=(rows, 3)), [4, 3, 1])
