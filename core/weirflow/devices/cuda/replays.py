"""A segment as one step, which replays a CUDA graph once its inputs repeat.

A graph has fixed addresses. One launch copies the small inputs to its own buffers, and another
copies its results out. A large input is used where it lies, so its address is part of what must
repeat, as are all shapes and the values on the host.
"""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from weirflow.devices.cuda import copies
from weirflow.devices.cuda.gpu import Array, current_gpu
from weirflow.devices.cuda.segments import Segment, Way
from weirflow.devices.cuda.steps import Step

FEWEST_CAPTURED = 3  # Steps. A replay takes up to three launches itself.
LARGEST_CAPTURED = 4 << 20  # Bytes of a result. A kernel that large hides its launch.
_LARGEST_COPIED = 256 << 10  # Bytes of an input.
_RUNS_BEFORE_CAPTURE = 2
_MOST_GRAPHS = 8
_CAPTURE_COST = 16  # In runs.


class _Graph:
    """A CUDA graph, with the memory that it uses, which stays reserved while this lives."""

    def __init__(self, segment: Segment, args: list[Any]) -> None:
        gpu = self._gpu = current_gpu()
        self._buffers = {
            index: gpu.empty(x.shape, x.dtype)
            for index, (way, x) in enumerate(zip(segment.ways, args, strict=True))
            if way is Way.UPLOADED or (way is Way.BOXED and x.nbytes <= _LARGEST_COPIED)
        }
        self._held: dict[int, Any] = {}  # What each buffer has a copy of.
        self._results: list[tuple[tuple[int, ...], np.dtype, int]] = []

        def record() -> None:
            results = segment.run([self._buffers.get(index, x) for index, x in enumerate(args)])
            self._results += [(y.shape, y.dtype, y.data.ptr) for y in results]

        flag = self._flag = gpu.flag
        was_armed, flag.is_armed = flag.is_armed, False
        try:
            self._graph, self._reserved = gpu.capture(record)
        finally:
            self._can_fail, flag.is_armed = flag.is_armed, was_armed

    def __call__(self, args: list[Any]) -> list[Array]:
        gpu, held, self._held = self._gpu, self._held, {}  # Unknown, until the copies are made.
        inward: list[int] = []
        for index, buffer in self._buffers.items():
            if (x := args[index]) is not held.get(index):
                inward += copies.copies_to(buffer.data.ptr, x)
                held[index] = x
        copies.copy_all(inward)
        self._held = held
        self._flag.is_armed |= self._can_fail
        self._graph.launch(gpu.stream)
        results: list[Array] = []
        outward: list[int] = []
        for shape, dtype, address in self._results:
            results.append(y := gpu.empty(shape, dtype))
            outward += (y.data.ptr, address, y.nbytes)
        copies.copy_all(outward)
        return results


class _History(threading.local):
    """One thread's graphs for one segment, since a graph's buffers serve one run at a time."""

    def __init__(self) -> None:
        self.graphs: dict[Any, _Graph] = {}
        self.runs: dict[Any, float] = {}  # With each signature; minus infinity if it is hopeless.
        self.credit = _MOST_GRAPHS * _CAPTURE_COST  # Runs earn it, so captures cannot dominate.


class Replaying(Step):
    """The step for a segment. It also uploads the inputs that ride along."""

    def __init__(self, segment: Segment) -> None:
        may_capture = len(segment.members) >= FEWEST_CAPTURED
        on_host = () if may_capture else segment.members[0].step.host_outputs
        super().__init__(self._run_again if may_capture else self._run_once, (), on_host)
        self._segment, self._history = segment, _History()
        self._positions = {way: [i for i, w in enumerate(segment.ways) if w is way] for way in Way}

    def _run_once(self, args: list[Any], watch: Any = None) -> list[Any]:
        args = list(args)
        for index in self._positions[Way.UPLOADED]:
            args[index] = copies.upload(current_gpu(), args[index])
        return self._segment.run(args, watch)

    def _signature(self, args: list[Any]) -> tuple[Any, ...]:
        boxed = [args[index] for index in self._positions[Way.BOXED]]
        return (
            *[x.shape for x in args],
            *[args[index].tobytes() for index in self._positions[Way.ARRAY]],
            *[x.data.ptr for x in boxed if x.nbytes > _LARGEST_COPIED],
        )

    def _run_again(self, args: list[Any]) -> list[Any]:
        history, signature = self._history, self._signature(args)
        history.credit = min(history.credit + 1, _MOST_GRAPHS * _CAPTURE_COST)
        if (graph := history.graphs.get(signature)) is not None:
            return graph(args)
        if len(history.runs) > 8 * _MOST_GRAPHS:
            history.runs.clear()
        runs = history.runs[signature] = history.runs.get(signature, 0) + 1
        if runs < _RUNS_BEFORE_CAPTURE or history.credit < _CAPTURE_COST:
            return self._run_once(args)
        history.runs[signature], history.credit = -math.inf, history.credit - _CAPTURE_COST
        verdicts: list[bool] = []
        results = self._run_once(args, lambda *call: verdicts.append(_can_capture(*call)))
        if all(verdicts) and (graph := _captured(self._segment, args)) is not None:
            if len(history.graphs) >= _MOST_GRAPHS:
                del history.graphs[next(iter(history.graphs))]
            history.graphs[signature] = graph
            del history.runs[signature]
        return results


def _can_capture(step: Step, inputs: list[Any], outputs: list[Array]) -> bool:
    is_small = all(y.nbytes <= LARGEST_CAPTURED for y in outputs)
    return is_small and step.can_capture([x.shape for x in inputs])


def _captured(segment: Segment, args: list[Any]) -> _Graph | None:
    try:
        return _Graph(segment, args)
    except Exception:  # The steps have just run, so they can go on one by one.
        import logging

        logging.getLogger("weirflow").debug("A CUDA graph was not captured.", exc_info=True)
        return None
