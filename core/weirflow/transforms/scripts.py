"""Recomputation when ops run eagerly: a script of the ops, which holds none of their values.

Tapes see one entry for the whole. Its gradient plays the script again, so the user's Python runs
once. Whatever a stateful op gave is kept and reused, and effects are not in the script at all.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from weirflow.frontend.apply import apply
from weirflow.frontend.scopes import unrecorded, working_in
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Op, Traits
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.reverse import Recorder, backpropagate
from weirflow.transforms.tangents import Tangents


class _Line(NamedTuple):
    """One op. Its inputs and outputs are slots: numbers that stand for tensors."""

    op: Any
    inputs: list[int]
    attrs: Any
    outputs: list[int]
    kept: Sequence[Tensor] | None


class Script:
    """A recorder. Its lines are in stages, such as the iterations of a loop."""

    def __init__(self, most_stages: int, outer: Sequence[Any]) -> None:
        self.most_stages = max(most_stages, 2)  # That a gradient plays in full.
        self.stages: list[list[_Line]] = [[]]
        self.last_stage: dict[int, int] = {}  # That reads each slot.
        self._outer = outer
        self._numbers = itertools.count()
        self._given: dict[int, Tensor] = {}  # The slots that no line fills.
        self._alive: dict[int, tuple[weakref.ref[Tensor], int]] = {}  # By the tensor's id.

    def next_stage(self) -> None:
        self.stages.append([])

    def watches(self, tensor: Tensor) -> bool:
        is_made_here = id(tensor) in self._alive and self._alive[id(tensor)][1] not in self._given
        if is_made_here:
            return carries_gradient(tensor)
        return any([recorder.watches(tensor) for recorder in self._outer])  # noqa: C419

    def record(self, op: Any, inputs: Sequence[Tensor], attrs: Any, outputs: Any) -> None:
        if outputs:
            kept = None if isinstance(op, Op) and not op.traits.stateful else list(outputs)
            slots = list(map(self._slot, inputs)), list(map(self._new_slot, outputs))
            self.stages[-1].append(_Line(op, slots[0], attrs, slots[1], kept))

    def _new_slot(self, tensor: Tensor) -> int:
        alive, key, slot = self._alive, id(tensor), next(self._numbers)
        alive[key] = weakref.ref(tensor, lambda _: alive.pop(key, None)), slot
        return slot

    def _slot(self, tensor: Tensor) -> int:
        if id(tensor) not in self._alive:
            self._given[self._new_slot(tensor)] = tensor
        return self._alive[id(tensor)][1]

    def finish(self) -> None:
        """Show the script to the recorders. Its outputs are all its tensors that are still held."""
        found = {slot: reference() for reference, slot in list(self._alive.values())}
        values: dict[int, Any] = {slot: x for slot, x in found.items() if x is not None}
        self.last_stage = dict.fromkeys(values.keys() - self._given.keys(), sys.maxsize)
        for number, stage in reversed(list(enumerate(self.stages))):
            needed = []
            for line in reversed(stage):
                if any(slot in self.last_stage for slot in line.outputs):
                    needed.append(line)
                    for slot in line.inputs:
                        self.last_stage.setdefault(slot, number)
            stage[:] = reversed(needed)
        _Passage(self, range(len(self.stages))).show(values, values)


@contextlib.contextmanager
def scripted(most_stages: int = 1) -> Iterator[Script]:
    """The ops inside are one entry on the open tapes, whose gradient runs them again."""
    recorders = current().recorders
    script = Script(most_stages, recorders)
    with working_in(None, [script]):
        yield script
    script.finish()


def is_taped() -> bool:
    return not all(isinstance(recorder, Tangents) for recorder in current().recorders)


class _Passage:
    """What a tape sees in place of an op: some stages of a script."""

    name = title = "a recomputed block"
    traits = Traits()
    takes_missing_gradients = True

    def __init__(self, script: Script, stages: range) -> None:
        self._script, self._stages = script, stages
        self._rules = {"gradient": self._gradient}
        lines = [line for number in stages for line in script.stages[number]]
        made = {slot: None for line in lines for slot in line.outputs}
        self._inputs = list({slot: 0 for line in lines for slot in line.inputs if slot not in made})
        self._outputs = [slot for slot in made if script.last_stage.get(slot, -1) >= stages.stop]

    def show(self, before: dict[int, Tensor], after: dict[int, Tensor]) -> None:
        inputs, outputs = [before[s] for s in self._inputs], [after[s] for s in self._outputs]
        for recorder in current().recorders if outputs else ():
            recorder.record(self, inputs, {}, outputs)

    def _play(self, values: dict[int, Tensor]) -> None:
        """Fill the slots, and empty each after its last use."""
        script = self._script
        for number in self._stages:
            for line in script.stages[number]:
                inputs = [values[slot] for slot in line.inputs]
                values.update(zip(line.outputs, _perform(line, inputs), strict=True))
            for line in script.stages[number]:
                for slot in (*line.inputs, *line.outputs):
                    if script.last_stage.get(slot, number) == number:
                        values.pop(slot, None)

    def _play_in_parts(self, values: dict[int, Tensor]) -> None:
        """Tapes keep only what passes from each part to the next."""
        length = -(-len(self._stages) // self._script.most_stages)
        for start in range(0, len(self._stages), length):
            part = _Passage(self._script, self._stages[start : start + length])
            own = {slot: values[slot] for slot in part._inputs}
            with unrecorded():
                part._play(own)
            part.show(values, own)
            values.update(own)

    def _gradient(self, node: Node, *incoming: Tensor | None) -> list[Any]:
        graph = current().graph  # A Jacobian traces the gradient of what ran eagerly.
        inputs = node.inputs if graph is None else list(map(graph.take, node.inputs))
        values, recorder = dict(zip(self._inputs, inputs, strict=True)), Recorder()
        with recorder.recording():
            is_short = len(self._stages) <= self._script.most_stages
            (self._play if is_short else self._play_in_parts)(values)
        pairs = zip(self._outputs, incoming, strict=True)
        seeds = [(values[slot], gradient) for slot, gradient in pairs if gradient is not None]
        sources = [x for index, x in enumerate(inputs) if node.needs(index)]
        found = iter(backpropagate(recorder.steps, seeds, sources))
        return [next(found) if node.needs(index) else None for index in range(len(inputs))]


def _perform(line: _Line, inputs: list[Tensor]) -> list[Tensor]:
    if line.kept is None:
        return apply(line.op, inputs, line.attrs)
    with unrecorded():
        outputs = [ops.Identity(y) for y in line.kept]
    for recorder in current().recorders:
        recorder.record(line.op, inputs, line.attrs, outputs)
    return outputs
