"""Reads a profile's trace, and holds it to what Perfetto asks of Chrome's JSON format."""

import collections
import json


def events_of(profile, tmp_path):
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert all(type(e["pid"]) is int and type(e["name"]) is str for e in events)
    assert {e["ph"] for e in events} <= set("MXbei")
    _check_threads(events)
    _check_spans(events)
    return events


def _check_threads(events):
    """A thread's id is its own among all processes, and its slices nest."""
    named = [(e["tid"], e["pid"]) for e in events if e["name"] == "thread_name"]
    assert len(dict(named)) == len(named)
    open_ends = collections.defaultdict(list)
    for event in (e for e in events if e["ph"] == "X"):
        assert (event["tid"], event["pid"]) in named and event["dur"] >= 0
        start, ends = round(event["ts"] * 1000), open_ends[event["tid"]]
        while ends and ends[-1] <= start:
            ends.pop()
        ends.append(start + round(event["dur"] * 1000))
        assert ends[-1] == min(ends), f"{event} overlaps an earlier slice."


def _check_spans(events):
    """Each asynchronous slice begins once, and then ends."""
    phases = collections.defaultdict(str)
    for e in sorted((e for e in events if e["ph"] in "be"), key=lambda e: e["ts"]):
        phases[e["pid"], e["cat"], e["name"], e["id2"]["local"]] += e["ph"]
    assert set(phases.values()) <= {"be"}
