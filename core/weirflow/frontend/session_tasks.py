"""A session's runs in an MPI job, where a feed is read on the task that holds its placeholder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.devices.inventory import is_held_elsewhere
from weirflow.frontend.copying import needed_nodes
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import stand_in
from weirflow.frontend.session_runs import Runner, find_element
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.lowering.placement import is_joint, nodes_within
from weirflow.lowering.specialise import State


def runner_in_job(
    graph: Graph, fetches: Sequence[Any], feeds: Sequence[Any], state: State, is_soft: bool
) -> Runner:
    """A runner that works with the other tasks, if what is fetched needs any of them."""
    fed = [find_element(graph, key, "feed", allow_operation=False) for key in feeds]
    elements = [find_element(graph, fetch, "fetch") for fetch in fetches]
    tensors = [element for element in elements if isinstance(element, SymbolicTensor)]
    targets = [element for element in elements if isinstance(element, Operation)]
    nodes = needed_nodes(graph, fed, tensors, targets)
    used = {*tensors, *[x for node in nodes for x in node.inputs]}
    inner = [each for node in nodes for each in nodes_within(node)]
    if not is_joint([*nodes, *inner, *[x.op for x in fed if x in used]]):
        return Runner(graph, fetches, feeds, state, is_soft)
    from weirflow.devices.joint_runs import preparing

    unfed = [node.outputs[0] for node in nodes if node.type == "Placeholder"]
    extra = [x for x in unfed if is_held_elsewhere(x.device)]
    with preparing():
        return _JointRunner(graph, fetches, [*feeds, *extra], state, is_soft)


class _JointRunner(Runner):
    """Placeholders that other tasks hold get stand-ins, whether they are fed here or not."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stand_ins = {
            index: np.asarray(stand_in(x._kind))
            for index, x in enumerate(self._feeds)
            if is_held_elsewhere(x.device)
        }

    def __call__(self, given: Sequence[Any], timeout: float) -> list[Any]:
        from weirflow.devices.joint_runs import preparing

        values = dict(enumerate(given)) | self._stand_ins
        with preparing():
            return super().__call__([values[index] for index in range(len(values))], timeout)
