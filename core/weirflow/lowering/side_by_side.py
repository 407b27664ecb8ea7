"""Runs loops that do not depend on one another at the same time.

A plan runs one thing after another, and leaves the other cores to its kernels. Where it has
independent loops and proves slow, each loop becomes a plan of its own, for the scheduler to run.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from weirflow.frontend.graphs import Graph
from weirflow.ir.graph import Operation
from weirflow.ir.tensor import Tensor
from weirflow.lowering.pipeline import Executable
from weirflow.lowering.settings import Settings
from weirflow.runtime import pool

_SLOW = 500e-6  # Seconds. A shorter run would gain little more than the scheduler costs.
_SLOW_RUNS = 2


def _loops_before(graph: Graph) -> dict[Operation, int]:
    """For each node, a bit for each loop that it is, or must wait for."""
    bits: dict[Operation, int] = {}
    effects = count = 0
    for node in graph.nodes:
        bits[node] = effects if node.is_stateful else 0
        for sender in (*[x.op for x in node.inputs], *node.control_inputs):
            bits[node] |= bits[sender]
        if node.type == "While":
            bits[node] |= 1 << count
            count += 1
        if node.is_stateful:
            effects = bits[node]
    return bits


def has_independent_loops(graph: Graph) -> bool:
    """Whether some loop need not wait for the one before.

    This is asked of every graph with two loops, for which `_loops_before` takes quadratic memory.
    """
    latest: dict[Operation, int] = {}  # The number of the last loop that a node is, or waits for.
    effects = count = 0
    for node in graph.nodes:
        senders = *[x.op for x in node.inputs], *node.control_inputs
        latest[node] = max([effects * node.is_stateful, *[latest[each] for each in senders]])
        if node.type == "While":
            if latest[node] != count:
                return True
            latest[node] = count = count + 1
        if node.is_stateful:
            effects = latest[node]
    return False


def scheduled(graph: Graph, settings: Settings) -> Executable:
    """Each loop as one node. Other nodes that wait for the same loops are one too, which is convex:
    a path that left them would pass a further loop, and could not come back."""
    from weirflow.lowering.five_primitives import lower_control_flow
    from weirflow.lowering.frame_layout import FrameExecutor
    from weirflow.lowering.regions import contract

    sources: list[list[Operation]] = []
    groups: dict[tuple[int, bool], list[Operation]] = {}
    for node, bits in _loops_before(graph).items():
        if node.type in ("Const", "Placeholder"):
            sources.append([node])
        else:
            groups.setdefault((bits, node.type != "While"), []).append(node)
    ordered = [*sources, *[groups[key] for key in sorted(groups)]]
    # The graph is optimised already, and must give the same bits as its plan did.
    contract(graph, ordered, settings._replace(optimize=False), whole_loops=True)
    return FrameExecutor(lower_control_flow(graph))


class SideBySide:
    """The plan, until it has been slow a few times. `prepare` gives a fresh copy of its graph."""

    def __init__(self, plan: Executable, prepare: Callable[[], Graph], settings: Settings) -> None:
        self._plan, self._prepare, self._settings = plan, prepare, settings
        self._slow_runs = 0
        self.scheduled: Executable | None = None

    def __call__(self, inputs: Sequence[Tensor], timeout: float = 0) -> list[Tensor]:
        if pool.get_threads() < 2:
            return self._plan(inputs, timeout)
        if self._slow_runs >= _SLOW_RUNS:
            self.scheduled = self.scheduled or scheduled(self._prepare(), self._settings)
            return self.scheduled(inputs, timeout)
        began = time.perf_counter()
        results = self._plan(inputs, timeout)
        self._slow_runs += time.perf_counter() - began > _SLOW
        return results
