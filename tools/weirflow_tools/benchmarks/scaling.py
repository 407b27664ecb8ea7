"""Building, differentiating, compiling and running graphs of 20,000 and of 200,000 nodes.

Each graph is measured in a fresh process, in processor time. The status is 1 if ten times the
nodes cost more than 13 times as much.
"""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import weirflow as wf
from weirflow_tools.benchmarks.timing import peak_resident_bytes

MOST_GROWTH = 1.3  # Of the time for each node.
STAGES = ["build", "gradient", "first run", "next run"]


def chain(nodes: int, x: Any) -> Any:
    """Element-wise ops, one after another."""
    for _ in range(nodes // 2):
        x = wf.sin(x) + x
    return x


def layers(nodes: int, x: Any) -> Any:
    """An unrolled recurrence, whose steps all use one tensor."""
    y = x
    for _ in range(nodes // 4):
        y = wf.tanh(y @ x + y) - x
    return y


def fan(nodes: int, x: Any) -> Any:
    """One tensor into many nodes, and all of those into one."""
    return wf.add_n([wf.sin(x * float(k)) for k in range(nodes // 3)])


def slices(nodes: int, x: Any) -> Any:
    """A node with very many outputs."""
    return wf.stack([wf.sin(part) for part in wf.unstack(wf.tile(x, [nodes // 4, 1]))])


def variables(nodes: int, x: Any) -> Any:
    """A variable for each step, which is read and updated."""
    for _ in range(nodes // 6):
        with wf.init_scope():
            weight = wf.Variable(1.0)
        x = wf.sin(x * weight)
        weight.assign_add(1e-3)
    return x


def branches(nodes: int, x: Any) -> Any:
    for _ in range(nodes // 7):
        x = wf.cond(wf.reduce_sum(x) > 0.0, lambda: wf.sin(x @ x), lambda: wf.cos(x))
    return x


def loops(nodes: int, x: Any) -> Any:
    for _ in range(nodes // 14):
        x = wf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, wf.sin(y) + x), (0, x))[1]
    return x


def long_body(nodes: int, x: Any) -> Any:
    """One loop, whose body has many invariants."""

    def body(i: Any, y: Any) -> Any:
        for _ in range(nodes // 4):
            y = wf.tanh(y * wf.cos(x)) + y
        return i + 1, y

    return wf.while_loop(lambda i, _: i < 2, body, (0, x))[1]


GRAPHS: dict[str, Callable[[int, Any], Any]] = {
    each.__name__: each
    for each in (chain, layers, fan, slices, variables, branches, loops, long_body)
}


def measure(name: str, nodes: int) -> tuple[int, list[float], float]:
    """The nodes that the graph had before its gradient, each stage's seconds, and peak MB."""
    times, counts = [], []

    def program(x: Any) -> Any:
        times.append(time.process_time())
        with wf.GradientTape() as tape:
            tape.watch(x)
            y: Any = wf.reduce_sum(GRAPHS[name](nodes, x))
        times.append(time.process_time())
        counts.append(sum(1 for _ in y.graph.walk()))
        return y, tape.gradient(y, x)

    x = wf.constant(np.full((4, 4), 0.1, np.float32))
    function = wf.function(program, autograph=False).get_concrete_function(x)
    for _ in range(2):
        times.append(time.process_time())
        function(x)
    times.append(time.process_time())
    megabytes = peak_resident_bytes() / 2**20
    return counts[0], list(np.diff(times)), megabytes


def warm_measure(name: str, nodes: int) -> tuple[int, list[float], float]:
    """Imports would add to both sizes alike, and flatter the ratio."""
    measure(name, 100)
    return measure(name, nodes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", help=f"of {', '.join(GRAPHS)}")
    parser.add_argument("--nodes", type=int, default=20_000, help="of the smaller graph")
    options, is_linear = parser.parse_args(), True
    if unknown := sorted(set(options.graphs) - set(GRAPHS)):
        parser.error(f"there is no graph {', '.join(unknown)}")
    print(f"{'seconds':10} {'nodes':>8}", *[f"{x:>10}" for x in [*STAGES, "all", "peak MB"]])
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as processes:
        for name in options.graphs or GRAPHS:
            totals = []
            for nodes in (options.nodes, 10 * options.nodes):
                count, seconds, megabytes = processes.apply(warm_measure, (name, nodes))
                totals.append(sum(seconds))
                columns = [f"{x:10.3f}" for x in [*seconds, totals[-1]]]
                print(f"{name:10} {count:8}", *columns, f"{megabytes:10.0f}", flush=True)
            print(f"{'':10} {totals[1] / totals[0]:.1f} times as long")
            is_linear &= totals[1] / totals[0] <= 10 * MOST_GROWTH
    return int(not is_linear)


if __name__ == "__main__":
    sys.exit(main())
