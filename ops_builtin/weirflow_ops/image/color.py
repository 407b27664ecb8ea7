"""The dtypes of images, and colour spaces."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    REALS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    as_dtype,
    convert_to_tensor,
    float32,
    op,
    ops,
)
from weirflow_ops.math.conversion import cast, saturate_cast

_YIQ = [
    [0.299, 0.587, 0.114],
    [0.59590059, -0.27455667, -0.32134392],
    [0.21153661, -0.52273617, 0.31119955],
]
_YUV = [
    [0.299, 0.587, 0.114],
    [-0.14714119, -0.28886916, 0.43601035],
    [0.61497538, -0.51496512, -0.10001026],
]


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Cast an image and rescale it: floats span [0, 1], and integers [0, their largest].

    With `saturate`, values beyond the new dtype's range are clipped.
    """
    image, dtype = convert_to_tensor(image), as_dtype(dtype)
    source, convert = image.dtype, saturate_cast if saturate else cast
    if source not in REALS or dtype not in REALS:
        raise TypeError(f"Images hold integers or floats, not {source.name} and {dtype.name}.")
    if source.is_floating and dtype.is_integer:
        image = convert(image * (dtype.max + 0.5), dtype)
    elif source.is_integer and dtype.is_floating:
        image = cast(image, dtype) * (1 / source.max)
    elif source.is_floating or source is dtype:
        image = cast(image, dtype)
    elif source.max > dtype.max:
        image = convert(image // ((source.max + 1) // (dtype.max + 1)), dtype)
    else:
        image = convert(image, dtype) * ((dtype.max + 1) // (source.max + 1))
    return ops.Identity(image, name=name)


def as_floats(change: Callable[[Tensor], Tensor], image: Any, name: str | None = None) -> Tensor:
    """`change` of the image in [0, 1], brought back to the image's dtype."""
    image = convert_to_tensor(image)
    floats = image if image.dtype.is_floating else convert_image_dtype(image, float32)
    return convert_image_dtype(change(floats), image.dtype, saturate=True, name=name)


def color_dims(images: Tensor, channels: int = 3) -> Dims:
    """The dims of images that must have so many channels."""
    if images.dims is not None and images.dims[-1:] not in ((None,), (channels,)):
        raise ValueError(
            f"The last axis must have size {channels}, but the shape is {images.shape}."
        )
    return images.dims and (*images.dims[:-1], channels)


@op("RGBToHSV(images: T) -> output: T", types={"T": FLOATS})
def rgb_to_hsv_op(node: Node) -> Dims:
    """Hue, saturation and value, each in [0, 1], from red, green and blue."""
    return color_dims(node.inputs[0])


@rgb_to_hsv_op.composite
def _(node: Node) -> Tensor:
    red, green, blue = ops.Unpack(node.inputs[0], num=3, axis=-1)
    value = ops.Maximum(ops.Maximum(red, green), blue)
    spread = value - ops.Minimum(ops.Minimum(red, green), blue)
    bluish = ops.SelectV2(green >= value, blue - red + 2 * spread, red - green + 4 * spread)
    hue = ops.DivNoNan(ops.SelectV2(red >= value, green - blue, bluish), 6 * spread)
    saturation = ops.SelectV2(value > 0, ops.DivNoNan(spread, value), 0)
    return ops.Pack([ops.SelectV2(hue < 0, hue + 1, hue), saturation, value], axis=-1)


@op("HSVToRGB(images: T) -> output: T", types={"T": FLOATS})
def hsv_to_rgb_op(node: Node) -> Dims:
    """The inverse of RGBToHSV."""
    return color_dims(node.inputs[0])


@hsv_to_rgb_op.composite
def _(node: Node) -> Tensor:
    hue, saturation, value = ops.Unpack(node.inputs[0], num=3, axis=-1)
    ramps = [abs(6 * hue - 3) - 1, 2 - abs(6 * hue - 2), 2 - abs(6 * hue - 4)]
    pure = (ops.Minimum(ops.Maximum(ramp, 0), 1) for ramp in ramps)
    return ops.Pack([(1 - saturation + saturation * part) * value for part in pure], axis=-1)


@rgb_to_hsv_op.samples
@hsv_to_rgb_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2, 3, low=0.1, high=0.9), tolerance=4)
    yield Sample(draw.array([0, 0, 0]), gradient=False)
    yield Sample(draw(2, 2), fails=True)


def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each in [0, 1], along the last axis."""
    return rgb_to_hsv_op(images, name=name)


def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    return hsv_to_rgb_op(images, name=name)


def _mix(images: Any, weights: Any) -> Tensor:
    """Channel i of the result weighs the three channels by `weights[i]`."""
    images = convert_to_tensor(images)
    color_dims(images)
    if not images.dtype.is_floating:
        raise TypeError(f"The images are {images.dtype.name}. Use convert_image_dtype first.")
    channels, columns = ops.Unpack(images, num=3, axis=-1), np.transpose(weights).tolist()
    red, green, blue = (x[..., None] * column for x, column in zip(channels, columns, strict=True))
    return red + green + blue


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The brightness of each pixel, as one channel."""
    return as_floats(lambda floats: _mix(floats, [[0.2989, 0.587, 0.114]]), images, name)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Repeat the one channel three times."""
    images = convert_to_tensor(images)
    color_dims(images, 1)
    return ops.ConcatV2([images] * 3, -1, name=name)


def rgb_to_yiq(images: Any) -> Tensor:
    """NTSC's luma and chroma, from RGB in [0, 1]."""
    return _mix(images, _YIQ)


def yiq_to_rgb(images: Any) -> Tensor:
    """The inverse of `rgb_to_yiq`."""
    return _mix(images, np.linalg.inv(_YIQ))


def rgb_to_yuv(images: Any) -> Tensor:
    """PAL's luma and chroma, from RGB in [0, 1]."""
    return _mix(images, _YUV)


def yuv_to_rgb(images: Any) -> Tensor:
    """The inverse of `rgb_to_yuv`."""
    return _mix(images, np.linalg.inv(_YUV))
