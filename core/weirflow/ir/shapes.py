"""Shapes that may be partly unknown: plain tuples inside, `TensorShape` for users."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeGuard, overload

from weirflow.ir.dimensions import Dimension, size_of

MAX_RANK = 32

Dims: TypeAlias = "tuple[int | None, ...] | None"
"""A size for each axis, None where it is unknown; None altogether where the rank is unknown."""


def as_dims(shape: Any) -> Dims:
    """The dims that a `TensorShape`, a sequence of sizes, one size or None stands for."""
    if shape is None:
        return None
    if isinstance(shape, TensorShape):
        return shape._dims
    try:
        sizes = iter(shape)
    except TypeError:
        sizes = iter((shape,))
    dims = tuple([size if type(size) is int else size_of(size) for size in sizes])
    for size in dims:
        if size is not None and size < 0:
            raise ValueError(f"Sizes cannot be negative, but the shape is {list(dims)}.")
    if len(dims) > MAX_RANK:
        raise ValueError(f"A tensor has at most {MAX_RANK} axes, but this shape has {len(dims)}.")
    return dims


def format_dims(dims: Dims) -> str:
    """`[2, None]`, for messages."""
    return "<unknown>" if dims is None else str(list(dims))


def is_known(dims: Dims) -> TypeGuard[tuple[int, ...]]:
    """Whether the rank and every size are known."""
    return dims is not None and None not in dims


def element_count(dims: Dims) -> int | None:
    """The product of the sizes, if they are all known."""
    return math.prod(dims) if is_known(dims) else None


def are_compatible(a: Dims, b: Dims) -> bool:
    """Whether some tensor could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(
        x is None or y is None or x == y for x, y in zip(a, b, strict=True)
    )


def merge_dims(a: Dims, b: Dims) -> Dims:
    """All that two descriptions of one shape say. Raises ValueError where they disagree."""
    if a is None or a == b:
        return b
    if b is None:
        return a
    if not are_compatible(a, b):
        raise ValueError(f"Shapes {format_dims(a)} and {format_dims(b)} are incompatible.")
    return tuple([y if x is None else x for x, y in zip(a, b, strict=True)])


def common_dims(a: Dims, b: Dims) -> Dims:
    """What is known of a tensor that has either shape."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple([x if x == y else None for x, y in zip(a, b, strict=True)])


def broadcast_dims(a: Dims, b: Dims) -> Dims:
    """The shape that two broadcast to. Raises ValueError where they cannot."""
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    rank = max(len(a), len(b))
    dims = []
    for x, y in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True):
        if x == 1 or (x is None and y != 1):
            dims.append(y)
        elif y is None or y == 1 or x == y:
            dims.append(x)
        else:
            raise ValueError(f"Shapes {format_dims(a)} and {format_dims(b)} do not broadcast.")
    return tuple(dims)


def dims_of_rank(dims: Dims, rank: int, what: str = "The input") -> tuple[int | None, ...]:
    """These dims, which must have this rank; `what` names the tensor in the ValueError."""
    if dims is None:
        return (None,) * rank
    if len(dims) != rank:
        raise ValueError(f"{what} must have rank {rank}, but has shape {format_dims(dims)}.")
    return dims


def normalize_axis(axis: int, rank: int) -> int:
    """An axis counted from the front. Raises ValueError where there is no such axis."""
    if not -rank <= axis < rank:
        raise ValueError(f"Axis {axis} is out of range for rank {rank}.")
    return int(axis) % rank


class TensorShape:
    """A tensor's shape as far as it is known before running."""

    __slots__ = ("_dims",)

    def __init__(self, dims: Any) -> None:
        self._dims = as_dims(dims)

    @property
    def rank(self) -> int | None:
        """The number of axes, or None if it is unknown."""
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Any] | None:
        """A `compat.v1.Dimension` for each axis, or None if the rank is unknown."""
        if self._dims is None:
            return None
        return [Dimension(size) for size in self._dims]

    def as_list(self) -> list[Any]:
        """The sizes, with None for those unknown. The rank must be known."""
        return list(self)

    def num_elements(self) -> int | None:
        """The product of the sizes, or None if one is unknown."""
        return element_count(self._dims)

    def is_fully_defined(self) -> bool:
        """Whether the rank and every size are known."""
        return is_known(self._dims)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some tensor could have both shapes."""
        return are_compatible(self._dims, as_dims(other))

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every tensor of this shape also has the other."""
        return common_dims(self._dims, as_dims(other)) == as_dims(other)

    def merge_with(self, other: Any) -> TensorShape:
        """All that the two say of one shape. Raises ValueError where they disagree."""
        return TensorShape(merge_dims(self._dims, as_dims(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """What is known of a tensor that has either shape."""
        return TensorShape(common_dims(self._dims, as_dims(other)))

    def concatenate(self, other: Any) -> TensorShape:
        """These axes, and then the other's."""
        more = as_dims(other)
        return TensorShape(None if self._dims is None or more is None else self._dims + more)

    def with_rank(self, rank: int) -> TensorShape:
        """This shape with that rank. Raises ValueError if it has another."""
        return TensorShape(dims_of_rank(self._dims, rank, "The shape"))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """This shape. Raises ValueError if its rank is lower."""
        if self._dims is not None and len(self._dims) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}.")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        """This shape. Raises ValueError if its rank is higher."""
        if self._dims is not None and len(self._dims) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}.")
        return self

    def assert_has_rank(self, rank: int) -> None:
        """Raise ValueError if it has another rank."""
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        """Raise ValueError if both ranks are known and differ."""
        if (dims := as_dims(other)) is not None:
            self.with_rank(len(dims))

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError unless some tensor could have both shapes."""
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        """Raise ValueError if the rank or a size is unknown."""
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined.")

    def _ranked(self) -> tuple[int | None, ...]:
        if self._dims is None:
            raise ValueError("The rank of this shape is unknown. Use wf.shape(x) at run time.")
        return self._dims

    def __len__(self) -> int:
        return len(self._ranked())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._ranked())

    def __bool__(self) -> bool:
        return self._dims is not None

    @overload
    def __getitem__(self, key: int) -> Any: ...
    @overload
    def __getitem__(self, key: slice) -> TensorShape: ...
    def __getitem__(self, key: int | slice) -> Any:
        if isinstance(key, slice):
            return TensorShape(None if self._dims is None else self._dims[key])
        return None if self._dims is None else self._dims[key]

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_dims(other)
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self._dims)})"

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)
