"""Reductions over the rows that share an id, on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import DType, as_dtype, cuda, ops
from weirflow.extend.scalar import cast
from weirflow_ops.reductions import sorted_segments
from weirflow_ops.reductions.gpu.sorting import sort_vector

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_FAN_BITS = 5  # As in segments.cu.


@functools.cache
def _cast_to(dtype: DType) -> Any:
    return lambda x: cast(x, dtype)


def converted(x: Any, dtype: Any) -> Any:
    """An array's values in another dtype."""
    return x if x.dtype == dtype else cuda.elementwise(_cast_to(as_dtype(dtype)), x)


def total_segments(kind: str, y: Any, data: Any, ids: Any, blank: Any, is_sorted: bool) -> Any:
    """Fill each row of y, which is not empty, with the total of the rows that have its id."""
    how, rows, count = "Sum" if kind == "Mean" else kind, ids.size, len(y)
    width, order = y.size // count, 0 if is_sorted else sort_vector(ids.reshape(rows))[1]
    starts = cuda.empty((count + 1,), np.int64)
    fault = cuda.fault("Segment id {} is out of range for {} segments.")
    _KERNELS.launch("find_starts", count + 1, starts, order, ids, rows, count, fault)

    levels = [rows >> bits for bits in range(_FAN_BITS, rows.bit_length(), _FAN_BITS)]
    pyramid = (cuda.empty((sum(levels), width), y.dtype), data, order)
    for level, entries in enumerate(levels, 1):
        _KERNELS.launch(f"add_level<{how}>", entries * width, *pyramid, ids, rows, width, level)
    sizes, options = (rows, width, y.size), (y.dtype.type(blank), not is_sorted, kind == "Mean")
    _KERNELS.launch(f"total_segments<{how}>", y.size, y, *pyramid, starts, *sizes, *options)
    return y


def _unsorted(kind: str, data: Any, ids: Any, count: np.ndarray, *, T: DType) -> Any:
    blank = T.min if kind == "Max" else T.max if kind == "Min" else kind == "Prod"
    return total_segments(kind, cuda.output(), data, ids, blank, is_sorted=False)


def _sorted(kind: str, data: Any, ids: Any) -> Any:
    """The ids size the output, so this waits for them."""
    shape, dtype = (sorted_segments.segment_count(ids.get()), *data.shape[1:]), data.dtype
    if 0 in shape:
        return cuda.empty(shape, dtype)
    if kind == "Mean" and dtype.kind in "iu":
        data = converted(data, np.int64 if dtype.kind == "i" else np.uint64)
    y = cuda.empty(shape, data.dtype)
    return converted(total_segments(kind, y, data, ids, kind == "Prod", is_sorted=True), dtype)


for _kind in ("Sum", "Prod", "Max", "Min"):
    _op = getattr(ops, f"UnsortedSegment{_kind}")
    _register = _op.kernel(device="GPU", widen=True, host=["num_segments"], capturable=True)
    _register(functools.partial(_unsorted, _kind))

for _kind in ("Sum", "Mean", "Prod", "Max", "Min"):
    _op = getattr(ops, f"Segment{_kind}")
    _op.kernel(device="GPU", widen=True)(functools.partial(_sorted, _kind))
