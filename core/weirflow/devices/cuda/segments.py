"""A run of steps that the host's plan calls as one kernel, and its replay as a CUDA graph.

A graph has fixed addresses. One launch copies the small inputs to its own buffers, and another
copies its results out. A large input is used where it lies, so its address is part of what must
repeat, as are all shapes and the values on the host.
"""

from __future__ import annotations

import enum
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.devices.cuda import copies
from weirflow.devices.cuda.gpu import Gpu, lane
from weirflow.devices.cuda.lists import GpuList
from weirflow.devices.cuda.steps import Step
from weirflow.runtime.boxes import box, is_only, unbox
from weirflow.runtime.values import EagerTensor, from_numpy

FEWEST_CAPTURED = 3  # Steps. A replay takes up to three launches itself.
LARGEST_CAPTURED = 4 << 20  # Bytes of a result. A kernel that large hides its launch.
_LARGEST_COPIED = 256 << 10  # Bytes of an input.
_RUNS_BEFORE_CAPTURE = 2
_MOST_GRAPHS = 8
_REPLAYS_FOR_A_CAPTURE = 16


class Way(enum.Enum):
    """How an input comes to a segment."""

    BOXED = enum.auto()  # It is on the GPU, and the plan carries it in a box.
    ARRAY = enum.auto()  # A step needs it on the host.
    TENSOR = enum.auto()  # Likewise, as the tensor itself.
    UPLOADED = enum.auto()  # It is a few bytes on the host, which a step needs on the GPU.


class Member(NamedTuple):
    """A step, and the numbers of the values that it takes, gives and is the last to use."""

    step: Step
    label: str
    inputs: list[int]
    outputs: list[int]
    spent: list[int]


class _Replay:
    """A CUDA graph, with the memory that it uses, which stays reserved while this lives."""

    def __init__(self, segment: Segment, args: list[Any]) -> None:
        gpu, args = segment.gpu, list(args)
        self._gpu, self._flag = gpu, gpu.flag
        self._buffers = {
            index: gpu.empty(x.shape, x.dtype)
            for index, (way, x) in enumerate(zip(segment.ways, args, strict=True))
            if way is Way.UPLOADED or (way is Way.BOXED and x.nbytes <= _LARGEST_COPIED)
        }
        self._latest: dict[int, Any] = {}  # What each buffer holds a copy of.
        self._results: list[tuple[tuple[int, ...], np.dtype, int]] = []
        args = [self._buffers.get(index, x) for index, x in enumerate(args)]

        def record() -> None:
            self._results += [(y.shape, y.dtype, y.data.ptr) for y in segment.run_steps(args)]

        was_armed, self._flag.is_armed = self._flag.is_armed, False
        try:
            self._graph, self._reserved = gpu.capture(record)
        finally:
            self._can_fail, self._flag.is_armed = self._flag.is_armed, was_armed

    def __call__(self, args: list[Any]) -> list[Any]:
        gpu, latest = self._gpu, self._latest
        changed = {i: args[i] for i in self._buffers if args[i] is not latest.get(i)}
        self._latest = {}  # Until they have been copied, the buffers hold nothing that is known.
        copies.copy_all(
            copy
            for i, x in changed.items()
            for copy in copies.copies_to(self._buffers[i].data.ptr, x)
        )
        self._latest = latest | changed
        self._flag.is_armed |= self._can_fail
        self._graph.launch(gpu.stream)
        results = [gpu.empty(shape, dtype) for shape, dtype, _ in self._results]
        pairs = zip(results, self._results, strict=True)
        copies.copy_all((y.data.ptr, address, y.nbytes) for y, (_, _, address) in pairs)
        return results


class _History(threading.local):
    """One thread's graphs for one segment, since a graph's buffers serve one run at a time."""

    def __init__(self) -> None:
        self.replays: dict[Any, _Replay] = {}
        self.runs: dict[Any, float] = {}  # With each signature; minus infinity if it is hopeless.
        self.credit = _MOST_GRAPHS * _REPLAYS_FOR_A_CAPTURE  # So that captures cannot dominate.


class Segment:
    """A function of the plan's tensors. Its inputs are the values 0, 1 and so on."""

    def __init__(
        self, gpu: Gpu, ways: Sequence[Way], members: Sequence[Member], outputs: Sequence[int]
    ) -> None:
        self.gpu, self.ways, self.members, self._outputs = gpu, ways, members, outputs
        on_host = {m.outputs[index] for m in members for index in m.step.host_outputs}
        self._wrappers = [_as_tensor if y in on_host else box for y in outputs]
        self._spare: list[Any] = [None] * sum(len(member.outputs) for member in members)
        self._history = _History() if len(members) >= FEWEST_CAPTURED else None

    def __call__(self, tensors: list[EagerTensor]) -> list[EagerTensor]:
        args = [
            _unboxed(x) if way is Way.BOXED else x if way is Way.TENSOR else np.asarray(x)
            for way, x in zip(self.ways, tensors, strict=True)
        ]
        with self.gpu:
            results = self._run(args) if self._history is None else self._run_again(args)
        return [wrap(y) for wrap, y in zip(self._wrappers, results, strict=True)]

    def _run(self, args: list[Any], verdicts: list[bool] | None = None) -> list[Any]:
        if Way.UPLOADED in self.ways:
            pairs = zip(self.ways, args, strict=True)
            args = [copies.upload(self.gpu, x) if way is Way.UPLOADED else x for way, x in pairs]
        return self.run_steps(args, verdicts)

    def run_steps(self, args: list[Any], verdicts: list[bool] | None = None) -> list[Any]:
        """Launch them one by one. `verdicts` gets whether each could have been captured."""
        values, outer = [*args, *self._spare], lane.label
        try:
            for step, lane.label, inputs, outputs, spent in self.members:
                operands = [values[index] for index in inputs]
                results = step.run(operands)
                for index, y in zip(outputs, results, strict=True):
                    values[index] = y
                if verdicts is not None:
                    is_small = all(y.nbytes <= LARGEST_CAPTURED for y in results)
                    verdicts.append(is_small and step.can_capture([x.shape for x in operands]))
                for index in spent:
                    values[index] = None
        except Exception as error:
            error._label = lane.label  # type: ignore[attr-defined]
            raise
        finally:
            lane.label = outer
        return [values[index] for index in self._outputs]

    def _signature(self, args: list[Any]) -> tuple[Any, ...]:
        parts = []
        for way, x in zip(self.ways, args, strict=True):
            parts.append(x.shape)
            if way is Way.ARRAY:
                parts.append(x.tobytes())
            elif way is Way.BOXED and x.nbytes > _LARGEST_COPIED:
                parts.append(x.data.ptr)
        return tuple(parts)

    def _run_again(self, args: list[Any]) -> list[Any]:
        history, signature = self._history, self._signature(args)
        assert history is not None
        if (replay := history.replays.get(signature)) is not None:
            history.credit = min(history.credit + 1, _MOST_GRAPHS * _REPLAYS_FOR_A_CAPTURE)
            return replay(args)
        if len(history.runs) > 8 * _MOST_GRAPHS:
            history.runs.clear()
        runs = history.runs[signature] = history.runs.get(signature, 0) + 1
        if runs < _RUNS_BEFORE_CAPTURE or history.credit < _REPLAYS_FOR_A_CAPTURE:
            history.credit += runs >= _RUNS_BEFORE_CAPTURE
            return self._run(args)
        verdicts: list[bool] = []
        results = self._run(args, verdicts)
        history.runs[signature] = -np.inf
        if all(verdicts) and (replay := self._captured(args)) is not None:
            if len(history.replays) >= _MOST_GRAPHS:
                del history.replays[next(iter(history.replays))]
            history.replays[signature] = replay
            history.credit -= _REPLAYS_FOR_A_CAPTURE
            del history.runs[signature]
        return results

    def _captured(self, args: list[Any]) -> _Replay | None:
        try:
            return _Replay(self, args)
        except Exception:  # The steps have just run, so they can go on one by one.
            import logging

            logging.getLogger("weirflow").debug("A CUDA graph was not captured.", exc_info=True)
            return None


def _unboxed(tensor: EagerTensor) -> Any:
    value = unbox(tensor)
    if type(value) is GpuList and not is_only(tensor):
        value.is_shared = True
    return value


def _as_tensor(value: Any) -> EagerTensor:
    return value if isinstance(value, EagerTensor) else from_numpy(value)
