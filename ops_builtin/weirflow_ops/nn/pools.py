"""The public pooling functions, over the ops of `pooling`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from weirflow.extend import Tensor, convert_to_tensor, format_dims, ops

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def _is_channels_first(data_format: str | None, spatial: int) -> bool:
    if data_format is not None and data_format not in _FORMATS[spatial]:
        raise ValueError(f"data_format must be one of {_FORMATS[spatial]}, but is {data_format!r}.")
    return data_format == _FORMATS[spatial][1]


def for_each_axis(value: Any, spatial: int, channels_first: bool, what: str) -> list[int]:
    """One number, one for each spatial axis, or one for every axis, as the last of those."""
    given = value if np.iterable(value) else [1 if value is None else value]
    numbers = [operator.index(number) for number in given]
    if len(numbers) == spatial + 2:
        return numbers
    if len(numbers) not in (1, spatial):
        raise ValueError(f"{what} must hold 1, {spatial} or {spatial + 2} numbers, not {numbers}.")
    numbers *= spatial // len(numbers)
    return [1, 1, *numbers] if channels_first else [1, *numbers, 1]


def _pool(
    kind: str,
    spatial: int,
    x: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    name: str | None,
) -> Tensor:
    channels_first = _is_channels_first(data_format, spatial)
    attrs: dict[str, Any] = {
        "ksize": for_each_axis(ksize, spatial, channels_first, "ksize"),
        "strides": for_each_axis(strides, spatial, channels_first, "strides"),
        "padding": padding,
        "data_format": _FORMATS[max(spatial, 2)][channels_first],
    }
    added = 1 + channels_first  # One axis is pooled as an image of height 1.
    if not isinstance(padding, str | bytes):
        if kind != "Max" or spatial == 3:
            raise ValueError("padding must be 'SAME' or 'VALID' here: pad the input beforehand.")
        if np.shape(padding) != (spatial + 2, 2):
            raise ValueError(f"padding must be a pair for each of {spatial + 2} axes: {padding}.")
        pairs = np.insert(padding, added, 0, 0) if spatial == 1 else padding
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": np.ravel(pairs)}
    if spatial > 1:
        return getattr(ops, f"{kind}Pool{'3D' if spatial == 3 else ''}")(x, **attrs, name=name)
    attrs["ksize"].insert(added, 1)
    attrs["strides"].insert(added, 1)
    pooled = getattr(ops, f"{kind}Pool")(ops.ExpandDims(x, added), **attrs)
    return ops.Squeeze(pooled, squeeze_dims=[added], name=name)


def _spatial_rank(x: Tensor, data_format: str | None) -> int:
    if x.dims is None and data_format is None:
        raise ValueError("The input's rank is unknown. Give data_format, or use set_shape.")
    rank = len(data_format or "") if x.dims is None else len(x.dims)
    if rank - 2 not in _FORMATS:
        raise ValueError(f"Pooling needs rank 3, 4 or 5, but the shape is {format_dims(x.dims)}.")
    return rank - 2


def max_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The largest element of each window, over one, two or three spatial axes.

    `ksize` and `strides` hold one number, one for each spatial axis, or one for every axis.
    `padding` is "SAME", "VALID" or, for up to two spatial axes, a pair for every axis.
    """
    x = convert_to_tensor(input)
    return _pool(
        "Max", _spatial_rank(x, data_format), x, ksize, strides, padding, data_format, name
    )


def max_pool1d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` for a batch of sequences."""
    return _pool("Max", 1, input, ksize, strides, padding, data_format, name)


def max_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` for a batch of images."""
    return _pool("Max", 2, input, ksize, strides, padding, data_format, name)


def max_pool3d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` for a batch of volumes."""
    return _pool("Max", 3, input, ksize, strides, padding, data_format, name)


def avg_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, over one, two or three spatial axes. Padding is not counted."""
    x = convert_to_tensor(input)
    return _pool(
        "Avg", _spatial_rank(x, data_format), x, ksize, strides, padding, data_format, name
    )


def avg_pool1d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` for a batch of sequences."""
    return _pool("Avg", 1, input, ksize, strides, padding, data_format, name)


def avg_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` for a batch of images."""
    return _pool("Avg", 2, input, ksize, strides, padding, data_format, name)


def avg_pool3d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` for a batch of volumes."""
    return _pool("Avg", 3, input, ksize, strides, padding, data_format, name)


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Pool by "MAX" or "AVG", over windows whose elements may be `dilations` apart."""
    kind, spatial = {"MAX": "Max", "AVG": "Avg"}.get(pooling_type), len(window_shape)
    if kind is None:
        raise ValueError(f"pooling_type must be 'MAX' or 'AVG', but is {pooling_type!r}.")
    if spatial not in _FORMATS:
        raise ValueError(f"window_shape must hold 1, 2 or 3 sizes, but is {window_shape}.")
    channels_first = _is_channels_first(data_format, spatial)
    gaps = for_each_axis(dilations, spatial, channels_first, "dilations")
    if set(gaps) == {1}:
        return _pool(kind, spatial, input, window_shape, strides, padding, data_format, name)
    steps = for_each_axis(strides, spatial, channels_first, "strides")
    if padding != "VALID" or set(steps) != {1} or min(gaps) < 1:
        raise ValueError("dilations must be positive, and need 'VALID' padding and strides of 1.")
    sizes = for_each_axis(window_shape, spatial, channels_first, "window_shape")
    return ops.Identity(_pool_dilated(kind, convert_to_tensor(input), sizes, gaps), name=name)


def _pool_dilated(kind: str, x: Tensor, sizes: list[int], gaps: list[int]) -> Tensor:
    """One axis at a time, as a reduction over shifted slices."""
    if min(sizes) < 1:
        raise ValueError(f"The window's sizes must be positive, but are {sizes}.")
    x = ops.EnsureShape(x, shape=[None] * len(sizes))
    for axis, (size, gap) in enumerate(zip(sizes, gaps, strict=True)):
        if size > 1:
            reach, before = (size - 1) * gap, (slice(None),) * axis
            shifts = [
                x[(*before, slice(at, at - reach or None))] for at in range(0, reach + 1, gap)
            ]
            x = (ops.Max if kind == "Max" else ops.Mean)(ops.Pack(shifts), 0)
    return x
