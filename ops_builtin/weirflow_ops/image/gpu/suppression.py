"""Non-maximum suppression. Unless the outputs are padded, the data sizes them, and it waits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.array.gpu.words import Array
from weirflow_ops.image.suppression import check_thresholds

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_V2 = ["max_output_size", "iou_threshold"]
_V3 = [*_V2, "score_threshold"]
_V5 = [*_V3, "soft_nms_sigma"]


def _is_padded(*shapes: Any, pad_to_max_output_size: bool) -> bool:
    return pad_to_max_output_size


@ops.NonMaxSuppressionV5.kernel(device="GPU", host=_V5, widen=True, capturable=_is_padded)
def _select(
    boxes: Array,
    scores: Array,
    max_output_size: np.ndarray,
    iou: Any,
    floor: Any = -np.inf,
    sigma: Any = 0.0,
    *,
    pad_to_max_output_size: bool = False,
) -> tuple[Array, Array, Array]:
    """The indices and scores of the boxes kept, and their number."""
    count, limit = scores.size, max_output_size.item()
    if limit < 0:
        raise ValueError(f"max_output_size cannot be negative, but is {limit}.")
    check_thresholds(iou, sigma)
    room = limit if pad_to_max_output_size else min(limit, count)
    chosen, chosen_scores = cuda.zeros((room,), "int32"), cuda.zeros((room,), "float32")
    kept, keys = cuda.empty((), "int32"), cuda.empty((count,), "uint64")
    given = boxes, scores, count, limit, *[np.float32(x) for x in (iou, floor, sigma)]
    block = min(32 * (count // 64 + 1), 512)
    _KERNELS.launch("suppress", (1,), chosen, chosen_scores, kept, keys, *given, block=block)
    length = limit if pad_to_max_output_size else int(kept.get())
    return chosen[:length], chosen_scores[:length], kept


@ops.NonMaxSuppressionV2.kernel(device="GPU", host=_V2, widen=True)
@ops.NonMaxSuppressionV3.kernel(device="GPU", host=_V3, widen=True)
def _(*inputs: Any) -> Array:
    return _select(*inputs)[0]


@ops.NonMaxSuppressionV4.kernel(device="GPU", host=_V3, widen=True, capturable=_is_padded)
def _(*inputs: Any, pad_to_max_output_size: bool) -> tuple[Array, Array]:
    chosen, _, kept = _select(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return chosen, kept
