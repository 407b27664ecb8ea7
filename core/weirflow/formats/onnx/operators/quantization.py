"""Quantised operators. Integer products are computed in floats wide enough to be exact."""

from __future__ import annotations

import math
from typing import Any

import weirflow as wf
from weirflow.formats.onnx.layout import plain
from weirflow.formats.onnx.operators.convolutions import conv
from weirflow.formats.onnx.operators.products import matmul
from weirflow.formats.onnx.operators.windows import AutoPad
from weirflow.formats.onnx.static import Tensor, along, known_dims, rank, scalar, size_of
from weirflow.formats.onnx.table import operator
from weirflow.formats.onnx.tensors import dtype_of

_EXACT_TERMS = 256  # So many products of 8-bit differences add up exactly in float32.


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point, of the whole, of each slice or of each block, to broadcast on `x`."""
    if parameter.dims in ((), (1,)):
        return scalar(parameter)
    if block_size:
        return wf.gather(parameter, wf.range(size_of(x, axis)) // block_size, axis=axis)
    return along(parameter, axis, rank(x)) if rank(parameter) == 1 else parameter


def _centred(x: Tensor, zero: Tensor, dtype: wf.DType, axis: int, block_size: int = 0) -> Tensor:
    x = wf.cast(x, dtype)
    return x if zero is None else x - wf.cast(_spread(zero, x, axis, block_size), dtype)


def _rounded(x: Tensor, zero: Tensor, dtype: wf.DType) -> Tensor:
    """The nearest integers, moved by the zero point and held within the dtype's range."""
    x = wf.math.rint(wf.cast(x, wf.float64 if dtype.size > 2 else wf.float32))
    x = x if zero is None else x + wf.cast(zero, x.dtype)
    return wf.cast(wf.minimum(wf.maximum(x, dtype.min), dtype.max), dtype)


@operator("QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # It concerns only 8-bit floats, which are refused at load.
) -> Tensor:
    dtype = dtype_of(output_dtype or 2) if zero is None else zero.dtype
    real = dtype_of(precision) if precision else scale.dtype
    ratio = wf.cast(x, real) / wf.cast(_spread(scale, x, axis, block_size), real)
    return _rounded(ratio, None if zero is None else _spread(zero, x, axis, block_size), dtype)


@operator("DequantizeLinear")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    factor = wf.cast(_spread(scale, x, axis, block_size), wf.float32)
    y = _centred(x, zero, wf.float32, axis, block_size) * factor
    return wf.cast(y, dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = wf.minimum(wf.reduce_min(x), 0), wf.maximum(wf.reduce_max(x), 0)
    scale = wf.where(high > low, (high - low) / 255, 1.0)
    zero = _rounded(-low / scale, None, wf.uint8)
    return _rounded(x / scale, zero, wf.uint8), scale, zero


@operator("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    (terms,) = known_dims(b, [-min(2, rank(b))])
    a, b = _centred(a, a_zero, wf.float32, -2), _centred(b, b_zero, wf.float32, -1)
    if terms <= _EXACT_TERMS:
        return wf.cast(matmul(a, b), wf.int32)
    sizes = [min(_EXACT_TERMS, terms - start) for start in range(0, terms, _EXACT_TERMS)]
    pairs = zip(wf.split(a, sizes, -1), wf.split(b, sizes, -min(2, rank(b))), strict=True)
    return wf.add_n([wf.cast(matmul(*pair), wf.int32) for pair in pairs])


@operator("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    y = wf.cast(matmul_integer(a, b, a_zero, b_zero), wf.float32)
    factor = _spread(a_scale, y, -2) * _spread(b_scale, y, -1) / _spread(y_scale, y, -2)
    return _rounded(y * wf.cast(factor, wf.float32), _spread(y_zero, y, -2), y_zero.dtype)


@operator("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor = None,
    w_zero: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    **geometry: Any,
) -> Tensor:
    real = wf.float32 if math.prod(known_dims(w)[1:]) <= _EXACT_TERMS else wf.float64
    x, w = _centred(x, x_zero, real, 1), _centred(w, w_zero, real, 0)
    return wf.cast(plain(conv(x, w, auto_pad=auto_pad, **geometry)), wf.int32)


@operator("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    **geometry: Any,
) -> Tensor:
    y = conv_integer(x, w, x_zero, w_zero, auto_pad=auto_pad, **geometry)
    y = y if bias is None else y + along(bias, 1, rank(y))
    factor = scalar(x_scale) * _spread(w_scale, y, 1) / scalar(y_scale)
    return _rounded(wf.cast(y, wf.float32) * factor, scalar(y_zero), y_zero.dtype)
