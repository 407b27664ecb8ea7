"""Padding and rolling: both shift the input, and differ in what lies beyond its ends."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from weirflow.extend import cuda, normalize_axis, ops
from weirflow_ops.array.gpu.words import Array, Shape, divisor, movers, word_width

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_EDGES = ("CONSTANT", "REFLECT", "SYMMETRIC", "WRAP")


@functools.lru_cache(maxsize=1024)
def _plan(
    padded: Shape, margins: Shape, shape: Shape, edge: str, itemsize: int, alignment: int
) -> tuple[int, tuple[int, ...]]:
    """The width of a word, and the axes that `shift` takes. An element's bytes count as an axis."""
    axes = [(itemsize, 0, itemsize)]
    for outer, margin, size in reversed(list(zip(padded, margins, shape, strict=True))):
        last_outer, last_margin, last_size = axes[-1]
        is_plain, is_mirrored = outer == size and not margin, edge in ("REFLECT", "SYMMETRIC")
        if last_outer == last_size and not last_margin and (is_plain or not is_mirrored):
            axes[-1] = outer * last_size, margin * last_size, size * last_size
        else:
            axes.append((outer, margin, size))
    stride = width = word_width(alignment, *axes[0])
    axes[0] = axes[0][0] // width, axes[0][1] // width, axes[0][2] // width
    numbers: list[int] = []
    for outer, margin, size in axes:
        numbers += (*divisor(outer), margin, size, stride)
        stride *= size
    return width, tuple(numbers)


def _shifted(x: Array, margins: list[int], edge: str, value: int = 0) -> Array:
    """`value` is the address of the constant, unless that is zero."""
    y = cuda.output()
    to, of = y.data.ptr, x.data.ptr
    width, axes = _plan(y.shape, tuple(margins), x.shape, edge, y.itemsize, word_width(to, of))
    count, beyond = y.nbytes // width, (value, y.itemsize, _EDGES.index(edge))
    _KERNELS.launch("shift", movers(count), to, of, *beyond, count, width, axes)
    return y


@ops.Pad.kernel(device="GPU", host=["paddings"], capturable=True)
@ops.MirrorPad.kernel(device="GPU", host=["paddings"], capturable=True)
def _(input: Array, paddings: np.ndarray, mode: str = "CONSTANT") -> Array:
    return _shifted(input, paddings[:, 0].tolist(), mode)


@ops.PadV2.kernel(device="GPU", host=["paddings"], capturable=True)
def _(input: Array, paddings: np.ndarray, constant_values: Array) -> Array:
    return _shifted(input, paddings[:, 0].tolist(), "CONSTANT", constant_values.data.ptr)


@ops.Roll.kernel(device="GPU", host=["shift", "axis"], capturable=True)
def _(input: Array, shift: np.ndarray, axis: np.ndarray) -> Array:
    margins = [0] * input.ndim
    for by, given in zip(shift.ravel().tolist(), axis.ravel().tolist(), strict=True):
        along = normalize_axis(given, input.ndim)
        margins[along] = (margins[along] + by) % input.shape[along]
    return _shifted(input, margins, "WRAP")
