"""Drops the nodes, loop variables and branch results that no output and no effect needs."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, TypeVar

from weirflow.frontend.graphs import Graph
from weirflow.ir import graph as ir
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.walks import has_effect
from weirflow.passes.facts import relink

Item = TypeVar("Item")


def prune(root: Graph, report: collections.Counter[tuple[str, str]], narrows: bool) -> None:
    """Unless it `narrows`, each If and While that stays keeps all of its outputs."""
    _sweep(root, _mark(root, narrows), report)
    root.is_stateful = root.is_stateful and any(node.is_stateful for node in root.nodes)
    root._constants.clear()  # These two would keep dropped constants alive.
    root._by_name.clear()


def _whole(nodes: Sequence[Operation]) -> list[Any]:
    """What is needed of nodes that are waited for."""
    return [*nodes, *[y for node in nodes for y in node.outputs]]


def _essentials(graph: ir.Graph) -> list[Any]:
    effects = filter(has_effect, graph.nodes) if graph.is_stateful else ()
    return [*_whole(graph.targets), *effects]


def _mark(root: ir.Graph, narrows: bool) -> set[Any]:
    """The needed nodes and tensors. A loop's output is marked if its variable is needed."""
    needed: set[Any] = set()
    pending: list[Any] = [*root.outputs, *root.inputs, *_essentials(root)]
    carried_by: dict[SymbolicTensor, SymbolicTensor] = {}  # A loop's output, by parameter.
    while pending:
        if (item := pending.pop()) in needed:
            continue
        needed.add(item)
        if type(item) is SymbolicTensor:
            node, index = item.op, item.value_index
            if item in carried_by:
                pending.append(carried_by[item])
            elif node.type == "If":
                pending += [branch.outputs[index] for branch in node.subgraphs]
            elif node.type == "While" and index < len(results := node.attrs["body"].outputs):
                pending += [node.inputs[index], results[index]]
                pending += [graph.inputs[index + 1] for graph in node.subgraphs]
            pending.append(node)  # It comes off first, so `carried_by` is ready for its body.
            continue
        if item.control_inputs:
            pending += _whole(item.control_inputs)
        if not item.subgraphs:
            pending += item.inputs
            continue
        if not narrows:
            pending += item.outputs
        for graph in item.subgraphs:
            carried_by.update(zip(graph.inputs[1:], item.outputs, strict=False))
            pending += [*graph.inputs[:1], *_essentials(graph)]
        if item.type == "While":
            pending += [item.outputs[-1], *item.attrs["cond"].outputs]
        else:
            pending.append(item.inputs[0])
    return needed


def _kept(items: Sequence[Item], keeps: Sequence[bool]) -> list[Item]:
    return [item for item, keep in zip(items, keeps, strict=False) if keep]


def _sweep(graph: ir.Graph, needed: set[Any], report: collections.Counter[tuple[str, str]]) -> None:
    graph.nodes = [node for node in graph.nodes if node in needed]
    for node in graph.nodes:
        if not node.subgraphs:
            continue
        keeps = [y in needed for y in node.outputs]
        if node.type == "While":
            own, body = _kept(node.inputs, keeps[:-1]), node.attrs["body"]
            body.outputs = _kept(body.outputs, keeps)
            node.attrs.pop("histories", None)
            report["pruning", "loop variables"] += keeps.count(False)
        else:
            own = node.inputs[:1]
            for branch in node.subgraphs:
                branch.outputs = _kept(branch.outputs, keeps)
            report["pruning", "branch results"] += keeps.count(False)
        node.outputs = _kept(node.outputs, keeps)
        for index, y in enumerate(node.outputs):
            y.value_index = index
        for inner in node.subgraphs:
            inner.inputs = _kept(inner.inputs, [True, *keeps])
            _sweep(inner, needed, report)
        relink(node, own)
