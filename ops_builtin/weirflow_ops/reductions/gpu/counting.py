"""Distinct values, and how often each occurs, on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import REALS, DType, bool_, cuda
from weirflow_ops.reductions import counting
from weirflow_ops.reductions.gpu.reduce import reduce_into
from weirflow_ops.reductions.gpu.searching import marked_positions
from weirflow_ops.reductions.gpu.segments import converted, total_segments
from weirflow_ops.reductions.gpu.sorting import at_positions, sort_vector

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_MOST_COPIES, _VALUES_FOR_A_COUNT = 256, 256


def _bincount(values: Any, size: np.ndarray, weights: Any, *, binary_output: bool = False) -> Any:
    y = cuda.output()
    fault = cuda.fault("Cannot count the negative value {}.")
    binning = (values, values.size, values.size * y.shape[-1] // y.size, int(size), fault)
    if weights.size and not binary_output:
        numbers = cuda.empty((values.size,), np.int64)
        _KERNELS.launch("number_bins", values.size, numbers, *binning)
        total_segments("Sum", y.reshape(y.size), weights, numbers, 0)
        return y
    copies = min(values.size // (y.size * _VALUES_FOR_A_COUNT) + 1, _MOST_COPIES)
    counts = cuda.zeros((copies, y.size), np.uint64)
    _KERNELS.launch("tally", values.size, counts, counts.shape, binary_output, *binning)
    if copies > 1:
        how = "Max" if binary_output else "Sum"
        counts = reduce_into(how, cuda.empty(y.shape, np.uint64), counts, (0,))
    return converted(counts.reshape(y.shape), y.dtype)


for _op in (counting.bincount_op, counting.dense_bincount_op):
    _op.kernel(device="GPU", widen=True, host=["size"], capturable=True)(_bincount)


def _unique(with_counts: bool, x: Any, *, out_idx: DType) -> tuple[Any, ...]:
    firsts, marks, counts, places = (cuda.empty(x.shape, out_idx) for _ in range(4))
    _KERNELS.launch("find_equals", x.size, firsts, marks, counts, x, *sort_vector(x), x.size)
    positions, ranks = marked_positions(marks)
    _KERNELS.launch("number_equals", x.size, places, firsts, ranks, x.size)
    y = at_positions(x, positions)
    return (y, places, at_positions(counts, positions)) if with_counts else (y, places)


for _op, _with_counts in ((counting.unique_op, False), (counting.unique_with_counts_op, True)):
    _register = _op.kernel(device="GPU", types={"T": (*REALS, bool_)}, widen=True)
    _register(functools.partial(_unique, _with_counts))
