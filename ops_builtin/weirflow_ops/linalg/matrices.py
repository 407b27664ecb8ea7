"""Transposing matrices, and what the rules of all ops on batches of matrices share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    COMPLEX,
    Draw,
    Node,
    Tensor,
    convert_to_tensor,
    float16,
    float32,
    float64,
    format_dims,
    ops,
    shape_of,
)

NATIVE = {"T": (float32, float64)}
SCALARS = {"T": (float32, float64, *COMPLEX, float16)}
"""The dtypes that matrices are factorised in."""

Sizes = tuple[int | None, ...]
NOT_INVERTIBLE = (
    "The matrix is not invertible. linalg.lstsq(fast=False) and linalg.pinv accept singular "
    "matrices."
)


def matrix_dims(x: Tensor, what: str = "The input") -> tuple[Sizes | None, Any, Any]:
    """The batch's dims, and the numbers of rows and columns."""
    if x.dims is None:
        return None, None, None
    if len(x.dims) < 2:
        raise ValueError(f"{what} must hold matrices, but has shape {format_dims(x.dims)}.")
    return x.dims[:-2], x.dims[-2], x.dims[-1]


def square_dims(x: Tensor) -> tuple[Sizes | None, int | None]:
    """The batch's dims, and the size of its square matrices."""
    batch, rows, columns = matrix_dims(x)
    if rows != columns and None not in (rows, columns):
        raise ValueError(
            f"The input must hold square matrices, but has shape {format_dims(x.dims)}."
        )
    return batch, columns if rows is None else rows


def stacked(batch: Sizes | None, *sizes: int | None) -> Sizes | None:
    """The dims of a batch of tensors with these sizes."""
    return None if batch is None else (*batch, *sizes)


def diagonal_length(rows: int | None, columns: int | None) -> int | None:
    """The length of the main diagonal."""
    return None if rows is None or columns is None else min(rows, columns)


def matrix_transpose(
    a: Any, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swap the last two axes."""
    a = convert_to_tensor(a)
    batch, _, _ = matrix_dims(a)
    if batch is None:
        axes = ops.Range(0, ops.Rank(a), 1)
        order = ops.ConcatV2([axes[:-2], axes[-1:], axes[-2:-1]], 0)
    else:
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
    return ops.Transpose(conj(a) if conjugate else a, order, name=name)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name, conjugate=True)


def conj(x: Tensor) -> Tensor:
    """The complex conjugate."""
    return ops.Conj(x) if x.dtype.is_complex else x


def real_part(x: Tensor) -> Tensor:
    """The real part, in the same dtype."""
    return 0.5 * (x + ops.Conj(x)) if x.dtype.is_complex else x


def product(a: Tensor, b: Tensor, adjoint_a: bool = False, adjoint_b: bool = False) -> Tensor:
    """The matrix product."""
    if a.ndim == b.ndim == 2 and not a.dtype.is_complex:
        return ops.MatMul(a, b, transpose_a=adjoint_a, transpose_b=adjoint_b)
    return ops.BatchMatMulV2(a, b, adj_x=adjoint_a, adj_y=adjoint_b)


def identity_like(x: Tensor) -> Tensor:
    """Identity matrices with the shape and dtype of `x`."""
    return ops.MatrixBandPart(ops.OnesLike(x), 0, 0)


def below_diagonal(x: Tensor) -> Tensor:
    """The strictly lower triangle."""
    lower = ops.MatrixBandPart(x, -1, 0)
    return ops.MatrixSetDiag(lower, ops.ZerosLike(ops.MatrixDiagPart(x)))


def hermitian(x: np.ndarray) -> np.ndarray:
    """The conjugate transpose of arrays."""
    return x.swapaxes(-1, -2).conj()


def over_lanes(node: Node, batched: Sequence[bool]) -> Any:
    """The batching rule of ops whose inputs all start with the same batch axes."""
    lanes = shape_of(node.inputs[list(batched).index(True)])[:1]
    inputs = [
        x if has_lanes else ops.BroadcastTo(x, ops.ConcatV2([lanes, shape_of(x)], 0))
        for x, has_lanes in zip(node.inputs, batched, strict=True)
    ]
    attrs = {name: value for name, value in node.attrs.items() if name != "T"}
    return getattr(ops, node.type)(*inputs, **attrs)


def well_conditioned(draw: Draw, *shape: int) -> np.ndarray:
    """Matrices for samples, far from singular, with eigenvalues near the positive axis."""
    spread = np.diag(2.0 + np.arange(max(shape[-2:])) % 4)[: shape[-2], : shape[-1]]
    return draw.array(draw(*shape) / (2 + shape[-1]) + spread)
