"""Raises the part of a graph that a gradient passes through, beside the nodes that are there.

Nodes before the control flow are shared. The control flow and what follows it are copied, and the
graph's `_substitutes` tell a session to run the copies instead, so that nothing happens twice.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from weirflow.frontend.scopes import get_default_graph
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.walks import ancestors
from weirflow.registry.catalog import ops
from weirflow.transforms.raising.arrays import ListArrays
from weirflow.transforms.raising.builder import Builder
from weirflow.transforms.raising.frames import Frame, analyse
from weirflow.transforms.raising.steps import Forward, Step


def differentiable_view(ys: Sequence[SymbolicTensor], xs: Sequence[Any]) -> list[SymbolicTensor]:
    """Tensors of the current graph with the values of `ys`, and no primitives among their
    ancestors. An x that follows control flow is replaced by its entry in `_substitutes`."""
    graph = get_default_graph()
    needed = set(ancestors(ys, controls=True))
    view = _View([node for node in graph.nodes if node in needed], ys)
    view.frame.check_always_live([x for x in xs if getattr(x, "op", None) in needed])
    if any(map(view.has_effect, view.copied)):
        # Whatever else leaves this loop or branch must come from the copy too.
        view = _View(graph.nodes, ys, is_whole=True)
    with graph.control_dependencies(None):
        results = view.build(view.frame, view.copied, {}, [*ys, *view.replaceable])
    for old, new in zip(view.replaceable, results[len(ys) :], strict=True):
        graph._substitutes[old] = graph.take(new)
    for step in view.copied:
        if step.guard == () and not step.outputs and (copies := view.after.get(step)):
            graph._substitutes[step.node] = copies[-1]
    return [graph.take(y) for y in results[: len(ys)]]


class _View(Builder):
    """`copied` are the steps to build, and `replaceable` their tensors that are always live."""

    def __init__(
        self, nodes: Sequence[Operation], ys: Sequence[SymbolicTensor], is_whole: bool = False
    ) -> None:
        substitutes = get_default_graph()._substitutes
        super().__init__(ListArrays(nodes, ys), substitutes)
        self.frame = frame = analyse(nodes)
        frame.check_always_live(ys)
        visible = [
            y
            for y, guard in frame.guards.items()
            if isinstance(y, SymbolicTensor) and guard == () and y not in self.arrays.tensors
        ]
        roots = [frame.maker[y] for y in (visible if is_whole else ys)]
        self.copied = self._to_copy(frame.needed(roots, {}, made=substitutes))
        copied = set(self.copied)
        self.replaceable = [y for y in visible if frame.maker[y] in copied and y not in substitutes]
        for step in frame.steps:
            if step not in copied and step.guard == () and step.outputs:
                stand_ins = [self.values.get(y, y) for y in step.outputs]
                self.after[step] = [y.op for y in stand_ins if self._is_shared(y)]
            elif step not in copied and step.guard == ():
                self.after[step] = [substitutes.get(step.node, step.node)]

    def _is_shared(self, value: Any) -> bool:
        return isinstance(value, SymbolicTensor) and value.op.type not in PRIMITIVES

    def _to_copy(self, steps: Sequence[Step]) -> list[Step]:
        copied: dict[Step, None] = {}
        changed: Collection[Any] = self.values
        for step in steps:
            if step.node in changed:  # It has no outputs, and has been copied before.
                continue
            sources = [*map(self.frame.maker.get, step.inputs), *step.controls]
            if (
                step.guard
                or step.node.type in PRIMITIVES
                or step.node in self.arrays.creator
                or any(source in copied for source in sources)
                or any(x in changed for x in step.inputs)
                or any(y in changed for each in step.controls for y in each.outputs or [each.node])
            ):
                copied[step] = None
        return list(copied)

    def build_step(self, frame: Frame, step: Step) -> None:
        """Tensors that a user can name stay distinct, since each has a gradient of its own."""
        super().build_step(frame, step)
        if frame is self.frame and not step.guard and isinstance(step, Forward):
            for y in step.outputs:
                if self.values[y] is not None and step.node.type != "Switch":
                    self.values[y] = ops.Identity(self.values[y], name=step.node.name)
