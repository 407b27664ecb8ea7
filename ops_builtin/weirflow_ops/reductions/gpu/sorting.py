"""Sorting on a GPU, and the largest elements. Runs are cut to the elements that can still win."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weirflow.extend import DType, cuda
from weirflow_ops.reductions.sorting import top_k_op

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_SHORT_ROW = 256  # Sorted in one launch, by comparing every pair.
_FIRST_SPAN = 32


class _Runs(NamedTuple):
    """As in sorting.cu."""

    length: int
    span: int
    kept: int
    number: int


def sort_rows(x: Any, k: int, index: Any, *, descending: bool = False) -> tuple[Any, Any]:
    """The keys, as of keys.cuh, and the positions of each row's first k elements in sorted order.

    Ties keep their order. The positions have the dtype `index`.
    """
    length, key = x.shape[-1], np.uint64 if x.itemsize == 8 else np.uint32

    def allocate(span: int) -> tuple[_Runs, tuple[Any, Any]]:
        runs = _Runs(length, span, min(k, span), -(-length // span))
        shape = (*x.shape[:-1], runs.number * runs.kept)
        return runs, (cuda.empty(shape, key), cuda.empty(shape, index))

    runs, found = allocate(max(length, 1) if length <= _SHORT_ROW else _FIRST_SPAN)
    _KERNELS.launch("first_runs", x.size, *found, x, x.size, runs, descending)
    while runs.number > 1:
        size = found[0].size
        ways = 16 if size <= 1 << 16 else 4  # Fewer launches, or fewer searches.
        longer, merged = allocate(runs.span * ways)
        _KERNELS.launch("merge", size, *merged, *found, size, runs, longer, ways)
        runs, found = longer, merged
    return found


def sort_vector(x: Any) -> tuple[Any, Any]:
    """`sort_rows` for all of a vector, ascending."""
    return sort_rows(x, x.size, np.int64 if x.size >> 31 else np.int32)


def at_positions(x: Any, positions: Any) -> Any:
    """The elements of each row of x at that row's positions, which are in range."""
    y = cuda.empty(positions.shape, x.dtype)
    _KERNELS.launch("at_positions", y.size, y, x, positions, y.size, y.shape[-1], x.shape[-1])
    return y


@top_k_op.kernel(device="GPU", widen=True, host=["k"], capturable=True)
def _(x: Any, k: np.ndarray, *, index_type: DType) -> tuple[Any, Any]:
    _, positions = sort_rows(x, int(k), index_type, descending=True)
    return at_positions(x, positions), positions
