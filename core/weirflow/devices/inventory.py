"""Which devices exist: the device functions of `wf.config`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from weirflow.devices.names import parse, place_of
from weirflow.devices.tasks import task_count, task_index
from weirflow.ir.errors import InvalidArgumentError

_JOBS = ("localhost", "worker")


class PhysicalDevice(NamedTuple):
    """Hardware that this process can see."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that nodes can be put on. `wf.device` takes it, or its name."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One logical device to make of a physical one. A CPU takes none of the options."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


class _Chosen:
    cpus: list[LogicalDeviceConfiguration] | None = None
    is_soft = False


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware of this type, or of all."""
    return [_CPU] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """This process's devices of this type, or of all."""
    count = cpu_count() if device_type in (None, "CPU") else 0
    return [LogicalDevice(f"/device:CPU:{index}", "CPU") for index in range(count)]


def _check_physical(device: PhysicalDevice) -> None:
    if device != _CPU:
        raise ValueError(f"{device!r} is not one of wf.config.list_physical_devices().")


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """What `set_logical_device_configuration` was given, if anything."""
    _check_physical(device)
    return _Chosen.cpus and list(_Chosen.cpus)


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Make several logical devices of the CPU. They share its memory and the thread pool."""
    _check_physical(device)
    if not logical_devices or any(each != LogicalDeviceConfiguration() for each in logical_devices):
        raise ValueError(
            "A CPU takes one or more of LogicalDeviceConfiguration(), with no options."
        )
    _Chosen.cpus = list(logical_devices)


def get_soft_device_placement() -> bool:
    """Whether `wf.device` accepts a device that does not exist."""
    return _Chosen.is_soft


def set_soft_device_placement(enabled: bool) -> None:
    """Have what asks for a device that does not exist run on one that does."""
    _Chosen.is_soft = bool(enabled)


def cpu_count() -> int:
    return len(_Chosen.cpus or ()) or 1


def full_names(cpus: int) -> list[str]:
    """The devices of all tasks, if each has this many."""
    return [
        f"/job:localhost/replica:0/task:{task}/device:CPU:{index}"
        for task in range(task_count())
        for index in range(cpus)
    ]


def has_task(task: int) -> bool:
    """Without MPI, every task is a local device."""
    return task_count() == 1 or task < task_count()


def is_held_elsewhere(name: str) -> bool:
    """Whether the name is that of a device in another process."""
    task = place_of(name).task
    return task is not None and task < task_count() > 1 and task != task_index()


def check_exists(name: str, who: str, cpus: int) -> None:
    """Raise unless the name fits a device that exists."""
    fields, place = parse(name), place_of(name)
    if (
        fields.get("job", _JOBS[0]) in _JOBS
        and fields.get("replica", "0") == "0"
        and fields.get("device", "CPU:").startswith("CPU:")
        and (place.cpu or 0) < cpus
        and (place.task is None or has_task(place.task))
    ):
        return
    raise InvalidArgumentError(
        f"{who} asks for the device {name}, which does not exist. The devices are "
        f"{', '.join(full_names(cpus))}.\nName one of those, or allow soft placement."
    )
