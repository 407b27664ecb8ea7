"""Differences between numbers, and bounds on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import (
    NUMBERS,
    REALS,
    IndexedSlices,
    Node,
    Tensor,
    elementwise,
    ops,
    scalar,
)
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import POSITIVE, TOTAL, Name, binary


@binary("SquaredDifference", NUMBERS, commutative=True)
def squared_difference_op(x: Scalar, y: Scalar) -> Scalar:
    """|x - y| ** 2."""
    return (x - y) * (x - y)


squared_difference_op.kernel(lambda x, y: (x - y) * np.conj(x - y))


@squared_difference_op.gradient
def _(node: Node, dz: Tensor) -> list[Tensor | None]:
    x, y = node.inputs
    dx = (dz + (ops.Conj(dz) if dz.dtype.is_complex else dz)) * (x - y)
    return [
        extend.sum_to_shape(dx, x) if node.needs(0) else None,
        -extend.sum_to_shape(dx, y) if node.needs(1) else None,
    ]


@elementwise(
    "NextAfter(x1: T, x2: T) -> output: T",
    types={"T": (extend.float32, extend.float64)},
    traits=TOTAL,
    domain=POSITIVE,
)
def next_after_op(x1: Scalar, x2: Scalar) -> Scalar:
    """The number next to x1, on the side of x2."""
    return scalar.nextafter(x1, x2)


next_after_op.reference(lambda x1, x2: np.nextafter(x1, x2))
next_after_op.partials(lambda d, x1, x2, y: d, lambda d, x1, x2, y: ops.ZerosLike(d))


@elementwise(
    "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> output: T",
    types={"T": REALS},
    traits=TOTAL,
)
def clip_op(t: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """t, kept between two bounds. At a bound, t gets the gradient."""
    return scalar.maximum(scalar.minimum(t, high), low)


def squared_difference(x: Any, y: Any, name: Name = None) -> Tensor:
    """|x - y| ** 2."""
    return squared_difference_op(x, y, name=name)


def nextafter(x1: Any, x2: Any, name: Name = None) -> Tensor:
    """The number next to x1, on the side of x2."""
    return next_after_op(x1, x2, name=name)


def _values(t: Any) -> Tensor:
    return extend.convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t)


def _in_place_of(t: Any, values: Tensor) -> Any:
    if isinstance(t, IndexedSlices):
        return IndexedSlices(values, t.indices, t.dense_shape)
    return values


def _fitting(result: Tensor, x: Tensor) -> Tensor:
    try:
        extend.merge_dims(result.dims, x.dims)
    except ValueError:
        raise ValueError(
            f"The bounds would broadcast the tensor from shape {extend.format_dims(x.dims)} to "
            f"{extend.format_dims(result.dims)}. They must broadcast to its own shape."
        ) from None
    return result


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: Name = None) -> Any:
    """t, kept between two bounds that broadcast to its shape."""
    x = _values(t)
    return _in_place_of(t, _fitting(clip_op(x, clip_value_min, clip_value_max, name=name), x))


def _sum_of_squares(x: Tensor, axes: Any = None, keep_dims: bool = False) -> Tensor:
    if axes is None:
        return ops.Sum(ops.Reshape(x * x, [-1]), 0)
    return ops.Sum(x * x, axes, keep_dims=keep_dims)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: Name = None) -> Any:
    """t, scaled down where its L2 norm over `axes` (all, by default) exceeds `clip_norm`."""
    x = _values(t)
    squares = _sum_of_squares(x, axes, keep_dims=True)
    is_positive = squares > 0  # The root's gradient at zero would be NaN.
    norm = ops.SelectV2(is_positive, ops.Sqrt(ops.SelectV2(is_positive, squares, 1)), squares)
    clipped = ops.RealDiv(x * clip_norm, ops.Maximum(norm, clip_norm), name=name)
    return _in_place_of(t, _fitting(clipped, x))


def global_norm(t_list: Sequence[Any], name: Name = None) -> Tensor:
    """The L2 norm of all the elements of a sequence of tensors. Nones are skipped."""
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a sequence of tensors, not {type(t_list).__name__}.")
    squares = [_sum_of_squares(_values(t)) for t in t_list if t is not None]
    return ops.Sqrt(ops.AddN(squares) if squares else 0.0, name=name)


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: Name = None
) -> tuple[list[Any], Tensor]:
    """The tensors, scaled down together to a `global_norm` of at most `clip_norm`, and their norm.

    If that norm is not finite, every element becomes NaN.
    """
    norm = global_norm(t_list) if use_norm is None else extend.convert_to_tensor(use_norm)
    limit = extend.convert_to_tensor(clip_norm, norm.dtype)
    scale = limit * (1 / ops.Maximum(norm, limit)) + (norm - norm)
    clipped = [
        None if t is None else _in_place_of(t, ops.Mul(_values(t), scale, name=name))
        for t in t_list
    ]
    return clipped, norm
