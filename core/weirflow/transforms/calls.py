"""An eager call of a traced function, as one entry on a tape.

The call returns, beside its results, the residuals: the forward tensors that its gradient needs.
The gradient is a second function, of those and the cotangents. It is called in the same way, so
an outer tape differentiates it in turn, and sends cotangents back to the residuals.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.frontend.locks import new_lock
from weirflow.frontend.scopes import working_in
from weirflow.frontend.tracing import GraphFunction
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import Node, Traits
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.control_flow import BackwardGraph
from weirflow.transforms.cotangents import cotangent_kind, dense, zeros_like
from weirflow.transforms.forward_flow import call_with_tangents
from weirflow.transforms.reverse import backpropagate
from weirflow.transforms.tangents import Tangents

_building = new_lock()  # Building a gradient adds outputs to the forward graph's nodes.


class _FunctionBackward(BackwardGraph):
    """Its inputs are the cotangents, and then the `residuals`."""

    def __init__(self, forward: Any) -> None:
        super().__init__(None, forward, f"{forward.name}_grad")
        self.residuals: list[SymbolicTensor] = []

    def _fetch(self, tensor: SymbolicTensor) -> Tensor:
        self.residuals.append(tensor)
        return self.add_input(tensor._kind, "residual")


class _Backward:
    """The gradient function for cotangents of just these forward tensors."""

    def __init__(
        self, forward: Any, seeded: Sequence[SymbolicTensor], sources: Sequence[Any]
    ) -> None:
        graph = _FunctionBackward(forward)
        with working_in(graph):
            seeds = [(y, graph.add_input(cotangent_kind(y), "cotangent")) for y in seeded]
            found = [dense(each) for each in backpropagate(list(forward.nodes), seeds, sources)]
            graph.finish([gradient for gradient in found if gradient is not None])
        self.function, self.residuals = GraphFunction(graph), graph.residuals
        self.is_connected = [gradient is not None for gradient in found]


class _RecordedCall:
    """What a tape sees in place of an op: one function, with some of its inputs watched."""

    traits = Traits()
    takes_missing_gradients = True

    def __init__(self, function: GraphFunction, watched: Sequence[bool], is_nested: bool) -> None:
        self.name = self.title = f"the function {function.graph.name}"
        self._rules = {"gradient": self._gradient}
        self._graph, self._watched = function.graph, watched
        inputs = [*function.graph.inputs, *function.captured]
        self._sources = [x for x, is_watched in zip(inputs, watched, strict=True) if is_watched]
        self._backwards: dict[tuple[int, ...], _Backward] = {}
        self._outputs = list(function.outputs)
        try:
            while self._add_residuals() and is_nested:
                pass
        except Exception:  # It is raised again if that gradient is really asked for.
            self._outputs = list(function.outputs)
            self._add_residuals_of_each()
        self.forward = GraphFunction(function.graph, self._outputs)

    def _backward(self, seeded: tuple[int, ...]) -> _Backward:
        if seeded not in self._backwards:
            targets = [self._outputs[index] for index in seeded]
            self._backwards[seeded] = _Backward(self._graph, targets, self._sources)
        return self._backwards[seeded]

    def _add_residuals(self, seeded: tuple[int, ...] | None = None) -> bool:
        """Return what the gradient of all the outputs so far needs. True if any of it is new."""
        seeded = seeded or tuple(i for i, y in enumerate(self._outputs) if carries_gradient(y))
        known = set(self._outputs)
        new = [tensor for tensor in self._backward(seeded).residuals if tensor not in known]
        self._outputs += new
        return any(tensor.op.type not in ("Shape", "Size") for tensor in new)

    def _add_residuals_of_each(self) -> None:
        self._backwards.clear()
        for index in range(len(self._outputs)):
            try:
                self._add_residuals((index,))
            except Exception:
                continue

    def _gradient(self, node: Node, *incoming: Tensor | None) -> list[Any]:
        values = dict(zip(self._outputs, node.outputs, strict=True))
        seeded = tuple(index for index, gradient in enumerate(incoming) if gradient is not None)
        with _building:
            backward = self._backward(seeded)
            if not all(tensor in values for tensor in backward.residuals):
                # The zeros that this choice of seeds brings need shapes that were not kept.
                everything = max(self._backwards, key=len)
                backward, seeded = self._backwards[everything], everything
        cotangents = [
            zeros_like(node.outputs[i]) if incoming[i] is None else incoming[i] for i in seeded
        ]
        results = iter(backward.function([*cotangents, *[values[x] for x in backward.residuals]]))  # type: ignore[list-item]
        found = iter([next(results) if connected else None for connected in backward.is_connected])
        return [next(found) if is_watched else None for is_watched in self._watched]


def call_recorded(
    function: GraphFunction, inputs: Sequence[Tensor], recorders: Sequence[Any]
) -> list[Tensor]:
    """Run the function eagerly, where these tapes and accumulators see it."""
    tapes = [recorder for recorder in recorders if not isinstance(recorder, Tangents)]
    everything = [*inputs, *[constant.op.attrs["value"] for constant in function.captured]]
    watched = tuple([any([tape.watches(x) for tape in tapes]) for x in everything])  # noqa: C419
    if not any(watched):
        return call_with_tangents(function, inputs, recorders)
    is_nested = len(tapes) > 1 or getattr(tapes[0], "_persistent", True)
    with _building:
        if (call := function.derived.get((watched, is_nested))) is None:
            call = _RecordedCall(function, watched, is_nested)
            function.derived[watched, is_nested] = call
    outputs = call_with_tangents(call.forward, inputs, recorders)  # Residuals get tangents too.
    for tape in tapes:
        tape.record(call, everything, {}, outputs)
    return outputs[: len(function.outputs)]
