"""Builds a frame's steps in the current graph, with `If` and `While` in place of primitives."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from weirflow.frontend.apply import add_node
from weirflow.frontend.cond import as_predicate, finish_if, trace_branch
from weirflow.frontend.literals import from_literal
from weirflow.frontend.replay import Replay, stand_in
from weirflow.frontend.scopes import get_default_graph
from weirflow.frontend.while_loop import add_while
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import dtypes
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.raising.arrays import ListArrays
from weirflow.transforms.raising.frames import Frame, Loop
from weirflow.transforms.raising.schedule import Branching, schedule
from weirflow.transforms.raising.steps import Choice, Forward, Given, Number, Step, Value, refuse


class _Part(NamedTuple):
    """Some steps of a frame, which are built together. None among `users` is the caller."""

    frame: Frame
    users: Mapping[Value, Sequence[Step | None]]


class Builder(Replay):
    """`values` maps each old value to a new tensor. `after` holds the new nodes that a control
    edge from a step must now come from; most such edges only carried deadness, and have none.

    A loop's steps are built several times: for its condition, its body and what follows it, and
    again if its shapes change. Each time overwrites the last one's entries.
    """

    values: dict[Any, Any]

    def __init__(self, arrays: ListArrays, values: Mapping[SymbolicTensor, Tensor]) -> None:
        super().__init__(values)
        self.arrays = arrays
        self.after: dict[Step, Sequence[Operation]] = {}

    def has_effect(self, step: Step) -> bool:
        if isinstance(step, Loop):
            return any(map(self.has_effect, step.frame.steps))
        return type(step) is Step and step.node.is_stateful and step.node not in self.arrays.creator

    def build(
        self,
        frame: Frame,
        steps: Sequence[Step],
        known: Mapping[Value, bool],
        wanted: Iterable[Value],
    ) -> list[Any]:
        """Build the steps where the `known` predicates hold, and give the `wanted` values."""
        users: dict[Value, list[Step | None]] = defaultdict(list, {y: [None] for y in wanted})
        for step in steps:
            for value in [*step.inputs, *step.predicates]:
                users[value].append(step)
        self._build_all(_Part(frame, users), steps, known)
        return [self.values.get(value, value) for value in wanted]

    def _build_all(self, part: _Part, steps: Sequence[Step], known: Mapping[Value, bool]) -> None:
        graph = get_default_graph()
        with graph.attributed_to(None), graph.device(None):
            for item in schedule(steps, known, part.frame.maker):
                first = (item.choices or item.steps)[0] if isinstance(item, Branching) else item
                node = first.node
                graph._origin, graph._device = node.origin, node.device
                try:
                    if isinstance(item, Branching):
                        self._build_if(part, item, known, node.name)
                    elif isinstance(item, Choice):
                        self._pass_on(part.frame, item, item.inputs[known[item.predicate]])
                    else:
                        self.build_step(part.frame, item)
                except (ValueError, InvalidArgumentError) as error:
                    refuse(node, f"it cannot be built with the shapes that reach it ({error})")

    def _controls_of(self, step: Step) -> list[Operation]:
        """The nodes of this graph to wait for. It waits for outer ones before it starts."""
        graph, own = get_default_graph(), []
        for control in step.controls:
            for node in self.after.get(control, ()):
                if node.graph is graph:
                    own.append(node)
                elif graph.can_see(node.graph):
                    graph.outer_controls[node] = None
        return own

    def build_step(self, frame: Frame, step: Step) -> None:
        if isinstance(step, Given):
            return
        if isinstance(step, Number):
            self.values[step.outputs[0]] = from_literal(step.number, dtypes.int32)
        elif isinstance(step, Forward):
            self._pass_on(frame, step, step.inputs[0] if step.inputs else None)
        elif step.controls:
            with get_default_graph().control_dependencies(self._controls_of(step)):
                self._build_work(frame, step)
        else:
            self._build_work(frame, step)

    def _pass_on(self, frame: Frame, step: Step, source: Value) -> None:
        value, controls = self.values.get(source, source), self._controls_of(step)
        if controls:
            with get_default_graph().control_dependencies(controls):
                if value is None:
                    self.after[step] = [ops.NoOp(name=step.node.name)]
                else:
                    value = ops.Identity(value, name=step.node.name)
                    self.after[step] = [value.op]
        elif step.node.type == "Switch" and step.node.inputs[0] is step.node.inputs[1]:
            self.after[step] = ()  # A pivot: its branch starts after the predicate anyway.
        else:
            self.after[step] = self.after.get(frame.maker[source], ()) if step.inputs else ()
        self.values.update(dict.fromkeys(step.outputs, value))

    def _build_work(self, frame: Frame, step: Step) -> None:
        graph, node = get_default_graph(), step.node
        start = len(graph.nodes)
        inputs = [self.values.get(value, value) for value in step.inputs]
        if isinstance(step, Loop):
            outputs = self._build_loop(frame, step.frame, inputs)
        elif node in self.arrays.creator:
            outputs = self.arrays.emit(node, inputs)
        elif node.type == "Const" and graph._controls:
            outputs = [ops.Identity(node.attrs["value"], name=node.name)]
        else:
            outputs = self.emit(node, inputs)
        self.values.update(zip(step.outputs, outputs, strict=True))
        self.after[step] = [new for new in graph.nodes[start:] if new.type != "Const"]

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Any]:
        if node.type in PRIMITIVES:
            refuse(node, "it is inside an If or a While")
        if node.type == "_RunKey":  # This is the same run, not a call from it.
            return add_node(get_default_graph().root, node.definition, (), node.attrs).outputs
        return super().emit(node, inputs)

    def _build_if(
        self, part: _Part, branching: Branching, known: Mapping[Value, bool], name: str
    ) -> None:
        predicate, steps, choices = branching
        sides = [
            [s for s in steps if dict(s.guard or ())[predicate] is side] for side in (False, True)
        ]
        builders = [
            functools.partial(self._build_all, part, own, {**known, predicate: side})
            for side, own in zip((False, True), sides, strict=True)
        ]
        graphs = [trace_branch(build)[0] for build in builders]
        inside = {*steps, *choices}
        # What later steps need from a branch comes out too. They run only if that branch did.
        exported = [
            (value, new)
            for step in steps
            for value in step.outputs
            if not inside.issuperset(part.users[value])
            and getattr(new := self.values[value], "graph", None) in graphs
        ]
        results = []
        for side, graph in enumerate(graphs):
            with graph.as_default():
                chosen = [self.values.get(each.inputs[side], each.inputs[side]) for each in choices]
                more = [new if new.graph is graph else stand_in(new._kind) for _, new in exported]
                results.append(chosen + more)
        if not results[0] and not any(graph.nodes or graph.outer_controls for graph in graphs):
            return
        selector = as_predicate(self.values.get(predicate, predicate), "The predicate of a Switch")
        outputs = finish_if(selector, graphs, results, name)
        names = [choice.outputs[0] for choice in choices] + [value for value, _ in exported]
        self.values.update(zip(names, outputs, strict=True))
        self.after.update(dict.fromkeys(inside, get_default_graph().nodes[-1:]))

    def _build_loop(self, outer: Frame, frame: Frame, inputs: Sequence[Any]) -> Sequence[Any]:
        for enter, value in zip(frame.enters, inputs, strict=True):
            self.values[enter.outputs[0]] = value
            self.after[frame.step_of[enter]] = self.after.get(outer.maker[enter.inputs[0]], ())
        leaving = [node.outputs[0] for node in frame.exits]
        if frame.test is None:
            return self.build(frame, frame.needed(frame.step_of.values(), {}), {}, leaving)
        predicate, going = frame.test
        advancing = [advance.outputs[0] for _, _, advance in frame.variables]
        testing, body, ending = self._parts(frame, advancing, leaving)

        def run(steps: Any, known: Any, wanted: Sequence[Value], state: Sequence[Tensor]) -> Any:
            for (merge, _, _), tensor in zip(frame.variables, state, strict=True):
                self.values[merge.outputs[0]] = tensor
            return self.build(frame, steps, known, wanted)

        def test(index: Tensor, *state: Tensor) -> Tensor:
            (holds,) = run(testing, {}, [predicate], state)
            return holds if going else ops.LogicalNot(holds)

        final, _ = add_while(
            test,
            lambda index, *state: run(body, {predicate: going}, advancing, state),
            [self.values[enter.outputs[0]] for _, enter, _ in frame.variables],
            parallel_iterations=min(enter.attrs["parallel_iterations"] for enter in frame.enters),
            name=frame.enters[0].name.rpartition("/")[0] or "while",
        )
        return run(ending, {predicate: not going}, leaving, final)

    def _parts(
        self, frame: Frame, advancing: Sequence[Value], leaving: Sequence[Value]
    ) -> list[Any]:
        """The steps of a loop's condition, of its body, and of what runs once as it ends.
        A step that does not hang on the test is built in each part that needs its value."""
        assert frame.test is not None
        predicate, going = frame.test
        parts = [frame.needed([frame.maker[predicate]], {})]
        tested = set(parts[0])
        effects = [step for step in frame.steps if self.has_effect(step)]
        for side, wanted in ((going, advancing), (not going, leaving)):
            roots = [step for step in effects if predicate in dict(step.guard or ())]
            roots += [frame.maker[value] for value in wanted]
            parts.append(frame.needed(roots, {predicate: side}, tested))
        later = {*parts[1], *parts[2]}
        for step in effects:
            is_early = step.guard is not None and predicate not in dict(step.guard)
            if is_early and (step in later or step not in tested):
                refuse(
                    step.node, "it has an effect and runs with the loop's test, but not only for it"
                )
        return parts
