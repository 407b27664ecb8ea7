"""A run of steps, and how the host's plan calls one as a single kernel."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.devices.cuda.gpu import Gpu, lane
from weirflow.devices.cuda.lists import GpuList
from weirflow.devices.cuda.steps import Step
from weirflow.runtime.boxes import box, is_only, unbox
from weirflow.runtime.values import EagerTensor, from_numpy


class Way(enum.Enum):
    """How an input comes to a segment."""

    BOXED = enum.auto()  # It is on the GPU, and the plan carries it in a box.
    ARRAY = enum.auto()  # A step needs it on the host.
    TENSOR = enum.auto()  # Likewise, as the tensor itself.
    UPLOADED = enum.auto()  # It is a few bytes on the host, which a step needs on the GPU.


class Member(NamedTuple):
    """A step, and the numbers of the values that it takes and gives. It is the last to use those
    that are `spent`, and must leave the `shared` lists as they are for a later user."""

    step: Step
    label: str
    inputs: list[int]
    outputs: list[int]
    spent: list[int]
    shared: list[int]


class Segment:
    """Steps over numbered values, of which the first are its inputs."""

    def __init__(
        self, ways: Sequence[Way], members: Sequence[Member], outputs: Sequence[int]
    ) -> None:
        self.ways, self.members, self.outputs = ways, members, outputs
        self._spare: list[Any] = [None] * sum(len(member.outputs) for member in members)

    def run(self, args: list[Any], watch: Callable[..., None] | None = None) -> list[Any]:
        """Launch them one by one. `watch(step, inputs, outputs)` sees each."""
        values, outer = args + self._spare, lane.label
        try:
            for step, lane.label, inputs, outputs, spent, shared in self.members:
                for index in shared:
                    values[index].is_shared = True
                operands = [values[index] for index in inputs]
                results = step.run(operands)
                for index, y in zip(outputs, results, strict=True):
                    values[index] = y
                if watch:
                    watch(step, operands, results)
                for index in spent:
                    values[index] = None
        except Exception as error:
            vars(error).setdefault("_label", lane.label)
            raise
        finally:
            lane.label = outer
        return [values[index] for index in self.outputs]


class Launch:
    """A segment as a function of the plan's tensors."""

    def __init__(self, gpu: Gpu, segment: Segment) -> None:
        self._gpu, self._segment = gpu, segment
        on_host = {m.outputs[index] for m in segment.members for index in m.step.host_outputs}
        self._openers = [_OPENERS.get(way, np.asarray) for way in segment.ways]
        self._closers = [_as_tensor if y in on_host else box for y in segment.outputs]

    def __call__(self, tensors: list[EagerTensor]) -> list[EagerTensor]:
        args = [opened(x) for opened, x in zip(self._openers, tensors, strict=True)]
        with self._gpu:
            results = self._segment.run(args)
        return [closed(y) for closed, y in zip(self._closers, results, strict=True)]


def _unboxed(tensor: EagerTensor) -> Any:
    value = unbox(tensor)
    if type(value) is GpuList and not is_only(tensor):
        value.is_shared = True
    return value


def _as_tensor(value: Any) -> EagerTensor:
    return value if isinstance(value, EagerTensor) else from_numpy(value)


_OPENERS: dict[Way, Callable[[EagerTensor], Any]] = {Way.BOXED: _unboxed, Way.TENSOR: lambda x: x}
