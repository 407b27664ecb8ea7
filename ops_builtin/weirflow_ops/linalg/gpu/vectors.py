"""Cross products and tridiagonal systems."""

from __future__ import annotations

from pathlib import Path

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.sums import Array
from weirflow_ops.linalg.tridiagonal import tridiagonal_solve_op
from weirflow_ops.linalg.vectors import cross_op

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


@cross_op.kernel(device="GPU", widen=True, capturable=True)
def _(a: Array, b: Array) -> Array:
    _KERNELS.launch("cross", a.size, out := cuda.output(), a.size, a, b)
    return out


@tridiagonal_solve_op.kernel(device="GPU", widen=True, capturable=True)
def _(diagonals: Array, rhs: Array, partial_pivoting: bool) -> Array:
    out, (n, width) = cuda.output(), rhs.shape[-2:]
    count = rhs.size // n
    args = out, cuda.empty((n, 3, count), rhs.dtype), count, diagonals, rhs, n, width
    _KERNELS.launch("solve_tridiagonal", count, *args, partial_pivoting, block=64)
    return out
