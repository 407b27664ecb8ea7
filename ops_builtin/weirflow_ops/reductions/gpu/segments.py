"""Reductions over the rows that share an id, on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import DType, cuda, ops
from weirflow_ops.array.gpu.grouping import Groups
from weirflow_ops.reductions import sorted_segments

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_COMBINERS = {"Sum": "Add", "Mean": "Add", "Prod": "Mul", "Max": "Max", "Min": "Min"}


def converted(x: Any, dtype: Any) -> Any:
    """An array in another dtype. Only integers may need converting."""
    if x.dtype == dtype:
        return x
    y = cuda.empty(x.shape, dtype)
    _KERNELS.launch("convert", y.size, y, x, y.size)
    return y


def total_segments(kind: str, y: Any, data: Any, ids: Any, start: Any) -> Any:
    """Fill each row of y with the total of `start` and the rows of the data that have its id."""
    _KERNELS.launch("start_from", y.size, y, y.size, y.dtype.type(start))
    fault = cuda.fault("Segment id {} is out of range for {} segments.")
    groups = Groups(ids, ids.size, y.shape[:1], fault, drops_negative=True)
    return groups.combine(y, data, _COMBINERS[kind])


def _start(kind: str, lowest: Any, highest: Any) -> Any:
    return {"Max": lowest, "Min": highest, "Prod": 1}.get(kind, 0)


def _unsorted(kind: str, data: Any, ids: Any, count: np.ndarray, *, T: DType) -> Any:
    limits = (None, None) if T.is_complex else (T.min, T.max)
    return total_segments(kind, cuda.output(), data, ids, _start(kind, *limits))


def _sorted(kind: str, data: Any, ids: Any, *, T: DType) -> Any:
    """The ids size the output, so this waits for them."""
    shape, dtype = (sorted_segments.segment_count(ids.get()), *data.shape[1:]), data.dtype
    if 0 in shape:
        return cuda.empty(shape, dtype)
    if kind == "Mean" and T.is_integer:
        data = converted(data, np.int64 if dtype.kind == "i" else np.uint64)
    limits = (T.min, T.max) if T.is_integer else (-np.inf, np.inf)
    y = total_segments(kind, cuda.empty(shape, data.dtype), data, ids, _start(kind, *limits))
    options = y.dtype.type(kind == "Prod"), kind == "Mean"
    _KERNELS.launch("finish_sorted", y.size, y, y.size, y.size // len(y), ids, ids.size, *options)
    return converted(y, dtype)


for _kind in ("Sum", "Prod", "Max", "Min"):
    _op = getattr(ops, f"UnsortedSegment{_kind}")
    _register = _op.kernel(device="GPU", widen=True, host=["num_segments"], capturable=True)
    _register(functools.partial(_unsorted, _kind))

for _kind in ("Sum", "Mean", "Prod", "Max", "Min"):
    _op = getattr(ops, f"Segment{_kind}")
    _op.kernel(device="GPU", widen=True)(functools.partial(_sorted, _kind))
