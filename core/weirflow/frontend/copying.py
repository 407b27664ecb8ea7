"""A literal copy of part of a graph, with its cycles, control edges and nested graphs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from weirflow.frontend.graphs import Graph
from weirflow.ir import graph as ir
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import format_dims


class _Copier:
    def __init__(self, source: Graph) -> None:
        self.values: dict[SymbolicTensor, SymbolicTensor] = {}
        self.nodes: dict[Operation, Operation] = {}
        self._substitutes = source._substitutes

    def resolve(self, tensor: SymbolicTensor) -> SymbolicTensor:
        """The tensor that is really computed for this one. A feed goes before a substitute."""
        while tensor in self._substitutes and tensor not in self.values:
            tensor = self._substitutes[tensor]
        return tensor

    def needed(
        self, tensors: Iterable[SymbolicTensor], nodes: Iterable[Operation]
    ) -> list[Operation]:
        """What these depend on, short of the feeds: in program order where edges allow it."""
        senders: dict[Operation, list[Operation]] = {}
        pending = [*nodes, *self._makers(tensors)]
        while pending:
            if (node := pending.pop()) not in senders:
                senders[node] = [*self._makers(node.inputs), *self._unfed(node.control_inputs)]
                pending += senders[node]
        ordered: dict[Operation, None] = {}
        seen: set[Operation] = set()
        for start in [node for graph in {node.graph for node in senders} for node in graph.nodes]:
            pending = [start] if start in senders else []
            while pending:
                if (node := pending[-1]) in seen:
                    ordered.setdefault(pending.pop())
                else:
                    seen.add(node)
                    pending += [
                        n for n in senders[node] if n not in seen and n.type != "NextIteration"
                    ]
        return list(ordered)

    def _makers(self, tensors: Iterable[SymbolicTensor]) -> list[Operation]:
        return [x.op for x in map(self.resolve, tensors) if x not in self.values]

    def _unfed(self, nodes: Iterable[Operation]) -> list[Operation]:
        """The nodes that really run for these. A placeholder that is fed needs no waiting for."""
        nodes = [self._stand_in(node) for node in nodes]
        return [n for n in nodes if n.type != "Placeholder" or n.outputs[0] not in self.values]

    def _stand_in(self, node: Operation) -> Operation:
        if node.outputs and node.outputs[0] in self._substitutes:
            return self._substitutes[node.outputs[0]].op
        return self._substitutes.get(node, node)

    def copy(self, nodes: Sequence[Operation], target: Graph) -> None:
        for node in nodes:
            copy = Operation(target, node.definition, [], node.attrs, node.name, node.origin)
            copy.device, self.nodes[node] = node.device, copy
            for y in node.outputs:
                self.values.setdefault(y, copy.add_output(y._kind))
            target.root._by_name[node.name] = copy
            target.root._name_counts.setdefault(node.name, 1)
        for node in nodes:  # Now that back edges have an end too.
            copy = self.nodes[node]
            copy.inputs = self.taken(node.inputs, target)
            copy.control_inputs = [
                self.nodes[c] for c in self._unfed(node.control_inputs) if c in self.nodes
            ]
            if node.subgraphs:
                inner = [self._nested(graph, target) for graph in node.subgraphs]
                asked = list(node.attrs["saved"].items())  # Another thread's gradient may add more.
                saved = {self.values[x]: index for x, index in asked if index < len(copy.outputs)}
                graphs = (
                    {"branches": tuple(inner)}
                    if node.type == "If"
                    else dict(zip(("cond", "body"), inner, strict=True))
                )
                copy.attrs = node.attrs | graphs | {"saved": saved}
            target.append(copy)

    def taken(self, tensors: Iterable[SymbolicTensor], target: Graph) -> list[SymbolicTensor]:
        return [target.use(self.values[self.resolve(tensor)]) for tensor in tensors]

    def _nested(self, graph: ir.Graph, parent: Graph) -> Graph:
        copy = Graph(parent)
        copy._is_loop = getattr(graph, "_is_loop", False)
        self.copy(list(graph.nodes), copy)
        copy.inputs, copy.outputs = self.taken(graph.inputs, copy), self.taken(graph.outputs, copy)
        return copy


def needed_nodes(
    graph: Graph,
    feeds: Sequence[SymbolicTensor],
    fetches: Sequence[SymbolicTensor],
    targets: Sequence[Operation],
) -> list[Operation]:
    """The nodes that `extract` would copy, placeholders that lack a feed among them."""
    copier = _Copier(graph)
    copier.values = {x: x for x in feeds}
    return copier.needed(fetches, copier._unfed(targets))


def extract(
    graph: Graph,
    feeds: Sequence[SymbolicTensor],
    fetches: Sequence[SymbolicTensor],
    targets: Sequence[Operation] = (),
) -> Graph:
    """A function from the feeds to the fetches, of just the nodes that those and the targets need.

    Nodes keep their names.
    """
    function, copier = Graph(_function="run"), _Copier(graph)
    for tensor in feeds:
        name = tensor.op.name if tensor.op.type == "Placeholder" else f"{tensor.op.name}/fed"
        copier.values[tensor] = function.add_input(tensor._kind, name)
        copier.values[tensor].op.device = tensor.op.device
        if tensor in graph._substitutes:
            copier.values[graph._substitutes[tensor]] = copier.values[tensor]
    targets = copier._unfed(targets)
    nodes = copier.needed(fetches, targets)
    if unfed := [node for node in nodes if node.type == "Placeholder"]:
        listed = [
            f"{n.label} ({n.outputs[0].dtype.name}, shape {format_dims(n.outputs[0].dims)})"
            for n in unfed
        ]
        raise InvalidArgumentError(f"A value must be fed for {', and for '.join(listed)}.")
    copier.copy(nodes, function)
    function.outputs = copier.taken(fetches, function)
    function.targets = [copier.nodes[node] for node in targets]
    return function
