"""Random flips, crops and adjustments. Each `stateless_` form takes a seed of two integers."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, int32, ops, random_key, shape_of
from weirflow_ops._sizes import narrowed
from weirflow_ops.image import adjustments
from weirflow_ops.image.geometry import as_images
from weirflow_ops.random.basic import stateless_uniform


def _flip_some(image: Any, axis: int, seed: Any) -> Tensor:
    image = as_images(image)
    draws = stateless_uniform(shape_of(image)[:-3], seed)[..., None, None, None]
    return ops.SelectV2(draws < 0.5, ops.ReverseV2(image, [axis]), image)


def _factor(lower: float, upper: float, seed: Any) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"The bounds must have 0 <= lower < upper, but are {lower} and {upper}.")
    return stateless_uniform([], seed, lower, upper)


def _delta(max_delta: float, limit: float, seed: Any) -> Tensor:
    if not 0 <= max_delta <= limit:
        raise ValueError(f"max_delta must be in [0, {limit}], but is {max_delta}.")
    return stateless_uniform([], seed, -max_delta, max_delta)


def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    """Mirror each image along its width, or leave it, with equal chance."""
    return _flip_some(image, -2, seed)


def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    """Mirror each image along its height, or leave it, with equal chance."""
    return _flip_some(image, -3, seed)


def stateless_random_brightness(image: Any, max_delta: float, seed: Any) -> Tensor:
    """`adjust_brightness` by at most `max_delta` either way."""
    return adjustments.adjust_brightness(image, _delta(max_delta, float("inf"), seed))


def stateless_random_contrast(image: Any, lower: float, upper: float, seed: Any) -> Tensor:
    """`adjust_contrast` by a factor between the bounds."""
    return adjustments.adjust_contrast(image, _factor(lower, upper, seed))


def stateless_random_hue(image: Any, max_delta: float, seed: Any) -> Tensor:
    """`adjust_hue` by at most `max_delta` either way."""
    return adjustments.adjust_hue(image, _delta(max_delta, 0.5, seed))


def stateless_random_saturation(image: Any, lower: float, upper: float, seed: Any = None) -> Tensor:
    """`adjust_saturation` by a factor between the bounds."""
    return adjustments.adjust_saturation(image, _factor(lower, upper, seed))


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
    """A slice of shape `size`, from anywhere in `value` with equal chance."""
    value, size = convert_to_tensor(value), narrowed(size)
    draws = stateless_uniform(shape_of(size), seed, 0, int32.max, int32)
    return ops.Slice(value, draws % ops.Maximum(shape_of(value) - size + 1, 1), size, name=name)


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Mirror each image along its width, or leave it, with equal chance."""
    return stateless_random_flip_left_right(image, random_key(seed))


def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    """Mirror each image along its height, or leave it, with equal chance."""
    return stateless_random_flip_up_down(image, random_key(seed))


def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by at most `max_delta` either way."""
    return stateless_random_brightness(image, max_delta, random_key(seed))


def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_contrast` by a factor between the bounds."""
    return stateless_random_contrast(image, lower, upper, random_key(seed))


def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_hue` by at most `max_delta` either way."""
    return stateless_random_hue(image, max_delta, random_key(seed))


def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_saturation` by a factor between the bounds."""
    return stateless_random_saturation(image, lower, upper, random_key(seed))


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """A slice of shape `size`, from anywhere in `value` with equal chance."""
    return stateless_random_crop(value, size, random_key(seed), name)
