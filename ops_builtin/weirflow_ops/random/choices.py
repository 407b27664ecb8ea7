"""Random categories and permutations."""

from __future__ import annotations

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
    Sample,
    Tensor,
    convert_to_tensor,
    dims_of_rank,
    float32,
    float64,
    int32,
    int64,
    op,
    ops,
    random_key,
)
from weirflow_ops._sizes import known_count, size_along
from weirflow_ops.random import _native, streams
from weirflow_ops.random.basic import check_algorithm, check_seed


def categorical_dims(logits: Tensor, num_samples: Tensor) -> Dims:
    rows, classes = dims_of_rank(logits.dims, 2, "The logits")
    if classes == 0:
        raise ValueError("The logits must have at least one class.")
    return rows, known_count(num_samples, "num_samples")


@op(
    "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed, *,"
    " output_dtype: type = int64) -> output: output_dtype",
    types={"T": FLOATS, "Tseed": INDICES, "output_dtype": INDICES},
)
def multinomial_op(node: Node) -> Dims:
    """For each row of unnormalised log-probabilities, some draws of a class."""
    check_seed(node.inputs[2])
    return categorical_dims(node.inputs[0], node.inputs[1])


multinomial_op.native(_native.multinomial, types={"T": (float32, float64)})
multinomial_op.no_gradient()


@multinomial_op.kernel(widen=True)
def _(
    logits: np.ndarray, num_samples: np.ndarray, seed: np.ndarray, output_dtype: DType
) -> np.ndarray:
    chosen = np.empty((len(logits), int(num_samples)), output_dtype.as_numpy_dtype)
    top = logits.max(axis=1, keepdims=True)
    if chosen.size and not np.isfinite(top).all():
        raise ValueError("Each row of logits needs a finite maximum, and no NaN.")
    totals = np.exp(logits - top).cumsum(axis=1, dtype=np.float64)
    targets = streams.uniform(seed, chosen.size, 53).reshape(chosen.shape) * totals[:, -1:]
    for row in range(len(chosen)):
        chosen[row] = np.searchsorted(totals[row], targets[row], side="right")
    return chosen


@multinomial_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3, 7), 9, [1, 2])
    yield Sample(draw(2, 1), 1, [1, 2], output_dtype=int32)
    yield Sample(draw(0, 2), 3, [1, 2])
    yield Sample(draw(2, 2), 0, [1, 2])
    yield Sample(draw.array([[-np.inf, 500, -np.inf, 500, -np.inf]]), 20, [1, 2])
    yield Sample(draw.array([[0, np.nan]]), 1, [1, 2], fails=True)
    yield Sample(draw.array([[-np.inf, -np.inf]]), 1, [1, 2], fails=True)
    yield Sample(draw(2, 0), 1, [1, 2], fails=True)
    yield Sample(draw(2), 1, [1, 2], fails=True)
    yield Sample(draw(2, 2), -1, [1, 2], fails=True)


@op(
    "StatelessRandomPermutation(length: T, seed: Tseed) -> order: int64",
    types={"T": INDICES, "Tseed": INDICES},
)
def permutation_op(node: Node) -> Dims:
    """The integers below `length`, in an order that depends only on the seed."""
    check_seed(node.inputs[1])
    return (known_count(node.inputs[0], "The length"),)


permutation_op.native(_native.permutation)


@permutation_op.reference
def _(length: np.ndarray, seed: np.ndarray) -> np.ndarray:
    order = np.arange(int(length), dtype=np.int64)
    for i, bits in enumerate(streams.long_words(seed, int(length)).tolist()):
        other = bits * (i + 1) >> 64
        order[[i, other]] = order[[other, i]]
    return order


@permutation_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for length in (9, 1, 0):
        yield Sample(draw.array(length), [1, 2])
    yield Sample(draw.array(-1), [1, 2], fails=True)
    yield Sample(draw.array([3]), [1, 2], fails=True)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = int64, name: str | None = None
) -> Tensor:
    """`categorical`, the same for the same `seed` of two integers."""
    return multinomial_op(logits, num_samples, seed, output_dtype=dtype or int64, name=name)


def categorical(
    logits: Any,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of unnormalised log-probabilities, `num_samples` draws of a class."""
    return stateless_categorical(logits, num_samples, random_key(seed), dtype, name)


def multinomial(
    logits: Any,
    num_samples: Any,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """The older spelling of `categorical`."""
    return categorical(logits, num_samples, output_dtype, seed, name)


def stateless_shuffle(
    value: Any, seed: Any, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """`shuffle`, the same for the same `seed` of two integers."""
    check_algorithm(alg)
    value = convert_to_tensor(value)
    if value.dims == ():
        return ops.Identity(value, name=name)
    shuffled = ops.GatherV2(value, permutation_op(size_along(value, 0), seed), 0, name=name)
    shuffled.set_shape(value.dims)
    return shuffled


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows of a tensor in a random order."""
    return stateless_shuffle(value, random_key(seed), name=name)
