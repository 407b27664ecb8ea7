"""The processes of an MPI job, which device names call tasks."""

from __future__ import annotations

from weirflow.frontend.devices import may_be_in_a_job


def task_count() -> int:
    """How many processes `mpiexec` started; 1 without it."""
    if not may_be_in_a_job():
        return 1
    from weirflow.devices.mpi import link

    return link.size


def task_index() -> int:
    """The rank of this process; 0 without MPI."""
    if not may_be_in_a_job():
        return 0
    from weirflow.devices.mpi import link

    return link.rank
