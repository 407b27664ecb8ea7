"""`wf.config.threading`. One pool serves both kinds of parallelism, so it has the larger count."""

from __future__ import annotations

import operator

from weirflow.runtime import pool

_counts = {"intra": 0, "inter": 0}


def _set(kind: str, num_threads: int) -> None:
    if operator.index(num_threads) < 0:
        raise ValueError(f"The number of threads cannot be negative, but is {num_threads}.")
    _counts[kind] = num_threads
    # Asking only that ops not overlap says nothing about the threads within one.
    pool.set_threads(max(_counts.values()) if _counts["intra"] else 0)


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """How many threads may work on a run, the caller included; 0 for the default."""
    _set("intra", num_threads)


def get_intra_op_parallelism_threads() -> int:
    """The count that was set, or 0 for the default."""
    return _counts["intra"]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Raises the count that `set_intra_op_parallelism_threads` gave, if this one is larger."""
    _set("inter", num_threads)


def get_inter_op_parallelism_threads() -> int:
    """The count that was set, or 0."""
    return _counts["inter"]
