"""TensorFlow 1's tensor arrays and stacks, for graphs that raising cannot give list values.

They are mutable resources. A flow is a dummy float whose edges keep an array's ops in order.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from weirflow.intrinsics import lists
from weirflow.intrinsics.lists import shape_argument, stacked
from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims, dims_of_rank, merge_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Traits, op
from weirflow.runtime import legacy_arrays
from weirflow.runtime.forwarding import FORWARD

_STATEFUL = Traits(stateful=True)
_FLOW = Kind(dtypes.float32, ())


def _declared(handle: Tensor) -> Dims:
    element = handle._kind.element
    return element and element.dims


@op(
    """_NewArray(size: int32, shape: int32, *, grows: bool, is_stack: bool, dtype: type)
       -> handle: resource""",
    traits=_STATEFUL,
)
def new_array(node: Node) -> Kind:
    """A new array of that size, or an empty stack with that limit."""
    return Kind(dtypes.resource, (), Kind(node.attrs["dtype"], lists.declared_dims(node.inputs[1])))


@op("_ArrayItems(handle: resource, flow_in: float32) -> items: variant", traits=_STATEFUL)
def array_items(node: Node) -> Kind:
    """The list that an array holds now."""
    return lists.list_of(None)


@op(
    "_ArrayAdd(handle: resource, items: variant, flow_in: float32) -> flow_out: float32",
    traits=_STATEFUL,
)
def array_add(node: Node) -> Kind:
    """Adds a list's items to an array's."""
    return _FLOW


@op(
    """TensorArrayV3(size: int32, *, dtype: type, element_shape: shape = None,
                     dynamic_size: bool = False, clear_after_read: bool = True,
                     identical_element_shapes: bool = False, tensor_array_name: str = '')
       -> handle: resource, flow: float32""",
    traits=_STATEFUL,
)
def tensor_array(node: Node) -> list[Kind]:
    """A new array. Its items can be read and written any number of times."""
    item = Kind(node.attrs["dtype"], node.attrs["element_shape"])
    return [Kind(dtypes.resource, (), item), _FLOW]


@tensor_array.composite
def _(node: Node) -> tuple[Tensor, Tensor]:
    attrs, size = node.attrs, node.inputs[0]
    shape, grows = shape_argument(attrs["element_shape"]), attrs["dynamic_size"]
    handle = new_array(size, shape, grows=grows, is_stack=False, dtype=attrs["dtype"])
    return handle, ops.Identity(0.0)  # A bare constant would be outside the node's frame.


@op(
    """TensorArrayGradV3(handle: resource, flow_in: float32, *, source: str)
       -> grad_handle: resource, flow_out: float32""",
    traits=_STATEFUL,
)
def array_gradient(node: Node) -> list[Kind]:
    """An array's gradient, of which there is one for each `source`. Writes to it are added."""
    return [node.inputs[0]._kind, _FLOW]


def _source_key(attrs: Any) -> dict[str, int]:
    digest = hashlib.blake2b(attrs["source"].encode(errors="surrogateescape"), digest_size=7)
    return {"key": int.from_bytes(digest.digest()) + 1}


@op(
    """TensorArrayWriteV3(handle: resource, index: int32, value: T, flow_in: float32)
       -> flow_out: float32""",
    traits=_STATEFUL,
)
def array_write(node: Node) -> Kind:
    """Writes one item."""
    dims_of_rank(node.inputs[1].dims, 0, "The index")
    merge_dims(_declared(node.inputs[0]), node.inputs[2].dims)
    return _FLOW


@op(
    """TensorArrayScatterV3(handle: resource, indices: int32, value: T, flow_in: float32)
       -> flow_out: float32""",
    traits=_STATEFUL,
)
def array_scatter(node: Node) -> Kind:
    """Writes a tensor's rows at these indices."""
    dims_of_rank(node.inputs[1].dims, 1, "The indices")
    return _FLOW


@op(
    """TensorArraySplitV3(handle: resource, value: T, lengths: int64, flow_in: float32)
       -> flow_out: float32""",
    traits=_STATEFUL,
)
def array_split(node: Node) -> Kind:
    """Fills an array with consecutive pieces of a tensor."""
    return _FLOW


@array_split.composite
def _(node: Node) -> Tensor:
    handle, value, lengths, flow = node.inputs
    return array_add(handle, ops.TensorListSplit(value, -1, lengths), flow)


@op(
    """TensorArrayReadV3(handle: resource, index: int32, flow_in: float32, *, dtype: type)
       -> value: dtype""",
    traits=_STATEFUL,
)
def array_read(node: Node) -> Dims:
    """One item. One that was never written is zeros."""
    dims_of_rank(node.inputs[1].dims, 0, "The index")
    return _declared(node.inputs[0])


@op(
    """TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32, *, dtype: type,
                           element_shape: shape = None) -> value: dtype""",
    traits=_STATEFUL,
)
def array_gather(node: Node) -> Kind:
    """Some items, stacked."""
    (count,) = dims_of_rank(node.inputs[1].dims, 1, "The indices")
    return stacked(Kind(node.attrs["dtype"], _gathered_dims(node)), count)


def _gathered_dims(node: Node) -> Dims:
    return merge_dims(_declared(node.inputs[0]), node.attrs["element_shape"])


@array_gather.composite
def _(node: Node) -> Tensor:
    handle, indices, flow = node.inputs
    items, shape = array_items(handle, flow), shape_argument(_gathered_dims(node))
    return lists.list_take(items, indices, shape, element_dtype=node.attrs["dtype"], strict=True)


@op(
    """TensorArrayConcatV3(handle: resource, flow_in: float32, *, dtype: type,
                           element_shape_except0: shape = None) -> value: dtype, lengths: int64""",
    traits=_STATEFUL,
)
def array_concat(node: Node) -> list[Dims]:
    """All the items joined along their first axis, and how many rows each gave."""
    rest = node.attrs["element_shape_except0"]
    return [None if rest is None else (None, *rest), (None,)]


@array_concat.composite
def _(node: Node) -> Any:
    return concatenated(array_items(*node.inputs), node.attrs)


def concatenated(items: Tensor, attrs: Any, name: str | None = None) -> Any:
    """TensorArrayConcatV3's outputs for a list."""
    rest = attrs["element_shape_except0"]
    shape = shape_argument(None if rest is None else (None, *rest))
    no_sizes = np.zeros(0, np.int64)
    return ops.TensorListConcatV2(items, shape, no_sizes, element_dtype=attrs["dtype"], name=name)


@op("TensorArraySizeV3(handle: resource, flow_in: float32) -> size: int32", traits=_STATEFUL)
def array_size(node: Node) -> Dims:
    """The number of items."""
    return ()


@op(
    "StackV2(max_size: int32, *, elem_type: type, stack_name: str = '') -> handle: resource",
    traits=_STATEFUL,
)
def stack(node: Node) -> Kind:
    """A new, empty stack. A negative `max_size` sets no limit."""
    return Kind(dtypes.resource, (), Kind(node.attrs["elem_type"], None))


@stack.composite
def _(node: Node) -> Tensor:
    return new_array(node.inputs[0], -1, grows=True, is_stack=True, dtype=node.attrs["elem_type"])


@op(
    "StackPushV2(handle: resource, elem: T, *, swap_memory: bool = False) -> output: T",
    traits=_STATEFUL,
)
def stack_push(node: Node) -> Kind:
    """Puts a value on a stack, and passes it on."""
    return node.inputs[1]._kind


@op("StackPopV2(handle: resource, *, elem_type: type) -> elem: elem_type", traits=_STATEFUL)
def stack_pop(node: Node) -> Dims:
    """Takes the last value off a stack."""
    return _declared(node.inputs[0])


@op("TensorArrayCloseV3(handle: resource)")
def array_close(node: Node) -> None:
    """Nothing: an array is freed when its handle is."""


@op("StackCloseV2(handle: resource)")
def stack_close(node: Node) -> None:
    """Nothing: a stack is freed when its handle is."""


new_array.native(legacy_arrays.CREATE)
array_items.native(legacy_arrays.READ_ALL)
array_add.native(legacy_arrays.ADD_ALL)
array_gradient.native(legacy_arrays.GRADIENT, configure=_source_key)
array_write.native(legacy_arrays.WRITE)
array_scatter.native(legacy_arrays.WRITE)
array_read.native(legacy_arrays.READ)
array_size.native(legacy_arrays.SIZE)
array_size.no_gradient()
stack_push.native(legacy_arrays.PUSH)
stack_pop.native(legacy_arrays.POP)
array_close.native(FORWARD)
stack_close.native(FORWARD)
