"""The optimiser's own time, the memory of a long chain, and the kernels of a layer.

The status is 1 if any misses its target.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.compat.v1.nn import fused_batch_norm
from weirflow.frontend.graphs import Graph
from weirflow.lowering.specialise import State, specialise
from weirflow.passes.options import Options
from weirflow.passes.pipeline import optimise
from weirflow_tools.benchmarks.timing import peak_resident_bytes

NODES_PER_LAYER = 9  # With the constants.


def optimised(program: Callable[..., Any], *specs: wf.TensorSpec) -> tuple[Graph, int, float]:
    """The optimised graph, the nodes that it had, and the seconds that optimising took."""
    source = wf.function(program, autograph=False).get_concrete_function(*specs).graph
    graph = specialise(source, source.outputs, [x._kind for x in source.inputs], State())
    count, start = len(graph.nodes), time.process_time()
    optimise(graph, Options())
    return graph, count, time.process_time() - start


def layers(count: int, x: Any, w: Any) -> Any:
    for _ in range(count):
        x = wf.tanh(x @ wf.transpose(w) + x) * 0.5 + wf.identity(x)
    return x


def time_is_linear() -> bool:
    spec, seconds = wf.TensorSpec([8, 8]), 0.0
    for nodes in (2_500, 5_000, 10_000, 20_000):
        program = functools.partial(layers, -(-nodes // NODES_PER_LAYER))
        _, count, seconds = optimised(program, spec, spec)
        print(f"{count:6} nodes: {seconds:5.2f} s, {seconds / count * 1e6:3.0f} us each")
    return seconds < 2


def chain_fits() -> bool:
    @wf.function
    def chain(x: Any) -> Any:
        for _ in range(25):
            x = wf.tanh(x) + 0.1
        return x

    chain(wf.ones([10]))
    before = peak_resident_bytes()
    chain(wf.fill([25_000_000], 0.5))
    ratio = (peak_resident_bytes() - before) / 100e6
    print(f"50 element-wise ops on 100 MB: the peak, with the input, is {ratio:.2f} times that")
    return ratio < 3


def layer_is_one_kernel() -> bool:
    random = np.random.default_rng(0)

    def network(x: Any) -> Any:
        for _ in range(4):
            x = wf.nn.conv2d(x, random.normal(size=(3, 3, 64, 64)).astype(np.float32), 1, "SAME")
            scale, offset, mean, variance = random.uniform(0.5, 1, (4, 64)).astype(np.float32)
            x = wf.nn.relu(fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0])
        return x

    graph, _, _ = optimised(network, wf.TensorSpec([1, 56, 56, 64]))
    kernels = sum(node.type not in ("Const", "Placeholder") for node in graph.nodes)
    print(f"4 layers of convolution, batch norm and ReLU: {kernels} kernels")
    return kernels == 4


def main() -> int:
    return int(not all([chain_fits(), layer_is_one_kernel(), time_is_linear()]))


if __name__ == "__main__":
    sys.exit(main())
