"""Picking slices by indices that are on the GPU. A bad index gives zeros, and is a fault."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.array.gpu.words import Array, divisor, movers, word_width

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def index_faults(bad_indices_policy: str = "") -> tuple[object, ...]:
    """The last arguments of a kernel that calls `slice_at`."""
    if bad_indices_policy == "IGNORE":
        return ()
    return (cuda.fault("Index {} is out of range: it must be in [0, {})."),)


def _launch(name: str, y: Array, x: Array, width: int, *arguments: Any) -> Array:
    count = y.nbytes // width
    _KERNELS.launch(name, movers(count), y.data.ptr, x.data.ptr, count, width, *arguments)
    return y


def _words_from(axis: int, x: Array, y: Array) -> tuple[int, tuple[int, ...]]:
    """The width of a word, and how many there are in the axes of `x` from this one on."""
    size = math.prod(x.shape[axis:]) * x.itemsize
    width = word_width(size, x.data.ptr, y.data.ptr)
    return width, divisor(size // width)


def _gather(params: Array, indices: Array, axis: int, batch: int) -> Array:
    y, shape = cuda.output(), params.shape
    picks, outer = divisor(math.prod(indices.shape[batch:])), divisor(math.prod(shape[batch:axis]))
    rest = indices, picks, outer, (shape[axis],), *index_faults()
    return _launch("gather", y, params, *_words_from(axis + 1, params, y), *rest)


@ops.GatherV2.kernel(device="GPU", host=["axis"], capturable=True)
def _(params: Array, indices: Array, axis: np.ndarray, batch_dims: int) -> Array:
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    return _gather(params, indices, axis.item() % params.ndim, batch)


@ops.Gather.kernel(device="GPU", capturable=True)
def _(params: Array, indices: Array) -> Array:
    return _gather(params, indices, 0, 0)


@ops.GatherNd.kernel(device="GPU", capturable=True)
def _(params: Array, indices: Array, bad_indices_policy: str) -> Array:
    y, depth = cuda.output(), indices.shape[-1]
    rest = indices, params.shape[:depth], *index_faults(bad_indices_policy)
    return _launch("gather_nd", y, params, *_words_from(depth, params, y), *rest)


@ops.ReverseSequence.kernel(device="GPU", capturable=True)
def _(input: Array, seq_lengths: Array, seq_dim: int, batch_dim: int) -> Array:
    y, shape, axes = cuda.output(), input.shape, (batch_dim % input.ndim, seq_dim % input.ndim)
    width, _ = _words_from(max(axes) + 1, input, y)
    sizes = [
        divisor(size)
        for axis in axes
        for size in (math.prod(shape[axis + 1 :]) * y.itemsize // width, shape[axis])
    ]
    fault = cuda.fault("The length {} does not fit a sequence of {}.")
    return _launch("reverse_sequence", y, input, width, seq_lengths, *sizes, fault)
