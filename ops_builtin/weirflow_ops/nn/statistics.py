"""Means and variances, and normalising by them."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, convert_together, float32, ops, shape_of
from weirflow_ops._sizes import narrowed
from weirflow_ops.reductions.reduce import reduce_mean, reduce_sum


def _widened(x: Tensor) -> Tensor:
    """Squares overflow 16-bit floats too easily."""
    return ops.Cast(x, DstT=float32) if x.dtype.is_floating and x.dtype.size == 2 else x


def _results(
    mean: Tensor, variance: Tensor, like: Tensor, name: str | None
) -> tuple[Tensor, Tensor]:
    """The mean, which has kept its axes, in the variance's shape; both in the dtype of `like`."""
    if mean.dims is None or variance.dims is None or len(mean.dims) != len(variance.dims):
        mean = ops.Reshape(mean, shape_of(variance))
    if mean.dtype is not like.dtype:
        mean, variance = ops.Cast(mean, DstT=like.dtype), ops.Cast(variance, DstT=like.dtype)
    if name is None:
        return mean, variance
    return ops.Identity(mean, name=f"{name}/mean"), ops.Identity(variance, name=f"{name}/variance")


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and variance along `axes`. They do not depend on `shift`, a hint for accuracy."""
    x = convert_to_tensor(x)
    wide = _widened(x)
    mean = reduce_mean(wide, axes, keepdims=True)
    return _results(mean, reduce_mean(ops.SquaredDifference(wide, mean), axes, keepdims), x, name)


def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`moments`, with each element counted as often as its weight says. No weight gives zeros."""
    x = convert_to_tensor(x)
    wide = _widened(x)
    weights = ops.Cast(convert_to_tensor(frequency_weights, dtype_hint=wide.dtype), DstT=wide.dtype)
    shares = ops.DivNoNan(weights, reduce_sum(weights + ops.ZerosLike(wide), axes, keepdims=True))
    mean = reduce_sum(shares * wide, axes, keepdims=True)
    variance = reduce_sum(shares * ops.SquaredDifference(wide, mean), axes, keepdims)
    return _results(mean, variance, x, name)


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of x - shift along `axes`, and the shift."""
    x = convert_to_tensor(x)
    sizes = ops.GatherV2(shape_of(x), ops.Reshape(narrowed(axes), [-1]) % ops.Rank(x), 0)
    count = ops.Cast(ops.Prod(sizes, 0), DstT=x.dtype, name=name)
    if shift is not None:
        shift = convert_to_tensor(shift, x.dtype)
        x = x - shift
    return count, reduce_sum(x, axes, keepdims), reduce_sum(ops.Square(x), axes, keepdims), shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and variance that `sufficient_statistics` stand for."""
    sums, squares, counts = convert_together(mean_ss, variance_ss, counts)
    mean = sums / counts
    variance = ops.Sub(squares / counts, ops.Square(mean), name=name)
    return mean if shift is None else mean + shift, variance


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset. Scale and offset may be None."""
    x = convert_to_tensor(x)

    def like_x(value: Any) -> Tensor:
        value = convert_to_tensor(value, dtype_hint=x.dtype)
        return value if value.dtype is x.dtype else ops.Cast(value, DstT=x.dtype)

    factor = ops.Rsqrt(convert_to_tensor(variance, dtype_hint=x.dtype) + variance_epsilon)
    factor = like_x(factor if scale is None else factor * scale)
    if offset is None:
        return ops.Mul(x - like_x(mean), factor, name=name)
    return ops.AddV2((x - like_x(mean)) * factor, like_x(offset), name=name)
