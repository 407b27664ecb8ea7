"""Devices, streams, events, graphs and memory pools."""

import collections
import contextlib
import ctypes
import functools
import itertools
import threading

import numpy as np

__all__ = [
    "Device",
    "Event",
    "Graph",
    "MemoryPointer",
    "MemoryPool",
    "PinnedMemoryPointer",
    "Stream",
    "UnownedMemory",
    "alloc",
    "alloc_pinned_memory",
    "get_allocator",
    "get_current_stream",
    "using_allocator",
]

GPUS = 2
POISON = 0xFF  # A NaN in every float, and -1 in every integer.
GUARD = 256  # Bytes on both sides of a block.

counts = collections.Counter()
"""Of waits, launches, replays, captures, uploads and downloads."""
lock = threading.RLock()
streams = {}  # By their addresses.


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class _Current(threading.local):
    def __init__(self):
        self.devices, self.allocator = [0], None
        self.streams = {}  # Each device's current one.
        self.entered = collections.defaultdict(lambda: [_LEGACY])


current = _Current()


def raw(address, size):
    """Memory by its address alone, as a kernel has it."""
    return np.frombuffer((ctypes.c_char * size).from_address(address or id(raw)), np.uint8)


class Device:
    def __init__(self, device=None):
        self.id = current.devices[-1] if device is None else device

    compute_capability = "90"

    def __enter__(self):
        if self.id >= GPUS:
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        current.devices.append(self.id)
        return self

    def __exit__(self, *args):
        current.devices.pop()

    def synchronize(self):
        assert not any(each.captured is not None for each in streams.values()), "a capture is open"
        counts["waits"] += 1
        drain_all()


def drain_all():
    for stream in list(streams.values()):
        stream.drain()


class Stream:
    _addresses = itertools.count(4096, 64)

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self._addresses)
        self.device_id, self._is_blocking = current.devices[-1], not non_blocking
        self._queue, self._given, self._done = collections.deque(), 0, 0
        self.captured = None
        streams[self.ptr] = self

    def __enter__(self):
        current.entered[self.device_id].append(self)
        return self.use()

    def __exit__(self, *args):
        """As in CuPy, the enclosing block's becomes current, whatever `use` had chosen."""
        current.entered[self.device_id].pop()
        current.streams[self.device_id] = current.entered[self.device_id][-1]

    def use(self):
        assert self.device_id == current.devices[-1] or not self.ptr, "it is another device's"
        current.streams[current.devices[-1]] = self
        return self

    def enqueue(self, work):
        with lock:
            if self.captured is not None:
                self.captured.append(work)
            elif self.ptr:
                self._queue.append(work)
                self._given += 1
            else:  # The legacy stream waits for all that block.
                for other in [each for each in streams.values() if each._is_blocking]:
                    other.drain()
                work()

    def refuse_capture(self, what):
        if self.captured is not None:
            raise RuntimeError(f"the current stream is capturing, so {what} is disallowed")

    def drain(self, until=None):
        with lock:
            while self._queue and (until is None or self._done < until):
                self._done += 1
                self._queue.popleft()()

    def synchronize(self):
        self.refuse_capture("waiting")
        counts["waits"] += 1
        self.drain()

    def record(self, event=None):
        self.refuse_capture("an event")
        event = event or Event()
        event.stream, event.position = self, self._given
        return event

    def wait_event(self, event):
        other, position = event.stream, event.position
        if other is not self:
            self.enqueue(lambda: other.drain(position))

    def begin_capture(self, mode=None):
        assert self.ptr and self.captured is None
        self.captured = []

    def end_capture(self):
        counts["captures"] += 1
        work, self.captured = self.captured, None
        return Graph(work)


_LEGACY = Stream(null=True)


def get_current_stream(device_id=-1):
    return current.streams.get(current.devices[-1], _LEGACY)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.stream, self.position = _LEGACY, 0

    @property
    def done(self):
        return self.stream._done >= self.position

    def synchronize(self):
        counts["waits"] += 1
        self.stream.drain(self.position)


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        counts["replays"] += 1
        for work in self._work:
            (stream or get_current_stream()).enqueue(work)


class _Block:
    """Never given back to the system, so that a stale address still reads something."""

    all = ()

    def __init__(self, size):
        self._bytes = np.full(size + 3 * GUARD, POISON, np.uint8)
        start = GUARD + -self._bytes.ctypes.data % GUARD
        self.ptr, self.size = self._bytes.ctypes.data + start, size
        self._guards = self._bytes[:start], self._bytes[start + size :]
        self.payload = self._bytes[start : start + size]
        _Block.all = (self, _Block.all)

    def poison(self, byte=POISON):
        self.payload[:] = byte

    def check(self):
        assert min(guard.min() for guard in self._guards) == POISON, "a write was out of bounds"


class _PooledMemory:
    def __init__(self, block, stream):
        self.ptr, self.size, self.device_id = block.ptr, block.size, current.devices[-1]
        self._block, self._stream, self._pool = block, stream, pool
        pool.used += block.size
        pool.peak = max(pool.peak, pool.used)

    def __del__(self):
        self._pool.used -= self.size
        self._pool.freed.append((self._stream, self.device_id, self._block))


class MemoryPool:
    """As CuPy's does, it gives a freed block to the next request of the stream that it was for."""

    def __init__(self):
        self.used = self.peak = self._limit = 0
        self.freed = collections.deque()  # Finalisers only append, whatever they interrupt.
        self._free = collections.defaultdict(list)

    def malloc(self, size):
        if size >> 32 or (self._limit and self.used + size > self._limit):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
        if not size:
            return MemoryPointer(UnownedMemory(0, 0, None), 0)
        stream = get_current_stream()
        with lock:
            while self.freed:
                owner, device, block = self.freed.popleft()
                self._free[owner, device, block.size].append(block)
                if owner.captured is None and owner.ptr:
                    owner.enqueue(block.check)
            free = self._free[stream, current.devices[-1], size]
            block = free.pop() if free else _Block(size)
            if stream.captured is None:
                stream.enqueue(block.poison)
        return MemoryPointer(_PooledMemory(block, stream), 0)

    def set_limit(self, size=None):
        self._limit = size

    def free_all_blocks(self):
        counts["purges"] += 1

    def used_bytes(self):
        return self.used


pool = MemoryPool()


def get_allocator():
    return current.allocator or pool.malloc


def alloc(size):
    return get_allocator()(size)


@contextlib.contextmanager
def using_allocator(allocator=None):
    outer, current.allocator = current.allocator, allocator
    try:
        yield
    finally:
        current.allocator = outer


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self._owner = ptr, size, owner
        self.device_id = current.devices[-1] if device_id < 0 else device_id


def _copy(target, source, size, stream):
    (stream or get_current_stream()).enqueue(lambda: ctypes.memmove(target, source, size))


class MemoryPointer:
    def __init__(self, mem, offset):
        assert mem.ptr or not offset, "an empty array has no address"
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def _check(self, size):
        assert 0 <= self.ptr - self.mem.ptr <= self.mem.size - size, "the copy is out of bounds"

    def copy_from_device_async(self, src, size, stream=None):
        self._check(size)
        _copy(self.ptr, src.ptr, size, stream)

    def copy_from_host_async(self, mem, size, stream=None):
        (stream or get_current_stream()).refuse_capture("an upload")
        self._check(size)
        counts["uploads"] += 1
        _copy(self.ptr, mem, size, stream)

    def copy_to_host_async(self, mem, size, stream=None):
        (stream or get_current_stream()).refuse_capture("a download")
        self._check(size)
        counts["downloads"] += 1
        _copy(mem, self.ptr, size, stream)

    def memset_async(self, value, size, stream=None):
        self._check(size)
        address = self.ptr
        (stream or get_current_stream()).enqueue(lambda: ctypes.memset(address, value, size))


class PinnedMemoryPointer:
    """It is poisoned, and offered to the next request, as soon as its holder lets go."""

    def __del__(self):
        self._block.poison()
        self._free.append(self._block)


@functools.cache
def _pinned_type(size):
    return type("Pinned", (ctypes.c_char * size, PinnedMemoryPointer), {"_free": []})


def alloc_pinned_memory(size):
    with lock:
        kind = _pinned_type(size)
        block = kind._free.pop() if kind._free else _Block(size)
    pointer = kind.from_address(block.ptr)
    pointer._block, pointer.ptr = block, block.ptr
    return pointer
