"""From a placed graph that spans devices to something that runs."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

from weirflow.devices import inventory
from weirflow.devices.names import Place, place_of
from weirflow.devices.tasks import task_count, task_index
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import working_in
from weirflow.ir import graph as ir
from weirflow.ir.graph import Operation
from weirflow.lowering import copies, placement
from weirflow.lowering.five_primitives import Chains, lower_control_flow
from weirflow.lowering.frame_layout import ROLES, FrameExecutor
from weirflow.lowering.partitioning import Partitions, partition
from weirflow.lowering.pipeline import Executable, has_primitives
from weirflow.lowering.regions import contract, is_on_gpu
from weirflow.lowering.settings import Settings
from weirflow.lowering.specialise import State
from weirflow.registry.catalog import ops

_SOLITARY = ("Const", "Placeholder", "_Exchange", "_Agree")


def distribute(graph: Graph, state: State, settings: Settings) -> Executable | None:
    """The executor for a specialised graph, or None if all of it lands on one device."""
    variables = copies.placed_variables(graph)  # Regions will hide the nodes that use them.
    if (parts := partitions_of(graph, state, settings)) is None:
        return None
    executor = FrameExecutor(parts.graph)
    if not parts.is_joint:
        return executor
    from weirflow.devices.joint_runs import JointExecutor

    return JointExecutor(executor, parts.transfers, parts.fingerprint, variables)


def partitions_of(graph: Graph, state: State, settings: Settings) -> Partitions | None:
    """Place, lower and cut a specialised graph. None if all of it lands on one device."""
    is_joint = placement.is_joint(graph.walk())
    if is_joint and not has_primitives(graph):
        copies.route_updates(graph)
    places = placement.place(graph, state.cpus or inventory.cpu_count(), is_joint)
    for node in graph.walk() if state.logs_placement else ():
        if node.device and node.type not in ("Const", "Placeholder"):
            print(f"{node.name}: ({node.type}): {node.device}", file=sys.stderr)
    if len(places) < 2 and not is_joint:
        return None
    if is_joint:
        _check_predicates(graph)
    if has_primitives(graph):
        contract(graph, [[node] for node in graph.nodes], settings)
    elif settings.executor != "frames" or any(map(is_on_gpu, graph.walk())):
        _make_plans(graph, Chains(graph), settings)
    flat = lower_control_flow(graph)
    return partition(flat, task_count(), task_index()) if is_joint else partition(flat)


def describe(parts: Partitions) -> dict[str, list[str]]:
    """For `explain`: what runs on each device of this process, and what crosses."""
    work: dict[str, list[str]] = {}
    for node in parts.graph.nodes:
        if (region := node.attrs.get("region")) is not None:
            work.setdefault(node.device, []).append(
                f"a plan of {', '.join([member.type for member in region.members])}"
            )
        elif "counts" in node.attrs:
            work.setdefault(node.device, []).append("a control loop")
        elif node.type not in ROLES:
            work.setdefault(node.device, []).append(node.type)
    return {
        "Devices": [f"{device}: {'; '.join(work[device])}" for device in sorted(work)],
        "Transfers": [f"{e.source.name} to {e.target.name}: {e.label}" for e in parts.transfers],
    }


def _check_predicates(graph: Graph) -> None:
    """Where tasks talk inside a loop or branch whose predicate each computes from its own data,
    have them compare it with the last task's. Nothing waits for that but the iteration's end."""
    for node in [node for node in graph.nodes if node.subgraphs and not node.device]:
        if not placement.is_joint(placement.nodes_within(node)):
            continue
        for inner in node.subgraphs:
            _check_predicates(inner)  # type: ignore[arg-type]
        home = node.attrs["cond"] if node.type == "While" else graph
        predicate = home.outputs[0] if node.type == "While" else node.inputs[0]
        if place_of(predicate.op.device).task is None:
            with (
                working_in(home),
                home.attributed_to(node.origin),
                home.device(Place(None, 0).name),
            ):
                theirs = ops._Exchange([predicate] * task_count(), shape=())[-1]
                home.targets.append(ops._Agree(predicate, theirs, name=node.name))


class _Stage(NamedTuple):
    """Nodes of one stage form a region. Along any edge that leaves a stage, the number of cuts
    grows, or else the set of sources does. So no path comes back."""

    cuts: int  # The most on a path to here.
    sources: frozenset[str]  # The other devices that it waits for.
    device: str
    alone: Operation | None


def _make_plans(graph: ir.Graph, chains: Chains, settings: Settings) -> None:
    """Turn each run of nodes on one device into a plan. A node never joins one that waits for
    more devices than it needs itself, so that the iterations of a pipeline still overlap."""
    stages: dict[Operation, _Stage] = {}
    groups: dict[_Stage, list[Operation]] = {}
    latest: dict[Hashable, Operation] = {}
    for node in graph.nodes:
        own = chains.of(node)
        senders = [x.op for x in node.inputs if x.op.type != "Const" and x.graph is graph]
        senders += [*node.control_inputs, *[latest[chain] for chain in own if chain in latest]]
        latest |= dict.fromkeys(own, node)
        device = place_of(node.device).name  # A GPU's nodes go with those of its host.
        is_alone = node.type in _SOLITARY or not device
        sources: set[Any] = set()
        cuts = 0
        for before in [stages[sender] for sender in senders]:
            is_cut = bool(is_alone or before.alone or before.device != device)
            cuts = max(cuts, before.cuts + is_cut)
            sources |= {before.device} - {device, ""} if is_cut else before.sources
        cuts = max(cuts, node.type not in ("Const", "Placeholder"))
        stages[node] = _Stage(cuts, frozenset(sources), device, node if is_alone else None)
        groups.setdefault(stages[node], []).append(node)
        for inner in () if node.device else node.subgraphs:
            _make_plans(inner, chains, settings)
    order = sorted(groups, key=lambda stage: (stage.cuts, len(stage.sources)))
    contract(graph, [groups[stage] for stage in order], settings)
