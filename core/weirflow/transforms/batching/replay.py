"""Copies a graph's nodes for many lanes at once."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from weirflow.frontend.apply import apply, expand
from weirflow.frontend.cond import add_if
from weirflow.frontend.replay import Replay, loop_options
from weirflow.frontend.tracing import function_graph
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import live_nodes
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node
from weirflow.transforms.batching.analysis import MEASURES, spread
from weirflow.transforms.batching.divergence import emit_divergent_if, emit_divergent_while
from weirflow.transforms.batching.lanes import (
    Unbatchable,
    after,
    batched_dims,
    in_every_lane,
    is_handle,
    one_by_one,
)
from weirflow.transforms.batching.lists import LIST_OPS, emit_list_op
from weirflow.transforms.custom_gradient import with_gradient


class Batching(Replay):
    """The copy of an old tensor that is in `batched` has `count` lanes. No node saves values."""

    def __init__(
        self,
        count: Tensor,
        batched: set[SymbolicTensor],
        may_loop: bool,
        values: Mapping[SymbolicTensor, Tensor] | None = None,
    ) -> None:
        super().__init__(values)
        self.count, self.batched, self._may_loop = count, batched, may_loop

    def narrowed(self, count: Tensor, values: Mapping[SymbolicTensor, Tensor]) -> Batching:
        """One for some of the lanes, which have these values."""
        return Batching(count, self.batched, self._may_loop, {**self.values, **values})

    def lanes_of(self, old: SymbolicTensor) -> Tensor:
        """The old tensor's value for each lane, even if they are all the same."""
        value = self.value(old)
        return value if old in self.batched else in_every_lane(value, self.count)

    def like(self, old: SymbolicTensor, model: SymbolicTensor) -> Tensor:
        """The old tensor's value, with lanes if the model has them."""
        return self.lanes_of(old) if model in self.batched else self.value(old)

    def call_for_lanes(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The graph's outputs, all with lanes."""
        self.call(graph, inputs)
        return list(map(self.lanes_of, graph.outputs))

    def inline(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of a function graph whose inputs are all batched."""
        self.batched.update(graph.inputs)
        spread(graph.nodes, self.batched)
        return self.call_for_lanes(graph, inputs)

    def need_one_shape(self, tensors: Iterable[SymbolicTensor]) -> None:
        """Results that lanes compute apart are joined only if they cannot differ in shape."""
        if any(is_handle(y) or not is_known(y.dims) for y in tensors):
            raise Unbatchable

    def nodes_of(self, graph: Graph) -> Iterable[Operation]:
        return live_nodes(graph, graph.outputs)

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        try:
            if node.subgraphs or self.batched.isdisjoint([*node.inputs, *node.outputs]):
                outputs = super().emit(node, inputs)
            elif node.type in MEASURES:
                outputs = list(
                    map(functools.partial(self._measure, node), node.inputs, node.outputs)
                )
            else:
                outputs = self._emit_batched(node, inputs)
        except Unbatchable as error:
            error.node = error.node or node
            raise
        for old, new in zip(node.outputs, outputs, strict=True):
            if not is_handle(old):
                new.set_shape(
                    batched_dims(old.dims, self.count) if old in self.batched else old.dims
                )
        return outputs

    def _measure(self, node: Operation, x: SymbolicTensor, y: SymbolicTensor) -> Tensor:
        value = self.value(x)
        if node.type == "TensorListLength":
            return ops.TensorListLength(value)
        shape = ops.Shape(value, out_type=y.dtype)
        if x in self.batched and not is_handle(x):
            shape = shape[1:]
        if node.type == "Rank":
            return ops.Size(shape)
        return ops.Prod(shape, 0) if node.type == "Size" else shape

    def _emit_batched(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        op, flags = node.definition, [x in self.batched for x in node.inputs]
        if node.type == "_RunKey":
            (key,) = super().emit(node, inputs)
            return [
                ops.StatelessRandomUniformFullInt(after(self.count, [2]), key, dtype=dtypes.int64)
            ]
        if node.type == "_CustomGradient":
            return self._emit_custom_gradient(node, inputs, flags)
        if node.type == "_Recall":
            return ops._Recall(list(map(self.lanes_of, node.inputs)))
        if node.type in LIST_OPS:
            return emit_list_op(self, node, inputs)
        if any(flags) and (rule := op._rules.get("batching")) is not None:
            found = rule(Node(op.name, inputs, node.attrs), flags)
            if found is not NotImplemented:
                return _flat(found) if node.outputs else []
        if "composite" in op._rules:
            with function_graph(op.name) as graph:
                pairs = list(zip(node.inputs, inputs, flags, strict=True))
                own = [graph.add_input(old._kind) if flag else new for old, new, flag in pairs]
                graph.finish(expand(op, own, node.attrs))
            return self.inline(graph, [new for _, new, flag in pairs if flag])
        return self._emit_loop(node, inputs, flags)

    def _emit_loop(self, node: Operation, inputs: list[Tensor], flags: list[bool]) -> list[Tensor]:
        if any(is_handle(x) and flag for x, flag in zip(inputs, flags, strict=True)):
            raise Unbatchable
        if not self._may_loop and not node.type.startswith(("Stateless", "Assert")):
            raise Unbatchable  # Draws loop too, since each lane has a key of its own.
        self.need_one_shape(node.outputs)

        def run(lane: Tensor) -> list[Tensor]:
            pairs = zip(inputs, flags, strict=True)
            own = [ops.GatherV2(x, lane, 0) if flag else x for x, flag in pairs]
            return apply(node.definition, own, node.attrs)

        loop = functools.partial(one_by_one, run, self.count, node.type.lstrip("_"))
        if node.type == "Assert":  # The loop is only to find the lane, and report its values.
            return add_if(ops.All(ops.Reshape(inputs[0], [-1]), 0), [loop, list])
        return loop()

    def _emit_custom_gradient(
        self, node: Operation, inputs: list[Tensor], flags: list[bool]
    ) -> list[Tensor]:
        rule, first = node.attrs["rule"], len(node.outputs)
        end = first + rule.argument_count
        if any(is_handle(x) and flag for x, flag in zip(inputs, flags, strict=True)):
            raise Unbatchable
        outputs = list(map(self.lanes_of, node.inputs[:first]))
        batched_rule = _BatchedRule(rule, flags[first:end], flags[end:])
        return with_gradient(outputs, inputs[first:end], inputs[end:], batched_rule)

    def emit_if(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        if node.inputs[0] in self.batched:
            return emit_divergent_if(self, node, inputs[0])

        def copy(branch: Graph) -> list[Tensor]:
            self.call(branch, ())
            return list(map(self.like, branch.outputs, node.outputs))

        return add_if(inputs[0], [functools.partial(copy, b) for b in node.subgraphs], node.name)

    def emit_while(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        cond, body = node.subgraphs
        if cond.outputs[0] in self.batched:
            return emit_divergent_while(self, node)

        def step(*state: Tensor) -> list[Tensor]:
            self.call(body, state)
            return list(map(self.like, body.outputs, body.inputs[1:]))

        first = list(map(self.like, node.inputs, body.inputs[1:]))
        final, trips = add_while(
            lambda *state: self.call(cond, state)[0], step, first, **loop_options(node)
        )
        return [*final, trips]


def _flat(result: Any) -> list[Tensor]:
    if isinstance(result, list | tuple):
        return [tensor for item in result for tensor in _flat(item)]
    return [result]


class _BatchedRule:
    """A custom gradient for many lanes. What they share gets the sum of their gradients."""

    def __init__(self, rule: Any, of_sources: list[bool], of_captures: list[bool]) -> None:
        self._rule, self._of_sources, self._of_captures = rule, of_sources, of_captures
        self.argument_count = rule.argument_count

    def __call__(
        self, incoming: Sequence[Any], captures: Sequence[Tensor], needed: Any
    ) -> list[Any]:
        from weirflow.transforms.batching.mapping import map_lanes

        pairs = list(zip(captures, self._of_captures, strict=True))

        def for_one_lane(*lane: Tensor) -> Any:
            own = iter(lane[len(incoming) :])
            merged = [next(own) if flag else x for x, flag in pairs]
            return self._rule(lane[: len(incoming)], merged, needed)

        found = map_lanes(for_one_lane, [*incoming, *[x for x, flag in pairs if flag]])
        return [
            gradient if gradient is None or flag else ops.Sum(gradient, 0)
            for gradient, flag in zip(found, self._of_sources, strict=True)
        ]
