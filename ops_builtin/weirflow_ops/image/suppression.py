"""Non-maximum suppression: keeping the best of the boxes that overlap."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    dims_of_rank,
    float16,
    float32,
    op,
)
from weirflow_ops._sizes import known_count
from weirflow_ops.image import _native
from weirflow_ops.image.cropping import box_count

_INPUTS = "boxes: T, scores: T, max_output_size: int32"
_TYPES = {"T": (float32, float16), "T_threshold": (float32, float16)}
_PAD = "pad_to_max_output_size: bool = False"


def _selected_dims(node: Node) -> Dims:
    boxes, scores, limit, *thresholds = node.inputs
    box_count(boxes, scores, "score")
    count = known_count(limit, "max_output_size")
    for threshold in thresholds:
        dims_of_rank(threshold.dims, 0, "A threshold")
    return (count if node.attrs.get("pad_to_max_output_size") else None,)


def check_thresholds(iou: Any, sigma: Any) -> None:
    if not 0 <= iou <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], but is {iou}.")
    if not sigma >= 0:
        raise ValueError(f"soft_nms_sigma cannot be negative, but is {sigma}.")


def _select(
    boxes: np.ndarray, scores: np.ndarray, limit: Any, iou: Any, floor: Any, sigma: Any = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The indices and scores of the boxes kept, best first.

    With `sigma`, a kept box lowers the scores of those that it overlaps, and removes none.
    """
    check_thresholds(iou, sigma)
    corners = boxes.astype(np.float32).reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas = (high - low).prod(1)
    current, waiting = scores.astype(np.float32), np.flatnonzero(scores > floor)
    kept: list[int] = []
    while len(waiting) and len(kept) < limit:
        best = waiting[current[waiting].argmax()]
        kept.append(best)
        waiting = waiting[waiting != best]
        sides = np.minimum(high[waiting], high[best]) - np.maximum(low[waiting], low[best])
        shared = np.maximum(sides, 0).prod(1)
        overlap = shared / np.where(shared > 0, areas[waiting] + areas[best] - shared, 1)
        if sigma:
            current[waiting] *= np.exp(-0.5 / sigma * overlap**2)
        waiting = waiting[current[waiting] > floor if sigma else ~(overlap > np.float32(iou))]
    return np.array(kept, np.int32), current[kept].astype(scores.dtype)


def _padded(values: np.ndarray, limit: Any, pad: bool) -> np.ndarray:
    return np.pad(values, (0, int(limit) - len(values))) if pad else values


@op(
    "NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32, *,"
    " iou_threshold: float = 0.5) -> selected_indices: int32"
)
def suppression_v1_op(node: Node) -> Dims:
    """NonMaxSuppressionV2, with its threshold as an attribute."""
    return _selected_dims(node)


@suppression_v1_op.composite
def _(node: Node) -> Tensor:
    return suppression_v2_op(*node.inputs, node.attrs["iou_threshold"])


@op(
    f"NonMaxSuppressionV2({_INPUTS}, iou_threshold: T_threshold) -> selected_indices: int32",
    types=_TYPES,
)
def suppression_v2_op(node: Node) -> Dims:
    """Picks boxes by falling score, skipping those that overlap a picked one too much."""
    return _selected_dims(node)


@suppression_v2_op.kernel
def _(boxes: np.ndarray, scores: np.ndarray, limit: Any, iou: Any) -> np.ndarray:
    return _select(boxes, scores, limit, iou, -np.inf)[0]


@op(
    f"""NonMaxSuppressionV3({_INPUTS}, iou_threshold: T_threshold, score_threshold: T_threshold)
        -> selected_indices: int32""",
    types=_TYPES,
)
def suppression_v3_op(node: Node) -> Dims:
    """NonMaxSuppressionV2, among the boxes that score above a threshold."""
    return _selected_dims(node)


@suppression_v3_op.kernel
def _(boxes: np.ndarray, scores: np.ndarray, limit: Any, iou: Any, floor: Any) -> np.ndarray:
    return _select(boxes, scores, limit, iou, floor)[0]


for _op in (suppression_v2_op, suppression_v3_op):
    _op.native(_native.non_max_suppression, types={"T": [float32], "T_threshold": [float32]})


@op(
    f"""NonMaxSuppressionV4({_INPUTS}, iou_threshold: T_threshold, score_threshold: T_threshold,
        *, {_PAD}) -> selected_indices: int32, valid_outputs: int32""",
    types=_TYPES,
)
def suppression_v4_op(node: Node) -> list[Dims]:
    """NonMaxSuppressionV3, which also counts the boxes and may pad their indices with zeros."""
    return [_selected_dims(node), ()]


@suppression_v4_op.kernel
def _(
    boxes: Any, scores: Any, limit: Any, iou: Any, floor: Any, pad_to_max_output_size: bool
) -> list[Any]:
    kept, _ = _select(boxes, scores, limit, iou, floor)
    return [_padded(kept, limit, pad_to_max_output_size), np.int32(len(kept))]


@op(
    f"""NonMaxSuppressionV5({_INPUTS}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T,
        *, {_PAD}) -> selected_indices: int32, selected_scores: T, valid_outputs: int32""",
    types={"T": _TYPES["T"]},
)
def suppression_v5_op(node: Node) -> list[Dims]:
    """NonMaxSuppressionV4, which also gives the scores and may lower them in place of skipping."""
    return [_selected_dims(node), _selected_dims(node), ()]


@suppression_v5_op.kernel
def _(
    boxes: Any,
    scores: Any,
    limit: Any,
    iou: Any,
    floor: Any,
    sigma: Any,
    pad_to_max_output_size: bool,
) -> list[Any]:
    kept = _select(boxes, scores, limit, iou, floor, sigma)
    return [
        *(_padded(part, limit, pad_to_max_output_size) for part in kept),
        np.int32(len(kept[0])),
    ]


def _finish(suppression: Op, *thresholds: float, **attrs: bool) -> None:
    suppression.no_gradient()

    @suppression.samples
    def _(draw: Draw) -> Iterator[Sample]:
        for count, limit in ((60, 100), (60, 3), (0, 2)):
            yield Sample(draw(count, 4), draw(count), limit, *thresholds, gradient=False, **attrs)
        yield Sample(draw(3, 4), draw(2), 2, *thresholds, fails=True)
        yield Sample(draw(3, 4), draw(3), -1, *thresholds, fails=True)


_finish(suppression_v1_op)
_finish(suppression_v2_op, 0.3)
_finish(suppression_v3_op, 0.3, -1.0)
_finish(suppression_v4_op, 0.3, -1.0, pad_to_max_output_size=True)
_finish(suppression_v5_op, 0.3, 0.1, 0.5)


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the best boxes, of which no two overlap by more than `iou_threshold`."""
    return suppression_v3_op(
        boxes, scores, max_output_size, iou_threshold, score_threshold, name=name
    )


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The indices and scores of the best boxes. With `soft_nms_sigma`, overlaps lower scores."""
    indices, kept_scores, _ = suppression_v5_op(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma, name=name
    )
    return indices, kept_scores
