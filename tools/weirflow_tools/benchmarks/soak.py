"""Long and rough use: memory, threads, Ctrl-C, exits and failed allocations.

The status is 1 if any part misses its target. It reads the resident memory from Linux's /proc.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.lowering.settings import override
from weirflow.lowering.tiers import has_compiler
from weirflow.registry import catalog
from weirflow.runtime import allocator
from weirflow_tools.benchmarks import strains

TIERS = ["frames", "plan", *["jit"] * has_compiler()]
MOST_MEGABYTES = 2  # Of growth in the second half of a run. The first fills the bounded caches.
MOST_MILLISECONDS = 100


def _megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _is_flat(label: str, count: int, action: Callable[[int], object]) -> bool:
    readings, blocks = [], []
    for start, stop in [(0, count // 10), (count // 10, count // 2), (count // 2, count)]:
        for number in range(start, stop):
            action(number)
        readings.append(_megabytes())
        blocks.append(allocator.live_blocks())
    print(
        f"{count:9,} {label:32} MB after a tenth, half and all:",
        *[f"{each:6.1f}" for each in readings],
        f" blocks: {blocks[2] - blocks[1]:+}",
    )
    return readings[2] - readings[1] < MOST_MEGABYTES and blocks[2] <= blocks[1]


def _orbit(x: Any, scale: float) -> Any:
    return wf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, wf.sin(y) * scale), (0, x))[1]


def calls() -> bool:
    """Of a function with a loop and a variable, on tensors of four sizes and on arrays."""
    state, verdicts = wf.Variable(0.0), []
    inputs = [wf.ones([1]), wf.ones([7]), np.ones(30, np.float32), wf.ones([600])]
    for tier in TIERS:
        with override(executor=tier):
            step = wf.function(lambda x: state.assign_add(wf.reduce_sum(_orbit(x, 0.5))) * x)
            verdicts.append(_is_flat(f"calls, {tier}", 10**6, lambda n: step(inputs[n % 4])))
    return all(verdicts)


def traces() -> bool:
    """Each function has a constant and a variable of its own."""

    def trace_and_drop(number: int) -> None:
        state = wf.Variable(wf.ones([600]))
        wf.function(lambda x: _orbit(x, 1.0 + number) * state)(wf.ones([1]))

    verdicts = [_is_flat("functions dropped", 10_000, trace_and_drop)]
    if has_compiler():
        with override(executor="jit"):
            verdicts.append(_is_flat("compiled functions dropped", 1_000, trace_and_drop))
    return all(verdicts)


def failures() -> bool:
    """Each run fails in a loop's sixth iteration, with rows saved in a tensor array."""

    def overrun(table: Any) -> Any:
        return wf.map_fn(lambda i: wf.gather(table * 2.0, i), wf.range(9), wf.float32)

    def fail(function: Callable[[Any], Any], _: int) -> None:
        with contextlib.suppress(wf.errors.InvalidArgumentError):
            function(wf.ones([5, 1000]))
            raise AssertionError("The run did not fail.")

    verdicts = []
    for tier in TIERS:
        with override(executor=tier):
            action = functools.partial(fail, wf.function(overrun))
            verdicts.append(_is_flat(f"failing runs, {tier}", 10_000, action))
    return all(verdicts)


def threads(count: int = 16, calls: int = 1_000, trips: int = 10) -> bool:
    """All call one function, whose loop adds to one variable."""

    def add(state: wf.Variable) -> None:
        for _ in wf.range(trips):
            state.assign_add(wf.ones([1000], wf.int32))

    lost = 0
    for tier in TIERS:
        state, function = wf.Variable(wf.zeros([1000], wf.int32)), wf.function(add)
        with override(executor=tier):
            strains.on_threads(count, lambda _: [function(state) for _ in range(calls)])
        wanted = count * calls * trips
        lost += (missing := int(abs(state.numpy() - wanted).max()))
        print(f"{wanted:9,} updates by {count} threads, {tier}: {missing} lost")
    return not lost


def _time_to_stop(run: Callable[[], object], has_started: wf.Variable, delay: float) -> float:
    """Seconds from the signal to the KeyboardInterrupt."""
    sent = []

    def press() -> None:
        while not has_started:
            time.sleep(0.001)
        time.sleep(delay)
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    has_started.assign(False)
    threading.Thread(target=press).start()
    with contextlib.suppress(KeyboardInterrupt):
        run()
    return time.perf_counter() - sent[0]


def _on_two_devices(x: Any) -> Any:
    with wf.device("/task:1"):
        x = wf.cos(x)
    with wf.device("/task:0"):
        return wf.sin(x)


def interrupts() -> bool:
    """Five presses for each tier and kind of loop. Under "auto" some meet the compiler at work."""
    steps: list[tuple[Any, Callable[[Any], Any]]] = [
        (0.5, wf.cos),
        (0.5, lambda x: _orbit(x, 0.5)),
        (0.5, _on_two_devices),
        (np.eye(200), lambda x: x @ x),
        (np.ones(600), lambda x: wf.numpy_function(np.cos, [x], x.dtype)),
    ]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    has_started, worst = wf.Variable(False), 0.0

    def forever(start: Any, step: Callable[[Any], Any]) -> Any:
        def body(x: Any) -> Any:
            has_started.assign(True)
            return [step(x)]

        return wf.while_loop(lambda _: True, body, [start])

    for tier in ["eager", *TIERS, "auto"]:
        seconds = []
        for start, step in steps:
            run = functools.partial(forever, start, step)
            run = run if tier == "eager" else wf.function(run, autograph=False)
            with override(executor=tier.replace("eager", "auto")):
                seconds += [_time_to_stop(run, has_started, k * 0.023) for k in range(5)]
        median, longest = np.median(seconds) * 1e3, max(seconds) * 1e3
        print(f"{len(seconds):9} Ctrl-Cs, {tier}: median {median:.1f} ms, worst {longest:.1f} ms")
        worst = max(worst, longest)
    return worst < MOST_MILLISECONDS


def exits() -> bool:
    faults = []
    for tier in [*TIERS, "auto"]:
        endings = [strains.exit_with_work_in_flight(tier, k * 0.03) for k in range(5)]
        faults += (unclean := [ending for ending in endings if ending != (0, "")])
        print(f"{len(endings):9} exits with work in flight, {tier}: {len(unclean)} unclean")
    print(*faults, sep="\n", end="")
    return not faults


def allocations() -> bool:
    """A fault here is an exception or a crash, and a leak shows in a second round."""
    x = wf.constant(np.random.default_rng(0).normal(size=(30, 30)))
    state = wf.Variable(x)

    def first_call() -> strains.Call:
        return functools.partial(wf.function(strains.tangle, autograph=False), x, state)

    def in_tier(tier: str) -> int:
        with override(executor=tier):
            call = first_call()
            return strains.fail_at_each_allocation(first_call if tier == "plan" else lambda: call)

    rounds: dict[str, Callable[[], int]] = {
        "eager": lambda: strains.fail_at_each_allocation(lambda: lambda: strains.tangle(x, state)),
        **{tier: functools.partial(in_tier, tier) for tier in TIERS},
        "the ops' samples": lambda: sum(map(strains.fail_inside_kernel, catalog.names())),
    }
    leaked = 0
    for label, fail in rounds.items():
        counts = [(fail(), gc.collect(), allocator.live_blocks()) for _ in range(2)]
        leaked += (more := max(0, counts[1][2] - counts[0][2]))
        print(f"{counts[0][0]:9,} failed allocations, {label}: {more} blocks leaked")
    return not leaked


PARTS: dict[str, Callable[[], bool]] = {
    part.__name__: part
    for part in (calls, traces, failures, threads, interrupts, exits, allocations)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := sorted(set(names) - set(PARTS)):
        parser.error(f"there is no part {', '.join(unknown)}")
    missed = [name for name in names if not PARTS[name]()]
    print(f"Missed: {', '.join(missed)}." if missed else "All targets are met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
