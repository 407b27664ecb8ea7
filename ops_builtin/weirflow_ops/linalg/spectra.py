"""Singular values, eigenvalues and their vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    COMPLEX,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    complex64,
    complex128,
    convert_to_tensor,
    float32,
    float64,
    op,
    ops,
)
from weirflow_ops._sizes import size_along
from weirflow_ops.linalg.factors import thin_basis
from weirflow_ops.linalg.matrices import (
    SCALARS,
    adjoint,
    conj,
    diagonal_length,
    matrix_dims,
    over_lanes,
    product,
    real_part,
    square_dims,
    stacked,
    well_conditioned,
)


def where_finite(decompose: Callable[[Any], Sequence[Any]], x: np.ndarray) -> list[np.ndarray]:
    """Decompose the finite matrices, and give NaNs for the others: LAPACK may hang on those."""
    broken = ~np.isfinite(x).all((-2, -1))
    parts = list(decompose(np.where(broken[..., None, None], 0, x)))
    for part in parts:
        part[broken] = np.nan
    return parts


def _reciprocal(x: Tensor) -> Tensor:
    """1 / x, but 0 at 0: equal values leave their vectors free, and nothing may depend on how."""
    zero = ops.Equal(x, 0)
    return ops.SelectV2(zero, ops.ZerosLike(x), 1 / ops.SelectV2(zero, ops.OnesLike(x), x))


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]) at [i, j]."""
    return _reciprocal(values[..., None, :] - values[..., None])


@op(
    "Svd(input: T, *, compute_uv: bool = True, full_matrices: bool = False) -> s: T, u: T, v: T",
    types=SCALARS,
)
def svd_op(node: Node) -> list[Dims]:
    """Singular values, falling, and their vectors. Without `compute_uv`, u and v are empty."""
    batch, rows, columns = matrix_dims(node.inputs[0])
    count, full = diagonal_length(rows, columns), node.attrs["full_matrices"]
    bases = [stacked(batch, size, size if full else count) for size in (rows, columns)]
    return [stacked(batch, count), *(bases if node.attrs["compute_uv"] else [(0,), (0,)])]


@svd_op.kernel(widen=True)
def _(x: np.ndarray, compute_uv: bool, full_matrices: bool) -> list[np.ndarray]:
    if not compute_uv:
        (s,) = where_finite(lambda a: [np.linalg.svd(a, compute_uv=False)], x)
        return [s.astype(x.dtype), np.empty(0, x.dtype), np.empty(0, x.dtype)]
    u, s, vh = where_finite(lambda a: np.linalg.svd(a, full_matrices), x)
    return [s.astype(x.dtype), u, vh.swapaxes(-1, -2).conj()]


@svd_op.gradient
def _(node: Node, ds: Tensor, du: Tensor, dv: Tensor) -> Tensor:
    ds = real_part(ds)
    if not node.attrs["compute_uv"]:
        _, u, v = svd_op(node.inputs[0])
        return product(u * ds[..., None, :], v, adjoint_b=True)
    s, u, v = node.outputs
    if node.attrs["full_matrices"]:
        count = size_along(s, -1)
        (u, du), (v, dv) = thin_basis(u, du, count), thin_basis(v, dv, count)
    left, right = product(u, du, adjoint_a=True), product(v, dv, adjoint_a=True)
    inverse = _reciprocal(s)
    if s.dtype.is_complex:
        phase = ops.MatrixDiagPart(left)
        ds += (phase - real_part(phase)) * inverse
    turns = (left - adjoint(left)) * s[..., None, :] + s[..., None] * (right - adjoint(right))
    core = ops.MatrixSetDiag(_inverse_gaps(s * s) * turns, ds)
    # Each basis may also turn out of its own span.
    u_away = (du - product(u, left)) * inverse[..., None, :]
    v_away = (dv - product(v, right)) * inverse[..., None, :]
    within_v = product(product(u, core) + u_away, v, adjoint_b=True)
    return within_v + product(u, v_away, adjoint_b=True)


@svd_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    real = draw.dtype.is_floating  # Complex vectors have an arbitrary phase.
    for shape in ((2, 3, 2), (2, 3)):
        yield Sample(well_conditioned(draw, *shape), gradient=real)
        yield Sample(well_conditioned(draw, *shape), compute_uv=False)
    yield Sample(well_conditioned(draw, 3, 2), full_matrices=True, gradient=real)
    yield Sample(draw(0, 2))
    yield Sample(draw.array([[1, np.nan], [np.inf, 1]]), gradient=False)
    yield Sample(draw(3), fails=True)


def _eigen_dims(node: Node) -> list[Dims]:
    batch, n = square_dims(node.inputs[0])
    return [stacked(batch, n), stacked(batch, n, n) if node.attrs["compute_v"] else (0,)]


@op("SelfAdjointEigV2(input: T, *, compute_v: bool = True) -> e: T, v: T", types=SCALARS)
def eigh_op(node: Node) -> list[Dims]:
    """Eigenvalues, rising, and eigenvectors of the Hermitian matrix with this lower triangle."""
    return _eigen_dims(node)


@eigh_op.kernel(widen=True)
def _(x: np.ndarray, compute_v: bool) -> list[np.ndarray]:
    decompose: Any = np.linalg.eigh if compute_v else lambda a: [np.linalg.eigvalsh(a)]
    values, *vectors = where_finite(decompose, np.tril(x))
    return [values.astype(x.dtype), *(vectors or [np.empty(0, x.dtype)])]


@eigh_op.gradient
def _(node: Node, de: Tensor, dv: Tensor) -> Tensor:
    if node.attrs["compute_v"]:
        e, v = node.outputs
        turns = _inverse_gaps(e) * product(v, dv, adjoint_a=True)
        scaled = product(v, ops.MatrixSetDiag(turns, de))
    else:
        _, v = eigh_op(node.inputs[0])
        scaled = v * de[..., None, :]
    whole = product(scaled, v, adjoint_b=True)
    lower = ops.MatrixBandPart(whole + adjoint(whole), -1, 0)
    return ops.MatrixSetDiag(lower, 0.5 * ops.MatrixDiagPart(lower))


@eigh_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(well_conditioned(draw, 3, 3), gradient=draw.dtype.is_floating)
    yield Sample(well_conditioned(draw, 2, 2, 2), compute_v=False)
    yield Sample(draw(0, 0))
    yield Sample(draw.array([[1, 0], [np.nan, 1]]), gradient=False)
    yield Sample(draw(2, 3), fails=True)


@op(
    "Eig(input: T, *, compute_v: bool = True, Tout: type) -> e: Tout, v: Tout",
    types={"T": (float32, float64, *COMPLEX), "Tout": COMPLEX},
)
def eig_op(node: Node) -> list[Dims]:
    """Eigenvalues, by rising size, and unit eigenvectors of each square matrix."""
    return _eigen_dims(node)


@eig_op.kernel
def _(x: np.ndarray, compute_v: bool, Tout: DType) -> list[np.ndarray]:
    values, vectors = (part.astype(Tout.as_numpy_dtype) for part in where_finite(np.linalg.eig, x))
    order = np.argsort(np.abs(values), kind="stable")
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return [np.take_along_axis(values, order, -1), vectors if compute_v else vectors.ravel()[:0]]


@eig_op.gradient
def _(node: Node, de: Tensor, dv: Tensor) -> Tensor:
    (x,), middle = node.inputs, ops.MatrixDiag(de)
    if node.attrs["compute_v"]:
        e, v = node.outputs
        turns = product(v, dv, adjoint_a=True)
        stretch = real_part(ops.MatrixDiagPart(turns))[..., None, :]
        middle += conj(_inverse_gaps(e)) * (turns - product(v, v, adjoint_a=True) * stretch)
    else:
        _, v = eig_op(x, Tout=de.dtype)
    whole = ops.MatrixSolve(v, product(middle, v, adjoint_b=True), adjoint=True)
    return ops.Cast(whole if x.dtype.is_complex else _as_real(whole), DstT=x.dtype)


def _complex_dtype(dtype: DType) -> DType:
    return complex128 if dtype.real_dtype is float64 else complex64


@eig_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    out = _complex_dtype(draw.dtype)
    yield Sample(well_conditioned(draw, 3, 3), Tout=out, gradient=draw.dtype.is_floating)
    yield Sample(well_conditioned(draw, 2, 2, 2), Tout=out, compute_v=False)
    yield Sample(draw(0, 0), Tout=out)
    yield Sample(draw(2, 3), Tout=out, fails=True)


def _with_vectors_over_lanes(node: Node, batched: Sequence[bool]) -> Any:
    """The empty outputs that stand for vectors not computed have no batch axes."""
    computed = node.attrs.get("compute_v", node.attrs.get("compute_uv"))
    values, *vectors = over_lanes(node, batched)
    if not computed:
        vectors = [ops.Reshape(empty, [size_along(values, 0), 0]) for empty in vectors]
    return [values, *vectors]


for _op in (svd_op, eigh_op, eig_op):
    _op.batching(_with_vectors_over_lanes)


def _as_real(x: Tensor) -> Tensor:
    return ops.Real(x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else x


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """`(s, u, v)` for which the input is `u @ diag(s) @ adjoint(v)`, or `s` alone."""
    s, u, v = svd_op(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (_as_real(s), u, v) if compute_uv else _as_real(s)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Rising eigenvalues, and eigenvectors as columns. Only the lower triangle is read."""
    values, vectors = eigh_op(tensor, name=name)
    return values, vectors


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """Rising eigenvalues of Hermitian matrices. Only the lower triangle is read."""
    return eigh_op(tensor, compute_v=False, name=name)[0]


def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Complex eigenvalues, by rising size, and eigenvectors as columns."""
    tensor = convert_to_tensor(tensor)
    values, vectors = eig_op(tensor, Tout=_complex_dtype(tensor.dtype), name=name)
    return values, vectors


def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """Complex eigenvalues, by rising size."""
    tensor = convert_to_tensor(tensor)
    return eig_op(tensor, Tout=_complex_dtype(tensor.dtype), compute_v=False, name=name)[0]
