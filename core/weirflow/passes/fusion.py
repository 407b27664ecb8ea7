"""Joins element-wise nodes into `_Fused` ones, which make one pass over memory.

A group takes in the users of its values until some other node needs one. Then it is closed: it
goes into the graph, just before that node. So an open group depends only on nodes that are in
the graph already, and no two open groups can form a cycle when they merge.

The members' outputs have one shape, which is all the group's inputs broadcast; the exception is
scalar work that only the group uses. At most one member can fail, and errors name that one.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable, Sequence

from weirflow.codegen import expression as scalars
from weirflow.codegen.expression import NATIVE, Expression, Scalar
from weirflow.ir.dtypes import DType
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.walks import has_effect
from weirflow.passes import facts
from weirflow.registry.catalog import ops

_MOST_STEPS = 400
_MOST_INPUTS = 32
_MOST_LARGE_INPUTS = 8  # They all stay in memory until the group runs.


class _Group:
    def __init__(
        self, node: Operation, expression: Expression, shape: Hashable, can_fail: bool
    ) -> None:
        self.nodes, self.expressions, self.shape = [node], [expression], shape
        self.culprit = node if can_fail else None
        self.steps = len(_steps(expression))
        self.inputs = {x: None for x in node.inputs if _literal(x) is None}
        self.outside_uses = 0  # Of its values, by nodes that are not members.

    def can_take(self, other: _Group) -> bool:
        if (self.culprit and other.culprit) or self.steps + other.steps > _MOST_STEPS:
            return False
        if len(self.inputs) + len(other.inputs) <= _MOST_LARGE_INPUTS:
            return True
        inputs = self.inputs | other.inputs
        large = [x for x in inputs if not is_known(x.dims) or facts.size_in_bytes(x) > facts.LARGE]
        return len(inputs) <= _MOST_INPUTS and len(large) <= _MOST_LARGE_INPUTS


class _Fuser:
    def __init__(self, graph: Graph, report: collections.Counter[tuple[str, str]]) -> None:
        self._graph, self._report = graph, report
        used = [x for node in graph.nodes for x in node.inputs]
        self._uses = collections.Counter([*used, *graph.outputs])
        self._awaited = {*graph.targets, *[c for node in graph.nodes for c in node.control_inputs]}
        self._open: dict[SymbolicTensor, _Group] = {}
        self._fallible: list[Operation] = []
        self._shaped_like: dict[SymbolicTensor, Hashable] = {}

    def run(self) -> None:
        nodes, self._graph.nodes = self._graph.nodes, []
        for node in nodes:
            if group := self._start(node):
                self._join(node, group)
                continue
            self._close_all(node.inputs)
            if self._fallible and has_effect(node):
                self._close_all([each.outputs[0] for each in self._fallible])
                self._fallible.clear()
            self._graph.nodes.append(node)
        self._close_all(list(self._open))

    def _shape(self, tensor: SymbolicTensor) -> Hashable:
        """Something that is equal only for tensors of one shape."""
        return tensor.dims if is_known(tensor.dims) else self._shaped_like.get(tensor, id(tensor))

    def _start(self, node: Operation) -> _Group | None:
        """The node as a group of its own, if it can be fused."""
        if (expression := facts.expression_of(node)) is None or node.definition.traits.stateful:
            return None
        if node.control_inputs or node in self._awaited:
            return None
        shapes = [self._shape(x) for x in node.inputs]
        if not getattr(node.definition, "_broadcasts", True) and len(set(shapes)) > 1:
            return None
        shape = node.outputs[0].dims
        is_sure = is_known(shape) and all(type(each) is tuple for each in shapes)
        if not is_sure:
            widest = _widest(node.inputs, shapes)
            is_sure = widest is not None
            shape = widest if is_sure else self._shape(node.outputs[0])  # type: ignore[assignment]
            self._shaped_like.update(dict.fromkeys(node.outputs, shape))
        return _Group(node, expression, shape, not (is_sure and facts.accepts_any_values(node)))

    def _join(self, node: Operation, group: _Group) -> None:
        if group.culprit:
            self._fallible.append(node)
        group.outside_uses = sum([self._uses[y] for y in node.outputs])
        sources = [self._open[x] for x in node.inputs if x in self._open]
        for source in dict.fromkeys(sources):
            links = sources.count(source)
            is_own_scalar = source.shape == () and source.outside_uses == links
            fits = source.shape == group.shape or (is_own_scalar and not source.culprit)
            if not (fits and source.nodes[0].device == node.device and group.can_take(source)):
                self._close(source)
                continue
            source.inputs |= {x: None for x in group.inputs if self._open.get(x) is not source}
            source.nodes += group.nodes
            source.expressions += group.expressions
            source.shape, source.culprit = group.shape, source.culprit or group.culprit
            source.steps += group.steps
            source.outside_uses += group.outside_uses - links
            self._open.update({y: source for each in group.nodes for y in each.outputs})
            group = source
        self._open.update(dict.fromkeys(node.outputs, group))

    def _close_all(self, tensors: Sequence[SymbolicTensor]) -> None:
        for tensor in tensors:
            if tensor in self._open:
                self._close(self._open[tensor])

    def _close(self, group: _Group) -> None:
        values = [y for node in group.nodes for y in node.outputs]
        for y in values:
            del self._open[y]
        inside = dict.fromkeys(values, 0)
        for x in [x for node in group.nodes for x in node.inputs if x in inside]:
            inside[x] += 1
        outputs = [y for y in values if self._uses[y] > inside[y]]
        if len(group.nodes) == 1 or not group.inputs or not outputs:
            self._graph.nodes += group.nodes
            return
        self._graph.nodes.append(_fused(group, outputs))
        self._report["elementwise_fusion", "kernels made"] += 1
        self._report["elementwise_fusion", "nodes fused"] += len(group.nodes)


def _widest(tensors: Sequence[SymbolicTensor], shapes: Sequence[Hashable]) -> Hashable | None:
    """One of the shapes, if all the others are sure to broadcast to it."""
    pairs = list(zip(tensors, shapes, strict=True))
    for x, own in pairs:
        if all(other == own or facts.broadcasts_into(y.dims, x.dims) for y, other in pairs):
            return own
    return None


def _literal(tensor: SymbolicTensor) -> Expression | None:
    """A scalar constant as part of an expression. A NaN there would lose its sign."""
    if tensor.op.type != "Const" or tensor.dims != () or tensor.dtype not in NATIVE:
        return None
    number = tensor.op.attrs["value"].numpy().item()
    return _constant(repr(number), number, tensor.dtype) if number == number else None


@functools.lru_cache(maxsize=256)
def _constant(text: str, number: float, dtype: DType) -> Expression:
    """The text keeps the cache from taking one zero for the other."""
    return Expression((), [scalars.constant(number, dtype)])


@functools.lru_cache(maxsize=1024)
def _steps(expression: Expression) -> list[Scalar]:
    return [step for step in scalars.walk(expression.outputs) if step.kind != "input"]


# An expression, its operands as constants or as numbers of earlier values, and whether it can fail.
_Member = tuple[Expression, tuple[int | Expression, ...], bool]


@functools.lru_cache(maxsize=1024)
def _compose(
    dtypes: tuple[DType, ...], members: tuple[_Member, ...], outputs: tuple[int, ...]
) -> Expression:
    """The inputs, and then the members' results, are numbered in order."""
    values = [scalars.argument(position, dtype) for position, dtype in enumerate(dtypes)]
    for expression, operands, can_fail in members:
        given = [values[x] if isinstance(x, int) else x.outputs[0] for x in operands]
        new = dict(zip(expression.inputs, given, strict=True))
        for step in _steps(expression):
            parts = [new[x] for x in step.operands]
            if step.kind == "require" and not can_fail:
                new[step] = parts[1]
            else:
                new[step] = scalars.make(step.kind, step.dtype, parts, step.detail)
        values += [new[y] for y in expression.outputs]
    return Expression(values[: len(dtypes)], [values[number] for number in outputs])


def _fused(group: _Group, outputs: list[SymbolicTensor]) -> Operation:
    """The node for a group. It takes over the outputs, so their users need no change."""
    inputs = list(group.inputs)
    values = [*inputs, *[y for node in group.nodes for y in node.outputs]]
    numbers = {x: number for number, x in enumerate(values)}
    members = [
        (
            expression,
            tuple([numbers[x] if x in numbers else _literal(x) for x in node.inputs]),
            node is group.culprit,
        )
        for node, expression in zip(group.nodes, group.expressions, strict=True)
    ]
    dtypes = tuple([x.dtype for x in inputs])
    like = group.culprit or group.nodes[-1]
    attrs = {
        "expression": _compose(dtypes, tuple(members), tuple([numbers[y] for y in outputs])),
        "Tin": dtypes,
        "Tout": tuple([y.dtype for y in outputs]),
        "_title": like.definition.title,
    }
    fused = Operation(
        like.graph, ops._Fused, inputs, attrs, like.name, like.origin, (), like.device
    )
    facts.take_over(fused, outputs)
    return fused


def fuse(graph: Graph, report: collections.Counter[tuple[str, str]]) -> None:
    for node in graph.nodes:
        for inner in node.subgraphs:
            fuse(inner, report)
        if node.subgraphs:
            facts.relink(node, facts.own_inputs(node))
    _Fuser(graph, report).run()
