"""Matrix products."""

from __future__ import annotations

import weirflow as wf
from weirflow.formats.onnx.layout import parts, permuted, plain
from weirflow.formats.onnx.static import Tensor, rank
from weirflow.formats.onnx.table import operator


def _flipped(x: Tensor) -> Tensor:
    return permuted(x, [*range(rank(x) - 2), rank(x) - 1, rank(x) - 2])


def _operand(x: Tensor) -> tuple[Tensor, bool]:
    """Matrices, and whether they are transposed. The product does that for nothing."""
    is_flipped = parts(x)[1][-2] == rank(x) - 1
    return plain(_flipped(x) if is_flipped else x), is_flipped


@operator("MatMul", lazy=True)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    if rank(b) == 1:
        return wf.squeeze(matmul(a, wf.expand_dims(b, 1)), [-1])
    if rank(a) == 1:
        return wf.squeeze(matmul(wf.expand_dims(a, 0), b), [-2])
    (a, transpose_a), (b, transpose_b) = _operand(a), _operand(b)
    return wf.matmul(a, b, transpose_a, transpose_b)


@operator("Gemm", lazy=True)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if rank(b) != 2:
        raise ValueError(f"its second input must be a matrix, but has rank {rank(b)}.")
    y = matmul(_flipped(a) if transA and rank(a) > 1 else a, _flipped(b) if transB else b)
    if y.dtype.is_integer and (alpha % 1 or beta % 1):
        y = wf.cast(y, wf.float64)
    y = _scaled(y, alpha)
    if c is not None and beta:
        y += _scaled(wf.cast(plain(c), y.dtype), beta)
    return wf.cast(y, a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * (int(factor) if x.dtype.is_integer else factor)


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return wf.einsum(equation.replace(" ", ""), *inputs)


@operator("Det")
def det(x: Tensor) -> Tensor:
    return wf.linalg.det(x)
