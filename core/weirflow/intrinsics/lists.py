"""The list ops that have kernels. A list is an immutable value; `runtime.lists` says more.

The gradient of a list is a list, in which an absent item is zero. An item's static shape is what
all the values written to the list have in common, and what the reader declares.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from weirflow.frontend.static_values import constant_value, partial_value
from weirflow.ir import dtypes
from weirflow.ir.dtypes import INDICES, DType
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.shapes import Dims, as_dims, dims_of_rank, merge_dims
from weirflow.ir.specs import Kind, common_kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Traits, op
from weirflow.runtime import list_kernels
from weirflow.transforms.cotangents import PartialGradient, shape_of

_INDEXED = {"Tindices": INDICES}
_TOTAL = Traits(total=True)


def list_of(element: Kind | None, length: int | None = None) -> Kind:
    return Kind(dtypes.variant, (), element, length)


def shape_argument(dims: Dims) -> np.ndarray:
    """Dims as the `element_shape` input of a list op."""
    return np.array(-1 if dims is None else [-1 if n is None else n for n in dims], np.int32)


def declared_dims(element_shape: Tensor) -> Dims:
    sizes = partial_value(element_shape) if element_shape.ndim == 1 else None
    return sizes and as_dims([None if size == -1 else size for size in sizes])


def holding(items: Tensor, item: Kind, may_grow: bool = True) -> Kind:
    """The kind of a list once such an item has been written to it."""
    _, _, element, length = items._kind
    element = item if element is None else common_kind(element, item)
    return list_of(element, None if may_grow else length)


def item_kind(items: Tensor, element_shape: Tensor, dtype: DType) -> Kind:
    element, declared = items._kind.element, declared_dims(element_shape)
    if element is None or element.dtype is not dtype:
        return Kind(dtype, () if dtype is dtypes.variant else declared)
    return element._replace(dims=merge_dims(element.dims, declared))


def stacked(item: Kind, count: int | None) -> Kind:
    return Kind(item.dtype, None if item.dims is None else (count, *item.dims))


def _written(node: Node, may_grow: bool) -> Kind:
    """The list, after `values` have been written at `indices`."""
    items, indices, values = node.inputs
    if indices.dims == ():
        return holding(items, values._kind, may_grow)
    dims = None if indices.dims is None or values.dims is None else values.dims[1:]
    return holding(items, Kind(values.dtype, dims), may_grow)


def _taken(node: Node) -> Kind:
    items, indices, element_shape = node.inputs
    item = item_kind(items, element_shape, node.attrs["element_dtype"])
    if indices.dims is None:
        return Kind(item.dtype, None)
    return stacked(item, indices.dims[0]) if indices.dims else item


class ItemsGradient(PartialGradient):
    """The gradient of a list from which some items were read."""

    def __init__(self, indices: Tensor, values: Tensor) -> None:
        self._indices, self._values = indices, values

    def add_to(self, total: Tensor) -> Tensor:
        return list_accumulate(total, self._indices, self._values)

    def to_dense(self) -> Tensor:
        return self.add_to(list_zeros())


def gradient_at(gradient: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    """The part of a list's gradient that belongs to `values`, written at `indices`."""
    shape = shape_of(values)
    if indices.dims is None:  # Only the run shows whether it is one index or several.
        shape = shape[ops.Rank(indices) :]
    elif indices.dims:
        shape = shape[1:]
    return list_take(gradient, indices, shape, element_dtype=values.dtype)


@op("TensorListZeros() -> handle: variant", traits=_TOTAL)
def list_zeros(node: Node) -> Kind:
    """The empty list, which is also the zero gradient of any list."""
    return list_of(None)


list_zeros.native(list_kernels.ZEROS)


@op("TensorListAdd(a: variant, b: variant) -> sum: variant")
def list_add(node: Node) -> Kind:
    """The sum of two lists, item by item."""
    return common_kind(*[tensor._kind for tensor in node.inputs])


list_add.native(list_kernels.ADD)
list_add.gradient(lambda node, gradient: (gradient, gradient))


@op(
    """TensorListReserve(element_shape: shape_type, num_elements: int32, *,
                         element_dtype: type) -> handle: variant""",
    types={"shape_type": INDICES},
)
def list_reserve(node: Node) -> Kind:
    """A list of that length, whose items read as zeros until they are written."""
    if (size := constant_value(node.inputs[1])) is not None and (size.size != 1 or size < 0):
        raise ValueError(f"The size of a tensor array cannot be {size}.")
    return list_of(None, None if size is None else size.item())


list_reserve.native(list_kernels.RESERVE)


@op("_ListAssemble(size: int32, indices: int32, items: N * T) -> output: variant")
def list_assemble(node: Node) -> Kind:
    """A list of that size, with these items at these indices."""
    return list_of(functools.reduce(common_kind, [item._kind for item in node.inputs[2:]]))


list_assemble.native(list_kernels.ASSEMBLE)


@list_assemble.gradient
def _(node: Node, gradient: Tensor) -> list[Tensor | None]:
    _, indices, *items = node.inputs
    return [None, None, *[gradient_at(gradient, indices[i], item) for i, item in enumerate(items)]]


@op("TensorListLength(input_handle: variant) -> length: int32", traits=_TOTAL)
def list_length(node: Node) -> Dims:
    """The number of items in a list."""
    return ()


list_length.native(list_kernels.LENGTH)


@op("TensorListResize(input_handle: variant, size: int32) -> output_handle: variant")
def list_resize(node: Node) -> Kind:
    """A list cut short, or lengthened with absent items."""
    return list_of(node.inputs[0]._kind.element)


list_resize.native(list_kernels.CHANGE_LENGTH)
list_resize.tangent(lambda node, tangent, _: list_resize(tangent, node.inputs[1]))
list_resize.gradient(lambda node, gradient: list_resize(gradient, list_length(node.inputs[0])))


@op(
    "_ListWrite(items: variant, indices: Tindices, values: T, *, grow: bool) -> output: variant",
    types=_INDEXED,
)
def list_write(node: Node) -> Kind:
    """A list with one item replaced, or, for a vector of indices, one for each row of `values`."""
    return _written(node, node.attrs["grow"])


@op(
    """TensorListSetItem(input_handle: variant, index: int32, item: element_dtype, *,
                         resize_if_index_out_of_bounds: bool = False) -> output_handle: variant"""
)
def list_set_item(node: Node) -> Kind:
    """A list with one item replaced."""
    dims_of_rank(node.inputs[1].dims, 0, "The index")
    return _written(node, node.attrs["resize_if_index_out_of_bounds"])


def _may_repeat(indices: Tensor) -> bool:
    if indices.dims in ((), (1,)):
        return False
    if (known := constant_value(indices)) is not None:
        return len(np.unique(known)) < known.size
    return not (isinstance(indices, SymbolicTensor) and indices.op.type == "Range")


def _is_last_of_its_index(indices: Tensor) -> Tensor:
    """For each row of a write, whether it stays in the list: no later row has its index."""
    rows = ops.Reshape(ops.Range(0, ops.Size(indices), 1), shape_of(indices))
    kept = list_write(list_zeros(), indices, rows, grow=True)
    return ops.Equal(list_take(kept, indices, shape_argument(()), element_dtype=rows.dtype), rows)


def _write_gradient(node: Node, gradient: Tensor) -> list[Tensor | None]:
    _, indices, values = node.inputs
    of_values = gradient_at(gradient, indices, values) if node.needs(2) else None
    if of_values is not None and values.dtype is not dtypes.variant and _may_repeat(indices):
        of_values = ops.Select(_is_last_of_its_index(indices), of_values, ops.ZerosLike(of_values))
    return [list_erase(gradient, indices) if node.needs(0) else None, None, of_values]


for _op, _grow in ((list_write, "grow"), (list_set_item, "resize_if_index_out_of_bounds")):
    _op.native(list_kernels.WRITE_GROWING, when=lambda attrs, grow=_grow: attrs[grow])  # type: ignore[misc]
    _op.native(list_kernels.WRITE_WITHIN, when=lambda attrs, grow=_grow: not attrs[grow])  # type: ignore[misc]
    _op.gradient(_write_gradient)


@op("TensorListPushBack(input_handle: variant, tensor: element_dtype) -> output_handle: variant")
def list_push(node: Node) -> Kind:
    """A list with one more item at its end."""
    return holding(node.inputs[0], node.inputs[1]._kind)


list_push.native(list_kernels.PUSH)


@list_push.gradient
def _(node: Node, gradient: Tensor) -> tuple[Tensor, Tensor]:
    items, item = node.inputs
    index = list_length(items)
    of_item = gradient_at(gradient, index, item)
    return list_erase(gradient, index), of_item


@op(
    "_ListAccumulate(items: variant, indices: Tindices, values: T) -> output: variant",
    types=_INDEXED,
)
def list_accumulate(node: Node) -> Kind:
    """A list with `values` added to its items at `indices`."""
    return _written(node, may_grow=True)


list_accumulate.native(list_kernels.WRITE_ADDING)


@list_accumulate.gradient
def _(node: Node, gradient: Tensor) -> list[Tensor | None]:
    return [gradient, None, gradient_at(gradient, *node.inputs[1:])]


@op("_ListErase(items: variant, indices: Tindices) -> output: variant", types=_INDEXED)
def list_erase(node: Node) -> Kind:
    """A list in which the items at `indices` are absent."""
    return node.inputs[0]._kind


list_erase.native(list_kernels.ERASE)
list_erase.gradient(lambda node, gradient: list_erase(gradient, node.inputs[1]))


@op(
    """_ListTake(items: variant, indices: Tindices, element_shape: int32, *, element_dtype: type,
                 strict: bool = False) -> values: element_dtype""",
    types=_INDEXED,
)
def list_take(node: Node) -> Kind:
    """One item, or several stacked. Unless `strict`, there are zeros beyond the list's end."""
    return _taken(node)


list_take.native(list_kernels.TAKE_WITHIN, when=lambda attrs: attrs["strict"])
list_take.native(list_kernels.TAKE_OR_ZEROS, when=lambda attrs: not attrs["strict"])


@op(
    """TensorListGetItem(input_handle: variant, index: int32, element_shape: Tshape, *,
                         element_dtype: type) -> item: element_dtype""",
    types={"Tshape": INDICES},
)
def list_get_item(node: Node) -> Kind:
    """One item of a list."""
    dims_of_rank(node.inputs[1].dims, 0, "The index")
    return _taken(node)


def _taken_tangent(node: Node, tangent: Tensor, *_: Any) -> Tensor:
    indices, element_shape = node.inputs[1:]
    if node.attrs.get("strict", True):
        return gradient_at(tangent, indices, node.outputs[0])
    # It may read a branch's stand-in, whose open sizes need not be those of its tangent's.
    return list_take(tangent, indices, element_shape, element_dtype=node.outputs[0].dtype)


list_get_item.native(list_kernels.TAKE_WITHIN)
for _op in (list_take, list_get_item):
    _op.gradient(lambda node, gradient: ItemsGradient(node.inputs[1], gradient))
    _op.tangent(_taken_tangent)


@op(
    """TensorListStack(input_handle: variant, element_shape: int32, *, element_dtype: type,
                       num_elements: int = -1) -> tensor: element_dtype"""
)
def list_stack(node: Node) -> Kind:
    """All the items of a list, stacked on a new first axis."""
    item = item_kind(node.inputs[0], node.inputs[1], node.attrs["element_dtype"])
    return stacked(item, node.inputs[0]._kind.length)


list_stack.native(list_kernels.STACK)


def row_indices(rows: Tensor) -> Any:
    return ops.Range(0, shape_of(rows)[0], 1)


list_stack.gradient(lambda node, gradient: ItemsGradient(row_indices(gradient), gradient))
