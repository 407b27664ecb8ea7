"""Singular values and eigenvalues by cuSOLVER, which waits for the GPU as it iterates.

The sign or phase of each vector is cuSOLVER's choice, as on the CPU it is LAPACK's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.products import ADJOINT, AS_IT_IS, multiply, product_of
from weirflow_ops.dense.gpu.sums import Array
from weirflow_ops.linalg.gpu.teams import count_of
from weirflow_ops.linalg.least_squares import pseudo_inverse_op
from weirflow_ops.linalg.spectra import eig_op, eigh_op, svd_op

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_LARGEST_BATCHED = 32  # cuSOLVER takes batches only of small matrices.


def _decompose(
    function: Callable[[Array], Sequence[Array]],
    x: Array,
    outputs: Sequence[Array],
    is_hermitian: bool = False,
) -> None:
    """Fill the outputs with the function's results: values, then vectors, then adjoint vectors."""
    import cupy

    count, sizes = count_of(x.shape), x.shape[-2:]
    clean, broken = cuda.empty((count, *sizes), x.dtype), cuda.zeros((count,), np.dtype(np.int32))
    _KERNELS.launch("clean", x.size, clean, broken, x.size, x, *sizes, is_hermitian)
    step = count if max(sizes) <= _LARGEST_BATCHED else 1
    for first in range(0, count, step):
        parts = function(clean if step > 1 else clean[first])
        for index, (out, part) in enumerate(zip(outputs, parts, strict=True)):
            if not out.size:
                continue
            shape = out.shape[-2:] if index else (1, out.shape[-1])
            target = out.reshape(count, -1)[first : first + step]
            sources = cupy.ascontiguousarray(part), broken[first:]
            _KERNELS.launch("finish", part.size, target, part.size, *sources, *shape, index == 2)


def _svd(x: Array, outputs: Sequence[Array], full_matrices: bool) -> None:
    import cupy

    def with_vectors(a: Array) -> Sequence[Array]:
        u, s, vh = cupy.linalg.svd(a, full_matrices)
        return s, u, vh

    _decompose(with_vectors, x, outputs)


@svd_op.kernel(device="GPU", widen=True)
def _(x: Array, compute_uv: bool, full_matrices: bool) -> list[Array]:
    import cupy

    outputs = [cuda.output(index) for index in range(3)]
    if compute_uv:
        _svd(x, outputs, full_matrices)
    else:
        _decompose(lambda a: [cupy.linalg.svd(a, compute_uv=False)], x, outputs[:1])
    return outputs


@pseudo_inverse_op.kernel(device="GPU", widen=True)
def _(x: Array, rcond: Array) -> Array:
    *batch, rows, columns = x.shape
    inner, each_rcond = min(rows, columns), cuda.empty(batch, rcond.dtype)
    np.broadcast_to(np.broadcast_to(0, rcond.shape), batch)  # Refuses what the CPU does.
    each_rcond[...] = rcond
    s, u, v = (cuda.empty((*batch, *sizes, inner), x.dtype) for sizes in ([], [rows], [columns]))
    _svd(x, [s, u, v], full_matrices=False)
    _KERNELS.launch("divide_vectors", v.size, v, v.size, s, each_rcond, columns, inner)
    return multiply(product_of(v.shape, u.shape, AS_IT_IS, ADJOINT), cuda.output(), v, u)


@eigh_op.kernel(device="GPU", widen=True)
def _(x: Array, compute_v: bool) -> list[Array]:
    import cupy

    outputs = [cuda.output(0), cuda.output(1)]
    function = cupy.linalg.eigh if compute_v else lambda a: [cupy.linalg.eigvalsh(a)]
    _decompose(function, x, outputs[: 1 + compute_v], is_hermitian=True)
    return outputs


def _has_general_solver(attrs: Any) -> bool:
    """It came with CUDA 12.6."""
    try:
        from cupyx.cusolver import check_availability
    except ImportError:
        return False
    return bool(check_availability("geev"))


@eig_op.kernel(device="GPU", when=_has_general_solver)
def _(x: Array, compute_v: bool) -> list[Array]:
    import cupy

    outputs, unsorted = ([cuda.output(0), cuda.output(1)] for _ in range(2))
    function = cupy.linalg.eig if compute_v else lambda a: [cupy.linalg.eigvals(a)]
    _decompose(function, x, unsorted[: 1 + compute_v])
    size = outputs[0].size
    _KERNELS.launch("sort_by_size", size, *outputs, size, *unsorted, x.shape[-1], compute_v)
    return outputs
