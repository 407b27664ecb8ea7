"""Norms of vectors and matrices, and scaling by them."""

from __future__ import annotations

import math
from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, ops
from weirflow_ops._spellings import either
from weirflow_ops.reductions.axes import distinct_axes
from weirflow_ops.reductions.reduce import reduce_max, reduce_sum, root_of_squares
from weirflow_ops.reductions.statistics import squared_magnitude


def _magnitude(x: Tensor) -> Tensor:
    return ops.ComplexAbs(x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else ops.Abs(x)


def _as_dtype_of(x: Tensor, value: Tensor) -> Tensor:
    return value if value.dtype is x.dtype else ops.Cast(value, DstT=x.dtype)


def _vector_norm(x: Tensor, order: Any, axis: Any, keepdims: bool) -> Tensor:
    if order in ("euclidean", 2):
        return root_of_squares(reduce_sum(squared_magnitude(x), axis, keepdims))
    if isinstance(order, str) or not order > 0:
        raise ValueError(f"A vector norm's ord is 'euclidean' or positive, but not {order!r}.")
    if order == math.inf:
        return reduce_max(_magnitude(x), axis, keepdims)
    if order == 1:
        return reduce_sum(_magnitude(x), axis, keepdims)
    return reduce_sum(_magnitude(x) ** order, axis, keepdims) ** (1 / order)


def _matrix_norm(x: Tensor, order: Any, rows: int, columns: int, keepdims: bool) -> Tensor:
    if order in ("euclidean", "fro"):
        return _vector_norm(x, 2, [rows, columns], keepdims)
    if order in (1, math.inf):
        sums = _vector_norm(x, 1, rows if order == 1 else columns, keepdims=True)
        return reduce_max(sums, [rows, columns], keepdims)
    if order != 2:
        raise ValueError(f"A matrix norm's ord is 'fro', 'euclidean', 1, 2 or inf, not {order!r}.")
    if x.dims is None:
        raise ValueError("The 2-norm of matrices needs the tensor's rank. Use set_shape.")
    axes = distinct_axes([rows, columns], len(x.dims))
    matrices = ops.Transpose(x, [*(i for i in range(len(x.dims)) if i not in axes), *axes])
    largest = reduce_max(_magnitude(ops.Svd(matrices, compute_uv=False)[0]), -1)
    return ops.ExpandDims(ops.ExpandDims(largest, axes[0]), axes[1]) if keepdims else largest


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of all the elements, of the vectors along an axis, or of matrices along a pair.

    `ord` is "euclidean", 1, 2, inf, any positive number for vectors, or "fro" for matrices.
    """
    x = convert_to_tensor(tensor)
    if not isinstance(axis, tuple | list):
        result = _vector_norm(x, ord, axis, bool(keepdims))
    elif len(axis) == 2:
        result = _matrix_norm(x, ord, axis[0], axis[1], bool(keepdims))
    else:
        raise ValueError(f"axis must be None, one axis or a pair, but is {axis}.")
    if ord in ("euclidean", "fro", 2):  # As in TensorFlow, only these keep a complex dtype.
        result = _as_dtype_of(x, result)
    return result if name is None else ops.Identity(result, name=name)


def normalize(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor divided by its `norm`, and that norm with the reduced axes kept."""
    x = convert_to_tensor(tensor)
    size = norm(x, ord, axis, keepdims=True)
    return ops.RealDiv(x, _as_dtype_of(x, size), name=name), size


def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None
) -> Tensor:
    """x / sqrt(max(sum(|x|^2), epsilon)) along `axis`, whose old name is `dim`."""
    x = convert_to_tensor(x)
    squares = reduce_sum(squared_magnitude(x), either(axis=axis, dim=dim), keepdims=True)
    return ops.Mul(x, _as_dtype_of(x, ops.Rsqrt(ops.Maximum(squares, epsilon))), name=name)
