"""The convolution functions of `wf.nn`."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.extend import (
    Tensor,
    constant_value,
    convert_to_tensor,
    convert_together,
    format_dims,
    int32,
    ops,
)
from weirflow_ops.dense.sizes import named, product, reshape, sizes_of

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def _steps(value: Any, spatial: int, is_last: bool, name: str) -> list[int]:
    """Strides or dilations for every axis, from one for all, each spatial axis, or every axis."""
    if value is None:
        value = 1
    steps: list[Any] = [value] if isinstance(value, numbers.Number) else list(value)
    if len(steps) == spatial + 2:
        return steps
    if len(steps) not in (1, spatial):
        raise ValueError(
            f"`{name}` must be one number, or {spatial} or {spatial + 2} of them, but is {value}."
        )
    steps *= spatial // len(steps)
    return [1, *steps, 1] if is_last else [1, 1, *steps]


def window_attributes(
    spatial: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    """The attributes of the op. A one-dimensional convolution is of images of height 1."""
    formats = _FORMATS[spatial]
    if data_format not in (None, *formats, *(_FORMATS[2] if spatial == 1 else ())):
        raise ValueError(f"`data_format` must be one of {formats}, but is {data_format!r}.")
    is_last = data_format is None or data_format.endswith("C")
    attrs: dict[str, Any] = {"data_format": _FORMATS[max(spatial, 2)][not is_last]}
    height = 1 if is_last else 2
    for key, value in ("strides", strides), ("dilations", dilations):
        attrs[key] = _steps(value, spatial, is_last, key)
        if spatial == 1:
            attrs[key].insert(height, 1)
    if isinstance(padding, str) and padding in ("SAME", "VALID"):
        return attrs | {"padding": padding}
    is_pairs = isinstance(padding, list | tuple) and all(
        isinstance(pair, Sequence) and len(pair) == 2 for pair in padding
    )
    if not is_pairs or spatial == 3:
        explicit = "" if spatial == 3 else ", or a pair of sizes for each axis"
        raise ValueError(f"`padding` must be 'SAME' or 'VALID'{explicit}, but is {padding!r}.")
    pairs = [*padding[:height], (0, 0), *padding[height:]] if spatial == 1 else padding
    flat = [size for pair in pairs for size in pair]
    return attrs | {"padding": "EXPLICIT", "explicit_paddings": flat}


def _height_axis(attrs: dict[str, Any]) -> int:
    return attrs["data_format"].index("H") - 4


def _over_batch_axes(
    definition: Callable[..., Tensor], x: Tensor, w: Any, attrs: dict[str, Any], name: str | None
) -> Tensor:
    """Apply an op that takes one batch axis to an input that may have several."""
    rank = len(attrs["data_format"])
    if x.dims is None or len(x.dims) <= rank:
        return definition(x, w, **attrs, name=name)
    sizes = sizes_of(x, len(x.dims))
    batch, rest = sizes[: 1 - rank], sizes[1 - rank :]
    y = definition(reshape(x, [product(batch), *rest]), w, **attrs)
    return named(reshape(y, [*batch, *sizes_of(y, rank)[1:]]), name)


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates sequences with `filters`, of shape [width, in_channels, out_channels]."""
    x, w = convert_together(input, filters)
    attrs = window_attributes(1, stride, padding, data_format, dilations)
    x, w = ops.ExpandDims(x, _height_axis(attrs)), ops.ExpandDims(w, 0)
    y = _over_batch_axes(ops.Conv2D, x, w, attrs, None)
    return ops.Squeeze(y, squeeze_dims=[_height_axis(attrs)], name=name)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates images with `filters`, of shape [height, width, in_channels, out_channels].

    If the images have a multiple of `in_channels`, their channels are convolved in groups.
    """
    x, w = convert_together(input, filters)
    attrs = window_attributes(2, strides, padding, data_format, dilations)
    return _over_batch_axes(ops.Conv2D, x, w, attrs, name)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates volumes with `filters`: [depth, height, width, in_channels, out_channels]."""
    x, w = convert_together(input, filters)
    attrs = window_attributes(3, strides, padding, data_format, dilations)
    return _over_batch_axes(ops.Conv3D, x, w, attrs, name)


def _count_spatial_axes(*shapes: Any) -> int:
    """From the first of these dims whose rank is known."""
    dims = next((dims for dims in shapes if dims is not None), None)
    if dims is None or not 3 <= len(dims) <= 5:
        raise ValueError(f"A convolution has rank 3, 4 or 5, but the shape is {format_dims(dims)}.")
    return len(dims) - 2


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, by the rank of `filters`."""
    x, w = convert_together(input, filters)
    function = (conv1d, conv2d, conv3d)[_count_spatial_axes(w.dims, x.dims) - 1]
    return function(x, w, strides, padding, data_format, dilations, name)


def atrous_conv2d(
    value: Any, filters: Any, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    """`conv2d` with taps that are `rate` apart."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name)


# ---- Transposed ----


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `conv1d` that takes `output_shape` to the shape of `input`."""
    x, w = convert_together(input, filters)
    attrs = window_attributes(1, strides, padding, data_format, dilations)
    height, shape = _height_axis(attrs), convert_to_tensor(output_shape, int32)
    if (known := constant_value(shape)) is None:
        shape = ops.ConcatV2([shape[: height + 4], [1], shape[height + 4 :]], 0)
    else:
        shape = convert_to_tensor([*known[: height + 4], 1, *known[height + 4 :]], int32)
    y = ops.Conv2DBackpropInput(shape, ops.ExpandDims(w, 0), ops.ExpandDims(x, height), **attrs)
    return ops.Squeeze(y, squeeze_dims=[height], name=name)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `conv2d` that takes `output_shape` to the shape of `input`."""
    attrs = window_attributes(2, strides, padding, data_format, dilations)
    return ops.Conv2DBackpropInput(output_shape, filters, input, **attrs, name=name)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `conv3d` that takes `output_shape` to the shape of `input`."""
    attrs = window_attributes(3, strides, padding, data_format, dilations)
    return ops.Conv3DBackpropInputV2(output_shape, filters, input, **attrs, name=name)


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d_transpose`, `conv2d_transpose` or `conv3d_transpose`, by the rank of `filters`."""
    x, w = convert_together(input, filters)
    functions = conv1d_transpose, conv2d_transpose, conv3d_transpose
    function = functions[_count_spatial_axes(w.dims, x.dims) - 1]
    return function(x, w, output_shape, strides, padding, data_format, dilations, name)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    """`conv2d_transpose` with taps that are `rate` apart."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate, name=name)


# ---- Depthwise ----


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates each channel with its own filters: [height, width, channels, multiplier]."""
    attrs = window_attributes(2, strides, padding, data_format, dilations)
    return ops.DepthwiseConv2dNative(input, filter, **attrs, name=name)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, and then a 1 x 1 convolution that mixes the channels."""
    x, depthwise, pointwise = convert_together(input, depthwise_filter, pointwise_filter)
    if any(size not in (1, None) for size in (pointwise.dims or ())[:2]):
        raise ValueError(
            f"`pointwise_filter` must be 1 x 1, but has shape {format_dims(pointwise.dims)}."
        )
    x = depthwise_conv2d(x, depthwise, strides, padding, data_format, dilations)
    return conv2d(x, pointwise, 1, "VALID", data_format, name=name)


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d`'s input."""
    attrs = window_attributes(2, strides, padding, data_format, dilations)
    return ops.DepthwiseConv2dNativeBackpropInput(
        input_sizes, filter, out_backprop, **attrs, name=name
    )


def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d`'s filter."""
    attrs = window_attributes(2, strides, padding, data_format, dilations)
    return ops.DepthwiseConv2dNativeBackpropFilter(
        input, filter_sizes, out_backprop, **attrs, name=name
    )
