"""Determinants and their logarithms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import Dims, Draw, Node, Sample, Tensor, Traits, cond, op, ops
from weirflow_ops.linalg import _native
from weirflow_ops.linalg.matrices import (
    NATIVE,
    SCALARS,
    conj,
    over_lanes,
    real_part,
    square_dims,
    well_conditioned,
)
from weirflow_ops.linalg.solvers import cholesky_op, inverse_op


@op("MatrixDeterminant(input: T) -> output: T", types=SCALARS, traits=Traits(total=True))
def determinant_op(node: Node) -> Dims:
    """The determinant of each square matrix."""
    return square_dims(node.inputs[0])[0]


determinant_op.native(_native.determinant, types=NATIVE)
determinant_op.batching(over_lanes)


@determinant_op.kernel(widen=True)
def _(x: np.ndarray) -> np.ndarray:
    return np.linalg.det(x)


def _times_inverse(scale: Tensor, x: Tensor) -> Tensor:
    if scale.dims != ():
        scale = scale[..., None, None]
    return scale * inverse_op(x, adjoint=True)


def _cofactors(x: Tensor) -> Tensor:
    """The conjugated cofactors of each matrix. Unlike the inverse, a singular one has them too."""
    s, u, v = ops.Svd(x)
    before, after = (ops.Cumprod(s, -1, exclusive=True, reverse=way) for way in (False, True))
    phase = conj(determinant_op(u)) * determinant_op(v)
    return ops.BatchMatMulV2(u * (phase[..., None] * before * after)[..., None, :], v, adj_y=True)


@determinant_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    x, determinant = node.inputs[0], node.outputs[0]
    return cond(
        ops.Any(ops.Reshape(ops.Equal(determinant, 0), [-1]), 0),
        lambda: dy[..., None, None] * _cofactors(x),
        lambda: _times_inverse(dy * conj(determinant), x),
    )


@op(
    "LogMatrixDeterminant(input: T) -> sign: T, log_abs_determinant: T",
    types=SCALARS,
    traits=Traits(total=True),
)
def log_determinant_op(node: Node) -> list[Dims]:
    """The sign of each determinant, and the logarithm of its size."""
    return [square_dims(node.inputs[0])[0]] * 2


log_determinant_op.native(_native.log_determinant, types=NATIVE)
log_determinant_op.batching(over_lanes)


@log_determinant_op.kernel(widen=True)
def _(x: np.ndarray) -> list[np.ndarray]:
    return [np.asarray(part, x.dtype) for part in np.linalg.slogdet(x)]


@log_determinant_op.gradient
def _(node: Node, d_sign: Tensor, d_log: Tensor) -> Tensor:
    scale = real_part(d_log)
    if scale.dtype.is_complex:  # The sign is then a phase, which turns smoothly.
        turn = d_sign * conj(node.outputs[0])
        scale += turn - real_part(turn)
    return _times_inverse(scale, node.inputs[0])


@determinant_op.samples
@log_determinant_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((1, 1), (2, 2, 2), (3, 3), (4, 4), (0, 0), (0, 2, 2)):
        yield Sample(np.flip(well_conditioned(draw, *shape), -2))
    yield Sample(well_conditioned(draw, 19, 19)[::-1] / 3, gradient=False)
    yield Sample(draw.array([[1, 2], [2, 4]]), gradient=False)
    yield Sample(draw(2, 3), fails=True)


def det(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each square matrix."""
    return determinant_op(input, name=name)


def slogdet(input: Any, name: str | None = None) -> Any:
    """`(sign, log_abs_determinant)` of each square matrix."""
    return log_determinant_op(input, name=name)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of each Hermitian, positive definite matrix."""
    diagonal = ops.MatrixDiagPart(cholesky_op(matrix))
    return ops.Mul(ops.Sum(ops.Log(diagonal), -1), 2.0, name=name)
