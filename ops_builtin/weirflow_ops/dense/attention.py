"""The ops that the optimiser puts in place of attention's products and softmax."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    broadcast_dims,
    dims_of_rank,
    is_known,
    merge_dims,
    op,
    ops,
)
from weirflow_ops.dense import _native
from weirflow_ops.dense.products import NATIVE

_MOST_MASKS, _MOST_AXES = 4, 32
_STEPS = "scales: list[float], selects: list[bool], fills: list[float], clears_nans: bool"

Attrs = Mapping[str, Any]


def _attend(attrs: Attrs, q: Tensor, k: Tensor, v: Tensor, *masks: Tensor) -> Tensor:
    of_q, of_k, of_scores = attrs["scales"]
    scores = ops.BatchMatMulV2(q * of_q, k * of_k, adj_y=True) * of_scores
    for mask, selects, fill in zip(masks, attrs["selects"], attrs["fills"], strict=True):
        scores = ops.SelectV2(ops.NotEqual(mask, 0), scores, fill) if selects else scores + mask
    weights = ops.Softmax(scores)
    if attrs["clears_nans"]:
        weights = ops.SelectV2(ops.IsNan(weights), 0, weights)
    return ops.Transpose(ops.BatchMatMulV2(weights, v), attrs["perm"])


def _check(attrs: Attrs, is_sound: bool) -> None:
    """The kernel trusts its attributes."""
    perm, masks = attrs["perm"], attrs["N"] - 3
    if not (
        is_sound
        and len(attrs["scales"]) == 3
        and len(attrs["selects"]) == len(attrs["fills"]) == masks <= _MOST_MASKS
        and 2 <= len(perm) <= _MOST_AXES
        and [*sorted(perm[:-1]), perm[-1]] == list(range(len(perm)))
    ):
        raise ValueError("Attention is made by the optimiser, from other nodes.")


def _sample_steps(**changes: Any) -> dict[str, Any]:
    steps = {"scales": [0.5, -1.5, 0.3], "selects": [], "fills": [], "clears_nans": True}
    return {**steps, "perm": [1, 0, 2], **changes}


_TWO_MASKS: dict[str, Any] = {"selects": [True, False], "fills": [-np.inf, 0], "gradient": False}

# ---- Sizes that are known ----


@op(
    f"""_Attention(operands: N * T, *, batch: list[int], sizes: list[int], views: list[int],
                   {_STEPS}, perm: list[int]) -> output: T""",
    types=NATIVE,
    traits=Traits(total=True),
)
def attention_op(node: Node) -> Dims:
    """transpose(softmax(masked(q @ transpose(k))) @ v, perm), without storing the scores.

    The operands hold q, k, v and the masks, as batches of matrices. `sizes` are the number of
    queries, the number of keys, and the columns of k and of v. `views` has, for each operand, the
    offset of its first element and then a stride for each axis. `scales` multiply q, k and their
    product. The masks apply in turn: one that `selects` puts its entry of `fills` where it is zero,
    and any other is added. With `clears_nans`, weights that are NaN become zero."""
    attrs = node.attrs
    for x, count in zip(node.inputs, _count_elements(attrs)["counts"], strict=True):
        if is_known(x.dims) and math.prod(x.dims) < count:
            raise ValueError(f"An operand of shape {list(x.dims)} is too small for its view.")
    dims = [*attrs["batch"], attrs["sizes"][0], attrs["sizes"][3]]
    return tuple(dims[axis] for axis in attrs["perm"])


def _views(attrs: Attrs) -> Iterator[tuple[list[int], int, list[int]]]:
    """The dims, offset and strides of each operand."""
    queries, keys, depth, width = attrs["sizes"]
    matrices = [(queries, depth), (keys, depth), (keys, width)]
    matrices += [(queries, keys)] * len(attrs["selects"])
    rows = np.reshape(attrs["views"], (len(matrices), len(attrs["batch"]) + 3)).tolist()
    for matrix, (offset, *strides) in zip(matrices, rows, strict=True):
        yield [*attrs["batch"], *matrix], offset, strides


def _count_elements(attrs: Attrs) -> Attrs:
    """How many each operand must have."""
    batch, sizes, views, rank = attrs["batch"], attrs["sizes"], attrs["views"], len(attrs["perm"])
    lengths_fit = (len(batch), len(sizes), len(views)) == (rank - 2, 4, attrs["N"] * (rank + 1))
    _check(attrs, lengths_fit and min((*batch, *sizes)) > 0 and min(views, default=0) >= 0)
    counts = [
        1 + offset + sum((size - 1) * stride for size, stride in zip(dims, strides, strict=True))
        for dims, offset, strides in _views(attrs)
    ]
    return {"counts": counts}


attention_op.native(_native.attention, configure=_count_elements)


def _viewed(x: Tensor, dims: list[int], offset: int, strides: list[int]) -> Tensor:
    positions = offset + np.tensordot(strides, np.indices(dims), 1)
    return ops.GatherV2(ops.Reshape(x, [-1]), positions, 0)


@attention_op.composite
def _(node: Node) -> Tensor:
    pairs = zip(node.inputs, _views(node.attrs), strict=True)
    return _attend(node.attrs, *[_viewed(x, *view) for x, view in pairs])


@attention_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    q, k, v, masks = (
        draw(2, 3, 2),
        draw(2, 4, 2),
        draw(4, 3),
        [draw.array(np.tri(3, 4, -1)), draw(5)],
    )
    views = [0, 6, 2, 1, 0, 8, 2, 1, 0, 0, 3, 1]
    plain = _sample_steps(batch=[2], sizes=[3, 4, 2, 3], views=views)
    yield Sample([q, k, v], **plain)
    masked = _sample_steps(**plain | _TWO_MASKS | {"views": [*views, 0, 0, 4, 1, 1, 0, 0, 1]})
    yield Sample([q, k, v, *masks], **masked)
    yield Sample([q[:1], k, v], **plain, fails=True)


# ---- Sizes that are left open ----


@op(
    f"_OpenAttention(operands: N * T, *, orders: list[int], {_STEPS}, perm: list[int])-> output: T",
    types=NATIVE,
    traits=Traits(total=True),
)
def open_attention_op(node: Node) -> Dims:
    """_Attention for any sizes. `orders` has the permutations that make q, k and v of the first
    three operands. The masks and the batches broadcast."""
    perm, orders = node.attrs["perm"], _orders(node.attrs)
    q, k, v = (
        _permuted(dims_of_rank(x.dims, len(perm), "Each head"), order)
        for x, order in zip(node.inputs, orders, strict=False)
    )
    merge_dims(q[-1:], k[-1:])
    scores = broadcast_dims((*q[:-1], 1), (*k[:-2], 1, k[-2]))
    masked = functools.reduce(broadcast_dims, [x.dims for x in node.inputs[3:]], scores)
    weights = dims_of_rank(masked, len(perm), "The masked scores")
    merge_dims(weights[-1:], v[-2:-1])
    return _permuted(broadcast_dims((*weights[:-1], 1), (*v[:-2], 1, v[-1])), perm)


def _permuted(dims: Any, order: Sequence[int]) -> tuple[int | None, ...]:
    return tuple(dims[axis] for axis in order)


def _orders(attrs: Attrs) -> list[Sequence[int]]:
    given, rank = attrs["orders"], len(attrs["perm"])
    orders = [given[:rank], given[rank : 2 * rank], given[2 * rank :]]
    _check(attrs, all(sorted(order) == list(range(rank)) for order in orders))
    return orders


def _checked(attrs: Attrs) -> Attrs:
    _orders(attrs)
    return {}


open_attention_op.native(_native.open_attention, configure=_checked)


@open_attention_op.composite
def _(node: Node) -> Tensor:
    heads = map(ops.Transpose, node.inputs, _orders(node.attrs))
    return _attend(node.attrs, *heads, *node.inputs[3:])


@open_attention_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    plain = _sample_steps(orders=[0, 1, 2, 0, 2, 1, 1, 0, 2])
    for queries, keys, depth in (3, 4, 2), (0, 4, 2), (3, 0, 2), (3, 4, 0):
        yield Sample([draw(2, queries, depth), draw(1, depth, keys), draw(keys, 2, 3)], **plain)
    q, k, v = draw(1, 1, 2), draw(1, 2, 1), draw(4, 1, 3)
    yield Sample([q, k, v, draw.array(np.tri(3, 4, -1)), draw(2, 1, 4)], **plain | _TWO_MASKS)
    yield Sample([q, k, v], **plain, fails=True)
    yield Sample([q, draw(1, 3, 4), v], **plain, fails=True)
    yield Sample([q, draw(1, 2, 4), v, draw(3), draw(4)], **plain | _TWO_MASKS, fails=True)
