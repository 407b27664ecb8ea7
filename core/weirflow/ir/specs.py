"""What is known about a tensor without its value."""

from __future__ import annotations

from typing import Any, NamedTuple

from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import Dims, TensorShape, are_compatible, as_dims, common_dims


class Kind(NamedTuple):
    """A dtype and dims. For a list or a variable's handle, `element` is what it holds."""

    dtype: DType
    dims: Dims
    element: Kind | None = None
    length: int | None = None  # Of a list.

    @property
    def is_differentiable(self) -> bool:
        """Whether gradients flow through it. A list that says nothing of itself may hold floats."""
        if self.element is not None:
            return self.element.is_differentiable
        return self.dtype.is_floating or self.dtype.is_complex or self.dtype is dtypes.variant


def common_kind(a: Kind, b: Kind) -> Kind:
    """What is known of a tensor of either kind. A list with no `element` holds nothing yet."""
    if a == b:
        return a
    element = a.element or b.element
    if a.element and b.element:
        element = common_kind(a.element, b.element)
    return Kind(
        a.dtype, common_dims(a.dims, b.dims), element, a.length if a.length == b.length else None
    )


class TensorSpec:
    """The dtype and shape of a tensor that is not there yet, such as a function's argument."""

    __slots__ = ("dtype", "name", "shape")

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self.name = name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        """The spec of a tensor."""
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        """A spec with the shape and dtype of another."""
        return cls(spec.shape, spec.dtype, name or spec.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether the dtypes are equal and the shapes compatible."""
        return self.dtype == spec_or_tensor.dtype and are_compatible(
            as_dims(self.shape), as_dims(spec_or_tensor.shape)
        )

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every tensor that fits this spec fits the other."""
        return self.dtype == other.dtype and self.shape.is_subtype_of(other.shape)

    def most_specific_compatible_type(self, other: TensorSpec) -> TensorSpec:
        """The narrowest spec that covers both. Their dtypes must be equal."""
        if self.dtype is not other.dtype:
            raise ValueError(f"{self} and {other} differ in dtype.")
        return TensorSpec(self.shape.most_specific_compatible_shape(other.shape), self.dtype)

    def _key(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorSpec, self._key()

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
