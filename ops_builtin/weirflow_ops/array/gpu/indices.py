"""Ops whose results are indices."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.array.gpu.words import Array, divisors

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_WARPS_IN_A_BLOCK, _MOST_BLOCKS, _LEAST_IN_A_BLOCK = 8, 1024, 2048


@ops.Where.kernel(device="GPU")
def _(condition: Array) -> Array:
    """The data sizes the output, so this waits."""
    if not (size := condition.size):
        return cuda.empty((0, condition.ndim), "int64")
    blocks = min(-(-size // _LEAST_IN_A_BLOCK), _MOST_BLOCKS)
    counts = cuda.empty((blocks * _WARPS_IN_A_BLOCK,), "int64")
    spans, block = (
        (counts, condition, size, -(-size // (32 * counts.size)) * 32),
        32 * _WARPS_IN_A_BLOCK,
    )
    _KERNELS.launch("count_set", (blocks,), *spans, block=block)
    y = cuda.empty((int(counts.get().sum()), condition.ndim), "int64")
    if y.size:
        _KERNELS.launch("list_set", (blocks,), y, *spans, divisors(*condition.shape), block=block)
    return y


@ops.UnravelIndex.kernel(device="GPU", host=["dims"], capturable=True)
def _(indices: Array, dims: np.ndarray) -> Array:
    y, shape = cuda.output(), dims.tolist()
    if min(shape) < 1 or (size := math.prod(shape)) >> 63:
        raise ValueError(f"There are no indices into shape {shape}.")
    fault = cuda.fault("Index {} is out of range for a shape with {} elements.")
    _KERNELS.launch(
        "unravel", indices.size, y, indices, indices.size, size, divisors(*shape), fault
    )
    return y


@ops.InvertPermutation.kernel(device="GPU", capturable=True)
def _(x: Array) -> Array:
    y, taken = cuda.zeros(x.shape, x.dtype), cuda.zeros(x.shape, "int32")
    fault = cuda.fault("This is not a permutation: {} is repeated or out of range.")
    _KERNELS.launch("invert", x.size, y, taken, x, x.size, fault)
    return y


def _ends(repeats: bytes, dtype: np.dtype, size: int) -> np.ndarray:
    return np.broadcast_to(np.frombuffer(repeats, dtype), size).cumsum(dtype=np.int64)


@ops._RepeatIndices.kernel(device="GPU", host=["repeats", "size"], capturable=True)
def _(repeats: np.ndarray, size: np.ndarray) -> Array:
    y, ends = cuda.output(), cuda.table(_ends, repeats.tobytes(), repeats.dtype, size.item())
    _KERNELS.launch("repeat", y.size, y, y.size, ends, ends.size)
    return y
