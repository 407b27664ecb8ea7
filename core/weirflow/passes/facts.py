"""What passes ask about nodes and tensors."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.codegen.expression import Expression, walk
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import Dims, is_known
from weirflow.registry.binding import eager_call
from weirflow.registry.definition import Op
from weirflow.runtime.values import EagerTensor, from_numpy

_LARGEST_TRIAL = 1 << 20  # Bytes.
_DEAR = ("call", "libm", "div", "rem", "sqrt")


LARGE = 1 << 18
"""The bytes beyond which a tensor's place in memory matters."""


def value_of(tensor: SymbolicTensor) -> np.ndarray | None:
    """The array of a constant."""
    is_array = tensor.op.type == "Const" and tensor.dtype.is_numpy_compatible
    return np.asarray(tensor.op.attrs["value"]) if is_array else None


def uniform_value(values: np.ndarray) -> np.ndarray | None:
    """The one number that fills an array, if all its elements have the same bits."""
    if not values.size or values.dtype.kind == "O":
        return None
    flat = values.reshape(-1)
    if flat.size > 1 and (
        flat[:1].tobytes() != flat[-1:].tobytes() or flat[1:].tobytes() != flat[:-1].tobytes()
    ):
        return None
    return flat[:1].reshape(())


def number_of(tensor: SymbolicTensor) -> float | None:
    """The one number that fills a constant of floats."""
    values = value_of(tensor)
    value = None if values is None else uniform_value(values)
    return None if value is None else float(value)


def scaling_of(node: Operation) -> tuple[SymbolicTensor | None, float]:
    """The tensor of floats that the node multiplies by a constant, if any, and that constant. To
    divide is to multiply, to within rounding, unless the reciprocal is out of range."""
    if node.type not in ("Mul", "RealDiv", "Div") or not node.outputs[0].dtype.is_floating:
        return None, 1.0
    x, factor = node.inputs
    if node.type == "Mul" and x.op.type == "Const":
        x, factor = factor, x
    if (scale := number_of(factor)) is None or not broadcasts_into(factor.dims, x.dims):
        return None, 1.0
    if node.type == "Mul":
        return x, scale
    least = float(np.finfo(x.dtype.as_numpy_dtype).tiny)
    return (x, 1 / scale) if least <= abs(scale) <= 1 / least else (None, 1.0)


def size_in_bytes(tensor: SymbolicTensor | EagerTensor) -> int:
    """An unknown size counts as one."""
    sizes = tensor.dims or ()
    if None in sizes:
        sizes = tuple([size for size in sizes if size is not None])
    return math.prod(sizes) * (tensor.dtype.size or 8)  # type: ignore[arg-type]


def broadcasts_into(small: Dims, large: Dims) -> bool:
    """Whether the two are sure to broadcast, and to the second."""
    if small is None or large is None or len(small) > len(large):
        return small == ()
    pairs = zip(reversed(small), reversed(large), strict=False)
    return all(size == 1 or (size is not None and size == other) for size, other in pairs)


@functools.cache
def is_plain(op: Op) -> bool:
    """Whether its attributes are mere values, and so hold no graph or callback."""
    return all(each.kind not in ("object", "tensor") for each in op.signature.attrs.values())


def expression_of(node: Operation) -> Expression | None:
    op, attrs = node.definition, node.attrs
    if op._expression is None or not is_plain(op):
        return op._expression and op._expression(attrs)
    # Only a number can be equal to another that means something else, as 0.0 is to -0.0.
    items = tuple(attrs.items())
    return _expression_for(op, items, repr(items) if op.signature.attrs else "")


@functools.lru_cache(maxsize=1024)
def _expression_for(op: Op, attrs: tuple[tuple[str, Any], ...], text: str) -> Expression | None:
    return op._expression(dict(attrs))


def is_cheap(node: Operation) -> bool:
    """Whether it is element-wise, with a few machine instructions for each element."""
    expression = expression_of(node)
    return expression is not None and _is_cheap(expression)


@functools.lru_cache(maxsize=1024)
def _is_cheap(expression: Expression) -> bool:
    steps = walk(expression.outputs)
    return len(steps) < 16 and not any(step.kind in _DEAR for step in steps)


def evaluate(node: Operation, inputs: Sequence[EagerTensor]) -> list[EagerTensor] | None:
    """The node's outputs for these inputs, unless it fails: that is left for when it runs."""
    try:
        call = eager_call(node.definition, node.attrs)
        return None if call is None else call(inputs)
    except Exception:
        return None


@functools.lru_cache(maxsize=1024)
def _checked_inputs(expression: Expression) -> list[int]:
    conditions = [step.operands[0] for step in walk(expression.outputs) if step.kind == "require"]
    return [step.detail for step in walk(conditions) if step.kind == "input"]


def accepts_any_values(node: Operation) -> bool:
    """Whether an element-wise node can fail by its inputs' shapes at most."""
    if node.definition.traits.total:
        return True
    if (expression := expression_of(node)) is None:
        return False
    if not (checked := _checked_inputs(expression)):
        return not expression.can_fail
    is_settled = all(node.inputs[position].op.type == "Const" for position in checked)
    return is_settled and _survives_trial(node, [()] * len(node.inputs))


def _survives_trial(node: Operation, shapes: Sequence[Dims]) -> bool:
    """Whether it runs on its constants, with ones of these shapes for the other inputs."""
    inputs = [
        x.op.attrs["value"]
        if x.op.type == "Const"
        else from_numpy(np.ones(dims, x.dtype.as_numpy_dtype))  # type: ignore[arg-type]
        for x, dims in zip(node.inputs, shapes, strict=True)
    ]
    return evaluate(node, inputs) is not None


def cannot_fail(node: Operation) -> bool:
    """Whether the node may run earlier, later, or where it would not have run at all."""
    traits, tensors = node.definition.traits, (*node.inputs, *node.outputs)
    if traits.stateful or node.subgraphs or not all(is_known(x.dims) for x in tensors):
        return False
    if not all(x.dtype.is_numeric or x.dtype.is_bool for x in node.inputs):
        return False
    if traits.elementwise:
        return accepts_any_values(node)
    data = set(node.definition.signature.positions(traits.rearranges, node.attrs) or [0])
    others = [x for position, x in enumerate(node.inputs) if position not in data]
    if any(x.dtype.is_integer and x.op.type != "Const" for x in others):
        return False
    return traits.total or (
        bool(traits.rearranges)
        and all(x.op.type == "Const" for x in others)
        and sum(map(size_in_bytes, tensors)) <= _LARGEST_TRIAL
        and _survives_trial(node, [x.dims for x in node.inputs])
    )


def own_inputs(node: Operation) -> list[SymbolicTensor]:
    """A node's inputs without the captures of its graphs."""
    if node.type == "While":
        return node.inputs[: len(node.attrs["body"].outputs)]
    return node.inputs[:1] if node.type == "If" else node.inputs


def count_uses(root: Graph) -> collections.Counter[SymbolicTensor]:
    """How often each tensor is read or waited for, in this graph and those inside."""
    used: list[SymbolicTensor] = []
    pending = [root]
    while pending:
        graph = pending.pop()
        used += graph.outputs
        awaited = list(graph.targets)
        for node in graph.nodes:
            used += own_inputs(node)
            awaited += node.control_inputs
            pending += node.subgraphs
        used += [y for node in awaited for y in node.outputs]
    return collections.Counter(used)


def take_over(node: Operation, outputs: list[SymbolicTensor]) -> None:
    """Make other nodes' outputs this one's, so that their users need no change."""
    node.outputs = outputs
    for index, y in enumerate(outputs):
        y.op, y.value_index = node, index


def relink(node: Operation, own: Sequence[SymbolicTensor]) -> None:
    """Bring an If or While up to date with its graphs, after those have been edited."""
    for graph in node.subgraphs:
        used = [*[x for inner in graph.nodes for x in inner.inputs], *graph.outputs]
        graph.captures = {x: None for x in used if x.op.graph is not graph}
        graph.is_stateful = graph.is_stateful and any(inner.is_stateful for inner in graph.nodes)
    node.inputs = [*own, *{x: None for graph in node.subgraphs for x in graph.captures}]
    node.attrs["Tin"] = tuple([x.dtype for x in node.inputs])
    node.attrs["Tout"] = tuple([y.dtype for y in node.outputs])
