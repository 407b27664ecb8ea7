"""A profile's timeline in Chrome's trace format.

Each device is a process, with a track for each thread. Iterations may overlap, so they are
asynchronous slices, on tracks named after their loop's frame.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from weirflow.devices.names import place_of
from weirflow.inspection.probes import MOST_EVENTS, PLANS, Recording, Site

Event: TypeAlias = dict[str, Any]

_HOST = "CPU:0"


class Call(NamedTuple):
    site: Site
    thread: int
    start: int
    end: int
    iterations: tuple[int, ...]


def _in_order(recording: Recording, timeline: Sequence[Any]) -> Iterator[Call]:
    """A plan that is one node of a larger graph knows neither its device nor the loops around."""
    plans: dict[int, Call] = {}  # The latest such node on each thread.
    for number, *fields in sorted(timeline, key=lambda event: (event[2], -event[3])):
        call = Call(recording.sites[number], *fields)
        plan = plans.get(call.thread)
        if plan and plan.site.owner is call.site.owner and call.end <= plan.end:
            loops = plan.site.loops + call.site.loops
            site = call.site._replace(loops=loops, device=plan.site.device)
            call = call._replace(site=site, iterations=plan.iterations + call.iterations)
        elif call.site.op in PLANS:
            plans[call.thread] = call
        yield call


def chrome_trace(recording: Recording, timeline: Sequence[Any], start: int) -> dict[str, Any]:
    """`timeline` is what `Timeline.close` gave."""
    calls = list(_in_order(recording, timeline))
    writer, dropped = _Writer(recording, start), recording.timeline.dropped
    events = [*writer.runs(), *writer.calls(calls), *writer.iterations(calls)]
    if dropped:
        note = (
            f"{dropped:,} calls are left out: the trace keeps the first {recording.calls_each:,} "
            f"of each node, and {MOST_EVENTS:,} in all"
        )
        last = max([call.end for call in calls], default=start)
        events.append({"ph": "i", "s": "g", "name": note, "pid": 1, "ts": writer.time(last)})
    return {
        "traceEvents": [*writer.names(), *sorted(events, key=lambda event: event["ts"])],
        "displayTimeUnit": "ns",
        "otherData": {"dropped_calls": dropped},
    }


def _device(site: Site) -> str:
    task, cpu = place_of(site.device)
    return f"task:{task} CPU:{cpu or 0}" if task else f"CPU:{cpu or 0}"


class _Writer:
    def __init__(self, recording: Recording, start: int) -> None:
        self._recording, self._start = recording, start
        self._devices = {_HOST: 1}
        self._tracks: dict[tuple[int, int], int] = {}  # By process and thread.

    def time(self, nanoseconds: int) -> float:
        return (nanoseconds - self._start) / 1000

    def _process(self, device: str) -> int:
        return self._devices.setdefault(device, len(self._devices) + 1)

    def _slice(self, name: str, device: str, thread: int, start: int, end: int) -> Event:
        pid = self._process(device)
        tid = self._tracks.setdefault((pid, thread), 1000 + len(self._tracks))
        times = {"ts": self.time(start), "dur": (end - start) / 1000}
        return {"ph": "X", "name": name, "pid": pid, "tid": tid, **times}

    def names(self) -> Iterator[Event]:
        """Of the tracks that the other methods have used."""
        for device, pid in self._devices.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device}}
        for (pid, thread), tid in self._tracks.items():
            name = self._recording.thread_names.get(thread, "weirflow worker")
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}

    def runs(self) -> Iterator[Event]:
        for owner, thread, start, end in list(self._recording.runs):
            yield self._slice(owner.name, _HOST, thread, start, end) | {"cat": "run"}

    def calls(self, calls: Sequence[Call]) -> Iterator[Event]:
        for site, thread, start, end, iterations in calls:
            details: dict[str, Any] = {"line": str(site.origin or "unknown")}
            if site.owner:
                details["node"] = site.name
            if iterations:
                details["frame"] = " > ".join(site.loops)
                details["iteration"] = " > ".join(map(str, iterations))
            event = self._slice(site.op, _device(site), thread, start, end)
            yield event | {"cat": "op" if site.owner else "eager", "args": details}

    def iterations(self, calls: Sequence[Call]) -> Iterator[Event]:
        """Each lasts from the first to the last of its calls that were kept."""
        pending = sorted(self._recording.runs, key=lambda run: -run.start)
        latest: dict[Any, int] = {}  # When each executable last started: on a thread, and on any.
        spans: dict[Any, list[Any]] = {}
        for site, thread, start, end, iterations in calls:
            while pending and pending[-1].start <= start:
                run = pending.pop()
                latest[run.owner, run.thread] = latest[run.owner] = run.start
            began = latest.get((site.owner, thread)) or latest.get(site.owner)
            for depth in range(1, len(iterations) + 1):
                key = began, _device(site), site.loops[:depth], iterations[:depth]
                span = spans.setdefault(key, [start, end])
                span[1] = max(span[1], end)
        for number, ((_, device, loops, iterations), (start, end)) in enumerate(spans.items()):
            shared: Event = {
                "cat": "iteration",
                "name": f"frame {loops[-1]}",
                "id2": {"local": hex(number)},
                "pid": self._process(device),
            }
            details = {"iteration": " > ".join(map(str, iterations))}
            yield {"ph": "b", **shared, "ts": self.time(start), "args": details}
            yield {"ph": "e", **shared, "ts": self.time(end)}
