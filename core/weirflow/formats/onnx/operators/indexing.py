"""Gathering, scattering, selecting and sorting."""

from __future__ import annotations

from typing import Literal

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import inverse, permuted, plain
from weirflow.formats.onnx.static import (
    Tensor,
    along,
    axis_in,
    frozen,
    known,
    known_dims,
    rank,
    scalar,
    size_of,
    sizes_of,
    vector,
    wrapped,
)
from weirflow.formats.onnx.table import operator
from weirflow.registry.catalog import ops

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

_SCATTERS = {
    "none": "TensorScatterUpdate",
    "add": "TensorScatterAdd",
    "mul": "_TensorScatterMul",
    "max": "TensorScatterMax",
    "min": "TensorScatterMin",
}


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_in(axis, rank(x))
    return wf.gather(x, wrapped(indices, size_of(x, axis)), axis=axis)


def _coordinates(indices: Tensor, axis: int) -> Tensor:
    """For each of the indices, its own coordinates, but with its value on `axis`."""
    count, sizes = rank(indices), sizes_of(indices)
    grids = [along(wf.range(size, dtype=wf.int64), i, count) for i, size in enumerate(sizes)]
    grids[axis_in(axis, count)] = wf.cast(indices, wf.int64)
    return wf.stack([wf.broadcast_to(grid, vector(sizes)) for grid in grids], -1)


def _wrapped_coordinates(x: Tensor, indices: Tensor, first: int = 0) -> Tensor:
    (depth,) = known_dims(indices, [-1])
    return wrapped(indices, vector(sizes_of(x)[first : first + depth]))


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if rank(indices) != rank(x):
        raise ValueError("the data and the indices differ in rank.")
    return gather_nd(x, _coordinates(indices, axis))


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return wf.gather_nd(x, _wrapped_coordinates(x, indices, batch_dims), batch_dims)


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    indices = _wrapped_coordinates(x, indices)
    if reduction != "mean":
        return getattr(ops, _SCATTERS[reduction])(x, indices, updates)
    total = ops.TensorScatterAdd(x, indices, updates)
    count = ops.TensorScatterAdd(wf.ones_like(x), indices, wf.ones_like(updates))
    return total // count if x.dtype.is_integer else total / count


@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    return scatter_nd(x, _coordinates(indices, axis), updates, reduction=reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis = axis_in(axis, rank(cache))
    positions = wf.range(size_of(update, axis), dtype=wf.int64)
    if starts is not None:
        positions += along(starts, 0, axis + 1)
    if mode == "circular":
        positions %= size_of(cache, axis)
    positions = wf.broadcast_to(positions, vector(sizes_of(update)[: axis + 1]))
    return ops.TensorScatterUpdate(cache, _coordinates(positions, axis), update)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    indices = wf.reshape(wf.where(condition), [-1])
    return (
        wf.gather(wf.reshape(x, [-1]), indices) if axis is None else gather(x, indices, axis=axis)
    )


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return wf.transpose(wf.where(x if x.dtype.is_bool else wf.not_equal(x, wf.zeros([], x.dtype))))


@operator("TopK")
def top_k(
    x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    axis = axis_in(axis, rank(x))
    order = [*range(axis), *range(axis + 1, rank(x)), axis]
    flip = wf.identity if largest else ops.Invert if x.dtype.is_integer else wf.negative
    values, indices = wf.math.top_k(flip(plain(permuted(x, order))), wf.cast(scalar(k), wf.int32))
    back = inverse(order)
    return permuted(flip(values), back), permuted(wf.cast(indices, wf.int64), back)


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    if axis is None:
        x, axis = wf.reshape(x, [-1]), 0
    items = known(x, "the input")
    items = items.astype(np.float32) if x.dtype is wf.bfloat16 else items
    _, firsts, places, counts = np.unique(items, True, True, True, axis if rank(x) > 1 else None)
    if not sorted:
        order = np.argsort(firsts)
        firsts, places, counts = firsts[order], np.argsort(order)[places], counts[order]
    results = [frozen(part.ravel(), wf.int64) for part in (firsts, places, counts)]
    return gather(x, results[0], axis=axis), *results
