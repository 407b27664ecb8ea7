"""The walk that simplifies a graph in place.

It takes each node in order, with its inputs already simplified, and either finds tensors to
stand for its outputs or puts it back. The nodes that a rule makes go the same way at once. What
is no longer used stays in the graph until it is pruned.

A node with control inputs is put back as it is, and so is any effect.

What is learned on the way may show that a node's inputs do not fit it. It is then *doomed*: it
fails if it is reached, so it stays where it is, and nothing is assumed of what comes of it.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import working_in
from weirflow.ir import graph as ir
from weirflow.ir.errors import InternalError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import are_compatible, is_known, merge_dims
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import has_effect
from weirflow.passes import control_flow
from weirflow.passes.control_edges import ControlEdges
from weirflow.passes.facts import count_uses, evaluate, is_plain, size_in_bytes
from weirflow.passes.options import Options
from weirflow.passes.patterns import Bindings, Rule, candidates_for

Report = collections.Counter[tuple[str, str]]
"""How often each pass did each thing."""

MOST_FOLDED = 1 << 16  # The bytes by which a folded result may outgrow what it is made from.
_MOST_COMPARED = 1024  # Larger constants are one only if they are the same object.
_MOST_REWRITES = 64  # For one node and all that comes of it, so that rules cannot go on for ever.


class Rewriter:
    def __init__(
        self,
        root: Graph,
        options: Options,
        phases: Collection[str],
        report: Report,
        doomed: set[SymbolicTensor],
    ) -> None:
        self._doomed = doomed  # Tensors that never get a value.
        self.root, self.report, self.disabled = root, report, options.disabled
        self.phases = set(phases) - options.disabled
        self.learned: set[SymbolicTensor] = set()  # More is known of their shapes than was.
        self.loops: dict[ir.Graph, set[int] | None] = {}  # What each one's loop may write.
        self.epoch = 0  # Reads of a variable in one epoch give one value.
        self._fast_math, self._opaque = options.fast_math, options.opaque_ops
        self._replaced: dict[SymbolicTensor, SymbolicTensor] = {}
        self._uses = count_uses(root)  # Only an estimate once nodes have been shared.
        self._constants: dict[Any, SymbolicTensor] = {}
        self._seen: dict[Graph, dict[Any, Operation]] = {}
        self._edges = ControlEdges(self.resolve, "control_edges" not in self.disabled, report)
        self._rewrites_left = 0

    def run(self) -> None:
        # A rule may use any constant, so none may come later.
        self.root.nodes.sort(key=lambda node: node.type != "Const")
        self.visit(self.root)

    def visit(self, graph: Graph) -> None:
        nodes, graph.nodes = graph.nodes, []
        self._seen[graph] = {}
        with working_in(graph):
            self.add_all(nodes)
        graph.outputs = [self.resolve(y) for y in graph.outputs]
        graph.targets = self._edges.awaited(graph.targets, graph)
        del self._seen[graph]

    def add_all(self, nodes: Iterable[Operation]) -> None:
        for node in nodes:
            self._rewrites_left = _MOST_REWRITES
            self.add(node)

    def add(self, node: Operation) -> None:
        """Put the node at the end of its graph, or replace it."""
        if node.type == "Const":
            return self._add_constant(node)
        old = node.inputs
        if not self._replaced.keys().isdisjoint(old):
            node.inputs = [self.resolve(x) for x in old]
        self._edges.trim(node)
        if node.type == "While":
            return control_flow.add_loop(self, node)
        if node.type == "If":
            return control_flow.add_branch(self, node)
        has_news = not self.learned.isdisjoint(node.inputs)
        if has_news or (node.inputs is not old and not all(is_known(y.dims) for y in node.outputs)):
            self._infer(node)
        is_doomed = bool(self._doomed) and not self._doomed.isdisjoint(node.inputs + node.outputs)
        if is_doomed:
            self._doom(node)
        if has_effect(node):
            self.epoch += 1
        elif is_doomed:
            pass
        elif node.outputs and not node.control_inputs and node.type not in self._opaque:
            return self._add_pure(node)
        node.graph.nodes.append(node)

    def _add_pure(self, node: Operation) -> None:
        key = self._key(node)
        if key and (twin := self._twin(node, key)):
            return self.replace(node, twin.outputs, ("common_subexpressions", "nodes shared"))
        if node.definition.traits.stateful or not (self._fold(node) or self._apply_rules(node)):
            control_flow.hoist(self, node)
            node.graph.nodes.append(node)
        if key:
            self._seen[node.graph][key] = node  # type: ignore[index]

    # Replacing

    def resolve(self, tensor: SymbolicTensor) -> SymbolicTensor:
        while tensor in self._replaced:
            tensor = self._replaced[tensor]
        return tensor

    def forward(self, old: SymbolicTensor, new: SymbolicTensor) -> None:
        """Have the later users of one tensor use another."""
        new = self._replaced[old] = self.resolve(new)
        self._uses[new] += self._uses.pop(old, 0)
        may_be_size = new.op.type == "Const" != old.op.type and new.dtype.is_integer
        if new.dims != old.dims or old in self.learned or may_be_size:
            self.learned.add(new)

    def replace(
        self, node: Operation, outputs: Sequence[SymbolicTensor], deed: tuple[str, str]
    ) -> None:
        self.report[deed] += 1
        for old, new in zip(node.outputs, outputs, strict=True):
            self.forward(old, new)
        uses, unused = self._uses, [] if node.subgraphs else [node]
        while unused:
            for x in unused.pop().inputs:
                uses[x] -= 1
                if not uses[x] and len(x.op.outputs) == 1 and not x.op.subgraphs:
                    unused.append(x.op)

    def build(
        self, node: Operation, make: Callable[[], Any], deed: tuple[str, str], like: Operation
    ) -> bool:
        """Replace the node with what `make` gives, if anything. The new nodes are put down to
        the line of `like`, and the last one takes its name."""
        graph: Graph = node.graph  # type: ignore[assignment]
        start, graph._origin, graph._device = len(graph.nodes), like.origin, like.device
        results = make()
        if results is not None:
            results = [graph.take(y) for y in _checked(node, results, deed[1])]
        fresh = self.take_back(graph, start)
        if results is None:
            return False
        self._rewrites_left -= 1
        for each in fresh:
            each.inputs = [self.resolve(x) for x in each.inputs]
            self._uses.update(each.inputs)
        if fresh:
            fresh[-1].name = like.name
        for each in fresh if like is not node else ():
            if each.type.startswith("_"):
                title = like.attrs.get("_title") or like.definition.title
                each.attrs = {**each.attrs, "_title": title}
        self.replace(node, results, deed)
        for each in fresh:
            self.add(each)
        return True

    def take_back(self, graph: ir.Graph, start: int) -> list[Operation]:
        """Remove the nodes that calling ops has added from that position on. Constants stay."""
        added, graph.nodes[start:] = graph.nodes[start:], []
        for node in added:
            if node.type == "Const":
                self._add_constant(node)
        return [node for node in added if node.type != "Const"]

    # Constants and twins

    def _add_constant(self, node: Operation) -> None:
        node.graph, node.control_inputs = self.root, ()
        self.root.nodes.append(node)
        if (first := self._shared(node.outputs[0])) is not node.outputs[0]:
            self.forward(node.outputs[0], first)

    def _shared(self, tensor: SymbolicTensor) -> SymbolicTensor:
        """For a constant, the first with the same bits."""
        if tensor.op.type != "Const":
            return tensor
        key: Any = id(value := tensor.op.attrs["value"])
        is_plain_data = tensor.dtype.is_numeric or tensor.dtype.is_bool
        if is_plain_data and size_in_bytes(tensor) <= _MOST_COMPARED:
            key = tensor.dtype.name, tensor.dims, np.asarray(value).tobytes()
        return self._constants.setdefault(key, tensor)

    def _key(self, node: Operation) -> Any:
        if "common_subexpressions" in self.disabled or not is_plain(node.definition):
            return None
        traits, inputs = node.definition.traits, list(map(id, node.inputs))
        if traits.commutative:
            inputs.sort()
        return node.type, node.device, traits.stateful and self.epoch, *inputs, *node.attrs.values()

    def _twin(self, node: Operation, key: Any) -> Operation | None:
        graph: Any = node.graph
        while graph is not None:
            twin = self._seen[graph].get(key)
            # The text tells 0.0 from -0.0.
            if twin and (twin.attrs is node.attrs or repr(twin.attrs) == repr(node.attrs)):
                return twin
            graph = graph.parent
        return None

    def _fold(self, node: Operation) -> bool:
        if any(x.op.type != "Const" for x in node.inputs) or "constant_folding" in self.disabled:
            return False
        tensors = (*node.inputs, *node.outputs)
        if not is_plain(node.definition) or not all(x.dtype.is_numpy_compatible for x in tensors):
            return False
        most = MOST_FOLDED + sum(map(size_in_bytes, node.inputs))
        if sum(map(size_in_bytes, node.outputs)) > most:
            return False
        values = evaluate(node, [x.op.attrs["value"] for x in node.inputs])
        if values is None or sum(map(size_in_bytes, values)) > most:
            return False
        self.root._origin = node.origin
        results = [self._shared(self.root.add_constant(value)) for value in values]
        self.replace(node, results, ("constant_folding", "nodes folded"))
        return True

    # Shapes and rules

    def _infer(self, node: Operation) -> None:
        try:
            kinds = node.definition._infer(node.inputs, node.attrs)
            found = [merge_dims(y.dims, k.dims) for y, k in zip(node.outputs, kinds, strict=True)]
        except ValueError:
            return self._doom(node)
        for y, dims in zip(node.outputs, found, strict=True):
            if dims != y.dims:
                y.dims, y._known = dims, None
                self.learned.add(y)

    def _doom(self, node: Operation) -> None:
        self._doomed.update(node.outputs)
        for y in node.outputs:
            if y.dtype.is_numpy_compatible:
                y.dims = y._known = None

    def _apply_rules(self, node: Operation) -> bool:
        for rule, pattern in candidates_for(node) if self._rewrites_left > 0 else ():
            if rule.phase not in self.phases or rule.name in self.disabled:
                continue
            if rule.regroups and not (self._fast_math or node.outputs[0].dtype.is_integer):
                continue
            for found in pattern.bind_node(node, node, self._uses, {}):
                if self._apply(rule, node, found):
                    return True
        return False

    def _apply(self, rule: Rule, node: Operation, found: Bindings) -> bool:
        arguments = {**found, "node": node} if rule.takes_node else found
        inner = [each for each in found.values() if isinstance(each, Operation)]
        # A kernel that absorbs its neighbours answers for the node that it grew from.
        like = inner[-1] if inner and rule.phase == "remapping" else node
        return self.build(node, lambda: rule.function(**arguments), (rule.phase, rule.name), like)


def _checked(node: Operation, results: Any, rule: str) -> list[Tensor]:
    results = list(results) if isinstance(results, list | tuple) else [results]
    fits = len(results) == len(node.outputs) and all(
        isinstance(new, Tensor)
        and getattr(new, "op", None) is not node
        and new.dtype is old.dtype
        and are_compatible(new.dims, old.dims)
        for old, new in zip(node.outputs, results, strict=True)
    )
    if not fits:
        raise InternalError(
            f"The rewrite {rule} gave {results} for {node.label}, which gives {node.outputs}.\n"
            f"wf.config.optimizer.set_experimental_options({{{rule!r}: False}}) turns it off."
        )
    return results
