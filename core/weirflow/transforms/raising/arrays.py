"""TensorArrayV3 as list values.

Such an array is a mutable resource. Its ops are kept in order by a dummy float, the flow, which
each write takes and gives. Where the flow is threaded through them as `tf.TensorArray` threads
it, the flow can be the list itself, and the handle is not needed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from weirflow.intrinsics.legacy_arrays import concatenated
from weirflow.intrinsics.lists import shape_argument
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import merge_dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

_WRITERS = {"TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3"}
_READERS = {"TensorArrayReadV3", "TensorArrayGatherV3", "TensorArrayConcatV3", "TensorArraySizeV3"}
_CARRIERS = {"Identity", "Enter", "Exit", "Switch", "Merge", "NextIteration"}

Users = dict[SymbolicTensor, list[Operation]]


def users_in(nodes: Sequence[Operation]) -> Users:
    users: Users = defaultdict(list)
    for node in nodes:
        for tensor in node.inputs:
            users[tensor].append(node)
    return users


def spread(
    first: SymbolicTensor, users: Users, through: Collection[str] = ()
) -> tuple[set[SymbolicTensor], set[Operation]]:
    """The tensors that carry this one on, also `through` those ops, and the other nodes that take
    any of them."""
    carried, ends, pending = set(), set(), [first]
    while pending:
        if (tensor := pending.pop()) not in carried:
            carried.add(tensor)
            for user in users[tensor]:
                if user.type not in _CARRIERS:
                    ends.add(user)
                if user.type in _CARRIERS or user.type in through:
                    pending += user.outputs[: 2 if user.type == "Switch" else 1]
    return carried, ends


class ListArrays:
    """The arrays that can be lists. `creator` maps each of their ops to its TensorArrayV3."""

    def __init__(self, nodes: Sequence[Operation], outputs: Sequence[SymbolicTensor]) -> None:
        self.creator: dict[Operation, Operation] = {}
        self.tensors: set[SymbolicTensor] = set()  # Their handles and flows.
        creators = [node for node in nodes if node.type == "TensorArrayV3"]
        users = users_in(nodes if creators else ())
        for creator in creators:
            handles, members = spread(creator.outputs[0], users)
            flows, flow_members = spread(creator.outputs[1], users, _WRITERS)
            closers = {node for node in members if node.type == "TensorArrayCloseV3"}
            if (
                members - closers == flow_members
                and all(_is_plain_use(node, handles, flows) for node in flow_members)
                and all(tensor.op.type != "Merge" for tensor in handles)
                and all(_is_threaded(flow, flows, users) for flow in flows)
                and not any(y in handles or y in flows for y in outputs)
            ):
                self.creator.update(dict.fromkeys([creator, *members], creator))
                self.tensors |= handles | flows

    def emit(self, node: Operation, inputs: Sequence[Any]) -> Sequence[Tensor | None]:
        """The outputs of one of the ops, whose last input is now a list. A handle is None."""
        array, name = self.creator[node].attrs, node.name
        dims, grow = array["element_shape"], array["dynamic_size"]
        dtype = node.attrs.get("dtype") or node.attrs.get("T") or array["dtype"]
        if dtype is not array["dtype"]:
            raise ValueError(
                f"{node.label} uses {dtype.name} in an array of {array['dtype'].name}."
            )
        typed = {"element_dtype": dtype, "name": name}
        match node.type, inputs:
            case "TensorArrayV3", [size]:
                return [None, ops.TensorListReserve(shape_argument(dims), size, **typed)]
            case "TensorArrayWriteV3" | "TensorArrayScatterV3", [_, indices, values, items]:
                return [ops._ListWrite(items, indices, values, grow=grow, name=name)]
            case "TensorArraySplitV3", [_, values, lengths, items]:
                return [
                    ops.TensorListAdd(items, ops.TensorListSplit(values, -1, lengths), name=name)
                ]
            case "TensorArrayReadV3", [_, index, items]:
                return [ops.TensorListGetItem(items, index, shape_argument(dims), **typed)]
            case "TensorArrayGatherV3", [_, indices, items]:
                shape = shape_argument(merge_dims(dims, node.attrs["element_shape"]))
                return [ops._ListTake(items, indices, shape, strict=True, **typed)]
            case "TensorArrayConcatV3", [_, items]:
                return concatenated(items, node.attrs, name)
            case "TensorArraySizeV3", [_, items]:
                return [ops.TensorListLength(items, name=name)]
        return []  # A list needs no closing.


def _is_plain_use(node: Operation, handles: Collection[Any], flows: Collection[Any]) -> bool:
    return (
        (node.type in _WRITERS or node.type in _READERS)
        and node.inputs[0] in handles
        and node.inputs[-1] in flows
        and not any(x in handles or x in flows for x in node.inputs[1:-1])
    )


def _is_threaded(flow: SymbolicTensor, flows: Collection[Any], users: Users) -> bool:
    """Whether this flow stands for every write so far, and passes each on to those that follow."""
    maker = flow.op
    if maker.type == "Merge" and not all(tensor in flows for tensor in maker.inputs):
        return False
    writers = [user for user in users[flow] if user.type in _WRITERS]
    if maker.type == "Enter" and maker.attrs["is_constant"] and writers:
        return False
    return len(writers) <= 1 and (maker.type not in _WRITERS or bool(users[flow]))
