"""Flipping, turning, cropping and padding one image, or a batch: [..., height, width, channels]."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, cond, control_dependencies, convert_to_tensor, ops
from weirflow_ops._sizes import as_size, larger, size_along, smaller
from weirflow_ops.effects.assertions import Assert
from weirflow_ops.math.conversion import cast


def as_images(images: Any) -> Tensor:
    """One image, or a batch of them, as a tensor."""
    images = convert_to_tensor(images)
    if images.ndim not in (None, 3, 4):
        raise ValueError(
            f"An image is [height, width, channels], and a batch has one axis more, but the shape "
            f"is {images.shape}."
        )
    return images


def height_and_width(images: Tensor) -> tuple[Any, Any]:
    """Each is an int, or a tensor where it is not yet known."""
    return size_along(images, -3), size_along(images, -2)


def _checked(images: Tensor, margins: list[Any], message: str) -> Tensor:
    """The images, once it is certain that no margin is negative."""
    if any(isinstance(margin, int) and margin < 0 for margin in margins):
        raise ValueError(message)
    if all(isinstance(margin, int) for margin in margins):
        return images
    with control_dependencies([Assert(ops.Min(margins, 0) >= 0, [message])]):
        return ops.Identity(images)


def flip_left_right(image: Any) -> Tensor:
    """Mirror each image along its width."""
    return ops.ReverseV2(as_images(image), [-2])


def flip_up_down(image: Any) -> Tensor:
    """Mirror each image along its height."""
    return ops.ReverseV2(as_images(image), [-3])


def transpose(image: Any, name: str | None = None) -> Tensor:
    """Swap each image's height and width."""
    image = as_images(image)
    if image.ndim is None:
        axes = ops.Range(0, ops.Rank(image), 1)
        order = ops.ConcatV2([axes[:-3], axes[-2:-1], axes[-3:-2], axes[-1:]], 0)
    else:
        order = [1, 0, 2] if image.ndim == 3 else [0, 2, 1, 3]
    return ops.Transpose(image, order, name=name)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turn each image anticlockwise by `k` right angles."""
    image, turns = as_images(image), as_size(k) % 4

    def turned(count: int) -> Tensor:
        flipped = ops.ReverseV2(image, [[-2], [-3, -2], [-3]][count - 1]) if count else image
        return transpose(flipped) if count % 2 else flipped

    def either(a: int, b: int) -> Tensor:
        return cond(ops.Equal(turns, a), lambda: turned(a), lambda: turned(b))

    if isinstance(turns, int):
        return ops.Identity(turned(turns), name=name)
    return ops.Identity(cond(turns < 2, lambda: either(0, 1), lambda: either(2, 3)), name=name)


def _with_size(images: Tensor, height: Any, width: Any) -> Tensor:
    """Tells shape inference the sizes that are known, though the offsets were not."""
    if images.dims is not None and None in images.dims[-3:-1]:
        known = [size if isinstance(size, int) else None for size in (height, width)]
        images.set_shape([*images.dims[:-3], *known, images.dims[-1]])
    return images


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Cut a box of that size out of each image, with its top left corner at the offsets."""
    image = as_images(image)
    top, left, height, width = map(
        as_size, (offset_height, offset_width, target_height, target_width)
    )
    rows, columns = height_and_width(image)
    margins = [top, left, height - 1, width - 1, rows - top - height, columns - left - width]
    image = _checked(image, margins, "The box must have a positive size, and lie within the image.")
    return _with_size(image[..., top : top + height, left : left + width, :], height, width)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Pad each image with zeros to that size, with its top left corner at the offsets."""
    image = as_images(image)
    top, left, height, width = map(
        as_size, (offset_height, offset_width, target_height, target_width)
    )
    rows, columns = height_and_width(image)
    bottom, right = height - top - rows, width - left - columns
    image = _checked(image, [top, bottom, left, right], "The image must lie within the target.")
    paddings = convert_to_tensor([[0, 0], [top, bottom], [left, right], [0, 0]])
    rank = ops.Rank(image) if image.ndim is None else image.ndim
    return _with_size(ops.Pad(image, paddings[-rank:]), height, width)


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Bring each image to that size by cropping or padding it evenly on both sides."""
    image, height, width = as_images(image), as_size(target_height), as_size(target_width)
    rows, columns = height_and_width(image)
    top, left = larger(rows - height, 0) // 2, larger(columns - width, 0) // 2
    image = crop_to_bounding_box(image, top, left, smaller(rows, height), smaller(columns, width))
    top, left = larger(height - rows, 0) // 2, larger(width - columns, 0) // 2
    return pad_to_bounding_box(image, top, left, height, width)


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """The middle of each image: that fraction of its height and of its width."""
    image = as_images(image)
    fraction = cast(convert_to_tensor(central_fraction, dtype_hint="float64"), "float64")
    is_number = isinstance(central_fraction, int | float)
    valid = 0 < central_fraction <= 1 if is_number else (fraction > 0) & (fraction <= 1)
    margin = int(valid) - 1 if is_number else cast(valid, "int32") - 1
    image = _checked(image, [margin], "central_fraction must be in (0, 1].")

    def middle(size: Any) -> slice:
        if is_number and isinstance(size, int):
            start = int((size - size * central_fraction) / 2)
        else:
            start = cast((cast(size, "float64") - cast(size, "float64") * fraction) / 2, "int32")
        return slice(start, size - start)

    rows, columns = map(middle, height_and_width(image))
    return image[..., rows, columns, :]
