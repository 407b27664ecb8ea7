"""Constant scales and shifts, as of a batch norm, folded into a layer's weights and bias."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.frontend.apply import expand
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.passes.rules.algebra import ADD
from weirflow.passes.rules.factors import NATIVE, settings_of

_X, _C = capture("x"), capture("c", constant=True)
_WEIGHTS = capture("weights", constant=True)
_LAYER = match("Conv2D DepthwiseConv2dNative MatMul", _X, _WEIGHTS, name="layer", sole=True)
_BIAS = capture("bias", constant=True)
_BIASED = match(f"{ADD} BiasAdd", _LAYER, _BIAS, name="biased", sole=True)
_NORMS = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
_MOMENTS = [capture(name, constant=True) for name in ("scale", "offset", "mean", "variance")]


def _per_channel(layer: Operation, values: np.ndarray) -> np.ndarray | None:
    """The values as a vector, if they are finite and there is one for each output channel."""
    (y,) = layer.outputs
    if y.dtype not in NATIVE or not y.dims or layer.attrs.get("data_format", "NHWC") != "NHWC":
        return None
    fits = 0 < values.ndim <= len(y.dims) and values.size == values.shape[-1] == y.dims[-1]
    return values.reshape(-1) if fits and np.isfinite(values).all() else None


def _bias_of(layer: Operation, biased: Operation, bias: np.ndarray) -> np.ndarray | None:
    return _per_channel(layer, bias) if biased.attrs.get("data_format") != "NCHW" else None


@rewrite(match(_NORMS, _LAYER, *_MOMENTS), match(_NORMS, _BIASED, *_MOMENTS))
def open_batch_norm(node: Operation, **_: Any) -> list[Tensor] | None:
    """A batch norm with constant moments, as the arithmetic that the next two rules fold."""
    is_affine = not node.attrs["is_training"] and node.attrs["data_format"] == "NHWC"
    return expand(node.definition, node.inputs, node.attrs) if is_affine else None


@rewrite(match("Mul RealDiv", _LAYER, _C), match("Mul RealDiv", _BIASED, _C))
def fold_scale(
    node: Operation,
    layer: Operation,
    x: SymbolicTensor,
    weights: np.ndarray,
    c: np.ndarray,
    bias: Any = None,
    biased: Operation | None = None,
) -> Tensor | None:
    """(conv(x, weights) + bias) * c -> conv(x, weights * c) + bias * c."""
    if (scale := _per_channel(layer, c)) is None or not weights.size:
        return None
    if biased and (bias := _bias_of(layer, biased, bias)) is None:
        return None
    combine = np.multiply if node.type == "Mul" else np.divide
    is_depthwise = layer.type == "DepthwiseConv2dNative"
    shape = weights.shape[2:] if is_depthwise else (-1, 1) if layer.attrs.get("transpose_b") else -1
    with np.errstate(all="ignore"):
        scaled = combine(weights, scale.reshape(shape))
        shift = None if bias is None else combine(bias, scale)
    if not all(np.isfinite(each).all() for each in (scaled, shift) if each is not None):
        return None
    if np.count_nonzero(scaled) != np.count_nonzero(weights):
        return None  # A new zero would make NaN of an infinite input.
    result = layer.definition(x, scaled, **settings_of(layer), name=layer.name)
    return result if shift is None else result + shift


@rewrite(match("Sub", _LAYER, _C), match(f"{ADD} Sub", _BIASED, _C))
def fold_shift(
    node: Operation,
    layer: Operation,
    c: np.ndarray,
    bias: Any = None,
    biased: Operation | None = None,
    **_: Any,
) -> Tensor | None:
    """(conv(x, weights) + bias) - c -> conv(x, weights) + (bias - c)."""
    if (shift := _per_channel(layer, c)) is None:
        return None
    shift = -shift if node.type == "Sub" else shift
    if biased:
        if (bias := _bias_of(layer, biased, bias)) is None:
            return None
        with np.errstate(all="ignore"):
            shift = bias + shift
    return layer.outputs[0] + shift if np.isfinite(shift).all() else None
