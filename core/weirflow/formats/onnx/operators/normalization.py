"""Normalisation layers."""

from __future__ import annotations

from typing import Literal

import weirflow as wf
from weirflow.formats.onnx.layout import channels_last, permuted, stored_as
from weirflow.formats.onnx.operators.shapes import padded
from weirflow.formats.onnx.static import Ints, Tensor, axis_in, rank, reshaped, size_of, sizes_of
from weirflow.formats.onnx.table import operator
from weirflow.formats.onnx.tensors import dtype_of


def _widened(x: Tensor, stash_type: int = 1) -> Tensor:
    """`x` in the dtype for its statistics, unless it is more precise already."""
    dtype = dtype_of(stash_type)
    return wf.cast(x, dtype) if dtype.size > x.dtype.size else x


def _standardized(x: Tensor, axes: Ints, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with no mean and unit variance; its mean; and the inverse of its deviation."""
    mean = wf.reduce_mean(x, list(axes), keepdims=True)
    centred = x - mean
    factor = wf.math.rsqrt(wf.reduce_mean(wf.square(centred), list(axes), keepdims=True) + epsilon)
    return centred * factor, mean, factor


def _order(x: Tensor) -> Ints:
    """The layout that has the channels last. A vector is a batch with one channel."""
    return channels_last(rank(x)) if rank(x) > 1 else [0]


@operator("BatchNormalization", lazy=True)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    stored, updated = _widened(stored_as(x, _order(x))), []
    if training_mode:
        moments = wf.nn.moments(stored, list(range(max(rank(x) - 1, 1))))
        for old, new in zip((mean, variance), moments, strict=True):
            updated.append(old * momentum + wf.cast(new, old.dtype) * (1 - momentum))
        mean, variance = moments
    scale, bias, mean, variance = (wf.cast(v, stored.dtype) for v in (scale, bias, mean, variance))
    factor = scale * wf.math.rsqrt(variance + epsilon)
    y = wf.cast(stored * factor + (bias - mean * factor), x.dtype)
    return permuted(y, _order(x)), *updated


@operator("InstanceNormalization", lazy=True)
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    y = _standardized(_widened(stored_as(x, _order(x))), range(1, rank(x) - 1), epsilon)[0]
    return permuted(wf.cast(y, x.dtype) * scale + bias, _order(x))


@operator("GroupNormalization", lazy=True)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    stored = _widened(stored_as(x, _order(x)), stash_type)
    sizes = sizes_of(stored)
    groups = reshaped(stored, [sizes[0], -1, num_groups, sizes[-1] // num_groups])
    y = wf.cast(_standardized(groups, [1, 3], epsilon)[0], x.dtype)
    # Before opset 21 there is one scale and bias for each group, and since then for each channel.
    scale, bias = (wf.reshape(each, [num_groups, -1]) for each in (scale, bias))
    return permuted(reshaped(y * scale + bias, sizes), _order(x))


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    axes = range(axis_in(axis, rank(x)), rank(x))
    y, *statistics = _standardized(_widened(x, stash_type), axes, epsilon)
    y = wf.cast(y, x.dtype) * scale
    return y if bias is None else y + bias, *[wf.cast(s, dtype_of(stash_type)) for s in statistics]


@operator("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide, axes = _widened(x, stash_type), list(range(axis_in(axis, rank(x)), rank(x)))
    y = wide * wf.math.rsqrt(wf.reduce_mean(wf.square(wide), axes, keepdims=True) + epsilon)
    return wf.cast(y, scale.dtype) * scale


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    total = wf.reduce_sum(wf.abs(x) if p == 1 else wf.square(x), axis, keepdims=True)
    return wf.math.divide_no_nan(x, total if p == 1 else wf.sqrt(total))


@operator("LRN", lazy=True)
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    stored = _widened(stored_as(x, _order(x)))
    rows = reshaped(wf.square(stored), [-1, 1, size_of(stored, -1), 1])
    rows = padded(rows, [(0, 0), (0, 0), ((size - 1) // 2, size // 2), (0, 0)])
    means = reshaped(wf.nn.avg_pool2d(rows, [1, size], 1, "VALID"), sizes_of(stored))
    return permuted(wf.cast(stored * (bias + alpha * means) ** -beta, x.dtype), _order(x))
