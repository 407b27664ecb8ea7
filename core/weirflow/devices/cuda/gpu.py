"""One GPU: its stream, its memory, and the copies to and from the host.

All our work on a GPU goes through one stream, and CuPy's pool hands a freed block only to later
work of the stream that it was taken for. So our own buffers need no events. Memory that something
else may reuse (pinned blocks, other libraries' arrays) is kept until an event has passed.

Arrays are `cupy.ndarray`s that are contiguous, and never change once their kernel has run.
"""

from __future__ import annotations

import collections
import functools
import math
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from weirflow.devices.cuda import driver
from weirflow.ir.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
)

Array: TypeAlias = Any
"""A `cupy.ndarray`."""

_MOST_KEPT = 256 << 20  # Bytes of pinned memory for which the host may run ahead.
# How CUDA and its libraries say that they found no memory. Only CuPy's pool raises a MemoryError.
_NO_MEMORY = re.compile(r"cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CU\w+_ALLOC_FAILED")


class Flag:
    """Where one thread's kernels on one GPU report the first bad value: its site, two numbers."""

    def __init__(self, gpu: Gpu) -> None:
        with gpu:
            self.array = gpu.empty((3,), np.dtype(np.int64))
            self.array.data.memset_async(0, self.array.nbytes, gpu.stream)
        self.is_armed = False  # Whether such a kernel has been launched since it was read.


class _Lane(threading.local):
    """What one thread is doing with GPUs."""

    def __init__(self) -> None:
        self.gpus: list[Gpu] = []  # Those entered; the last is current.
        self.outer_streams: list[Any] = []  # For each, CuPy's current one until then.
        self.flags: dict[Gpu, Flag] = {}
        self.label = ""  # Of the node whose kernel is running; empty for an eager op.
        self.outputs: Sequence[tuple[Any, np.dtype]] = ()  # Its outputs' dims and dtypes.
        self.reserved: list[Any] | None = None  # What a graph under capture must keep alive.


lane = _Lane()
_sites: dict[tuple[str, ...], int] = {}
_site_list: list[tuple[str, ...]] = [()]  # A flag of 0 means that all is well.
_sites_lock = threading.Lock()


def site_number(texts: Sequence[str]) -> int:
    """The number by which the running node's kernel reports the message made of these texts."""
    site = lane.label, *texts
    with _sites_lock:
        if site not in _sites:
            _sites[site] = len(_site_list)
            _site_list.append(site)
        return _sites[site]


class _Pageable(np.ndarray):
    """Bytes in place of pinned ones. A copy to or from them may make the host wait."""

    @property
    def ptr(self) -> int:
        return self.ctypes.data


class Pinned(NamedTuple):
    """An array's elements, on the host or on their way there."""

    memory: Any
    shape: tuple[int, ...]
    dtype: np.dtype

    def as_array(self) -> np.ndarray:
        size = math.prod(self.shape) * self.dtype.itemsize
        if not size:
            return np.empty(self.shape, self.dtype)
        return np.frombuffer(self.memory, np.uint8, size).view(self.dtype).reshape(self.shape)


class Gpu:
    """Inside `with gpu:`, it and its stream are CuPy's current ones. The methods need that."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy, self.index, self.device = cupy, index, cupy.cuda.Device(index)
        with self.device:
            self.stream = cupy.cuda.Stream()
            self._capturing = cupy.cuda.Stream(non_blocking=True)
        self.functions: dict[Any, Any] = {}  # Loaded kernels.
        self._capture_lock, self._lock = threading.Lock(), threading.RLock()
        self._kept: collections.deque[tuple[Any, object, int]] = collections.deque()
        self._kept_bytes = 0
        self.shared: collections.deque[object] = collections.deque()
        """Memory that another library has seen, and that a stream of its own may still read."""

    def __enter__(self) -> Gpu:
        self.device.__enter__()
        lane.outer_streams.append(self.cupy.cuda.get_current_stream())
        self.stream.__enter__()
        lane.gpus.append(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        lane.gpus.pop()
        self.stream.__exit__(None, None, None)
        lane.outer_streams.pop().use()  # CuPy forgets one that was chosen outside any block.
        self.device.__exit__(None, None, None)
        if error is not None and _is_out_of_memory(error):
            with self.device:  # What the pool keeps for later is of no use to the driver.
                self.cupy.get_default_memory_pool().free_all_blocks()
            shortage = MemoryError(f"The GPU is out of memory ({error}).")
            vars(shortage).update(vars(error))
            raise shortage from error

    # Memory

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        if self.shared and lane.reserved is None:
            self._release_shared()
        size = math.prod(shape) * dtype.itemsize
        if size >> 62:
            raise MemoryError(f"A tensor of shape {list(shape)} is too large.")
        return self.cupy.ndarray(shape, dtype, self.cupy.cuda.alloc(size))

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        array = self.empty(shape, dtype)
        array.data.memset_async(0, array.nbytes)
        return array

    def copy(self, array: Array) -> Array:
        copy = self.empty(array.shape, array.dtype)
        copy.data.copy_from_device_async(array.data, copy.nbytes)
        return copy

    def view(self, array: Array, shape: tuple[int, ...], dtype: np.dtype, offset: int = 0) -> Array:
        """The array's memory from this byte on, which is copied if the dtype cannot start there."""
        if 0 in shape:
            return self.empty(shape, dtype)
        memory = array.data + offset if offset else array.data
        view = self.cupy.ndarray(shape, dtype, memory)
        return self.copy(view) if memory.ptr % dtype.itemsize else view

    def _release_shared(self) -> None:
        count = len(self.shared)
        with self._capture_lock:  # CUDA cannot wait for a device while it captures.
            self.device.synchronize()
        with self._lock:
            for _ in range(min(count, len(self.shared))):
                self.shared.popleft()

    def _keep(self, memory: object, size: int) -> None:
        """Hold on to it until the stream has done all that it has been given so far."""
        event = self.stream.record(self.cupy.cuda.Event(disable_timing=True))
        with self._lock:
            self._kept.append((event, memory, size))
            self._kept_bytes += size
            while len(self._kept) > 1 and self._kept_bytes - size > _MOST_KEPT:
                self._kept[0][0].synchronize()
                self._release_kept()
            self._release_kept()

    def _release_kept(self) -> None:
        with self._lock:
            while self._kept and self._kept[0][0].done:
                self._kept_bytes -= self._kept.popleft()[2]

    # Copies. Only `download` waits.

    def upload(self, values: np.ndarray) -> Array:
        pinned = self._pinned(values)
        pinned.as_array()[...] = values
        return self.swap_in(pinned)

    def download(self, array: Array) -> np.ndarray:
        pinned = self._pinned(array)
        self.wait((array, pinned))
        return pinned.as_array()

    def swap_out(self, array: Array) -> Pinned:
        pinned = self._pinned(array)
        array.data.copy_to_host_async(pinned.memory.ptr, array.nbytes, self.stream)
        self._keep(pinned.memory, array.nbytes)
        return pinned

    def swap_in(self, pinned: Pinned) -> Array:
        with self.stream:  # Under capture too, since it happens once and not at every replay.
            array = self.empty(pinned.shape, pinned.dtype)
            array.data.copy_from_host_async(pinned.memory.ptr, array.nbytes, self.stream)
        self._keep(pinned.memory, array.nbytes)
        return array

    def _pinned(self, like: Any) -> Pinned:
        """CuPy rounds pinned blocks up to a power of two and keeps them, so large ones are not."""
        if like.nbytes <= _MOST_KEPT:
            try:
                memory = self.cupy.cuda.alloc_pinned_memory(like.nbytes)
                return Pinned(memory, like.shape, like.dtype)
            except self.cupy.cuda.runtime.CUDARuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
        return Pinned(_Pageable(like.nbytes, np.uint8), like.shape, like.dtype)

    # Waiting, and the errors that it brings

    @property
    def flag(self) -> Flag:
        return lane.flags.get(self) or lane.flags.setdefault(self, Flag(self))

    def wait(self, *copies: tuple[Array, Pinned]) -> None:
        """Make these copies, wait for the stream, and raise if a kernel has met a bad value."""
        flag, report = lane.flags.get(self), None
        if flag and flag.is_armed:
            copies = (*copies, (flag.array, report := self._pinned(flag.array)))
        try:
            for array, pinned in copies:
                array.data.copy_to_host_async(pinned.memory.ptr, array.nbytes, self.stream)
        finally:
            self.stream.synchronize()
        self._release_kept()
        if flag and report:
            site, *numbers = report.as_array().tolist()
            flag.is_armed = False
            if site:
                flag.array.data.memset_async(0, flag.array.nbytes, self.stream)
                raise _reported(site, numbers)

    # CUDA graphs

    def capture(self, work: Callable[[], None]) -> tuple[Any, list[Any]]:
        """The kernels that `work` launches as a graph, and the memory that the graph uses."""
        reserved: list[Any] = []
        allocate = self.cupy.cuda.get_allocator()

        def reserve(size: int) -> Any:
            reserved.append(allocate(size))
            return reserved[-1]

        with self._capture_lock, self._capturing, self.cupy.cuda.using_allocator(reserve):
            try:  # Not even Ctrl-C may leave the stream capturing.
                self._capturing.begin_capture()
                lane.reserved = reserved
                work()
            finally:
                lane.reserved = None
                graph = self._capturing.end_capture()
        return graph, reserved


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.match(str(error)))


def _reported(site: int, numbers: list[int]) -> InvalidArgumentError:
    label, message, *texts = _site_list[site]
    message += "".join(f"{number}{text}" for number, text in zip(numbers, texts, strict=False))
    if not label:
        return InvalidArgumentError(message)
    error = InvalidArgumentError(f"{label}: {message}")
    error._is_final = True  # type: ignore[attr-defined]
    return error


def settle() -> None:
    """Raise for any bad value that this thread's kernels have met. It waits only if they could."""
    for gpu, flag in list(lane.flags.items()):
        if flag.is_armed:
            with gpu:
                gpu.wait()


def current_gpu() -> Gpu:
    if not lane.gpus:
        raise FailedPreconditionError("weirflow.extend.cuda works only inside a GPU kernel.")
    return lane.gpus[-1]


_opening = threading.Lock()
_opened = functools.cache(Gpu)


def gpu_at(index: int) -> Gpu:
    with _opening:
        try:
            return _opened(driver.find().cupy, index)
        except RuntimeError as error:  # Another process has filled it, or has it to itself.
            kind = ResourceExhaustedError if _is_out_of_memory(error) else UnavailableError
            raise kind(f"GPU:{index} cannot be used ({error}).") from error
