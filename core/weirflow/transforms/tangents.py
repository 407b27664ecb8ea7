"""Forward mode for ordinary ops: a recorder that gives each output a tangent as it is made.

Accumulators come last among a thread's recorders, the innermost at the end. So all that come
before one have seen an op by the time it computes the tangents, and they see that work too.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from weirflow.frontend.apply import apply, expand
from weirflow.frontend.scopes import working_in
from weirflow.intrinsics.structured import saved_output
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import user_line
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import Entry, carries_gradient, differentiable_inputs
from weirflow.transforms.cotangents import dense, zeros_like
from weirflow.transforms.reverse import (
    NoGradient,
    Recorder,
    backpropagate,
    is_draw,
    pull_back,
)


class Tangents:
    """The tangent of each tensor that has one, for as long as that tensor lives.

    Past an op with no derivative, the error takes the tangent's place. It is raised only if that
    tangent is asked for, since a custom gradient may yet replace it, or nobody may want it.
    """

    def __init__(self) -> None:
        self._table: dict[int, tuple[weakref.ref[Tensor], Any]] = {}

    def _set(self, tensor: Tensor, tangent: Any) -> None:
        if tangent is not None:
            table, key = self._table, id(tensor)
            table[key] = weakref.ref(tensor, lambda _: table.pop(key, None)), tangent

    def _get(self, tensor: Tensor) -> Any:
        """Its tangent, an error, or None. That of a saved value is the saved tangent."""
        if (entry := self._table.get(id(tensor))) is not None:
            return entry[1]
        if not isinstance(tensor, SymbolicTensor) or not tensor.op.subgraphs:
            return None
        for inner, index in tensor.op.attrs["saved"].items():
            if index == tensor.value_index:
                if isinstance(error := self._get(tensor.op.outputs[0]), NoGradient):
                    return error
                if not isinstance(found := self._get(inner), SymbolicTensor):
                    return found
                found.set_shape(inner.dims)  # Its stand-in must fit wherever the value's does.
                return saved_output(tensor.op, found)
        return None

    def _follow(self, copies: Mapping[SymbolicTensor, Tensor]) -> None:
        """Give the copies of tensors the copies of their tangents."""
        for old, new in copies.items():
            if (entry := self._table.get(id(old))) is not None:
                self._set(new, copies.get(entry[1], entry[1]))

    def _before(self) -> tuple[Any, ...]:
        """The recorders that see the work on these tangents."""
        recorders = current().recorders
        return recorders[: recorders.index(self)] if self in recorders else recorders

    def watches(self, tensor: Tensor) -> bool:
        return self._get(tensor) is not None

    def record(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, outputs: Sequence[Tensor]
    ) -> None:
        if op.name in ("If", "While") or not any(map(self.watches, inputs)):
            return  # `forward_flow` has seen to an If or While that needs tangents.
        if not any(map(carries_gradient, outputs)):
            return
        step = Entry(op, inputs, attrs, outputs, user_line())
        tangents = self._of_inputs(step)
        errors = [tangent for tangent in tangents if isinstance(tangent, NoGradient)]
        if errors or not any(tangent is not None for tangent in tangents):
            found: Sequence[Any] = errors[:1] * len(outputs)
        else:
            with working_in(current().graph, self._before()):
                try:
                    found = list(map(_beside, outputs, _push_forward(step, tangents)))
                except NoGradient as error:
                    found = [error.with_traceback(None)] * len(outputs)
        for y, tangent in zip(outputs, found, strict=False):
            if carries_gradient(y):
                self._set(y, tangent)

    def _of_inputs(self, step: Entry) -> list[Any]:
        active = set(map(id, differentiable_inputs(step)))
        tangents = [self._get(x) if id(x) in active else None for x in step.inputs]
        if step.definition.name == "_CustomGradient":  # A source may be a result or a capture too.
            first = len(step.outputs)
            sources = range(first, first + step.attrs["rule"].argument_count)
            return [tangent if i in sources else None for i, tangent in enumerate(tangents)]
        return tangents


def _beside(y: Tensor, tangent: Tensor | None) -> Tensor | None:
    """The tangent in the same graph as its tensor, so that a loop or branch can save both."""
    if tangent is None or not isinstance(y, SymbolicTensor):
        return tangent
    return tangent if getattr(tangent, "graph", None) is y.graph else ops.Identity(tangent)


def _push_forward(step: Entry, tangents: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
    """The outputs' tangents. An op's own gradient goes before its composite, as in reverse."""
    op, rules = step.definition, step.definition._rules
    if "tangent" in rules:
        found = rules["tangent"](Node(op.name, step.inputs, step.attrs, step.outputs), *tangents)
        return found if isinstance(found, list | tuple) else [found]
    if op.traits.rearranges and ("gradient" in rules or "composite" in rules):
        inputs = list(step.inputs)
        for index in op.signature.positions(op.traits.rearranges, step.attrs):
            tangent = tangents[index]
            inputs[index] = zeros_like(inputs[index]) if tangent is None else tangent
        return apply(op, inputs, step.attrs)
    if "composite" in rules and "gradient" not in rules:
        return [] if is_draw(op) else _through_composite(step, tangents)
    return _transposed(step, tangents)


def _through_composite(step: Entry, tangents: Sequence[Tensor | None]) -> list[Any]:
    inner, state = Tangents(), current()
    inputs = [
        x if t is None else ops.Identity(x) for x, t in zip(step.inputs, tangents, strict=True)
    ]
    for x, tangent in zip(inputs, tangents, strict=True):
        inner._set(x, tangent)
    with working_in(state.graph, (*state.recorders, inner)):
        outputs = expand(step.definition, inputs, step.attrs)
    return [raised(inner._get(y)) for y in outputs]


def _transposed(step: Entry, tangents: Sequence[Tensor | None]) -> list[Any]:
    """A gradient is linear in its cotangents, so its own gradient for them is the tangent."""
    unknowns = [ops.Identity(zeros_like(y)) if carries_gradient(y) else None for y in step.outputs]
    recorder = Recorder()
    with recorder.recording():
        gradients = pull_back(step, unknowns, [tangent is not None for tangent in tangents])
        seeds = [(dense(g), t) for g, t in zip(gradients, tangents, strict=True) if g is not None]
    found = iter(backpropagate(recorder.steps, seeds, [u for u in unknowns if u is not None]))
    return [None if u is None else dense(next(found)) for u in unknowns]


def raised(tangent: Any) -> Any:
    """The tangent, or None. If an error stands in its place, that is raised."""
    if isinstance(tangent, NoGradient):
        raise tangent
    return tangent
