"""Gradient values: dense, or parts of a tensor that is otherwise zero; and helpers for rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.static_values import shape_value
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import Dims, is_known
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops


class PartialGradient:
    """A gradient that is zero but for a part, as that of a lookup is.

    In a loop, `add_to` updates the running total in place, so it costs only the part's size.
    """

    def add_to(self, total: Tensor) -> Tensor:
        """`total` plus this gradient."""
        raise NotImplementedError

    def to_dense(self) -> Tensor:
        """The whole gradient as a tensor."""
        raise NotImplementedError


class IndexedSlices(PartialGradient, Operand):
    """Rows `values` at `indices` of a tensor of shape `dense_shape`. Repeated rows add up."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values = convert_to_tensor(values)
        self.indices = convert_to_tensor(indices, dtype_hint=_own_dtype(indices))
        self.dense_shape = None if dense_shape is None else convert_to_tensor(dense_shape)

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @property
    def dtype(self) -> DType:
        """That of `values`."""
        return self.values.dtype

    @property
    def dims(self) -> Dims:
        """The whole tensor's sizes, as far as they are known."""
        return None if self.dense_shape is None else shape_value(self.dense_shape)

    def add_to(self, total: Tensor) -> Tensor:
        return ops.TensorScatterAdd(total, ops.ExpandDims(self.indices, -1), self.values)

    def to_dense(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("IndexedSlices without a dense_shape cannot become a tensor.")
        return self.add_to(ops.Fill(self.dense_shape, convert_to_tensor(0, self.dtype)))

    _as_tensor = to_dense

    def __bool__(self) -> bool:
        return True

    def __neg__(self) -> Any:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def _decompose(self) -> tuple[Any, tuple[Tensor, ...]]:
        shape = () if self.dense_shape is None else (self.dense_shape,)
        return None, (self.values, self.indices, *shape)

    @classmethod
    def _compose(cls, context: Any, components: Sequence[Any]) -> IndexedSlices:
        slices: Any = cls.__new__(cls)  # A session puts arrays here.
        slices.values, slices.indices, slices.dense_shape = (*components, None)[:3]
        return slices

    def __repr__(self) -> str:
        return f"IndexedSlices({self.values}, {self.indices}, dense_shape={self.dense_shape})"


def _own_dtype(indices: Any) -> Any:
    return getattr(indices, "dtype", dtypes.int32)


def dense(gradient: Any) -> Any:
    """A tensor for any gradient; None for None."""
    return gradient.to_dense() if isinstance(gradient, PartialGradient) else gradient


def cotangent_kind(tensor: Tensor) -> Kind:
    """The kind of its gradient or tangent; for a variable's handle, that is the variable's."""
    kind = tensor._kind
    if tensor.dtype is dtypes.resource and kind.element:
        return kind.element
    return kind._replace(length=None)


def shape_of(x: Tensor) -> Tensor:
    """The shape as an int32 tensor: a constant where it is known."""
    return convert_to_tensor(np.array(x.dims, np.int32)) if is_known(x.dims) else ops.Shape(x)


def zeros_like(x: Tensor) -> Tensor:
    """Zeros of the same kind; for a variable's handle, of the variable's."""
    if x.dtype is dtypes.variant:
        return ops.TensorListZeros()
    element = x._kind.element
    if element is not None and not is_known(element.dims):
        return ops.ZerosLike(ops.ReadVariableOp(x, dtype=element.dtype))
    dtype, dims = (element or x._kind)[:2]
    zero = convert_to_tensor("" if dtype is dtypes.string else 0, dtype)
    if dims == ():
        return zero
    return ops.Fill(np.array(dims, np.int64) if is_known(dims) else ops.Shape(x), zero)


def sum_to_shape(gradient: Tensor, x: Tensor) -> Tensor:
    """The gradient for `x` from that for `x` broadcast: summed over the axes that were added."""
    wide, narrow = gradient.dims, x.dims
    if narrow == ():
        if wide == ():
            return gradient
        axes = ops.Range(0, ops.Rank(gradient), 1) if wide is None else list(range(len(wide)))
        return ops.Sum(gradient, axes)
    if wide is not None and narrow is not None and len(wide) >= len(narrow):
        added = len(wide) - len(narrow)
        pairs = list(zip(wide[added:], narrow, strict=True))
        if all(own is not None or size == 1 for size, own in pairs):
            ones = [added + i for i, (size, own) in enumerate(pairs) if own == 1 and size != 1]
            if ones:
                gradient = ops.Sum(gradient, ones, keep_dims=True)
            return ops.Sum(gradient, list(range(added))) if added else gradient
    shape = shape_of(x)
    axes = ops.BroadcastGradientArgs(shape, shape_of(gradient))[0]
    return ops.Reshape(ops.Sum(gradient, axes), shape)
