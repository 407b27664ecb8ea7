"""Cutting boxes out of images and resizing them, differentiably in both."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
    dims_of_rank,
    float32,
    int32,
    merge_dims,
    op,
    ops,
    shape_of,
    shape_value,
)
from weirflow_ops.image import _native
from weirflow_ops.image.resampling import image_dims, read_size, size_of
from weirflow_ops.math.conversion import cast

_METHOD = "method: {'bilinear', 'nearest'} = 'bilinear'"


def box_count(boxes: Tensor, each: Tensor, what: str) -> int | None:
    """The number of boxes, where the vector `each` holds one `what` for each."""
    count, corners = dims_of_rank(boxes.dims, 2, "The boxes")
    if corners not in (None, 4):
        raise ValueError(f"The boxes must have shape [count, 4], but have {boxes.shape}.")
    if not each.shape.is_compatible_with([count]):
        raise ValueError(
            f"There must be one {what} for each box, but the shapes are {each.shape} and "
            f"{boxes.shape}."
        )
    return each.shape[0] if count is None else count


def _axis_taps(
    ends: np.ndarray, before: int, after: int, method: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For boxes with these two ends: indices and weights, each [boxes, after], zero outside."""
    start, stop, last = ends[:, :1], ends[:, 1:], np.float32(before - 1)
    if after > 1:
        step = (stop - start) * last / np.float32(after - 1)
        at = start * last + np.arange(after, dtype=np.float32) * step
    else:
        at = np.float32(0.5) * (start + stop) * last
    inside = (at >= 0) & (at <= last)
    at = np.where(inside, at, 0)
    if method == "nearest":
        return [((at.astype(np.float64) + 0.5).astype(np.intp), inside.astype(np.float32))]
    lower = np.floor(at)
    return [
        (lower.astype(np.intp), (1 - (at - lower)) * inside),
        (np.ceil(at).astype(np.intp), at - lower),
    ]


def _taps(
    shape: Sequence[int], boxes: np.ndarray, owners: np.ndarray, size: Sequence[int], method: str
) -> Iterator[tuple[tuple[np.ndarray, ...], np.ndarray]]:
    """For each neighbour of the crops' pixels: its index into the images, and its weight."""
    if ((owners < 0) | (owners >= shape[0])).any():
        raise ValueError(f"The box indices are {owners}, but there are {shape[0]} images.")
    if not np.isfinite(boxes).all():
        raise ValueError("A box is not finite.")
    for rows, down in _axis_taps(boxes[:, ::2], shape[1], size[0], method):
        for columns, across in _axis_taps(boxes[:, 1::2], shape[2], size[1], method):
            index = owners[:, None, None], rows[:, :, None], columns[:, None]
            yield index, (down[:, :, None] * across[:, None])[..., None]


@op(
    f"""CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32, *,
        {_METHOD}, extrapolation_value: float = 0.0) -> crops: float32""",
    types={"T": REALS},
)
def crop_and_resize_op(node: Node) -> Dims:
    """Samples each box, [top, left, bottom, right] in fractions of its image, on a grid."""
    images, boxes, owners, size = node.inputs
    return (box_count(boxes, owners, "box index"), *read_size(size), image_dims(images)[3])


crop_and_resize_op.native(
    _native.crop_and_resize,
    types={"T": [float32]},
    when=lambda attrs: attrs["method"] == "bilinear",
)


@crop_and_resize_op.kernel
def _(
    images: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    size: np.ndarray,
    method: str,
    extrapolation_value: float,
) -> np.ndarray:
    crops = np.zeros((len(boxes), *size, images.shape[3]), np.float32)
    inside: Any = False
    for index, weight in _taps(images.shape, boxes, owners, size.tolist(), method):
        crops += images[index].astype(np.float32) * weight
        inside |= weight > 0
    return np.where(inside, crops, np.float32(extrapolation_value))


@crop_and_resize_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    images, boxes, owners, _ = node.inputs
    method = node.attrs["method"]
    gradients: list[Tensor | None] = [None, None]
    if node.needs(0) and images.dtype.is_floating:
        shape = shape_of(images)
        gradients[0] = grad_image_op(dy, boxes, owners, shape, T=images.dtype, method=method)
    if node.needs(1) and method == "bilinear":
        gradients[1] = _box_gradient(dy, images, boxes, owners)
    return gradients


def _box_gradient(dy: Tensor, images: Tensor, boxes: Tensor, owners: Tensor) -> Tensor:
    """The slope of the images under each sample, weighted by how each edge moves that sample."""
    shape, crop_shape = shape_of(images), shape_of(dy)

    def grid(axis: int) -> tuple[Tensor, ...]:
        last, count = cast(shape[axis + 1] - 1, float32), crop_shape[axis + 1]
        steps = cast(count - 1, float32)
        index = cast(ops.Range(0, count, 1), float32)
        along = ops.SelectV2(count > 1, index / ops.Maximum(steps, 1.0), 0.5)
        start, stop = boxes[:, axis, None], boxes[:, axis + 2, None]
        stepped = start * last + index * ((stop - start) * last / ops.Maximum(steps, 1.0))
        at = ops.SelectV2(count > 1, stepped, 0.5 * (start + stop) * last)
        inside = (at >= 0) & (at <= last)
        at = ops.SelectV2(inside, at, 0.0)
        lower, upper = ops.Floor(at), ops.Ceil(at)
        ends = ops.Pack([1 - along, along], axis=1) * last
        return cast(lower, int32), cast(upper, int32), at - lower, cast(inside, float32), ends

    top, bottom, down, rows_inside, row_ends = grid(0)
    left, right, across, columns_inside, column_ends = grid(1)
    pixels = ops.Reshape(cast(images, float32), [shape[0] * shape[1] * shape[2], shape[3]])

    def seen(rows: Tensor, columns: Tensor) -> Tensor:
        index = (owners[:, None] * shape[1] + rows)[:, :, None] * shape[2] + columns[:, None]
        weight = rows_inside[:, :, None] * columns_inside[:, None]
        return ops.Sum(ops.GatherV2(pixels, index, 0) * dy, 3) * weight

    a, b, c, d = seen(top, left), seen(top, right), seen(bottom, left), seen(bottom, right)
    twist = a - b - c + d
    vertical = ops.Sum(c - a + twist * across[:, None], 2) @ row_ends
    horizontal = ops.Sum(b - a + twist * down[:, :, None], 1) @ column_ends
    return ops.Reshape(ops.Pack([vertical, horizontal], axis=2), shape_of(boxes))


_BOXES = np.array([[0.1, 0.2, 0.8, 0.9], [0.9, -0.3, 0.2, 1.4]], np.float32)


@crop_and_resize_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, 4, 3), _BOXES, [1, 0], [2, 3], extrapolation_value=2.0)
    yield Sample(draw(1, 3, 4, 1), _BOXES, [0, 0], [1, 1])
    yield Sample(draw(1, 3, 4, 2), _BOXES, [0, 0], [2, 3], method="nearest")
    yield Sample(draw(1, 3, 4, 2), _BOXES[:0], np.zeros(0, np.int32), [2, 3])
    yield Sample(draw(1, 3, 4, 2), _BOXES, [0, 1], [2, 3], fails=True)
    yield Sample(draw(1, 3, 4, 2), _BOXES, [0], [2, 3], fails=True)
    yield Sample(draw(1, 3, 4, 2), _BOXES * np.inf, [0, 0], [2, 3], fails=True)


@op(
    f"""CropAndResizeGradImage(grads: float32, boxes: float32, box_ind: int32, image_size: int32,
        *, T: type, {_METHOD}) -> output: T""",
    types={"T": FLOATS},
)
def grad_image_op(node: Node) -> Dims:
    """The transpose of CropAndResize, for images of that shape."""
    grads, boxes, owners, shape = node.inputs
    dims = dims_of_rank(shape_value(shape), 4, "A batch of images")
    merge_dims(image_dims(grads), (box_count(boxes, owners, "box index"), None, None, dims[3]))
    return dims


@grad_image_op.kernel
def _(
    grads: np.ndarray, boxes: np.ndarray, owners: np.ndarray, shape: Any, T: Any, method: str
) -> np.ndarray:
    total = np.zeros(shape, np.float32)
    for index, weight in _taps(total.shape, boxes, owners, grads.shape[1:3], method):
        np.add.at(total, index, grads * weight)
    return total.astype(T.as_numpy_dtype)


@grad_image_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    grads, boxes, owners, _ = node.inputs
    method = node.attrs["method"]
    moves = node.needs(1) and method == "bilinear"
    return [
        crop_and_resize_op(dy, boxes, owners, size_of(grads), method=method),
        _box_gradient(grads, dy, boxes, owners) if moves else None,
    ]


@grad_image_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    grads = draw(2, 2, 3, 2).astype(np.float32)
    yield Sample(grads, _BOXES, [1, 0], [2, 3, 4, 2], T=draw.dtype)
    yield Sample(grads, _BOXES, [1, 0], [2, 3, 4, 1], T=draw.dtype, fails=True)


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Cut box i out of image `box_indices[i]`, and resize it to `crop_size`.

    A box is [top, left, bottom, right], in fractions of the image's height and width.
    """
    return crop_and_resize_op(
        image,
        boxes,
        box_indices,
        crop_size,
        method=method,
        extrapolation_value=extrapolation_value,
        name=name,
    )
