"""The matrix exponential, as on the CPU: Taylor's series for a small fraction, squared back up."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.products import multiply, product_of
from weirflow_ops.dense.gpu.sums import Array
from weirflow_ops.linalg.functions import exponential_op
from weirflow_ops.linalg.gpu.teams import count_of

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_TERMS, _BROKEN = 18, 1 << 20


@exponential_op.kernel(device="GPU", widen=True)
def _(x: Array) -> Array:
    size, n, square = x.size, x.shape[-1], product_of(x.shape, x.shape)
    halvings = cuda.zeros((count_of(x.shape),), np.dtype(np.int32))
    _KERNELS.launch("count_halvings", size // n, halvings, size // n, x, n)
    small, total, product = (cuda.empty(x.shape, np.promote_types(x.dtype, float)) for _ in "abc")
    _KERNELS.launch("halve", size, small, size, x, halvings, n)
    for k in range(_TERMS, 0, -1):
        term = small if k == _TERMS else multiply(square, product, small, total)
        _KERNELS.launch("add_term", size, total, size, term, k, n)
    counts = halvings.get()  # It waits, since the data decide how many products are left.
    for done in range(counts[counts != _BROKEN].max(initial=0)):
        multiply(square, product, total, total)
        _KERNELS.launch("take_square", size, total, size, product, halvings, done, n)
    _KERNELS.launch("finish", size, out := cuda.output(), size, total, halvings, n)
    return out
