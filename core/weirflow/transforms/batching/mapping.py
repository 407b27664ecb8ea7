"""`vectorized_map`: a function of one row, applied to all rows at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.cond import trace_aside
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import control_dependencies, executing_eagerly
from weirflow.frontend.tracing import GraphFunction, function_graph
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import format_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.batching.analysis import first_effect
from weirflow.transforms.batching.lanes import (
    Unbatchable,
    after,
    is_handle,
    lane_count,
    one_by_one,
    stack_columns,
)
from weirflow.transforms.batching.replay import Batching
from weirflow.transforms.cotangents import shape_of


def map_lanes(
    function: Callable[..., Sequence[Any]],
    tensors: Sequence[Tensor],
    width: int | None = None,
    may_loop: bool = True,
) -> list[Any]:
    """The stacked results of the function on each row of the tensors, `width` rows at a time.

    It is traced once, and gives a flat list in which None stays None.
    """
    results: list[Any] = []

    def add_nodes(*inputs: Tensor) -> list[Tensor]:
        with function_graph("lane") as graph:
            rows = [graph.add_input(Kind(x.dtype, x.dims and x.dims[1:]), "row") for x in inputs]
            results.extend(function(*rows))
            graph.finish([convert_to_tensor(y) for y in results if y is not None])
        with control_dependencies(graph.outer_controls):
            return _run_lanes(graph, inputs, width, may_loop)

    if executing_eagerly():
        with function_graph("vectorized_map") as whole:
            whole.finish(add_nodes(*[whole.add_input(x._kind) for x in tensors]))
        found = iter(GraphFunction(whole)(tensors))
    else:
        found = iter(add_nodes(*tensors))
    return [None if y is None else next(found) for y in results]


def _run_lanes(
    graph: Graph, inputs: Sequence[Tensor], width: int | None, may_loop: bool
) -> list[Tensor]:
    if any(map(is_handle, graph.outputs)):
        raise TypeError(f"vectorized_map{at(user_line())} cannot stack tensor arrays.")
    if (obstacle := first_effect(graph)) is None and width != 1:
        plain = _without_saved(graph)

        def together(rows: Sequence[Tensor]) -> list[Tensor]:
            return Batching(lane_count(rows[0]), set(), may_loop).inline(plain, rows)

        try:  # Aside, so that a failure leaves no nodes behind.
            attempt = trace_aside(
                lambda: _in_groups(together, graph, inputs, width) if width else together(inputs)
            )
        except Unbatchable as error:
            obstacle = error.node
        else:
            return [ops.Identity(y) for y in Replay().call(attempt, ())]
    if obstacle is not None and not may_loop:
        raise ValueError(
            f"vectorized_map{at(user_line())}: {obstacle.label} must run row by row.\n"
            "Allow that with fallback_to_while_loop=True."
        )
    return one_by_one(
        lambda lane: Replay().call(graph, [ops.GatherV2(x, lane, 0) for x in inputs]),
        lane_count(inputs[0]),
    )


def _without_saved(graph: Graph) -> Graph:
    """The function, with what its loops and branches save for gradients as ordinary outputs."""
    if not any(node.subgraphs and node.attrs["saved"] for node in graph.walk()):
        return graph
    with function_graph("lane") as copy:
        copy.finish(Replay().call(graph, [copy.add_input(x._kind, "row") for x in graph.inputs]))
    return copy


def _in_groups(
    together: Callable[[Sequence[Tensor]], list[Tensor]],
    graph: Graph,
    inputs: Sequence[Tensor],
    width: int,
) -> list[Tensor]:
    count = lane_count(inputs[0])

    def step(_: Tensor, start: Tensor, *columns: Tensor) -> list[Tensor]:
        lanes = ops.Range(start, ops.Minimum(start + width, count), 1)
        pairs = zip(columns, together([ops.GatherV2(x, lanes, 0) for x in inputs]), strict=True)
        return [start + width, *[ops._ListWrite(items, lanes, y, grow=False) for items, y in pairs]]

    empty = [ops.TensorListReserve(-1, count, element_dtype=y.dtype) for y in graph.outputs]
    first = [convert_to_tensor(0, dtypes.int32), *empty]
    (_, *columns), _ = add_while(lambda _, start, *rest: start < count, step, first, name="groups")
    return stack_columns(columns, graph.outputs, count)


def _with_equal_lengths(elems: Sequence[Tensor]) -> list[Tensor]:
    """The tensors with their first axes broadcast together."""
    sizes = {x.dims[0] if x.dims else None for x in elems}
    if not elems or any(x.dims == () for x in elems) or len(sizes - {None, 1}) > 1:
        raise ValueError(
            f"vectorized_map{at(user_line())} needs tensors whose first axes have one size, or "
            f"size 1, but their shapes are {', '.join(format_dims(x.dims) for x in elems)}."
        )
    if len(elems) == 1 or (len(sizes) == 1 and None not in sizes):
        return list(elems)
    count = functools.reduce(ops.BroadcastArgs, [shape_of(x)[:1] for x in elems])[0]
    return [ops.BroadcastTo(x, after(count, shape_of(x)[1:])) for x in elems]


def vectorized_map(
    fn: Callable[[Any], Any],
    elems: Any,
    fallback_to_while_loop: bool = True,
    warn: bool = True,
) -> Any:
    """`fn` of each row of `elems`, a nest of tensors, with the results stacked.

    The rows are computed together, with the result of a loop over them: each stops its own loops,
    takes its own branches and draws its own random numbers. What cannot be computed together runs
    row by row, unless `fallback_to_while_loop` is false, which makes it an error. It never warns.
    """
    if not callable(fn):
        raise TypeError(f"vectorized_map{at(user_line())}: `fn` must be a function, not {fn!r}.")
    if executing_eagerly():
        from weirflow.frontend.autograph.calls import run_converted

        fn = functools.partial(run_converted, fn)
    structures = []

    def flat_fn(*rows: Tensor) -> list[Any]:
        structures.append(fn(nest.pack_sequence_as(elems, rows)))
        return [None if isinstance(y, Operation) else y for y in nest.flatten(structures[0])]

    tensors = _with_equal_lengths([convert_to_tensor(x) for x in nest.flatten(elems)])
    results = map_lanes(flat_fn, tensors, may_loop=fallback_to_while_loop)
    return nest.pack_sequence_as(structures[0], results)
