"""Operators that make tensors: constants, ranges, masks and random draws."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import plain
from weirflow.formats.onnx.static import (
    Ints,
    Tensor,
    along,
    axis_in,
    entries,
    frozen,
    rank,
    scalar,
    size_of,
    vector,
    wrapped,
)
from weirflow.formats.onnx.table import operator
from weirflow.formats.onnx.tensors import dtype_of


@operator("Constant")
def constant(
    *,
    value: Tensor = None,
    sparse_value: Tensor = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_string: Any = None,
    value_strings: Any = None,
) -> Tensor:
    forms = [
        *[(value, None), (sparse_value, None)],
        *[(value_float, wf.float32), (value_floats, wf.float32)],
        *[(value_int, wf.int64), (value_ints, wf.int64)],
        *[(value_string, wf.string), (value_strings, wf.string)],
    ]
    given = [x if dtype is None else frozen(x, dtype) for x, dtype in forms if x is not None]
    if len(given) != 1:
        raise ValueError("it must have exactly one value.")
    return given[0]


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor = None) -> Tensor:
    return wf.fill(vector(entries(shape)), 0.0 if value is None else scalar(value))


@operator("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    dtype = start.dtype
    wide = dtype if dtype.size > 2 else dtype_of(stash_type) if dtype.is_floating else wf.int32
    start, limit, delta = (wf.cast(scalar(x), wide) for x in (start, limit, delta))
    # A range that points the wrong way is empty, where ours is an error.
    limit = wf.where(delta > 0, wf.maximum(start, limit), wf.minimum(start, limit))
    return wf.cast(wf.range(start, limit, delta), dtype)


def _diagonals(x: Tensor) -> Tensor:
    """For each place in the matrices of `x`, how far above the main diagonal it is."""
    rows, columns = (wf.range(size_of(x, axis), dtype=wf.int64) for axis in (-2, -1))
    return columns - rows[:, None]


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    return wf.cast(wf.equal(_diagonals(x), k), dtype_of(dtype) if dtype else x.dtype)


@operator("Trilu")
def trilu(x: Tensor, k: Tensor = None, *, upper: int = 1) -> Tensor:
    k = 0 if k is None else scalar(k)
    return wf.where(_diagonals(x) >= k if upper else _diagonals(x) <= k, x, wf.zeros([], x.dtype))


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    depth, count = wf.cast(scalar(depth), wf.int64), rank(indices) + 1
    indices = wf.expand_dims(wrapped(wf.cast(indices, wf.int64), depth), axis_in(axis, count))
    is_hot = wf.equal(indices, along(wf.range(depth), axis, count))
    return wf.where(is_hot, values[1], values[0])


def _seed(seed: float | None) -> int | None:
    return None if seed is None else zlib.crc32(np.float32(seed).tobytes()) >> 1


@operator("RandomNormal", random=True)
def random_normal(
    *, shape: Ints, dtype: int = 1, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Tensor:
    return wf.random.normal(vector(shape), mean, scale, dtype_of(dtype), _seed(seed))


@operator("RandomNormalLike", random=True)
def random_normal_like(
    x: Tensor, *, dtype: int = 0, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Tensor:
    wanted = dtype_of(dtype) if dtype else x.dtype
    return wf.random.normal(wf.shape(x), mean, scale, wanted, _seed(seed))


@operator("RandomUniform", random=True)
def random_uniform(
    *, shape: Ints, dtype: int = 1, low: float = 0, high: float = 1, seed: float | None = None
) -> Tensor:
    return wf.random.uniform(vector(shape), low, high, dtype_of(dtype), _seed(seed))


@operator("RandomUniformLike", random=True)
def random_uniform_like(
    x: Tensor, *, dtype: int = 0, low: float = 0, high: float = 1, seed: float | None = None
) -> Tensor:
    wanted = dtype_of(dtype) if dtype else x.dtype
    return wf.random.uniform(wf.shape(x), low, high, wanted, _seed(seed))


@operator("Bernoulli", random=True)
def bernoulli(p: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    return wf.cast(random_uniform_like(p, seed=seed) < p, dtype_of(dtype) if dtype else p.dtype)


@operator("Multinomial", random=True)
def multinomial(
    logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    return wf.random.categorical(logits, sample_size, dtype_of(dtype), _seed(seed))


@operator("Dropout", lazy=True, random=True)
def dropout(
    x: Tensor, ratio: Any = None, training: Tensor = None, *, seed: int | None = None, outputs: int
) -> tuple[Tensor, Tensor]:
    if training is None or wf.get_static_value(training) == 0:
        return x, wf.ones_like(plain(x), wf.bool) if outputs > 1 else None
    x, ratio = plain(x), 0.5 if ratio is None else wf.cast(scalar(ratio), wf.float32)
    ratio = wf.cast(scalar(training), wf.float32) * ratio
    kept = wf.random.uniform(wf.shape(x), seed=_seed(seed)) >= ratio
    return x * wf.cast(wf.cast(kept, wf.float32) / (1 - ratio), x.dtype), kept
