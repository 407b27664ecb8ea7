"""One kernel for a layer: its product or convolution, its bias and its activation."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import cannot_fail
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.passes.rules.algebra import ADD
from weirflow.passes.rules.factors import NATIVE, settings_of
from weirflow.passes.rules.layout import reshaped
from weirflow.registry.catalog import ops

_X = capture("x")
_PRODUCT = match("MatMul", name="product", sole=True)
_CONVOLUTION = match("Conv2D DepthwiseConv2dNative", name="convolution", sole=True)


def _as_bias(addend: SymbolicTensor, y: SymbolicTensor) -> Tensor | None:
    """The addend as a vector, if it has one value for each entry of the last axis of `y`."""
    if not (y.dims and addend.dims and is_known(addend.dims)) or len(addend.dims) > len(y.dims):
        return None
    fits = math.prod(addend.dims) == addend.dims[-1] == y.dims[-1]
    return reshaped(addend, addend.dims[-1:]) if fits else None


def _is_folded_row(addend: SymbolicTensor, seen: SymbolicTensor, y: SymbolicTensor) -> bool:
    """Whether the addend spans the last axes of `seen`, into which a row of `y` was reshaped."""
    if not (addend.dims and is_known(addend.dims) and seen.dims and y.dims):
        return False
    return seen.dims[-len(addend.dims) :] == addend.dims and math.prod(addend.dims) == y.dims[-1]


def _add_to_product(product: Operation, addend: Any, activation: str = "none") -> Tensor:
    settings = settings_of(product, "grad_a", "grad_b", "activation")
    return ops._MatMulAdd(*product.inputs[:2], addend, **settings, activation=activation)


@rewrite(
    match(ADD, _PRODUCT, _X),
    match(ADD, match("Reshape", _PRODUCT, name="view", sole=True), _X),
    phase="remapping",
)
def add_in_product(
    product: Operation, x: SymbolicTensor, view: Operation | None = None
) -> Tensor | None:
    """a @ b + x, for a bias or a running total; the total is then updated in place."""
    (y,), (seen,) = product.outputs, (view or product).outputs
    if y.dtype not in NATIVE or (view and not (cannot_fail(view) and seen.dims)):
        return None
    if is_known(x.dims) and x.dims == seen.dims:
        addend: Tensor | None = reshaped(x, y.dims)
    elif _is_folded_row(x, seen, y):
        addend = reshaped(x, y.dims[-1:])  # type: ignore[index]
    else:
        addend = _as_bias(x, seen) if seen.dims[-1] == y.dims[-1] else None  # type: ignore[index]
    if addend is None:
        return None
    total = _add_to_product(product, addend)
    return reshaped(total, seen.dims) if view else total


@rewrite(
    match("AddN", _PRODUCT),
    match("AddN", capture("_"), _PRODUCT),
    match("AddN", capture("_"), capture("__"), _PRODUCT),
    phase="remapping",
)
def accumulate_products(node: Operation, **_: Any) -> Tensor | None:
    """A sum with products among its terms, taken one term at a time so that they can join in."""
    is_sure = node.outputs[0].dtype in NATIVE and cannot_fail(node)
    return functools.reduce(ops.AddV2, node.inputs) if is_sure else None


def _add_to_convolution(convolution: Operation, bias: Any, activation: str = "none") -> Tensor:
    x, settings = convolution.inputs[0], settings_of(convolution, "activation")
    filters: Any = convolution.inputs[1]
    if convolution.type == "DepthwiseConv2dNative":  # A group for each channel.
        filters = reshaped(filters, [*filters.dims[:2], 1, math.prod(filters.dims[2:])])
    return ops._Conv2DAdd(x, filters, bias, **settings, activation=activation)


def _is_native(convolution: Operation) -> bool:
    x, filters = convolution.inputs[:2]
    if convolution.type == "DepthwiseConv2dNative" and not (
        is_known(filters.dims) and all(filters.dims) and x.dims and x.dims[-1] == filters.dims[2]
    ):
        return False
    return x.dtype in NATIVE and convolution.attrs["data_format"] == "NHWC"


@rewrite(match(ADD, _CONVOLUTION, _X), phase="remapping")
def add_in_convolution(convolution: Operation, x: SymbolicTensor) -> Tensor | None:
    """conv(images, filters) + bias."""
    bias = _as_bias(x, convolution.outputs[0]) if _is_native(convolution) else None
    return None if bias is None else _add_to_convolution(convolution, bias)


_FUSED_PRODUCT = match("_MatMulAdd", name="layer", sole=True)
_ACTIVATED = match("_MatMulAdd _Conv2DAdd Conv2D DepthwiseConv2dNative", name="layer", sole=True)
_FLOORED = match("Maximum", _ACTIVATED, capture("low", constant=True), sole=True)


@rewrite(match("Minimum", _FLOORED, capture("high", constant=True)), phase="remapping")
def clip_as_relu6(layer: Operation, low: np.ndarray, high: np.ndarray) -> Tensor | None:
    """minimum(maximum(layer, 0), 6) -> relu6(layer), which is how ONNX models spell it."""
    fits = low.shape == high.shape == () and (low, high) == (0, 6) and not np.signbit(low)
    return ops.Relu6(layer.outputs[0]) if fits and layer.outputs[0].dtype in NATIVE else None


@rewrite(
    match("Relu Relu6", _ACTIVATED),
    match("Relu Relu6", match("Reshape", _FUSED_PRODUCT, name="view", sole=True)),
    phase="remapping",
)
def activate_in_layer(
    node: Operation, layer: Operation, view: Operation | None = None
) -> Tensor | None:
    """relu(a @ b + bias), and the same of a convolution."""
    (y,), activation = layer.outputs, node.type.lower()
    if layer.attrs.get("activation", "none") != "none":
        return None
    if layer.type == "_MatMulAdd":
        result = _add_to_product(layer, layer.inputs[2], activation)
        return ops.Reshape(result, view.inputs[1]) if view else result
    if layer.type == "_Conv2DAdd":
        return _add_to_convolution(layer, layer.inputs[2], activation)
    if not (_is_native(layer) and y.dims and y.dims[-1]):
        return None
    return _add_to_convolution(layer, np.zeros(y.dims[-1], y.dtype.as_numpy_dtype), activation)
