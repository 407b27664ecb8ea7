"""Lowers If and While to Switch, Merge, Enter, Exit and NextIteration, in one flat graph.

A node in a branch or body must be dead whenever that is not to run. One that has no input to
tell it so hangs on the region's pivot by a control edge. Constants need no Enter or Switch, since
the executor shows them to every frame.

Program order becomes control edges: one chain for each variable, and one for all other effects.
A Python callback joins every chain. A loop carries a token round for each chain that it touches.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from weirflow.frontend.apply import bind
from weirflow.frontend.graphs import Graph
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import dtypes
from weirflow.ir import graph as ir
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.specs import Kind
from weirflow.ir.walks import live_nodes
from weirflow.registry.catalog import ops
from weirflow.runtime.values import from_numpy

_FLAG, _INDEX = Kind(dtypes.bool_, ()), Kind(dtypes.int32, ())


class Chains:
    """Which chains of effects each node is on."""

    def __init__(self, graph: ir.Graph) -> None:
        handles = [x for node in graph.nodes for leaf in _leaves(node) for x in _handles(leaf)]
        self._may_alias = any(x.op.type != "Const" for x in handles)
        self._all = list(dict.fromkeys(["io", *map(self._of_handle, handles)]))

    def _of_handle(self, handle: SymbolicTensor) -> Hashable:
        return "variables" if self._may_alias else id(handle.op.attrs["value"])

    def of(self, node: Operation) -> list[Hashable]:
        return list(dict.fromkeys([c for leaf in _leaves(node) for c in self._of_leaf(leaf)]))

    def _of_leaf(self, node: Operation) -> list[Hashable]:
        if node.type == "_Exchange":  # Keys pair these up, in whatever order they run.
            return []
        if any(attr.kind == "object" for attr in node.definition.signature.attrs.values()):
            return self._all
        return [self._of_handle(x) for x in _handles(node)] or ["io"]


def _leaves(node: Operation) -> list[Operation]:
    """The stateful nodes in a loop, a branch or a plan; or the node itself, if it is one."""
    if not node.is_stateful:
        return []
    inner = [each for graph in node.subgraphs for each in graph.nodes]
    if node.type == "_StatefulPlan":
        inner = node.attrs["region"].members
    return [leaf for each in inner for leaf in _leaves(each)] if inner else [node]


def _handles(node: Operation) -> list[SymbolicTensor]:
    return [x for x in node.inputs if x.dtype is dtypes.resource]


class _Region:
    """The function, a branch, or a loop's condition or body, as it is being flattened."""

    def __init__(self, flat: Graph, chains: Chains, pivot: Operation | None) -> None:
        self.flat, self.chains, self.pivot = flat, chains, pivot
        self.values: dict[SymbolicTensor, SymbolicTensor] = {}
        self.ungated: set[SymbolicTensor] = set()  # Live even when the pivot is dead.
        self.latest: dict[Hashable, Operation] = {}  # The last node on each chain.
        self.copies: dict[Operation, Sequence[Operation]] = {}
        self.origin: Any = None

    def inner(self, pivot: Operation) -> _Region:
        return _Region(self.flat, self.chains, pivot)

    def value(self, tensor: SymbolicTensor) -> SymbolicTensor:
        if tensor.op.type == "Const":
            return self.flat.take(tensor.op.attrs["value"])
        return self.values[tensor]

    def constant(self, value: Any, dtype: Any) -> SymbolicTensor:
        return self.flat.take(from_numpy(np.array(value, dtype)))

    def add(
        self,
        op: Any,
        inputs: Sequence[SymbolicTensor],
        kinds: Sequence[Kind],
        controls: Iterable[Operation] = (),
        name: str | None = None,
        **attrs: Any,
    ) -> Operation:
        """A node, hung on the pivot if it needs that."""
        controls = list(controls)
        is_gated = any(x.op.type != "Const" and x not in self.ungated for x in inputs)
        if self.pivot is not None and not is_gated and op.name != "Merge":
            controls.append(self.pivot)
        self.flat._origin = self.origin
        node = self.flat.add_node(op, inputs, attrs, name, kinds)
        node.control_inputs = tuple(dict.fromkeys(controls))
        return node

    def passed(
        self, op: Any, x: SymbolicTensor, controls: Iterable[Operation] = (), **attrs: Any
    ) -> SymbolicTensor:
        return self.add(op, [x], [x._kind], controls, T=x.dtype, **attrs).outputs[0]

    def switch(
        self, x: SymbolicTensor, predicate: SymbolicTensor, controls: Iterable[Operation] = ()
    ) -> list[SymbolicTensor]:
        return self.add(ops.Switch, [x, predicate], [x._kind] * 2, controls, T=x.dtype).outputs

    def merge(self, inputs: Sequence[SymbolicTensor], kind: Kind) -> SymbolicTensor:
        return self.add(ops.Merge, inputs, [kind, _INDEX], T=kind.dtype, N=len(inputs)).outputs[0]

    def gated(self, x: SymbolicTensor) -> SymbolicTensor:
        """The value, dead whenever this region is."""
        return self.passed(ops.Identity, x) if x.op.type == "Const" or x in self.ungated else x

    def token(self, chain: Hashable) -> SymbolicTensor:
        """A value that comes when the chain's effects so far are done."""
        after = [self.latest[chain]] if chain in self.latest else []
        return self.passed(ops.Identity, self.constant(True, bool), after)

    def run(self, graph: ir.Graph, is_ordered: bool = True) -> list[SymbolicTensor]:
        """Flatten the graph's nodes. Unless `is_ordered`, only its own edges order them."""
        merges = []
        for node in live_nodes(graph, graph.outputs):
            if node.type in ("Const", "Placeholder"):
                continue
            self.origin = node.origin
            controls = [copy for c in node.control_inputs for copy in self.copies.get(c, ())]
            if not is_ordered:
                self.latest = {}
            if node.subgraphs:
                flatten = self._loop if node.type == "While" else self._branch
                outputs, done = flatten(node, controls)
                self.copies[node] = [tensor.op for tensor in done]
            else:
                chains = self.chains.of(node)
                controls += [self.latest[chain] for chain in chains if chain in self.latest]
                known = [x for x in node.inputs if x in self.values or x.op.type == "Const"]
                kinds = [y._kind for y in node.outputs]
                inputs = list(map(self.value, known))
                copy = self.add(node.definition, inputs, kinds, controls, node.name)
                copy.attrs, outputs, self.copies[node] = node.attrs, copy.outputs, [copy]
                copy.device = node.device
                self.latest |= dict.fromkeys(chains, copy)
                merges += [(node, copy)] * (node.type == "Merge")
            self.values.update(zip(node.outputs, outputs, strict=True))
        for node, copy in merges:  # Their back edges exist only now.
            copy.inputs = list(map(self.value, node.inputs))
        self.flat.targets += [copy for node in graph.targets for copy in self.copies.get(node, ())]
        return [self.value(y) for y in graph.outputs]

    def _guards(self, selector: SymbolicTensor, count: int) -> list[tuple[SymbolicTensor, int]]:
        """For each branch, a predicate and the side of it on which the branch runs."""
        if selector.dtype.is_bool:
            return [(selector, 0), (selector, 1)]

        def test(op: Any, *inputs: SymbolicTensor) -> SymbolicTensor:
            node = self.add(op, inputs, [_FLAG])
            node.attrs = bind(op, inputs, {})[1]
            return node.outputs[0]

        number = lambda k: self.constant(k, np.int32)  # noqa: E731
        guards = [(test(ops.Equal, selector, number(k)), 1) for k in range(count - 1)]
        too_low = test(ops.Less, selector, number(0))
        too_high = test(ops.Greater, selector, number(count - 2))
        return [*guards, (test(ops.LogicalOr, too_low, too_high), 1)]

    def _branch(self, node: Operation, controls: list[Operation]) -> tuple[list[Any], list[Any]]:
        selector = self.passed(ops.Identity, self.value(node.inputs[0]), controls)
        chains, columns = self.chains.of(node), []
        guards = self._guards(selector, len(node.subgraphs))
        for branch, (predicate, side) in zip(node.subgraphs, guards, strict=True):
            pivot = self.passed(ops.Identity, self.switch(predicate, predicate)[side])
            inner = self.inner(pivot.op)
            inner.latest = dict(self.latest)
            for x in branch.captures:
                if x.op.type != "Const":
                    inner.values[x] = self.switch(self.value(x), predicate)[side]
            results = [inner.gated(y) for y in inner.run(branch)]
            columns.append([*results, *map(inner.token, chains), pivot])
        kinds = [*[y._kind for y in node.outputs], *[_FLAG] * (len(chains) + 1)]
        merged = [self.merge(*pair) for pair in zip(zip(*columns, strict=True), kinds, strict=True)]
        count = len(node.outputs)
        self.latest.update(zip(chains, [tensor.op for tensor in merged[count:]], strict=False))
        return merged[:count], merged

    def _loop(self, node: Operation, controls: list[Operation]) -> tuple[list[Any], list[Any]]:
        cond, body = node.subgraphs
        count, chains = len(body.outputs), self.chains.of(node)
        frame = {
            "frame_name": self.flat.unique_name(node.name),
            "parallel_iterations": node.attrs["parallel_iterations"],
        }
        first = [*map(self.value, node.inputs[:count]), self.constant(0, np.int64)]
        first += map(self.token, chains)
        kinds = [*[y._kind for y in node.outputs], *[_FLAG] * len(chains)]
        entered = [self.passed(ops.Enter, x, controls, is_constant=False, **frame) for x in first]
        now = [self.merge([x], kind) for x, kind in zip(entered, kinds, strict=True)]
        captures = {
            x: self.passed(ops.Enter, self.value(x), is_constant=True, **frame)
            for x in node.inputs[count:]
            if x.op.type != "Const"
        }

        def region(graph: ir.Graph, state: Sequence[SymbolicTensor], pivot: Operation) -> _Region:
            inner = self.inner(pivot)
            inner.origin, inner.ungated = node.origin, set(captures.values())
            inner.values = captures | dict(zip(graph.inputs, [state[count], *state], strict=False))
            return inner

        testing = region(cond, now, now[count].op)
        testing.latest = dict(zip(chains, [x.op for x in now[count + 1 :]], strict=True))
        going = testing.add(ops.LoopCond, testing.run(cond), [_FLAG]).outputs[0]
        tested = [*now[: count + 1], *map(testing.token, chains)]
        sides = [testing.switch(x, going) for x in tested]
        index, *tokens = [testing.passed(ops.Identity, side[1]) for side in sides[count:]]
        stepping = region(body, [*[side[1] for side in sides[:count]], index], index.op)
        stepping.latest = dict(zip(chains, [token.op for token in tokens], strict=True))
        following = stepping.run(body)
        stepping.origin = node.origin
        one = self.constant(1, np.int64)
        counter = stepping.add(
            ops.AddV2, [index, one], [index._kind], name=f"{node.name}/count", T=index.dtype
        )
        following += counter.outputs
        following += map(stepping.token, chains)
        for merged, y in zip(now, following, strict=True):
            merged.op.inputs.append(stepping.passed(ops.NextIteration, y))
            merged.op.attrs["N"] = 2
        exits = [testing.passed(ops.Exit, side[0]) for side in sides]
        now[count].op.attrs["counts"] = True
        # A variable lives where it was placed, and a chain's token where the chain ends.
        homes = [*[x.op.device for x in body.inputs[1:]], ""]
        homes += [stepping.latest[chain].device for chain in chains]
        for home, merged, side, left in zip(homes, now, sides, exits, strict=True):
            merged.op.device = side[0].op.device = left.op.device = home
        self.latest.update(zip(chains, [x.op for x in exits[count + 1 :]], strict=True))
        return exits[: count + 1], exits


def lower_control_flow(graph: ir.Graph) -> Graph:
    """The same function, with no nested graphs and with every order as an edge."""
    flat = Graph(_function="lowered")
    region = _Region(flat, Chains(graph), None)
    region.values = {x: flat.add_input(x._kind, x.op.name) for x in graph.inputs}
    for x in graph.inputs:
        region.values[x].op.device = x.op.device
    is_ordered = not any(node.type in PRIMITIVES for node in graph.nodes)
    flat.finish(region.run(graph, is_ordered))
    return flat
