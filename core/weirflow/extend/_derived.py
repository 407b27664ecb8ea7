"""The gradient, tangent and batching rule that an element-wise op gets for nothing.

A derivative is worked out on the expression and then spelled in ordinary ops, so it can be
exported, optimised and differentiated again like one written by hand.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from weirflow import extend
from weirflow.codegen.expression import Expression, Scalar, argument
from weirflow.codegen.loops import operation
from weirflow.ir.dtypes import DType, bool_
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node

if TYPE_CHECKING:
    from weirflow.extend._elementwise import ElementwiseOp

Partials = Sequence[Callable[..., Tensor] | None]

# An operation that is missing here has the op of its own name: Exp for exp.
_OPS = {
    "add": "AddV2",
    "rem": "TruncateMod",
    "fmod": "TruncateMod",
    "min": "Minimum",
    "max": "Maximum",
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "Less",
    "le": "LessEqual",
    "and": "BitwiseAnd",
    "or": "BitwiseOr",
    "xor": "BitwiseXor",
    "not": "Invert",
    "shl": "LeftShift",
    "shr": "RightShift",
    "select": "SelectV2",
    "nextafter": "NextAfter",
    "floor_quotient": "FloorDiv",
    "floor_remainder": "FloorMod",
    "float_power": "Pow",
    "integer_power": "Pow",
}
_BOOL_OPS = {"and": "LogicalAnd", "or": "LogicalOr", "xor": "NotEqual", "not": "LogicalNot"}


def _as_op(node: Scalar, operands: Sequence[Tensor], dtype: DType) -> Tensor:
    match name := operation(node):
        case "constant":
            return extend.constant(node.detail, dtype)
        case "cast" | "widen" | "to_float16" | "to_bfloat16":
            return ops.Cast(*operands, DstT=dtype)
        case "bitcast":
            return ops.Bitcast(*operands, type=dtype)
        case "require":
            return operands[1]
        case "fma":
            return operands[0] * operands[1] + operands[2]
        case "trunc":
            return ops.TruncateDiv(*operands, 1)
        case "div":
            return (ops.Div if dtype.is_integer else ops.RealDiv)(*operands)
        case "shl" | "shr":
            operands = [operands[0], operands[1] & (8 * dtype.size - 1)]
        case _ if dtype is bool_ and name in _BOOL_OPS:
            return getattr(ops, _BOOL_OPS[name])(*operands)
    return getattr(ops, _OPS.get(name, name.capitalize()))(*operands)


class _Speller:
    """Spells derivatives of one node's expression in ops, reusing the node's own tensors."""

    def __init__(self, op: ElementwiseOp, node: Node) -> None:
        # A complex op is taken to be the analytic continuation of its real expression.
        self._dtypes = {x.dtype.real_dtype: x.dtype for x in node.inputs if x.dtype.is_complex}
        attrs = {k: v.real_dtype if isinstance(v, DType) else v for k, v in node.attrs.items()}
        self.expression = op._trace(attrs)
        self._known = dict(zip(self.expression.outputs, node.outputs, strict=True))
        self._known |= dict(zip(self.expression.inputs, node.inputs, strict=True))

    def spell(self, root: Scalar, seeds: Mapping[Scalar, Tensor]) -> Tensor:
        known = self._known
        known |= seeds
        pending = [root]
        while pending:
            if (node := pending[-1]) in known:
                pending.pop()
            elif missing := [x for x in node.operands if x not in known]:
                pending += missing
            else:
                dtype = self._dtypes.get(node.dtype, node.dtype)
                known[node] = _as_op(node, [known[x] for x in node.operands], dtype)
        return known[root]


@functools.lru_cache(maxsize=1024)
def _pull_back(
    expression: Expression, outputs: tuple[int, ...], tag: int
) -> tuple[list[Scalar], list[Scalar | None]]:
    """A seed for each of these outputs, and what they give each input. Tags keep seeds apart."""
    from weirflow.codegen.derivative import pull_back

    chosen = [expression.outputs[index] for index in outputs]
    first = len(expression.inputs) + tag * len(expression.outputs)
    seeds = [argument(first + index, y.dtype) for index, y in zip(outputs, chosen, strict=True)]
    found = pull_back(list(zip(chosen, seeds, strict=True)))
    return seeds, [found.get(x) for x in expression.inputs]


def _conjugate(x: Tensor) -> Tensor:
    return ops.Conj(x) if x.dtype.is_complex else x


def _to_input(d: Tensor, node: Node, index: int) -> Tensor:
    d = _conjugate(d)
    return d if len(node.inputs) == 1 else extend.sum_to_shape(d, node.inputs[index])


def _to_output(terms: Sequence[Tensor], node: Node, index: int) -> Tensor | None:
    if not terms:
        return None
    total, y = functools.reduce(ops.AddV2, terms), node.outputs[index]
    if len(node.inputs) == 1 or (is_known(y.dims) and total.dims == y.dims):
        return total
    return ops.BroadcastTo(total, extend.shape_of(y))


def gradient(op: ElementwiseOp, node: Node, *gradients: Tensor | None) -> list[Tensor | None]:
    speller = _Speller(op, node)
    given = {index: _conjugate(d) for index, d in enumerate(gradients) if d is not None}
    seeds, results = _pull_back(speller.expression, tuple(given), 0)
    values = dict(zip(seeds, given.values(), strict=True))
    return [
        _to_input(speller.spell(d, values), node, i) if d is not None and node.needs(i) else None
        for i, d in enumerate(results)
    ]


def tangent(op: ElementwiseOp, node: Node, *tangents: Tensor | None) -> Any:
    """Each element has a Jacobian of its own, so pulling back pushes forward too."""
    speller, results = _Speller(op, node), []
    for output in range(len(node.outputs)):
        terms = []
        for index, t in enumerate(tangents):
            (seed,), found = _pull_back(speller.expression, (output,), index)
            if t is not None and (d := found[index]) is not None:
                y = node.outputs[output]
                term = speller.spell(d, {seed: _cast(t, y.dtype)})
                terms.append(_cast(term, y.dtype))
        results.append(_to_output(terms, node, output))
    return results[0] if op.signature.has_one_output else results


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else ops.Cast(x, DstT=dtype)


def _apply(rule: Callable[..., Tensor], d: Tensor, node: Node) -> Tensor:
    given = d, *node.inputs, *node.outputs
    names = _names_after(rule, len(given))
    return rule(*given, **{name: node.attrs[name] for name in names if name in node.attrs})


@functools.lru_cache(maxsize=1024)
def _names_after(rule: Callable[..., Tensor], count: int) -> list[str]:
    """The rule's parameters that so many positional arguments leave to be given by name."""
    parameters = inspect.signature(rule).parameters.values()
    return [p.name for i, p in enumerate(parameters) if i >= count or p.kind is p.KEYWORD_ONLY]


def gradient_by_partials(rules: Partials, node: Node, dy: Tensor) -> list[Tensor | None]:
    d = _conjugate(dy)
    return [
        _to_input(_apply(rule, d, node), node, index) if rule and node.needs(index) else None
        for index, rule in enumerate(rules)
    ]


def tangent_by_partials(rules: Partials, node: Node, *tangents: Tensor | None) -> Tensor | None:
    pairs = zip(rules, tangents, strict=True)
    return _to_output([_apply(r, t, node) for r, t in pairs if r and t is not None], node, 0)


def batching(op: ElementwiseOp, node: Node, batched: Sequence[bool]) -> Any:
    """Keep the lanes in front of all the axes that broadcasting would add."""
    inputs = list(node.inputs)
    if not op._broadcasts and not all(batched):
        shape = extend.shape_of(inputs[list(batched).index(True)])
        inputs = [
            x if b else ops.BroadcastTo(x, shape) for x, b in zip(inputs, batched, strict=True)
        ]
    elif op._broadcasts and len(inputs) > 1:
        ranks = [None if x.dims is None else len(x.dims) for x in inputs]
        if None in ranks:
            return NotImplemented
        rank = max((r or 0) + (not b) for r, b in zip(ranks, batched, strict=True))
        for index, is_batched in enumerate(batched):
            for _ in range(rank - (ranks[index] or 0) if is_batched else 0):
                inputs[index] = ops.ExpandDims(inputs[index], 1)
    attrs = {name: node.attrs[name] for name in op.signature.attrs}
    return op(*op.signature.group(inputs, node.attrs), **attrs)
