"""Gathers the steps that hang on one predicate into as few `If`s as their edges allow.

One is not always enough. A second `cond` on the same predicate may take the first one's results,
and TensorFlow's gradient of a branch does so while it also uses values from inside the first.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from weirflow.transforms.raising.steps import Choice, Step, Value


class Branching(NamedTuple):
    """Steps, in order, that make one `If`. The `choices` are its results."""

    predicate: Value
    steps: list[Step]
    choices: list[Choice]


def schedule(
    steps: Sequence[Step], known: Mapping[Value, bool], maker: Mapping[Value, Step]
) -> Iterator[Step | Branching]:
    """An order in which to build the steps, in a graph where the `known` predicates hold."""
    test_of = {}
    for step in steps:
        for predicate in step.predicates:
            if predicate not in known:
                test_of[step] = predicate
                break
    return _Scheduler(steps, test_of, maker).run() if test_of else iter(steps)


class _Scheduler:
    """Builds whatever needs no test first, and an `If` only when nothing else is left to do.

    A step that needs a test is *held* once it could go in the next `If` on its predicate. A held
    step is *due* if something outside that `If` may be waiting for it. An `If` takes the due steps
    and what they need; the other held ones wait for the later `If` that uses them.
    """

    def __init__(
        self, steps: Sequence[Step], test_of: Mapping[Step, Value], maker: Mapping[Value, Step]
    ) -> None:
        self.test_of = test_of
        self.choices = {
            step for step in test_of if isinstance(step, Choice) and step.predicate is test_of[step]
        }
        self.waiting = dict.fromkeys(steps, 0)
        self.inner_needs: dict[Step, list[Step]] = defaultdict(list)
        self.inner_users: dict[Step, list[Step]] = defaultdict(list)
        self.outer_users: dict[Step, list[Step]] = defaultdict(list)
        for step in steps:
            test = test_of.get(step)
            for need in [*map(maker.get, [*step.inputs, *step.predicates]), *step.controls]:
                if need is None or need not in self.waiting:
                    continue
                self.waiting[step] += 1
                if test is not None and test_of.get(need) is test and need not in self.choices:
                    self.inner_needs[step].append(need)
                    self.inner_users[need].append(step)
                else:
                    self.outer_users[need].append(step)
        self.ready = [(step.position, step) for step in steps if not self.waiting[step]]
        self.held: set[Step] = set()
        self.due: dict[Value, list[Step]] = defaultdict(list)
        self.earliest_due: list[tuple[int, Step]] = []

    def run(self) -> Iterator[Step | Branching]:
        while self.ready or self.earliest_due:
            if not self.ready:
                _, step = heapq.heappop(self.earliest_due)
                if step in self.held:
                    yield self._take(self.test_of[step])
                continue
            _, step = heapq.heappop(self.ready)
            if step in self.test_of:
                self._hold(step)
            else:
                yield step
                self._release(self.outer_users[step])

    def _release(self, users: Sequence[Step]) -> None:
        for user in users:
            self.waiting[user] -= 1
            if not self.waiting[user]:
                heapq.heappush(self.ready, (user.position, user))

    def _hold(self, step: Step) -> None:
        self.held.add(step)
        if self.outer_users[step] or not self.inner_users[step]:
            self.due[self.test_of[step]].append(step)
            heapq.heappush(self.earliest_due, (step.position, step))
        self._release(self.inner_users[step])

    def _take(self, predicate: Value) -> Branching:
        taken, pending = [], self.due.pop(predicate)
        while pending:
            step = pending.pop()
            if step in self.held:
                self.held.remove(step)
                taken.append(step)
                pending += self.inner_needs[step]
                self._release(self.outer_users[step])
        taken.sort(key=lambda step: step.position)
        choices = [step for step in taken if isinstance(step, Choice) and step in self.choices]
        return Branching(predicate, [step for step in taken if step not in self.choices], choices)
