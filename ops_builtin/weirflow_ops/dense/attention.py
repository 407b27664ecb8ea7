"""The op that the optimiser puts in place of attention's products and softmax."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from weirflow.extend import Dims, Draw, Node, Sample, Tensor, Traits, is_known, op, ops
from weirflow_ops.dense import _native
from weirflow_ops.dense.products import NATIVE

_MOST_MASKS = 4
_LARGEST = 1 << 31  # Of a size, so that the kernel's products of two cannot overflow.

Attrs = Mapping[str, Any]


@op(
    """_Attention(operands: N * T, *, batch: list[int], sizes: list[int], views: list[int],
                  scales: list[float], selects: list[bool], fills: list[float], clears_nans: bool,
                  perm: list[int]) -> output: T""",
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
    derived = _configure(node.attrs)
    for x, count in zip(node.inputs, derived["counts"], strict=True):
        if is_known(x.dims) and math.prod(x.dims) < count:
            raise ValueError(f"An operand of shape {list(x.dims)} is too small for its view.")
    return tuple(derived["result"])


def _views(attrs: Attrs) -> Iterator[tuple[list[int], int, list[int]]]:
    """The dims, offset and strides of each operand."""
    queries, keys, depth, width = attrs["sizes"]
    matrices = [(queries, depth), (keys, depth), (keys, width)]
    matrices += [(queries, keys)] * len(attrs["selects"])
    rows = np.reshape(attrs["views"], (len(matrices), len(attrs["batch"]) + 3)).tolist()
    for matrix, (offset, *strides) in zip(matrices, rows, strict=True):
        yield [*attrs["batch"], *matrix], offset, strides


def _configure(attrs: Attrs) -> Attrs:
    """The result's dims, and how many elements each operand must have."""
    batch, sizes, views, perm = (attrs[name] for name in ("batch", "sizes", "views", "perm"))
    rank, masks = len(batch) + 2, attrs["N"] - 3
    is_sound = (
        len(attrs["selects"]) == len(attrs["fills"]) == masks <= _MOST_MASKS
        and (len(attrs["scales"]), len(sizes), len(views)) == (3, 4, attrs["N"] * (rank + 1))
        and all(0 < size < _LARGEST for size in (*batch, *sizes))
        and min(views) >= 0
        and [*sorted(perm[:-1]), *perm[-1:]] == list(range(rank))
    )
    if not is_sound:
        raise ValueError("_Attention is made by the optimiser, from other nodes.")
    counts = [
        1 + offset + sum((size - 1) * stride for size, stride in zip(dims, strides, strict=True))
        for dims, offset, strides in _views(attrs)
    ]
    dims = [*batch, sizes[0], sizes[3]]
    return {"counts": counts, "result": [dims[axis] for axis in perm]}


attention_op.native(_native.attention, configure=_configure)


def _viewed(x: Tensor, dims: list[int], offset: int, strides: list[int]) -> Tensor:
    positions = offset + np.tensordot(strides, np.indices(dims), 1)
    return ops.GatherV2(ops.Reshape(x, [-1]), positions, 0)


@attention_op.composite
def _(node: Node) -> Tensor:
    attrs = node.attrs
    q, k, v, *masks = (
        _viewed(x, *view) for x, view in zip(node.inputs, _views(attrs), strict=True)
    )
    of_q, of_k, of_scores = attrs["scales"]
    scores = ops.BatchMatMulV2(q * of_q, k * of_k, adj_y=True) * of_scores
    for mask, selects, fill in zip(masks, attrs["selects"], attrs["fills"], strict=True):
        scores = ops.SelectV2(ops.NotEqual(mask, 0), scores, fill) if selects else scores + mask
    weights = ops.Softmax(scores)
    if attrs["clears_nans"]:
        weights = ops.SelectV2(ops.IsNan(weights), 0, weights)
    return ops.Transpose(ops.BatchMatMulV2(weights, v), attrs["perm"])


@attention_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    q, k, v = draw(2, 3, 2), draw(2, 4, 2), draw(4, 3)
    views = [0, 6, 2, 1, 0, 8, 2, 1, 0, 0, 3, 1]
    plain: dict[str, Any] = {"batch": [2], "sizes": [3, 4, 2, 3], "perm": [1, 0, 2]}
    plain |= {"scales": [0.5, -1.5, 0.3], "clears_nans": True}
    yield Sample([q, k, v], **plain, views=views, selects=[], fills=[])
    yield Sample(
        [q, k, v, draw.array(np.tri(3, 4, -1)), draw(5)],
        **plain,
        views=[*views, 0, 0, 4, 1, 1, 0, 0, 1],
        selects=[True, False],
        fills=[-np.inf, 0],
        gradient=False,
    )
    yield Sample([q[:1], k, v], **plain, views=views, selects=[], fills=[], fails=True)
