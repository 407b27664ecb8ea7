"""Attention, recognised from its products and softmax, as one kernel."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from weirflow.ir.dtypes import float32, float64
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import cannot_fail, uniform_value, value_of
from weirflow.passes.patterns import Match, capture, match, rewrite
from weirflow.passes.strides import view_of
from weirflow.registry.catalog import ops

_PRODUCTS = "MatMul BatchMatMul BatchMatMulV2"
_FEWEST_QUERIES = 8  # Each has a lane of a vector, so fewer leave most of it idle.
_LEAST_WORK = 1 << 12  # Multiplications for a head's scores. Smaller products are inlined.


def _masked(scores: Match, name: str) -> list[Match]:
    condition, fill = capture(f"{name}_condition"), capture(f"{name}_fill", constant=True)
    return [
        match("Add AddV2", scores, capture(f"{name}_addend"), name=name, sole=True),
        match("Select SelectV2", condition, scores, fill, name=name, sole=True),
        match("Select SelectV2", condition, fill, scores, name=name, sole=True),
    ]


def _patterns() -> list[Match]:
    """The scores may be scaled, and then masked once or twice."""
    product = match(_PRODUCTS, name="product", sole=True)
    factor = capture("factor", constant=True)
    plain = [product, match("Mul RealDiv Div", product, factor, name="scaling", sole=True)]
    once = [each for scores in plain for each in _masked(scores, "first")]
    twice = [each for scores in once for each in _masked(scores, "second")]
    return [
        match(_PRODUCTS, match("Softmax", scores, sole=True)) for scores in (*plain, *once, *twice)
    ]


def _flips(product: Operation) -> list[bool]:
    names = ("transpose_a", "transpose_b") if product.type == "MatMul" else ("adj_x", "adj_y")
    return [product.attrs[name] for name in names]


def _number(values: np.ndarray | None) -> float | None:
    value = None if values is None else uniform_value(values)
    return None if value is None else float(value)


def _scale_of(scaling: Operation, factor: np.ndarray) -> float | None:
    scale, limits = _number(factor), np.finfo(factor.dtype)
    if scale is None or scaling.type == "Mul":
        return scale
    return 1 / scale if limits.tiny <= abs(scale) <= 1 / limits.tiny else None


class _Mask(NamedTuple):
    values: Any
    selects: bool = False
    fill: float = 0.0


def _mask_of(step: Operation, scores: SymbolicTensor) -> _Mask | None:
    if len(step.inputs) == 2:
        return _Mask(step.inputs[step.inputs[0] is scores])
    condition, chosen, other = step.inputs
    fill = _number(value_of(other if chosen is scores else chosen))
    if fill is None or (step.type == "Select" and condition.dims != scores.dims):
        return None
    keeps = condition if chosen is scores else ops.LogicalNot(condition)
    return _Mask(ops.Cast(keeps, DstT=scores.dtype), True, fill)


@rewrite(*_patterns(), phase="remapping")
def fuse_attention(
    node: Operation,
    product: Operation,
    scaling: Operation | None = None,
    factor: Any = None,
    first: Operation | None = None,
    second: Operation | None = None,
    **_: Any,
) -> Tensor | None:
    """softmax(masked(scale * q @ transpose(k))) @ v, reading each head where it was computed."""
    scores: Any = product.outputs[0]
    result: Any = node.outputs[0]
    steps = [step for step in (product, scaling, first, second) if step]
    if scores.dtype not in (float32, float64) or _flips(node)[0] or not cannot_fail(node):
        return None
    if not cannot_fail(product) or any(step.outputs[0].dims != scores.dims for step in steps):
        return None
    if any(x.dims is None or None in x.dims for step in steps for x in step.inputs):
        return None
    *batch, queries, keys = scores.dims
    depth, width = product.inputs[0].dims[-1 - _flips(product)[0]], result.dims[-1]  # type: ignore[index]
    if queries < _FEWEST_QUERIES or queries * keys * depth < _LEAST_WORK:
        return None
    if list(result.dims[:-2]) != batch or not math.prod(result.dims):
        return None
    scale = _scale_of(scaling, factor) if scaling else 1.0
    masks: list[Any] = [
        _mask_of(step, steps[steps.index(step) - 1].outputs[0]) for step in (first, second) if step
    ]
    if scale is None or None in masks:
        return None

    (flip_q, flip_k), flip_v = _flips(product), _flips(node)[1]
    operands = [
        (product.inputs[0], [queries, depth], flip_q),
        (product.inputs[1], [keys, depth], not flip_k),
        (node.inputs[1], [keys, width], flip_v),
        *[(mask.values, [queries, keys], False) for mask in masks],
    ]
    sources, views = [], []
    for x, matrix, is_flipped in operands:
        order = -1 if is_flipped else 1
        source, offset, strides = view_of(x, batch + matrix[::order])
        sources.append(source)
        views += [offset, *strides[:-2], *strides[-2:][::order]]
    return ops._Attention(
        sources,
        batch=batch,
        sizes=[queries, keys, depth, width],
        views=views,
        scale=scale,
        selects=[mask.selects for mask in masks],
        fills=[mask.fill for mask in masks],
        perm=range(len(batch) + 2),
    )


@rewrite(
    match(
        "Transpose", match("_Attention", name="heads", sole=True), capture("perm", constant=True)
    ),
    phase="remapping",
)
def join_heads_in_attention(heads: Operation, perm: np.ndarray) -> Tensor | None:
    """The kernel writes each row of its result where the transpose would have put it."""
    before = heads.attrs["perm"]
    if perm.ndim != 1 or [*sorted(perm[:-1]), *perm[-1:]] != list(range(len(before))):
        return None
    kept = ("batch", "sizes", "views", "scale", "selects", "fills")
    settings = {name: heads.attrs[name] for name in kept}
    return ops._Attention(heads.inputs, **settings, perm=[before[axis] for axis in perm])
