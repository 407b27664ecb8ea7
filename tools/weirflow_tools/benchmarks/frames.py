"""The frame executor on a scalar loop: its time for each node, and its memory.

    python -m weirflow_tools.benchmarks.frames

The peer is the same loop as a plan. Every node inside the loop's frame counts once an iteration.
"""

from __future__ import annotations

import time

import weirflow as wf
from weirflow.lowering.five_primitives import lower_control_flow
from weirflow.lowering.frame_layout import FrameExecutor, Layout
from weirflow.lowering.pipeline import Executable
from weirflow.lowering.specialise import State, specialise
from weirflow.lowering.tiers import make_plan
from weirflow.runtime import allocator

ITERATIONS = 1_000_000


@wf.function(autograph=False)
def total(n: wf.Tensor) -> wf.Tensor:
    return wf.while_loop(lambda i, _: i < n, lambda i, s: (i + 1, s + i), (0, 0))[1]


def measure(executable: Executable, iterations: int) -> tuple[float, int]:
    """The best time of a few runs, and how many bytes a run takes at its peak."""
    count, times = wf.constant(iterations), []
    executable([count])
    allocator.reset_peak()
    before = allocator.live_bytes()
    for _ in range(5):
        began = time.perf_counter()
        executable([count])
        times.append(time.perf_counter() - began)
    return min(times), allocator.peak_bytes() - before


def main() -> None:
    traced = total.get_concrete_function(wf.TensorSpec([], wf.int32)).graph
    graph = specialise(traced, traced.outputs, [x._kind for x in traced.inputs], State())
    flat = lower_control_flow(graph)
    nodes = len(Layout(flat).frames[1].nodes)
    seconds, peak = measure(FrameExecutor(flat), ITERATIONS)
    _, short_peak = measure(FrameExecutor(flat), 1000)
    planned, _ = measure(make_plan(graph, "plan"), ITERATIONS)
    each = seconds / ITERATIONS * 1e9
    print(f"frames: {each / nodes:.0f} ns a node ({nodes} nodes, {each:.0f} ns an iteration)")
    print(f"        {seconds / planned:.1f} times as long as the plan")
    print(f"memory: {short_peak} bytes at 1,000 iterations, {peak} at {ITERATIONS:,}")


if __name__ == "__main__":
    main()
