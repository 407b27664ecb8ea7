"""Cuts a flat, placed graph into a part for each device, joined by Send and Recv.

A node that has no device, or no task, is copied to each place that needs its result. The
primitives that `five_primitives` adds are such nodes. So each device that holds part of a branch
gets its own Switch and Merge, and each that holds part of a loop gets its own frame and counter:
a control loop, which needs only the predicate. Its Merge starts the device's Recvs, once in every
iteration.

A tensor crosses once for each destination, as a value or a dead token. So does a control edge.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weirflow.devices.names import Place, place_of
from weirflow.frontend.graphs import Graph
from weirflow.ir import dtypes
from weirflow.ir import graph as ir
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.origin import GradientOrigin, at
from weirflow.ir.specs import Kind
from weirflow.ir.walks import has_effect
from weirflow.registry.catalog import ops
from weirflow.runtime.values import from_numpy

_CONTROL = -1
_TOKEN = from_numpy(np.array(True))


class Edge(NamedTuple):
    """One output, or the control output, of a node's copy at `source`, as used at `target`."""

    node: Operation
    output: int
    source: Place
    target: Place

    @property
    def kind(self) -> Kind:
        return _TOKEN._kind if self.output == _CONTROL else self.node.outputs[self.output]._kind

    @property
    def label(self) -> str:
        """For messages: the node that really makes it."""
        if self.node.type == "_Exchange":
            return f"A collective{at(self.node.origin)}"
        region = self.node.attrs.get("region")
        return (region.makers[self.output] if region else self.node).label


class Partitions(NamedTuple):
    """`graph` holds the parts of this process. `transfers` lists those of all, by key.
    The `fingerprint` is the same in processes whose graphs have the same structure."""

    graph: Graph
    transfers: list[Edge]
    fingerprint: int
    is_joint: bool


def _edge(node: Operation, output: int, target: Place) -> Edge:
    source = place_of(node.device).seen_from(target)
    if node.type == "_Exchange" and output != _CONTROL:
        return Edge(node, target.task or 0, source._replace(task=output), target)
    return Edge(node, output, source, target)


def _edges_into(node: Operation, place: Place) -> Iterator[Edge]:
    yield from (_edge(x.op, x.value_index, place) for x in node.inputs)
    yield from (_edge(control, _CONTROL, place) for control in node.control_inputs)


def _counters(flat: ir.Graph) -> dict[Operation, Operation | None]:
    """For each node, the Merge that counts the iterations of the frame that its outputs are in."""
    merges = {n.inputs[0].op.attrs["frame_name"]: n for n in flat.nodes if "counts" in n.attrs}
    frames: dict[Operation, tuple[str, ...]] = {}
    for node in flat.nodes:
        senders = [*[x.op for x in node.inputs], *node.control_inputs]
        frame = max([frames.get(sender, ()) for sender in senders], key=len, default=())
        if node.type == "Enter":
            frame = (*frame, node.attrs["frame_name"])
        frames[node] = frame[:-1] if node.type == "Exit" else frame
    return {node: merges.get(frame[-1]) if frame else None for node, frame in frames.items()}


def _structure(graph: ir.Graph) -> list[tuple[str, list[tuple[int, int] | None]]]:
    """Its ops and their wiring. Constants and attributes may hold each task's own data, and the
    nodes of a gradient depend on its sizes: one row broadcasts differently from several."""
    nodes = [n for n in graph.walk() if n.type != "Const" and type(n.origin) is not GradientOrigin]
    numbers = {node: number for number, node in enumerate(nodes)}
    return [
        (
            node.type,
            [(numbers[x.op], x.value_index) if x.op in numbers else None for x in node.inputs],
        )
        for node in numbers
    ]


class _Demand:
    """Which copies of the nodes, and which transfers, the fetches and effects need."""

    def __init__(self, flat: ir.Graph, tasks: int) -> None:
        self.counters = _counters(flat)
        self.places: dict[Operation, dict[Place, None]] = {node: {} for node in flat.nodes}
        self.keys: dict[Edge, int] = {}
        self.fetches = [[self._fetch(y, t, tasks) for y in flat.outputs] for t in range(tasks)]
        self._pending: list[tuple[Operation, Place]] = []
        self._numbers: dict[Operation, int] = {}
        self._digest = hashlib.blake2b(digest_size=7)
        roots = [*flat.targets, *filter(has_effect, flat.nodes)]
        for task in range(tasks):
            for node in roots:
                self._need(node, place_of(node.device).seen_from(Place(task, 0)))
            for edge in self.fetches[task]:
                self._use(edge)
        while self._pending:
            for edge in _edges_into(*self._pending.pop()):
                self._use(edge)
        self.fingerprint = int.from_bytes(self._digest.digest())

    @staticmethod
    def _fetch(tensor: SymbolicTensor, task: int, tasks: int) -> Edge:
        place = place_of(tensor.op.device).seen_from(Place(task, 0))
        return _edge(tensor.op, tensor.value_index, Place(task, place.cpu) if tasks > 1 else place)

    def _need(self, node: Operation, place: Place) -> None:
        if place not in self.places[node]:
            self.places[node][place] = None
            self._pending.append((node, place))
            region = node.attrs.get("region")
            inner = _structure(region.graph) if region else ()
            self._digest.update(repr((node.type, inner, place)).encode())

    def _use(self, edge: Edge) -> None:
        if edge.node.type == "Const":  # Which constants are the same object is no structure.
            return
        number = self._numbers.setdefault(edge.node, len(self._numbers))
        self._digest.update(repr((number, *edge[1:], edge.kind.dtype.name)).encode())
        self._need(edge.node, edge.source)
        if edge.source == edge.target or edge in self.keys:
            return
        self.keys[edge] = len(self.keys)
        if (counter := self.counters[edge.node]) is not None:
            self._need(counter, edge.target)


class _Builder:
    def __init__(self, flat: ir.Graph, demand: _Demand, task: int | None) -> None:
        self.graph = Graph(_function="partitions")
        self._demand, self._task = demand, task
        self._feeds = {x.op: self.graph.add_input(x._kind, x.op.name).op for x in flat.inputs}
        self._copies: dict[tuple[Operation, Place], Operation] = {}
        self._received: dict[Edge, SymbolicTensor] = {}
        self._leaving: dict[tuple[Operation, Place], list[Edge]] = {}
        for edge in demand.keys:
            self._leaving.setdefault((edge.node, edge.source), []).append(edge)
        for node in flat.nodes:
            for place in filter(self._is_here, demand.places[node]):
                self._copy(node, place)
        for (node, place), copy in self._copies.items():
            if node.type == "Merge":  # Their back edges exist only now.
                copy.inputs = [self._value(_edge(x.op, x.value_index, place)) for x in node.inputs]
        self.graph.finish([self._value(edge) for edge in demand.fetches[task or 0]])

    def _is_here(self, place: Place) -> bool:
        return self._task is None or place.task == self._task

    def _copy(self, node: Operation, place: Place) -> None:
        if (copy := self._feeds.get(node)) is None:
            edges = [e for e in _edges_into(node, place) if e.node.type != "NextIteration"]
            inputs = [self._value(edge) for edge in edges if edge.output != _CONTROL]
            controls = [self._control(edge) for edge in edges if edge.output == _CONTROL]
            attrs = node.attrs
            if node.type == "Enter":
                attrs = attrs | {"frame_name": attrs["frame_name"] + place.name}
            kinds = [y._kind for y in node.outputs]
            copy = self.graph.add_node(node.definition, inputs, attrs, None, kinds)
            copy.name, copy.origin, copy.control_inputs = node.name, node.origin, controls
            copy.device = place.name
        self._copies[node, place] = copy
        for edge in self._leaving.get((node, place), ()):
            is_control = edge.output == _CONTROL
            value = _TOKEN if is_control else copy.outputs[edge.output]
            send = self._add_transfer(ops._Send, [value], edge, edge.target, [])
            send.device, send.control_inputs = place.name, [copy] * is_control

    def _add_transfer(
        self, op: object, inputs: list, edge: Edge, other: Place, kinds: list[Kind]
    ) -> Operation:
        peer = -1 if self._is_here(other) else other.task
        if peer != -1 and edge.kind.dtype is dtypes.resource:
            raise InvalidArgumentError(
                f"{edge.node.label} gives a variable's handle, which cannot leave its process.\n"
                "Read the variable, and pass its value."
            )
        attrs = {"key": self._demand.keys[edge], "peer": peer, "T": edge.kind.dtype}
        node = self.graph.add_node(op, inputs, attrs, None, kinds)
        node.name, node.origin = edge.node.name, edge.node.origin
        return node

    def _value(self, edge: Edge) -> SymbolicTensor:
        if edge.node.type == "Const":
            return self.graph.take(edge.node.attrs["value"])
        if edge.source == edge.target:
            return self._copies[edge.node, edge.source].outputs[edge.output]
        if edge not in self._received:
            recv = self._add_transfer(ops._Recv, [], edge, edge.source, [edge.kind])
            recv.device, self._received[edge] = edge.target.name, recv.outputs[0]
            if (counter := self._demand.counters[edge.node]) is not None:
                recv.control_inputs = [self._copies[counter, edge.target]]
        return self._received[edge]

    def _control(self, edge: Edge) -> Operation:
        is_cut = edge.source != edge.target
        return self._value(edge).op if is_cut else self._copies[edge.node, edge.source]


def partition(flat: ir.Graph, tasks: int = 1, task: int = 0) -> Partitions:
    """The parts that process `task` of `tasks` runs. A process that is alone runs all."""
    demand = _Demand(flat, tasks)
    graph = _Builder(flat, demand, task if tasks > 1 else None).graph
    return Partitions(graph, list(demand.keys), demand.fingerprint, tasks > 1)
