"""Shapes, which the host knows without asking the GPU, and the same bytes as another dtype."""

from __future__ import annotations

import numpy as np

from weirflow.extend import DType, cuda, ops
from weirflow_ops.array.gpu import regions
from weirflow_ops.array.gpu.words import Array


@ops.Shape.kernel(device="GPU", host=["output"])
def _shape(input: Array, out_type: DType) -> np.ndarray:
    return np.array(input.shape, out_type.name)


@ops.ShapeN.kernel(device="GPU", host=["output"])
def _(input: list[Array], out_type: DType) -> list[np.ndarray]:
    return [_shape(x, out_type) for x in input]


@ops.Size.kernel(device="GPU", host=["output"])
def _(input: Array, out_type: DType) -> np.ndarray:
    return np.array(input.size, out_type.name)


@ops.Rank.kernel(device="GPU", host=["output"])
def _(input: Array) -> np.ndarray:
    return np.array(input.ndim, np.int32)


@ops.Bitcast.kernel(device="GPU", capturable=True)
def _(input: Array, type: DType) -> Array:
    """A view, unless the new dtype cannot start where the input does."""
    import cupy

    if input.data.ptr % type.size:
        everything = regions.whole(input.shape)
        input = regions.copy(cuda.empty(input.shape, input.dtype), everything, input, everything)
    shape = input.shape[:-1] if input.itemsize < type.size else input.shape
    parts = (input.itemsize // type.size,) if input.itemsize > type.size else ()
    return cupy.ndarray(shape + parts, type.as_numpy_dtype, input.data)
