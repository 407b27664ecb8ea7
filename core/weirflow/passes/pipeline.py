"""The optimiser's passes, in order."""

from __future__ import annotations

import collections

from weirflow.frontend.graphs import Graph
from weirflow.ir.graph import SymbolicTensor
from weirflow.passes import facts
from weirflow.passes.fusion import fuse
from weirflow.passes.options import PHASES, Options
from weirflow.passes.patterns import candidates_for
from weirflow.passes.pruning import prune
from weirflow.passes.rewriter import Report, Rewriter
from weirflow.passes.rules import algebra, channels, layout, shapes  # noqa: F401 (For the rules.)
from weirflow.passes.updates import read_before_updating
from weirflow.registry import catalog


def optimise(graph: Graph, options: Options) -> Report:
    """Improve a function graph in place. It must be the caller's own, with no v1 control flow
    and nothing `saved`, as `specialise` makes it. Its effects all run, in its nodes' order."""
    report: Report = collections.Counter()
    catalog.load_rewrites({node.type for node in graph.walk()})
    doomed: set[SymbolicTensor] = set()

    def rewrite(phases: list[str]) -> None:
        Rewriter(graph, options, phases, report, doomed).run()
        prune(graph, report, "pruning" not in options.disabled)

    rewrite([phase for phase in PHASES if phase != "remapping"])
    # Only now is it known which values have one user.
    if "remapping" not in options.disabled and any(
        rule.phase == "remapping" for node in graph.walk() for rule, _ in candidates_for(node)
    ):
        rewrite(["remapping"])
    nodes = list(graph.walk())
    graphs = [graph, *[inner for node in nodes for inner in node.subgraphs]]
    has_large = any(facts.size_in_bytes(y) > facts.LARGE for node in nodes for y in node.outputs)
    saves_memory = "memory" not in options.disabled
    if saves_memory and options.memory_budget is not None:
        from weirflow.passes.memory import recompute_to_fit

        for each in graphs:
            recompute_to_fit(each, options.memory_budget, report)
    if "elementwise_fusion" not in options.disabled:
        fuse(graph, report)
    if has_large and "row_fusion" not in options.disabled:
        from weirflow.passes.rows import fuse_rows

        fuse_rows(graph, report)
    if has_large and saves_memory:
        from weirflow.passes.memory import order_for_peak

        for each in graphs:
            order_for_peak(each, report)
    for each in graphs if saves_memory else ():
        read_before_updating(each, report)
    return report
