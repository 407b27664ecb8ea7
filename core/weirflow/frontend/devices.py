"""Device names. There is one device, the CPU; a request for any other is refused."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from weirflow.ir.errors import InvalidArgumentError
from weirflow.runtime.dispatch import current

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
_FIELDS = ("job", "replica", "task", "device")
_PART = re.compile(r"(?:(job|replica|task):(\w+)|(?:device:)?([A-Za-z_]+)(?::(\d+|\*))?)")


def _parse(name: str) -> dict[str, str]:
    fields = {}
    for part in filter(None, name.split("/")):
        if not (match := _PART.fullmatch(part)):
            raise ValueError(f"{name!r} is not a device name, which looks like '/device:CPU:0'.")
        field, value, kind, index = match.groups()
        fields[field or "device"] = value or f"{kind.upper()}:{index or '*'}"
    return fields


def merge_device_names(outer: str, inner: str | None) -> str:
    """The inner name, completed by the outer one. None clears both."""
    if inner is None:
        return ""
    fields = _parse(outer) | _parse(inner)
    return "".join(f"/{field}:{fields[field]}" for field in _FIELDS if field in fields)


def check_exists(name: str, who: str) -> None:
    """Raise unless the name fits a device that exists."""
    existing = _parse(CPU)
    for field, value in _parse(name).items():
        if value != existing[field] and value != "CPU:*":
            raise InvalidArgumentError(
                f"{who} asks for the device {name}, but the only one is {CPU}."
            )


def device(device_name: str | None) -> contextlib.AbstractContextManager[Any]:
    """Ask for the ops inside to run on this device."""
    if (graph := current().graph) is not None and not graph.outermost.building_function:
        return graph.device(device_name)
    check_exists(merge_device_names("", device_name), "This block")
    return graph.device(device_name) if graph else contextlib.nullcontext()
