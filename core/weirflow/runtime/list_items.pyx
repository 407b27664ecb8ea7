"""A list's items as Python sees them, for sending the list to another process or a GPU."""

from weirflow.runtime.abi cimport WF_RESOURCE_EXHAUSTED, WF_VARIANT
from weirflow.runtime.lists cimport List, has_item, new_list, peek, put
from weirflow.runtime.tensor cimport Tensor, assign
from weirflow.runtime.values cimport Value, check, new_value, on_host


def items_of(Value handle not None):
    """The list's length, and the items that are present, by index."""
    if handle.tensor.dtype != WF_VARIANT:
        raise TypeError("This tensor is no list.")
    cdef List* items = <List*>on_host(handle).data
    cdef Tensor window
    cdef Py_ssize_t index
    cdef Value item
    present = {}
    for index in range(min(items.length, items.capacity)):
        if has_item(items, index):
            present[index] = item = new_value()
            check(assign(&item.tensor, peek(items, index, &window)))
    return items.length, present


def list_of(Py_ssize_t length, dict present not None):
    """The reverse of `items_of`."""
    cdef Value handle = new_value()
    cdef List* items = new_list(&handle.tensor, max(length, 0))
    if not items:
        check(WF_RESOURCE_EXHAUSTED)
    for index, item in present.items():
        if not 0 <= index < length:
            raise IndexError(index)
        check(put(items, index, on_host(<Value?>item)))
    return handle
