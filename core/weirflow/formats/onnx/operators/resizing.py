"""Resize: one axis at a time, each output is a weighted sum of a few gathered inputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import parts, permuted
from weirflow.formats.onnx.static import Ints, Tensor, axis_in, known, known_dims, known_ints, rank
from weirflow.formats.onnx.table import operator

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
Policy = Literal["stretch", "not_larger", "not_smaller"]

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize", lazy=True)
def resize(
    x: Tensor,
    roi: Tensor = None,
    scales: Tensor = None,
    sizes: Tensor = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = (
        "round_prefer_floor"
    ),
) -> Tensor:
    y, order = parts(x)
    axes = [order[axis_in(axis, rank(x))] for axis in axes or range(rank(x))]
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions: Tensor = known(roi, "`roi`").reshape(2, -1).T if crops else [(0, 1)] * len(axes)
    targets = _targets(y, axes, scales, sizes, keep_aspect_ratio_policy)
    if mode != "nearest" and not x.dtype.is_floating:
        y = wf.cast(y, wf.float32)
    inside = np.array(True)
    for axis, (count, scale), region in zip(axes, targets, regions, strict=True):
        if scale == 1 and tuple(region) == (0, 1):
            continue
        (size,), trailing = known_dims(y, [axis]), [1] * (rank(x) - 1 - axis)
        sources = _sources(size, count, scale, region, coordinate_transformation_mode)
        inside = inside & ((sources >= 0) & (sources <= size - 1)).reshape(-1, *trailing)
        if mode == "nearest":  # A scale's rounding error must not decide between two pixels.
            y = wf.gather(
                y,
                _ROUNDINGS[nearest_mode](sources.round(5)).clip(0, size - 1).astype(int),
                axis=axis,
            )
            continue
        sharpness = min(scale, 1) if antialias else 1
        indices, weights = _taps(sources, sharpness, cubic_coeff_a if mode == "cubic" else None)
        if exclude_outside:
            weights = weights * ((indices >= 0) & (indices < size))
        weights = weights / np.where(weights.sum(0) == 0, 1, weights.sum(0))
        terms = [
            wf.gather(y, index, axis=axis)
            * weight.reshape(-1, *trailing).astype(y.dtype.as_numpy_dtype)
            for index, weight in zip(indices.clip(0, size - 1), weights, strict=True)
        ]
        y = functools.reduce(wf.add, terms)
    if crops:
        y = wf.where(inside, y, wf.cast(extrapolation_value, y.dtype))
    return permuted(y if y.dtype is x.dtype else wf.saturate_cast(wf.round(y), x.dtype), order)


def _targets(
    x: Tensor, axes: Ints, scales: Tensor, sizes: Tensor, policy: Policy
) -> list[tuple[int, float]]:
    """Each axis's new size and its scale."""
    if sizes is None or sizes.dims == (0,):
        if scales is None or (factors := known(scales, "`scales`")).min() <= 0:
            raise ValueError("it needs positive scales, or sizes.")
        # The product is rounded to float32, as the scales were: 300 times a third is 100.
        return [
            (
                0 if factor == 1 else int(np.float32(known_dims(x, [axis])[0]) * factor),
                float(factor),
            )
            for axis, factor in zip(axes, factors, strict=True)
        ]
    pairs = list(zip(known_ints(sizes, "`sizes`"), known_dims(x, axes), strict=True))
    ratios = [new / old if old else 1.0 for new, old in pairs]
    if policy == "stretch":
        return [(new, ratio) for (new, _), ratio in zip(pairs, ratios, strict=True)]
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [(int(ratio * old + 0.5), ratio) for _, old in pairs]


def _sources(size: int, count: int, scale: float, region: Tensor, mode: Coordinates) -> np.ndarray:
    """Where each of `count` outputs lies among `size` inputs."""
    count = count or (size if scale == 1 else 0)
    places, exact = np.arange(count, dtype=np.float64), size * scale
    match mode:
        case "asymmetric":
            return places / scale
        case "align_corners":
            return places * (size - 1) / (count - 1) if count > 1 else places
        case "tf_half_pixel_for_nn":
            return (places + 0.5) / scale
        case "pytorch_half_pixel" if count == 1:
            return places
        case "half_pixel_symmetric":
            return size / 2 * (1 - count / exact) + (places + 0.5) / scale - 0.5
        case "tf_crop_and_resize":
            start, end = map(float, region)
            shares = places / (count - 1) if count > 1 else places + 0.5
            return (start + shares * (end - start)) * (size - 1)
    return (places + 0.5) / scale - 0.5


def _taps(sources: np.ndarray, sharpness: float, cubic: float | None) -> tuple[np.ndarray, ...]:
    """The inputs around each source and their weights, with one row for each neighbour."""
    radius = math.ceil((1 if cubic is None else 2) / sharpness)
    indices = np.floor(sources).astype(np.int64) + np.arange(1 - radius, radius + 1)[:, None]
    distances = np.abs(indices - sources) * sharpness
    if cubic is None:
        return indices, np.maximum(1 - distances, 0)
    near, far = cubic_weights(distances, cubic)
    return indices, np.where(distances <= 1, near, np.where(distances < 2, far, 0))


def cubic_weights(d: Tensor, a: float) -> tuple[Tensor, Tensor]:
    """Keys's kernel, as it is for distances up to 1 and as it is from 1 to 2."""
    return ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
