"""Reading, replacing and adding to a slice.

The CPU's `prepare` does not look at where a slice starts, so that is checked here.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.array._keys import MASKS, key_of, sliced_dims
from weirflow_ops.array.gpu.regions import Region, add, broadcast, copy, copy_of, read, whole
from weirflow_ops.array.gpu.words import Array, Shape

_BOUNDS = ["begin", "end", "strides"]
_masks_of = operator.itemgetter(*MASKS)


@functools.lru_cache(maxsize=1024)
def _block(shape: Shape, begin: Shape, size: Shape) -> Region:
    sizes, strides = [], whole(shape).strides
    for limit, start, length in zip(shape, begin, size, strict=True):
        if not 0 <= start <= limit - max(length, 0):
            raise ValueError(
                f"A slice of size {list(size)} from {list(begin)} does not fit in "
                f"shape {list(shape)}."
            )
        sizes.append(limit - start if length < 0 else length)
    return Region(tuple(sizes), strides, sum(map(operator.mul, begin, strides)))


@ops.Slice.kernel(device="GPU", host=["begin", "size"], capturable=True)
def _(input: Array, begin: np.ndarray, size: np.ndarray) -> Array:
    return read(input, _block(input.shape, tuple(begin.tolist()), tuple(size.tolist())))


@ops._TensorSliceAdd.kernel(device="GPU", host=["begin"], capturable=True, widen=True)
def _(input: Array, begin: np.ndarray, value: Array) -> Array:
    return add(copy_of(input), _block(input.shape, tuple(begin.tolist()), value.shape), value)


@functools.lru_cache(maxsize=1024)
def _indexed(shape: Shape, masks: Shape, *bounds: Shape) -> Region:
    key = key_of(bounds, dict(zip(MASKS, masks, strict=True)))
    sliced: Any = sliced_dims(shape, key)
    at, skipped = key.index(...), len(shape) + key.count(None) + 1 - len(key)
    key[at : at + 1] = [slice(None)] * skipped
    axes, strides, start = zip(shape, whole(shape).strides, strict=True), [], 0
    for entry in key:
        size, stride = (1, 0) if entry is None else next(axes)
        picked = range(size)[slice(None) if entry is None else entry]
        if isinstance(picked, range):
            strides.append(picked.step * stride)
        start += stride * (picked.start if isinstance(picked, range) else picked)
    return Region(sliced, tuple(strides), start)


def _region(shape: Shape, bounds: Any, attrs: dict[str, Any]) -> Region:
    return _indexed(shape, _masks_of(attrs), *[tuple(vector.tolist()) for vector in bounds])


@ops.StridedSlice.kernel(device="GPU", host=_BOUNDS, capturable=True)
def _(input: Array, *bounds: np.ndarray, **attrs: Any) -> Array:
    return read(input, _region(input.shape, bounds, attrs))


def _written(y: Array, *inputs: Any, **attrs: Any) -> Array:
    *bounds, value = inputs
    target = _region(y.shape, bounds, attrs)
    return copy(y, target, value, broadcast(value.shape, target.shape))


@ops.StridedSliceGrad.kernel(device="GPU", host=["shape", *_BOUNDS], capturable=True)
def _(shape: np.ndarray, *inputs: Any, **attrs: Any) -> Array:
    return _written(cuda.zeros(shape.ravel().tolist(), inputs[-1].dtype), *inputs, **attrs)


@ops.TensorStridedSliceUpdate.kernel(device="GPU", host=_BOUNDS, capturable=True)
def _(input: Array, *inputs: Any, **attrs: Any) -> Array:
    return _written(copy_of(input), *inputs, **attrs)


@ops._TensorStridedSliceAdd.kernel(device="GPU", host=_BOUNDS, capturable=True, widen=True)
def _(input: Array, *inputs: Any, **attrs: Any) -> Array:
    *bounds, value = inputs
    return add(copy_of(input), _region(input.shape, bounds, attrs), value)
