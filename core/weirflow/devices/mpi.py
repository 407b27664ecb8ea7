"""This process's link to the others of its MPI job. Importing this module starts MPI."""

from __future__ import annotations

import atexit
import os
import sys
import time

from weirflow.devices.mailbox import Mailbox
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


class Link(Mailbox):
    """It uses one tag of COMM_WORLD, since making a communicator of our own would block."""

    def __init__(self) -> None:
        super().__init__(MPI, _TAG)
        self.rank, self.size = MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size()
        self.peers = [task for task in range(self.size) if task != self.rank]
        self._process = os.getpid()

    def pause(self, waited: float) -> None:
        """Let others have the core: the longer the wait so far, the longer the pause."""
        if waited < _SPIN or self.is_sending or self.is_receiving:
            os.sched_yield()
        else:
            time.sleep(min(waited / 20, 0.002))

    def close(self) -> None:
        """Tell the others. If one has stopped answering, end the job, which would wait for ever."""
        if MPI.Is_finalized() or os.getpid() != self._process:
            return
        for peer in self.peers:
            self.send(peer, [b""])
        start = time.monotonic()
        while (waited := time.monotonic() - start) < _FAREWELL:
            self.receive(sys.maxsize)
            if len(self.gone) == len(self.peers) and not self.is_sending:
                return
            self.pause(waited)
        if self.suspects:
            sys.stdout.flush()
            print(
                f"Ending the job: task {min(self.suspects)} is silent.", file=sys.stderr, flush=True
            )
            MPI.COMM_WORLD.Abort(1)


link = Link()
atexit.register(link.close)
