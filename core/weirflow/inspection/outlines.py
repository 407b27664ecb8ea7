"""A graph as the tree of items that the page draws.

An item is a node, or a box of items: an If or While, one of its graphs, a name scope, or a stretch
of consecutive nodes. No box holds more than `WIDEST` items, so each is quick to lay out.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from weirflow.frontend.variables import variable_of
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.passes.facts import own_inputs
from weirflow.passes.text import attribute_texts, constant_text, type_text

WIDEST = 50
_DEEPEST_SCOPES = 12
_LONGEST_TEXT = 400
_LONGEST_END = 16  # Two of them fit in a label.

Item: TypeAlias = dict[str, Any]  # `page/model.js` lists the fields.
Times: TypeAlias = Mapping[tuple[str, str], tuple[int, int]]  # Calls and ns, by name and op.


def outline(graph: Graph, times: Times) -> list[Item]:
    """The items, which refer to each other by position. The first holds the whole graph."""
    return _Outliner(graph, times).items


class _Outliner:
    def __init__(self, graph: Graph, times: Times) -> None:
        self._times = times
        self.items: list[Item] = []
        nodes = list(graph.walk())
        graphs = [graph, *[inner for node in nodes for inner in node.subgraphs]]
        used = {x.op for node in nodes for x in node.inputs}
        used |= {y.op for each in graphs for y in each.outputs}
        ordered = {c for node in nodes if node.control_inputs for c in (node, *node.control_inputs)}
        # Constants are written where they are used, and not drawn, unless a session may yet fetch
        # one that has no use. Nor are the loop variables that a condition ignores.
        constants = {node for node in nodes if node.type == "Const" and not _is_variable(node)}
        self._hidden = (constants if graph.outputs else constants & used) - ordered
        tests = [node.attrs["cond"] for node in nodes if node.type == "While"]
        self._hidden |= {x.op for test in tests for x in test.inputs} - used
        self._add(kind="graph", title="")
        self._numbers = {node: self._add() for node in nodes if node not in self._hidden}
        self._end_names = {n: _as_ends(node.name) for node, n in self._numbers.items()}
        self.items[0]["children"] = self._contents(graph)
        for node, number in self._numbers.items():
            self.items[number].update(self._describe(node))

    def _add(self, **fields: Any) -> int:
        self.items.append(fields)
        return len(self.items) - 1

    def _inputs(self, tensors: Sequence[SymbolicTensor]) -> list[Any]:
        """For each, the node and which of its outputs; or a constant's text and name."""
        return [
            [constant_text(x), x.op.name]
            if x.op in self._hidden
            else [self._numbers[x.op], x.value_index]
            for x in tensors
        ]

    def _describe(self, node: Operation) -> Item:
        kind = {"Placeholder": "input", "Const": "constant"}.get(node.type, "op")
        attributes = [] if node.subgraphs or kind != "op" else attribute_texts(node)
        item = {
            "kind": "control" if node.subgraphs else kind,
            "title": node.type,
            "name": node.name,
            "inputs": self._inputs(own_inputs(node)),
            "controls": [self._numbers[c] for c in node.control_inputs if c in self._numbers],
            "outputs": [type_text(y) for y in node.outputs],
            "attributes": [text[:_LONGEST_TEXT] for text in attributes],
            "device": node.device,
            "line": str(node.origin or ""),
            "time": self._times.get((node.name, node.type)),
            "children": [
                self._add(kind="graph", title=title, children=self._contents(inner))
                for title, inner in zip(_titles(node), node.subgraphs, strict=True)
            ],
        }
        if _is_variable(node):
            variable = variable_of(node.outputs[0])
            item |= {"title": "Variable", "name": node.name if variable is None else variable.name}
            item["outputs"] = [type_text(node.outputs[0]._element or node.outputs[0])]
        elif kind == "constant":
            item["attributes"] = [constant_text(node.outputs[0])]
        return {field: value for field, value in item.items() if value}

    def _contents(self, graph: Graph) -> list[int]:
        nodes = [node for node in graph.nodes if node not in self._hidden]
        children = self._grouped(nodes, 0, _DEEPEST_SCOPES)
        if graph.outputs:
            inputs = self._inputs(graph.outputs)
            children.append(self._add(kind="output", title="return", inputs=inputs))
        return children

    def _grouped(self, nodes: list[Operation], level: int, levels_left: int) -> list[int]:
        """Items for nodes whose names agree in their first `level` parts."""
        if len(nodes) <= WIDEST or not levels_left:
            return self._in_stretches([self._numbers[node] for node in nodes])
        scopes: dict[Any, list[Operation]] = collections.defaultdict(list)
        for node in nodes:
            *path, _ = node.name.split("/", level + 1)
            scopes["/".join(path) if len(path) > level else node].append(node)
        if len(scopes) == 1:
            return self._grouped(nodes, level + 1, levels_left - 1)
        children = []
        for scope, members in scopes.items():
            inside = self._grouped(members, level + 1, levels_left - 1)
            if len(members) > 2:
                inside = [self._add(kind="group", title=f"{scope}/", children=inside)]
                self._end_names[inside[0]] = _as_ends(f"{scope}/")
            children += inside
        return self._in_stretches(children)

    def _in_stretches(self, children: list[int]) -> list[int]:
        while len(children) > WIDEST:
            count = -(-len(children) // WIDEST)
            ends = [len(children) * part // count for part in range(count + 1)]
            children = [self._add_stretch(children[a:b]) for a, b in itertools.pairwise(ends)]
        return children

    def _add_stretch(self, children: list[int]) -> int:
        """A box that is named after its first and last items."""
        first, last = self._end_names[children[0]][0], self._end_names[children[-1]][1]
        number = self._add(kind="group", title=f"{first} … {last}", children=children)
        self._end_names[number] = first, last
        return number


def _as_ends(name: str) -> tuple[str, str]:
    short = name if len(name) <= _LONGEST_END else f"…{name[1 - _LONGEST_END :]}"
    return short, short


def _is_variable(node: Operation) -> bool:
    return node.type == "Const" and node.outputs[0].dtype is dtypes.resource


def _titles(node: Operation) -> list[str]:
    if node.type == "While":
        return ["condition", "body"]
    if node.type == "If" and node.inputs[0].dtype.is_bool:
        return ["if false", "if true"]
    return [f"case {number}" for number in range(len(node.subgraphs))]
