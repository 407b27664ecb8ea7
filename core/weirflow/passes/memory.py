"""How much memory a graph's intermediate values take, and two ways to make it less."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Callable, Sequence

from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.walks import live_nodes
from weirflow.passes.facts import cannot_fail, size_in_bytes
from weirflow.passes.updates import updated_by

_GIVEN = ("Const", "Placeholder")
_WORTH_REORDERING = 0.8  # The user's order has its locality, so another must be clearly better.
_LONGEST_RECIPE = 8
_MOST_RECOMPUTED = 500  # Each takes a walk over the graph.


def peak_bytes(graph: Graph) -> int:
    """The most that is held at once, besides inputs, constants, and the items of lists."""
    return max(_profile(graph, graph.nodes), default=0)


def _profile(graph: Graph, nodes: Sequence[Operation]) -> list[int]:
    """The bytes held while each node runs, if values are freed and overwritten at last use."""
    owner: dict[SymbolicTensor, SymbolicTensor] = {}  # Of a view's memory.
    last_use: dict[SymbolicTensor, Operation | None] = {}
    for node in nodes:
        last_use.update({owner.get(x, x): node for x in node.inputs})
        if node.definition.traits.view:
            owner[node.outputs[0]] = owner.get(node.inputs[0], node.inputs[0])
    last_use.update({owner.get(y, y): None for y in graph.outputs})
    held: dict[SymbolicTensor, int] = {}
    total, profile = 0, []
    for node in nodes:
        made = {y: size_in_bytes(y) for y in node.outputs if y not in owner}
        made = {} if node.type in _GIVEN else made
        sources = {owner.get(x, x): x for x in node.inputs}
        dying = {x: held.pop(x) for x in sources if x in held and last_use[x] is node}
        target = updated_by(node)
        offered = collections.Counter(
            size
            for x, size in dying.items()
            if node.definition.traits.elementwise or node.subgraphs or sources[x] is target
        )
        reused = offered & collections.Counter(made.values())
        total += sum(made.values())
        inside = max(map(peak_bytes, node.subgraphs), default=0)
        inside = max(0, inside - sum(made.values())) if node.type == "If" else inside
        profile.append(total - sum(reused.elements()) + inside)
        held |= {y: size for y, size in made.items() if y in last_use}
        total -= sum(dying.values()) + sum(size for y, size in made.items() if y not in last_use)
    return profile


def order_for_peak(graph: Graph, report: collections.Counter[tuple[str, str]]) -> None:
    """Compute each value just before it is needed, if that holds much less at once.

    Effects, and the nodes that can fail, keep their order.
    """
    fixed = [node for node in graph.nodes if node.type == "Placeholder" or not cannot_fail(node)]
    ordered: dict[Operation, None] = {}
    entered: set[Operation] = set()
    pending = [*fixed, *[y.op for y in graph.outputs], *graph.nodes][::-1]
    while pending:
        if (node := pending[-1]) in entered or node.graph is not graph:
            pending.pop()
            if node.graph is graph:
                ordered.setdefault(node)
        else:
            entered.add(node)
            pending += [*[x.op for x in node.inputs], *node.control_inputs][::-1]
    if max(_profile(graph, list(ordered)), default=0) < _WORTH_REORDERING * peak_bytes(graph):
        graph.nodes = list(ordered)
        report["memory", "graphs reordered"] += 1


def recompute_to_fit(
    graph: Graph, budget: int, report: collections.Counter[tuple[str, str]]
) -> None:
    """While the peak is over budget, drop a cheap value that only waits there, and make it
    again when it is next needed."""
    for _ in range(_MOST_RECOMPUTED):
        profile = _profile(graph, graph.nodes)
        if max(profile, default=0) <= budget:
            return
        if (choice := _idle_value(graph, profile.index(max(profile)))) is None:
            return
        _recompute(graph, *choice)
        report["memory", "values recomputed"] += 1


def _is_cheap(node: Operation) -> bool:
    traits = node.definition.traits
    is_light = traits.elementwise or traits.rearranges
    return bool(is_light) and not node.control_inputs and cannot_fail(node)


def _idle_value(graph: Graph, peak: int) -> tuple[SymbolicTensor, list[Operation], int] | None:
    """The best value to drop at that position, the nodes that make it again, and where."""
    uses: dict[SymbolicTensor, list[int]] = collections.defaultdict(list)
    for position, node in enumerate(graph.nodes):
        for x in node.inputs:
            uses[x].append(position)
    for y in graph.outputs:
        uses[y].append(len(graph.nodes))
    best, choice = (0, 0), None
    for y in [y for node in graph.nodes[:peak] for y in node.outputs]:
        later = uses[y][bisect.bisect_left(uses[y], peak) :]
        if not later or later[0] == peak or later[-1] == len(graph.nodes):
            continue
        if y.op.definition.traits.view or not _is_cheap(y.op):
            continue
        if not any(graph.nodes[position].subgraphs for position in later):
            recipe, cost = _recipe(y, lambda x: uses[x][-1] >= later[0])
            if cost < size_in_bytes(y) and (score := (size_in_bytes(y) - cost, later[0])) > best:
                best, choice = score, (y, recipe, later[0])
    return choice


def _recipe(
    y: SymbolicTensor, stays: Callable[[SymbolicTensor], bool]
) -> tuple[list[Operation], int]:
    """A few cheap nodes that end in `y`, and the bytes that must be kept longer for them."""
    recipe, kept = [y.op], set()
    for node in recipe:
        for x in node.inputs:
            if x.graph is not y.graph or x.op.type in _GIVEN or x.op in recipe or stays(x):
                continue
            if len(recipe) < _LONGEST_RECIPE and _is_cheap(x.op):
                recipe.append(x.op)
            else:
                kept.add(x)
    return recipe, sum(map(size_in_bytes, kept))


def _recompute(graph: Graph, y: SymbolicTensor, recipe: list[Operation], position: int) -> None:
    again: dict[SymbolicTensor, SymbolicTensor] = {}
    copies = []
    for node in [node for node in graph.nodes if node in recipe]:
        inputs = [again.get(x, x) for x in node.inputs]
        copy = Operation(graph, node.definition, inputs, node.attrs, node.name, node.origin)
        again |= {output: copy.add_output(output._kind) for output in node.outputs}
        copy.device = node.device
        copies.append(copy)
    for user in graph.nodes[position:]:
        user.inputs = [again[y] if x is y else x for x in user.inputs]
    graph.nodes[position:position] = copies
    live = set(live_nodes(graph, [*graph.outputs, *graph.inputs]))
    graph.nodes = [node for node in graph.nodes if node in live]
