"""Describes a flat graph to the scheduler: each node's frame, edges and pending count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.lowering.program import describe_place
from weirflow.lowering.settings import current_settings
from weirflow.registry.binding import bind_kernel
from weirflow.runtime.frames import Role
from weirflow.runtime.scheduler import Scheduler

DEEPEST = 1000  # Frames within frames.
_CONTROL = -1
ROLES = {
    "Switch": Role.SWITCH,
    "Merge": Role.MERGE,
    "Enter": Role.ENTER,
    "Exit": Role.EXIT,
    "NextIteration": Role.NEXT_ITERATION,
    "ControlTrigger": Role.TRIGGER,
    "_Send": Role.SEND,
    "_Recv": Role.RECV,
    **dict.fromkeys(["Identity", "LoopCond", "NoOp", "Const", "Placeholder"], Role.FORWARD),
}


class MalformedFrame(InvalidArgumentError, ValueError):
    """The control-flow primitives of a graph do not fit together."""


class _Frame:
    def __init__(self, index: int, name: str, parent: _Frame | None, width: int) -> None:
        self.index, self.name, self.parent, self.width = index, name, parent, min(width, 1 << 20)
        self.depth: int = parent.depth + 1 if parent else 0
        self.enter_count = 0
        self.nodes: list[_Node] = []
        self.constants: list[_Node] = []
        self.exits: list[_Node] = []
        self.children: dict[str, _Frame] = {}

    def __str__(self) -> str:
        return f"the frame {self.name!r}" if self.parent else "no frame"


class _Node:
    """`runtime/frames.pxd` explains the fields. `fixed` has constants, feeds' indices or None."""

    def __init__(self, index: int, role: Role, source: Operation, frame: _Frame) -> None:
        self.index, self.role, self.source = index, role, source
        self.frame = self.output_frame = frame
        self.pending, self.number, self.peer = 0, -1, -1
        self.arrivals = [0, 0]
        self.child: _Frame | None = None
        self.edges: list[tuple[_Node, int, int]] = []
        self.fixed: list[Any] = []
        self.kernel: Any = None
        self.probe: Any = None


class Layout:
    def __init__(self, graph: Graph) -> None:
        self.frames = [_Frame(0, "", None, 1)]
        self.nodes: list[_Node] = []
        self.feed_count, self.fetch_count = len(graph.inputs), len(graph.outputs)
        self.key_count = 0
        self._graph = graph
        self._by_source: dict[Operation, _Node] = {}
        self._feeds = {x.op: index for index, x in enumerate(graph.inputs)}
        for source in graph.nodes:
            self._add(source)
        for source in graph.nodes:
            self._connect(source)
        for number, tensor in enumerate(graph.outputs):
            self._add_fetch(number, tensor)
        if probes := current_settings().probes:
            probes.add_to_layout(self)

    def _new_node(self, role: Role, source: Operation, frame: _Frame) -> _Node:
        node = _Node(len(self.nodes), role, source, frame)
        self.nodes.append(node)
        frame.nodes.append(node)
        return node

    def _is_immediate(self, source: Operation, tensor: SymbolicTensor) -> bool:
        """Whether this input is a constant that needs no edge, in whatever frame."""
        role = ROLES.get(source.type, Role.KERNEL)
        return tensor.op.type == "Const" and role is not Role.MERGE

    def _senders(self, source: Operation) -> list[Operation]:
        inputs = [x.op for x in source.inputs if not self._is_immediate(source, x)]
        return [*inputs, *source.control_inputs]

    def _add(self, source: Operation) -> None:
        earlier = [self._by_source[op] for op in self._senders(source) if op in self._by_source]
        frame = earlier[0].output_frame if earlier else self.frames[0]
        role = ROLES.get(source.type, Role.KERNEL)
        node = self._by_source[source] = self._new_node(role, source, frame)
        if source.type in ("_Plan", "_StatefulPlan"):
            node.kernel = source.attrs["region"].kernel()
        elif role in (Role.SEND, Role.RECV):
            node.number, node.peer = source.attrs["key"], source.attrs["peer"]
            self.key_count = max(self.key_count, node.number + 1)
        elif role is Role.KERNEL:
            node.kernel = bind_kernel(source.definition, source.attrs)
        elif role is Role.ENTER:
            node.child = node.output_frame = self._child(frame, source)
            node.child.enter_count += 1
            node.child.constants += [node] * source.attrs["is_constant"]
        elif role in (Role.EXIT, Role.NEXT_ITERATION) and frame.parent is None:
            raise MalformedFrame(f"{source.label} is in no frame. An Enter must come before it.")
        elif role is Role.EXIT and frame.parent:
            node.output_frame = frame.parent
            frame.exits.append(node)

    def _child(self, parent: _Frame, enter: Operation) -> _Frame:
        name = enter.attrs["frame_name"]
        if name not in parent.children:
            if parent.depth >= DEEPEST:
                raise MalformedFrame(f"{enter.label} nests frames more than {DEEPEST} deep.")
            frame = _Frame(len(self.frames), name, parent, enter.attrs["parallel_iterations"])
            parent.children[name] = frame
            self.frames.append(frame)
        return parent.children[name]

    def _connect(self, source: Operation) -> None:
        node = self._by_source[source]
        if source.type in ("Const", "Placeholder"):
            node.fixed = [source.attrs["value"] if source.type == "Const" else self._feeds[source]]
        for position, x in enumerate(source.inputs):
            is_immediate = self._is_immediate(source, x)
            node.fixed.append(x.op.attrs["value"] if is_immediate else None)
            if not is_immediate:
                self._edge(x.op, x.value_index, node, position)
        for control in source.control_inputs:
            self._edge(control, _CONTROL, node, 0)

    def _edge(self, source: Operation, output: int, node: _Node, position: int) -> None:
        sender = self._by_source[source]
        if sender.output_frame is not node.frame:
            raise MalformedFrame(
                f"{node.source.label} has inputs from different frames: {source.name!r} is in "
                f"{sender.output_frame}, and another is in {node.frame}. Add an Enter or an Exit."
            )
        if sender.role is Role.NEXT_ITERATION and node.role is not Role.MERGE:
            raise MalformedFrame(
                f"{source.label} must lead to a Merge, not to {node.source.label}."
            )
        sender.edges.append((node, output, position))
        if node.role is not Role.MERGE or output == _CONTROL:
            node.pending += 1
            return
        enters_once = sender.role is Role.ENTER and not source.attrs["is_constant"]
        node.arrivals[0] += sender.role is not Role.NEXT_ITERATION
        node.arrivals[1] += not enters_once

    def _add_fetch(self, number: int, tensor: SymbolicTensor) -> None:
        if (frame := self._by_source[tensor.op].output_frame).parent is not None:
            raise MalformedFrame(
                f"{tensor.op.label} is inside {frame}, so it cannot be fetched. Fetch an Exit."
            )
        node = self._new_node(Role.FETCH, tensor.op, frame)
        node.number, node.fixed = number, [None]
        self._edge(tensor.op, tensor.value_index, node, 0)

    def describe(self, node: int | None, iterations: Sequence[int]) -> str:
        return describe_place(None if node is None else self.nodes[node].source, iterations)

    def stuck(self, fetch: int | None) -> Exception:
        """The error for a run that has nothing left to do, and is not finished."""
        what = "The run" if fetch is None else self._graph.outputs[fetch].op.label
        return MalformedFrame(f"{what} cannot finish: a frame waits for an input that never comes.")


class FrameExecutor:
    """A function from a list of eager tensors to a list of them, for any number of threads."""

    def __init__(self, graph: Graph) -> None:
        self._layout = Layout(graph)
        self.idle: list[Scheduler] = []

    def __call__(
        self, inputs: Sequence[Tensor], timeout: float = 0, transport: Any = None
    ) -> list[Tensor]:
        try:
            scheduler = self.idle.pop()
        except IndexError:
            scheduler = Scheduler(self._layout)
        try:
            return scheduler(inputs, timeout, transport)
        finally:
            self.idle.append(scheduler)
