"""Computing a graph's values a second time, with no effect repeated and no value changed.

Random numbers are functions of keys, so they come out the same. What a variable or a callback gave
is taken from the first time. Inside a nested loop or branch there is no such value to take, so
variables that stay as they are get read beforehand, and anything else there is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from weirflow.frontend.cond import trace_aside
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import control_dependencies, get_default_graph
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import VARIABLE_READS, ancestors
from weirflow.registry.catalog import ops
from weirflow.transforms.activity import Entry, carries_gradient
from weirflow.transforms.custom_gradient import with_gradient
from weirflow.transforms.reverse import NoGradient, pull_back

_CALLBACKS = ("EagerPyFunc", "PyFunc", "PyEffect")  # They may assign to any variable.
_PASS_ON = ("CheckNumerics", "Print")  # Their output is their first input.


def is_unrepeatable(node: Operation) -> bool:
    """Whether running it again could give other outputs, or repeat an effect."""
    return node.definition.traits.stateful and node.type not in _PASS_ON


def _variable_key(handle: SymbolicTensor) -> Any:
    """What tells variables apart, or None if the handle could be any variable's."""
    if handle.op.type == "Const":
        return id(handle.op.attrs["value"])
    return handle.op if handle.op.type == "VarHandleOp" else None


def _steady_reads(graph: Graph) -> list[Operation]:
    """The reads, at any depth, of outer variables that nothing in the graph can assign."""
    stateful = [node for node in graph.walk() if node.definition.traits.stateful]
    if any(node.type in _CALLBACKS for node in stateful):
        return []
    written = {
        _variable_key(x)
        for node in stateful
        for x in node.inputs
        if x.dtype is dtypes.resource and node.type not in (*VARIABLE_READS, "VarIsInitializedOp")
    }

    def is_steady(handle: SymbolicTensor) -> bool:
        key = _variable_key(handle)
        is_apart = not written or (key is not None and written.isdisjoint((key, None)))
        return is_apart and handle in graph.captures and handle._kind.element is not None

    return [node for node in stateful if node.type in VARIABLE_READS and is_steady(node.inputs[0])]


def read_from(read: Operation, value: Tensor, indices: Tensor | None = None) -> Tensor:
    """What one of `VARIABLE_READS` gives when its variable has this value."""
    match read.type:
        case "VariableShape":
            return ops.Shape(value, out_type=read.attrs["out_type"])
        case "ResourceGather":
            batch = read.attrs["batch_dims"]
            return ops.GatherV2(value, indices, batch, batch_dims=batch)
        case "ResourceGatherNd":
            return ops.GatherNd(value, indices)
    return ops.Identity(value)


class _ReadingOnce(Replay):
    def __init__(self, reads: Sequence[Operation]) -> None:
        super().__init__()
        self._reads = set(reads)
        self._held: dict[SymbolicTensor, Tensor] = {}
        for handle in dict.fromkeys(node.inputs[0] for node in reads):
            element: Any = handle._kind.element
            self._held[handle] = ops.ReadVariableOp(handle, dtype=element.dtype)

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node not in self._reads:
            return super().emit(node, inputs)
        return [read_from(node, self._held[node.inputs[0]], *inputs[1:])]


def reading_first(function: Callable[[], Sequence[Tensor]]) -> Callable[[], list[Tensor]]:
    """Trace the function, and read here the variables that it reads and never assigns. The
    result adds the function's nodes to the current graph, with those values for its reads."""
    graph = trace_aside(function)
    with control_dependencies(graph.outer_controls):
        replay = _ReadingOnce(_steady_reads(graph))

    def add_nodes() -> list[Tensor]:
        with control_dependencies(graph.outer_controls):
            return replay.call(graph, ())

    return add_nodes


class Repeating(Replay):
    """Copies what the outputs of `graph` need. `recall` gives an unrepeatable tensor of that
    graph as it was the first time."""

    def __init__(
        self,
        graph: Graph,
        values: Mapping[SymbolicTensor, Tensor],
        recall: Callable[[SymbolicTensor], Tensor],
    ) -> None:
        super().__init__(values)
        self._graph, self._recall = graph, recall
        self._saved: dict[Graph, Iterable[SymbolicTensor]] = {}

    def nodes_of(self, graph: Graph) -> Iterable[Operation]:
        wanted = [*graph.outputs, *self._saved.get(graph, ())]
        return ancestors(wanted, until=lambda tensor: tensor.graph is not graph)

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.subgraphs:
            self._saved |= dict.fromkeys(node.subgraphs, node.attrs["saved"])
        if node.type in _PASS_ON:
            return inputs[:1]
        if not is_unrepeatable(node):
            return super().emit(node, inputs)
        if node.graph is not self._graph:
            raise NoGradient(
                f"{node.label} is inside a loop or branch that a gradient must compute again, and "
                "might then give another value.\nMove it out of that inner loop or branch, or do "
                "without `checkpoints` and recompute_grad."
            )
        outputs = [ops.StopGradient(self._recall(y)) for y in node.outputs]
        if not any(map(carries_gradient, inputs)) or not any(map(carries_gradient, outputs)):
            return outputs
        return with_gradient(outputs, inputs, [*inputs, *outputs], _OwnGradient(node))


class _OwnGradient:
    """The gradient of a node, for values of its outputs that were kept."""

    def __init__(self, node: Operation) -> None:
        self._node = node
        self.argument_count = len(node.inputs)

    def __call__(
        self, incoming: Sequence[Any], captures: Sequence[Tensor], needed: Any
    ) -> list[Any]:
        node, count = self._node, self.argument_count
        step = Entry(node.definition, captures[:count], node.attrs, captures[count:], node.origin)
        with get_default_graph().attributed_to(node.origin):
            return pull_back(step, incoming, needed)
