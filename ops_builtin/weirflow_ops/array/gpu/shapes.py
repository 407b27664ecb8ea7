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
def _(input: Array) -> Array:
    y, everything = cuda.output(), regions.whole((input.nbytes,))
    regions.copy(y.reshape(-1).view(np.uint8), everything, input.reshape(-1).view(np.uint8), everything)
    return y
