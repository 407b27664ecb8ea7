"""Keeps control edges pointing at nodes that remain, and drops those that say nothing new."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable

from weirflow.ir.graph import Graph, Operation, SymbolicTensor

_WIDEST_BYPASS = 4  # A no-op that gathers more edges than this saves more than it costs.


class ControlEdges:
    def __init__(
        self,
        resolve: Callable[[SymbolicTensor], SymbolicTensor],
        may_drop: bool,
        report: collections.Counter[tuple[str, str]],
    ) -> None:
        self._resolve, self._may_drop, self._report = resolve, may_drop, report
        # Some of the nodes that each one comes after. All of them would take quadratic time.
        self._follows: dict[Operation, Collection[Operation]] = {}

    def awaited(self, nodes: Iterable[Operation], graph: Graph) -> list[Operation]:
        """The nodes of the graph that now do the work of these."""
        found: list[Operation] = []
        for node in nodes:
            is_narrow = node.type == "NoOp" and len(node.control_inputs) <= _WIDEST_BYPASS
            if is_narrow and self._may_drop:
                self._report["control_edges", "no-ops bypassed"] += 1
                found += node.control_inputs
            else:
                found += [self._resolve(y).op for y in node.outputs] or [node]
        return [
            node
            for node in dict.fromkeys(found)
            if node.graph is graph and node.type not in ("Const", "Placeholder")
        ]

    def trim(self, node: Operation) -> None:
        """Update a node's control inputs. Its inputs are final."""
        if not node.control_inputs and not self._follows:
            return
        inherited = [self._follows[x.op] for x in node.inputs if x.op in self._follows]
        if not node.control_inputs:
            if inherited:
                self._follows[node] = inherited[0]
            return
        controls = self.awaited(node.control_inputs, node.graph)
        self._follows[node] = set(controls)
        # The inputs of an If or While may yet be pruned, and an effect takes no chances.
        if self._may_drop and not node.subgraphs and not node.is_stateful:
            inherited += [self._follows[each] for each in controls if each in self._follows]
            inherited = [{x.op for x in node.inputs}, *inherited[:_WIDEST_BYPASS]]
            needed = [each for each in controls if not any(each in known for known in inherited)]
            self._report["control_edges", "implied edges dropped"] += len(controls) - len(needed)
            controls = needed
        node.control_inputs = tuple(controls)
