"""Puts a profile's probes on the kernels of plans, frames and eager calls."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation
from weirflow.ir.origin import Origin
from weirflow.lowering.program import Instruction, Program, Slot
from weirflow.runtime.plan import Opcode
from weirflow.runtime.timeline import START, Probe, Timeline, now

if TYPE_CHECKING:
    from weirflow.lowering.frame_layout import Layout

MOST_EVENTS = 200_000
PLANS = ("_Plan", "_StatefulPlan")  # Their time is that of the nodes inside, which have probes too.


class Site(NamedTuple):
    """A node of one executable, or an op that one line calls eagerly."""

    probe: Probe
    op: str
    origin: Origin | None
    name: str = ""
    device: str = ""
    loops: tuple[str, ...] = ()  # The names of those around it, outermost first.
    owner: Probes | None = None


class Run(NamedTuple):
    owner: Probes
    thread: int
    start: int
    end: int


class Recording:
    """All that a profile collects. Times are in nanoseconds."""

    def __init__(self, calls_each: int) -> None:
        self.calls_each = calls_each
        self.timeline = Timeline(calls_each, MOST_EVENTS)
        self.sites: dict[int, Site] = {}  # By the probe's number.
        self.compiled: list[Probes] = []
        self.runs: list[Run] = []
        self.thread_names: dict[int, str] = {}
        self._eager: dict[Any, Probe] = {}

    def add_site(self, *fields: Any) -> Probe:
        probe = Probe(self.timeline)
        self.sites[probe.number] = Site(probe, *fields)
        return probe

    def eager_probe(self, op: str, origin: Origin | None) -> Probe:
        self.note_thread()
        key = op, origin, type(origin)
        if key not in self._eager:
            self._eager[key] = self.add_site(op, origin)
        return self._eager[key]

    def probes_for(self, source: Graph) -> Probes:
        return Probes(self, source)

    def note_thread(self) -> int:
        thread = threading.get_ident()
        self.thread_names[thread] = threading.current_thread().name
        return thread


class Probes:
    """Those of one executable. The compiler sets `graph` to the optimised form of `source`."""

    def __init__(self, recording: Recording, source: Graph) -> None:
        self._recording = recording
        self.source = self.graph = source
        self.name: str = getattr(source, "name", None) or "Session.run"
        self.run_count = 0

    def _probe(self, node: Operation, loops: Sequence[str]) -> Probe:
        fields = node.type, node.origin, node.name, node.device, tuple(loops), self
        return self._recording.add_site(*fields)

    def add_to_layout(self, layout: Layout) -> None:
        for node in layout.nodes:
            if node.kernel is not None:
                loops, frame = [], node.frame
                while frame.parent is not None:
                    loops.append(frame.name)
                    frame = frame.parent
                node.probe = self._probe(node.source, loops[::-1])

    def add_to_program(self, program: Program) -> None:
        """Put each kernel call between one that reads the clock and one that records the time."""
        started = Slot(len(program.slots), dtypes.int64, (2,), 0)
        started.offset = -(-program.arena_size // 16) * 16
        program.arena_size = started.offset + started.size
        program.slots.append(started)

        def call(kernel: Any, inputs: list[Slot], timed: Instruction) -> Instruction:
            instruction = Instruction(0, Opcode.KERNEL, inputs, (), timed.node, timed.loops)
            instruction.kernel, instruction.flags = kernel, [0] * len(inputs)
            return instruction

        old, new, entries = program.instructions, list[Instruction](), []
        for step in old:
            entries.append(len(new))
            if step.opcode == Opcode.KERNEL and step.node is not None:
                probe = self._probe(step.node, [loop.node.name for loop in step.loops])
                indices = [loop.index for loop in step.loops]
                new += [call(START, [started], step), step, call(probe, [started, *indices], step)]
            else:
                new.append(step)
        for index, step in enumerate(new):
            step.index = index
        for step in old:
            step.jump = entries[step.jump]
            if step.opcode == Opcode.ENTER_LOOP:
                step.others = [old[index].index for index in step.others]
        program.instructions = new

    def timed(self, executable: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
        """The executable, with its first runs noted."""
        recording = self._recording
        recording.compiled.append(self)

        def run(inputs: Sequence[Any], timeout: float) -> list[Any]:
            self.run_count += 1
            if self.run_count > recording.calls_each or len(recording.runs) >= MOST_EVENTS:
                return executable(inputs, timeout)
            thread, start = recording.note_thread(), now()[0]
            try:
                return executable(inputs, timeout)
            finally:
                recording.runs.append(Run(self, thread, start, now()[0]))

        return run
