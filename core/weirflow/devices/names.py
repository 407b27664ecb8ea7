"""Device names, as TensorFlow spells them: `/job:localhost/replica:0/task:2/device:CPU:1`."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

_FIELDS = ("job", "replica", "task", "device")
_PART = re.compile(r"job:([\w-]+)|(replica|task):(\d+|\*)|(?:device:)?([A-Za-z_]+)(?::(\d+|\*))?")


def parse(name: str) -> dict[str, str]:
    """The fields that a name gives. That of the device is like `CPU:1` or `GPU:*`."""
    if not isinstance(name, str):
        raise TypeError(f"A device name is text like '/device:CPU:0', not {name!r}.")
    fields = {}
    for part in filter(None, name.split("/")):
        if not (match := _PART.fullmatch(part)):
            raise ValueError(f"{name!r} is not a device name, which looks like '/device:CPU:0'.")
        job, field, number, kind, index = match.groups()
        if job:
            fields["job"] = job
        elif kind:
            fields["device"] = f"{kind.upper()}:{index or '*'}"
        elif number != "*":
            fields[field] = str(int(number))
    return fields


def name_of(device: Any) -> Any:
    """The name that a DeviceSpec or a LogicalDevice stands for. Anything else stays as it is."""
    return device.to_string() if hasattr(device, "to_string") else getattr(device, "name", device)


@functools.lru_cache(maxsize=1024)
def merge(outer: str, inner: str | None) -> str:
    """The inner name, completed by the outer one. None clears both."""
    if inner is None:
        return ""
    fields = parse(outer) | parse(inner)
    return "".join(f"/{field}:{fields[field]}" for field in _FIELDS if field in fields)


class Place(NamedTuple):
    """Where a node runs. A field that is None means wherever its result is needed."""

    task: int | None = None
    cpu: int | None = None

    @property
    def name(self) -> str:
        task = "" if self.task is None else f"/task:{self.task}"
        return task if self.cpu is None else f"{task}/device:CPU:{self.cpu}"

    def seen_from(self, user: Place) -> Place:
        """The copy of such a node that serves a user in that place."""
        return Place(*[theirs if ours is None else ours for ours, theirs in zip(self, user)])  # noqa: B905


@functools.lru_cache(maxsize=1024)
def place_of(name: str) -> Place:
    """The task and the CPU that a name gives. A task's first CPU drives its GPUs."""
    fields = parse(name)
    kind, _, index = fields.get("device", "").partition(":")
    cpu = int(index) if kind == "CPU" and index != "*" else 0 if kind == "GPU" else None
    return Place(int(fields["task"]) if "task" in fields else None, cpu)


@functools.lru_cache(maxsize=1024)
def gpu_of(name: str) -> int | None:
    """The index of the GPU that a name gives, if it gives one."""
    kind, _, index = parse(name).get("device", "").partition(":")
    return None if kind != "GPU" else 0 if index == "*" else int(index)
