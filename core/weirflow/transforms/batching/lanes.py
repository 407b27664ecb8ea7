"""Helpers for tensors whose first axis is the lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.replay import Replay
from weirflow.frontend.static_values import constant_value
from weirflow.frontend.tracing import function_graph
from weirflow.frontend.while_loop import INDEX, add_while
from weirflow.intrinsics.lists import shape_argument
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import Dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.cotangents import shape_of

_EMPTY_LISTS = ("TensorListZeros", "TensorListReserve", "EmptyTensorList")


class Unbatchable(Exception):
    """The lanes cannot run together, so the whole function is to run for one after another."""

    node: Operation | None = None  # The one in the way.


def is_handle(tensor: Tensor) -> bool:
    """Whether it is a list or a variable's handle, which have no axes."""
    return tensor.dtype is dtypes.variant or tensor.dtype is dtypes.resource


def lane_count(batched: Tensor) -> Tensor:
    size = batched.dims[0] if batched.dims else None
    return ops.Shape(batched)[0] if size is None else convert_to_tensor(size, dtypes.int32)


def after(first: Tensor, shape: Tensor | Sequence[int]) -> Tensor:
    """A shape with one more size in front."""
    return ops.ConcatV2([ops.Pack([first]), shape], 0)


def in_every_lane(tensor: Tensor, count: Tensor) -> Tensor:
    if not is_handle(tensor):
        return ops.BroadcastTo(tensor, after(count, shape_of(tensor)))
    if isinstance(tensor, SymbolicTensor) and tensor.op.type in _EMPTY_LISTS:
        return tensor
    raise Unbatchable


def swap_leading_axes(tensor: Tensor) -> Tensor:
    if tensor.dims is None:
        raise Unbatchable
    return ops.Transpose(tensor, [1, 0, *range(2, len(tensor.dims))])


def one_by_one(
    function: Callable[[Tensor], Sequence[Tensor]], count: Tensor, name: str = "lanes"
) -> list[Tensor]:
    """The stacked results of `function(lane)`, by a loop. `lane` is an int64 index."""
    with function_graph(name) as graph:
        graph.finish(function(graph.add_input(INDEX, "lane")))

    def step(lane: Tensor, *columns: Tensor) -> list[Tensor]:
        pairs = zip(columns, Replay().call(graph, [lane]), strict=True)
        return [ops._ListWrite(items, lane, y, grow=False) for items, y in pairs]

    limit = ops.Cast(count, DstT=dtypes.int64)
    empty = [ops.TensorListReserve(-1, count, element_dtype=y.dtype) for y in graph.outputs]
    columns, _ = add_while(lambda lane, *_: lane < limit, step, empty, name=name)
    return stack_columns(columns, graph.outputs, count)


def stack_columns(columns: Sequence[Tensor], rows: Sequence[Tensor], count: Tensor) -> list[Tensor]:
    """Each list, of `count` items like its row, as a batched tensor."""
    stacks = []
    for items, y in zip(columns, rows, strict=True):
        stacks.append(ops.TensorListStack(items, shape_argument(y.dims), element_dtype=y.dtype))
        stacks[-1].set_shape(batched_dims(y.dims, count))
    return stacks


def batched_dims(dims: Dims, count: Tensor) -> Dims:
    size = constant_value(count)
    return None if dims is None else (None if size is None else int(size), *dims)
