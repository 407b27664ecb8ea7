"""Runs that all the tasks of an MPI job make together, and their transport.

Every task numbers its joint runs from 1. A message carries the number of its run, so one of an
earlier run is dropped and one of a later run is kept, and the fingerprint of its graph. A task
tells all the others when it starts, and when it is done or has failed. A run returns only when all
are done, so an error anywhere is an error everywhere.
"""

from __future__ import annotations

import contextlib
import enum
import os
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from weirflow.devices.mpi import link
from weirflow.devices.wire import Reader, Writer
from weirflow.ir import errors
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.ir.tensor import Tensor
from weirflow.runtime.values import EagerTensor

_PATIENCE = "WEIRFLOW_MPI_TIMEOUT"
Path = tuple[int, ...]


class _Says(enum.IntEnum):
    START, LIVE, DEAD, DONE, FAILED = range(5)


class _Message(NamedTuple):
    """For FAILED, `key` is the error's code, and `path` holds the task on which it began."""

    peer: int
    says: int
    run: int
    fingerprint: int
    key: int
    path: Path
    rest: Reader


class _Shared:
    lock = threading.RLock()  # One joint run at a time.
    is_running = False
    count = 0
    early: list[_Message] = []  # noqa: RUF012 (Of runs that have not started here.)


def _patience() -> float:
    text = os.environ.get(_PATIENCE, "600")
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) or float("inf")
    raise ValueError(f"{_PATIENCE} must be a number of seconds, or 0 for no limit, not {text!r}.")


class _Run:
    """The transport of one run; `runtime.rendezvous` describes the methods that it must have."""

    def __init__(self, fingerprint: int = 0, transfers: Sequence[Any] = ()) -> None:
        _Shared.count += 1
        self._number, self._fingerprint, self._transfers = _Shared.count, fingerprint, transfers
        self._unclaimed: dict[tuple[int, Path], EagerTensor | None] = {}
        self._tickets: dict[tuple[int, Path], tuple[int, int]] = {}  # Each with its sender.
        self._arrived: list[tuple[int, EagerTensor | None]] = []
        self._busy = set(link.peers)  # Those that are not done.
        self._idle_since, self._culprit = 0.0, link.rank

    def _header(self, says: _Says, key: int = 0, path: Path = ()) -> Writer:
        writer = Writer()
        writer.numbers(says, self._number, self._fingerprint, key, len(path))
        writer.numbers(*path)
        return writer

    def _tell_all(self, writer: Writer) -> None:
        message = writer.joined()
        for peer in link.peers:
            link.send(peer, message)

    def start(self) -> None:
        self._tell_all(self._header(_Says.START))
        self._patience = _patience()
        early, _Shared.early = _Shared.early, []
        _Shared.early += [message for message in early if message.run > self._number]
        for message in early:
            if message.run == self._number:
                self._take(message)

    def send(self, key: int, peer: int, path: Path, value: EagerTensor | None) -> None:
        writer = self._header(_Says.DEAD if value is None else _Says.LIVE, key, path)
        if value is not None:
            writer.tensor(value)
        link.send(peer, writer.joined())

    def expect(self, key: int, peer: int, path: Path, ticket: int) -> None:
        if (key, path) in self._unclaimed:
            self._arrived.append((ticket, self._unclaimed.pop((key, path))))
        else:
            self._tickets[key, path] = ticket, peer

    def arrivals(self, is_idle: bool) -> list[tuple[int, EagerTensor | None]]:
        if not self._arrived:
            self.check()
        arrived, self._arrived = self._arrived, []
        if is_idle and not arrived:
            self._wait()
        return arrived

    def check(self) -> None:
        """Take in what has come, and raise if the run cannot go on."""
        for peer, data in link.receive():
            reader, self._idle_since = Reader(data), 0.0
            says, run, fingerprint, key, depth = reader.numbers(5)
            message = _Message(peer, says, run, fingerprint, key, reader.numbers(depth), reader)
            if run == self._number:
                self._take(message)
            elif run > self._number:
                _Shared.early.append(message)
        if link.gone and (gone := link.gone & self._busy):
            raise errors.UnavailableError(f"Task {min(gone)} has exited, and this run needs it.")

    def _take(self, message: _Message) -> None:
        if message.says == _Says.FAILED:
            (self._culprit,), kind = message.path, errors.BY_CODE[message.key]
            error = kind(message.rest.text().decode(errors="replace"))
            error.add_note(f"This happened on task {self._culprit}.")
            raise error
        if message.fingerprint != self._fingerprint:
            low, high = sorted([link.rank, message.peer])
            raise errors.FailedPreconditionError(
                f"Tasks {low} and {high} are running graphs that differ in structure.\nEvery task "
                "must build the same graphs, and run them in the same order with the same fetches."
            )
        if message.says == _Says.DONE:
            self._busy.discard(message.peer)
        elif message.says != _Says.START:
            value = self._value_in(message) if message.says == _Says.LIVE else None
            if (waiting := self._tickets.pop((message.key, message.path), None)) is None:
                self._unclaimed[message.key, message.path] = value
            else:
                self._arrived.append((waiting[0], value))

    def _value_in(self, message: _Message) -> EagerTensor:
        value, edge = message.rest.tensor(), self._transfers[message.key]
        if not are_compatible(value.dims, edge.kind.dims):
            raise errors.InvalidArgumentError(
                f"{edge.label}: task {message.peer} sent shape {format_dims(value.dims)}, but "
                f"task {link.rank} expects {format_dims(edge.kind.dims)}."
            )
        return value

    def _wait(self) -> None:
        now = time.monotonic()
        self._idle_since = self._idle_since or now
        if now - self._idle_since > self._patience:
            awaited = {peer for _, peer in self._tickets.values()} or self._busy or {link.rank}
            raise errors.DeadlineExceededError(
                f"Task {link.rank} has waited {self._patience:g} s for task {min(awaited)}.\n"
                f"Every task must make this run. If one needs longer, raise {_PATIENCE}."
            )
        link.pause(now - self._idle_since)

    def finish(self, deadline: float) -> None:
        """Wait until all are done, and have what was sent to them."""
        self._tell_all(self._header(_Says.DONE))
        self.check()
        while self._busy or link.is_sending:
            if time.monotonic() > deadline:
                raise errors.DeadlineExceededError("The run took longer than its timeout.")
            self._wait()
            self.check()

    def fail(self, error: BaseException) -> None:
        """End the run on all tasks, with this error. One that came from another is passed on too,
        which shows that this task is alive."""
        if isinstance(error, errors.OpError):
            code, text = error.error_code, error.message
        elif isinstance(error, KeyboardInterrupt):
            code, text = errors.CancelledError.error_code, f"Task {link.rank} was interrupted."
        else:
            code, text = errors.UnknownError.error_code, f"{type(error).__name__}: {error}"
        if isinstance(error, errors.DeadlineExceededError):
            link.suspects |= self._busy - link.gone - {self._culprit}
        writer = self._header(_Says.FAILED, code, (self._culprit,))
        writer.text(text.encode(errors="replace"))
        self._tell_all(writer)


class JointExecutor:
    """Runs this task's part of a graph. `transfers` and `fingerprint` are its `Partitions`'."""

    def __init__(self, executor: Any, transfers: Sequence[Any], fingerprint: int) -> None:
        self._executor, self._transfers, self._fingerprint = executor, transfers, fingerprint

    def __call__(self, inputs: Sequence[Tensor], timeout: float = 0) -> list[Tensor]:
        deadline = time.monotonic() + (timeout or float("inf"))
        with _Shared.lock:
            if _Shared.is_running:
                raise errors.FailedPreconditionError(
                    "A run that spans tasks cannot be started from a callback of another."
                )
            run = _Run(self._fingerprint, self._transfers)
            try:
                _Shared.is_running = True
                run.start()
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
                _Run().fail(error)
            raise
