"""A region of a graph as one node, which the scheduler runs as a plan.

A region must be convex: no path, of data, control or the order of effects, may leave it and come
back. It starts when all its inputs have come, and is live or dead as a whole.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from weirflow.devices.names import place_of
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import working_in
from weirflow.ir import graph as ir
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.lowering.pipeline import optimised
from weirflow.lowering.settings import Settings
from weirflow.lowering.tiers import make_plan
from weirflow.passes.facts import take_over
from weirflow.registry.catalog import ops
from weirflow.runtime.plan_calls import PlanKernel


class Region:
    """What a `_Plan` node runs. `graph` is a function, and `members` the nodes it was made of.
    `makers` holds the member that gave each output, and then the last member."""

    def __init__(
        self,
        graph: Graph,
        members: Sequence[Operation],
        makers: list[Operation],
        settings: Settings,
    ) -> None:
        self.graph, self.members, self.makers, self._settings = graph, members, makers, settings
        self._kernel: PlanKernel | None = None

    def kernel(self) -> PlanKernel:
        """Optimise it and lay it out. Only the process that runs it needs that done."""
        if self._kernel is None:
            graph, tier = self._finished()
            calls = [node for node in graph.walk() if node.type not in ("Const", "Placeholder")]
            found = [node.definition._find_kernel(node.attrs) for node in calls]
            needs_python = any(kernel and not kernel.is_native for kernel in found)
            plan = make_plan(graph, tier)
            self._kernel = PlanKernel(plan, [y.dtype for y in graph.outputs], needs_python)
        return self._kernel

    def _finished(self) -> tuple[Graph, str]:
        """Its inputs and outputs are on the host, even if its work is on a GPU."""
        if not any(map(is_on_gpu, self.graph.walk())):
            return optimised(self.graph, self._settings), self._settings.executor
        from weirflow.lowering import gpu_runs

        graph = gpu_runs.prepared(self.graph, (), self._settings)
        gpu_runs.offload(graph, (), keeps_outputs=False)
        return graph, gpu_runs.tier_for(self._settings)


def is_on_gpu(node: Operation) -> bool:
    return "GPU" in node.device and node.type not in ("Const", "Placeholder")


def as_one_node(
    nodes: Sequence[Operation], used: Collection[SymbolicTensor | Operation], settings: Settings
) -> Operation:
    """One node for these of a specialised graph, which are in order and hold no Const.

    It takes over those of their outputs that are `used` outside, so their users need no change.
    Those of the nodes that are in `used` run even if no output needs them.
    The caller puts it into the graph, as `contract` does.
    """
    first, inside = nodes[0], set(nodes)
    taken = dict.fromkeys([x for node in nodes for x in node.inputs if x.op not in inside])
    inputs = [x for x in taken if x.op.type != "Const"]
    outputs = [y for node in nodes for y in node.outputs if y in used]
    function = Graph(_function=first.name)
    replay = Replay({x: x.op.attrs["value"] for x in taken if x.op.type == "Const"})
    replay.values |= {x: function.add_input(x._kind) for x in inputs}
    with working_in(function):
        replay.run(nodes)
        function.finish([replay.value(y) for y in outputs])
        function.targets = replay.copies_of([node for node in nodes if node in used])
    op = ops._StatefulPlan if function.is_stateful else ops._Plan
    controls = dict.fromkeys([c for node in nodes for c in node.control_inputs if c not in inside])
    attrs = {"region": Region(function, nodes, [*[y.op for y in outputs], nodes[-1]], settings)}
    whole = Operation(first.graph, op, inputs, attrs, first.name, first.origin, tuple(controls))
    whole.device = place_of(first.device).name
    take_over(whole, outputs)
    return whole


def _is_whole(node: Operation, whole_loops: bool) -> bool:
    return bool(node.subgraphs) and (whole_loops or bool(node.device))


def contract(
    graph: ir.Graph,
    groups: Sequence[Sequence[Operation]],
    settings: Settings,
    whole_loops: bool = False,
) -> None:
    """Rebuild the graph from groups of all its nodes, listed so that each follows those it needs.

    A group of several nodes becomes one. So does a lone If or While that has a device, or
    any with `whole_loops`, and a lone node on a GPU.
    """
    group_of = {node: number for number, group in enumerate(groups) for node in group}
    used: set[SymbolicTensor | Operation] = {*graph.outputs, *graph.targets}
    for node in graph.nodes:
        used.update([x for x in node.inputs if group_of.get(x.op) != group_of[node]])
        used.update(node.control_inputs)
    graph.nodes = [
        as_one_node(group, used, settings)
        if len(group) > 1 or is_on_gpu(group[0]) or _is_whole(group[0], whole_loops)
        else group[0]
        for group in groups
    ]
    graph.targets = [graph.nodes[group_of[node]] for node in graph.targets]
    for node in graph.nodes:
        node.control_inputs = [graph.nodes[group_of[c]] for c in node.control_inputs]
