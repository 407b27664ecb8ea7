"""Reading images at computed places, and choosing among boxes."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Literal

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import channels_last, permuted, plain, stored_as
from weirflow.formats.onnx.operators.resizing import cubic_weights
from weirflow.formats.onnx.static import (
    Tensor,
    known,
    known_dims,
    rank,
    reshaped,
    scalar,
    sizes_of,
)
from weirflow.formats.onnx.table import operator


@operator("GridSample", lazy=True)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    order = channels_last(rank(x))
    x = stored_as(x, order)
    sizes = known_dims(x, range(1, rank(x) - 1))
    coordinates = wf.unstack(plain(grid), len(sizes), -1)[::-1]
    axes = [
        _grid_taps(coordinate, size, mode, padding_mode, align_corners)
        for coordinate, size in zip(coordinates, sizes, strict=True)
    ]
    pixels = reshaped(x, [sizes_of(x)[0], math.prod(sizes), sizes_of(x)[-1]])
    terms = []
    for taps in itertools.product(*axes):
        flat = sum(index * math.prod(sizes[i + 1 :]) for i, (index, _) in enumerate(taps))
        weight = wf.cast(math.prod(weight for _, weight in taps), x.dtype)
        terms.append(wf.gather(pixels, flat, axis=1, batch_dims=1) * weight[..., None])
    return permuted(wf.add_n(terms), order)


def _grid_taps(
    coordinate: Tensor, size: int, mode: str, padding_mode: str, align_corners: int
) -> list[tuple[Tensor, Tensor]]:
    """The indices to read along one axis, each with its weight."""
    low, extent = (0.0, size - 1) if align_corners else (-0.5, size)

    def within(place: Tensor) -> Tensor:
        if padding_mode == "reflection" and extent:
            place = low + extent - wf.abs((place - low) % (2 * extent) - extent)
        return wf.minimum(wf.maximum(place, 0), size - 1)

    place = low + (coordinate + 1) * (extent / 2)
    if padding_mode != "zeros" and "cubic" not in mode:
        place = within(place)
    base = wf.math.rint(place) if mode == "nearest" else wf.floor(place)
    past = place - base
    if mode == "nearest":
        weights = {0: wf.ones_like(place)}
    elif "linear" in mode:
        weights = {0: 1 - past, 1: past}
    else:
        distances = {-1: 1 + past, 0: past, 1: 1 - past, 2: 2 - past}
        weights = {i: cubic_weights(d, -0.75)[i in (-1, 2)] for i, d in distances.items()}
    taps = []
    for offset, weight in weights.items():
        index = within(base + offset)
        if padding_mode == "zeros":
            weight = wf.where(wf.equal(index, base + offset), weight, wf.zeros_like(weight))
        taps.append((wf.cast(index, wf.int64), weight))
    return taps


@operator("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    _, channels, height, width = known_dims(x)
    is_centred = coordinate_transformation_mode == "half_pixel"

    def averaging(start: float, end: float, bins: int, size: int) -> np.ndarray:
        """The matrix that takes one axis of an image to the means of its bins."""
        extent = end - start if is_centred else max(end - start, 1)
        samples = max(sampling_ratio or math.ceil(extent / bins), 1)
        places = start + (np.arange(bins * samples)[:, None] + 0.5) * extent / (bins * samples)
        weights = np.maximum(1 - np.abs(places.clip(0, size - 1) - np.arange(size)), 0)
        weights *= (places >= -1) & (places <= size)
        return weights.reshape(bins, samples, size).mean(1).astype(x.dtype.as_numpy_dtype)

    boxes = known(rois, "`rois`").astype(np.float64) * spatial_scale - 0.5 * is_centred
    crops = [
        wf.matmul(
            wf.matmul(averaging(top, bottom, output_height, height), x[image]),
            averaging(left, right, output_width, width).T,
        )
        for image, (left, top, right, bottom) in zip(
            known(images, "`batch_indices`"), boxes, strict=True
        )
    ]
    return (
        wf.stack(crops) if crops else wf.zeros([0, channels, output_height, output_width], x.dtype)
    )


operator("RoiAlign", until=15)(
    functools.partial(roi_align, coordinate_transformation_mode="output_half_pixel")
)


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor = None,
    overlap: Tensor = None,
    least_score: Tensor = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    if center_point_box:
        centres, extents = wf.split(boxes, 2, -1)
        boxes = wf.concat([centres - extents / 2, centres + extents / 2], -1)
    limits = (
        0 if most is None else wf.saturate_cast(scalar(most), wf.int32),
        0.0 if overlap is None else scalar(overlap),
        -math.inf if least_score is None else scalar(least_score),
    )
    rows = [wf.zeros([0, 3], wf.int64)]
    for image, label in np.ndindex(*known_dims(scores, [0, 1])):
        chosen = wf.image.non_max_suppression(boxes[image], scores[image, label], *limits)
        rows.append(wf.cast(chosen, wf.int64)[:, None] * [0, 0, 1] + [image, label, 0])
    return wf.concat(rows, 0)
