"""Time and memory, for comparisons."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable


def fastest(*contenders: Callable[[], object], rounds: int = 15) -> list[float]:
    """The best time of each, in seconds. They take turns, so that noise falls on all alike."""
    best = [float("inf")] * len(contenders)
    for _ in range(rounds):
        for index, contender in enumerate(contenders):
            start = time.perf_counter()
            contender()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def peak_resident_bytes() -> int:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
