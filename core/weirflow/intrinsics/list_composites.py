"""The list ops that are a few others."""

from __future__ import annotations

from typing import Any

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.while_loop import add_while
from weirflow.intrinsics import lists
from weirflow.intrinsics.lists import holding, item_kind, list_of, row_indices, stacked
from weirflow.ir import dtypes
from weirflow.ir.dtypes import INDICES
from weirflow.ir.shapes import dims_of_rank
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, op
from weirflow.transforms.cotangents import shape_of

_SHAPED = {"shape_type": INDICES}


def _row(tensor: Tensor) -> Kind:
    if tensor.dims == ():
        raise ValueError("A scalar has no rows to put in a list.")
    return Kind(tensor.dtype, tensor.dims and tensor.dims[1:])


def _int32(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype is dtypes.int32 else ops.Cast(tensor, DstT=dtypes.int32)


@op(
    """EmptyTensorList(element_shape: shape_type, max_num_elements: int32, *,
                       element_dtype: type) -> handle: variant""",
    types=_SHAPED,
)
def empty_list(node: Node) -> Kind:
    """A list with no items."""
    return list_of(None)


empty_list.composite(lambda node: lists.list_zeros())


@op(
    "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type)"
    " -> output_handle: variant",
    types=_SHAPED,
)
def list_from_tensor(node: Node) -> Kind:
    """A list of a tensor's rows."""
    tensor = node.inputs[0]
    return list_of(_row(tensor), tensor.dims[0] if tensor.dims else None)


@list_from_tensor.composite
def _(node: Node) -> Tensor:
    tensor = node.inputs[0]
    empty = lists.list_reserve(-1, shape_of(tensor)[0], element_dtype=tensor.dtype)
    return lists.list_write(empty, row_indices(tensor), tensor, grow=False)


@op(
    """TensorListGather(input_handle: variant, indices: int32, element_shape: int32, *,
                        element_dtype: type) -> values: element_dtype"""
)
def list_gather(node: Node) -> Kind:
    """Some items of a list, stacked."""
    items, indices, element_shape = node.inputs
    (count,) = dims_of_rank(indices.dims, 1, "The indices")
    return stacked(item_kind(items, element_shape, node.attrs["element_dtype"]), count)


@list_gather.composite
def _(node: Node) -> Tensor:
    return lists.list_take(*node.inputs, element_dtype=node.attrs["element_dtype"], strict=True)


@op(
    """TensorListPopBack(input_handle: variant, element_shape: int32, *, element_dtype: type)
       -> output_handle: variant, tensor: element_dtype"""
)
def list_pop(node: Node) -> list[Kind]:
    """A list without its last item, and that item."""
    items, element_shape = node.inputs
    item = item_kind(items, element_shape, node.attrs["element_dtype"])
    return [list_of(items._kind.element), item]


@list_pop.composite
def _(node: Node) -> tuple[Tensor, Tensor]:
    items, element_shape = node.inputs
    last = lists.list_length(items) - 1
    item = lists.list_get_item(
        items, last, element_shape, element_dtype=node.attrs["element_dtype"]
    )
    return lists.list_resize(items, last), item


@op(
    """TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype,
                                         indices: int32) -> output_handle: variant"""
)
def list_scatter_into(node: Node) -> Kind:
    """A list with a tensor's rows written at these indices."""
    dims_of_rank(node.inputs[2].dims, 1, "The indices")
    return holding(node.inputs[0], _row(node.inputs[1]))


@list_scatter_into.composite
def _(node: Node) -> Tensor:
    items, tensor, indices = node.inputs
    return lists.list_write(items, indices, tensor, grow=True)


@op(
    """TensorListScatterV2(tensor: element_dtype, indices: int32, element_shape: shape_type,
                           num_elements: int32) -> output_handle: variant""",
    types=_SHAPED,
)
def list_scatter(node: Node) -> Kind:
    """A new list with a tensor's rows at these indices."""
    return list_of(_row(node.inputs[0]))


@list_scatter.composite
def _(node: Node) -> Tensor:
    tensor, indices, _, size = node.inputs
    empty = lists.list_reserve(-1, ops.Maximum(size, 0), element_dtype=tensor.dtype)
    return list_scatter_into(empty, tensor, indices)


def _piece(tensor: Tensor) -> Kind:
    return stacked(_row(tensor), None)


def _repeat(count: Tensor, step: Any, *state: Any) -> list[Tensor]:
    """`state = step(i, *state)` for each int32 i below `count`."""
    limit = ops.Cast(count, DstT=dtypes.int64)
    first = [convert_to_tensor(value) for value in state]
    return add_while(lambda i, *_: i < limit, lambda i, *now: step(_int32(i), *now), first)[0]


@op(
    """TensorListSplit(tensor: element_dtype, element_shape: shape_type, lengths: int64)
       -> output_handle: variant""",
    types=_SHAPED,
)
def list_split(node: Node) -> Kind:
    """A list of consecutive pieces of a tensor, with these numbers of rows."""
    dims_of_rank(node.inputs[2].dims, 1, "The lengths")
    return list_of(_piece(node.inputs[0]))


@list_split.composite
def _(node: Node) -> Tensor:
    tensor, lengths = node.inputs[0], _int32(node.inputs[2])
    fits = ops.Equal(ops.Sum(lengths, 0), ops.Shape(tensor)[0]) & ops.All(lengths >= 0, 0)
    ops.Assert(fits, ["The lengths must add up to the number of rows, but are", lengths])

    def cut(i: Tensor, start: Tensor, items: Tensor) -> list[Tensor]:
        end = start + lengths[i]
        return [end, lists.list_push(items, tensor[start:end])]

    return _repeat(ops.Size(lengths), cut, 0, lists.list_zeros())[1]


@op(
    """TensorListConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: int64, *,
                          element_dtype: type) -> tensor: element_dtype, lengths: int64""",
    types=_SHAPED,
)
def list_concat(node: Node) -> list[Any]:
    """The items of a list joined along their first axis, and how many rows each gave."""
    dtype, element = node.attrs["element_dtype"], node.inputs[0]._kind.element
    dims = element.dims if element and element.dims else lists.declared_dims(node.inputs[1])
    return [Kind(dtype, (None, *dims[1:]) if dims else None), (None,)]


@list_concat.composite
def _(node: Node) -> tuple[Tensor, Tensor]:
    """By way of a list of all the rows, so that it takes linear time and has a gradient."""
    items, element_shape = node.inputs[0], _int32(node.inputs[1])
    dtype, dims = node.attrs["element_dtype"], list_concat._infer(node.inputs, node.attrs)[0].dims

    def append(i: Tensor, rows: Tensor, lengths: Tensor) -> list[Tensor]:
        item = lists.list_get_item(items, i, element_shape, element_dtype=dtype)
        indices = lists.list_length(rows) + row_indices(item)
        count = ops.Shape(item, out_type=dtypes.int64)[0]
        return [lists.list_write(rows, indices, item, grow=True), lists.list_push(lengths, count)]

    rows, lengths = _repeat(
        lists.list_length(items), append, lists.list_zeros(), lists.list_zeros()
    )
    row_shape = lists.shape_argument(dims and dims[1:])
    return (
        lists.list_stack(rows, row_shape, element_dtype=dtype),
        lists.list_stack(lengths, lists.shape_argument(()), element_dtype=dtypes.int64),
    )
