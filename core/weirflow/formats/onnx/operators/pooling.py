"""Pooling, and the operators that put windows back."""

from __future__ import annotations

import functools
import math
from typing import Literal

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import channels_last, permuted, stored_as
from weirflow.formats.onnx.operators.reductions import reduced
from weirflow.formats.onnx.operators.shapes import padded
from weirflow.formats.onnx.operators.windows import (
    AutoPad,
    Widths,
    Window,
    all_axes,
    as_images,
    explicit,
    from_images,
    planar,
)
from weirflow.formats.onnx.static import (
    Ints,
    Tensor,
    entries,
    known_ints,
    rank,
    reshaped,
    sizes_of,
    vector,
)
from weirflow.formats.onnx.table import operator
from weirflow.registry.catalog import ops


def _reach(x: Tensor, window: Window, auto_pad: AutoPad, ceil_mode: int) -> Widths:
    """The padding, with what rounding up adds to it."""
    padding = window.padding(x, auto_pad)
    if not ceil_mode or auto_pad != "NOTSET":
        return padding
    pairs = zip(padding, window.overhang(x, padding), strict=True)
    return [(before, after + extra) for (before, after), extra in pairs]


def _has_kernel(window: Window) -> bool:
    """Whether our pooling ops take this window."""
    return len(window.kernel) <= 3 and max(window.dilations) == 1


def _pool(op: str, x: Tensor, window: Window, **padding: object) -> Tensor:
    pool = getattr(ops, f"{op}3D" if len(window.kernel) == 3 else op)
    y = pool(as_images(x), ksize=planar(window.kernel), strides=planar(window.strides), **padding)
    return from_images(y, window)


def _means(x: Tensor, window: Window, widths: Widths) -> Tensor:
    """The mean of each window, in which padding counts as zeros."""
    x = padded(x, all_axes(widths))
    if _has_kernel(window):
        return _pool("AvgPool", x, window, padding="VALID")
    return wf.add_n(list(window.taps(x))) / math.prod(window.kernel)


@operator("MaxPool", lazy=True)
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: Literal[0, 1] = 0,
    strides: Ints | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    window, order = Window(kernel_shape, strides, dilations, pads), channels_last(rank(x))
    x = stored_as(x, order)
    widths = _reach(x, window, auto_pad, ceil_mode)
    is_thin = all(max(pair) < size for pair, size in zip(widths, window.kernel, strict=True))
    if outputs == 1 and _has_kernel(window) and len(widths) < 3 and is_thin:
        y = _pool("MaxPool", x, window, padding="EXPLICIT", explicit_paddings=explicit(widths))
        return (permuted(y, order),)
    filled = padded(x, all_axes(widths), -math.inf if x.dtype.is_floating else x.dtype.min)
    if _has_kernel(window) and x.dtype.is_floating:
        y = _pool("MaxPool", filled, window, padding="VALID")
    else:
        y = functools.reduce(wf.maximum, window.taps(filled))
    if outputs == 1:
        return (permuted(y, order),)
    places = padded(_flat_positions(x, storage_order), all_axes(widths), -1)
    winners = wf.zeros_like(y, wf.int64)
    for values, place in reversed(list(zip(window.taps(filled), window.taps(places), strict=True))):
        wins = (wf.equal(values, y) | wf.not_equal(values, values)) & (place >= 0)
        winners = wf.where(wins, place, winners)
    return permuted(y, order), permuted(winners, order)


def _flat_positions(x: Tensor, column_major: int) -> Tensor:
    """Where each element of channels-last images lies when they are flattened, channels first."""
    batch, *sizes, channels = sizes_of(x)
    middle = range(2, rank(x))[:: -1 if column_major else 1]
    positions = wf.range(wf.size(x, wf.int64))
    positions = reshaped(positions, [batch, channels, *(sizes[::-1] if column_major else sizes)])
    return wf.transpose(positions, [0, *middle, 1])


@operator("AveragePool", lazy=True)
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window, order = Window(kernel_shape, strides, dilations, pads), channels_last(rank(x))
    x = stored_as(x, order)
    widths = _reach(x, window, auto_pad, ceil_mode)
    y = _means(x, window, widths)
    # Whether what rounding up adds is padding is disputed. PyTorch, the source of such models,
    # says no. It has no dilated windows, and for those ONNX's reference says yes.
    padding = window.padding(x, auto_pad) if max(window.dilations) == 1 else widths
    counted = np.array(padding) * bool(count_include_pad)
    if (uncounted := widths - counted).any():
        sizes = zip(sizes_of(x)[1:-1], counted.sum(1).tolist(), strict=True)
        ones = wf.ones(vector([1, *[size + more for size, more in sizes], 1]), x.dtype)
        y /= _means(ones, window, uncounted.tolist())
    return permuted(y, order)


@operator("LpPool", lazy=True)
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window, order = Window(kernel_shape, strides, dilations, pads), channels_last(rank(x))
    x = stored_as(x, order)
    means = _means(wf.abs(x) ** p, window, _reach(x, window, auto_pad, ceil_mode))
    return permuted((means * math.prod(kernel_shape)) ** (1 / p), order)


@operator("GlobalAveragePool", lazy=True)
def global_average_pool(x: Tensor) -> Tensor:
    return reduced(wf.reduce_mean, x, list(range(2, rank(x))))


@operator("GlobalMaxPool", lazy=True)
def global_max_pool(x: Tensor) -> Tensor:
    return reduced(wf.reduce_max, x, list(range(2, rank(x))))


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return wf.reduce_sum(wf.abs(x) ** p, list(range(2, rank(x))), keepdims=True) ** (1 / p)


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window, sizes = Window(kernel_shape, strides, None, pads), sizes_of(x)
    geometry = zip(sizes[2:], window.strides, window.kernel, window.pads, strict=True)
    sizes[2:] = [(size - 1) * stride + k - sum(pair) for size, stride, k, pair in geometry]
    sizes = sizes if output_shape is None else entries(output_shape)
    zeros = wf.zeros(vector([math.prod(sizes)]), x.dtype)
    flat = ops.TensorScatterUpdate(zeros, wf.reshape(indices, [-1, 1]), wf.reshape(x, [-1]))
    return reshaped(flat, sizes)


@operator("Col2Im")
def col2im(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = Window(known_ints(block_shape, "`block_shape`"), strides, dilations, pads)
    sizes = known_ints(image_shape, "`image_shape`")
    count, area = math.prod(sizes), math.prod(window.kernel)
    # What falls on the padding has the segment -1, which is dropped.
    places = padded(reshaped(wf.range(count), [1, *sizes, 1]), all_axes(window.pads), -1)
    segments = wf.reshape(wf.stack(list(window.taps(places))), [area, -1])
    batch, rows, positions = sizes_of(x)
    blocks = wf.transpose(reshaped(x, [batch, rows // area, area, positions]), [2, 3, 0, 1])
    sums = wf.math.unsorted_segment_sum(blocks, segments, count)
    return reshaped(wf.transpose(sums, [1, 2, 0]), [batch, rows // area, *sizes])
