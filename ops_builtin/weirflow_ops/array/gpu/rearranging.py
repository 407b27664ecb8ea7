"""Transposing, repeating and reversing: each reads its input with other strides."""

from __future__ import annotations

import functools

import numpy as np

from weirflow.extend import ops
from weirflow_ops.array.gpu.regions import Region, broadcast, read, whole
from weirflow_ops.array.gpu.words import Array, Shape


@functools.lru_cache(maxsize=1024)
def _transposed(shape: Shape, *perm: int) -> Region:
    strides = whole(shape).strides
    return Region(tuple([shape[axis] for axis in perm]), tuple([strides[axis] for axis in perm]))


@ops.Transpose.kernel(device="GPU", host=["perm"], capturable=True)
def _(x: Array, perm: np.ndarray) -> Array:
    return read(x, _transposed(x.shape, *perm.tolist()))


@functools.lru_cache(maxsize=1024)
def _tiled(shape: Shape, *multiples: int) -> Region:
    sizes = [size for pair in zip(multiples, shape, strict=True) for size in pair]
    return Region(tuple(sizes), tuple([n for stride in whole(shape).strides for n in (0, stride)]))


@ops.Tile.kernel(device="GPU", host=["multiples"], capturable=True)
def _(input: Array, multiples: np.ndarray) -> Array:
    return read(input, _tiled(input.shape, *multiples.tolist()))


@ops.BroadcastTo.kernel(device="GPU", host=["shape"], capturable=True)
def _(input: Array, shape: np.ndarray) -> Array:
    return read(input, broadcast(input.shape, tuple(shape.ravel().tolist())))


@functools.lru_cache(maxsize=1024)
def _reversed(shape: Shape, *axes: int) -> Region:
    strides, start = list(whole(shape).strides), 0
    for axis in axes:
        start += (shape[axis] - 1) * strides[axis]
        strides[axis] *= -1
    return Region(shape, tuple(strides), start)


@ops.ReverseV2.kernel(device="GPU", host=["axis"], capturable=True)
def _(tensor: Array, axis: np.ndarray) -> Array:
    return read(tensor, _reversed(tensor.shape, *axis.tolist()))


@ops.Reverse.kernel(device="GPU", host=["dims"], capturable=True)
def _(tensor: Array, dims: np.ndarray) -> Array:
    return read(tensor, _reversed(tensor.shape, *np.flatnonzero(dims).tolist()))
