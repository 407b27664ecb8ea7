"""Operators that measure, reshape, join, split and pad."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import weirflow as wf
from weirflow.formats.onnx.layout import parts, permuted, plain, shared_order, stored_as
from weirflow.formats.onnx.static import (
    Ints,
    Size,
    Tensor,
    axis_in,
    entries,
    frozen,
    known_dims,
    known_ints,
    rank,
    reshaped,
    scalar,
    size_of,
    sizes_of,
    sliced,
    vector,
)
from weirflow.formats.onnx.table import operator
from weirflow.registry.catalog import ops


@operator("Identity", lazy=True)
def identity(x: Any) -> Any:
    return x


@operator("Shape", lazy=True)
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    stored, order = parts(x)
    sizes = vector([size_of(stored, axis) for axis in order[start:end]])
    return sizes if wf.is_tensor(sizes) else frozen(sizes)


@operator("Size", lazy=True)
def size(x: Tensor) -> Tensor:
    return wf.size(parts(x)[0], wf.int64)


@operator("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = entries(shape)
    for axis, wanted in enumerate([] if allowzero else sizes[: rank(x)]):
        if wf.is_tensor(wanted):
            sizes[axis] = wf.where(wf.equal(wanted, 0), size_of(x, axis), wanted)
        elif wanted == 0:
            sizes[axis] = size_of(x, axis)
    return reshaped(x, sizes)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    sizes, axis = sizes_of(x), axis if axis == rank(x) else axis_in(axis, rank(x))
    return reshaped(x, [math.prod(sizes[:axis]), math.prod(sizes[axis:])])


@operator("Squeeze")
def squeeze(x: Tensor, axes: Tensor = None) -> Tensor:
    if axes is None:
        return reshaped(x, [size for size in known_dims(x) if size != 1])
    axes = known_ints(axes, "`axes`")
    return wf.squeeze(x, axes) if axes else x


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    axes = known_ints(axes, "`axes`")
    for axis in sorted(axis_in(axis, rank(x) + len(axes)) for axis in axes):
        x = wf.expand_dims(x, axis)
    return x


@operator("Transpose", lazy=True)
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    if perm is not None and sorted(perm) != list(range(rank(x))):
        raise ValueError(f"{perm} is not an order of {rank(x)} axes.")
    return permuted(x, range(rank(x))[::-1] if perm is None else perm)


@operator("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    wanted = entries(shape)
    count = max(rank(x), len(wanted))
    pairs = zip(*[[1] * (count - len(each)) + each for each in (sizes_of(x), wanted)], strict=True)
    sizes = [_broadcast_size(*pair) for pair in pairs]
    return wf.broadcast_to(x, vector(sizes))


def _broadcast_size(have: Size, wanted: Size) -> Size:
    if not wf.is_tensor(wanted):
        return have if wanted == 1 else wanted
    if not wf.is_tensor(have) and have == 1:
        return wanted
    return wf.where(wf.equal(wanted, 1), have, wanted)


@operator("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return wf.tile(x, repeats)


@operator("Concat", lazy=True)
def concat(*inputs: Tensor, axis: int) -> Tensor:
    count = rank(inputs[0])
    if any(rank(x) != count for x in inputs):
        raise ValueError("its inputs differ in rank.")
    order = shared_order(inputs) or range(count)
    joined = wf.concat([stored_as(x, order) for x in inputs], order[axis_in(axis, count)])
    return permuted(joined, order)


@operator("Split", lazy=True)
def split_(
    x: Tensor, split: Tensor = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    stored, order = parts(x)
    axis = order[axis_in(axis, rank(x))]
    if num_outputs not in (0, outputs):
        raise ValueError(f"num_outputs is {num_outputs}, but it has {outputs} outputs.")
    if split is None:
        total = size_of(stored, axis)
        each = (total + outputs - 1) // outputs
        split = vector([each] * (outputs - 1) + [total - each * (outputs - 1)])
    return tuple([permuted(part, order) for part in wf.split(stored, split, axis, num=outputs)])


@operator("Slice", lazy=True)
def slice_(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor = None, steps: Tensor = None
) -> Tensor:
    stored, order = parts(x)
    starts, ends = entries(starts), entries(ends)
    axes = range(len(starts)) if axes is None else known_ints(axes, "`axes`")
    steps = [1] * len(starts) if steps is None else entries(steps)
    whole = (1 << len(order)) - 1
    begin, end, stride = [0] * rank(x), [0] * rank(x), [1] * rank(x)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        axis = order[axis_in(axis, rank(x))]
        begin[axis], end[axis], stride[axis] = _bounds(stored.dims[axis], *bounds)
        whole &= ~(1 << axis)
    part = wf.strided_slice(stored, vector(begin), vector(end), vector(stride), whole, whole)
    return permuted(part, order)


def _bounds(size: int | None, start: Size, end: Size, step: Size) -> tuple[Size, Size, Size]:
    """Python's slice for ONNX's. They differ only when going backwards from or to far outside."""
    if wf.is_tensor(step) or step > 0:
        return start, end, step
    if size and not wf.is_tensor(start):
        start = max(start, -size)
    if not wf.is_tensor(end) and end in (2**31 - 1, 2**63 - 1):  # Exporters mean "to the end".
        end = -end
    return start, end, step


@operator("Pad", lazy=True)
def pad(
    x: Tensor,
    pads: Tensor,
    value: Tensor = None,
    axes: Tensor = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    stored, order = parts(x)
    axes = range(rank(x)) if axes is None else known_ints(axes, "`axes`")
    amounts = entries(pads)
    widths = [(0, 0)] * rank(x)
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        widths[order[axis_in(axis, rank(x))]] = before, after
    if mode == "constant":
        return permuted(padded(stored, widths, None if value is None else scalar(value)), order)
    stored = _cropped(stored, widths)
    for axis, pair in enumerate(widths):
        before, after = map(_positive, pair)
        if not (_is_zero(before) and _is_zero(after)):
            size = size_of(stored, axis)
            positions = wf.range(-before, size + after, dtype=wf.int64)
            stored = wf.gather(stored, folded_back(positions, size, mode), axis=axis)
    return permuted(stored, order)


def folded_back(positions: Tensor, size: Size, mode: str) -> Tensor:
    """For positions on an endless axis, the ones within `size` that they repeat."""
    last = wf.cast(size - 1, wf.int64)
    if mode == "edge":
        return wf.minimum(wf.maximum(positions, 0), last)
    if mode == "wrap":
        return positions % size
    return last - wf.abs(positions % wf.maximum(2 * last, 1) - last)


def padded(x: Tensor, widths: Sequence[tuple[Size, Size]], value: Any = None) -> Tensor:
    """`x` with a value (zero by default) before and after each axis. Negative widths crop."""
    flat = [_positive(width) for pair in widths for width in pair]
    if not all(map(_is_zero, flat)):
        paddings = wf.reshape(vector(flat), [-1, 2])
        x = ops.Pad(x, paddings) if value is None else ops.PadV2(x, paddings, value)
    return _cropped(x, widths)


def _cropped(x: Tensor, widths: Sequence[tuple[Size, Size]]) -> Tensor:
    """`x` less what negative widths remove."""
    slices = {}
    for axis, (before, after) in enumerate(widths):
        start, cut = _positive(-before), _positive(-after)
        if not (_is_zero(start) and _is_zero(cut)):
            slices[axis] = slice(start, _positive(size_of(x, axis) - cut))
    return sliced(x, slices)


def _positive(size: Size) -> Size:
    return wf.maximum(size, 0) if wf.is_tensor(size) else max(size, 0)


def _is_zero(size: Size) -> bool:
    return not wf.is_tensor(size) and size == 0


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = sizes_of(x)
    depth, block = channels // blocksize**2, [blocksize, blocksize]
    split = [*block, depth] if mode == "DCR" else [depth, *block]
    order = [0, 3, 4, 1, 5, 2] if mode == "DCR" else [0, 1, 4, 2, 5, 3]
    x = plain(permuted(reshaped(x, [batch, *split, height, width]), order))
    return reshaped(x, [batch, depth, height * blocksize, width * blocksize])


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = sizes_of(x)
    height, width = height // blocksize, width // blocksize
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    x = plain(permuted(reshaped(x, [batch, channels, height, blocksize, width, blocksize]), order))
    return reshaped(x, [batch, channels * blocksize**2, height, width])


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    return wf.reverse_sequence(x, lengths, time_axis, batch_axis)
