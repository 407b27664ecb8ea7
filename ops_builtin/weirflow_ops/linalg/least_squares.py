"""Pseudo-inverses, least squares and rank."""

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
    cond,
    convert_to_tensor,
    dims_of_rank,
    float64,
    int32,
    merge_dims,
    op,
    ops,
)
from weirflow_ops._sizes import larger, size_along
from weirflow_ops.linalg.matrices import (
    SCALARS,
    adjoint,
    hermitian,
    identity_like,
    matrix_dims,
    product,
    stacked,
    well_conditioned,
)
from weirflow_ops.linalg.solvers import cholesky, cholesky_solve
from weirflow_ops.linalg.spectra import svd, where_finite


# An op of its own, because the gradient of Svd is undefined where singular values are equal.
@op("MatrixPseudoInverse(input: T, rcond: float64) -> output: T", types=SCALARS)
def pseudo_inverse_op(node: Node) -> Dims:
    """Inverts each matrix's singular values above `rcond` times the largest, zeroing the rest."""
    batch, rows, columns = matrix_dims(node.inputs[0])
    return stacked(batch, columns, rows)


@pseudo_inverse_op.kernel(widen=True)
def _(x: np.ndarray, rcond: np.ndarray) -> np.ndarray:
    u, s, vh = where_finite(lambda a: np.linalg.svd(a, full_matrices=False), x)
    cutoff = np.broadcast_to(rcond, x.shape[:-2])[..., None] * s[..., :1]
    return hermitian(u / np.where(s > cutoff, s, np.inf)[..., None, :] @ vh)


@pseudo_inverse_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    # Golub and Pereyra's formula, which holds while the rank stays the same.
    x, p, g = node.inputs[0], node.outputs[0], adjoint(dy)
    left = product(product(g, p), p, adjoint_b=True)
    right = product(p, product(p, g), adjoint_a=True)
    inner = product(product(p, dy, adjoint_a=True), p, adjoint_b=True)
    return left - product(x, product(p, left)) + right - product(product(right, p), x) - inner


@pseudo_inverse_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((2, 3, 2), (2, 3), (0, 2)):
        yield Sample(well_conditioned(draw, *shape), 1e-3)
    yield Sample(draw.array(np.eye(2)), 1e-3)
    yield Sample(draw.array([[1, 2], [2, 4]]), 1e-3, gradient=False)
    yield Sample(draw(2), 1e-3, fails=True)


@op(
    "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64, *, fast: bool = True) -> output: T",
    types=SCALARS,
)
def least_squares_op(node: Node) -> Dims:
    """The smallest of the solutions that minimise the squared error, regularised if `fast`."""
    matrix, rhs, regularizer = node.inputs
    dims_of_rank(regularizer.dims, 0, "l2_regularizer")
    batch, rows, columns = matrix_dims(matrix)
    rhs_batch, rhs_rows, width = matrix_dims(rhs, "The right-hand side")
    merge_dims(stacked(batch, rows), stacked(rhs_batch, rhs_rows))
    return stacked(merge_dims(batch, rhs_batch), columns, width)


@least_squares_op.composite
def _(node: Node) -> Tensor:
    a, b, regularizer = node.inputs
    if not node.attrs["fast"]:
        return product(pseudo_inverse_op(a, _rounding_level(a)), b)
    weight = ops.Cast(regularizer, DstT=a.dtype)

    def solve(gram: Tensor, rhs: Tensor) -> Tensor:
        return cholesky_solve(cholesky(gram + weight * identity_like(gram)), rhs)

    def tall() -> Tensor:
        return solve(product(a, a, adjoint_a=True), product(a, b, adjoint_a=True))

    def wide() -> Tensor:
        return product(a, solve(product(a, a, adjoint_b=True), b), adjoint_a=True)

    is_tall = size_along(a, -2) >= size_along(a, -1)
    if isinstance(is_tall, bool):
        return tall() if is_tall else wide()
    return cond(is_tall, tall, wide)


@least_squares_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for rows, columns in ((3, 2), (2, 3)):
        yield Sample(well_conditioned(draw, 2, rows, columns), draw(2, rows, 1), 0.5)
        yield Sample(well_conditioned(draw, rows, columns), draw(rows, 2), 0.0, fast=False)
    yield Sample(draw(3, 2), draw(2, 1), 0.0, fails=True)


def _rounding_level(a: Tensor) -> Tensor:
    """The share of the largest singular value that may be rounding error."""
    matrix_dims(a)
    if a.dtype not in SCALARS["T"]:
        raise TypeError(f"The matrix must be floating-point or complex, but is {a.dtype.name}.")
    size = ops.Cast(larger(size_along(a, -2), size_along(a, -1)), DstT=float64)
    return size * float(np.finfo(a.dtype.as_numpy_dtype).eps)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The Moore-Penrose inverse, in which singular values below `rcond` times the largest are 0."""
    a = convert_to_tensor(a)
    if rcond is None:
        rcond = 10 * _rounding_level(a)
    rcond = ops.Cast(convert_to_tensor(rcond, dtype_hint=float64), DstT=float64)
    return pseudo_inverse_op(a, rcond, name=name)


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The `x` that minimises |matrix @ x - rhs|² + l2_regularizer |x|², and then |x|.

    `fast` uses the normal equations, which need full rank or a regularizer.
    """
    if not fast and not (isinstance(l2_regularizer, int | float) and l2_regularizer == 0):
        raise ValueError("l2_regularizer needs fast=True.")
    weight = ops.Cast(convert_to_tensor(l2_regularizer, dtype_hint=float64), DstT=float64)
    return least_squares_op(matrix, rhs, weight, fast=fast, name=name)


def matrix_rank(
    a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """How many singular values exceed `tol`, which defaults to the level of rounding errors."""
    a = convert_to_tensor(a)
    s = svd(a, compute_uv=False)
    if tol is None:
        tol = ops.Cast(_rounding_level(a), DstT=s.dtype) * s[..., :1]
    return ops.Sum(ops.Cast(s > tol, DstT=int32), -1, name=name)
