"""This process's link to the others of its MPI job. Importing this module starts MPI.

Nothing here blocks inside MPI, and no MPI collective is used, since neither could be cancelled.
Messages from one task arrive in the order sent. They use one tag of COMM_WORLD.
"""

from __future__ import annotations

import atexit
import collections
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.ir.errors import UnavailableError

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise UnavailableError(
        "This process is part of an MPI job, but MPI cannot be loaded.\n"
        "Install the `mpi` extra: pip install 'weirflow[mpi]'."
    ) from error

_TAG = 30582
_SPIN = 0.002  # Seconds for which a wait only yields the core, before it starts to sleep.
_FAREWELL = 3.0  # Seconds for which a process that exits waits for the others to say so too.


class Link:
    """`gone` holds the tasks that have exited, and `suspects` those that let a deadline pass and
    have not been heard from since. An empty message says that its sender is exiting."""

    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        self.peers = [task for task in range(self.size) if task != self.rank]
        self.gone: set[int] = set()
        self.suspects: set[int] = set()
        self._process, self._status = os.getpid(), MPI.Status()
        self._outgoing: collections.deque[tuple[Any, bytes]] = collections.deque()
        self._incoming: dict[int, collections.deque[tuple[Any, np.ndarray]]] = {}

    def send(self, peer: int, message: bytes) -> None:
        """Start sending. `receive` also moves what is under way along."""
        if not (request := self._world.Isend(message, peer, _TAG)).Test():
            self._outgoing.append((request, message))

    def receive(self) -> Iterator[tuple[int, np.ndarray]]:
        """The messages that have come whole, each with its sender."""
        while self._outgoing and self._outgoing[0][0].Test():
            self._outgoing.popleft()
        while (found := self._world.Improbe(MPI.ANY_SOURCE, _TAG, self._status)) is not None:
            message = np.empty(self._status.Get_count(), np.uint8)
            queue = self._incoming.setdefault(self._status.Get_source(), collections.deque())
            queue.append((found.Irecv(message), message))
        for peer, queue in self._incoming.items():
            while queue and queue[0][0].Test():
                self.suspects.discard(peer)
                if len(message := queue.popleft()[1]):
                    yield peer, message
                else:
                    self.gone.add(peer)

    @property
    def is_sending(self) -> bool:
        return bool(self._outgoing)

    def pause(self, waited: float) -> None:
        """Let others have the core: the longer the wait so far, the longer the pause."""
        if waited < _SPIN or self._outgoing or any(self._incoming.values()):
            os.sched_yield()
        else:
            time.sleep(min(waited / 20, 0.002))

    def close(self) -> None:
        """Tell the others. If one has stopped answering, end the job, which would wait for ever."""
        if MPI.Is_finalized() or os.getpid() != self._process:
            return
        for peer in self.peers:
            self.send(peer, b"")
        start = time.monotonic()
        while (waited := time.monotonic() - start) < _FAREWELL:
            collections.deque(self.receive(), maxlen=0)
            if len(self.gone) == len(self.peers) and not self._outgoing:
                return
            self.pause(waited)
        if self.suspects:
            sys.stdout.flush()
            print(
                f"Ending the job: task {min(self.suspects)} is silent.", file=sys.stderr, flush=True
            )
            self._world.Abort(1)


link = Link()
atexit.register(link.close)
