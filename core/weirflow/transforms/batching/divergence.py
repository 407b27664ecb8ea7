"""Branches and loops whose way differs between lanes.

The lanes that take a branch, or are still running, are gathered; the work is done for them alone;
and their results are scattered back. So the others compute nothing that could fail, run for ever,
or put a NaN in a gradient.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from weirflow.frontend.cond import add_if
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.replay import loop_options, stand_in
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.batching.lanes import (
    Unbatchable,
    in_every_lane,
    is_handle,
    lane_count,
)

if TYPE_CHECKING:
    from weirflow.transforms.batching.replay import Batching


class _Chosen:
    """The lanes where a mask holds. `batching` works on those alone."""

    def __init__(self, outer: Batching, mask: Tensor, captures: Iterable[SymbolicTensor]) -> None:
        self._positions = ops.Where(mask)
        self._indices = ops.Reshape(self._positions, [-1])
        own = {x: self.gather(outer.value(x)) for x in captures if x in outer.batched}
        self.batching = outer.narrowed(lane_count(self._indices), own)

    def gather(self, batched: Tensor) -> Tensor:
        if is_handle(batched):
            raise Unbatchable
        return ops.GatherV2(batched, self._indices, 0)

    def scatter(self, wholes: Sequence[Tensor], parts: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(wholes, parts, strict=True)
        return [ops.TensorScatterUpdate(whole, self._positions, part) for whole, part in pairs]


def emit_divergent_if(batching: Batching, node: Operation, selector: Tensor) -> list[Tensor]:
    batching.need_one_shape(node.outputs)
    results = [in_every_lane(stand_in(y._kind), batching.count) for y in node.outputs]
    last = len(node.subgraphs) - 1
    choice = ops.Cast(selector, DstT=dtypes.int32)

    def run(branch: Any, mask: Tensor, so_far: list[Tensor]) -> list[Tensor]:
        chosen = _Chosen(batching, mask, branch.captures)
        return chosen.scatter(so_far, chosen.batching.call_for_lanes(branch, ()))

    for number, branch in enumerate(node.subgraphs):
        mask = ops.Equal(choice, number) if number < last else (choice < 0) | (choice >= last)
        either: list[Any] = [results.copy, functools.partial(run, branch, mask, results)]
        results = add_if(ops.Any(mask, 0), either, node.name)
    return results


def emit_divergent_while(batching: Batching, node: Operation) -> list[Tensor]:
    """An inner loop runs until some lane stops, and only then an outer one gathers the rest.

    The outer loop carries the iterations done so far, which lanes go on, the node's outputs for
    all lanes, and the `shared` variables: those that are the same in all lanes that go on.
    """
    batching.need_one_shape(node.outputs)
    cond, body = node.subgraphs
    count = len(body.outputs)
    shared = [j for j, x in enumerate(body.inputs[1:]) if x not in batching.batched]

    def results_of(lanes: Tensor, state: Sequence[Tensor], trips: Tensor) -> list[Tensor]:
        own = [in_every_lane(x, lanes) if j in shared else x for j, x in enumerate(state)]
        return [*own, in_every_lane(trips, lanes)]

    def stretch(_: Tensor, done: Tensor, going: Tensor, *rest: Tensor) -> list[Tensor]:
        results, common = rest[: count + 1], dict(zip(shared, rest[count + 1 :], strict=True))
        chosen = _Chosen(batching, going, {**cond.captures, **body.captures})
        inner = chosen.batching

        def step(index: Tensor, _: Tensor, *state: Tensor) -> list[Tensor]:
            inner.call(body, [done + index, *state])
            after = list(map(inner.like, body.outputs, body.inputs[1:]))
            return [*inner.call(cond, [done + index + 1, *after]), *after]

        first = [common[j] if j in common else chosen.gather(results[j]) for j in range(count)]
        (still, *state), trips = add_while(
            lambda _, still, *state: ops.All(still, 0),
            step,
            [chosen.gather(going), *first],
            **loop_options(node),
        )
        done += trips
        parts = [still, *results_of(inner.count, state, done)]
        return [done, *chosen.scatter([going, *results], parts), *[state[j] for j in shared]]

    zero = convert_to_tensor(0, dtypes.int64)
    first = list(map(batching.like, node.inputs, body.inputs[1:]))
    (going,) = batching.call(cond, [zero, *first])
    final, _ = add_while(
        lambda _, done, going, *rest: ops.Any(going, 0),
        stretch,
        [zero, going, *results_of(batching.count, first, zero), *[first[j] for j in shared]],
        **loop_options(node),
    )
    return final[2 : count + 3]
