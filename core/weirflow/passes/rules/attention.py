"""Attention, recognised from its products and softmax, as one kernel."""

from __future__ import annotations

import contextlib
import itertools
import math
from typing import Any, NamedTuple, cast

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import broadcasts_into, cannot_fail, number_of, scaling_of
from weirflow.passes.patterns import Match, capture, match, rewrite
from weirflow.passes.rules.algebra import ADD
from weirflow.passes.rules.factors import NATIVE, PRODUCTS, flags_of, settings_of
from weirflow.passes.rules.layout import reshaped
from weirflow.passes.strides import View, order_of, view_of
from weirflow.registry.catalog import ops

_SELECTS = "Select SelectV2"
_FEWEST_QUERIES = 8  # Each has a lane of a vector, so fewer leave most of it idle.
_LEAST_WORK = 1 << 12  # Multiplications for a head's scores. Smaller products are inlined.


def _masked(scores: Match, name: str) -> list[Match]:
    other = capture(f"other_{name}")
    return [
        match(ADD, scores, name=name, sole=True),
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
    filler = other if chosen is scores else chosen
    if (fill := number_of(filler)) is None or not broadcasts_into(filler.dims, scores.dims):
        return None
    if step.type == "Select" and not (is_known(scores.dims) and condition.dims == scores.dims):
        return None
    keeps = condition if chosen is scores else ops.LogicalNot(condition)
    return _Mask(ops.Cast(keeps, DstT=scores.dtype), True, fill)


def _clears_nans(select: Operation, tested: SymbolicTensor) -> bool:
    _, zero, weights = select.inputs
    is_zero = repr(number_of(zero)) == "0.0" and broadcasts_into(zero.dims, weights.dims)
    return is_zero and tested is weights


def _factors(product: Operation, mixing: Operation) -> list[tuple[SymbolicTensor, bool]]:
    """The queries, keys and values, and whether each has a column, not a row, for each one."""
    (flip_q, flip_k), (_, flip_v) = flags_of(product).values(), flags_of(mixing).values()
    return [
        (product.inputs[0], flip_q),
        (product.inputs[1], not flip_k),
        (mixing.inputs[1], flip_v),
    ]


def _flipped(axes: list[int], is_flipped: bool) -> list[int]:
    return [*axes[:-2], axes[-1], axes[-2]] if is_flipped else axes


@rewrite(
    *[match(PRODUCTS, weights) for scores in _scores() for weights in _weights(scores)],
    phase="remapping",
)
def fuse_attention(node: Operation, product: Operation, **found: Any) -> Tensor | None:
    """softmax(masked(scale * q @ transpose(k))) @ v, reading each head where it was computed."""
    masking = [found[name] for name in ("first", "second") if name in found]
    steps = [product, *[found[name] for name in ("scaling", "parting") if name in found], *masking]
    (scores,), (flips_weights, _) = product.outputs, flags_of(node).values()
    if scores.dtype not in NATIVE or flips_weights or not _pays(product):
        return None
    if "tested" in found and not _clears_nans(node.inputs[0].op, found["tested"]):
        return None
    scaled, scale = scaling_of(found["scaling"]) if "scaling" in found else (scores, 1.0)
    pairs = itertools.pairwise(steps)
    masks: list[Any] = [_mask_of(step, last.outputs[0]) for last, step in pairs if step in masking]
    if scaled is not scores or None in masks:
        return None
    settings = {
        "selects": [mask.selects for mask in masks],
        "fills": [mask.fill for mask in masks],
        "clears_nans": "tested" in found,
    }
    tensors = [x for step in (*steps, node) for x in (*step.inputs, *step.outputs)]
    parts = [*steps, node], [mask.values for mask in masks], scale, settings
    if all(is_known(x.dims) for x in tensors):
        with contextlib.suppress(MemoryError):  # `view_of` needs an address for each element.
            return _with_known_sizes(*parts)
    return _with_open_sizes(*parts)


def _pays(product: Operation) -> bool:
    dims, given = product.outputs[0].dims, product.inputs[0].dims
    if not (dims and given):
        return False
    flip_q, _ = flags_of(product).values()
    sizes = [math.inf if size is None else size for size in (*dims[-2:], given[-1 - flip_q])]
    return sizes[0] >= _FEWEST_QUERIES and math.prod(sizes) >= _LEAST_WORK


def _dims(x: Tensor) -> list[int]:
    assert is_known(x.dims)
    return list(x.dims)


def _keeps_its_matrices(steps: list[Operation]) -> bool:
    """Whether no step makes more scores, or other matrices of them."""
    dims, *later, result = [_dims(step.outputs[0]) for step in steps]
    if _dims(steps[-1].inputs[0]) != dims or result[:-1] != dims[:-1] or not math.prod(result):
        return False
    return all(each[-2:] == dims[-2:] and math.prod(each) == math.prod(dims) for each in later)


def _with_known_sizes(
    steps: list[Operation], masks: list[Any], scale: float, settings: dict[str, Any]
) -> Tensor | None:
    product, last, mixing = steps[0], steps[-2], steps[-1]
    if not (cannot_fail(product) and cannot_fail(mixing) and _keeps_its_matrices(steps)):
        return None
    *batch, queries, keys = _dims(last.outputs[0])
    own_batch, result = _dims(product.outputs[0])[:-2], _dims(mixing.outputs[0])
    views: list[View] = []
    matrices = []
    for x, is_flipped in _factors(product, mixing):
        matrix, head = _dims(x)[-2:], cast(Any, x)
        if own_batch != batch:
            whole = x if _dims(x)[:-2] == own_batch else ops.BroadcastTo(x, own_batch + matrix)
            head = reshaped(whole, batch + matrix)
        view = view_of(head, batch + matrix, scaled=len(views) < 2)
        views.append(view._replace(strides=_flipped(view.strides, is_flipped)))
        matrices.append(_flipped(matrix, is_flipped))
    views += [view_of(mask, [*batch, queries, keys]) for mask in masks]
    heads = ops._Attention(
        [view.source for view in views],
        batch=batch,
        sizes=[queries, keys, matrices[0][1], result[-1]],
        views=[number for view in views for number in (view.offset, *view.strides)],
        scales=[views[0].scale, views[1].scale, scale],
        perm=range(len(batch) + 2),
        **settings,
    )
    return reshaped(heads, result)


def _with_open_sizes(
    steps: list[Operation], masks: list[Any], scale: float, settings: dict[str, Any]
) -> Tensor | None:
    factors = _factors(steps[0], steps[-1])
    tensors = [*[x for x, _ in factors], *[step.outputs[0] for step in steps]]
    ranks = {x.dims and len(x.dims) for x in tensors}
    if len(ranks) > 1 or any(step.type in ("BatchMatMul", "Reshape") for step in steps):
        return None
    sources, orders, scales = [], [], []
    for (x, is_flipped), scaled in zip(factors, (True, True, False), strict=True):
        source, order, factor = order_of(x, scaled)
        sources.append(source)
        orders += _flipped(order, is_flipped)
        scales.append(factor)
    return ops._OpenAttention(
        [*sources, *masks],
        orders=orders,
        scales=[*scales[:2], scale],
        perm=sorted(order),
        **settings,
    )


@rewrite(
    match(
        "Transpose",
        match("_Attention _OpenAttention", name="heads", sole=True),
        capture("perm", constant=True),
    ),
    phase="remapping",
)
def join_heads_in_attention(heads: Operation, perm: np.ndarray) -> Tensor | None:
    """The kernel writes each row of its result where the transpose would have put it."""
    before = heads.attrs["perm"]
    if perm.ndim != 1 or [*sorted(perm[:-1]), *perm[-1:]] != list(range(len(before))):
        return None
    after = [before[axis] for axis in perm]
    return heads.definition(heads.inputs, **settings_of(heads, "perm"), perm=after)
