"""Inverses, linear systems and Cholesky factors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    broadcast_dims,
    merge_dims,
    op,
    ops,
    sum_to_shape,
)
from weirflow_ops.linalg import _native
from weirflow_ops.linalg.matrices import (
    NATIVE,
    NOT_INVERTIBLE,
    SCALARS,
    adjoint,
    hermitian,
    matrix_dims,
    over_lanes,
    product,
    square_dims,
    stacked,
    well_conditioned,
)


@contextlib.contextmanager
def _refusing_singular() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise ValueError(NOT_INVERTIBLE) from None


@op("MatrixInverse(input: T, *, adjoint: bool = False) -> output: T", types=SCALARS)
def inverse_op(node: Node) -> Dims:
    """Inverts square matrices, or their adjoints."""
    batch, n = square_dims(node.inputs[0])
    return stacked(batch, n, n)


inverse_op.native(_native.inverse, types=NATIVE)
inverse_op.batching(over_lanes)


@inverse_op.kernel(widen=True)
def _(x: np.ndarray, adjoint: bool) -> np.ndarray:
    with _refusing_singular():
        return np.linalg.inv(hermitian(x) if adjoint else x)


@inverse_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    (y,) = node.outputs
    if node.attrs["adjoint"]:
        return -product(product(y, dy, adjoint_b=True), y)
    return -product(product(y, dy, adjoint_a=True), y, adjoint_b=True)


@inverse_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((1, 1), (2, 2, 2), (3, 3), (4, 4), (0, 0), (0, 2, 2)):
        yield Sample(np.flip(well_conditioned(draw, *shape), -2))
    yield Sample(well_conditioned(draw, 3, 3), adjoint=True)
    yield Sample(well_conditioned(draw, 37, 37)[::-1], gradient=False)
    yield Sample(draw.array([[1, 2], [2, 4]]), fails=True)
    yield Sample(draw(2, 3), fails=True)


def _solution_dims(node: Node, join_batches: Any) -> Dims:
    matrix, rhs = node.inputs
    batch, n = square_dims(matrix)
    rhs_batch, rows, width = matrix_dims(rhs, "The right-hand side")
    try:
        return stacked(join_batches(batch, rhs_batch), *merge_dims((n,), (rows,)) or (), width)
    except ValueError:
        raise ValueError(
            f"A matrix of shape {matrix.shape} and a right-hand side of shape {rhs.shape} do not "
            "match: they need the same batch and the same number of rows."
        ) from None


def _matrix_gradient(node: Node, rhs_gradient: Tensor) -> Tensor:
    (x,) = node.outputs
    pair = (x, rhs_gradient) if node.attrs["adjoint"] else (rhs_gradient, x)
    return -product(*pair, adjoint_b=True)


@op("MatrixSolve(matrix: T, rhs: T, *, adjoint: bool = False) -> output: T", types=SCALARS)
def solve_op(node: Node) -> Dims:
    """Solves `matrix @ output = rhs`, by elimination with partial pivoting."""
    return _solution_dims(node, merge_dims)


solve_op.native(_native.solve, types=NATIVE)
solve_op.batching(over_lanes)


@solve_op.kernel(widen=True)
def _(matrix: np.ndarray, rhs: np.ndarray, adjoint: bool) -> np.ndarray:
    with _refusing_singular():
        return np.linalg.solve(hermitian(matrix) if adjoint else matrix, rhs)


@solve_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    d_rhs = solve_op(node.inputs[0], dy, adjoint=not node.attrs["adjoint"])
    return [_matrix_gradient(node, d_rhs) if node.needs(0) else None, d_rhs]


@solve_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for n, width in ((2, 1), (3, 2), (4, 1), (0, 2), (2, 0)):
        yield Sample(well_conditioned(draw, n, n)[::-1], draw(n, width))
    yield Sample(well_conditioned(draw, 2, 2, 2), draw(2, 2, 3), adjoint=True)
    yield Sample(well_conditioned(draw, 21, 21)[::-1], draw(21, 71), gradient=False)
    yield Sample(draw.array([[1, 2], [2, 4]]), draw(2, 1), fails=True)
    yield Sample(draw(2, 2), draw(3, 1), fails=True)
    yield Sample(draw(2, 2, 2), draw(2, 1), fails=True)


@op(
    "MatrixTriangularSolve(matrix: T, rhs: T, *, lower: bool = True, adjoint: bool = False)"
    " -> output: T",
    types=SCALARS,
    traits=Traits(total=True),
)
def triangular_solve_op(node: Node) -> Dims:
    """Solves `matrix @ output = rhs`, reading one triangle of the matrix. Batches broadcast."""
    return _solution_dims(node, broadcast_dims)


triangular_solve_op.native(_native.triangular_solve, types=NATIVE)


@triangular_solve_op.kernel(widen=True)
def _(matrix: np.ndarray, rhs: np.ndarray, lower: bool, adjoint: bool) -> np.ndarray:
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    solution = np.broadcast_to(rhs, batch + rhs.shape[-2:]).copy()
    a, x = hermitian(matrix) if adjoint else matrix, solution
    if lower == adjoint:
        a, x = a[..., ::-1, ::-1], x[..., ::-1, :]
    for i in range(x.shape[-2]):
        x[..., i, None, :] -= a[..., i, None, :i] @ x[..., :i, :]
        x[..., i, :] /= a[..., i, i, None]
    return solution


@triangular_solve_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    matrix, rhs = node.inputs
    lower = node.attrs["lower"]
    d_rhs = triangular_solve_op(matrix, dy, lower=lower, adjoint=not node.attrs["adjoint"])
    d_matrix = None
    if node.needs(0):
        band = (-1, 0) if lower else (0, -1)
        d_matrix = sum_to_shape(ops.MatrixBandPart(_matrix_gradient(node, d_rhs), *band), matrix)
    return [d_matrix, sum_to_shape(d_rhs, rhs)]


@triangular_solve_op.batching
def _(node: Node, batched: Sequence[bool]) -> Any:
    matrix, rhs = node.inputs
    if matrix.ndim is None or rhs.ndim is None or matrix.ndim - batched[0] != rhs.ndim - batched[1]:
        return NotImplemented
    return triangular_solve_op(
        matrix, rhs, lower=node.attrs["lower"], adjoint=node.attrs["adjoint"]
    )


@triangular_solve_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for lower in (False, True):
        for flip in (False, True):
            yield Sample(well_conditioned(draw, 3, 3), draw(3, 2), lower=lower, adjoint=flip)
            for width in (1, 70):
                inputs = well_conditioned(draw, 35, 35), draw(35, width)
                yield Sample(*inputs, lower=lower, adjoint=flip, gradient=False)
    yield Sample(well_conditioned(draw, 2, 1, 2, 2), draw(3, 2, 1))
    yield Sample(draw(0, 0), draw(0, 2))
    yield Sample(draw(2, 2, 2), draw(3, 2, 1), fails=True)


@op("Cholesky(input: T) -> output: T", types=SCALARS, traits=Traits(total=True))
def cholesky_op(node: Node) -> Dims:
    """The lower Cholesky factor, from the lower triangle. NaNs unless it is positive definite."""
    batch, n = square_dims(node.inputs[0])
    return stacked(batch, n, n)


cholesky_op.native(_native.cholesky, types=NATIVE)
cholesky_op.batching(over_lanes)


@cholesky_op.kernel(widen=True)
def _(x: np.ndarray) -> np.ndarray:
    factors = np.empty_like(x)
    for index in np.ndindex(x.shape[:-2]):
        try:
            factors[index] = np.linalg.cholesky(x[index])
        except np.linalg.LinAlgError:
            factors[index] = np.tril(np.full(x.shape[-2:], np.nan))
    return factors


@cholesky_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    # As in TensorFlow, the input counts as symmetric: both triangles share the gradient.
    (factor,) = node.outputs
    middle = ops.MatrixBandPart(product(factor, dy, adjoint_a=True), -1, 0)
    middle = ops.MatrixSetDiag(middle, 0.5 * ops.MatrixDiagPart(middle))
    half = triangular_solve_op(factor, middle, adjoint=True)
    whole = triangular_solve_op(factor, adjoint(half), adjoint=True)
    return 0.5 * (whole + adjoint(whole))


@cholesky_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((2, 1, 1), (2, 2, 2), (3, 3), (4, 4), (37, 37), (0, 0)):
        x = well_conditioned(draw, *shape)
        yield Sample(x + hermitian(x), gradient=shape[-1] == 1)
    yield Sample(draw.array([[1, 2], [2, 1]]), gradient=False)
    yield Sample(draw(2, 3), fails=True)


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each square matrix, or of its adjoint."""
    return inverse_op(input, adjoint=adjoint, name=name)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` for which `matrix @ x` (or `adjoint(matrix) @ x`) is `rhs`."""
    return solve_op(matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`solve` for a matrix of which only the lower, or the upper, triangle is read."""
    return triangular_solve_op(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangular `l` for which `l @ adjoint(l)` is the input; NaNs if there is none."""
    return cholesky_op(input, name=name)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """`solve` for the matrix whose Cholesky factor is `chol`."""
    return triangular_solve_op(chol, triangular_solve_op(chol, rhs), adjoint=True, name=name)
