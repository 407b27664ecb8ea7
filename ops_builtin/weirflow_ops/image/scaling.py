"""`resize`, which chooses among the resizing ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from weirflow.extend import Tensor, convert_to_tensor, float32, int32, ops
from weirflow_ops._sizes import as_size, larger, narrowed
from weirflow_ops.image.geometry import as_images, height_and_width, pad_to_bounding_box
from weirflow_ops.image.resampling import read_size
from weirflow_ops.math.conversion import cast


class ResizeMethod:
    """The values of `resize`'s `method`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_FILTERS = {"bilinear": "triangle", "bicubic": "keyscubic"}
_FILTERS |= {name: name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")}


def _shrunk_to_fit(images: Tensor, height: Any, width: Any, padded: bool) -> list[Any]:
    """The largest size in the images' proportions within that one, before rounding.

    The arithmetic is TensorFlow's, in float32, since its rounding errors decide the size.
    """
    sizes = (*height_and_width(images), height, width)
    known = all(isinstance(size, int) for size in sizes)
    rows, columns, height, width = (np.float32(n) if known else cast(n, float32) for n in sizes)
    if padded:
        ratio = (max if known else ops.Maximum)(rows / height, columns / width)
        return [rows / ratio, columns / ratio]
    scale = (min if known else ops.Minimum)(height / rows, width / columns)
    return [scale * rows, scale * columns]


def _whole(value: Any, nearest: bool = False) -> Any:
    """A size rounded down, or to the nearest."""
    if isinstance(value, np.floating):
        return int(np.rint(value) if nearest else np.floor(value))
    return cast(ops.Round(value) if nearest else ops.Floor(value), int32)


def resize_by(
    resize_batch: Callable[[Tensor, Tensor, str | None], Tensor],
    images: Any,
    size: Any,
    preserve_aspect_ratio: bool,
    name: str | None,
) -> Tensor:
    """Resize one image, or a batch, with `resize_batch(images, size, name)`."""
    images, size = as_images(images), convert_to_tensor(size, dtype_hint=int32)
    if images.ndim is None:
        raise ValueError("The rank of the images must be known. Give it with ensure_shape.")
    if not size.dtype.is_integer:
        raise ValueError(f"The size must be two integers, but is {size.dtype.name}.")
    known = read_size(size)
    size = narrowed(size)
    if preserve_aspect_ratio:
        height, width = (known[i] or size[i] for i in (0, 1))
        fitted = _shrunk_to_fit(images, height, width, padded=False)
        size = convert_to_tensor([larger(_whole(extent, nearest=True), 1) for extent in fitted])
    if images.ndim == 4:
        return resize_batch(images, size, name)
    return ops.Squeeze(resize_batch(images[None], size, None), squeeze_dims=[0], name=name)


def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize an image, or a batch, to [height, width]. Only "nearest" keeps the dtype.

    `antialias` widens the filter where the images shrink; "area" always does, and "nearest" never.
    """
    if method not in (methods := ("nearest", "area", *_FILTERS)):
        raise ValueError(f"The method must be one of {', '.join(methods)}, but is {method!r}.")

    def resize_batch(batch: Tensor, size: Tensor, name: str | None) -> Tensor:
        if method == "nearest":
            return ops.ResizeNearestNeighbor(batch, size, half_pixel_centers=True, name=name)
        if batch.dtype.is_integer:
            batch = cast(batch, float32)
        if method == "area":
            return ops.ResizeArea(batch, size, name=name)
        if method in ("bilinear", "bicubic") and not antialias:
            simple = ops.ResizeBilinear if method == "bilinear" else ops.ResizeBicubic
            return simple(batch, size, half_pixel_centers=True, name=name)
        scale = cast(size, float32) / cast(list(height_and_width(batch)), float32)
        return ops.ScaleAndTranslate(
            batch, size, scale, [0, 0], kernel_type=_FILTERS[method], antialias=antialias, name=name
        )

    return resize_by(resize_batch, images, size, preserve_aspect_ratio, name)


def fit_and_pad(
    resize_images: Callable[[Tensor, Any], Tensor], image: Any, height: Any, width: Any
) -> Tensor:
    """Resize with `resize_images(image, size)` to fit within that size, and pad the rest evenly."""
    image, height, width = as_images(image), as_size(height), as_size(width)
    read_size(convert_to_tensor([height, width]))
    rows, columns = _shrunk_to_fit(image, height, width, padded=True)
    resized = resize_images(image, [larger(_whole(rows), 1), larger(_whole(columns), 1)])
    if isinstance(rows, Tensor):
        spare = cast(height, float32) - rows, cast(width, float32) - columns
    else:
        spare = height - rows, width - columns
    top, left = (larger(_whole(extent / 2), 0) for extent in spare)
    return pad_to_bounding_box(resized, top, left, height, width)


def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resize to fit within that size without distortion, and pad the rest evenly with zeros."""
    resize_images = functools.partial(resize, method=method, antialias=antialias)
    return fit_and_pad(resize_images, image, target_height, target_width)
