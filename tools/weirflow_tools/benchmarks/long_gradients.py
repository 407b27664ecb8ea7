"""Gradients of long loops. The status is 1 unless their time grows linearly, and `checkpoints=1000`
keeps a million steps over 1,000 floats within 100 MB and 3 times the time of saving everything."""

from __future__ import annotations

import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import weirflow as wf
from weirflow.runtime import allocator

COUNTS = [10_000, 100_000, 1_000_000]
# Of the time for each step, from the shortest loop to the longest. Quadratic time would make it
# 100.
MOST_GROWTH = 2
MOST_MEGABYTES = 100
MOST_SLOWDOWN = 3


def gradient_of_steps(size: int, checkpoints: int | None = None) -> Callable[[int], Any]:
    """A function of n: the gradient of n Euler steps of y' = x - y * y, for `size` floats."""

    def total(x: wf.Tensor, count: wf.Tensor) -> wf.Tensor:
        _, y = wf.while_loop(
            lambda i, y: i < count,
            lambda i, y: (i + 1, y + 1e-6 * (x - y * y)),
            (0, x),
            checkpoints=checkpoints,
        )
        return wf.reduce_sum(y)

    slope, x = wf.function(wf.grad(total)), wf.linspace(0.5, 2.0, size)
    return lambda count: slope(x, wf.constant(count))


def measure(label: str, gradient: Callable[[int], Any], count: int) -> tuple[float, float]:
    """Print and return the nanoseconds for each step, and the most megabytes of tensors."""
    gradient(count // 10)
    allocator.reset_peak()
    # Processor time: on a busy machine the clock favours runs that fit in one time slice.
    seconds = min(timeit.Timer(lambda: gradient(count), timer=time.process_time).repeat(3, 1))
    nanoseconds, megabytes = seconds / count * 1e9, allocator.peak_bytes() / 1e6
    print(f"{label:32} {count:9,} {nanoseconds:9.0f} ns {megabytes:8.1f} MB")
    return nanoseconds, megabytes


def main() -> int:
    print(f"{'loop':32} {'steps':>9} {'each step':>12} {'memory':>11}")
    small = gradient_of_steps(1)
    small(COUNTS[-1])  # So that the shortest loop, too, is timed in compiled code.
    times = [measure("1 float", small, count)[0] for count in COUNTS]
    # Saving a million steps would take 4 GB, and a shorter loop can only flatter this side.
    saving, _ = measure("1,000 floats", gradient_of_steps(1000), COUNTS[1])
    bounded, megabytes = measure(
        "1,000 floats, checkpoints=1000", gradient_of_steps(1000, 1000), COUNTS[2]
    )
    growth, slowdown = times[-1] / times[0], bounded / saving
    print(f"A step of the longest loop takes {growth:.2f} times as long as one of the shortest.")
    print(f"A step with checkpoints takes {slowdown:.2f} times as long as one without.")
    return int(growth > MOST_GROWTH or megabytes > MOST_MEGABYTES or slowdown > MOST_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
