"""Random categories and permutations on a GPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.array.gpu.words import Array
from weirflow_ops.random.choices import multinomial_op, permutation_op
from weirflow_ops.reductions.gpu.reduce import reduce_into
from weirflow_ops.reductions.gpu.scans import scan

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


@multinomial_op.kernel(device="GPU", widen=True, host=["num_samples"], capturable=True)
def _(logits: Array, num_samples: np.ndarray, seed: Array) -> Array:
    chosen, (rows, classes) = cuda.output(), logits.shape
    tops, weights = cuda.empty((rows,), logits.dtype), cuda.empty(logits.shape, np.int64)
    reduce_into("Max", tops, logits, (1,))
    scale = 2.0 ** (63 - classes.bit_length())
    fault = cuda.fault("Each row of logits needs a finite maximum, and no NaN.")
    _KERNELS.launch("weigh", logits.size, weights, logits, tops, logits.size, classes, scale, fault)
    totals = scan("Sum", weights, 1)
    _KERNELS.launch(
        "choose", chosen.size, chosen, chosen.size, int(num_samples), totals, classes, seed
    )
    return chosen


@permutation_op.kernel(device="GPU", host=["length"], capturable=True)
def _(length: np.ndarray, seed: Array) -> Array:
    order = cuda.output()
    lists = cuda.zeros(order.shape, np.uint64), cuda.empty(order.shape, np.uint64)
    _KERNELS.launch("link_steps", order.size, *lists, order.size, seed)
    _KERNELS.launch("trace_steps", order.size, order, *lists, order.size, seed)
    return order
