"""Which devices exist: the device functions of `wf.config`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from weirflow.devices.cuda import driver
from weirflow.devices.names import gpu_of, parse, place_of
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
    """One logical device to make of a physical one. A GPU takes a `memory_limit`, in MiB."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


class _Chosen:
    cpus: list[LogicalDeviceConfiguration] | None = None
    gpus: ClassVar[dict[PhysicalDevice, list[LogicalDeviceConfiguration]]] = {}
    visible_gpus: int | None = None
    is_soft: bool | None = None


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware of this type, or of all."""
    count = driver.find().gpus if device_type in (None, "GPU") else 0
    gpus = [PhysicalDevice(f"/physical_device:GPU:{index}", "GPU") for index in range(count)]
    return [_CPU, *gpus] if device_type in (None, "CPU") else gpus


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The hardware that `set_visible_devices` has not hidden."""
    cpus = [_CPU] if device_type in (None, "CPU") else []
    return cpus + (
        list_physical_devices("GPU")[: gpu_count()] if device_type in (None, "GPU") else []
    )


def set_visible_devices(
    devices: PhysicalDevice | Sequence[PhysicalDevice], device_type: str | None = None
) -> None:
    """Use only these GPUs, which must be the first few, or none. The CPU cannot be hidden."""
    given = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    gpus = [device for device in given if device != _CPU]
    if gpus and gpus != list_physical_devices("GPU")[: len(gpus)]:
        raise ValueError(
            f"{gpus!r} are not the first of wf.config.list_physical_devices('GPU'). To choose "
            "others, set CUDA_VISIBLE_DEVICES."
        )
    if device_type != "CPU":
        _Chosen.visible_gpus = len(gpus)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Changes nothing, since a GPU's memory is always taken as it is needed."""
    _check_physical(device)


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """This process's devices of this type, or of all."""
    return [
        LogicalDevice(f"/device:{kind}:{index}", kind)
        for kind, count in (("CPU", cpu_count), ("GPU", gpu_count))
        for index in range(count() if device_type in (None, kind) else 0)
    ]


def _check_physical(device: PhysicalDevice) -> None:
    if device != _CPU and device not in list_physical_devices("GPU"):
        raise ValueError(f"{device!r} is not one of wf.config.list_physical_devices().")


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """What `set_logical_device_configuration` was given, if anything."""
    _check_physical(device)
    chosen = _Chosen.cpus if device == _CPU else _Chosen.gpus.get(device)
    return chosen and list(chosen)


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Make several logical devices of the CPU. They share its memory and the thread pool.

    A GPU stays one device, whose `memory_limit` becomes that of CuPy's pool.
    """
    _check_physical(device)
    if device != _CPU:
        return _configure_gpu(device, list(logical_devices))
    if not logical_devices or any(each != LogicalDeviceConfiguration() for each in logical_devices):
        raise ValueError(
            "A CPU takes one or more of LogicalDeviceConfiguration(), with no options."
        )
    _Chosen.cpus = list(logical_devices)


def _configure_gpu(device: PhysicalDevice, chosen: list[LogicalDeviceConfiguration]) -> None:
    if len(chosen) != 1:
        raise ValueError("A GPU takes just one LogicalDeviceConfiguration.")
    cupy = driver.find().cupy
    with cupy.cuda.Device(int(device.name.rpartition(":")[2])):
        cupy.get_default_memory_pool().set_limit(size=int((chosen[0].memory_limit or 0) * 2**20))
    _Chosen.gpus[device] = chosen


def get_soft_device_placement() -> bool:
    """Whether `wf.device` accepts a device that does not exist."""
    return bool(_Chosen.is_soft)


def set_soft_device_placement(enabled: bool) -> None:
    """Have what asks for a device that does not exist run on one that does.

    An op with no GPU kernel runs on the host unless this has been called with False.
    """
    _Chosen.is_soft = bool(enabled)


def may_fall_back() -> bool:
    """Whether an op that asks for a GPU and has no kernel there runs on the host."""
    return _Chosen.is_soft is not False


def gpu_count() -> int:
    return driver.find().gpus if _Chosen.visible_gpus is None else _Chosen.visible_gpus


def cpu_count() -> int:
    return len(_Chosen.cpus or ()) or 1


def full_names(cpus: int, gpus: int) -> list[str]:
    """The devices of all tasks, if each has this many."""
    return [
        f"/job:localhost/replica:0/task:{task}/device:{kind}:{index}"
        for task in range(task_count())
        for kind, count in (("CPU", cpus), ("GPU", gpus))
        for index in range(count)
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
    fields, place, gpu = parse(name), place_of(name), gpu_of(name)
    gpus = 0 if gpu is None else gpu_count()
    if (
        fields.get("job", _JOBS[0]) in _JOBS
        and fields.get("replica", "0") == "0"
        and (fields.get("device", "CPU:").startswith("CPU:") if gpu is None else gpu < gpus)
        and (place.cpu or 0) < cpus
        and (place.task is None or has_task(place.task))
    ):
        return
    why = "" if gpu is None or gpus else f" {driver.find().obstacle or 'The GPUs are hidden'}."
    raise InvalidArgumentError(
        f"{who} asks for the device {name}, which does not exist. The devices are "
        f"{', '.join(full_names(cpus, gpus))}.{why}\nName one of those, or allow soft placement."
    )
