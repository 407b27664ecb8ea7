"""Uniform and normal draws."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    INDICES,
    Dims,
    Draw,
    DType,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    as_dtype,
    convert_to_tensor,
    dims_of_rank,
    float32,
    float64,
    format_dims,
    int64,
    op,
    ops,
    random_key,
    shape_value,
    uint32,
    uint64,
)
from weirflow_ops.random import _native, streams

WORDS = (uint64, uint32, *INDICES)
_FLOAT_DRAW = "(shape: T, seed: Tseed, *, dtype: type = float32) -> output: dtype"
_TYPES = {"dtype": FLOATS, "T": INDICES, "Tseed": INDICES}
_NATIVE = {"dtype": (float32, float64)}
DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def check_seed(seed: Tensor) -> None:
    if seed.dims not in (None, (None,), (2,)):
        raise ValueError(f"The seed must have shape [2], but has shape {format_dims(seed.dims)}.")


def requested_dims(shape: Tensor) -> Dims:
    dims_of_rank(shape.dims, 1, "The shape")
    return shape_value(shape)


def drawn_dims(node: Node) -> Dims:
    """The shape function of an op whose inputs start with a shape and a seed."""
    check_seed(node.inputs[1])
    return requested_dims(node.inputs[0])


def _count(shape: np.ndarray) -> int:
    return math.prod(shape.tolist())


@op("StatelessRandomUniform" + _FLOAT_DRAW, types=_TYPES, traits=Traits(total=True))
def uniform_op(node: Node) -> Dims:
    """Uniform values in [0, 1) that depend only on the seed."""
    return drawn_dims(node)


@uniform_op.kernel
def _(shape: np.ndarray, seed: np.ndarray, dtype: DType) -> np.ndarray:
    values = streams.uniform(seed, _count(shape), DIGITS[dtype.name])
    return values.astype(dtype.as_numpy_dtype).reshape(shape)


@op("StatelessRandomNormal" + _FLOAT_DRAW, types=_TYPES, traits=Traits(total=True))
def normal_op(node: Node) -> Dims:
    """Standard normal values that depend only on the seed."""
    return drawn_dims(node)


@normal_op.kernel
def _(shape: np.ndarray, seed: np.ndarray, dtype: DType) -> np.ndarray:
    values = streams.normal(seed, _count(shape), dtype is float64)
    return values.astype(dtype.as_numpy_dtype).reshape(shape)


@op("StatelessTruncatedNormal" + _FLOAT_DRAW, types=_TYPES, traits=Traits(total=True))
def truncated_normal_op(node: Node) -> Dims:
    """Standard normal values, drawn again where they are beyond two deviations."""
    return drawn_dims(node)


@truncated_normal_op.kernel
def _(shape: np.ndarray, seed: np.ndarray, dtype: DType) -> np.ndarray:
    values = streams.truncated_normal(seed, _count(shape), dtype is float64)
    return values.astype(dtype.as_numpy_dtype).reshape(shape)


@op(
    "StatelessRandomUniformFullInt(shape: T, seed: Tseed, *, dtype: type = uint64)"
    " -> output: dtype",
    types=_TYPES | {"dtype": WORDS},
    traits=Traits(total=True),
)
def full_int_op(node: Node) -> Dims:
    """Integers whose every bit is random."""
    return drawn_dims(node)


@full_int_op.reference
def _(shape: np.ndarray, seed: np.ndarray, dtype: DType) -> np.ndarray:
    source = streams.long_words if dtype.size == 8 else streams.words
    return source(seed, _count(shape))[: _count(shape)].astype(dtype.as_numpy_dtype).reshape(shape)


def _samples(draw: Draw) -> Iterator[Sample]:
    for shape in ([], [3], [2, 0], [5, 3], [1501]):
        yield Sample(np.array(shape, np.int32), [7, -1], dtype=draw.dtype)
    yield Sample(np.array([2]), np.array([-(2**63), 2**40]), dtype=draw.dtype)
    yield Sample([-1], [1, 2], dtype=draw.dtype, fails=True)
    yield Sample([[2]], [1, 2], dtype=draw.dtype, fails=True)
    yield Sample([2], [1, 2, 3], dtype=draw.dtype, fails=True)


uniform_op.native(_native.uniform, types=_NATIVE)
normal_op.native(_native.normal, types=_NATIVE)
truncated_normal_op.native(_native.truncated_normal, types=_NATIVE)
full_int_op.native(_native.full_int)
for _op in (uniform_op, normal_op, truncated_normal_op, full_int_op):
    _op.samples(_samples)
    _op.no_gradient()


@op(
    "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype)"
    " -> output: dtype",
    types=_TYPES | {"dtype": INDICES},
)
def uniform_int_op(node: Node) -> Dims:
    """Uniform integers in [minval, maxval) that depend only on the seed."""
    dims_of_rank(node.inputs[2].dims, 0, "minval")
    dims_of_rank(node.inputs[3].dims, 0, "maxval")
    return drawn_dims(node)


uniform_int_op.native(_native.uniform_int)


@uniform_int_op.reference
def _(shape: np.ndarray, seed: np.ndarray, minval: np.ndarray, maxval: np.ndarray) -> np.ndarray:
    bits = streams.long_words(seed, _count(shape) * minval.itemsize // 4).astype(object)
    if minval.itemsize == 8:
        bits = bits[0::2] + (bits[1::2] << 64)
    offsets = bits * (int(maxval) - int(minval)) >> 16 * minval.itemsize
    return (offsets + int(minval)).astype(minval.dtype).reshape(shape)


@uniform_int_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    low, high = draw.array(-3), draw.array(4)
    yield Sample(np.zeros(0, np.int32), [1, 2], low, high)
    yield Sample([2, 400], [1, 2], low, high)
    yield Sample([5], [1, 2], draw.array(draw.dtype.min), draw.array(draw.dtype.max))
    yield Sample([0], [1, 2], low, low)
    yield Sample([2], [1, 2], low, low, fails=True)
    yield Sample([2], [1, 2], draw.array([0, 1]), high, fails=True)


def check_algorithm(alg: Any) -> None:
    """Refuse any generator but Philox, however it is spelled."""
    if getattr(alg, "value", alg) not in (None, "auto_select", "philox", 1, 3):
        raise ValueError(f"The only random algorithm is 'philox', but {alg!r} was asked for.")


def _is_number(value: Any, number: int) -> bool:
    return type(value) in (int, float) and value == number


def _scaled(
    definition: Op, shape: Any, seed: Any, offset: Any, scale: Any, dtype: Any, name: str | None
) -> Tensor:
    """`draw * scale + offset`, leaving out the steps that do nothing."""
    scales, shifts = not _is_number(scale, 1), not _is_number(offset, 0)
    x = definition(shape, seed, dtype=dtype, name=None if scales or shifts else name)
    if scales:
        x = ops.Mul(x, scale, name=None if shifts else name)
    return ops.AddV2(x, offset, name=name) if shifts else x


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Uniform values in [minval, maxval), the same for the same `seed` of two integers.

    For floats, `maxval` defaults to 1. For integers, give both bounds, or None for both to get
    the dtype's whole range.
    """
    check_algorithm(alg)
    dtype = as_dtype(dtype)
    if dtype.is_integer:
        if minval is None and maxval is None:
            return full_int_op(shape, seed, dtype=dtype, name=name)
        if minval is None or maxval is None:
            raise ValueError(f"Uniform {dtype.name} values need both minval and maxval.")
        bounds = convert_to_tensor(minval, dtype), convert_to_tensor(maxval, dtype)
        return uniform_int_op(shape, seed, *bounds, name=name)
    minval, maxval = (
        bound if type(bound) in (int, float) else convert_to_tensor(bound, dtype)
        for bound in (minval, 1 if maxval is None else maxval)
    )
    return _scaled(uniform_op, shape, seed, minval, maxval - minval, dtype, name)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Normal values, the same for the same `seed` of two integers."""
    check_algorithm(alg)
    return _scaled(normal_op, shape, seed, mean, stddev, dtype, name)


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Normal values within two deviations, the same for the same `seed` of two integers."""
    check_algorithm(alg)
    return _scaled(truncated_normal_op, shape, seed, mean, stddev, dtype, name)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform values in [minval, maxval). For floats, `maxval` defaults to 1."""
    return stateless_uniform(shape, random_key(seed), minval, maxval, dtype, name)


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal values."""
    return _scaled(normal_op, shape, random_key(seed), mean, stddev, dtype, name)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal values, drawn again where they are more than two deviations from the mean."""
    return _scaled(truncated_normal_op, shape, random_key(seed), mean, stddev, dtype, name)


def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Tensor:
    """`num` independent seeds, as the rows of a matrix."""
    check_algorithm(alg)
    seed = convert_to_tensor(seed)
    return full_int_op([num, 2], seed, dtype=seed.dtype)


def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Tensor:
    """A seed that is independent for each value of the integer `data`."""
    check_algorithm(alg)
    data = convert_to_tensor(data, dtype_hint=convert_to_tensor(seed).dtype)
    first = full_int_op([], seed, dtype=data.dtype if data.dtype in INDICES else int64)
    return ops.Pack([first, ops.Cast(data, DstT=first.dtype)])
