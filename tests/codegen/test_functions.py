"""The library functions keep the error bounds that their docstrings state."""

import re

import mpmath
import numpy as np
import pytest

import weirflow as wf
from weirflow.codegen import elementary
from weirflow.codegen.expression import Expression, argument, expand
from weirflow.codegen.loops import FUNCTIONS
from weirflow.intrinsics.fused import fused

EXACT = {
    **{name: getattr(mpmath, name) for name in ("exp", "expm1", "log", "log1p")},
    **{name: getattr(mpmath, name) for name in ("tanh", "sin", "cos")},
    "sigmoid": mpmath.sigmoid,
    "erf": mpmath.erf,
    "erfc": lambda x: mpmath.erfc(max(-40, min(x, 40))),
}
AT_EDGES = {  # For NaN, inf, -inf, 0 and -0.
    "exp": [np.nan, np.inf, 0, 1, 1],
    "expm1": [np.nan, np.inf, -1, 0, -0.0],
    "log": [np.nan, np.inf, np.nan, -np.inf, -np.inf],
    "log1p": [np.nan, np.inf, np.nan, 0, -0.0],
    "tanh": [np.nan, 1, -1, 0, -0.0],
    "sigmoid": [np.nan, 1, 0, 0.5, 0.5],
    "sin": [np.nan, np.nan, np.nan, 0, -0.0],
    "cos": [np.nan, np.nan, np.nan, 1, 1],
    "erf": [np.nan, 1, -1, 0, -0.0],
    "erfc": [np.nan, 0, 2, 1, 1],
}


def any_bits(dtype, count, seed=0):
    return (
        np.random.default_rng(seed)
        .integers(0, 256, count * dtype.size, np.uint8)
        .view(dtype.as_numpy_dtype)
    )


def assert_same(got, wanted):
    got, wanted = (np.asarray(x) for x in (got, wanted))
    assert got.dtype == wanted.dtype
    assert [repr(x) for x in got.tolist()] == [repr(x) for x in wanted.tolist()]


@pytest.mark.parametrize("dtype", [wf.float32, wf.float64])
@pytest.mark.parametrize("name", EXACT)
def test_error_is_within_the_stated_bound(name, dtype):
    bound = float(re.search(r"within ([\d.]+) ulps", getattr(elementary, name).__doc__)[1])
    random, kind = np.random.default_rng(1), dtype.as_numpy_dtype
    spans = [random.uniform(-size, size, 80) for size in (0.5, 1.5, 6, 28, 105, 746, 6e4, 1e9)]
    subnormal = np.finfo(kind).smallest_subnormal * kind([1, 3, 1000, -7])
    x = np.concatenate([*map(kind, spans), subnormal, any_bits(dtype, 100)])
    x = x[np.isfinite(x)]
    if name.startswith("log"):
        x = x[x > (0 if name == "log" else -1)]
    elif name not in ("sin", "cos"):
        x = np.clip(x, -1e4, 1e4)
    with mpmath.workdps(30), np.errstate(over="ignore"):
        for value, got in zip(x.tolist(), getattr(wf.math, name)(x).numpy().tolist(), strict=True):
            exact = EXACT[name](value)
            nearest = kind(float(exact))
            assert got == nearest or abs(got - exact) / float(np.spacing(abs(nearest))) <= bound, (
                value
            )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", AT_EDGES)
def test_special_values(name, dtype):
    got = getattr(wf.math, name)(dtype([np.nan, np.inf, -np.inf, 0, -0.0]))
    assert_same(got, dtype(AT_EDGES[name]))


def test_power_is_within_one_ulp_and_squares_exactly():
    x, y = np.float32(np.random.default_rng(0).uniform([[0], [-9]], [[30], [9]], (2, 2000)))
    np.testing.assert_array_max_ulp(wf.pow(x, y).numpy(), np.float32(np.float64(x) ** y), 1)
    assert_same(wf.pow(x, 2), x * x)


def test_integer_power_wraps():
    exponents = [0, 1, 63, 64, 1000, 2**62 + 3]
    wanted = [pow(3, exponent, 2**64) for exponent in exponents]
    assert wf.pow(np.uint64(3), np.uint64(exponents)).numpy().tolist() == wanted


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [wf.float16, wf.bfloat16])
def test_half_precision_conversions(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype)
    wide = every.astype(np.float32)
    assert_same(wf.cast(every, wf.float32), wide)
    ties = wide[:-1] / 2 + wide[1:] / 2
    x = np.concatenate([wide, ties, np.nextafter(ties, 0), any_bits(wf.float32, 5000)])
    got = wf.cast(x, dtype).numpy().astype(np.float32)
    assert_same(got, x.astype(dtype.as_numpy_dtype).astype(np.float32))


# The others call parts of the C library that have no loop of their own.
@pytest.mark.parametrize(
    "function", [f for f in FUNCTIONS if f.name not in ("sin", "cos", "float_power")], ids=str
)
def test_a_call_and_its_expansion_give_the_same_bits(function):
    for dtype in function.dtypes:
        inputs = [argument(position, dtype) for position in range(function.arity)]
        call = function(*inputs)
        whole, in_steps = fused(
            [any_bits(dtype, 500, seed) for seed in range(function.arity)],
            expression=Expression(inputs, [call, *expand([call])]),
            Tout=[call.dtype] * 2,
        )
        assert_same(whole, in_steps)
