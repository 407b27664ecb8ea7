"""The tile kernel against NumPy, over shapes, dtypes and programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weirflow as wf
from weirflow.codegen.expression import (
    NATIVE,
    Expression,
    apply,
    argument,
    bitcast,
    constant,
    maximum,
    require,
    select,
)
from weirflow.codegen.floats import cast
from weirflow.intrinsics.fused import fused
from weirflow.ir.dtypes import INTEGERS


def run(function, *arrays):
    inputs = [argument(i, wf.as_dtype(x.dtype)) for i, x in enumerate(arrays)]
    outputs = function(*inputs)
    expression = Expression(inputs, outputs)
    results = fused(list(arrays), expression=expression, Tout=[y.dtype for y in outputs])
    return [np.asarray(y) for y in results]


@st.composite
def broadcastable(draw):
    sizes = st.sampled_from([1, 2, 3, 10, 17, 300, 2500])
    full = draw(st.lists(sizes, max_size=5).filter(lambda dims: np.prod(dims) < 100_000))
    return [
        [size if draw(st.booleans()) else 1 for size in full][draw(st.integers(0, 1)) :]
        for _ in range(3)
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(broadcastable(), st.sampled_from(["float32", "float64", "int32", "int16", "uint8"]))
def test_broadcasting(shapes, dtype):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(0, 100, dims).astype(dtype) for dims in shapes)
    got = run(lambda a, b, c: [maximum(a * b - c, 3), select(a < b, c, 7), b + 1, a], a, b, c)
    with np.errstate(over="ignore"):
        wanted = [np.maximum(a * b - c, 3), np.where(a < b, c, 7), b + 1, a]
        np.testing.assert_array_equal(wf.subtract(a, b), a - b, strict=True)
    for y, z in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(
            y, np.broadcast_to(z, np.broadcast_shapes(*shapes)), strict=True
        )


def test_outputs_that_are_constants_repeats_or_bitcasts():
    x = np.arange(5000, dtype=np.float32)
    one, twice, again, word = run(
        lambda x: [constant(1, wf.int8), x * 2, x * 2, bitcast(x * 2, wf.int32)], x
    )
    np.testing.assert_array_equal(one, np.ones(5000, np.int8), strict=True)
    for y in (twice, again, word.view(np.float32)):
        np.testing.assert_array_equal(y, x * 2, strict=True)


@pytest.mark.parametrize("count", [1, 5, 200_000])
def test_a_failed_requirement_is_reported_from_any_tile(count):
    def checked(x):
        return [require(x > 0, "Must be 100% positive.", x) + 1]

    x = np.ones(count, np.int32)
    assert (run(checked, x)[0] == 2).all()
    x[-1] = 0
    with pytest.raises(wf.errors.InvalidArgumentError, match="Must be 100% positive"):
        run(checked, x)


@pytest.mark.parametrize("dtype", INTEGERS, ids=repr)
def test_integer_division_is_total(dtype):
    edges = sorted({dtype.min, dtype.max, 0, 1, 7, max(dtype.min, -1), max(dtype.min, -7)})
    x = np.array(edges, dtype.as_numpy_dtype)
    quotients, remainders = run(
        lambda a, b: [apply("div", a, b), apply("rem", a, b)], x[:, None], x
    )
    for i, a in enumerate(edges):
        for j, b in enumerate(edges):
            exact = b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            assert quotients[i, j] == (dtype.min if exact > dtype.max else exact)
            assert remainders[i, j] == (b and a - exact * b)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", INTEGERS, ids=repr)
def test_floats_become_integers_by_truncating_and_saturating(source, dtype):
    finite = [-1e30, 1e30, 2.9, -2.9, -0.5, 2.0**31, 2.0**63, -(2.0**63), 2.0**64, 255.5, 3e9] * 3
    x = source([np.nan, np.inf, -np.inf, *finite])
    wanted = [0, dtype.max, dtype.min, *(min(max(int(v), dtype.min), dtype.max) for v in x[3:])]
    assert run(lambda x: [cast(x, dtype)], x)[0].tolist() == wanted


@pytest.mark.parametrize("source", [*INTEGERS, wf.bool], ids=repr)
def test_integers_convert_as_in_numpy(source):
    x = np.random.default_rng(0).integers(-(2**63), 2**63, 50).astype(source.as_numpy_dtype)
    x[::7] = 0
    results = run(lambda x: [cast(x, dtype) for dtype in NATIVE], x)
    for y, dtype in zip(results, NATIVE, strict=True):
        np.testing.assert_array_equal(y, x.astype(dtype.as_numpy_dtype), strict=True)


def test_equal_expressions_are_one_object_but_zeros_differ():
    x = argument(0, wf.float32)
    assert x * 2 + 1 is x * 2.0 + 1
    assert x + 0.0 is not x + -0.0


def test_a_deep_expression_needs_no_recursion():
    def count(x):
        for _ in range(5000):
            x = x + 1
        return [x]

    assert run(count, np.int32([1, 2]))[0].tolist() == [5001, 5002]
