"""TensorFlow 1's `Dimension`: the items of `TensorShape.dims`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any


def size_of(size: Any) -> int | None:
    """An integer or None, for anything that stands for a size."""
    return None if size is None or type(size) is Dimension else operator.index(size)


class Dimension:
    """The size of one axis, or None where it is unknown. A known one is also an `int`.

    Arithmetic with an unknown size gives an unknown size, and comparing with one gives None.
    """

    def __new__(cls, value: Any) -> Dimension:
        if (size := size_of(value)) is None:
            return object.__new__(Dimension)
        if size < 0:
            raise ValueError(f"A size cannot be negative, but is {size}.")
        return int.__new__(_Known, size)

    @property
    def value(self) -> int | None:
        """The size, or None."""
        return size_of(self)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the two are equal, or either is unknown."""
        return None in (self.value, size_of(other)) or self.value == size_of(other)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError if the two are known and differ."""
        if not self.is_compatible_with(other):
            raise ValueError(f"The sizes {self.value} and {size_of(other)} are incompatible.")

    def merge_with(self, other: Any) -> Dimension:
        """Whichever of two compatible sizes is known."""
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self)

    def _unknown(self, other: Any) -> Any:
        return Dimension(None) if isinstance(other, int | Dimension | None) else NotImplemented

    def _undecided(self, other: Any) -> Any:
        return None if isinstance(other, int | Dimension | None) else NotImplemented

    __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = _unknown
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rmod__ = _unknown
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    def __repr__(self) -> str:
        return "Dimension(None)"


def _giving_a_size(operation: Callable[[int, Any], Any]) -> Any:
    def method(size: int, other: Any) -> Any:
        result = operation(size, other)
        if result is NotImplemented and (other is None or type(other) is Dimension):
            return Dimension(None)
        return Dimension(result) if type(result) is int and result >= 0 else result

    return method


class _Known(int, Dimension):
    __add__ = __radd__ = _giving_a_size(int.__add__)
    __mul__ = __rmul__ = _giving_a_size(int.__mul__)
    __sub__, __rsub__ = _giving_a_size(int.__sub__), _giving_a_size(int.__rsub__)
    __mod__, __rmod__ = _giving_a_size(int.__mod__), _giving_a_size(int.__rmod__)
    __floordiv__ = _giving_a_size(int.__floordiv__)
    __rfloordiv__ = _giving_a_size(int.__rfloordiv__)
    __reduce__ = Dimension.__reduce__
