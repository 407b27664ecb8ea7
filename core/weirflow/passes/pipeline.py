"""The optimiser's passes, in order."""

from __future__ import annotations

import collections

from weirflow.frontend.graphs import Graph
from weirflow.passes.fusion import fuse
from weirflow.passes.options import PHASES, Options
from weirflow.passes.patterns import candidates_for
from weirflow.passes.pruning import prune
from weirflow.passes.rewriter import Report, Rewriter
from weirflow.passes.rules import algebra, layout, shapes  # noqa: F401 (They register rules.)
from weirflow.registry import catalog


def optimise(graph: Graph, options: Options) -> Report:
    """Improve, in place, a graph that `specialise` has made. It must have no v1 control flow."""
    report: Report = collections.Counter()
    catalog.load_rewrites({node.type for node in graph.walk()})
    _rewrite(graph, options, [phase for phase in PHASES if phase != "remapping"], report)
    # Only now is it known which values have one user.
    if "remapping" not in options.disabled and any(
        rule.phase == "remapping" for node in graph.walk() for rule, _ in candidates_for(node)
    ):
        _rewrite(graph, options, ["remapping"], report)
    if "elementwise_fusion" not in options.disabled:
        fuse(graph, report)
        prune(graph, report, False)
    return report


def _rewrite(graph: Graph, options: Options, phases: list[str], report: Report) -> None:
    Rewriter(graph, options, phases, report).run()
    prune(graph, report, "pruning" not in options.disabled)
