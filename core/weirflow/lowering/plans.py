"""Lays a structured graph out as a plan: slots, and instructions in the graph's order.

Each region (the function, a branch, a loop's condition or body) owns the slots that it writes.
At a slot's last use its buffer is offered to the kernel and then released, or its place in the
arena is reused. A branch also owns those captures whose last use it is, and a loop body its
variables, so that lists and running totals are updated in place.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Sequence
from typing import Any

from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.specs import Kind
from weirflow.ir.walks import live_nodes
from weirflow.lowering.program import Branch, Instruction, Loop, Program, Slot, Step
from weirflow.registry.binding import bind_kernel
from weirflow.runtime.plan import FLAGS, Opcode
from weirflow.runtime.tensor import SMALL

PASSING_ON = frozenset(
    ["Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "_CustomGradient"]
)
_LIST_UPDATES = frozenset(
    ["_ListWrite", "_ListAccumulate", "_ListErase", "TensorListSetItem", "TensorListPushBack"]
)
_LARGEST = 1 << 58  # A shape beyond this is refused by its kernel, with a better message.
_STEP_WEIGHT = 30  # Nanoseconds, for deciding when to poll.


def _is_small(tensor: SymbolicTensor | Kind) -> bool:
    if not is_known(tensor.dims) or not (tensor.dtype.is_numeric or tensor.dtype.is_bool):
        return False
    return _bound(tensor.dims) * tensor.dtype.size <= SMALL


def _bound(dims: Sequence[int]) -> int:
    """The number of elements, were no axis empty."""
    count = 1
    for size in dims:
        count *= size or 1
    return count


def _aliases(node: Operation) -> Sequence[SymbolicTensor]:
    """The inputs whose slots can stand for the node's outputs, so that it need not run."""
    if node.type in PASSING_ON:
        return node.inputs[: len(node.outputs)]
    is_view = node.definition.traits.view or (node.type == "Pack" and len(node.inputs) == 1)
    if is_view and _is_small(node.inputs[0]) and _is_small(node.outputs[0]):
        source, result = node.inputs[0], node.outputs[0]
        is_settled = all(x.op.type == "Const" for x in node.inputs[1:])
        if is_settled and source.dtype is result.dtype:
            return [source]
    return ()


def _updated(node: Operation, inputs: Sequence[Slot]) -> Slot | None:
    """The input whose slot can be the output's too, if this is its last use."""
    if node.type in _LIST_UPDATES:
        return inputs[0]
    op = node.definition
    if not op.traits.updates or not op._find_kernel(node.attrs).is_native:
        return None
    (position,) = op.signature.positions([op.traits.updates], node.attrs)
    slot = inputs[position]
    return slot if slot.dims is not None and slot.dims == node.outputs[0].dims else None


class _Builder:
    def __init__(self) -> None:
        self.program = Program()
        self._slots: dict[SymbolicTensor, Slot] = {}
        self._roots: dict[SymbolicTensor, SymbolicTensor] = {}  # Of aliases.
        self._free: dict[int, list[int]] = collections.defaultdict(list)  # Offsets by size.
        self._pinned: Collection[Slot] = ()  # Owned, but their place in the arena is not.
        self._steps: list[Step] = self.program.steps
        self._loops: tuple[Loop, ...] = ()
        self._node: Operation | None = None

    def build(self, graph: Graph) -> Program:
        program = self.program
        head = self._emit(Opcode.HEAD, is_step=False)
        program.inputs = [self._define(x) for x in graph.inputs]
        program.outputs, _ = self._region(graph, graph.inputs)
        head.jump = self._emit(Opcode.RETURN, is_step=False).index
        return program

    # Slots

    def _new_slot(self, kind: SymbolicTensor | Kind, is_constant: bool = False) -> Slot:
        is_fixed = is_known(kind.dims) and _bound(kind.dims) < _LARGEST
        dims = kind.dims if is_fixed else None
        slot = Slot(len(self.program.slots), kind.dtype, dims, len(self._loops))  # type: ignore[arg-type]
        self.program.slots.append(slot)
        if _is_small(kind):
            size = _arena_bytes(slot)
            if self._free[size] and not is_constant:
                slot.offset = self._free[size].pop()
            else:
                slot.offset = -(-self.program.arena_size // min(size, 64)) * min(size, 64)
                self.program.arena_size = slot.offset + size
        return slot

    def _define(self, tensor: SymbolicTensor) -> Slot:
        slot = self._slots[tensor] = self._new_slot(tensor)
        return slot

    def _view(self, base: Slot, dims: Any) -> Slot:
        """A slot of other dims on top of this one."""
        view = Slot(len(self.program.slots), base.dtype, dims, base.depth)
        view.offset, view.storage = base.offset, base.storage
        self.program.slots.append(view)
        return view

    def _alias(self, result: SymbolicTensor, source: SymbolicTensor) -> None:
        slot = self._slots[source]
        if slot.offset is not None and slot.dims != result.dims:
            slot = self._view(slot, result.dims)
        self._slots[result] = slot

    def _root(self, tensor: SymbolicTensor) -> SymbolicTensor:
        return self._roots.get(tensor, tensor)

    def _give_up(self, slot: Slot, after: Instruction | None = None) -> None:
        """The slot's value is no longer needed."""
        if slot.offset is not None:
            if slot not in self._pinned:
                self._free[_arena_bytes(slot)].append(slot.offset)
        elif after is not None:
            after.others.append(slot.index)
        else:
            self._emit(Opcode.RELEASE, outputs=[slot])

    # Instructions

    def _emit(
        self,
        opcode: Opcode,
        inputs: Sequence[Slot] = (),
        outputs: Sequence[Slot] = (),
        is_step: bool = True,
    ) -> Instruction:
        instructions = self.program.instructions
        instruction = Instruction(
            len(instructions), opcode, inputs, outputs, self._node, self._loops
        )
        instructions.append(instruction)
        if is_step:
            self._steps.append(instruction)
        return instruction

    def _transfer(self, pairs: Sequence[tuple[Slot, Slot]], owned: Collection[Slot]) -> None:
        """Give each target its source's value, as if all at once. Owned sources are given up."""
        pairs = [(target, source) for target, source in pairs if source.storage is not target]
        targets = {target for target, _ in pairs}
        clashing = {source.storage for _, source in pairs} & targets
        spares = {}
        for slot in sorted(clashing, key=lambda slot: slot.index):
            spares[slot] = self._new_slot(Kind(slot.dtype, slot.dims), is_constant=True)
            self._copy(spares[slot], slot, may_move=True)
        last = {source.storage: index for index, (_, source) in enumerate(pairs)}
        for index, (target, source) in enumerate(pairs):
            is_last = last[source.storage] == index
            spare = spares.get(source.storage)
            if spare is not None and source.dims != spare.dims:
                spare = self._view(spare, source.dims)
            self._copy(target, spare or source, is_last and (spare is not None or source in owned))

    def _copy(self, target: Slot, source: Slot, may_move: bool) -> None:
        if target.offset is not None and source.offset is not None:
            self._emit(Opcode.COPY, [source], [target]).number = target.size
        else:
            self._emit(Opcode.MOVE if may_move else Opcode.ASSIGN, [source], [target])

    def _region(
        self, graph: Graph, given: Sequence[SymbolicTensor], pinned: Collection[Slot] = ()
    ) -> tuple[list[Slot], set[Slot]]:
        """Emit the graph's nodes. It owns the `given` tensors as well as its own.
        Returns its outputs' slots, and which of those it still owns."""
        nodes = [node for node in live_nodes(graph, graph.outputs) if node.type != "Placeholder"]
        last_use: dict[SymbolicTensor, Operation | None] = {}
        for node in nodes:
            if sources := _aliases(node):
                self._roots.update(zip(node.outputs, map(self._root, sources), strict=True))
            else:
                last_use.update(dict.fromkeys(map(self._root, node.inputs), node))
        last_use.update(dict.fromkeys(map(self._root, graph.outputs)))
        outer_pinned, self._pinned = self._pinned, {*self._pinned, *pinned}
        owned = set(given)
        for tensor in given:
            if tensor not in last_use:
                self._give_up(self._slots[tensor])
        for node in nodes:
            self._node = node
            if node.type == "Const":
                self._constant(node)
            elif sources := _aliases(node):
                for pair in zip(node.outputs, sources, strict=True):
                    self._alias(*pair)
            else:
                roots = dict.fromkeys(map(self._root, node.inputs))
                dying = [x for x in roots if x in owned and last_use[x] is node]
                after = self._compute(node, dying)
                owned.update(node.outputs)
                for y in node.outputs:
                    if y not in last_use:
                        self._give_up(self._slots[y], after)
        self._pinned = outer_pinned
        kept = {self._slots[x] for x in map(self._root, graph.outputs) if x in owned}
        return [self._slots[y] for y in graph.outputs], kept

    def _constant(self, node: Operation) -> None:
        slot = self._slots[node.outputs[0]] = self._new_slot(node.outputs[0], is_constant=True)
        slot.constant = node.attrs["value"]

    def _compute(self, node: Operation, dying: list[SymbolicTensor]) -> Instruction | None:
        if node.subgraphs:
            (self._loop if node.type == "While" else self._branch)(node, dying)
            return None
        inputs = [self._slots[x] for x in node.inputs]
        takeable = {self._slots[x] for x in dying}
        updated = _updated(node, inputs)
        if updated in takeable and [x.storage for x in inputs].count(updated) == 1:
            self._slots[node.outputs[0]] = updated
            outputs, dying = [updated], [x for x in dying if self._slots[x] is not updated]
        else:
            outputs = [self._define(y) for y in node.outputs]
        instruction = self._emit(Opcode.KERNEL, inputs, outputs)
        instruction.kernel = bind_kernel(node.definition, node.attrs)
        if node.type == "NoOp":
            instruction.opcode, instruction.jump = Opcode.JUMP, instruction.index + 1
            self._steps.pop()
        is_narrow = len(inputs) < 64  # Counting takes quadratic time.
        offered = {x for x in takeable if is_narrow and x.offset is None and inputs.count(x) == 1}
        instruction.flags = [self._flags(slot, instruction, slot in offered) for slot in inputs]
        for x in dying:
            self._give_up(self._slots[x], instruction)
        return instruction

    def _flags(self, slot: Slot, instruction: Instruction, is_takeable: bool) -> int:
        if slot.storage.constant is not None:
            return FLAGS["constant"]
        if slot.depth < len(self._loops) and not is_takeable:
            resets = self._loops[slot.depth].enter.others
            if instruction.kernel and resets[-1:] != [instruction.index]:
                resets.append(instruction.index)
            return FLAGS["invariant"]
        return FLAGS["last_use"] if is_takeable else 0

    def _scalar(self, slot: Slot, owned: Collection[Slot]) -> Slot:
        """A predicate or selector, in the arena."""
        if slot.offset is not None:
            return slot
        scalar = self._new_slot(Kind(slot.dtype, ()), is_constant=True)
        self._copy(scalar, slot, slot in owned)
        return scalar

    def _reuse(self, slots: Collection[Slot], pinned: Collection[Slot] = ()) -> None:
        """Free the arena places of a region's outputs, once they are transferred."""
        for slot in sorted(slots, key=lambda slot: slot.index):
            if slot.offset is not None and slot not in pinned:
                self._give_up(slot)

    def _branch(self, node: Operation, dying: list[SymbolicTensor]) -> None:
        selector = self._scalar(self._slots[node.inputs[0]], ())
        results = [self._define(y) for y in node.outputs]
        handed = [x for x in dying if self._slots[x].offset is None]
        cases: list[list[Step]] = []
        outer, leaps = self._steps, []
        order = list(enumerate(node.subgraphs))
        for number, branch in order[::-1] if selector.dtype.is_bool else order:
            test = None
            if len(cases) < len(order) - 1:
                opcode = Opcode.JUMP_UNLESS if selector.dtype.is_bool else Opcode.JUMP_UNLESS_EQUAL
                test = self._emit(opcode, [selector], is_step=False)
                test.number = number
            self._steps = []
            cases.append(self._steps)
            outputs, owned = self._region(branch, handed)
            self._node = node
            self._transfer(list(zip(results, outputs, strict=True)), owned)
            self._reuse(owned)
            if test is not None:
                leaps.append(self._emit(Opcode.JUMP, is_step=False))
                test.jump = len(self.program.instructions)
        for leap in leaps:
            leap.jump = len(self.program.instructions)
        self._steps = outer
        outer.append(Branch(selector, cases[::-1] if selector.dtype.is_bool else cases))
        self._reuse([self._slots[x] for x in dying])

    def _loop(self, node: Operation, dying: list[SymbolicTensor]) -> None:
        cond, body = node.subgraphs
        count = len(body.outputs)
        captured = set(map(self._root, node.inputs[count:]))
        *variables, index = carried = [self._define(y) for y in node.outputs]
        movable = {self._slots[x] for x in dying if x not in captured}
        self._transfer(
            [(v, self._slots[x]) for v, x in zip(variables, node.inputs, strict=False)], movable
        )
        loop = Loop(node, carried, self._emit(Opcode.ENTER_LOOP, outputs=[index]))
        self.program.loops.append(loop)
        outer, self._loops = self._steps, (*self._loops, loop)
        for slot in carried:
            slot.depth += 1
        for graph in (cond, body):
            self._slots.update(zip(graph.inputs, [index, *variables], strict=True))
        loop.head = self._emit(Opcode.HEAD, is_step=False)
        loop.head.number = len(self.program.loops)

        self._steps = loop.cond
        (predicate,), owned = self._region(cond, ())
        loop.predicate = self._scalar(predicate, owned)
        leave = self._emit(Opcode.JUMP_UNLESS, [loop.predicate], is_step=False)
        self._reuse(owned)
        self._steps = loop.body
        outputs, owned = self._region(body, body.inputs[1:], pinned=carried)
        self._node = node
        kept = {variable for variable, y in zip(variables, outputs, strict=True) if y is variable}
        self._transfer(list(zip(variables, outputs, strict=True)), owned - kept)
        self._reuse(owned, pinned=carried)
        loop.repeat = self._emit(Opcode.REPEAT, outputs=[index], is_step=False)
        loop.repeat.jump = loop.head.index
        loop.repeat.number = _STEP_WEIGHT * (loop.repeat.index - loop.head.index)
        leave.jump = loop.head.jump = len(self.program.instructions)

        self._steps, self._loops = outer, self._loops[:-1]
        outer.append(loop)
        for slot in carried:
            slot.depth -= 1
        for x in dying:
            if x in captured or self._slots[x].offset is not None:
                self._give_up(self._slots[x])


def _arena_bytes(slot: Slot) -> int:
    size = max(slot.size, 8)
    return 1 << (size - 1).bit_length() if size < 64 else -(-size // 64) * 64


def lay_out(graph: Graph) -> Program:
    return _Builder().build(graph)
