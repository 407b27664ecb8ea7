"""`wf.profile`: where the time and the memory go."""

from __future__ import annotations

import collections
import json
import linecache
import operator
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from weirflow.inspection.probes import PLANS, Recording, Site
from weirflow.inspection.traces import chrome_trace
from weirflow.inspection.watcher import Watcher, current_watcher, switching
from weirflow.ir.errors import FailedPreconditionError
from weirflow.runtime import allocator
from weirflow.runtime.timeline import now

_CODE_WIDTH = 60


class Row(NamedTuple):
    """`name` is an op, or a line such as `model.py:41`."""

    name: str
    calls: int
    seconds: float


class Profile:
    """What ran inside a `with wf.profile()` block. Print it for its tables.

    `seconds` is how long the block took. `peak_bytes` is the most memory that tensors and the
    runtime held at once, including what was there before.
    """

    def __init__(self, trace_calls: int) -> None:
        self._recording = Recording(trace_calls)
        self._start = self._bytes_before = self.peak_bytes = 0
        self.seconds = 0.0
        self._events: list[Any] | None = None

    def __enter__(self) -> Profile:
        with switching:
            if self._start or (watcher := current_watcher()).recording:
                raise FailedPreconditionError(
                    "Only one profile can be open at a time, and each only once. "
                    "Leave the other's block, and call wf.profile() again."
                )
            allocator.reset_peak()
            self._start, self._bytes_before = now()[0], allocator.live_bytes()
            Watcher(watcher.checker, self._recording).install()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds, self.peak_bytes = (now()[0] - self._start) / 1e9, allocator.peak_bytes()
        with switching:
            Watcher(current_watcher().checker, None).install()
        self._events = self._recording.timeline.close()

    def _finished(self) -> Recording:
        if self._events is None:
            raise FailedPreconditionError(
                "The profile has no results yet. Read it after its `with wf.profile()` block."
            )
        return self._recording

    def _rows(self, key: Callable[[Site], Any]) -> list[tuple[Row, Site]]:
        """The totals of the sites that share a key, dearest first, each with one of those sites."""
        groups = collections.defaultdict(list)
        for site in list(self._finished().sites.values()):
            if site.probe.calls and site.op not in PLANS:
                groups[key(site)].append(site)
        rows = []
        for (name, *_), sites in groups.items():
            seconds = sum(site.probe.nanoseconds for site in sites) / 1e9
            rows.append((Row(name, sum(site.probe.calls for site in sites), seconds), sites[0]))
        return sorted(rows, key=lambda pair: -pair[0].seconds)

    def by_op(self) -> list[Row]:
        """The calls and time of each op, dearest first."""
        return [row for row, _ in self._rows(_op_key)]

    def by_line(self) -> list[Row]:
        """The same for each line of the program. A line's gradient has a row of its own."""
        return [row for row, _ in self._rows(_line_key)]

    def by_node(self) -> list[Row]:
        """The same for each node of a graph. Eager ops have no nodes."""
        return [row for row, site in self._rows(_node_key) if site.owner]

    def table(self, rows: int | None = 15, by: tuple[str, ...] = ("op", "line")) -> str:
        """A summary, and this many rows of a table for each of `by`: "op", "line" or "node"."""
        if not set(by) <= _KEYS.keys():
            raise ValueError(f"`by` must be a tuple of 'op', 'line' and 'node', not {by!r}.")
        totals = self.by_op()
        calls, seconds = sum(row.calls for row in totals), sum(row.seconds for row in totals)
        lines = [
            f"{calls:,} op calls took {format_time(seconds)}; the block took "
            f"{format_time(self.seconds)}. Peak memory: {_format_bytes(self.peak_bytes)}, of which "
            f"{_format_bytes(self._bytes_before)} was in use before."
        ]
        for column in by:
            found = self._rows(_KEYS[column])
            lines += ["", f"{'time':>10} {'share':>6} {'calls':>11} {'each':>10}  {column}"]
            lines += [
                f"{format_time(row.seconds):>10} {row.seconds / (seconds or 1):6.1%} "
                f"{row.calls:11,} {format_time(row.seconds / row.calls):>10}  "
                f"{row.name}{_code(site) if column == 'line' else ''}"
                for row, site in found[:rows]
            ]
            if rest := found[len(found[:rows]) :]:
                time = format_time(sum(row.seconds for row, _ in rest))
                lines.append(f"{time:>10}  in {len(rest):,} more")
        return "\n".join(lines)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the timeline as Chrome trace JSON, which Perfetto opens."""
        trace = chrome_trace(self._finished(), self._events or [], self._start)
        with open(path, "w", encoding="utf-8") as file:
            json.dump(trace, file, separators=(",", ":"))

    @property
    def dropped_calls(self) -> int:
        """How many calls the trace leaves out. The tables count them all."""
        return self._finished().timeline.dropped

    def __repr__(self) -> str:
        return "<wf.profile, not finished>" if self._events is None else self.table()


def _op_key(site: Site) -> tuple[Any, ...]:
    return (site.op,)


def _line_key(site: Site) -> tuple[Any, ...]:
    return str(site.origin or "unknown"), site.origin  # Files may share a base name.


def _node_key(site: Site) -> tuple[Any, ...]:
    return f"{site.name or 'eager'} ({site.op})", site.owner and site.owner.source


_KEYS = {"op": _op_key, "line": _line_key, "node": _node_key}


def _code(site: Site) -> str:
    text = linecache.getline(*site.origin).strip() if site.origin else ""
    return f"  {text if len(text) <= _CODE_WIDTH else text[: _CODE_WIDTH - 3] + '...'}".rstrip()


def format_time(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def _format_bytes(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def profile(trace_calls: int = 200) -> Profile:
    """Time every op that runs inside a `with` block, on any thread.

    The tables count every call. The trace keeps the first `trace_calls` of each node. Plans are
    interpreted meanwhile, and not compiled to machine code.
    """
    if not 0 <= operator.index(trace_calls) < 1 << 63:
        raise ValueError(f"`trace_calls` must be a count of calls, not {trace_calls}.")
    return Profile(trace_calls)
