"""Which tensors lie on a differentiable path from the sources to the targets.

Only those get gradients. That saves work, and it keeps a zero cotangent from meeting an infinite
slope on a path that leads nowhere. Tensors are told apart by `id`, since eager ones have no hash.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from weirflow.ir import dtypes
from weirflow.ir.graph import Operation
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import blocks_gradient


class Entry(NamedTuple):
    """One op on a tape. It has the fields of a node that differentiation needs."""

    definition: Any
    inputs: Sequence[Tensor]
    attrs: Mapping[str, Any]
    outputs: Sequence[Tensor]
    origin: Any = None


Step: TypeAlias = "Entry | Operation"


def carries_gradient(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    if dtype is dtypes.variant or dtype is dtypes.resource:
        return tensor._kind.is_differentiable
    return dtype.is_floating or dtype.is_complex


def differentiable_inputs(step: Step) -> Sequence[Tensor]:
    """The inputs from which a gradient can come through an ordinary op."""
    op = step.definition
    if op._rules.get("gradient") is blocks_gradient:
        return ()
    if op.name == "_CustomGradient":
        return step.inputs[len(step.outputs) :][: step.attrs["rule"].argument_count]
    if op.traits.shape_only:
        blind = op.signature.positions(op.traits.shape_only, step.attrs)
        return [tensor for index, tensor in enumerate(step.inputs) if index not in blind]
    return step.inputs


def _links(step: Step) -> list[tuple[Any, Any]]:
    """For an If or While: the pairs (from, to) by which values cross its boundary."""
    saved = [(inner, step.outputs[index]) for inner, index in step.attrs["saved"].items()]
    if step.definition.name == "If":
        branches = step.attrs["branches"]
        return [*saved, *[p for b in branches for p in zip(b.outputs, step.outputs, strict=False)]]
    body = step.attrs["body"]
    variables = body.inputs[1:]
    return [
        *zip(step.inputs, variables, strict=False),
        *zip(body.outputs, variables, strict=True),
        *zip(variables, step.outputs, strict=False),
        *saved,
    ]


def _bodies(step: Step) -> Sequence[Any]:
    name = step.definition.name
    if name == "While":
        return (step.attrs["body"],)
    return step.attrs["branches"] if name == "If" else ()


class Activity:
    """`tensor in activity` holds if it depends on a source and a target depends on it."""

    def __init__(
        self,
        steps: Sequence[Step],
        sources: Iterable[Tensor],
        targets: Iterable[Tensor],
        stops: Iterable[Tensor] = (),
    ) -> None:
        self._stops = set(map(id, stops))
        self._varied = {id(source) for source in sources if carries_gradient(source)}
        self._spread(steps)
        self._useful = set(map(id, targets)) & self._varied
        self._gather(steps)

    def __contains__(self, tensor: Tensor) -> bool:
        return id(tensor) in self._useful

    def varies(self, tensor: Tensor) -> bool:
        """Whether it depends on a source, whatever depends on it."""
        return id(tensor) in self._varied

    def is_stopped(self, tensor: Tensor) -> bool:
        return id(tensor) in self._stops

    def _vary(self, tensor: Tensor) -> bool:
        """Note that it depends on a source. True if that is news."""
        if id(tensor) in self._varied or id(tensor) in self._stops or not carries_gradient(tensor):
            return False
        self._varied.add(id(tensor))
        return True

    def _spread(self, steps: Sequence[Step]) -> None:
        varied = self._varied
        for step in steps:
            if not any(id(tensor) in varied for tensor in step.inputs):
                continue
            if bodies := _bodies(step):
                links = _links(step)
                self._cross(links)
                is_changing = True
                while is_changing:
                    for body in bodies:
                        self._spread(body.nodes)
                    is_changing = self._cross(links) and step.definition.name == "While"
            elif any(id(tensor) in varied for tensor in differentiable_inputs(step)):
                for tensor in step.outputs:
                    self._vary(tensor)

    def _cross(self, links: Sequence[tuple[Tensor, Tensor]]) -> bool:
        return any([self._vary(to) for origin, to in links if id(origin) in self._varied])  # noqa: C419

    def _gather(self, steps: Sequence[Step]) -> None:
        varied, useful = self._varied, self._useful
        for step in reversed(steps):
            if not any(id(y) in useful and id(y) not in self._stops for y in step.outputs):
                continue
            if bodies := _bodies(step):
                links = _links(step)[::-1]
                self._cross_back(links)
                is_changing = True
                while is_changing:
                    for body in bodies:
                        self._gather(body.nodes)
                    is_changing = self._cross_back(links)
            else:
                useful.update(varied.intersection(map(id, differentiable_inputs(step))))

    def _cross_back(self, links: Sequence[tuple[Tensor, Tensor]]) -> bool:
        count = len(self._useful)
        for origin, to in links:
            if id(to) in self._useful and id(to) not in self._stops and id(origin) in self._varied:
                self._useful.add(id(origin))
        return len(self._useful) > count
