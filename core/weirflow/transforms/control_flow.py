"""The gradient of an If is an If, and that of a While is a While that runs backwards.

Gradient rules are written as if the forward tensors were at hand. Inside these graphs they are
not, so each is fetched on first use from what the forward node saves. Saved values are ordinary
differentiable outputs, so the result can be differentiated again in the same way.

The running total for a captured tensor is handed into the loop or branch and out again. A lookup
deep inside then updates it in place, and never makes a gradient the size of the whole table.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.frontend.apply import apply
from weirflow.frontend.cond import finish_if, trace_branch
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import get_default_graph, working_in
from weirflow.frontend.while_loop import add_while
from weirflow.intrinsics.lists import gradient_at, shape_argument
from weirflow.intrinsics.structured import saved_output
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import ancestor_set
from weirflow.registry.catalog import ops
from weirflow.transforms.activity import Activity
from weirflow.transforms.reverse import Totals, sweep

_MEASURES = ("Shape", "ShapeN", "Size", "Rank")


class BackwardGraph(Graph):
    """A graph that may use the tensors of `forward`, a graph that does not enclose it."""

    def __init__(self, parent: Graph | None, forward: Any, function: str | None = None) -> None:
        super().__init__(parent, _function=function)
        self._forward: Graph = forward
        self._fetched: dict[SymbolicTensor, Tensor] = {}

    def _fetch(self, tensor: SymbolicTensor) -> Tensor:
        """The value that a forward tensor had, by nodes of this graph."""
        raise NotImplementedError

    def _reach(self, tensor: SymbolicTensor) -> SymbolicTensor:
        if tensor.graph is not self._forward:
            return super()._reach(tensor)
        if tensor not in self._fetched:
            beside = self._setting("_device", tensor.op.device)
            with working_in(self), self.control_dependencies(None), beside:
                is_constant = tensor.op.type == "Const"
                self._fetched[tensor] = (
                    tensor.op.attrs["value"] if is_constant else self._fetch(tensor)
                )
        return self.take(self._fetched[tensor])

    def add_node(self, definition: Any, inputs: Sequence[Tensor], *rest: Any) -> Operation:
        """To ask for a forward tensor's shape saves that shape, and not the tensor."""
        if definition.name in _MEASURES and len(inputs) == 1:
            (tensor,) = inputs
            is_forward = isinstance(tensor, SymbolicTensor) and tensor.graph is self._forward
            if is_forward and tensor not in self._fetched:
                return self._forward.add_node(definition, inputs, *rest)
        return super().add_node(definition, inputs, *rest)


class _BranchBackward(BackwardGraph):
    def __init__(self, node: Operation, branch: Any) -> None:
        super().__init__(get_default_graph(), branch)
        self._node = node

    def _fetch(self, tensor: SymbolicTensor) -> Tensor:
        return saved_output(self._node, tensor)


class _LoopBackward(BackwardGraph):
    def __init__(self, parent: Graph, node: Operation) -> None:
        body = node.attrs["body"]
        super().__init__(parent, body)
        self._node = node
        for first, variable, result in zip(
            node.inputs, body.inputs[1:], body.outputs, strict=False
        ):
            if result is variable:
                self._fetched[variable] = first
        self._position = {inner: position for position, inner in enumerate(body.nodes)}
        self._invariant = set(self._fetched)
        for inner in body.nodes:
            is_plain = not (inner.is_stateful or inner.subgraphs or inner.type == "Placeholder")
            if is_plain and all(x in self._invariant or x.graph is not body for x in inner.inputs):
                self._invariant.update(inner.outputs)

    def revisit(self, index: Tensor) -> None:
        """Say which forward iteration this one undoes."""
        self._index = self._fetched[self._forward.inputs[0]] = index

    def _fetch(self, tensor: SymbolicTensor) -> Tensor:
        if tensor not in self._invariant:
            history, shape = saved_output(self._node, tensor), shape_argument(tensor.dims)
            return ops._ListTake(history, self._index, shape, element_dtype=tensor.dtype)
        # What is the same in every iteration is computed again, and then hoisted.
        at_hand = lambda x: x.graph is not self._forward or x in self._fetched  # noqa: E731
        for node in sorted(ancestor_set([tensor], until=at_hand), key=self._position.__getitem__):
            if node.type != "Const":
                self._device = node.device
                outputs = apply(node.definition, node.inputs, node.attrs)
                self._fetched.update(zip(node.outputs, outputs, strict=True))
        return self._fetched[tensor]


def _saved_cotangents(node: Operation, totals: Totals) -> dict[SymbolicTensor, Tensor]:
    found = {
        inner: totals.take(node.outputs[index]) for inner, index in node.attrs["saved"].items()
    }
    return {inner: gradient for inner, gradient in found.items() if gradient is not None}


def branch(node: Operation, totals: Totals, activity: Activity) -> None:
    """Carry the cotangents of an If's outputs to its captures."""
    branches = node.subgraphs
    incoming = [totals.take(y) for y in node.outputs[: len(branches[0].outputs)]]
    of_saved = _saved_cotangents(node, totals)
    captures = [x for x in dict.fromkeys(node.inputs[1:]) if x in activity]
    so_far = [totals.take(x) for x in captures]

    def backward(forward: Any) -> list[Tensor]:
        inner = Totals()
        own_saved = [(x, gradient) for x, gradient in of_saved.items() if x.graph is forward]
        for tensor, gradient in (
            *zip(captures, so_far, strict=True),
            *zip(forward.outputs, incoming, strict=True),
            *own_saved,
        ):
            if tensor in activity:
                inner.add(tensor, gradient)
        sweep(list(forward.nodes), inner, activity)
        return [inner.take_or_zeros(x) for x in captures]

    traced = [trace_branch(lambda: backward(b), _BranchBackward(node, b)) for b in branches]
    graphs, outputs = zip(*traced, strict=True)
    results = finish_if(node.inputs[0], graphs, outputs, f"{node.name}_grad")
    for x, gradient in zip(captures, results, strict=True):
        totals.add(x, gradient)


def loop(node: Operation, totals: Totals, activity: Activity) -> None:
    """Carry the cotangents of a While's outputs to its first values and its captures."""
    saved = [node.outputs[index] for index in node.attrs["saved"].values()]
    if node.attrs.get("checkpoints") and not any(y in totals for y in saved):
        from weirflow.transforms.checkpoints import loop_with_checkpoints

        return loop_with_checkpoints(node, totals, activity)
    body = node.attrs["body"]
    variables, trips = body.inputs[1:], node.outputs[len(body.outputs)]
    carried = [j for j, variable in enumerate(variables) if variable in activity]
    captures = [x for x in body.captures if x in activity]
    of_saved = _saved_cotangents(node, totals)
    first = [totals.take_or_zeros(node.outputs[j]) for j in carried]
    first += [totals.take_or_zeros(x) for x in captures]
    last_index = trips - 1

    def step(count: Tensor, *state: Tensor) -> list[Tensor]:
        graph, index = get_default_graph(), last_index - count
        assert isinstance(graph, _LoopBackward)
        graph.revisit(index)
        inner = Totals()
        for tensor, total in zip(captures, state[len(carried) :], strict=True):
            inner.add(tensor, total)
        for j, gradient in zip(carried, state, strict=False):
            if body.outputs[j] in activity:
                inner.add(body.outputs[j], gradient)
        for tensor, history in of_saved.items():
            if tensor in activity:
                inner.add(tensor, gradient_at(history, index, tensor))
        sweep(list(body.nodes), inner, activity)
        return [inner.take_or_zeros(x) for x in (*[variables[j] for j in carried], *captures)]

    final, _ = add_while(
        lambda count, *_: count < trips,
        step,
        first,
        parallel_iterations=node.attrs["parallel_iterations"],
        name=f"{node.name}_grad",
        new_body=lambda outer: _LoopBackward(outer, node),
    )
    for x, gradient in zip([*[node.inputs[j] for j in carried], *captures], final, strict=True):
        if x in activity:
            totals.add(x, gradient)
