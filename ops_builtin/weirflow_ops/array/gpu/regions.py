"""Copying between strided regions of arrays, which is all that many ops do."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

from weirflow.extend import cuda
from weirflow_ops.array.gpu.words import Array, Shape, divisor, movers, word_width

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_WORDS = {1: "uint8_t", 2: "uint16_t", 4: "uint32_t", 8: "uint64_t", 16: "Wide"}
_TILE = 32  # As in regions.cu.
_LEAST_SIDE = 8  # Narrower tiles would leave most of their threads idle.
_MOST_TILES_AT_ONCE = 1 << 20


class Region(NamedTuple):
    """Some elements of an array. The strides and the start count elements."""

    shape: Shape
    strides: Shape
    start: int = 0


@functools.lru_cache(maxsize=1024)
def whole(shape: Shape) -> Region:
    return Region(shape, tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))]))


@functools.lru_cache(maxsize=1024)
def broadcast(shape: Shape, to: Shape) -> Region:
    """An array of this shape, stretched to another."""
    pairs = zip(shape, whole(shape).strides, strict=True)
    strides = [0 if size == 1 else stride for size, stride in pairs]
    return Region(to, (*[0] * len(to), *strides)[len(strides) :])


class _Axis(NamedTuple):
    """The strides count bytes."""

    size: int
    target: int
    source: int


def _merged_axes(shape: Shape, target: Shape, source: Shape, itemsize: int) -> list[_Axis]:
    """As few as can describe the copy, the last first."""
    axes: list[_Axis] = []
    for size, to, of in reversed(list(zip(shape, target, source, strict=True))):
        if size == 1:
            continue
        axis, last = _Axis(size, to * itemsize, of * itemsize), axes[-1] if axes else None
        if last and axis[1:] == (last.size * last.target, last.size * last.source):
            axes[-1] = last._replace(size=last.size * size)
        else:
            axes.append(axis)
    return axes


def _numbers(axes: list[_Axis]) -> tuple[int, ...]:
    """What `locate` takes."""
    rows = [(*divisor(size), *strides) for size, *strides in axes or [_Axis(1, 0, 0)]]
    return tuple([number for row in rows for number in row])


@functools.lru_cache(maxsize=4096)
def _plan(
    shape: Shape, target: Shape, source: Shape, itemsize: int, alignment: int
) -> tuple[str, Any, tuple[Any, ...]]:
    """A kernel, the size of its launch, and its arguments after the two addresses."""
    axes, width = _merged_axes(shape, target, source, itemsize), itemsize
    if axes and axes[0].target == axes[0].source == itemsize:
        run, *outer = axes
        strides = [stride for axis in outer for stride in axis[1:]]
        width = word_width(alignment, run.size * itemsize, *strides)
        words = run.size * itemsize // width
        axes = [_Axis(words, width, width), *outer] if words > 1 else outer
    rows = next((axis for axis in axes[1:] if axis.source == width), None)
    is_turned = bool(axes) and axes[0].target == width < axes[0].source
    if not (rows and is_turned and min(rows.size, axes[0].size) >= _LEAST_SIDE):
        count = math.prod(axis.size for axis in axes)
        return "copy", movers(count), (count, width, _numbers(axes))
    columns, *others = axes
    others.remove(rows)
    down, across = -(-rows.size // _TILE), -(-columns.size // _TILE)
    tiles = down * across * math.prod(axis.size for axis in others)
    plane = rows.size, columns.size, rows.target, columns.source
    arguments = tiles, plane, divisor(down), divisor(across), _numbers(others)
    return f"copy_tiles<{_WORDS[width]}>", (min(tiles, _MOST_TILES_AT_ONCE),), arguments


def copy(y: Array, target: Region, x: Array, source: Region) -> Array:
    """Fill a region of `y` from one of `x` that has the same shape. Returns `y`."""
    if 0 not in target.shape:
        itemsize = y.itemsize
        to, of = y.data.ptr + target.start * itemsize, x.data.ptr + source.start * itemsize
        plan = _plan(target.shape, target.strides, source.strides, itemsize, word_width(to, of))
        _KERNELS.launch(plan[0], plan[1], to, of, *plan[2])
    return y


def read(x: Array, source: Region) -> Array:
    """The op's output, made of the elements of this region in order."""
    return copy(cuda.output(), whole(source.shape), x, source)


def copy_of(x: Array) -> Array:
    """The op's output, made of all the elements of `x`, for a kernel to change."""
    return read(x, whole((x.size,)))


@functools.lru_cache(maxsize=1024)
def _sum_axes(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, ...]:
    return _numbers(_merged_axes(shape, strides, whole(shape).strides, itemsize))


def add(y: Array, target: Region, x: Array) -> Array:
    """Add `x` to a region of `y`. Returns `y`."""
    if x.size:
        axes = _sum_axes(target.shape, target.strides, y.itemsize)
        _KERNELS.launch("add", x.size, y, target.start, x, x.size, axes)
    return y
