"""The list ops, for lists whose items have the lanes in front."""

from __future__ import annotations

from typing import TYPE_CHECKING

from weirflow.frontend.apply import apply
from weirflow.ir.graph import Operation
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.batching.lanes import Unbatchable, after, is_handle, swap_leading_axes

if TYPE_CHECKING:
    from weirflow.transforms.batching.replay import Batching

# For each op, the positions of its inputs that are lists or items.
_UPDATES = {
    "TensorListAdd": slice(0, 2),
    "TensorListPushBack": slice(0, 2),
    "TensorListResize": slice(0, 1),
    "_ListErase": slice(0, 1),
    "_ListAssemble": slice(2, None),
    **dict.fromkeys(["TensorListSetItem", "_ListWrite", "_ListAccumulate"], slice(0, 3, 2)),
}
_READS = ("TensorListGetItem", "_ListTake", "TensorListStack")
LIST_OPS = frozenset([*_UPDATES, *_READS])


def emit_list_op(batching: Batching, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
    """One of `LIST_OPS`, of which some input is batched."""
    is_batched = [x in batching.batched for x in node.inputs]
    if node.type in _READS:
        return [_read(batching, node, inputs, is_batched)]
    contents = range(len(inputs))[_UPDATES[node.type]]
    if any(flag for index, flag in enumerate(is_batched) if index not in contents):
        raise Unbatchable
    for index in contents:
        inputs[index] = batching.lanes_of(node.inputs[index])
    if list(contents) == [0, 2] and _takes_several(node):
        inputs[2] = swap_leading_axes(inputs[2])
    return apply(node.definition, inputs, node.attrs)


def _takes_several(node: Operation) -> bool:
    if node.inputs[1].dims is None:
        raise Unbatchable
    return node.inputs[1].dims != ()


def _read(
    batching: Batching, node: Operation, inputs: list[Tensor], is_batched: list[bool]
) -> Tensor:
    is_several = node.type == "TensorListStack" or _takes_several(node)
    (y,), shape = node.outputs, inputs[-1]
    if not is_batched[0]:  # Each lane reads its own item of one list.
        if is_several or is_batched[-1] or is_handle(y):
            raise Unbatchable
        batching.need_one_shape(node.outputs)
        strict = node.attrs.get("strict", True)
        return ops._ListTake(*inputs, element_dtype=y.dtype, strict=strict)
    if any(is_batched[1:]) or shape.dims is None:
        raise Unbatchable
    if shape.dims != () and not is_handle(y):
        inputs[-1] = after(ops.Cast(batching.count, DstT=shape.dtype), shape)
    (result,) = apply(node.definition, inputs, node.attrs)
    if not is_several:
        return result
    result.set_shape(y.dims and (y.dims[0], None, *y.dims[1:]))
    return swap_leading_axes(result)
