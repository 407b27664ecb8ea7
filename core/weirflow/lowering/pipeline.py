"""From a function graph to something that runs: specialise, optimise, and lay out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from weirflow.frontend.graphs import Graph
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import graph as ir
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.lowering.settings import Settings, current_settings
from weirflow.lowering.specialise import State, specialise


class Executable(Protocol):
    def __call__(self, inputs: Sequence[Tensor], timeout: float = 0) -> list[Tensor]: ...


def has_primitives(graph: ir.Graph) -> bool:
    return any(node.type in PRIMITIVES for node in graph.nodes)


def prepare_graph(
    source: ir.Graph,
    outputs: Sequence[SymbolicTensor],
    kinds: Sequence[Kind] | None,
    state: State,
    settings: Settings,
) -> Graph:
    """The graph that an executor gets. `kinds` may say more of the inputs than the graph does."""
    kinds = [x._kind for x in source.inputs] if kinds is None else kinds
    if settings.checks_numerics:
        from weirflow.inspection.numerics import SpecialiseChecked

        return specialise(source, outputs, kinds, state, SpecialiseChecked)
    graph = specialise(source, outputs, kinds, state)
    if settings.optimize and not has_primitives(graph):
        from weirflow.passes.pipeline import optimise

        optimise(graph, settings.options)
    return graph


def compile_function(
    source: ir.Graph,
    outputs: Sequence[SymbolicTensor],
    kinds: Sequence[Kind] | None = None,
    state: State | None = None,
) -> Executable:
    settings = current_settings()
    graph = prepare_graph(source, outputs, kinds, state or State(), settings)
    if settings.probes:
        settings.probes.graph = graph
    if settings.executor == "frames" or has_primitives(graph):
        from weirflow.lowering.frame_layout import FrameExecutor
        from weirflow.lowering.five_primitives import lower_control_flow

        return FrameExecutor(lower_control_flow(graph))
    from weirflow.lowering.tiers import make_plan

    return make_plan(graph, settings.executor)
