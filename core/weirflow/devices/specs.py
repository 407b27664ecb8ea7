"""`wf.DeviceSpec`: a device name, field by field."""

from __future__ import annotations

import dataclasses
from typing import Any

from weirflow.devices.names import parse


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """A device name that `wf.device` takes. A field that is None is left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        kinds = {"replica": int, "task": int, "device_type": str.upper, "device_index": int}
        for field, convert in kinds.items():
            if (value := getattr(self, field)) is not None:
                object.__setattr__(self, field, convert(value))  # type: ignore[operator]

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        """The fields of a name like "/task:1/device:CPU:0"."""
        fields: dict[str, Any] = parse(spec)
        kind, _, index = fields.pop("device", ":*").partition(":")
        return cls(**fields, device_type=kind or None, device_index=None if index == "*" else index)

    parse_from_string = from_string

    def to_string(self) -> str:
        """The name. An index counts only together with a type."""
        index = "*" if self.device_index is None else self.device_index
        device = self.device_type and f"{self.device_type}:{index}"
        fields = {"job": self.job, "replica": self.replica, "task": self.task, "device": device}
        return "".join(f"/{field}:{value}" for field, value in fields.items() if value is not None)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        """A copy with these fields changed."""
        return dataclasses.replace(self, **kwargs)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """A copy with the fields that `dev` gives."""
        return self.replace(**{key: value for key, value in vars(dev).items() if value is not None})
