"""Brightness, contrast, gamma, hue and saturation. Integer images are adjusted as if in [0, 1]."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from weirflow.extend import (
    FLOATS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    convert_to_tensor,
    dims_of_rank,
    float32,
    op,
    ops,
)
from weirflow_ops._sizes import size_along
from weirflow_ops.image.color import as_floats, color_dims, hsv_to_rgb, rgb_to_hsv
from weirflow_ops.math.conversion import cast


@op("AdjustContrastv2(images: T, contrast_factor: float32) -> output: T", types={"T": FLOATS})
def contrast_op(node: Node) -> Dims:
    """Scales each pixel's distance from the mean of its channel."""
    dims_of_rank(node.inputs[1].dims, 0, "contrast_factor")
    node.inputs[0].shape.with_rank_at_least(3)
    return node.inputs[0].dims


@contrast_op.composite
def _(node: Node) -> Tensor:
    images, factor = node.inputs
    mean = ops.Mean(images, [-3, -2], keep_dims=True)
    return (images - mean) * cast(factor, images.dtype) + mean


@op("AdjustHue(images: T, delta: float32) -> output: T", types={"T": FLOATS})
def hue_op(node: Node) -> Dims:
    """Turns each pixel's hue by a fraction of the colour wheel."""
    dims_of_rank(node.inputs[1].dims, 0, "delta")
    return color_dims(node.inputs[0])


@hue_op.composite
def _(node: Node) -> Tensor:
    images, delta = node.inputs
    # Measured from the darkest channel, a pixel has a saturation even where it is negative.
    floor = ops.Min(images, -1, keep_dims=True)
    hue, saturation, value = ops.Unpack(rgb_to_hsv(images - floor), num=3, axis=-1)
    hue = (hue + cast(delta, images.dtype)) % 1
    return hsv_to_rgb(ops.Pack([hue, saturation, value], axis=-1)) + floor


@op("AdjustSaturation(images: T, scale: float32) -> output: T", types={"T": FLOATS})
def saturation_op(node: Node) -> Dims:
    """Scales each pixel's saturation, within [0, 1]."""
    dims_of_rank(node.inputs[1].dims, 0, "scale")
    return color_dims(node.inputs[0])


@saturation_op.composite
def _(node: Node) -> Tensor:
    images, scale = node.inputs
    hue, saturation, value = ops.Unpack(rgb_to_hsv(images), num=3, axis=-1)
    saturation = ops.Minimum(ops.Maximum(saturation * cast(scale, images.dtype), 0), 1)
    return hsv_to_rgb(ops.Pack([hue, saturation, value], axis=-1))


@contrast_op.samples
@hue_op.samples
@saturation_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2, 3, low=0.1, high=0.9), 0.3, tolerance=4)
    yield Sample(draw(2, 2, 3), [0.3, 0.3], fails=True)


def _like(value: Any, images: Tensor) -> Tensor:
    return cast(convert_to_tensor(value, dtype_hint=images.dtype), images.dtype)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Add `delta` to every channel."""
    return as_floats(lambda x: x + _like(delta, x), image)


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scale each pixel's distance from the mean of its channel."""
    return as_floats(lambda x: contrast_op(x, contrast_factor), images)


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """`gain * image ** gamma`."""
    if isinstance(gamma, int | float) and gamma < 0:
        raise ValueError(f"gamma cannot be negative, but is {gamma}.")
    return as_floats(lambda x: _like(gain, x) * x ** _like(gamma, x), image)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turn the hue of an RGB image by `delta`, a fraction of the colour wheel in [-1, 1]."""
    if isinstance(delta, int | float) and not -1 <= delta <= 1:
        raise ValueError(f"delta must be in [-1, 1], but is {delta}.")
    return as_floats(lambda x: hue_op(x, delta), image, name)


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Scale the saturation of an RGB image."""
    return as_floats(lambda x: saturation_op(x, saturation_factor), image, name)


def per_image_standardization(image: Any) -> Tensor:
    """Give each image a mean of 0 and a variance of 1, as float32. A flat image becomes zeros."""
    image, axes = cast(image, float32), [-3, -2, -1]
    image.shape.with_rank_at_least(3)
    centered = image - ops.Mean(image, axes, keep_dims=True)
    variance = ops.Mean(centered * centered, axes, keep_dims=True)
    count = cast(size_along(image, -3) * size_along(image, -2) * size_along(image, -1), float32)
    return centered * ops.Rsqrt(ops.Maximum(variance, 1 / count))
