"""Joining and splitting, with one launch for many parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.array.gpu.words import Array, divisor, movers, word_width

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_AT_ONCE = (4, 16, 96)  # A kernel is compiled for each. Arguments may take 4 KiB.
_BLOCK, _MOST_BLOCKS_A_PART = 256, 2048


def _move_parts(whole: Array, parts: Sequence[Array], axis: int, joins: bool) -> None:
    rows, start = math.prod(whole.shape[:axis]), whole.data.ptr
    pitch, pending = whole.nbytes // rows, [part for part in parts if part.size]
    for first in range(0, len(pending), _AT_ONCE[-1]):
        batch = [(x.nbytes // rows, x.data.ptr) for x in pending[first : first + _AT_ONCE[-1]]]
        width = word_width(start, pitch, *[length | address for length, address in batch])
        numbers: list[int] = []
        for length, address in batch:
            numbers += (*divisor(length // width), address, start)
            start += length
        room = next(count for count in _AT_ONCE if count >= len(batch))
        numbers += [0] * (5 * room - len(numbers))
        blocks = min(-(-movers(rows * max(batch)[0] // width) // _BLOCK), _MOST_BLOCKS_A_PART)
        arguments = joins, len(batch), rows, pitch, width, tuple(numbers)
        _KERNELS.launch("move_parts", (blocks * len(batch),), *arguments, block=_BLOCK)


def join(y: Array, parts: Sequence[Array], axis: int) -> Array:
    """Fill `y` with the parts, one after the other along an axis. Returns `y`."""
    if y.size:
        _move_parts(y, parts, axis, joins=True)
    return y


def _split(x: Array, count: int, axis: int) -> list[Array]:
    parts = [cuda.output(index) for index in range(count)]
    if x.size:
        _move_parts(x, parts, axis, joins=False)
    return parts


@ops.Pack.kernel(device="GPU", capturable=True)
def _(values: list[Array], axis: int) -> Array:
    return join(cuda.output(), values, axis)


@ops.ConcatV2.kernel(device="GPU", host=["axis"], capturable=True)
def _(values: list[Array], axis: np.ndarray) -> Array:
    return join(cuda.output(), values, axis.item())


@ops.Concat.kernel(device="GPU", host=["concat_dim"], capturable=True)
def _(concat_dim: np.ndarray, values: list[Array]) -> Array:
    return join(cuda.output(), values, concat_dim.item())


@ops.Unpack.kernel(device="GPU", capturable=True)
def _(value: Array, num: int, axis: int) -> list[Array]:
    return _split(value, num, axis)


@ops.Split.kernel(device="GPU", host=["axis"], capturable=True)
def _(axis: np.ndarray, value: Array, num_split: int) -> list[Array]:
    return _split(value, num_split, axis.item())


@ops.SplitV.kernel(device="GPU", host=["size_splits", "axis"], capturable=True)
def _(value: Array, size_splits: np.ndarray, axis: np.ndarray, num_split: int) -> list[Array]:
    return _split(value, num_split, axis.item())
