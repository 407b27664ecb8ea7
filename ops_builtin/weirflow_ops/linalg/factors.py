"""The QR and LU factorisations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    INDICES,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    convert_to_tensor,
    int32,
    op,
    ops,
)
from weirflow_ops._sizes import size_along, smaller
from weirflow_ops.linalg.matrices import (
    NOT_INVERTIBLE,
    SCALARS,
    adjoint,
    below_diagonal,
    diagonal_length,
    matrix_dims,
    over_lanes,
    product,
    real_part,
    square_dims,
    stacked,
    well_conditioned,
)
from weirflow_ops.linalg.solvers import triangular_solve


@op("Qr(input: T, *, full_matrices: bool = False) -> q: T, r: T", types=SCALARS)
def qr_op(node: Node) -> list[Dims]:
    """Factorises each matrix into orthonormal columns and an upper triangle."""
    batch, rows, columns = matrix_dims(node.inputs[0])
    inner = rows if node.attrs["full_matrices"] else diagonal_length(rows, columns)
    return [stacked(batch, rows, inner), stacked(batch, inner, columns)]


qr_op.batching(over_lanes)


@qr_op.kernel(widen=True)
def _(x: np.ndarray, full_matrices: bool) -> Any:
    return np.linalg.qr(x, "complete" if full_matrices else "reduced")


def thin_basis(basis: Tensor, gradient: Tensor, count: Any) -> tuple[Tensor, Tensor]:
    """The first columns of a full orthonormal basis, and the gradient that falls to them.

    The other columns are not unique, and are taken to turn only as far as they must.
    """
    first, rest = basis[..., :count], basis[..., count:]
    turn = product(rest, product(gradient[..., count:], first, adjoint_a=True))
    return first, gradient[..., :count] - turn


@qr_op.gradient
def _(node: Node, dq: Tensor, dr: Tensor) -> Tensor:
    (x,), (q, r) = node.inputs, node.outputs
    count = smaller(size_along(x, -2), size_along(x, -1))
    if node.attrs["full_matrices"]:
        (q, dq), r, dr = thin_basis(q, dq, count), r[..., :count, :], dr[..., :count, :]
    # The first `count` columns decide q. Any others only add columns to r.
    triangle, d_extra = r[..., :count], dr[..., count:]
    dq += product(x[..., count:], d_extra, adjoint_b=True)
    m = product(triangle, dr[..., :count], adjoint_b=True) - product(dq, q, adjoint_a=True)
    lower = below_diagonal(m)
    m = ops.MatrixSetDiag(lower + adjoint(lower), real_part(ops.MatrixDiagPart(m)))
    d_first = adjoint(triangular_solve(triangle, adjoint(dq + product(q, m)), lower=False))
    return ops.ConcatV2([d_first, product(q, d_extra)], -1)


@qr_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((2, 3, 2), (2, 3), (0, 2)):
        yield Sample(well_conditioned(draw, *shape))
    yield Sample(well_conditioned(draw, 3, 2), full_matrices=True, gradient=draw.dtype.is_floating)
    yield Sample(draw(3), fails=True)


@op(
    "Lu(input: T, *, output_idx_type: type = int32) -> lu: T, p: output_idx_type",
    types={**SCALARS, "output_idx_type": INDICES},
)
def lu_op(node: Node) -> list[Dims]:
    """Factorises rows `p` of each matrix into a unit lower and an upper triangle, stored as one."""
    batch, n = square_dims(node.inputs[0])
    return [stacked(batch, n, n), stacked(batch, n)]


lu_op.batching(over_lanes)


@lu_op.kernel(widen=True)
def _(x: np.ndarray, output_idx_type: DType) -> list[np.ndarray]:
    n, count = x.shape[-1], int(np.prod(x.shape[:-2]))
    a, each = x.reshape(count, n, n).copy(), np.arange(count)
    order = np.tile(np.arange(n, dtype=output_idx_type.as_numpy_dtype), (count, 1))
    for k in range(n):
        column = a[:, k:, k] - (a[:, k:, :k] @ a[:, :k, k, None])[..., 0]
        a[:, k:, k] = column
        best = k + np.abs(column).argmax(1)
        for rows in (a, order):
            rows[each, k], rows[each, best] = rows[each, best], rows[each, k]
        if (a[:, k, k] == 0).any():
            raise ValueError(NOT_INVERTIBLE)
        a[:, k + 1 :, k] /= a[:, k, k, None]
        a[:, k, None, k + 1 :] -= a[:, k, None, :k] @ a[:, :k, k + 1 :]
    return [a.reshape(x.shape), order.reshape(x.shape[:-1])]


def _unpack(lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices p, l and u for which `p @ input` is `l @ u`."""
    packed, order = convert_to_tensor(lower_upper), ops.Cast(perm, DstT=int32)
    square_dims(packed)
    ones = ops.OnesLike(ops.MatrixDiagPart(packed))
    identity = ops.MatrixDiag(
        ops.Fill([size_along(packed, -1)], convert_to_tensor(1, packed.dtype))
    )
    return (
        ops.GatherV2(identity, order, 0),
        ops.MatrixSetDiag(ops.MatrixBandPart(packed, -1, 0), ones),
        ops.MatrixBandPart(packed, 0, -1),
    )


@lu_op.gradient
def _(node: Node, dy: Tensor, _: Any) -> Tensor:
    p, lower, upper = _unpack(*node.outputs)
    middle = below_diagonal(product(lower, below_diagonal(dy), adjoint_a=True))
    middle += ops.MatrixBandPart(product(dy, upper, adjoint_b=True), 0, -1)
    middle = triangular_solve(lower, middle, adjoint=True)
    return product(p, triangular_solve(upper, adjoint(middle), lower=False), True, True)


@lu_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(well_conditioned(draw, 3, 3)[[1, 2, 0]])
    yield Sample(well_conditioned(draw, 2, 2, 2))
    yield Sample(draw(0, 0))
    yield Sample(draw.array([[1, 2], [2, 4]]), fails=True)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Any:
    """`(q, r)`: orthonormal columns and an upper triangle, whose product is the input."""
    return qr_op(input, full_matrices=full_matrices, name=name)


def lu(input: Any, output_idx_type: Any = int32, name: str | None = None) -> Any:
    """`(lu, p)`: both triangular factors in one matrix, and the order of the input's rows."""
    return lu_op(input, output_idx_type=output_idx_type, name=name)


def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """`solve` for the matrix that `lu` factorised. Shapes are always validated."""
    p, lower, upper = _unpack(lower_upper, perm)
    rhs = product(p, convert_to_tensor(rhs, p.dtype))
    return triangular_solve(upper, triangular_solve(lower, rhs), lower=False, name=name)


def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of the matrix that `lu` factorised. Shapes are always validated."""
    p, lower, upper = _unpack(lower_upper, perm)
    return triangular_solve(upper, triangular_solve(lower, p), lower=False, name=name)


def lu_reconstruct(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrix that `lu` factorised. Shapes are always validated."""
    p, lower, upper = _unpack(lower_upper, perm)
    return ops.BatchMatMulV2(p, product(lower, upper), adj_x=True, name=name)
