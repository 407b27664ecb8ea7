"""The image functions of `compat.v1`, in which a pixel lies at its top left corner by default."""

from __future__ import annotations

import functools
from typing import Any

from weirflow.extend import Tensor, ops
from weirflow_ops._spellings import either
from weirflow_ops.image import cropping, patches, scaling
from weirflow_ops.image.resampling import read_size


class ResizeMethod:
    """The values of `resize`'s `method`."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def resize_bilinear(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize a batch of images, blending the four nearest pixels."""
    return ops.ResizeBilinear(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_nearest_neighbor(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize a batch of images, taking the nearest pixel."""
    return ops.ResizeNearestNeighbor(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_bicubic(
    images: Any,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Tensor:
    """Resize a batch of images with a cubic filter."""
    return ops.ResizeBicubic(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers, name=name
    )


def resize_area(
    images: Any, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """Resize a batch of images, averaging over the area that each output pixel covers."""
    return ops.ResizeArea(images, size, align_corners=align_corners, name=name)


_METHODS: dict[Any, Any] = dict(
    enumerate([resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area])
)
_METHODS |= dict(zip(("bilinear", "nearest", "bicubic", "area"), _METHODS.values(), strict=True))


def resize(
    images: Any,
    size: Any,
    method: int | str = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize an image, or a batch. One that is known to have that size keeps its dtype."""
    if method not in _METHODS:
        raise ValueError(f"The method must be one of ResizeMethod's, but is {method!r}.")

    def resize_batch(batch: Tensor, size: Tensor, name: str | None) -> Tensor:
        if None not in (known := read_size(size)) and batch.shape[1:3] == known:
            return ops.Identity(batch, name=name)
        return _METHODS[method](batch, size, align_corners, name)

    return scaling.resize_by(resize_batch, images, size, preserve_aspect_ratio, name)


def resize_image_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: int | str = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """Resize to fit within that size without distortion, and pad the rest evenly with zeros."""
    resize_images = functools.partial(resize, method=method, align_corners=align_corners)
    return scaling.fit_and_pad(resize_images, image, target_height, target_width)


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    """Cut box i out of image `box_indices[i]`, and resize it to `crop_size`."""
    owners = either(box_indices=box_indices, box_ind=box_ind)
    return cropping.crop_and_resize(
        image, boxes, owners, crop_size, method, extrapolation_value, name
    )


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """The windows that a convolution would see, each flattened into the last axis."""
    sizes = either(sizes=sizes, ksizes=ksizes)
    return patches.extract_patches(images, sizes, strides, rates, padding, name)
