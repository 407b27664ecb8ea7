"""Runs that all the tasks of an MPI job make together, and their transport.

Every task numbers its joint runs from 1. A message carries the number of its run, so one of an
earlier run is dropped and one of a later run is kept, and the fingerprint of its graph. A task
tells all the others when it is done or has failed. A run returns only when all are done, so an
error anywhere is an error everywhere. A task that has to wait says so, once, since otherwise tasks
whose graphs differ might wait for each other and never learn of it. One that computes for long
says so from time to time, lest it be taken for silent.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
import weakref
from collections.abc import MutableMapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from weirflow.devices.mpi import link
from weirflow.devices.names import place_of
from weirflow.devices.wire import Message, pack
from weirflow.frontend.scopes import working_in
from weirflow.ir import errors
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.values import EagerTensor, from_numpy

_PATIENCE = "WEIRFLOW_MPI_TIMEOUT"
_QUIET = 0.001  # Seconds for which a task waits before it says so.
# What a message says. One of _VALUE with no value is a dead token. In one of _FAILED, the key is
# the error's code, the path holds the task on which it began, and the value is its text. One of
# _COPY has the value of the variable that its key numbers. _RECORDED is _VALUE, to be answered
# with a receipt when its Recv runs.
_VALUE, _RECORDED, _COPY, _ALIVE, _DONE, _FAILED = range(6)
# A Send in a loop waits for a receipt after so many bytes, which keeps it from running far ahead
# of its Recv. A message counts for at least what its objects take.
_WINDOW, _LEAST = 1 << 22, 1 << 9
Path = tuple[int, ...]


class _Job(NamedTuple):
    """What all runs of one graph have in common."""

    fingerprint: int = 0
    transfers: Sequence[Any] = ()
    variables: Sequence[Any] = ()


class _Shared:
    lock = threading.RLock()  # One joint run at a time.
    is_running = False
    count = 0
    # By id: the variables of this task whose copies on the others are known to be like it.
    copied: ClassVar[MutableMapping[int, Any]] = weakref.WeakValueDictionary()


@functools.lru_cache(maxsize=1)
def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) or float("inf")
    raise ValueError(f"{_PATIENCE} must be a number of seconds, or 0 for no limit, not {text!r}.")


class _Run:
    """The transport of one run; `runtime.rendezvous` describes the methods that it must have."""

    def __init__(self, number: int, job: _Job) -> None:
        self._number = number
        self._fingerprint, self._transfers, self._variables = job
        self._unclaimed: dict[tuple[int, Path], Message] = {}
        self._unrecorded: dict[int, int] = {}  # By key: bytes sent since the last receipt.
        self._tickets: dict[tuple[int, Path], tuple[int, int]] = {}  # Each with its sender.
        self._arrived: list[tuple[int, EagerTensor | None]] = []
        self._unfinished = set(link.peers)
        self._idle_since, self._culprit = 0.0, link.rank
        self._has_waited, self.patience = False, float("inf")
        self._busy_since = time.monotonic()

    def _tell_all(self, says: int, key: int = 0, path: Path = (), value: Any = None) -> None:
        parts = pack(self._number, says, self._fingerprint, key, path, value)
        for peer in link.peers:
            link.send(peer, parts)

    def copy_variables(self) -> None:
        """As `lowering.copies` describes. Messages keep their order, so this precedes updates."""
        for index, variable in enumerate(self._variables):
            if id(variable) in _Shared.copied or place_of(variable._device).task != link.rank:
                continue
            with working_in(None):
                if ops.VarIsInitializedOp(variable.handle):  # If not, this run gives it its value.
                    value = ops.ReadVariableOp(variable.handle, dtype=variable.dtype)
                    self._tell_all(_COPY, index, (), value)
            _Shared.copied[id(variable)] = variable

    def send(self, key: int, peer: int, path: Path, value: EagerTensor | None) -> bool:
        sent = self._unrecorded.get(key, 0)
        says = _RECORDED if sent >= _WINDOW else _VALUE
        parts = pack(self._number, says, self._fingerprint, key, path, value)
        link.send(peer, parts)
        self._unrecorded[key] = (0 if says == _RECORDED else sent) + sum(map(len, parts), _LEAST)
        return says == _RECORDED

    def expect(self, key: int, peer: int, path: Path, ticket: int) -> None:
        if (message := self._unclaimed.pop((key, path), None)) is None:
            self._tickets[key, path] = ticket, peer
        else:
            self._deliver(message, ticket)

    def _deliver(self, message: Message, ticket: int) -> None:
        self._arrived.append((ticket, message.value))
        if message.says == _RECORDED:
            key, path = ~message.key, message.path
            link.send(message.peer, pack(self._number, _VALUE, self._fingerprint, key, path, None))

    def arrivals(self, is_idle: bool) -> list[tuple[int, EagerTensor | None]]:
        if not self._arrived:
            self.check()
        arrived, self._arrived = self._arrived, []
        if is_idle and not arrived:
            self._wait()
        return arrived

    def check(self) -> None:
        """Take in what has come, and raise if the run cannot go on."""
        for message in link.receive(self._number):
            self._idle_since = 0.0
            self._take(message)
        if link.gone and (gone := link.gone & self._unfinished):
            raise errors.UnavailableError(f"Task {min(gone)} has exited, and this run needs it.")
        if (now := time.monotonic()) - self._busy_since > self.patience / 4:
            self._busy_since = now
            self._tell_all(_ALIVE)

    def _take(self, message: Message) -> None:
        if message.says == _FAILED:
            (self._culprit,), kind = message.path, errors.BY_CODE[message.key]
            error = kind(np.asarray(message.value).tobytes().decode())
            error.add_note(f"This happened on task {self._culprit}.")
            raise error
        if message.fingerprint != self._fingerprint:
            low, high = sorted([link.rank, message.peer])
            raise errors.FailedPreconditionError(
                f"Tasks {low} and {high} are running graphs that differ in structure.\nEvery task "
                "must build the same graphs, and run them in the same order with the same fetches."
            )
        if message.says == _DONE:
            self._unfinished.discard(message.peer)
        elif message.says == _COPY:
            with working_in(None):
                ops.AssignVariableOp(self._variables[message.key].handle, message.value)
        elif message.says != _ALIVE:
            if (value := message.value) is not None:
                self._check_shape(value, self._transfers[message.key], message.peer)
            if (waiting := self._tickets.pop((message.key, message.path), None)) is None:
                self._unclaimed[message.key, message.path] = message
            else:
                self._deliver(message, waiting[0])

    def _check_shape(self, value: EagerTensor, edge: Any, sender: int) -> None:
        if value.dims != edge.kind.dims and not are_compatible(value.dims, edge.kind.dims):
            raise errors.InvalidArgumentError(
                f"{edge.label}: task {sender} sent shape {format_dims(value.dims)}, but task "
                f"{link.rank} expects {format_dims(edge.kind.dims)}.\nIf a size may differ "
                "between tasks, give it as None in the input_signature or the placeholder."
            )

    def _wait(self) -> None:
        now = self._busy_since = time.monotonic()
        self._idle_since = self._idle_since or now
        if not self._has_waited and now - self._idle_since > _QUIET:
            self._has_waited = True
            self._tell_all(_ALIVE)
        if now - self._idle_since > self.patience:
            awaited = (
                {peer for _, peer in self._tickets.values()} or self._unfinished or {link.rank}
            )
            raise errors.DeadlineExceededError(
                f"Task {link.rank} has waited {self.patience:g} s for task {min(awaited)}.\n"
                f"Every task must make this run. If one needs longer, raise {_PATIENCE}."
            )
        link.pause(now - self._idle_since)

    def finish(self, deadline: float) -> None:
        """Wait until all are done, and have what was sent to them."""
        self._tell_all(_DONE)
        self.check()
        while self._unfinished or link.is_sending:
            if time.monotonic() > deadline:
                raise errors.DeadlineExceededError("The run took longer than its timeout.")
            self._wait()
            self.check()

    def fail(self, error: BaseException) -> None:
        """End the run on all tasks, with this error. One that came from another is passed on too,
        which shows that this task is alive."""
        _Shared.copied.clear()
        if isinstance(error, errors.OpError):
            code, text = error.error_code, error.message
        elif isinstance(error, KeyboardInterrupt):
            code, text = errors.CancelledError.error_code, f"Task {link.rank} was interrupted."
        else:
            code, text = errors.UnknownError.error_code, f"{type(error).__name__}: {error}"
        if isinstance(error, errors.DeadlineExceededError):
            link.suspects.update(self._unfinished - link.gone - {self._culprit})
        encoded = np.frombuffer(text.encode(errors="replace"), np.uint8)
        self._tell_all(_FAILED, code, (self._culprit,), from_numpy(encoded))


class JointExecutor:
    """Runs this task's part of a graph. `transfers` and `fingerprint` are its `Partitions`'."""

    def __init__(
        self, executor: Any, transfers: Sequence[Any], fingerprint: int, variables: Sequence[Any]
    ) -> None:
        self._executor, self._job = executor, _Job(fingerprint, transfers, variables)

    def __call__(self, inputs: Sequence[Tensor], timeout: float = 0) -> list[Tensor]:
        deadline = time.monotonic() + (timeout or float("inf"))
        with _Shared.lock:
            if _Shared.is_running:
                raise errors.FailedPreconditionError(
                    "A run that spans tasks cannot be started from a callback of another."
                )
            run = _Run(_Shared.count + 1, self._job)
            try:  # Counted in here, so that Ctrl-C leaves no counted run that the others wait for.
                _Shared.count, _Shared.is_running = _Shared.count + 1, True
                run.patience = _seconds(os.environ.get(_PATIENCE, "600"))
                run.copy_variables()
                results = self._executor(inputs, timeout, run)
                run.finish(deadline)
            except BaseException as error:
                run.fail(error)
                raise
            finally:
                _Shared.is_running = False
        return results


@contextlib.contextmanager
def preparing() -> Any:
    """Around what leads up to a joint run. If it fails here, the run fails on the other tasks."""
    with _Shared.lock:
        count = _Shared.count
        try:
            yield
        except BaseException as error:
            if _Shared.count == count and not _Shared.is_running:
                _Shared.count += 1
                _Run(_Shared.count, _Job()).fail(error)
            raise
