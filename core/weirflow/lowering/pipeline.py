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

_FIRST_DEVICE = ("", "/device:CPU:0", "/device:CPU:*")


class Executable(Protocol):
    def __call__(self, inputs: Sequence[Tensor], timeout: float = 0) -> list[Tensor]: ...


def has_primitives(graph: ir.Graph) -> bool:
    return any(node.type in PRIMITIVES for node in graph.nodes)


def _is_one_kernel(graph: ir.Graph) -> bool:
    """Whether it is one built-in element-wise op, which does not repay loading the optimiser."""
    work = [node for node in graph.nodes if node.type not in ("Const", "Placeholder")]
    return len(work) <= 1 and all(
        node.definition.package == "weirflow_ops" and node.definition.traits.elementwise
        for node in work
    )


def optimised(graph: Graph, settings: Settings) -> Graph:
    """A specialised graph on one device, improved in place if the settings allow it."""
    is_allowed = settings.optimize and not settings.checks_numerics
    if is_allowed and not has_primitives(graph) and not _is_one_kernel(graph):
        from weirflow.passes.pipeline import optimise

        optimise(graph, settings.options)
    return graph


def may_span_devices(graph: ir.Graph) -> bool:
    """Whether a graph names any device but the first, or talks to other tasks."""
    return any(n.device not in _FIRST_DEVICE or n.type == "_Exchange" for n in graph.walk())


def device_of_constant(node: ir.Operation) -> str:
    """Where a Const's tensor is, or the variable whose handle it is."""
    value = node.attrs["value"]
    variable = value._owner and value._owner()
    return value.device if value._remote is not None else getattr(variable, "_device", node.device)


def may_use_gpus(graph: ir.Graph, state: State) -> bool:
    """Whether a graph names a GPU, or takes something that one holds."""
    names = (device_of_constant(n) if n.type == "Const" else n.device for n in graph.walk())
    has_input = any(gpu is not None for gpu in state.input_gpus)
    return not state.hides_gpus and (has_input or any("GPU" in name for name in names))


def specialised(
    source: ir.Graph,
    outputs: Sequence[SymbolicTensor],
    kinds: Sequence[Kind] | None,
    state: State,
    settings: Settings,
) -> Graph:
    """The compiler's own copy of a graph. `kinds` may say more of the inputs than that does."""
    if settings.checks_numerics:
        from weirflow.inspection.numerics import SpecialiseChecked

        return specialise(source, outputs, kinds, state, SpecialiseChecked)
    return specialise(source, outputs, kinds, state)


def prepare_graph(
    source: ir.Graph,
    outputs: Sequence[SymbolicTensor],
    kinds: Sequence[Kind] | None,
    state: State,
    settings: Settings,
) -> Graph:
    """The graph that an executor gets, if all of it is on one device."""
    return optimised(specialised(source, outputs, kinds, state, settings), settings)


def distributed(graph: Graph, state: State, settings: Settings) -> Executable | None:
    """The executor for a specialised graph, if it spans CPUs or tasks."""
    if not (may_span_devices(graph) or state.logs_placement):
        return None
    from weirflow.lowering.distribution import distribute

    return distribute(graph, state, settings)


def executor_for(graph: Graph, tier: str) -> Executable:
    """The frame executor or a plan, for a finished graph that the host runs as one device."""
    if tier == "frames" or has_primitives(graph):
        from weirflow.lowering.five_primitives import lower_control_flow
        from weirflow.lowering.frame_layout import FrameExecutor

        return FrameExecutor(lower_control_flow(graph))
    from weirflow.lowering.tiers import make_plan

    return make_plan(graph, tier)


def compile_function(
    source: ir.Graph,
    outputs: Sequence[SymbolicTensor],
    kinds: Sequence[Kind] | None = None,
    state: State | None = None,
) -> Executable:
    settings, state = current_settings(), state or State()
    if kinds and may_span_devices(source):
        from weirflow.lowering.placement import is_joint

        kinds = None if is_joint(source.walk()) else kinds  # No task knows the others' shapes.
    graph = specialised(source, outputs, kinds, state, settings)
    if may_use_gpus(graph, state):
        from weirflow.lowering.gpu_runs import compile_for_gpus

        if (executable := compile_for_gpus(graph, state, settings)) is not None:
            return executable
    if (executable := distributed(graph, state, settings)) is not None:
        return executable
    graph = optimised(graph, settings)
    if settings.probes:
        settings.probes.graph = graph
    plan = executor_for(graph, settings.executor)
    is_plan = settings.executor != "frames" and not has_primitives(graph)
    if settings.probes or not is_plan or sum(node.type == "While" for node in graph.nodes) < 2:
        return plan
    from weirflow.lowering.side_by_side import SideBySide, has_independent_loops

    if not has_independent_loops(graph):
        return plan
    return SideBySide(
        plan, lambda: prepare_graph(source, outputs, kinds, state, settings), settings
    )
