"""Reductions and the positions of extremes, on a GPU."""

from __future__ import annotations

import functools
import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.reductions import argmax, reduce
from weirflow_ops.reductions.gpu.teams import Teams, around, teams_for

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def reduce_parts(how: str, y: Any, x: Any, teams: Teams, divisor: int = 1) -> Any:
    """Fill y with the total of each part of each line. `how` names one of combiners.cuh."""
    _KERNELS.launch(f"reduce<{how}>", teams.grid, y, x, teams, divisor)
    return y


def for_parts(teams: Teams, dtype: Any) -> Any:
    """A new array with an element for each part of each line."""
    return cuda.empty((teams.outer, teams.parts, teams.inner), dtype)


@functools.lru_cache(maxsize=1024)
def _passes(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[Teams, ...]:
    """Neighbouring axes go together, and the longest first, as it leaves the least to the rest."""
    chosen = {axis % len(shape) for axis in axes}
    sizes: list[int] = []
    reduced: list[int] = []
    long_axes = [axis for axis, size in enumerate(shape) if size != 1]
    for is_reduced, group in itertools.groupby(long_axes, chosen.__contains__):
        if is_reduced:
            reduced.append(len(sizes))
        sizes.append(math.prod(shape[axis] for axis in group))
    if not reduced or 0 in sizes:
        kept = math.prod(size for axis, size in enumerate(shape) if axis not in chosen)
        return (teams_for(1, 0 if reduced else 1, kept),)
    passes = []
    for axis in sorted(reduced, key=lambda axis: -sizes[axis]):
        while sizes[axis] > 1:
            passes.append(teams_for(*around(tuple(sizes), axis)))
            sizes[axis] = passes[-1].parts
    return tuple(passes)


def reduce_into(how: str, y: Any, x: Any, axes: tuple[int, ...], divisor: int = 1) -> Any:
    """Fill y, which is not empty, with the totals of x along some axes."""
    *earlier, last = _passes(x.shape, axes)
    for teams in earlier:
        x = reduce_parts(how, for_parts(teams, x.dtype), x, teams)
    return reduce_parts(how, y, x, last, divisor)


def _reduce(how: str, x: Any, axes: np.ndarray) -> Any:
    return reduce_into(how, cuda.output(), x, tuple(axes.ravel().tolist()))


def _mean(x: Any, axes: np.ndarray) -> Any:
    y, along = cuda.output(), tuple(axes.ravel().tolist())
    count = x.size // y.size
    if x.dtype.kind not in "iu":
        return reduce_into("Sum", y, x, along, count)
    if not count:
        return cuda.zeros(y.shape, y.dtype)
    if count >> 32:
        raise ValueError(f"A GPU cannot average {count} integers. Cast them to float64.")
    words, sums = cuda.empty((2, *x.shape), np.uint64), cuda.empty((2, y.size), np.uint64)
    _KERNELS.launch("split_words", x.size, words, x, x.size)
    reduce_into("Sum", sums, words, tuple(axis % x.ndim + 1 for axis in along))
    _KERNELS.launch("mean_of_words", y.size, y, sums, y.size, count)
    return y


def _locate(how: str, x: Any, axis: np.ndarray) -> Any:
    shape, y = x.shape, cuda.output()
    length, candidates = shape[int(axis)], y  # The first pass does not read its candidates.
    *earlier, last = _passes(shape, (int(axis),))
    for teams, found in [*((each, for_parts(each, y.dtype)) for each in earlier), (last, y)]:
        _KERNELS.launch(f"locate<{how}>", teams.grid, found, x, length, candidates, teams)
        candidates = found
    return y


_OPTIONS: dict[str, Any] = {"device": "GPU", "widen": True, "capturable": True}

for _op, _kernel in (
    (reduce.sum_op, functools.partial(_reduce, "Sum")),
    (reduce.mean_op, _mean),
    (reduce.prod_op, functools.partial(_reduce, "Prod")),
    (reduce.max_op, functools.partial(_reduce, "Max")),
    (reduce.min_op, functools.partial(_reduce, "Min")),
    (reduce.any_op, functools.partial(_reduce, "Max")),
    (reduce.all_op, functools.partial(_reduce, "Min")),
):
    _op.kernel(host=["reduction_indices"], **_OPTIONS)(_kernel)

for _op, _how in ((argmax.arg_max_op, "Max"), (argmax.arg_min_op, "Min")):
    _op.kernel(host=["dimension"], **_OPTIONS)(functools.partial(_locate, _how))
