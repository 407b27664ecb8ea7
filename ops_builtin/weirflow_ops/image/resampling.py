"""What every way of resizing shares: each is a linear map along the rows, then the columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    dims_of_rank,
    merge_dims,
    partial_value,
    shape_of,
)

Taps: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Indices and weights, each [outputs, taps]: an output pixel is the sum of those that it names."""


def read_size(size: Tensor) -> tuple[int | None, ...]:
    """As much as is known of a [height, width] tensor."""
    if dims_of_rank(size.dims, 1, "The size")[0] not in (None, 2):
        raise ValueError(f"The size must be [height, width], but has shape {size.shape}.")
    sizes = partial_value(size) or (None, None)
    if any(extent is not None and extent <= 0 for extent in sizes):
        raise ValueError(f"The size must be positive, but is {list(sizes)}.")
    return sizes


def image_dims(images: Tensor) -> tuple[int | None, ...]:
    """The four dims of a batch of images that have pixels."""
    dims = dims_of_rank(images.dims, 4, "A batch of images")
    if 0 in dims[1:3]:
        raise ValueError(f"The images must have at least one pixel, but have shape {list(dims)}.")
    return dims


def resized_dims(node: Node) -> Dims:
    """The shape function of an op that takes images and a size."""
    if node.attrs.get("align_corners") and node.attrs.get("half_pixel_centers"):
        raise ValueError("Set at most one of align_corners and half_pixel_centers.")
    batch, _, _, channels = image_dims(node.inputs[0])
    return (batch, *read_size(node.inputs[1]), channels)


def original_dims(node: Node) -> Dims:
    """The shape function of an op that takes gradients and the images that were resized."""
    batch, _, _, channels = image_dims(node.inputs[0])
    return merge_dims(image_dims(node.inputs[1]), (batch, None, None, channels))


def size_of(images: Tensor) -> Any:
    """The height and width of a batch of images."""
    if images.dims is not None and None not in images.dims[1:3]:
        return list(images.dims[1:3])
    return shape_of(images)[1:3]


def options(node: Node) -> dict[str, Any]:
    """The attributes that a resizing op and its transpose have in common."""
    return {name: value for name, value in node.attrs.items() if name != "T"}


def scale_between(before: int, after: int, align_corners: bool) -> np.float32:
    """How many input pixels an output pixel spans."""
    corner = int(align_corners and after > 1)
    return np.float32(before - corner) / np.float32(after - corner)


def positions(before: int, after: int, align_corners: bool, centers: bool) -> np.ndarray:
    """Where in the input each output pixel lies."""
    half = np.float32(0.5 * centers)
    scale = scale_between(before, after, align_corners)
    return (np.arange(after, dtype=np.float32) + half) * scale - half


def resample(images: np.ndarray, size: Any, taps: Callable[[int, int, int], Taps]) -> np.ndarray:
    """Resize with `taps(axis, before, after)`, where `axis` is 0 for the height."""
    result = np.empty((len(images), *size, images.shape[3]), np.float32)  # Fails early if huge.
    images = images.astype(np.float32, copy=False)
    for axis in (0, 1):
        indices, weights = taps(axis, images.shape[axis + 1], int(size[axis]))
        pixels = np.moveaxis(images, axis + 1, 0)
        total = np.zeros((len(indices), *pixels.shape[1:]), np.float32)
        for index, weight in zip(indices.T, weights.T.astype(np.float32), strict=True):
            used = weight != 0  # Keeps a NaN from spreading beyond the filter.
            total[used] += pixels[index[used]] * weight[used, None, None, None]
        images = np.moveaxis(total, 0, axis + 1)
    result[...] = images
    return result


def spread(grads: np.ndarray, size: Any, taps: Callable[[int, int, int], Taps]) -> np.ndarray:
    """The transpose of `resample`, back to images of that size."""
    for axis in (0, 1):
        indices, weights = taps(axis, int(size[axis]), grads.shape[axis + 1])
        pixels = np.moveaxis(grads, axis + 1, 0)
        total = np.zeros((size[axis], *pixels.shape[1:]), grads.dtype)
        for index, weight in zip(indices.T, weights.T.astype(grads.dtype), strict=True):
            used = weight != 0
            np.add.at(total, index[used], pixels[used] * weight[used, None, None, None])
        grads = np.moveaxis(total, 0, axis + 1)
    return grads


def pair_up(resize: Op, transpose: Op, taps: Callable[..., Taps], forms: Sequence[dict]) -> None:
    """Give rules to `resize(images, size)` and `transpose(grads, original_image)`.

    `taps(before, after, align_corners, half_pixel_centers)` describes the filter, and `forms`
    lists attributes to test it with.
    """

    def along(corners: bool, centers: bool) -> Callable[[int, int, int], Taps]:
        return lambda _, before, after: taps(before, after, corners, centers)

    @resize.kernel
    def _(
        images: np.ndarray, size: np.ndarray, align_corners: bool, half_pixel_centers: bool = False
    ) -> np.ndarray:
        return resample(images, size, along(align_corners, half_pixel_centers))

    @transpose.kernel
    def _(
        grads: np.ndarray, images: np.ndarray, align_corners: bool, half_pixel_centers: bool = False
    ) -> np.ndarray:
        total = spread(grads, images.shape[1:3], along(align_corners, half_pixel_centers))
        return total.astype(images.dtype)

    @resize.gradient
    def _(node: Node, dy: Tensor) -> Tensor:
        return transpose(dy, node.inputs[0], **options(node))

    @transpose.gradient
    def _(node: Node, dy: Tensor) -> Tensor:
        return resize(dy, size_of(node.inputs[0]), **options(node))

    @resize.samples
    def _(draw: Draw) -> Iterator[Sample]:
        return resizing_samples(draw, forms)

    @transpose.samples
    def _(draw: Draw) -> Iterator[Sample]:
        grads = draw(2, 3, 2, 2).astype(np.float32)
        for form in forms:
            yield Sample(grads, draw(2, 2, 3, 2), **form)
        yield Sample(grads, draw(1, 2, 3, 2), fails=True)


ALIGNMENTS: Sequence[dict] = ({}, {"align_corners": True}, {"half_pixel_centers": True})


def resizing_samples(draw: Draw, forms: Sequence[dict]) -> Iterator[Sample]:
    """Samples for an op that takes images and a size."""
    for form in forms:
        yield Sample(draw(2, 2, 3, 3), [3, 4], **form)
        yield Sample(draw(1, 4, 3, 1), [3, 1], **form)
    yield Sample(draw(1, 1, 2, 5), [2, 3])
    yield Sample(draw(0, 2, 2, 1), [3, 3])
    yield Sample(draw(1, 0, 2, 1), [3, 3], fails=True)
    yield Sample(draw(1, 2, 2, 1), [0, 3], fails=True)
    yield Sample(draw(2, 2, 1), [3, 3], fails=True)
