"""Resizing with wider filters: bicubic, area, and the antialiasing ones."""

from __future__ import annotations

import functools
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
    Traits,
    float32,
    merge_dims,
    op,
)
from weirflow_ops.image.resampling import (
    ALIGNMENTS,
    Taps,
    options,
    original_dims,
    pair_up,
    positions,
    resample,
    resized_dims,
    scale_between,
    size_of,
    spread,
)
from weirflow_ops.image.resizing import ALIGNMENT
from weirflow_ops.math.conversion import cast

_READS_SHAPE = Traits(shape_only=("original_image",))


@op(
    f"ResizeBicubic(images: T, size: int32, *, {ALIGNMENT}) -> resized_images: float32",
    types={"T": REALS},
)
def resize_bicubic_op(node: Node) -> Dims:
    """Resizes images with a cubic filter over the sixteen nearest pixels."""
    return resized_dims(node)


@op(
    f"ResizeBicubicGrad(grads: float32, original_image: T, *, {ALIGNMENT}) -> output: T",
    types={"T": FLOATS},
    traits=_READS_SHAPE,
)
def resize_bicubic_grad_op(node: Node) -> Dims:
    """The transpose of ResizeBicubic."""
    return original_dims(node)


def _cubic(x: np.ndarray, b: float, c: float) -> np.ndarray:
    """Mitchell and Netravali's family of cubics, at distances below 2."""
    near = [12 - 9 * b - 6 * c, -18 + 12 * b + 6 * c, 0, 6 - 2 * b]
    far = [-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c]
    return np.where(x < 1, np.polyval(near, x), np.polyval(far, x)) / 6


def cubic_taps(before: int, after: int, corners: bool, centers: bool) -> Taps:
    at = positions(before, after, corners, centers)
    lower, offsets = np.floor(at), np.arange(-1, 3)
    fraction = np.rint((at - lower) * 1024) / 1024  # TensorFlow reads a table of this many steps.
    indices = lower.astype(np.intp)[:, None] + offsets
    weights = _cubic(np.abs(offsets - fraction[:, None]), 0, 0.5 if centers else 0.75)
    if centers:
        weights *= (indices >= 0) & (indices < before)
        weights /= weights.sum(1, keepdims=True)
    return np.clip(indices, 0, before - 1), weights


pair_up(resize_bicubic_op, resize_bicubic_grad_op, cubic_taps, ALIGNMENTS)


@op(
    "ResizeArea(images: T, size: int32, *, align_corners: bool = False) -> resized_images: float32",
    types={"T": REALS},
)
def resize_area_op(node: Node) -> Dims:
    """Resizes images, averaging over the area that each output pixel covers."""
    return resized_dims(node)


@op(
    "ResizeAreaGrad(grads: float32, original_image: T, *, align_corners: bool = False)"
    " -> output: T",
    types={"T": FLOATS},
    traits=_READS_SHAPE,
)
def resize_area_grad_op(node: Node) -> Dims:
    """The transpose of ResizeArea."""
    return original_dims(node)


def area_taps(before: int, after: int, corners: bool, centers: bool) -> Taps:
    scale = scale_between(before, after, corners) or np.float32(1)
    edges = (np.arange(after + 1, dtype=np.float32) * scale)[:, None]
    indices = edges[:-1].astype(np.intp) + np.arange(int(scale) + 2)
    covered = np.minimum(indices + 1, edges[1:]) - np.maximum(indices, edges[:-1])
    return np.minimum(indices, before - 1), np.maximum(covered, 0) / scale


pair_up(resize_area_op, resize_area_grad_op, area_taps, ALIGNMENTS[:2])

# Each filter's radius, and its weight at distances within that.
_FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "lanczos1": (1, lambda x: np.sinc(x) ** 2),
    "lanczos3": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "lanczos5": (5, lambda x: np.sinc(x) * np.sinc(x / 5)),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": (0.5, lambda x: np.where(x < 0.5, 1, 0.5)),
    "triangle": (1, lambda x: 1 - x),
    "keyscubic": (2, lambda x: _cubic(x, 0, 0.5)),
    "mitchellcubic": (2, lambda x: _cubic(x, 1 / 3, 1 / 3)),
}
_PLACEMENT = f"""scale: float32, translation: float32, *,
    kernel_type: {{{repr(list(_FILTERS))[1:-1]}}} = 'lanczos3', antialias: bool = True"""


def filter_taps(
    scale: np.ndarray,
    translation: np.ndarray,
    kernel_type: str,
    antialias: bool,
    axis: int,
    before: int,
    after: int,
) -> Taps:
    if not (np.isfinite([scale, translation]).all() and (scale > 0).all()):
        raise ValueError(f"Cannot scale by {scale} and translate by {translation}.")
    radius, weigh = _FILTERS[kernel_type]
    step = 1 / scale[axis]
    width = max(step, np.float32(1)) if antialias else np.float32(1)
    at = ((np.arange(after, dtype=np.float32) + 0.5) * step - step * translation[axis])[:, None]
    first = np.clip(np.ceil(at - radius * width - 0.5), 0, before - 1).astype(np.intp)
    indices = first + np.arange(int(min(2 * np.ceil(radius * width) + 1, before)))
    distance = np.abs((indices.astype(np.float32) + 0.5 - at) * (1 / width))
    inside = (distance <= radius) & (indices < before) & (at >= 0) & (at <= before)
    weights = np.where(inside, weigh(distance.astype(np.float64)), 0)
    total = weights.sum(1, keepdims=True)
    return np.minimum(indices, before - 1), weights / np.where(total == 0, 1, total)


def _check_placement(node: Node) -> None:
    for vector in node.inputs[2:]:
        merge_dims(vector.dims, (2,))


@op(
    f"ScaleAndTranslate(images: T, size: int32, {_PLACEMENT}) -> resized_images: float32",
    types={"T": REALS},
)
def scale_and_translate_op(node: Node) -> Dims:
    """Scales and shifts images through a filter, widened against aliasing when they shrink."""
    _check_placement(node)
    return resized_dims(node)


@scale_and_translate_op.kernel
def _(
    images: np.ndarray, size: np.ndarray, scale: Any, shift: Any, kernel_type: str, antialias: bool
) -> np.ndarray:
    taps = functools.partial(filter_taps, scale, shift, kernel_type, antialias)
    return resample(images, size, taps)


@scale_and_translate_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    images, _, scale, shift = node.inputs
    total = scale_and_translate_grad_op(dy, cast(images, float32), scale, shift, **options(node))
    return cast(total, images.dtype)


@scale_and_translate_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for name in _FILTERS:
        yield Sample(draw(1, 4, 2, 1), [2, 3], [0.5, 1.5], [0, 0], kernel_type=name, gradient=False)
    yield Sample(draw(1, 2, 2, 1), [2, 3], [0, 1.5], [0, 0], fails=True)


@op(
    f"ScaleAndTranslateGrad(grads: T, original_image: T, {_PLACEMENT}) -> output: T",
    types={"T": [float32]},
    traits=_READS_SHAPE,
)
def scale_and_translate_grad_op(node: Node) -> Dims:
    """The transpose of ScaleAndTranslate."""
    _check_placement(node)
    return original_dims(node)


@scale_and_translate_grad_op.kernel
def _(
    grads: np.ndarray, images: np.ndarray, scale: Any, shift: Any, kernel_type: str, antialias: bool
) -> np.ndarray:
    taps = functools.partial(filter_taps, scale, shift, kernel_type, antialias)
    return spread(grads, images.shape[1:3], taps)


@scale_and_translate_grad_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    grads, _, scale, shift = node.inputs
    return scale_and_translate_op(dy, size_of(grads), scale, shift, **options(node))


@scale_and_translate_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(1, 2, 3, 1), draw(1, 4, 2, 1), [0.5, 1.5], [0, 0], gradient=False)
    yield Sample(draw(1, 2, 3, 1), draw(2, 4, 2, 1), [0.5, 1.5], [0, 0], fails=True)
