"""Distributions with parameters: gamma, Poisson, binomial, and normal between any bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    INDICES,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    Traits,
    broadcast_dims,
    convert_to_tensor,
    convert_together,
    float32,
    float64,
    format_dims,
    int32,
    int64,
    is_known,
    op,
    ops,
    random_key,
    shape_of,
    sum_to_shape,
)
from weirflow_ops.math._series import positive_digamma
from weirflow_ops.random import _native, streams
from weirflow_ops.random.basic import drawn_dims

COUNTS = (*FLOATS, *INDICES)
# The native kernels take these. For other dtypes, a NumPy kernel has them draw in float64.
_WIDE = (float32, float64)
_INDICES = {"T": INDICES, "Tseed": INDICES}


def _dims_with_parameters(node: Node) -> Dims:
    """The inputs after the shape and the seed must broadcast to that shape."""
    dims = drawn_dims(node)
    for parameter in node.inputs[2:]:
        joint = broadcast_dims(dims, parameter.dims)
        if is_known(dims) and joint is not None and (len(joint) > len(dims) or _grew(dims, joint)):
            raise ValueError(
                f"A parameter of shape {format_dims(parameter.dims)} does not broadcast to the "
                f"shape {format_dims(dims)}."
            )
    return dims


def _grew(dims: tuple[int, ...], joint: tuple[int | None, ...]) -> bool:
    return any(size not in (None, old) for old, size in zip(dims, joint, strict=True))


@op(
    "StatelessRandomGammaV2(shape: T, seed: Tseed, alpha: dtype) -> output: dtype",
    types={"dtype": FLOATS, **_INDICES},
)
def gamma_op(node: Node) -> Dims:
    """Gamma values of concentration `alpha` and rate 1."""
    return _dims_with_parameters(node)


gamma_op.native(_native.gamma_draws, types={"dtype": _WIDE})


@gamma_op.kernel(widen=True)
def _(shape: np.ndarray, seed: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.asarray(gamma_op(shape, seed, alpha.astype(np.float64))).astype(alpha.dtype)


@gamma_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    return [None, None, by_alpha(dy, node.inputs[2], node.outputs[0])]


def by_alpha(dy: Tensor, alpha: Tensor, sample: Tensor) -> Tensor:
    """The gradient of gamma draws for their concentration."""
    return sum_to_shape(dy * gamma_grad_op(alpha, sample), alpha)


@gamma_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    # The gradient is that of a draw of fixed quantile, which a rejection sampler does not keep.
    yield Sample([4, 3], [1, 2], draw(3, low=0.1), gradient=False)
    yield Sample([0], [1, 2], draw(low=0.1), gradient=False)
    yield Sample([1], [1, 2], draw(3, low=0.1), fails=True)
    yield Sample([1], [1, 2], draw.array(-1), fails=True)


@op(
    "RandomGammaGrad(alpha: T, sample: T) -> output: T",
    types={"T": FLOATS},
    traits=Traits(elementwise=True, total=True),
)
def gamma_grad_op(node: Node) -> Dims:
    """How fast a gamma draw of fixed quantile moves with `alpha`."""
    return broadcast_dims(node.inputs[0].dims, node.inputs[1].dims)


@gamma_grad_op.kernel(widen=True)
def _(alpha: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """-(dP/da) / (dP/dx), by the power series of the incomplete gamma function P(a, x)."""
    a, x = np.broadcast_arrays(alpha.astype(np.float64), sample.astype(np.float64))
    with np.errstate(all="ignore"):
        # The series is long for a large alpha, and cancels far out in the tail.
        far = (a > 1e5) | (x > a + 6 * np.sqrt(a) + 20)
        if_large = np.where(x == a, 1, x * np.log1p((x - a) / a) / (x - a))
        in_tail = x * (np.log(x) - positive_digamma(a, np.log) + 1 / x) / (x - a + 1)
        limit = np.where(a > 1e5, if_large, in_tail)
        term, factor = np.where(far, 0, x / a), positive_digamma(a + 1, np.log) - np.log(x)
        total, n = term * factor, 1
        while (term > 1e-17 * np.abs(total)).any():
            term, factor, n = term * x / (a + n), factor + 1 / (a + n), n + 1
            total = total + term * factor
    return np.where(x == 0, 0, np.where(far, limit, total)).astype(alpha.dtype)


@gamma_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3, low=0.1), draw(2, 3, low=0.1), gradient=False)
    yield Sample(draw(low=0.1), draw(0), gradient=False)


@op(
    "StatelessRandomPoisson(shape: T, seed: Tseed, lam: Rtype, *, dtype: type) -> output: dtype",
    types={"Rtype": COUNTS, "dtype": COUNTS, **_INDICES},
)
def poisson_op(node: Node) -> Dims:
    """Poisson counts of mean `lam`."""
    return _dims_with_parameters(node)


poisson_op.no_gradient()
poisson_op.native(_native.poisson_draws, types={"Rtype": _WIDE, "dtype": (*_WIDE, *INDICES)})


@poisson_op.kernel
def _(shape: np.ndarray, seed: np.ndarray, lam: np.ndarray, dtype: DType) -> np.ndarray:
    return _fitted(np.asarray(poisson_op(shape, seed, lam.astype(np.float64), dtype=int64)), dtype)


def _fitted(counts: Any, dtype: DType) -> np.ndarray:
    if np.max(counts, initial=0) > float(dtype.max):
        raise ValueError(f"The count {np.max(counts)} does not fit in {dtype.name}.")
    return np.asarray(counts).astype(dtype.as_numpy_dtype)


@poisson_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([4, 3], [1, 2], draw(3, low=0), dtype=int32)
    yield Sample([0], [1, 2], draw(low=0), dtype=float32)
    yield Sample([2], [1, 2], draw.array(-1), dtype=int32, fails=True)


@op(
    "StatelessRandomBinomial(shape: S, seed: Tseed, counts: T, probs: T, *, dtype: type = int64)"
    " -> output: dtype",
    types={"T": FLOATS, "dtype": COUNTS, "S": INDICES, "Tseed": INDICES},
)
def binomial_op(node: Node) -> Dims:
    """The number of successes in `counts` trials, each of probability `probs`."""
    return _dims_with_parameters(node)


binomial_op.no_gradient()
binomial_op.native(_native.binomial_draws, types={"T": _WIDE, "dtype": (*_WIDE, *INDICES)})


@binomial_op.kernel
def _(
    shape: np.ndarray, seed: np.ndarray, counts: np.ndarray, probs: np.ndarray, dtype: DType
) -> np.ndarray:
    counts, probs = counts.astype(np.float64), probs.astype(np.float64)
    return _fitted(np.asarray(binomial_op(shape, seed, counts, probs, dtype=int64)), dtype)


@binomial_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([4, 3], [1, 2], draw.array([0, 5, 90]), draw(4, 1, low=0, high=1))
    yield Sample([2], [1, 2], draw.array(3), draw.array(1.5), fails=True)
    yield Sample([2], [1, 2], draw.array(2.5), draw.array(0.5), fails=True)


@op(
    "StatelessParameterizedTruncatedNormal(shape: S, seed: Tseed, means: dtype, stddevs: dtype,"
    " minvals: dtype, maxvals: dtype) -> output: dtype",
    types={"dtype": FLOATS, "S": INDICES, "Tseed": INDICES},
)
def bounded_normal_op(node: Node) -> Dims:
    """Normal values between any two bounds."""
    return _dims_with_parameters(node)


@bounded_normal_op.kernel(widen=True)
def _(
    shape: np.ndarray,
    seed: np.ndarray,
    means: np.ndarray,
    stddevs: np.ndarray,
    minvals: np.ndarray,
    maxvals: np.ndarray,
) -> np.ndarray:
    if not ((stddevs > 0) & (minvals < maxvals) & np.isfinite(means)).all():
        raise ValueError("means must be finite, stddevs positive, and minvals less than maxvals.")
    low, high = ((bound.astype(np.float64) - means) / stddevs for bound in (minvals, maxvals))
    levels = streams.uniform(seed, math.prod(shape.tolist()), 53).reshape(shape)
    z = np.asarray(np.frompyfunc(_quantile, 3, 1)(levels, low, high), np.float64)
    return np.clip(means + stddevs * z, minvals, maxvals).astype(means.dtype)


def _quantile(level: float, low: float, high: float) -> float:
    """Of the standard normal distribution, cut to [low, high]."""
    import statistics

    if low + high > 0:  # Probabilities keep their digits only in the lower tail.
        return -_quantile(1 - level, -high, -low)
    if high < -35:  # They underflow here, but the tail is all but Rayleigh's.
        share = level + (1 - level) * math.exp((high * high - low * low) / 2)
        return -math.sqrt(high * high - 2 * math.log(max(share, 1e-300)))
    first, last = (math.erfc(-bound / math.sqrt(2)) / 2 for bound in (low, high))
    probability = min(max(first + level * (last - first), 1e-300), 1 - 2**-53)
    return statistics.NormalDist().inv_cdf(probability)


@bounded_normal_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    shape, seed, means, stddevs, minvals, maxvals = node.inputs
    x = node.outputs[0]
    level = ops.Cast(ops.StatelessRandomUniform(shape, seed, dtype=float64), DstT=x.dtype)
    z = (x - means) / stddevs
    # A bound this far from the draw has no say in it, and an infinite one would make NaNs.
    low = (ops.Maximum(minvals, x - 100 * stddevs) - means) / stddevs
    high = (ops.Minimum(maxvals, x + 100 * stddevs) - means) / stddevs
    by_low = dy * (1 - level) * ops.Exp((z - low) * (z + low) / 2)
    by_high = dy * level * ops.Exp((z - high) * (z + high) / 2)
    parts = [dy - by_low - by_high, dy * z - by_low * low - by_high * high, by_low, by_high]
    return [None, None, *map(sum_to_shape, parts, node.inputs[2:])]


@bounded_normal_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    zero, one = draw.array(0), draw.array(1)
    yield Sample([2, 3], [1, 2], draw(3), draw(2, 1, low=0.5), -one, draw(3, low=0))
    yield Sample([4], [1, 2], zero, one, draw.array(5), draw.array(np.inf))
    yield Sample([0], [1, 2], zero, one, zero, one)
    yield Sample([2], [1, 2], zero, one, one, zero, fails=True)


def followed_by(shape: Any, parameter: Tensor) -> Tensor:
    """The shape of that many draws for each element of the parameter."""
    shape = convert_to_tensor(shape, dtype_hint=int32)
    return ops.ConcatV2([shape, ops.Cast(shape_of(parameter), DstT=shape.dtype)], 0)


def stateless_gamma(
    shape: Any,
    seed: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = float32,
    name: str | None = None,
) -> Tensor:
    """Gamma values, the same for the same `seed`. `shape` includes the parameters' axes."""
    x = gamma_op(shape, seed, convert_to_tensor(alpha, dtype))
    smallest = 2.0**-126 if x.dtype.name == "bfloat16" else np.finfo(x.dtype.name).tiny
    return ops.Maximum(x if beta is None else x / beta, float(smallest), name=name)


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` gamma values for each concentration `alpha` and rate `beta`."""
    alpha = convert_to_tensor(alpha, dtype)
    whole = followed_by(shape, alpha if beta is None else alpha + beta)
    return stateless_gamma(whole, random_key(seed), alpha, beta, dtype, name)


def stateless_poisson(
    shape: Any, seed: Any, lam: Any, dtype: Any = int32, name: str | None = None
) -> Tensor:
    """Poisson counts, the same for the same `seed`. `shape` includes the axes of `lam`."""
    return poisson_op(shape, seed, lam, dtype=dtype, name=name)


def poisson(
    shape: Any, lam: Any, dtype: Any = float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    """`shape` Poisson counts for each mean in `lam`."""
    lam = convert_to_tensor(lam)
    return stateless_poisson(followed_by(shape, lam), random_key(seed), lam, dtype, name)


def poisson_v1(
    lam: Any, shape: Any, dtype: Any = float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    """`poisson`, with the older order of arguments."""
    return poisson(shape, lam, dtype, seed, name)


def stateless_binomial(
    shape: Any,
    seed: Any,
    counts: Any,
    probs: Any,
    output_dtype: Any = int32,
    name: str | None = None,
) -> Tensor:
    """The number of successes in `counts` trials, the same for the same `seed`."""
    counts, probs = convert_together(counts, probs, dtype_hint=float32)
    return binomial_op(shape, seed, counts, probs, dtype=output_dtype, name=name)


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normal values between `minvals` and `maxvals`, the same for the same `seed`."""
    parameters = convert_together(means, stddevs, minvals, maxvals, dtype_hint=float32)
    return bounded_normal_op(shape, seed, *parameters, name=name)
