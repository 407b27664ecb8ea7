"""Attention, recognised from its products and softmax, as one kernel."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from weirflow.ir.dtypes import float32, float64
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import cannot_fail, number_of, scaling_of
from weirflow.passes.patterns import Match, capture, match, rewrite
from weirflow.passes.rules.dense import PRODUCTS, flags_of, settings_of
from weirflow.passes.rules.layout import reshaped
from weirflow.passes.strides import View, view_of
from weirflow.registry.catalog import ops

_SELECTS = "Select SelectV2"
_FEWEST_QUERIES = 8  # Each has a lane of a vector, so fewer leave most of it idle.
_LEAST_WORK = 1 << 12  # Multiplications for a head's scores. Smaller products are inlined.


def _masked(scores: Match, name: str) -> list[Match]:
    other = capture(f"other_{name}")
    return [
        match("Add AddV2", scores, name=name, sole=True),
        match(_SELECTS, other, scores, name=name, sole=True),
        match(_SELECTS, other, capture(f"fill_{name}"), scores, name=name, sole=True),
    ]


def _scores() -> list[Match]:
    """They may be scaled, and then masked once or twice, or once with their batch reshaped."""
    product = match(PRODUCTS, name="product", sole=True)
    plain = [product, match("Mul RealDiv Div", product, name="scaling", sole=True)]
    once = [each for scores in plain for each in _masked(scores, "first")]
    twice = [each for scores in once for each in _masked(scores, "second")]
    apart = [match("Reshape", scores, name="parting", sole=True) for scores in plain]
    joined = [match("Reshape", _masked(scores, "first")[0], sole=True) for scores in apart]
    return [*plain, *once, *twice, *joined]


def _weights(scores: Match) -> list[Match]:
    """PyTorch gives no weights, in place of NaN, to a query whose keys are all masked."""
    tested = match("IsNan", capture("tested"))
    cleared = match(_SELECTS, tested, capture("zero"), match("Softmax", scores), sole=True)
    return [match("Softmax", scores, sole=True), cleared]


class _Mask(NamedTuple):
    values: Any
    selects: bool = False
    fill: float = 0.0


def _mask_of(step: Operation, scores: SymbolicTensor) -> _Mask | None:
    if len(step.inputs) == 2:
        return _Mask(step.inputs[step.inputs[0] is scores])
    condition, chosen, other = step.inputs
    fill = number_of(other if chosen is scores else chosen)
    if fill is None or (step.type == "Select" and condition.dims != scores.dims):
        return None
    keeps = condition if chosen is scores else ops.LogicalNot(condition)
    return _Mask(ops.Cast(keeps, DstT=scores.dtype), True, fill)


def _dims(x: Tensor) -> list[int]:
    assert is_known(x.dims)
    return list(x.dims)


def _is_sound(node: Operation, steps: list[Operation]) -> bool:
    """Whether nothing can fail, and no step makes more scores or other matrices of them."""
    tensors = [x for step in (*steps, node) for x in (*step.inputs, *step.outputs)]
    if not (all(is_known(x.dims) for x in tensors) and cannot_fail(steps[0]) and cannot_fail(node)):
        return False
    dims, result = _dims(steps[0].outputs[0]), _dims(node.outputs[0])
    if _dims(node.inputs[0]) != dims or result[:-1] != dims[:-1] or not math.prod(result):
        return False
    later = [_dims(step.outputs[0]) for step in steps]
    return all(each[-2:] == dims[-2:] and math.prod(each) == math.prod(dims) for each in later)


def _head(x: Any, is_flipped: bool, own_batch: list[int], batch: list[int], scaled: bool) -> View:
    """A factor as a batch of matrices, which are transposed if it `is_flipped`."""
    matrix = _dims(x)[-2:]
    if own_batch != batch:
        whole = x if _dims(x)[:-2] == own_batch else ops.BroadcastTo(x, own_batch + matrix)
        x = reshaped(whole, batch + matrix)
    view = view_of(x, batch + matrix, scaled)
    *leading, rows, columns = view.strides
    return view._replace(strides=[*leading, columns, rows]) if is_flipped else view


@rewrite(
    *[match(PRODUCTS, weights) for scores in _scores() for weights in _weights(scores)],
    phase="remapping",
)
def fuse_attention(node: Operation, product: Operation, **found: Any) -> Tensor | None:
    """softmax(masked(scale * q @ transpose(k))) @ v, reading each head where it was computed."""
    masking = [found[name] for name in ("first", "second") if name in found]
    steps = [product, *[found[name] for name in ("scaling", "parting") if name in found], *masking]
    (flip_q, flip_k), (flip_weights, flip_v) = flags_of(product).values(), flags_of(node).values()
    (scores,), (result,) = product.outputs, node.outputs
    if scores.dtype not in (float32, float64) or flip_weights or not _is_sound(node, steps):
        return None
    *batch, queries, keys = _dims(steps[-1].outputs[0])
    depth, width = _dims(product.inputs[0])[-1 - flip_q], _dims(result)[-1]
    if queries < _FEWEST_QUERIES or queries * keys * depth < _LEAST_WORK:
        return None
    clears_nans = "tested" in found
    if clears_nans and not _clears_nans(node.inputs[0].op, found["tested"]):
        return None
    scaled, scale = scaling_of(found["scaling"]) if "scaling" in found else (scores, 1.0)
    pairs = itertools.pairwise(steps)
    masks: list[Any] = [_mask_of(step, last.outputs[0]) for last, step in pairs if step in masking]
    if scaled is not scores or None in masks:
        return None
    own_batch = _dims(scores)[:-2]
    views = [
        _head(product.inputs[0], flip_q, own_batch, batch, scaled=True),
        _head(product.inputs[1], not flip_k, own_batch, batch, scaled=True),
        _head(node.inputs[1], flip_v, own_batch, batch, scaled=False),
        *[view_of(mask.values, [*batch, queries, keys]) for mask in masks],
    ]
    heads = ops._Attention(
        [view.source for view in views],
        batch=batch,
        sizes=[queries, keys, depth, width],
        views=[number for view in views for number in (view.offset, *view.strides)],
        scales=[views[0].scale, views[1].scale, scale],
        selects=[mask.selects for mask in masks],
        fills=[mask.fill for mask in masks],
        clears_nans=clears_nans,
        perm=range(len(batch) + 2),
    )
    return reshaped(heads, result.dims)


def _clears_nans(select: Operation, tested: SymbolicTensor) -> bool:
    _, zero, weights = select.inputs
    return tested is weights and repr(number_of(zero)) == "0.0"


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
    after = [before[axis] for axis in perm]
    return ops._Attention(heads.inputs, **settings_of(heads, "perm"), perm=after)
