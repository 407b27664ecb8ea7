"""Bilinear and nearest-neighbour resizing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from weirflow.extend import FLOATS, REALS, Dims, Draw, Node, Sample, Tensor, Traits, float32, op
from weirflow_ops.image import _native
from weirflow_ops.image.resampling import (
    ALIGNMENTS,
    Taps,
    options,
    original_dims,
    pair_up,
    positions,
    resized_dims,
    resizing_samples,
    scale_between,
    size_of,
    spread,
)

ALIGNMENT = "align_corners: bool = False, half_pixel_centers: bool = False"


@op(
    f"ResizeBilinear(images: T, size: int32, *, {ALIGNMENT}) -> resized_images: float32",
    types={"T": REALS},
)
def resize_bilinear_op(node: Node) -> Dims:
    """Resizes images, blending the four nearest pixels."""
    return resized_dims(node)


@op(
    f"ResizeBilinearGrad(grads: float32, original_image: T, *, {ALIGNMENT}) -> output: T",
    types={"T": FLOATS},
    traits=Traits(shape_only=("original_image",)),
)
def resize_bilinear_grad_op(node: Node) -> Dims:
    """The transpose of ResizeBilinear."""
    return original_dims(node)


def linear_taps(before: int, after: int, corners: bool, centers: bool) -> Taps:
    at = positions(before, after, corners, centers)
    lower = np.floor(at)
    indices = np.clip(lower.astype(np.intp)[:, None] + [0, 1], 0, before - 1)
    return indices, np.stack([1 - (at - lower), at - lower], 1)


pair_up(resize_bilinear_op, resize_bilinear_grad_op, linear_taps, ALIGNMENTS)
resize_bilinear_op.native(_native.resize_bilinear, types={"T": [float32]})


@op(
    f"ResizeNearestNeighbor(images: T, size: int32, *, {ALIGNMENT}) -> resized_images: T",
    types={"T": REALS},
    traits=Traits(rearranges=("images",)),
)
def resize_nearest_op(node: Node) -> Dims:
    """Resizes images, taking the nearest pixel."""
    return resized_dims(node)


resize_nearest_op.native(_native.resize_nearest)


def nearest_pixels(before: int, after: int, corners: bool, centers: bool) -> np.ndarray:
    at = np.arange(after, dtype=np.float32) + np.float32(0.5 * centers)
    at *= scale_between(before, after, corners)
    return np.minimum((at.astype(np.float64) + 0.5 * corners).astype(np.intp), before - 1)


@resize_nearest_op.kernel
def _(
    images: np.ndarray, size: np.ndarray, align_corners: bool, half_pixel_centers: bool
) -> np.ndarray:
    for axis, after in enumerate(size.tolist(), 1):
        nearest = nearest_pixels(images.shape[axis], after, align_corners, half_pixel_centers)
        images = images.take(nearest, axis)
    return images


@resize_nearest_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return resize_nearest_grad_op(dy, size_of(node.inputs[0]), **options(node))


@op(
    f"ResizeNearestNeighborGrad(grads: T, size: int32, *, {ALIGNMENT}) -> output: T",
    types={"T": FLOATS},
)
def resize_nearest_grad_op(node: Node) -> Dims:
    """The transpose of ResizeNearestNeighbor, for images of that size."""
    return resized_dims(node)


@resize_nearest_grad_op.kernel(widen=True)
def _(
    grads: np.ndarray, size: np.ndarray, align_corners: bool, half_pixel_centers: bool
) -> np.ndarray:
    def taps(_: int, before: int, after: int) -> Taps:
        nearest = nearest_pixels(before, after, align_corners, half_pixel_centers)
        return nearest[:, None], np.ones((after, 1))

    return spread(grads, size, taps)


@resize_nearest_grad_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return resize_nearest_op(dy, size_of(node.inputs[0]), **options(node))


@resize_nearest_op.samples
@resize_nearest_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    return resizing_samples(draw, ALIGNMENTS)
