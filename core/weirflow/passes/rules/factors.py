"""Matrix products, which absorb the transposes and slices beside them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from weirflow.ir.dtypes import float32, float64, int32, int64
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import cannot_fail, value_of
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.passes.rules.layout import reshaped
from weirflow.registry.catalog import ops

PRODUCTS = "MatMul BatchMatMul BatchMatMulV2"
NATIVE = (float32, float64)  # The dtypes that have kernels of our own.
_MOST_SPELLED_OUT = 1 << 16  # Multiplications.
_X, _C = capture("x"), capture("c", constant=True)


def settings_of(node: Operation, *dropped: str) -> dict[str, Any]:
    names = node.definition.signature.attrs
    return {name: node.attrs[name] for name in names if name not in dropped}


def flags_of(product: Operation) -> dict[str, bool]:
    """The attributes that say whether each factor is transposed."""
    names = ("transpose_a", "transpose_b") if product.type == "MatMul" else ("adj_x", "adj_y")
    return {name: product.attrs[name] for name in names}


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
    if node.attrs["adj_x"] or x.dtype not in NATIVE or not is_known(x.dims):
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
