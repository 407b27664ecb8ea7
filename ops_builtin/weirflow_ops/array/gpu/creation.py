"""Tensors made from a few numbers."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.array.gpu.words import Array, divisor, movers

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


@ops.Fill.kernel(device="GPU", host=["dims"], capturable=True)
def _(dims: np.ndarray, value: Array) -> Array:
    y = cuda.output()
    threads = movers(y.nbytes // 16 + 1)
    _KERNELS.launch("fill", threads, y.data.ptr, y.nbytes, value.data.ptr, y.itemsize)
    return y


@ops.Range.kernel(device="GPU", host=["start", "limit", "delta"], capturable=True, widen=True)
def _(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> Array:
    y = cuda.output()
    _KERNELS.launch("count_up", y.size, y, y.size, start[()], delta[()])
    return y


@ops.OneHot.kernel(device="GPU", host=["depth"], capturable=True)
def _(indices: Array, depth: np.ndarray, on_value: Array, off_value: Array, axis: int) -> Array:
    y = cuda.output()
    sizes = divisor(y.shape[axis]), divisor(math.prod(y.shape[axis % y.ndim + 1 :]))
    target, values = (y.data.ptr, y.size, y.itemsize), (on_value.data.ptr, off_value.data.ptr)
    _KERNELS.launch("one_hot", movers(y.size), *target, indices, *sizes, *values)
    return y
