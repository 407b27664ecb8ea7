"""Reductions, running totals, and the positions of extremes."""

from __future__ import annotations

from collections.abc import Callable

import weirflow as wf
from weirflow.formats.onnx.layout import parts, permuted
from weirflow.formats.onnx.static import Tensor, axis_in, known_int, known_ints, rank, size_of
from weirflow.formats.onnx.table import operator
from weirflow.registry.catalog import ops

Reducer = Callable[[Tensor, list[int], bool], Tensor]


def _in_floats(function: Reducer) -> Reducer:
    def reduce(x: Tensor, axes: list[int], keep: bool) -> Tensor:
        wide = wf.float32 if x.dtype.is_floating and x.dtype.size <= 4 else wf.float64
        return wf.cast(function(wf.cast(x, wide), axes, keep), x.dtype)

    return reduce


_REDUCERS: dict[str, Reducer] = {
    "Sum": lambda x, *how: wf.reduce_sum(x, *how),
    "Mean": lambda x, *how: wf.reduce_mean(x, *how),
    "Prod": lambda x, *how: wf.reduce_prod(x, *how),
    "Max": lambda x, *how: (wf.reduce_any if x.dtype.is_bool else wf.reduce_max)(x, *how),
    "Min": lambda x, *how: (wf.reduce_all if x.dtype.is_bool else wf.reduce_min)(x, *how),
    "L1": lambda x, *how: wf.reduce_sum(wf.abs(x), *how),
    "SumSquare": lambda x, *how: wf.reduce_sum(wf.square(x), *how),
    "L2": _in_floats(lambda x, *how: wf.sqrt(wf.reduce_sum(wf.square(x), *how))),
    "LogSum": _in_floats(lambda x, *how: wf.math.log(wf.reduce_sum(x, *how))),
    "LogSumExp": _in_floats(lambda x, *how: wf.reduce_logsumexp(x, *how)),
}


def reduced(reducer: Reducer, x: Tensor, axes: list[int], keep: bool = True) -> Tensor:
    """A reduction of `x` as it is stored."""
    stored, order = parts(x)
    axes = sorted({order[axis_in(axis, rank(x))] for axis in axes})
    left = [axis for axis in order if keep or axis not in axes]
    return permuted(reducer(stored, axes, keep), [sorted(left).index(axis) for axis in left])


def _register_reduction(name: str, reducer: Reducer) -> None:
    @operator(f"Reduce{name}", lazy=True)
    def reduce(
        x: Tensor, axes: Tensor = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        axes = [] if axes is None else known_ints(axes, "`axes`")
        if not axes and not noop_with_empty_axes:
            axes = list(range(rank(x)))
        return reduced(reducer, x, axes, bool(keepdims))


def _register_position(name: str) -> None:
    @operator(name)
    def position(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        find = getattr(ops, name)
        if select_last_index:
            index = size_of(x, axis) - 1 - find(wf.reverse(x, [axis]), axis)
        else:
            index = find(x, axis)
        return wf.expand_dims(index, axis) if keepdims else index


def _register_running(name: str, op: str) -> None:
    @operator(name)
    def running(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = known_int(axis, "`axis`")
        return getattr(ops, op)(x, axis, exclusive=bool(exclusive), reverse=bool(reverse))


for _name, _reducer in _REDUCERS.items():
    _register_reduction(_name, _reducer)
_register_position("ArgMax")
_register_position("ArgMin")
_register_running("CumSum", "Cumsum")
_register_running("CumProd", "Cumprod")


@operator("LogCumSumExp")
def log_cumsum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    return wf.math.cumulative_logsumexp(x, axis)
