"""The exponential, square root and logarithm of square matrices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weirflow.extend import Dims, Draw, Node, Op, Sample, Tensor, op, ops, zeros_like
from weirflow_ops._sizes import size_along
from weirflow_ops.linalg.matrices import (
    SCALARS,
    adjoint,
    hermitian,
    over_lanes,
    square_dims,
    stacked,
    well_conditioned,
)


def _same_dims(node: Node) -> Dims:
    batch, n = square_dims(node.inputs[0])
    return stacked(batch, n, n)


@op("MatrixExponential(input: T) -> output: T", types=SCALARS)
def exponential_op(node: Node) -> Dims:
    """The exponential of each square matrix."""
    return _same_dims(node)


@op("MatrixSquareRoot(input: T) -> output: T", types=SCALARS)
def square_root_op(node: Node) -> Dims:
    """The principal square root of each square matrix; NaNs where it has none in its dtype."""
    return _same_dims(node)


@op("MatrixLogarithm(input: T) -> output: T", types=SCALARS)
def logarithm_op(node: Node) -> Dims:
    """The principal logarithm of each square matrix; NaNs where it has none in its dtype."""
    return _same_dims(node)


def _exponential(a: np.ndarray) -> np.ndarray:
    """Taylor's series for a small fraction of `a`, squared back up."""
    halvings = max(0, int(np.frexp(np.linalg.norm(a, 1))[1]))
    small, identity = a * 0.5**halvings, np.eye(len(a))
    total = identity
    for k in range(18, 0, -1):
        total = identity + small @ total / k
    return np.linalg.matrix_power(total, 2**halvings)


def _schur(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unitary q and an upper triangular t for which `a` is `q @ t @ hermitian(q)`.

    Orthogonalised eigenvectors do that. Where they are nearly dependent only the first few do,
    and what is left goes round again.
    """
    t, q = a.astype(np.complex128), np.eye(len(a), dtype=np.complex128)
    done, noise = 0, 4 * len(a) * np.finfo(float).eps * np.abs(a).max()
    while done < len(a) - 1:
        basis = np.linalg.qr(np.linalg.eig(t[done:, done:])[1])[0]
        t[done:] = hermitian(basis) @ t[done:]
        t[:, done:], q[:, done:] = t[:, done:] @ basis, q[:, done:] @ basis
        left = np.flatnonzero(np.abs(np.tril(t, -1)).max(0)[done + 1 :] > noise)
        done = done + 1 + int(left[0]) if len(left) else len(a)
    values = t.diagonal()
    real_values = np.where(np.abs(values.imag) <= noise, values.real, values)
    np.fill_diagonal(t, np.where(np.abs(values) <= noise, 0, real_values))
    return q, np.where(np.abs(t) <= noise, 0, np.triu(t))


def _triangular_root(t: np.ndarray) -> np.ndarray:
    """Björck and Hammarling's recurrence, one diagonal at a time."""
    n, root = len(t), np.diag(np.sqrt(t.diagonal()))
    for offset in range(1, n):
        i = np.arange(n - offset)
        between = i[:, None] + np.arange(1, offset)
        known = (root[i[:, None], between] * root[between, i[:, None] + offset]).sum(1)
        rest = t[i, i + offset] - known
        root[i, i + offset] = np.where(
            rest == 0, 0, rest / (root[i, i] + root[i + offset, i + offset])
        )
    return root


def _triangular_logarithm(t: np.ndarray) -> np.ndarray:
    """The series of 2 atanh((t - 1) / (t + 1)), for a root of `t` near the identity."""
    identity, roots = np.eye(len(t)), 0
    if not t.diagonal().all():
        return np.full_like(t, np.nan)
    logarithms = np.log(t.diagonal())
    while np.linalg.norm(t - identity, 1) > 0.5 and roots < 1000:
        t, roots = _triangular_root(t), roots + 1
    z = np.linalg.solve(t + identity, t - identity)
    total, square = np.zeros_like(z), z @ z
    for k in range(35, 0, -2):
        total = identity / k + square @ total
    result = 2.0 ** (roots + 1) * z @ total
    np.fill_diagonal(result, logarithms)
    return result


def _by_schur(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    def apply(a: np.ndarray) -> np.ndarray:
        q, t = _schur(a)
        result = q @ function(t) @ hermitian(q)
        if np.iscomplexobj(a):
            return result
        is_real = np.abs(result.imag).max() <= 1e-3 * np.abs(result.real).max()
        return result.real if is_real else np.full_like(a, np.nan)

    return apply


def _define(function_op: Op, function: Callable[[np.ndarray], np.ndarray]) -> None:
    function_op.batching(over_lanes)

    @function_op.kernel(widen=True)
    def _(x: np.ndarray) -> np.ndarray:
        result = np.full_like(x, np.nan)
        for index in np.ndindex(x.shape[:-2]):
            if x.size and np.isfinite(x[index]).all():
                result[index] = function(x[index].astype(np.promote_types(x.dtype, float)))
        return result

    @function_op.gradient
    def _(node: Node, dy: Tensor) -> Tensor:
        # f([[a, e], [0, a]]) has the derivative of f at a, in the direction e, at its top right.
        a, n = adjoint(node.inputs[0]), size_along(dy, -1)
        rows = [ops.ConcatV2([a, dy], -1), ops.ConcatV2([zeros_like(a), a], -1)]
        return function_op(ops.ConcatV2(rows, -2))[..., :n, n:]

    @function_op.samples
    def _(draw: Draw) -> Iterator[Sample]:
        yield Sample(well_conditioned(draw, 3, 3) / 2)
        yield Sample(well_conditioned(draw, 2, 2, 2) / 2)
        yield Sample(draw.array([[1, 1], [0, 1]]))
        yield Sample(draw(0, 0))
        yield Sample(draw.array([[np.inf]]), gradient=False)
        yield Sample(draw(2, 3), fails=True)


_define(exponential_op, _exponential)
_define(square_root_op, _by_schur(_triangular_root))
_define(logarithm_op, _by_schur(_triangular_logarithm))


def expm(input: Any, name: str | None = None) -> Tensor:
    """The exponential of each square matrix."""
    return exponential_op(input, name=name)


def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """The principal square root of each square matrix."""
    return square_root_op(input, name=name)


def logm(input: Any, name: str | None = None) -> Tensor:
    """The principal logarithm of each square matrix."""
    return logarithm_op(input, name=name)
