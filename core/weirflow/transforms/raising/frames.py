"""Sorts a graph's nodes into frames, and works out when each is live.

To the frame around it, a whole frame is one step from the inputs of its Enters to the outputs of
its Exits. So within a frame there are only branches, and its own loop is the outermost of them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.transforms.raising.steps import (
    MAX_NESTING,
    Choice,
    Forward,
    Given,
    Guard,
    Number,
    Step,
    Value,
    all_of,
    contradicts,
    refuse,
)

_PASS_ON = {"Identity", "LoopCond", "Switch"}


class Frame:
    """The steps of one frame in order, and, for a loop, its parts."""

    def __init__(self, parent: Frame | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.members: list[Operation | Frame] = []
        self.enters: list[Operation] = []
        self.exits: list[Operation] = []
        self.variables: list[tuple[Operation, Operation, Operation]] = []  # Merge, Enter, Next.
        self.test: tuple[Value, bool] | None = None  # What holds in the loop's body.
        self.steps: list[Step] = []
        self.step_of: dict[Operation, Step] = {}
        self.maker: dict[Value, Step] = {}
        self.guards: dict[Value, Guard] = {}

    def needed(
        self,
        roots: Iterable[Step],
        known: Mapping[Value, bool],
        done: Collection[Step] = (),
        made: Collection[Value] = (),
    ) -> list[Step]:
        """The steps that these depend on, in order, where the `known` predicates hold.
        Nobody need wait for steps that are `done`, but their values must be made again.
        Values that are `made` need no step."""
        found: set[Step] = set()
        pending = list(roots)
        while pending:
            step = pending.pop()
            if step in found or contradicts(step.guard, known):
                continue
            if made and step.outputs and all(y in made for y in step.outputs):
                continue
            found.add(step)
            pending += [self.maker[x] for x in step.inputs if x in self.maker]
            pending += [self.maker[test] for test in step.predicates if test not in known]
            pending += [control for control in step.controls if control not in done]
        return [step for step in self.steps if step in found]

    def check_always_live(self, tensors: Iterable[SymbolicTensor]) -> None:
        """Refuse any of these that is inside a loop or a branch."""
        for tensor in tensors:
            if self.guards.get(tensor) != ():
                refuse(tensor.op, f"{tensor.name!r} is asked for, but is inside a loop or a branch")


class Loop(Step):
    """A frame, as the frame around it sees it."""

    __slots__ = ("frame",)
    frame: Frame


def analyse(nodes: Sequence[Operation]) -> Frame:
    """The outermost frame of these nodes, which include all that they depend on."""
    root, left = _sort_into_frames(nodes)
    _StepBuilder(root, left, {}).add_all()
    return root


def _sort_into_frames(nodes: Sequence[Operation]) -> tuple[Frame, dict[Operation, Frame]]:
    """The outermost frame, and the frame that each Exit leaves."""
    root = Frame()
    frames: dict[tuple[Frame, str], Frame] = {}
    home: dict[Operation, Frame] = {}  # Where a node's outputs are.
    left: dict[Operation, Frame] = {}
    for node in nodes:
        sources = {home.get(source) for source in _sources(node)}
        frame = sources.pop() if sources else root
        if sources or frame is None:
            refuse(node, "its inputs come from different frames")
        if any(source.type == "NextIteration" for source in _sources(node)):
            refuse(node, "only a Merge may follow a NextIteration")
        if node.type == "Enter":
            key = frame, node.attrs["frame_name"]
            if key not in frames:
                frames[key] = Frame(frame)
                frame.members.append(frames[key])
            frame = frames[key]
            frame.enters.append(node)
            if frame.depth > MAX_NESTING:
                refuse(node, f"loops are nested more than {MAX_NESTING} deep")
        frame.members.append(node)
        home[node] = frame
        if node.type == "Exit":
            if frame.parent is None:
                refuse(node, "it is in no frame")
            frame.exits.append(node)
            home[node], left[node] = frame.parent, frame
        elif node.type == "NextIteration" and frame is root:
            refuse(node, "it is in no frame")
    return root, left


def _sources(node: Operation) -> list[Operation]:
    """The nodes that this one waits for, but for the iteration before."""
    sources = [x.op for x in node.inputs]
    if node.type == "Merge":
        sources = [source for source in sources if source.type != "NextIteration"]
    return [*sources, *node.control_inputs]


def _in_order(frame: Frame, left: Mapping[Operation, Frame]) -> list[Operation | Frame]:
    """The members, each after those that it needs. Gradients add Enters to a loop long after its
    first Exit, so the graph's own order will not do."""
    if not any(type(member) is Frame for member in frame.members):
        return frame.members

    def needs(member: Operation | Frame) -> Iterator[Operation | Frame]:
        nodes = member.enters if isinstance(member, Frame) else [member] * (member.type != "Enter")
        return (left.get(source, source) for node in nodes for source in _sources(node))

    finished: dict[Operation | Frame, None] = {}
    started = set()
    path = [(frame, iter(frame.members))]
    while path:
        member = next(path[-1][1], None)
        if member is None:
            finished[path.pop()[0]] = None
        elif member not in started:
            started.add(member)
            path.append((member, needs(member)))  # type: ignore[arg-type]
        elif member not in finished:
            loop = next(each for each, _ in reversed(path) if isinstance(each, Frame))
            refuse(loop.enters[0], "its frame is entered with one of its own results")
    return list(finished)[:-1]


class _StepBuilder:
    """Turns a frame's members into its steps, one by one and in order.

    `facts` are the constant Enters whose values follow from the frame's running at all.
    TensorFlow's gradient of a loop in a branch tests that predicate again inside the loop.
    """

    def __init__(
        self, frame: Frame, left: Mapping[Operation, Frame], facts: Mapping[Value, bool]
    ) -> None:
        self.frame, self.left, self.facts = frame, left, facts
        self.originals: dict[Value, Value] = {}  # For each copy of a value, the first.

    def add_all(self) -> None:
        for member in _in_order(self.frame, self.left):
            self._add(member)
        if self.frame.variables:
            _find_test(self.frame)

    def _add(self, member: Operation | Frame) -> None:
        if isinstance(member, Frame):
            self._add_loop(member)
        elif member.type == "Enter":
            self.frame.step_of[member] = self._append(Given(member, (), member.outputs, ()))
        elif member.type != "Merge":
            self._add_node(member)
        elif any(x.op.type == "NextIteration" for x in member.inputs):
            self._add_variable(member)
        else:
            self._add_merge(member)

    def _append(self, step: Step) -> Step:
        frame = self.frame
        step.position = len(frame.steps)
        frame.steps.append(step)
        for output in step.outputs:
            frame.maker[output], frame.guards[output] = step, step.guard
        if step.guard and len(step.guard) > MAX_NESTING:
            refuse(step.node, f"branches are nested more than {MAX_NESTING} deep")
        return step

    def _controls(self, node: Operation) -> list[Step]:
        return [self.frame.step_of[control] for control in node.control_inputs]

    def _guard(self, node: Operation) -> Guard:
        guards = [self.frame.guards[x] for x in node.inputs]
        return all_of(guards + [control.guard for control in self._controls(node)])

    def _add_node(self, node: Operation) -> None:
        frame, kind, controls = self.frame, node.type, self._controls(node)
        guard = () if kind == "ControlTrigger" else self._guard(node)
        if kind in _PASS_ON or kind in ("Exit", "NextIteration", "ControlTrigger", "NoOp"):
            step = Forward(node, node.inputs[:1], node.outputs, guard, controls)
        else:
            step = Step(node, node.inputs, node.outputs, guard, controls)  # type: ignore[assignment]
        frame.step_of[node] = self._append(step)
        if kind in _PASS_ON:
            original = self.originals.get(node.inputs[0], node.inputs[0])
            self.originals.update(dict.fromkeys(node.outputs, original))
        if kind == "Switch":
            predicate = self.originals.get(node.inputs[1], node.inputs[1])
            for output, side in zip(node.outputs, (False, True), strict=True):
                if predicate not in self.facts:
                    frame.guards[output] = all_of([guard, ((predicate, side),)])
                elif self.facts[predicate] != side:
                    frame.guards[output] = None

    def _add_variable(self, node: Operation) -> None:
        sources = sorted((x.op for x in node.inputs), key=lambda source: source.type)
        if [source.type for source in sources] != ["Enter", "NextIteration"] or node.control_inputs:
            refuse(node, "a loop's Merge takes just one Enter and one NextIteration")
        if sources[0].attrs["is_constant"]:
            refuse(node, "it takes a constant Enter and a NextIteration")
        self.frame.variables.append((node, sources[0], sources[1]))
        self.frame.step_of[node] = self._append(Given(node, (), node.outputs, ()))

    def _add_merge(self, node: Operation) -> None:
        guards = self.frame.guards
        live = [(index, x) for index, x in enumerate(node.inputs) if guards[x] is not None]
        if not live:
            self.frame.step_of[node] = self._append(Forward(node, (), node.outputs, None))
            return
        numbers = [Number(node, (), [object()], guards[x]) for _, x in live]
        for number, (index, _) in zip(numbers, live, strict=True):
            number.number = index
            self._append(number)
        value = self._choose(node, [x for _, x in live])
        index_value = self._choose(node, [number.outputs[0] for number in numbers])
        merged = Forward(node, [value], node.outputs[:1], guards[value], self._controls(node))
        self.frame.step_of[node] = self._append(merged)
        self._append(Forward(node, [index_value], node.outputs[1:], merged.guard, [merged]))

    def _choose(self, node: Operation, values: Sequence[Value]) -> Value:
        """Whichever of the values is live. Their guards must differ as a tree of tests does."""
        if len(values) == 1:
            return values[0]
        guards = self.frame.guards
        tests = {value: dict(guards[value] or ()) for value in values}
        for predicate in tests[values[0]]:
            sides = [
                [x for x in values if tests[x].get(predicate) is side] for side in (False, True)
            ]
            if all(sides) and sum(map(len, sides)) == len(values):
                break
        else:
            refuse(node, "more than one of its inputs can be live")
        chosen = [self._choose(node, side) for side in sides]
        no, yes = ([test for test in guards[x] or () if test[0] is not predicate] for x in chosen)
        if dict(no) != dict(yes):
            refuse(node, "its inputs are not the two sides of one branch")
        choice = Choice(node, chosen, [object()], tuple(no))
        choice.predicate = predicate
        return self._append(choice).outputs[0]

    def _add_loop(self, inner: Frame) -> None:
        if not inner.exits:
            refuse(inner.enters[0], "nothing leaves its frame")
        guards = {enter: self._guard(enter) for enter in inner.enters}
        guard = all_of(guards.values())
        known = {**self.facts, **dict(guard or ())}
        sources = {
            enter.outputs[0]: self.originals.get(enter.inputs[0], enter.inputs[0])
            for enter in inner.enters
            if enter.attrs["is_constant"]
        }
        facts: dict[Value, bool] = {y: known[x] for y, x in sources.items() if x in known}
        firsts: dict[Value, Value] = {}
        builder = _StepBuilder(inner, self.left, facts)
        builder.originals = {y: firsts.setdefault(x, y) for y, x in sources.items()}
        builder.add_all()
        # A dead Enter stops the whole loop only if the loop's test depends on it.
        if inner.test is None:
            deciding = [min(guards.values(), key=lambda each: len(each or ()))]
        else:
            tested = {step.node for step in inner.needed([inner.maker[inner.test[0]]], {})}
            tested |= {enter for merge, enter, _ in inner.variables if merge in tested}
            deciding = [guards[enter] for enter in inner.enters if enter in tested]
        certain = all_of(deciding)
        for enter, own in guards.items():
            if certain is not None and (
                own is None or not dict(own).items() <= dict(certain).items()
            ):
                refuse(enter, "it can be dead while the rest of its frame runs")
        if inner.test is None:
            _expect_guard(inner, inner.exits, (), "it is not always live")
        inputs = [enter.inputs[0] for enter in inner.enters]
        controls = [control for enter in inner.enters for control in self._controls(enter)]
        outputs: list[SymbolicTensor] = [node.outputs[0] for node in inner.exits]
        loop = Loop(inner.enters[0], inputs, outputs, guard, controls)
        loop.frame = inner
        self.frame.step_of.update(dict.fromkeys(inner.exits, self._append(loop)))


def _find_test(frame: Frame) -> None:
    """Check that one predicate decides both whether to go on and whether to leave."""
    advances = [advance for _, _, advance in frame.variables]
    if strays := [advance for advance in advances if advance not in frame.step_of]:
        refuse(strays[0], "it is not in the frame of its Merge")
    guard = frame.step_of[advances[0]].guard
    if guard is None or len(guard) != 1:
        refuse(advances[0], "it does not hang on one test")
    frame.test = predicate, side = guard[0]
    _expect_guard(frame, advances, guard, "it does not hang on the loop's test alone")
    _expect_guard(
        frame, frame.exits, ((predicate, not side),), "it can be live before the loop ends"
    )
    indices = {merge.outputs[1] for merge, _, _ in frame.variables}
    for step in frame.steps:
        if not indices.isdisjoint(step.inputs):
            refuse(step.node, "it uses the value_index of a loop's Merge")
        for source in [*(frame.maker.get(x) for x in step.inputs), *step.controls]:
            if isinstance(source, Given) and source.node.attrs.get("is_constant") is False:
                refuse(step.node, f"it uses {source.node.name!r}, which only one iteration sees")
            if isinstance(source, Forward) and source.node.type == "NextIteration":
                refuse(step.node, "only a Merge may follow a NextIteration")


def _expect_guard(frame: Frame, nodes: Sequence[Operation], guard: Guard, reason: str) -> None:
    for node in nodes:
        found = frame.step_of[node].guard
        if found is None or dict(found) != dict(guard or ()):
            refuse(node, reason)
