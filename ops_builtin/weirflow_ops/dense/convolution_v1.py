"""The convolution functions of `wf.compat.v1.nn`, where their arguments differ.

`use_cudnn_on_gpu` is a hint that never changes the result.
"""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, ops
from weirflow_ops._spellings import either
from weirflow_ops.dense import convolution_functions as current
from weirflow_ops.dense.convolution_functions import window_attributes


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    """See `wf.nn.conv1d`."""
    x = either(value=value, input=input)
    return current.conv1d(x, filters, stride, padding, data_format, dilations, name)


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """See `wf.nn.conv2d`."""
    w = either(filter=filter, filters=filters)
    return current.conv2d(input, w, strides, padding, data_format, dilations, name)


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """See `wf.nn.conv3d`."""
    w = either(filter=filter, filters=filters)
    return current.conv3d(input, w, strides, padding, data_format, dilations, name)


def convolution(
    input: Any,
    filter: Any,
    padding: Any,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """See `wf.nn.convolution`."""
    w = either(filter=filter, filters=filters)
    dilations = either(dilation_rate=dilation_rate, dilations=dilations)
    return current.convolution(input, w, strides, padding, data_format, dilations, name)


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """See `wf.nn.conv2d_transpose`."""
    x, w = either(value=value, input=input), either(filter=filter, filters=filters)
    return current.conv2d_transpose(
        x, w, output_shape, strides, padding, data_format, dilations, name
    )


def conv3d_transpose(
    value: Any,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """See `wf.nn.conv3d_transpose`."""
    x, w = either(value=value, input=input), either(filter=filter, filters=filters)
    return current.conv3d_transpose(
        x, w, output_shape, strides, padding, data_format, dilations, name
    )


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """See `wf.nn.depthwise_conv2d`."""
    dilations = either(rate=rate, dilations=dilations)
    return current.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, name)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """See `wf.nn.separable_conv2d`."""
    dilations = either(rate=rate, dilations=dilations)
    return current.separable_conv2d(
        input, depthwise_filter, pointwise_filter, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """The gradient of `conv2d`'s input."""
    w = either(filter=filter, filters=filters)
    return current.conv2d_transpose(
        out_backprop, w, input_sizes, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d`'s filter."""
    attrs = window_attributes(2, strides, padding, data_format, dilations)
    return ops.Conv2DBackpropFilter(input, filter_sizes, out_backprop, **attrs, name=name)


def conv3d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d`'s filter."""
    attrs = window_attributes(3, strides, padding, data_format, dilations)
    return ops.Conv3DBackpropFilterV2(input, filter_sizes, out_backprop, **attrs, name=name)
