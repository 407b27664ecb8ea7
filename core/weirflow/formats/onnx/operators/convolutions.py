"""Convolutions, plain and transposed. They leave their results with the channels last."""

from __future__ import annotations

from typing import Any

import weirflow as wf
from weirflow.formats.onnx.layout import channels_last, filter_order, permuted, stored_as
from weirflow.formats.onnx.operators.shapes import padded
from weirflow.formats.onnx.operators.windows import (
    AutoPad,
    Window,
    all_axes,
    as_images,
    explicit,
    from_images,
    halves,
    planar,
)
from weirflow.formats.onnx.static import Ints, Tensor, known_dims, rank, reshaped, sizes_of, vector
from weirflow.formats.onnx.table import operator
from weirflow.ir.errors import UnimplementedError
from weirflow.registry.catalog import ops


def _operands(x: Tensor, w: Tensor, kernel_shape: Ints | None) -> tuple[Tensor, Tensor, list[int]]:
    """The images and the filter as our ops take them, and the kernel's shape."""
    if rank(x) != rank(w) or rank(x) < 3:
        raise ValueError("its input and its filter must have one rank, which is 3 or more.")
    if rank(x) > 5:
        raise UnimplementedError("convolutions over more than 3 axes are not supported.")
    kernel = known_dims(w)[2:]
    if kernel_shape is not None and list(kernel_shape) != kernel:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the filter's is {kernel}.")
    return stored_as(x, channels_last(rank(x))), stored_as(w, filter_order(rank(w))), kernel


def _steps(window: Window) -> dict[str, Any]:
    return {"strides": planar(window.strides), "dilations": planar(window.dilations)}


def _finished(y: Tensor, bias: Tensor) -> Tensor:
    return permuted(y if bias is None else wf.nn.bias_add(y, bias), channels_last(rank(y)))


@operator("Conv", lazy=True)
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    x, w, kernel = _operands(x, w, kernel_shape)
    window = Window(kernel, strides, dilations, pads)
    padding, depth = window.padding(x, auto_pad), w.dims[-2]
    if x.dims[-1] not in (None, depth * group):
        raise ValueError(f"its input has {x.dims[-1]} channels, not {depth * group}.")
    if len(kernel) == 3:
        y = ops.Conv3D(padded(x, all_axes(padding)), w, padding="VALID", **_steps(window))
        return _finished(y, bias)
    convolve, w = ops.Conv2D, as_images(w, 0)
    if group > 1 and depth == 1:
        convolve, w = ops.DepthwiseConv2dNative, reshaped(w, [*w.dims[:2], group, -1])
    widths = explicit(padding)
    how = (
        {"padding": "EXPLICIT", "explicit_paddings": widths}
        if any(widths)
        else {"padding": "VALID"}
    )
    y = convolve(as_images(x), w, **how, **_steps(window))
    y = y if bias is None else wf.nn.bias_add(y, bias)  # Before any reshape, so that the two fuse.
    return _finished(from_images(y, window), None)


@operator("ConvTranspose", lazy=True)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    x, w, kernel = _operands(x, w, kernel_shape)
    window = Window(kernel, strides, dilations, pads)
    batch, *sizes, _ = sizes_of(x)
    geometry = list(zip(sizes, window.strides, window.spans, strict=True))
    full = [(size - 1) * stride + span for size, stride, span in geometry]
    extra = output_padding or [0] * len(kernel)
    if output_shape is not None:
        known_dims(x, window.axes)
        excess = zip(full, extra, output_shape[-len(kernel) :], strict=True)
        totals = [size + more - wanted for size, more, wanted in excess]
    else:
        totals = [
            span + more - stride for (_, stride, span), more in zip(geometry, extra, strict=True)
        ]
    if output_shape is not None or auto_pad.startswith("SAME"):
        crops = [halves(total, auto_pad) if total > 0 else (0, total) for total in totals]
    else:
        crops = window.padding(x, auto_pad)
    shape = vector([batch, *[1] * (len(kernel) == 1), *full, w.dims[-2] * group])
    spread = ops.Conv3DBackpropInputV2 if len(kernel) == 3 else ops.Conv2DBackpropInput
    y = spread(
        wf.cast(shape, wf.int32), as_images(w, 0), as_images(x), padding="VALID", **_steps(window)
    )
    widths = [(-before, more - after) for (before, after), more in zip(crops, extra, strict=True)]
    return _finished(padded(from_images(y, window), all_axes(widths)), bias)
