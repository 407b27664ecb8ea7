"""How rough images are, and how alike."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from weirflow.extend import Tensor, convert_to_tensor, dims_of_rank, float32, ops, zeros_like
from weirflow_ops.image.color import convert_image_dtype
from weirflow_ops.image.geometry import as_images
from weirflow_ops.math.conversion import cast

_PIXELS = [-3, -2, -1]


def _differences(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


def _batch(images: Any) -> Tensor:
    images = convert_to_tensor(images)
    dims_of_rank(images.dims, 4, "A batch of images")
    return images


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """For each image, the sum of the absolute differences between neighbouring pixels."""
    down, across = _differences(as_images(images))
    return ops.AddV2(ops.Sum(abs(down), _PIXELS), ops.Sum(abs(across), _PIXELS), name=name)


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """The step to the pixel below, and to the one on the right; zero in the last row or column."""
    image = _batch(image)
    down, across = _differences(image)
    return (
        ops.ConcatV2([down, zeros_like(image[:, :1])], 1),
        ops.ConcatV2([across, zeros_like(image[:, :, :1])], 2),
    )


def _filtered(images: Tensor, down: Any, across: Any) -> Tensor:
    """The correlation with a separable filter, wherever all of that lies within the images."""
    for weights, after in ((down, (slice(None),) * 2), (across, (slice(None),))):
        shifts = [slice(i, i + 1 - len(weights) or None) for i in range(len(weights))]
        images = ops.AddN(
            [images[..., s, *after] * w for s, w in zip(shifts, weights, strict=True)]
        )
    return images


def sobel_edges(image: Any) -> Tensor:
    """The vertical and horizontal Sobel responses of a batch of images, on a new last axis."""
    padded = ops.MirrorPad(_batch(image), [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT")
    slope, blur = (-1, 0, 1), (1, 2, 1)
    return ops.Pack([_filtered(padded, slope, blur), _filtered(padded, blur, slope)], axis=-1)


def _comparable(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    """Two images and their range of values, as float32."""
    a, b = convert_to_tensor(a), convert_to_tensor(b)
    a.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(b.shape.with_rank_at_least(3)[-3:])
    return [convert_image_dtype(x, float32) for x in (a, b, cast(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    a, b, peak = _comparable(a, b, max_val)
    error = ops.Mean(ops.SquaredDifference(a, b), _PIXELS)
    return ops.Mul(2 * ops.Log(peak) - ops.Log(error), 10 / math.log(10), name=name)


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity of each pair of images, or of each pair of their windows."""
    a, b, peak = _comparable(img1, img2, max_val)
    if any(size is not None and size < filter_size for size in (a.dims or ())[-3:-1]):
        raise ValueError(f"Images of shape {a.shape} are smaller than filter_size, {filter_size}.")
    bell = np.exp(-0.5 * ((np.arange(filter_size) - (filter_size - 1) / 2) / filter_sigma) ** 2)
    weights = (bell / bell.sum()).tolist()
    mean_a, mean_b, cross, power = (
        _filtered(x, weights, weights) for x in (a, b, 2 * a * b, a * a + b * b)
    )
    shared, separate = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    c1, c2 = ops.Square(k1 * peak), ops.Square(k2 * peak)
    index = (shared + c1) / (separate + c1) * (cross - shared + c2) / (power - separate + c2)
    return ops.Mean(index, -1 if return_index_map else _PIXELS)
