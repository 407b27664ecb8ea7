"""Quantised operators. Integer convolutions are computed in floats wide enough to be exact."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import folding_if_constant, is_constant, plain
from weirflow.formats.onnx.operators.convolutions import conv
from weirflow.formats.onnx.operators.windows import AutoPad
from weirflow.formats.onnx.static import Tensor, along, known_dims, rank, scalar, size_of, vector
from weirflow.formats.onnx.table import operator
from weirflow.formats.onnx.tensors import dtype_of
from weirflow.registry.catalog import ops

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


def _as_bytes(x: Tensor, zero: Tensor, dtype: wf.DType, axis: int) -> tuple[Tensor, Tensor]:
    """8-bit integers moved into the range of `dtype`, and their zero point with them, as int32."""
    if x.dtype not in (wf.int8, wf.uint8):
        raise ValueError(f"its factors must be int8 or uint8, not {x.dtype.name}.")
    shift = int(dtype.min) - int(x.dtype.min)
    with folding_if_constant(zero):
        zero = wf.cast(0 if zero is None else _spread(zero, x, axis), wf.int32) + shift
    with folding_if_constant(x):
        return wf.cast(wf.cast(x, wf.int32) + shift, dtype) if shift else x, zero


@operator("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    if rank(b) == 1:
        return wf.squeeze(matmul_integer(a, wf.expand_dims(b, 1), a_zero, b_zero), [-1])
    if rank(a) == 1:
        return wf.squeeze(matmul_integer(wf.expand_dims(a, 0), b, a_zero, b_zero), [-2])
    (a, a_zero), (b, b_zero) = _as_bytes(a, a_zero, wf.uint8, -2), _as_bytes(b, b_zero, wf.int8, -1)
    terms = wf.cast(size_of(b, -2), wf.int32)
    # (a - a_zero) (b - b_zero), multiplied out. The sums of rows and columns are products too.
    with folding_if_constant(b):
        column_sums = _byte_product(wf.ones(vector([1, size_of(b, -2)]), wf.uint8), b)
    y = _byte_product(a, b) - a_zero * column_sums
    if is_constant(b_zero) and not np.any(b_zero):
        return y
    row_sums = _byte_product(a, wf.ones(vector([size_of(b, -2), 1]), wf.int8))
    return y - (row_sums - terms * a_zero) * b_zero


def _byte_product(a: Tensor, b: Tensor) -> Tensor:
    return ops.BatchMatMulV3(a, b, Tout=wf.int32)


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
