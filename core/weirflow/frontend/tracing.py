"""Function graphs: tracing one, and calling it eagerly, in another graph, or under a tape."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from weirflow.frontend import watching
from weirflow.frontend.compiled import Compiled
from weirflow.frontend.devices import current_device
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import working_in
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir.errors import InaccessibleTensorError
from weirflow.ir.graph import SymbolicTensor, out_of_scope
from weirflow.ir.origin import at, user_line
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import ancestors
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import any_remote


@contextlib.contextmanager
def function_graph(name: str) -> Iterator[Graph]:
    """A new function's graph, as the current one. It may capture from the graph around it."""
    graph = Graph(current().graph, _function=name)
    with graph.as_default():
        yield graph
    if not graph.captures:
        graph.parent = None


class GraphFunction(Compiled):
    """A finished function graph, called with a flat list of tensors that fit its inputs."""

    def __init__(self, graph: Graph, outputs: Sequence[SymbolicTensor] | None = None) -> None:
        self.graph = graph
        self.outputs = list(graph.outputs if outputs is None else outputs)
        self.derived: dict[Any, Any] = {}  # What transformations have made of it.
        self._gpus: tuple[int | None, ...] = ()  # The one that is asked for, and each input's.
        self._on_gpus: dict[tuple[int | None, ...], GraphFunction] = {}

    @property
    def captured(self) -> list[SymbolicTensor]:
        """The constants that stand for eager tensors and variables which gradients can reach."""
        return [x for x in self.graph._constants.values() if x._kind.is_differentiable]

    @functools.cached_property
    def _structured(self) -> GraphFunction | None:
        """What stands in for it if it has v1 control flow, which copies cannot follow."""
        if not any(node.type in PRIMITIVES for node in self.graph.nodes):
            return None
        from weirflow.transforms.raising.functions import structured

        return structured(self)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        state = current()
        if state.graph is not None:
            return (self._structured or self).inline(inputs)
        if state.recorders:
            from weirflow.transforms.calls import call_recorded

            return call_recorded(self._structured or self, inputs, state.recorders)
        return self.run(inputs)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Run it, unseen by tapes."""
        is_near_gpu = current().gpu is not None or any_remote(inputs)
        return (self._placed(inputs) if is_near_gpu else self)._run(inputs)

    def _placed(self, inputs: Sequence[Any]) -> GraphFunction:
        """Its twin for the GPU that is asked for, and for inputs that are where these are."""
        if "CPU" in current_device():
            return self
        gpus = current().gpu, *[getattr(x, "_home", None) for x in inputs]
        if (twin := self._on_gpus.get(gpus)) is None:
            twin = GraphFunction(self.graph, self.outputs)
            twin._gpus, self._on_gpus[gpus] = gpus, twin
        return twin

    def _run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        if watcher := watching.watcher:
            return watcher.run(self, self.graph, self._compile, inputs)
        return (self._general or self.executable())(inputs)

    def _compile(self, kinds: Sequence[Kind] | None) -> Any:
        from weirflow.lowering.pipeline import compile_function
        from weirflow.lowering.specialise import State

        refuse_captures(self.graph)
        return compile_function(self.graph, self.outputs, kinds, State.on_gpus(*self._gpus))

    def inline(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add its nodes to the current graph. Each result is a tensor of its own."""
        replay, words = Replay(), (self.graph.name or "call").replace(":", " ").split()
        with current().graph.name_scope("_".join(words)):
            replay.call(self.graph, inputs)
            return [ops.Identity(replay.value(tensor)) for tensor in self.outputs]


def refuse_captures(graph: Graph) -> None:
    """A function that uses tensors of the graph around it cannot run by itself."""
    if graph.captures:
        raise InaccessibleTensorError(out_of_scope(next(iter(graph.captures))))


def lifted(tensor: SymbolicTensor, graph: Graph) -> Tensor:
    """The tensor, computed in `graph`, of which its own graph is a part or a function."""
    nodes = ancestors([tensor], until=lambda x: graph.can_see(x.graph))
    if any(node.type == "Placeholder" for node in nodes):
        raise ValueError(
            f"The initial value of the variable{at(user_line())} depends on an argument or a loop "
            "variable.\nMake the variable outside, and assign to it here."
        )
    replay = Replay()
    with working_in(graph), graph.control_dependencies(None):
        replay.run(nodes)
    return replay.value(tensor)


def evaluate_now(tensor: SymbolicTensor) -> Tensor | None:
    """The tensor's value, if it depends on no argument and on no variable."""
    nodes = ancestors([tensor])
    if any(node.type in ("Placeholder", "ReadVariableOp") for node in nodes):
        return None
    with working_in(None):
        if tensor.op.type == "Const":
            return tensor.op.attrs["value"]
        with function_graph("initial_value") as graph:
            graph.finish([lifted(tensor, graph)])
        return GraphFunction(graph).run([])[0]
