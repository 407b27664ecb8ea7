"""Tridiagonal matrices, held as [..., 3, n]: the diagonals above, on and below the main one.

Column i holds the elements of row i, so the last above and the first below are never read.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    convert_to_tensor,
    convert_together,
    merge_dims,
    op,
    ops,
    zeros_like,
)
from weirflow_ops._sizes import size_along
from weirflow_ops.linalg.matrices import (
    SCALARS,
    conj,
    matrix_dims,
    matrix_transpose,
    over_lanes,
    square_dims,
    stacked,
)


@op(
    """TridiagonalSolve(diagonals: T, rhs: T, *, partial_pivoting: bool = True,
        perturb_singular: bool = False) -> output: T""",
    types=SCALARS,
)
def tridiagonal_solve_op(node: Node) -> Dims:
    """Solves tridiagonal systems. A singular one gives NaNs."""
    if node.attrs["perturb_singular"]:
        raise ValueError("perturb_singular is not supported. Add a small value to the diagonal.")
    return _result_dims(*node.inputs)


def _result_dims(diagonals: Tensor, rhs: Tensor) -> Dims:
    batch, three, n = matrix_dims(diagonals, "The diagonals")
    if three not in (None, 3):
        raise ValueError(f"The diagonals must have shape [..., 3, n], but have {diagonals.shape}.")
    matrix_dims(rhs, "The right-hand side")
    return merge_dims(stacked(batch, n, None), rhs.dims)


tridiagonal_solve_op.batching(over_lanes)


@tridiagonal_solve_op.kernel(widen=True)
def _(diagonals: np.ndarray, rhs: np.ndarray, partial_pivoting: bool) -> np.ndarray:
    n = rhs.shape[-2]
    if not rhs.size:
        return rhs
    # Each row: its elements below, on and above the diagonal, then its right-hand side.
    rows = np.moveaxis(np.concatenate([diagonals.swapaxes(-1, -2)[..., ::-1], rhs], -1), -2, 0)
    rows[-1, ..., 2] = 0

    def advanced(row: np.ndarray) -> np.ndarray:
        return np.concatenate([row[..., 1:3], np.zeros_like(row[..., :1]), row[..., 3:]], -1)

    rows[0] = advanced(rows[0])
    for i in range(n - 1):
        swap = partial_pivoting & (np.abs(rows[i + 1, ..., :1]) > np.abs(rows[i, ..., :1]))
        rows[i], other = np.where(swap, rows[i : i + 2][::-1], rows[i : i + 2])
        rows[i + 1] = advanced(other - other[..., :1] / rows[i, ..., :1] * rows[i])
    x = np.zeros((n + 2, *rows.shape[1:-1], rhs.shape[-1]), rhs.dtype)
    for i in reversed(range(n)):
        known = rows[i, ..., 1:2] * x[i + 1] + rows[i, ..., 2:3] * x[i + 2]
        x[i] = (rows[i, ..., 3:] - known) / rows[i, ..., :1]
    return np.moveaxis(np.where((rows[..., :1] == 0).any(0), np.nan, x[:n]), 0, -2)


def _next_rows(x: Tensor) -> Tensor:
    return ops.ConcatV2([x[..., 1:, :], zeros_like(x[..., :1, :])], -2)


def _previous_rows(x: Tensor) -> Tensor:
    return ops.ConcatV2([zeros_like(x[..., :1, :]), x[..., :-1, :]], -2)


def _columns(diagonals: Tensor) -> list[Tensor]:
    """The three diagonals, each [..., n, 1]."""
    return [diagonals[..., i, :, None] for i in range(3)]


@tridiagonal_solve_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor]:
    above, main, below = _columns(conj(node.inputs[0]))
    flipped = matrix_transpose(ops.ConcatV2([_next_rows(below), main, _previous_rows(above)], -1))
    d_rhs = tridiagonal_solve_op(flipped, dy, partial_pivoting=node.attrs["partial_pivoting"])
    x = conj(node.outputs[0])
    neighbours = ops.Pack([_next_rows(x), x, _previous_rows(x)], axis=-3)
    return [-ops.Sum(neighbours * d_rhs[..., None, :, :], -1), d_rhs]


@tridiagonal_solve_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    dominant = draw.array([[0], [6], [0]])
    yield Sample(draw(2, 3, 3) + dominant, draw(2, 3, 2), partial_pivoting=False)
    yield Sample(draw(3, 1) + dominant, draw(1, 1))
    yield Sample(draw.array([[1, 2, 9], [0, 1, 3], [9, 2, 1]]), draw(3, 1))
    yield Sample(draw(3, 0), draw(0, 1))
    yield Sample(draw(2, 3), draw(3, 1), fails=True)


def _compact(diagonals: Any, diagonals_format: str) -> Tensor:
    if diagonals_format == "compact":
        return convert_to_tensor(diagonals)
    if diagonals_format == "matrix":
        matrix = convert_to_tensor(diagonals)
        if square_dims(matrix)[1] == 1:
            return ops.ConcatV2([matrix] * 3, -2)
        return ops.MatrixDiagPartV3(matrix, [-1, 1], 0, align="LEFT_RIGHT")
    if diagonals_format != "sequence":
        raise ValueError(
            f"diagonals_format is compact, matrix or sequence, not {diagonals_format!r}."
        )
    above, main, below = convert_together(*diagonals)
    # The outer diagonals may be one shorter; slices of `main` stand in for what is never read.
    n = size_along(main, -1)
    above = ops.ConcatV2([above, main[..., : n - size_along(above, -1)][..., :1]], -1)
    below = ops.ConcatV2([main[..., : n - size_along(below, -1)][..., :1], below], -1)
    return ops.Pack([above, main, below], axis=-2)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """`solve` for tridiagonal matrices. `rhs` holds a matrix, or a vector, for each.

    `diagonals` is [..., 3, n] ("compact"), three vectors ("sequence") or the whole "matrix".
    """
    diagonals = _compact(diagonals, diagonals_format)
    rhs = convert_to_tensor(rhs, diagonals.dtype)
    rhs = conj(rhs) if conjugate_rhs else rhs
    attrs = {"partial_pivoting": partial_pivoting, "perturb_singular": perturb_singular}
    if rhs.ndim is not None and rhs.ndim + 1 == diagonals.ndim:
        solution = tridiagonal_solve_op(diagonals, rhs[..., None], **attrs)
        return ops.Squeeze(solution, squeeze_dims=[-1], name=name)
    rhs = matrix_transpose(rhs) if transpose_rhs else rhs
    return tridiagonal_solve_op(diagonals, rhs, name=name, **attrs)


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of tridiagonal matrices, given as for `tridiagonal_solve`, and `rhs`."""
    diagonals = _compact(diagonals, diagonals_format)
    rhs = convert_to_tensor(rhs, diagonals.dtype)
    _result_dims(diagonals, rhs)
    above, main, below = _columns(diagonals)
    sides = _next_rows(_previous_rows(above) * rhs) + _previous_rows(_next_rows(below) * rhs)
    return ops.AddV2(main * rhs, sides, name=name)
