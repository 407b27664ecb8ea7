"""What raising sees in place of nodes: steps, each with the condition under which it is live."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NoReturn, TypeAlias

from weirflow.ir.errors import UnimplementedError
from weirflow.ir.graph import Operation

MAX_NESTING = 100  # Of branches, and of loops. Building each level takes a few Python frames.

Value: TypeAlias = Hashable
"""A tensor of the old graph, or a token for something that had no tensor there."""

Guard: TypeAlias = "tuple[tuple[Value, bool], ...] | None"
"""Predicates, each with the value that it must have. None means never. A predicate is live
whenever those before it hold, so they can be tested in this order."""


class CannotRaise(UnimplementedError):
    """The graph's control flow has no structured form. It can still be run as it is."""


def refuse(node: Operation, reason: str) -> NoReturn:
    raise CannotRaise(f"{node.label} keeps the control flow from being structured: {reason}.")


def all_of(guards: Iterable[Guard]) -> Guard:
    """The guard that holds when these all do."""
    result: Guard = ()
    for guard in guards:
        if guard is None or result is None:
            return None
        if not result:
            result = guard
        elif guard is not result:
            known = dict(result)
            if contradicts(guard, known):
                return None
            result += tuple([test for test in guard if test[0] not in known])
    return result


def contradicts(guard: Guard, known: Mapping[Value, bool]) -> bool:
    return guard is None or any(known.get(test, side) != side for test, side in guard)


class Step:
    """One thing to build. It comes after the steps that make its `inputs`, and its `controls`.

    This class copies `node`. `position` is its place in its frame's order.
    """

    __slots__ = ("controls", "guard", "inputs", "node", "outputs", "position")

    def __init__(
        self,
        node: Operation,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        guard: Guard,
        controls: Sequence[Step] = (),
    ) -> None:
        self.node = node
        self.inputs = inputs
        self.outputs = outputs
        self.guard = guard
        self.controls = controls
        self.position = 0

    @property
    def predicates(self) -> list[Value]:
        """Those that must be tested to get to it, outermost first."""
        return [test for test, _ in self.guard or ()]


class Forward(Step):
    """Its outputs, if any, are its one input. So are Switch's, once the guards are known."""

    __slots__ = ()


class Given(Step):
    """Its output comes from outside the frame, or from the iteration before."""

    __slots__ = ()


class Number(Step):
    """An int32 constant, for Merge's `value_index`."""

    __slots__ = ("number",)
    number: int


class Choice(Step):
    """Its output is its second input if `predicate` holds, and otherwise its first."""

    __slots__ = ("predicate",)
    predicate: Value

    @property
    def predicates(self) -> list[Value]:
        return [*super().predicates, self.predicate]
