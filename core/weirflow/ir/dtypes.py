"""Element types, numbered as GraphDef numbers them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np


class DType:
    """The type of a tensor's elements. There is one object for each, so `is` compares them."""

    def __init__(self, name: str, number: int, kind: str, size: int) -> None:
        self.name = name
        self.as_datatype_enum = number
        self.size = size
        self.is_bool = kind == "b"
        self.is_integer = kind in "iu"
        self.is_unsigned = kind == "u"
        self.is_floating = kind == "f"
        self.is_complex = kind == "c"
        self.is_numeric = kind in "iufc"
        self.is_quantized = False
        self.is_numpy_compatible = name not in ("resource", "variant")

    @functools.cached_property
    def as_numpy_dtype(self) -> Any:
        """The NumPy scalar type."""
        if self is bfloat16:
            import ml_dtypes

            return ml_dtypes.bfloat16
        if not self.is_numpy_compatible:
            raise TypeError(f"A {self.name} tensor has no NumPy value.")
        return np.object_ if self is string else np.dtype(self.name).type

    @property
    def base_dtype(self) -> DType:
        """Itself, since there are no reference dtypes."""
        return self

    @property
    def real_dtype(self) -> DType:
        """The type of a complex number's parts; otherwise this type."""
        return float32 if self is complex64 else float64 if self is complex128 else self

    @property
    def min(self) -> Any:
        """The most negative finite value; 0 if it is unsigned."""
        return self._range().min

    @property
    def max(self) -> Any:
        """The largest finite value."""
        return self._range().max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities in this type."""
        return (0, self.max) if self.is_integer else (0, 1)

    def _range(self) -> Any:
        if self is bfloat16:
            import ml_dtypes

            return ml_dtypes.finfo(self.as_numpy_dtype)
        if not (self.is_integer or self.is_floating):
            raise TypeError(f"{self.name} has no smallest or largest value.")
        return np.iinfo(self.name) if self.is_integer else np.finfo(self.as_numpy_dtype)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the other names this same dtype."""
        return self is as_dtype(other)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"wf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


float16 = DType("float16", 19, "f", 2)
bfloat16 = DType("bfloat16", 14, "f", 2)
float32 = DType("float32", 1, "f", 4)
float64 = DType("float64", 2, "f", 8)
complex64 = DType("complex64", 8, "c", 8)
complex128 = DType("complex128", 18, "c", 16)
int8 = DType("int8", 6, "i", 1)
int16 = DType("int16", 5, "i", 2)
int32 = DType("int32", 3, "i", 4)
int64 = DType("int64", 9, "i", 8)
uint8 = DType("uint8", 4, "u", 1)
uint16 = DType("uint16", 17, "u", 2)
uint32 = DType("uint32", 22, "u", 4)
uint64 = DType("uint64", 23, "u", 8)
bool_ = DType("bool", 10, "b", 1)
string = DType("string", 7, "O", 8)
resource = DType("resource", 20, "O", 8)
variant = DType("variant", 21, "O", 8)

# Groups, for an op's `types`. The first of each is what an empty list converts to.
FLOATS = (float32, float64, float16, bfloat16)
COMPLEX = (complex64, complex128)
INDICES = (int32, int64)
SIGNED = (*INDICES, int8, int16)
UNSIGNED = (uint8, uint16, uint32, uint64)
INTEGERS = (*SIGNED, *UNSIGNED)
INEXACT = (*FLOATS, *COMPLEX)
REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*REALS, *COMPLEX)
PLAIN = (*NUMBERS, bool_)  # Those that can be copied byte for byte.
DATA = (*PLAIN, string)
ALL = (*DATA, resource, variant)

BY_NUMBER = {dtype.as_datatype_enum: dtype for dtype in ALL}
_BY_NAME = {dtype.name: dtype for dtype in ALL}
_BY_NAME |= {"half": float16, "float": float32, "double": float64}
_PYTHON_TYPES = {float: float32, int: int64, bool: bool_, complex: complex128}
_TEXT_TYPES = (str, bytes, np.object_)


def as_dtype(type_value: Any) -> DType:
    """The `DType` for a dtype, a name, a GraphDef number, or a NumPy or Python type."""
    if isinstance(type_value, DType):
        return type_value
    found = None
    if isinstance(type_value, str):
        found = _BY_NAME.get(type_value)
    elif type(type_value) is int:
        found = BY_NUMBER.get(type_value)
    elif isinstance(type_value, np.dtype):
        found = _from_numpy(type_value)
    elif isinstance(type_value, type):
        found = _PYTHON_TYPES.get(type_value) or _from_class(type_value)
    if found is None:
        raise TypeError(f"{type_value!r} is not a dtype that weirflow has.")
    return found


def _from_class(cls: type) -> DType | None:
    """NumPy takes any class that it does not know for `object`, which would mean strings here."""
    dtype = np.dtype(cls)
    is_unknown = dtype.kind == "O" and not (cls is object or issubclass(cls, _TEXT_TYPES))
    return None if is_unknown else _from_numpy(dtype)


@functools.lru_cache(maxsize=256)
def _from_numpy(dtype: np.dtype[Any]) -> DType | None:
    return string if dtype.kind in "OSUT" else _BY_NAME.get(dtype.name)
