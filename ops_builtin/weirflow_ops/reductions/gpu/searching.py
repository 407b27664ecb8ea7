"""Where values stand among others, on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from weirflow.extend import DType, cuda
from weirflow_ops.reductions import searching
from weirflow_ops.reductions.gpu.scans import scan
from weirflow_ops.reductions.gpu.sorting import at_positions, sort_vector
from weirflow_ops.reductions.gpu.teams import teams_for

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def _bound(is_upper: bool, rows: Any, values: Any) -> Any:
    y = cuda.output()
    _KERNELS.launch("bound", y.size, y, rows, values, y.size, rows.shape[1], y.shape[1], is_upper)
    return y


for _op, _is_upper in ((searching.lower_bound_op, False), (searching.upper_bound_op, True)):
    _op.kernel(device="GPU", widen=True, capturable=True)(functools.partial(_bound, _is_upper))


@searching.in_top_k_op.kernel(device="GPU", capturable=True)
def _(predictions: Any, targets: Any, k: Any) -> Any:
    y, (rows, length) = cuda.output(), predictions.shape
    teams = teams_for(rows, length, 1)._replace(part_length=length, parts=1)
    _KERNELS.launch("in_top_k", teams.grid, y, predictions, targets, k, teams)
    return y


def marked_positions(marks: Any) -> tuple[Any, Any]:
    """Where a vector of zeros and ones has its ones, and its running sum.

    It waits for the GPU to count them, so a kernel that calls it cannot be captured.
    """
    if not marks.size:
        return marks, marks
    ranks = scan("Sum", marks, 0)
    positions = cuda.empty((int(ranks[-1:].get()[0]),), marks.dtype)
    _KERNELS.launch("list_marked", ranks.size, positions, ranks, ranks.size)
    return positions, ranks


@searching.list_diff_op.kernel(device="GPU", widen=True)
def _(x: Any, y: Any, *, out_idx: DType) -> tuple[Any, Any]:
    marks, (keys, _) = cuda.empty(x.shape, out_idx), sort_vector(y)
    _KERNELS.launch("mark_absent", x.size, marks, x, x.size, keys, keys.size)
    positions, _ = marked_positions(marks)
    return at_positions(x, positions), positions
