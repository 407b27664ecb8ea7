"""Graphs within graphs: how deep they may go, and what tracing them again need not repeat."""

from __future__ import annotations

import collections
import sys
from collections.abc import Hashable

from weirflow.ir.origin import at, user_line
from weirflow.ir.specs import Kind, common_kind

DEEPEST = 500
_OUR_LEVELS = 10  # That compiling and differentiating may put around or inside the user's.
_FRAMES_FOR_A_LEVEL = 30
_OTHER_FRAMES = 500


def make_room(depth: int) -> None:
    """Let Python recurse through so many levels, as the user's code does and each walk after it.

    The limit stays raised, since any later use of the graph walks it again.
    """
    needed = _OTHER_FRAMES + _FRAMES_FOR_A_LEVEL * depth
    if needed <= sys.getrecursionlimit():
        return
    if depth > DEEPEST + _OUR_LEVELS:
        raise RecursionError(
            f"Branches, loops and traced functions are nested more than {DEEPEST} deep"
            f"{at(user_line())}.\nWrite a recursion as a loop, and a long chain of branches with "
            "wf.case or wf.switch_case."
        )
    sys.setrecursionlimit(needed)


class LoopSite:
    """What was learned of a loop in earlier traces of the loops around it.

    A body is traced again when a shape changes, and so is every loop inside it. Each new trace
    knows less than the one before, so an inner loop can start from where it last settled.
    Otherwise each level would double the work.
    """

    def __init__(self) -> None:
        self.settled: list[Kind] | None = None
        self._inner: dict[Hashable, LoopSite] = {}
        self._finished: collections.Counter[Hashable] = collections.Counter()  # In this trace.

    def widened(self, kinds: list[Kind]) -> list[Kind]:
        return kinds if self.settled is None else list(map(common_kind, kinds, self.settled))

    def start_trace(self) -> None:
        self._finished.clear()

    def inner(self, key: Hashable) -> LoopSite:
        """The site of the next loop in the body that has this key."""
        return self._inner.setdefault((key, self._finished[key]), LoopSite())

    def finish_inner(self, key: Hashable) -> None:
        self._finished[key] += 1
