"""Data-parallel training on two single-threaded tasks beside one, and what their link costs.

    python -m weirflow_tools.benchmarks.tasks

It starts `mpiexec` itself. The batch is the same in all, and is shared out among the tasks. The
ceiling is what this machine gives two tasks that keep their gradients to themselves.
"""

from __future__ import annotations

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import weirflow as wf
from weirflow_tools.benchmarks.timing import fastest

WIDTHS, BATCH, ROUNDS = (784, 256, 256, 10), 2048, 80
ROUND_TRIPS, LARGE_BYTES = 50, 1 << 21


def seconds_a_step() -> list[float]:
    """With the gradients averaged, and without."""
    random, rows = np.random.default_rng(0), BATCH // wf.distribute.task_count()
    images = wf.constant(random.normal(size=(rows, WIDTHS[0])), wf.float32)
    labels = wf.constant(random.integers(0, WIDTHS[-1], rows))
    shapes = itertools.pairwise(WIDTHS)
    weights = [wf.Variable(random.normal(0, 0.05, shape), dtype=wf.float32) for shape in shapes]

    @wf.function
    def step(averages: bool) -> None:
        with wf.GradientTape() as tape:
            hidden = images
            for matrix in weights[:-1]:
                hidden = wf.nn.relu(hidden @ matrix)
            losses = wf.nn.sparse_softmax_cross_entropy_with_logits(labels, hidden @ weights[-1])
            loss = wf.reduce_mean(losses)
        gradients = tape.gradient(loss, weights)
        if averages:
            gradients = wf.distribute.all_reduce(gradients, "MEAN")
        for matrix, gradient in zip(weights, gradients, strict=True):
            matrix.assign_sub(0.01 * gradient)

    def averaged() -> None:  # Twice, since a task may get a head start on one.
        step(True)
        step(True)

    def apart() -> None:
        step(False)
        step(False)
        wf.distribute.all_reduce(0)  # The slower task sets the pace.

    return [seconds / 2 for seconds in fastest(averaged, apart, rounds=ROUNDS)]


def seconds_a_hop(size: int, round_trips: int) -> float:
    """For a tensor of this many bytes, in a loop that passes it back and forth."""

    def step(i: wf.Tensor, x: wf.Tensor) -> tuple[wf.Tensor, wf.Tensor]:
        with wf.device("/task:1"):
            far = wf.identity(x)
        return i + 1, wf.identity(far)

    @wf.function(autograph=False)
    def bounce(x: wf.Tensor) -> wf.Tensor:
        with wf.device("/task:0"):
            return wf.while_loop(lambda i, _: i < round_trips, step, (0, x))[1][0]

    x = wf.zeros([size // 4])
    return fastest(lambda: bounce(x), rounds=ROUNDS)[0] / (2 * round_trips)


def measure() -> None:
    found = dict(zip(("step", "apart"), seconds_a_step(), strict=True))
    if wf.distribute.task_count() > 1:
        empty, one = wf.function(wf.distribute.all_reduce), wf.constant(1.0)
        found["run"] = fastest(lambda: [empty(one) for _ in range(10)], rounds=ROUNDS)[0] / 10
        found["small"] = seconds_a_hop(4, ROUND_TRIPS)
        found["large"] = seconds_a_hop(LARGE_BYTES, 3)
    if wf.distribute.task_index() == 0:
        print(json.dumps(found))


def launch(tasks: int) -> dict[str, float]:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=path) or sys.exit("mpiexec is not installed.")
    command = [mpiexec, "-n", str(tasks), sys.executable, "-m", __spec__.name, "--measure"]
    environment = os.environ | {"WEIRFLOW_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def main() -> None:
    one, two = launch(1), launch(2)
    print(
        f"a training step: {one['step'] * 1e3:.1f} ms on one task, {two['step'] * 1e3:.1f} on two"
    )
    print(f"speed-up:        {one['step'] / two['step']:.2f}")
    print(f"its ceiling:     {one['step'] / two['apart']:.2f}")
    print(f"a joint run:     {two['run'] * 1e6:.0f} us, with one all_reduce of a scalar")
    print(f"a hop:           {two['small'] * 1e6:.0f} us")
    print(f"bandwidth:       {LARGE_BYTES / two['large'] / 1e9:.2f} GB/s")


if __name__ == "__main__":
    measure() if "--measure" in sys.argv else main()
