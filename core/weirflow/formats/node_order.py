"""The edges between NodeDefs, and an order in which the nodes can be built."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from weirflow.formats.errors import InvalidGraphError

BACK_EDGE_OPS = ("NextIteration", "RefNextIteration")
_MERGE_OPS = ("Merge", "RefMerge")


class Entry(NamedTuple):
    """A NodeDef, with the fields that are read often taken out of the message."""

    name: str
    op: str
    inputs: list[str]
    controls: list[str]
    message: Any

    @property
    def label(self) -> str:
        return f"{self.op} {self.name!r}"


def node_name(reference: str) -> str:
    """The node that `name`, `name:1`, `name:output:1` or `^name` refers to."""
    return reference.removeprefix("^").partition(":")[0]


def in_order(messages: Sequence[Any], given: Collection[str] = ()) -> list[Entry]:
    """The nodes, each after its inputs and otherwise as listed. Only an edge from NextIteration
    to Merge may point backwards. The `given` names stand for things outside these nodes."""
    entries = _by_name(messages, given)
    finished: dict[str, Entry] = {}
    waiting: dict[str, list[str]] = {}  # The path being walked, with what each still needs.
    for first in entries:
        if first not in finished:
            waiting[first] = _needs(entries[first], entries, given)
        while waiting:
            name, needs = waiting.popitem()
            while needs and needs[-1] in finished:
                needs.pop()
            if not needs:
                finished[name] = entries[name]
                continue
            waiting[name] = needs
            if needs[-1] in waiting:
                raise _cycle_error(list(waiting), entries[needs[-1]])
            waiting[needs[-1]] = _needs(entries[needs[-1]], entries, given)
    return list(finished.values())


def _by_name(messages: Sequence[Any], given: Collection[str]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for message in messages:
        name, references = message.name, message.input[:]
        inputs = [each for each in references if each[:1] != "^"]
        controls = [each[1:] for each in references if each[:1] == "^"]
        entry = Entry(name, message.op, inputs, controls, message)
        if not name or ":" in name or name[0] == "^":
            raise InvalidGraphError(f"{entry.label} does not have a valid name.")
        if name in entries or name in given:
            raise InvalidGraphError(f"The node name {name!r} is not unique.")
        entries[name] = entry
    return entries


def _needs(entry: Entry, entries: dict[str, Entry], given: Collection[str]) -> list[str]:
    """The nodes that must be built first, the first of them last."""
    needs = []
    for position, reference in enumerate(entry.inputs + entry.controls):
        name = reference.partition(":")[0] if position < len(entry.inputs) else reference
        if name in entries:
            is_data = position < len(entry.inputs)
            if not (entry.op in _MERGE_OPS and is_data and entries[name].op in BACK_EDGE_OPS):
                needs.append(name)
        elif name not in given:
            raise InvalidGraphError(
                f"{entry.label} takes {reference!r}, but there is no such node."
            )
    return needs[::-1]


def _cycle_error(path: list[str], entry: Entry) -> InvalidGraphError:
    cycle = path[path.index(entry.name) :]
    shown = " <- ".join([*cycle[:8], "..." if len(cycle) > 8 else entry.name])
    return InvalidGraphError(
        f"{entry.label} is on a cycle outside a loop: {shown}. "
        "Only an edge from NextIteration to Merge may close a cycle."
    )
