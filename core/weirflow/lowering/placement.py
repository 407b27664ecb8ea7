"""Gives every node a device, by writing it into `node.device`.

- A node is on the device that it asked for, and an op on a variable is with that variable.
- A loop or branch whose nodes ask for at most one device is on it as a whole. Any other has no
  device: each device that holds part of it follows the predicate for itself.
- Any other node goes where its largest input is, or else to its first user.
- Under MPI a node that names no task has none: each task runs it on its own data. The exception
  is a node whose inputs all come from one task, which is run there, once.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from weirflow.devices import inventory
from weirflow.devices.names import Place, gpu_of, merge, place_of
from weirflow.devices.tasks import task_count
from weirflow.ir import dtypes
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.walks import has_effect

_ANYWHERE = Place()
_GIVEN = ("Const", "Placeholder")  # Every device of a process can see these.
_CARRIERS = ("Identity", "Enter", "Switch")


def _working(graph: Graph) -> list[Operation]:
    return [node for node in graph.nodes if node.type not in _GIVEN]


def nodes_within(holder: Operation) -> Iterator[Operation]:
    """The nodes of an If or While that do work, however deep."""
    return (node for graph in holder.subgraphs for node in graph.walk() if node.type not in _GIVEN)


def _size(tensor: SymbolicTensor) -> float:
    if tensor.dims is None or tensor.dtype is dtypes.variant:
        return math.inf
    return math.prod([1000 if size is None else size for size in tensor.dims])


class _Placer:
    def __init__(self, cpus: int, is_joint: bool) -> None:
        self._cpus, self._is_joint = cpus, is_joint
        self.places: dict[Operation, Place] = {}  # Lacks those that are undecided.
        self._spanning: set[Operation] = set()

    def _existing(self, name: str) -> Place | None:
        """What exists of a request. The rest was refused earlier, unless placement is soft."""
        task, cpu = place_of(name)
        task = task if task is not None and inventory.has_task(task) else None
        cpu = cpu if cpu is not None and cpu < self._cpus else None
        return None if task is None and cpu is None else self._complete(Place(task, cpu))

    def _complete(self, place: Place) -> Place:
        return place.seen_from(Place(None if self._is_joint else 0, 0))

    def grant(self, node: Operation) -> None:
        """Place the node, if it or its variable asks for a device."""
        place = self._existing(node.device)
        handle = next((x for x in node.inputs if x.dtype is dtypes.resource), None)
        if handle is not None and node.is_stateful:
            place = self._with_variable(node, handle, place)
        elif node.type == "_Exchange" or any(y.dtype is dtypes.resource for y in node.outputs):
            place = self._on_every_task(place)
        if place is not None:
            self.places[node] = place

    def _on_every_task(self, place: Place | None) -> Place | None:
        return Place(None, place.cpu if place else 0) if self._is_joint else place

    def _with_variable(
        self, node: Operation, handle: SymbolicTensor, asked: Place | None
    ) -> Place | None:
        while handle.op.type in _CARRIERS:
            handle = handle.op.inputs[0]
        if handle.op.type == "Const":
            if (home := self._existing(handle.op.device)) is not None:  # A session's variable.
                return home
            owner = handle.op.attrs["value"]._owner
            asked = self._existing(getattr(owner and owner(), "_device", "")) or asked
        # Each process can read its own copy of any other variable, so all must be updated.
        return self._on_every_task(asked) if has_effect(node) else asked

    def gather_frames(self, graph: Graph) -> None:
        """Put the loops that are written in primitives on one device, as their form is unknown."""
        depths: dict[Operation, int] = {}
        inside = []
        for node in _working(graph):
            senders = [*[x.op for x in node.inputs], *node.control_inputs]
            depth = max([depths.get(sender, 0) for sender in senders], default=0)
            depths[node] = depth + (node.type == "Enter") - (node.type == "Exit")
            if depth or node.type == "Enter":
                inside += [node, *nodes_within(node)]
        asked = [self.places.get(node) for node in inside]
        is_shared = any(node.type == "_Exchange" for node in inside)
        if self._is_joint and (is_shared or len({place and place.task for place in asked}) > 1):
            raise UnimplementedError(
                f"{inside[0].label} starts a loop of control-flow primitives that spans tasks.\n"
                "Put all of it on one task, or write it with wf.while_loop."
            )
        home = next(filter(None, asked), self._complete(_ANYWHERE))
        self.places |= dict.fromkeys(inside, home)

    def follow_inputs(self, graph: Graph) -> None:
        for node in _working(graph):
            if node.subgraphs:
                self._place_holder(node)
            elif node not in self.places and (place := self._near_inputs(node)) is not None:
                self.places[node] = place

    def _place_holder(self, holder: Operation) -> None:
        inner = [node for node in nodes_within(holder) if not node.subgraphs]
        asked = {self.places.get(node) for node in inner}
        if None in asked and self._is_joint and any(p and p.task is not None for p in asked):
            asked.add(_ANYWHERE)
        asked.discard(None)
        if len(asked) > 1 or any(node.type == "_Exchange" for node in inner):
            self._spanning.add(holder)
            self.places.pop(holder, None)
            for graph in holder.subgraphs:
                self.follow_inputs(graph)
        elif (home := next(iter(asked), None) or self.places.get(holder)) or (
            home := self._near_inputs(holder)
        ):
            self.places[holder] = home

    def _location(self, tensor: SymbolicTensor) -> Place | None:
        node = tensor.op
        if node.type == "Placeholder":
            return self._existing(node.device)
        if node in self._spanning and node.type == "While":
            results = node.attrs["body"].outputs[tensor.value_index :]
            return self._variable_place(node, results[0]) if results else None
        return self.places.get(node)

    def _variable_place(self, loop: Operation, result: SymbolicTensor) -> Place | None:
        """A loop variable lives where its next value is computed."""
        is_computed = result.graph is loop.attrs["body"] and result.op.type not in _GIVEN
        return self._location(result) if is_computed else None

    def _near_inputs(self, node: Operation) -> Place | None:
        found = {x: self._location(x) for x in node.inputs}
        if (largest := max(filter(found.get, found), key=_size, default=None)) is None:
            return None
        place = found[largest] or _ANYWHERE
        is_alone = all(other and other.task == place.task for other in found.values())
        return place if is_alone and not node.is_stateful else self._on_every_task(place)

    def follow_users(self, graph: Graph) -> None:
        wanted: dict[Operation, Place | None] = {}
        for node in reversed(_working(graph)):
            if node in self._spanning:
                for inner in node.subgraphs:
                    self.follow_users(inner)
                continue
            near = wanted.get(node) or self._complete(_ANYWHERE)
            place = self.places.setdefault(node, near)
            wanted |= dict.fromkeys([x.op for x in node.inputs], self._on_every_task(place))

    def write(self, graph: Graph) -> None:
        for node in _working(graph):
            if node in self._spanning:
                self._write_spanning(node)
            else:
                for each in (node, *nodes_within(node)):
                    gpu = "" if gpu_of(each.device) is None else f"/gpu:{gpu_of(each.device)}"
                    each.device = merge(self.places[node].name, gpu)

    def _write_spanning(self, holder: Operation) -> None:
        holder.device = ""
        for graph in holder.subgraphs:
            self.write(graph)
        if holder.type == "While":
            cond, body = holder.subgraphs
            places = [None, *[self._variable_place(holder, y) for y in body.outputs]]
            for place, *parameters in zip(places, cond.inputs, body.inputs, strict=True):
                for parameter in parameters:
                    parameter.op.device = (place or _ANYWHERE).name


def is_joint(nodes: Iterable[Operation]) -> bool:
    """Whether several processes run these nodes together."""
    names_task = any(n.type == "_Exchange" or place_of(n.device).task is not None for n in nodes)
    return names_task and task_count() > 1


def place(graph: Graph, cpus: int, joint: bool) -> set[Place]:
    """Place a specialised graph on tasks of `cpus` devices each, and return the places used."""
    placer = _Placer(cpus, joint)
    for node in graph.walk():
        if node.type not in _GIVEN:
            placer.grant(node)
    if any(node.type == "Enter" for node in graph.nodes):
        placer.gather_frames(graph)
    placer.follow_inputs(graph)
    placer.follow_users(graph)
    placer.write(graph)
    for x in graph.inputs:
        asked = placer._existing(x.op.device)
        x.op.device = Place(asked.task if asked and joint else None).name
    return {place_of(node.device) for node in graph.walk() if node.type not in _GIVEN}
