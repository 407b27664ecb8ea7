"""Lists whose items are on a GPU, and the steps of the list ops. `runtime/list_kernels.pyx` has
the rules that they follow. The list itself, and every index, is on the host."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.devices.cuda import copies
from weirflow.devices.cuda.gpu import Array, Pinned, current_gpu
from weirflow.devices.cuda.steps import Shape, Step
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.errors import InvalidArgumentError, UnimplementedError
from weirflow.ir.shapes import are_compatible
from weirflow.registry.catalog import ops
from weirflow.registry.kernels import Attrs

_LONGEST = 0x7FFFFFFF
_SMALLEST_SWAPPED = 4096  # Bytes. Smaller items are not worth a copy.
_MISFIT = "The value's dtype or shape is not that of the tensor array."


class GpuList:
    """An item is an array, a `Pinned` that has been swapped out, or another list. One that is
    absent is zero. Whoever gives a list a second holder sets `is_shared`."""

    shape: Shape = ()
    dtype = np.dtype(object)

    def __init__(self, length: int = 0) -> None:
        self.length = length
        self.items: dict[int, Any] = {}
        self.first: tuple[np.dtype, Shape] | None = None  # Of the first item that came.
        self.is_shared = False

    def writable(self) -> GpuList:
        if not self.is_shared:
            return self
        copy = GpuList(self.length)
        copy.items, copy.first = dict(self.items), self.first
        return copy

    def get(self, index: int) -> Any:
        item = self.items[index]
        return current_gpu().swap_in(item) if isinstance(item, Pinned) else item

    def put(self, index: int, item: Any) -> None:
        self.first = self.first or (item.dtype, item.shape)
        if item.dtype != self.first[0]:
            raise InvalidArgumentError(_MISFIT)
        if isinstance(item, GpuList):
            item.is_shared = True
        self.items[index], self.length = item, max(self.length, index + 1)

    def add(self, index: int, item: Any) -> None:
        self.put(index, _sum(self.get(index), item) if index in self.items else item)


def _sum(total: Any, item: Any) -> Any:
    from weirflow.devices.cuda.binding import step_for

    if (total.dtype, total.shape) != (item.dtype, item.shape):
        raise InvalidArgumentError(_MISFIT)
    if isinstance(item, GpuList):
        return _add_lists(total, item)
    if (step := step_for(ops.AddV2, {"T": as_dtype(item.dtype)})) is None:
        raise UnimplementedError(f"A GPU cannot add {item.dtype} items.")
    return step.run([total, item])[0]


def _add_lists(total: GpuList, more: GpuList) -> GpuList:
    total = total.writable()
    total.length = max(total.length, more.length)
    for index in list(more.items):
        total.add(index, more.get(index))
    return total


def _size(given: np.ndarray) -> int:
    if given.size != 1 or not 0 <= given.item() <= _LONGEST:
        raise InvalidArgumentError(
            "The size of a tensor array must be one number, and not negative."
        )
    return given.item()


def _within(indices: np.ndarray, bound: float, length: int) -> list[int]:
    found = indices.ravel().tolist()
    for index in found:
        if not 0 <= index < bound:
            raise InvalidArgumentError(
                f"Index {index} is out of range for a tensor array of size {length}."
            )
    return found


def _rows(indices: np.ndarray, values: Array) -> Iterator[Array]:
    if not indices.ndim:
        return iter([values])
    if indices.ndim > 1 or values.shape[:1] != indices.shape:
        raise InvalidArgumentError(
            "The indices must be a scalar, or a vector with one for each row."
        )
    gpu, shape = current_gpu(), values.shape[1:]
    size = math.prod(shape) * values.dtype.itemsize
    return (gpu.view(values, shape, values.dtype, row * size) for row in range(len(indices)))


def _write(
    items: GpuList, indices: np.ndarray, values: Any, grow: bool, how: Any = GpuList.put
) -> GpuList:
    rows, items = _rows(indices, values), items.writable()
    for index in _within(indices, _LONGEST if grow else items.length, items.length):
        how(items, index, next(rows))
    return items


def _swap_out(items: GpuList, index: int, item: Any) -> None:
    is_worth_it = not isinstance(item, GpuList) and item.nbytes >= _SMALLEST_SWAPPED
    items.put(index, current_gpu().swap_out(item) if is_worth_it else item)


def _push(items: GpuList, item: Any) -> GpuList:
    return _write(items, np.array(items.length), item, grow=True)


def _erase(items: GpuList, indices: np.ndarray) -> GpuList:
    items = items.writable()
    for index in indices.ravel().tolist():
        items.items.pop(index, None)
    return items


def _resize(items: GpuList, size: np.ndarray) -> GpuList:
    length, items = _size(size), items.writable()
    few = items.length - length < len(items.items)
    for index in range(length, items.length) if few else [i for i in items.items if i >= length]:
        items.items.pop(index, None)
    items.length = length
    return items


def _assemble(size: np.ndarray, indices: np.ndarray, *given: Any) -> GpuList:
    items = GpuList(_size(size))
    if indices.size != len(given):
        raise InvalidArgumentError("There must be one index for each item.")
    for index, item in zip(_within(indices, items.length, items.length), given, strict=True):
        items.put(index, item)
    return items


def _fitting(shape: Shape, wanted: Sequence[int] | None) -> Shape:
    if wanted is None or list(shape) == wanted:
        return shape
    dims = tuple([None if size < 0 else size for size in wanted])
    if not are_compatible(shape, dims):
        raise InvalidArgumentError(
            f"The tensor array holds an element of shape {list(shape)} where shape "
            f"{list(wanted)} is needed."
        )
    return shape


def _item_shape(items: GpuList, indices: Sequence[int], element_shape: np.ndarray) -> Shape:
    """That of the first item that is present; or else what was declared, or that of any item."""
    declared = element_shape.tolist() if element_shape.ndim == 1 else None
    for index in indices:
        if index in items.items:
            return _fitting(items.items[index].shape, declared)
    if declared is not None and min(declared, default=0) >= 0:
        return tuple(declared)
    if items.first:
        return _fitting(items.first[1], declared)
    if indices:
        raise InvalidArgumentError(
            "The element was never written, and its shape is unknown. Give element_shape."
        )
    return tuple([max(size, 0) for size in declared or ()])


def _numpy_dtype(items: GpuList, dtype: DType) -> np.dtype:
    wanted = GpuList.dtype if dtype is dtypes.variant else np.dtype(dtype.as_numpy_dtype)
    if items.first and items.first[0] != wanted:
        raise InvalidArgumentError("The tensor array holds another dtype than is asked for.")
    return wanted


def _stack(items: GpuList, indices: Sequence[int], element_shape: np.ndarray, dtype: DType) -> Any:
    if dtype is dtypes.variant:
        raise InvalidArgumentError("Lists and resources cannot be stacked.")
    gpu, shape = current_gpu(), _item_shape(items, indices, element_shape)
    rows = {row: items.get(index) for row, index in enumerate(indices) if index in items.items}
    make = gpu.empty if len(rows) == len(indices) else gpu.zeros
    result = make((len(indices), *shape), _numpy_dtype(items, dtype))
    for item in rows.values():
        _fitting(item.shape, shape)
    start = result.data.ptr
    copies.copy_all(
        [n for row, x in rows.items() for n in copies.copies_to(start + row * x.nbytes, x)]
    )
    return result


def _take(
    items: GpuList, indices: np.ndarray, element_shape: np.ndarray, dtype: DType, strict: bool
) -> Any:
    if indices.ndim > 1:
        raise InvalidArgumentError("The indices of a tensor array must be a scalar or a vector.")
    found = _within(indices, items.length if strict else math.inf, items.length)
    if indices.ndim:
        return _stack(items, found, element_shape, dtype)
    numpy_dtype = _numpy_dtype(items, dtype)
    if dtype is dtypes.variant:
        return items.items.get(found[0]) or GpuList()
    shape = _item_shape(items, found, element_shape)
    is_present = found[0] in items.items
    return items.get(found[0]) if is_present else current_gpu().zeros(shape, numpy_dtype)


def _step(function: Callable[..., Any], *host_inputs: int, **settled: Any) -> Step:
    return Step(lambda args: [function(*args, **settled)], host_inputs)


def _stack_all(items: GpuList, element_shape: np.ndarray, dtype: DType) -> Array:
    return _stack(items, range(items.length), element_shape, dtype)


def _taking(attrs: Attrs) -> Step:
    return _step(_take, 1, 2, dtype=attrs["element_dtype"], strict=attrs.get("strict", True))


READERS: dict[str, Callable[[Attrs], Step]] = {
    "TensorListLength": lambda _: Step(lambda args: [np.array(args[0].length, np.int32)], (), [0]),
    "TensorListStack": lambda attrs: _step(_stack_all, 1, dtype=attrs["element_dtype"]),
    "TensorListGetItem": _taking,
    "_ListTake": _taking,
}
"""The ops that run wherever their list is."""

STEPS: dict[str, Callable[[Attrs], Step]] = READERS | {
    "TensorListAdd": lambda _: _step(_add_lists),
    "TensorListPushBack": lambda _: _step(_push),
    "TensorListResize": lambda _: _step(_resize, 1),
    "TensorListSetItem": lambda a: _step(_write, 1, grow=a["resize_if_index_out_of_bounds"]),
    "_ListAccumulate": lambda _: _step(_write, 1, grow=True, how=GpuList.add),
    "_ListAssemble": lambda _: _step(_assemble, 0, 1),
    "_ListErase": lambda _: _step(_erase, 1),
    "_ListWrite": lambda attrs: _step(_write, 1, grow=attrs["grow"]),
}

swapping_write = functools.partial(_step, _write, 1, grow=True, how=_swap_out)
"""Makes the step with which a loop that has `swap_memory` saves a value."""
