"""Matrix products and convolutions, which absorb the transposes and arithmetic beside them."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from weirflow.frontend.apply import expand
from weirflow.ir.dtypes import float32, float64, int32, int64
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import cannot_fail, value_of
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.passes.rules.layout import reshaped
from weirflow.registry.catalog import ops

_ADD = "Add AddV2"
_NATIVE = (float32, float64)
_MOST_SPELLED_OUT = 1 << 16  # Multiplications.
PRODUCTS = "MatMul BatchMatMul BatchMatMulV2"
_X, _C = capture("x"), capture("c", constant=True)


def settings_of(node: Operation, *dropped: str) -> dict[str, Any]:
    names = node.definition.signature.attrs
    return {name: node.attrs[name] for name in names if name not in dropped}


def flags_of(product: Operation) -> dict[str, bool]:
    """The attributes that say whether each factor is transposed."""
    names = ("transpose_a", "transpose_b") if product.type == "MatMul" else ("adj_x", "adj_y")
    return {name: product.attrs[name] for name in names}


# ---- Operands ----


@rewrite(
    match(PRODUCTS, match("Transpose")),
    match(PRODUCTS, capture("_"), match("Transpose")),
    phase="layout",
)
def absorb_transpose(node: Operation, **_: Any) -> Tensor | None:
    """transpose(a) @ b -> matmul(a, b, transpose_a=True)."""
    flags = list(flags_of(node))
    if node.type != "MatMul" and node.outputs[0].dtype.is_complex:
        return None
    inputs, settings = list(node.inputs), settings_of(node)
    for position, x in enumerate(node.inputs):
        if x.op.type == "Transpose" and not x.op.control_inputs and (rank := len(x.dims or ())) > 1:
            perm = value_of(x.op.inputs[1])
            if perm is not None and perm.tolist() == [*range(rank - 2), rank - 1, rank - 2]:
                inputs[position] = x.op.inputs[0]
                settings[flags[position]] = not settings[flags[position]]
    return None if settings == settings_of(node) else node.definition(*inputs, **settings)


@rewrite(match("Transpose", match("MatMul", name="product", sole=True), _C), phase="layout")
def transpose_product(product: Operation, c: np.ndarray) -> Tensor | None:
    """transpose(a @ b) -> transpose(b) @ transpose(a)."""
    if c.tolist() != [1, 0] or not cannot_fail(product):
        return None
    (a, b), attrs = product.inputs, product.attrs
    return ops.MatMul(
        b, a, transpose_a=not attrs["transpose_b"], transpose_b=not attrs["transpose_a"]
    )


@rewrite(match("BatchMatMulV2", _X, capture("weights")), phase="layout")
def flatten_batches(node: Operation, x: SymbolicTensor, weights: SymbolicTensor) -> Tensor | None:
    """Batches times one matrix are one tall product."""
    if node.attrs["adj_x"] or x.dtype not in _NATIVE or not is_known(x.dims):
        return None
    if len(weights.dims or ()) != 2 or not cannot_fail(node):
        return None
    rows = reshaped(x, [math.prod(x.dims[:-1]), x.dims[-1]])
    return reshaped(
        ops.MatMul(rows, weights, transpose_b=node.attrs["adj_y"]), node.outputs[0].dims
    )


@rewrite(match("MatMul"), phase="remapping")
def spell_out_integer_product(node: Operation) -> Tensor | None:
    """A small product of integers is a sum of products, whose kernels are native."""
    (a, b), (y,) = node.inputs, node.outputs
    if y.dtype not in (int32, int64) or not (is_known(a.dims) and is_known(b.dims)):
        return None
    if not 0 < math.prod(a.dims) * b.dims[not node.attrs["transpose_b"]] <= _MOST_SPELLED_OUT:
        return None
    a = ops.Transpose(a, [1, 0]) if node.attrs["transpose_a"] else a
    b = ops.Transpose(b, [1, 0]) if node.attrs["transpose_b"] else b
    return ops.Sum(ops.ExpandDims(a, 2) * b, 1)


_FEWEST_SLICED_ROWS = 8  # With fewer, to copy a part of b costs more than to multiply the rest.


@rewrite(match("Slice", match("MatMul", name="product", sole=True), _C), phase="layout")
def slice_before_product(node: Operation, product: Operation, c: np.ndarray) -> Tensor | None:
    """(a @ b)[:, i:j] -> a @ b[:, i:j]."""
    (a, b), (whole,), (part,) = product.inputs, product.outputs, node.outputs
    if not (is_known(whole.dims) and is_known(part.dims) and cannot_fail(product)):
        return None
    (rows, columns), width = whole.dims, part.dims[-1]
    if c.shape != (2,) or c[0] or not 0 <= c[1] <= columns - width or part.dims != (rows, width):
        return None
    if rows < _FEWEST_SLICED_ROWS:
        return None
    order = -1 if product.attrs["transpose_b"] else 1
    used = ops.Slice(b, [0, int(c[1])][::order], [-1, width][::order])
    if not cannot_fail(used.op):
        return None  # It could not leave a loop, where b would then be packed each time.
    return ops.MatMul(a, used, **settings_of(product))


# ---- Constant scales and shifts, as of a batch norm ----

_WEIGHTS = capture("weights", constant=True)
_LAYER = match("Conv2D DepthwiseConv2dNative MatMul", _X, _WEIGHTS, name="layer", sole=True)
_BIAS = capture("bias", constant=True)
_BIASED = match(f"{_ADD} BiasAdd", _LAYER, _BIAS, name="biased", sole=True)
_NORMS = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
_MOMENTS = [capture(name, constant=True) for name in ("scale", "offset", "mean", "variance")]


def _per_channel(layer: Operation, values: np.ndarray) -> np.ndarray | None:
    """The values as a vector, if they are finite and there is one for each output channel."""
    (y,) = layer.outputs
    if y.dtype not in _NATIVE or not y.dims or layer.attrs.get("data_format", "NHWC") != "NHWC":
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


@rewrite(match("Sub", _LAYER, _C), match(f"{_ADD} Sub", _BIASED, _C))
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


# ---- One kernel for a layer ----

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
    match(_ADD, _PRODUCT, _X),
    match(_ADD, match("Reshape", _PRODUCT, name="view", sole=True), _X),
    phase="remapping",
)
def add_in_product(
    product: Operation, x: SymbolicTensor, view: Operation | None = None
) -> Tensor | None:
    """a @ b + x, for a bias or a running total; the total is then updated in place."""
    (y,), (seen,) = product.outputs, (view or product).outputs
    if y.dtype not in _NATIVE or (view and not (cannot_fail(view) and seen.dims)):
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
    is_sure = node.outputs[0].dtype in _NATIVE and cannot_fail(node)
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
    return x.dtype in _NATIVE and convolution.attrs["data_format"] == "NHWC"


@rewrite(match(_ADD, _CONVOLUTION, _X), phase="remapping")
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
    return ops.Relu6(layer.outputs[0]) if fits and layer.outputs[0].dtype in _NATIVE else None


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


# ---- Pooling ----

_POOLED = match("MaxPool", _X, name="pool")
_SPREAD = match("MaxPoolGrad", _X, _POOLED, capture("dy"), name="spread", sole=True)


@rewrite(match("ReluGrad", _SPREAD, _X), phase="layout")
def mask_before_spreading(
    pool: Operation, spread: Operation, x: SymbolicTensor, dy: SymbolicTensor
) -> Tensor | None:
    """Only maxima get a gradient, so the smaller, pooled tensor can say which ones Relu passes."""
    (y,), settings = pool.outputs, settings_of(spread)
    if settings != settings_of(pool) or not is_known(y.dims) or dy.dims != y.dims:
        return None
    return ops.MaxPoolGrad(x, y, ops.ReluGrad(dy, y), **settings)
