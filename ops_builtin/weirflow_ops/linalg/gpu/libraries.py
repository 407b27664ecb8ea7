"""cuSOLVER's and cuBLAS's routines for one large matrix, which is column-major.

CuPy's wrappers of them either hide a failure or wait to see it. These leave it on the GPU.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.sums import Array

_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}
_LOWER, _UPPER, _RIGHT = 0, 1, 1  # Of cublasFillMode_t and cublasSideMode_t.


def _solver(name: str, a: Array, first: int) -> tuple[Any, tuple[int, ...], Array]:
    """A routine, the arguments that it starts with, and its workspace."""
    import cupy

    name, n = _LETTERS[a.dtype.char] + name, len(a)
    arguments = cupy.cuda.device.get_cusolver_handle(), first, n, a.data.ptr, n
    size = getattr(cupy.cuda.cusolver, f"{name}_bufferSize")(*arguments)
    return getattr(cupy.cuda.cusolver, name), arguments, cuda.empty((size,), a.dtype)


def cholesky_in_place(a: Array, failure: Array) -> None:
    """Factorise the lower triangle. `failure` gets 0 if it is positive definite."""
    potrf, arguments, work = _solver("potrf", a, _LOWER)
    potrf(*arguments, work.data.ptr, work.size, failure.data.ptr)


def eliminate_in_place(a: Array, swaps: Array) -> None:
    """LU with partial pivoting. A singular matrix leaves a zero on the diagonal."""
    getrf, arguments, work = _solver("getrf", a, len(a))
    failure = cuda.empty((), np.dtype(np.int32))
    getrf(*arguments, work.data.ptr, swaps.data.ptr, failure.data.ptr)


def substitute_in_place(a: Array, x: Array, flip: int, is_lower: bool, is_unit: bool) -> None:
    """Divide the transpose of `x`, which is row-major, from the right by a flipped triangle."""
    import cupy

    trsm = getattr(cupy.cuda.cublas, f"{_LETTERS[a.dtype.char]}trsm")
    (n, width), one = x.shape, np.ones((), a.dtype)
    modes = _RIGHT, _LOWER if is_lower else _UPPER, flip, int(is_unit)
    handle = cupy.cuda.get_cublas_handle()
    trsm(handle, *modes, width, n, one.ctypes.data, a.data.ptr, n, x.data.ptr, width)
