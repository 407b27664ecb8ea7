"""`TensorArray`: a list of tensors that a loop can fill and read."""

from __future__ import annotations

import copy
import sys
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.dropped_results import drops_result
from weirflow.frontend.scopes import executing_eagerly
from weirflow.intrinsics.lists import shape_argument
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.errors import OutOfRangeError
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import TensorShape, are_compatible, as_dims, format_dims, merge_dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops


class _Writes:
    """An immutable map from index to tensor, for eager writes, in which each update is O(1).

    The newest version owns the one dict. An older version keeps only how it differs from a newer
    one, and takes the dict back if it is ever used again.
    """

    def __init__(self, items: dict[int, Tensor]) -> None:
        self._state: Any = items

    def items(self) -> dict[int, Tensor]:
        path, version = [], self
        while not isinstance(version._state, dict):
            path.append(version)
            version = version._state[0]
        items = version._state
        for older in reversed(path):
            newer, index, item = older._state
            newer._state, older._state = (older, index, items.pop(index, None)), items
            if item is not None:
                items[index] = item
        return items

    def with_item(self, index: int, item: Tensor) -> _Writes:
        newer = _Writes(items := self.items())
        self._state, items[index] = (newer, index, items.get(index)), item
        return newer


class TensorArray:
    """A list of tensors of one dtype. It is a value: each write returns a new array, in O(1).

    Keep what a write returns. One that is a statement by itself changes this array when eager, as
    in TensorFlow; in a graph it is lost, with a warning.

    Elements that were never written read as zeros. Reading never clears an element, whatever
    `clear_after_read` says. Unless `infer_shape` is off, all elements have one shape.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise NotImplementedError("A TensorArray is a value, and has no handle. Pass `flow`.")
        if size is None and flow is None:
            raise ValueError(f"TensorArray{at(user_line())} needs a size, which may be 0.")
        self._dtype, self._dynamic_size = as_dtype(dtype), bool(dynamic_size)
        self._infer_shape, self._declared = infer_shape, as_dims(element_shape)
        if flow is None:
            flow = ops.TensorListReserve(-1, _int32(size), element_dtype=self._dtype, name=name)
        self._list: Tensor = flow
        # Eagerly, an op would copy the list, so writes wait here until the whole is needed.
        self._writes: _Writes | None = None
        self._size, self._written_dims = 0, self._declared
        self._source: weakref.ref[TensorArray] | None = None  # What an eager write made it from.
        self._changes = 0  # How many writes have been made in place.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    def _decompose(self) -> tuple[Any, tuple[Tensor, ...]]:
        return _Options(self), (self.flow,)

    @classmethod
    def _compose(cls, options: _Options, components: Sequence[Tensor]) -> TensorArray:
        dtype, dynamic_size, infer_shape, declared = options.values
        return cls(
            dtype,
            None,
            dynamic_size,
            flow=components[0],
            infer_shape=infer_shape,
            element_shape=declared,
        )

    @property
    def dtype(self) -> DType:
        """That of the elements."""
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        """Whether a write past the end makes it grow."""
        return self._dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        """What is known of the shape of every element."""
        element = self._list._kind.element
        return TensorShape(merge_dims(self._written_dims, element and element.dims))

    @property
    def flow(self) -> Tensor:
        """The array as a list tensor."""
        if self._writes is None:
            return self._list
        # It is put together anew each time, for the tapes that are recording then.
        positions, items = zip(*self._writes.items().items(), strict=True)
        indices = np.array(positions, np.int32)
        written = ops._ListAssemble(self._size, indices, items)
        if self._list._kind.element is None:
            return written
        return ops.TensorListAdd(ops._ListErase(self._list, indices), written)

    def _with_list(self, flow: Tensor) -> TensorArray:
        array = copy.copy(self)
        array._list, array._writes = flow, None
        return array

    def _delivered(self, written: TensorArray) -> TensorArray:
        """What a writing method returns, unless its caller would lose it."""
        is_eager = executing_eagerly()
        written._source = weakref.ref(self) if is_eager else None
        if drops_result(sys._getframe(2)):
            written.mark_used()
            if not is_eager:
                message = "This write to a TensorArray is lost. Keep it: array = array.write(...)."
                warnings.warn(message, RuntimeWarning, stacklevel=3)
        return written

    def _element(self, value: Any, is_rows: bool = False) -> Tensor:
        """A value to write, checked against the shape of the elements."""
        value = convert_to_tensor(value, self._dtype)
        if is_rows and value.dims == ():
            raise ValueError(f"TensorArray{at(user_line())}: a scalar has no rows.")
        dims = value.dims and value.dims[is_rows:]
        wanted = as_dims(self.element_shape) if self._infer_shape else self._declared
        if not are_compatible(dims, wanted):
            raise ValueError(
                f"TensorArray{at(user_line())}: the elements have shape {format_dims(wanted)}, but "
                f"this one has {format_dims(dims)}.\nFor different shapes, pass infer_shape=False."
            )
        return value

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements."""
        if self._writes is not None:
            return convert_to_tensor(self._size)
        if (length := self._list._kind.length) is not None:
            return convert_to_tensor(length, name=name)
        return ops.TensorListLength(self._list, name=name)

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with this element."""
        index, value = _int32(index), self._element(value)
        if executing_eagerly():
            return self._delivered(self._written_eagerly(index.__index__(), value))
        flow = ops.TensorListSetItem(
            self.flow, index, value, resize_if_index_out_of_bounds=self._dynamic_size, name=name
        )
        return self._delivered(self._with_list(flow))

    def _written_eagerly(self, index: int, value: Tensor) -> TensorArray:
        size = self._size if self._writes else int(self.size())
        if index < 0 or (index >= size and not self._dynamic_size):
            raise OutOfRangeError(
                f"TensorArray{at(user_line())}: index {index} is out of range for size {size}.\n"
                "To let it grow, pass dynamic_size=True."
            )
        array = copy.copy(self)
        array._writes = (self._writes or _Writes({})).with_item(index, value)
        array._size = max(size, index + 1)
        array._written_dims = value.dims if self._infer_shape else self._declared
        return array

    def _shape_argument(self) -> np.ndarray:
        return shape_argument(as_dims(self.element_shape))

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """The element at this index."""
        index = _int32(index)
        if self._writes is not None and executing_eagerly():
            if (item := self._writes.items().get(index.__index__())) is not None:
                return item
            if 0 <= int(index) < int(ops.TensorListLength(self._list)):
                return self._with_list(self._list).read(index)
        return ops.TensorListGetItem(
            self.flow, index, self._shape_argument(), element_dtype=self._dtype, name=name
        )

    def stack(self, name: str | None = None) -> Tensor:
        """All the elements, on a new first axis."""
        return ops.TensorListStack(
            self.flow, self._shape_argument(), element_dtype=self._dtype, name=name
        )

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """These elements, on a new first axis."""
        return ops.TensorListGather(
            self.flow, _int32(indices), self._shape_argument(), element_dtype=self._dtype, name=name
        )

    def concat(self, name: str | None = None) -> Tensor:
        """All the elements, joined along their first axis."""
        return ops.TensorListConcatV2(
            self.flow, self._shape_argument(), [], element_dtype=self._dtype, name=name
        )[0]

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """The array whose elements are this tensor's rows."""
        value = self._element(value, is_rows=True)
        return self._delivered(self._with_list(ops.TensorListFromTensor(value, -1, name=name)))

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """The array with this tensor's rows at these indices."""
        value = self._element(value, is_rows=True)
        flow = ops._ListWrite(self.flow, _int32(indices), value, grow=self._dynamic_size, name=name)
        return self._delivered(self._with_list(flow))

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """The array whose elements are pieces of this tensor, with these numbers of rows."""
        lengths = ops.Cast(convert_to_tensor(lengths, dtype_hint=dtypes.int64), DstT=dtypes.int64)
        value = convert_to_tensor(value, self._dtype)
        return self._delivered(self._with_list(ops.TensorListSplit(value, -1, lengths, name=name)))

    def identity(self) -> TensorArray:
        """The same array, after the enclosing control dependencies."""
        return self._with_list(ops.Identity(self.flow))

    def close(self, name: str | None = None) -> Any:
        """Nothing: an array is freed with its last use."""
        return ops.NoOp(name=name)

    def mark_used(self) -> None:
        """Drop the result of a write on purpose. When eager, the array that was written changes."""
        source = self._source and self._source()
        if source and source._changes == self._changes:
            vars(source).update(vars(self), _source=source._source, _changes=self._changes + 1)

    def __repr__(self) -> str:
        return f"<wf.TensorArray dtype={self._dtype.name} element_shape={self.element_shape}>"


class _Options:
    """An array apart from its elements. Two arrays can stand for one another if they are equal."""

    def __init__(self, array: TensorArray) -> None:
        self.values = array._dtype, array._dynamic_size, array._infer_shape, array._declared

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Options) and self.values == other.values

    def __hash__(self) -> int:
        return hash(self.values)

    def __repr__(self) -> str:
        names = "dtype", "dynamic_size", "infer_shape", "element_shape"
        return ", ".join(
            f"{name}={value!r}" for name, value in zip(names, self.values, strict=True)
        )


def _int32(value: Any) -> Tensor:
    tensor = convert_to_tensor(value, dtype_hint=dtypes.int32)
    if not tensor.dtype.is_integer:
        raise TypeError(f"TensorArray{at(user_line())}: {value!r} is not an integer.")
    if tensor.dtype is dtypes.int32:
        return tensor
    wide = ops.Cast(tensor, DstT=dtypes.int64)  # What does not fit stays out of range.
    return ops.Cast(ops.SelectV2((wide >= 0) & (wide < 2**31), wide, -1), DstT=dtypes.int32)
