"""A loop, or a whole plan without loops, as one LLVM function.

It is entered at a HEAD instruction, with everything in the plan's slots, and leaves them as the
interpreter would. So a run can change over between any two iterations.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from weirflow.codegen.expression import walk
from weirflow.codegen.llvm import forms, indexed_forms, scanning_forms
from weirflow.codegen.llvm.forms import Form
from weirflow.codegen.llvm.places import Places, is_tiny
from weirflow.codegen.llvm.text import Function, Module, literal
from weirflow.lowering.program import (
    Branch,
    Instruction,
    Loop,
    Program,
    Slot,
    Step,
    instructions_in,
)
from weirflow.runtime.plan import LAYOUT, Opcode

_MOST_KEPT_LANES = 8  # Of an input that the unit only reads. Larger ones are loaded at each use.
_CALL_SIZE = 25  # Of a function such as tanh, in primitives.
_POLL_EVERY = 4_000_000  # In the interpreter's estimates, which compiled code beats many times.


def form_of(step: Instruction, changing: set[Slot]) -> Form | None:
    """How the instruction is written inline, if it is."""
    if step.opcode == Opcode.COPY and is_tiny(step.outputs[0]):
        return Form(lambda places: places.put(step.outputs[0], places.get(step.inputs[0])))
    if step.opcode != Opcode.KERNEL or step.others:
        return None
    node = step.node
    return (
        forms.elementwise(step, node)
        or forms.rearrangement(step, node)
        or forms.product(step, node, changing)
        or forms.reduction(step, node)
        or scanning_forms.position_of_extreme(step, node)
        or scanning_forms.running_total(step, node)
        or scanning_forms.one_hot(step, node)
        or indexed_forms.lookup(step, node)
        or indexed_forms.window(step, node)
        or indexed_forms.update(step, node)
        or indexed_forms.list_write(step, node)
        or indexed_forms.list_read(step, node)
    )


def code_size(steps: Sequence[Step]) -> int:
    """Roughly how much code the steps make. One fused instruction may hold a thousand ops."""
    size = 0
    for step in instructions_in(steps):
        size += 3
        node = step.node if step.opcode == Opcode.KERNEL else None
        find = node and node.definition._expression
        if node and find and is_tiny(step.outputs[0]) and (expression := find(node.attrs)):
            size += sum(_CALL_SIZE if x.kind == "call" else 1 for x in walk(expression.outputs))
    return size


def _loops_in(steps: Sequence[Step]) -> Iterator[Loop]:
    for step in steps:
        if isinstance(step, Loop):
            yield step
        if not isinstance(step, Instruction):
            for part in (step.cond, step.body) if isinstance(step, Loop) else step.cases:
                yield from _loops_in(part)


class Unit:
    def __init__(self, program: Program, loop: Loop | None) -> None:
        self.head = loop.head.number if loop else 0
        self.name = f"unit{self.head}"
        self._steps: Sequence[Step] = [loop] if loop else program.steps
        # What is in its slots on the way in, and may yet change; and what must be on the way out.
        self._given = loop.carried if loop else program.inputs
        self._results = loop.carried if loop else program.outputs
        self.instructions = list(instructions_in(self._steps))
        self._indices = [inner.index for inner in _loops_in(self._steps)]
        self._changing = {y for step in self.instructions for y in step.outputs} | {*self._indices}
        found = {step: form_of(step, self._changing) for step in self.instructions}
        self.forms = {step: form for step, form in found.items() if form is not None}
        self._never_called = {step.index for step, form in self.forms.items() if not form.may_call}

    def _places(self, f: Function) -> Places:
        called = [
            step
            for step in self.instructions
            if step not in self.forms and step.opcode != Opcode.ENTER_LOOP
        ]
        read = {x.storage: None for step in self.forms for x in step.inputs}
        kept = [x for x in read if x not in self._changing and x.count <= _MOST_KEPT_LANES]
        kept = [x for x in kept if is_tiny(x) and x.constant is None]
        in_memory = {y for step in called for y in step.outputs}
        in_memory |= {y for form in self.forms.values() for y in form.changed}
        own = sorted(self._changing - in_memory, key=lambda slot: slot.index)
        shared = {x.storage for step in called for x in step.inputs}
        shared |= {x.storage for form in self.forms.values() for x in form.addressed}
        # Error messages read the loops' indices from the arena.
        places = Places(f, [*kept, *filter(is_tiny, own)], {*shared, *kept, *self._indices})
        for slot in dict.fromkeys([*kept, *self._given]):
            places.fetch(slot)
        for form in self.forms.values():
            for slot in form.transposed:
                places.transpose(slot)
        return places

    def write(self, module: Module) -> None:
        head = f"define i32 @{self.name}(ptr %arena, ptr %code, ptr %machine)"
        f = Function(module, self.name, head)
        self._budget = f.local("i64")
        f.do(f"store i64 {_POLL_EVERY}, ptr {self._budget}")
        places = self._places(f)
        self._write_steps(places, self._steps)
        for slot in self._results:
            places.spill(slot)
        # What is left of the budget counts against the interpreter's, which may be looping too.
        spent = f.let(f"sub i64 {_POLL_EVERY}, {f.let(f'load i64, ptr {self._budget}')}")
        left = f.let(f"sub i64 {f.field('i64', '%machine', LAYOUT['budget'])}, {spent}")
        f.do(f"store i64 {left}, ptr {f.at('%machine', LAYOUT['budget'])}")
        f.do("ret i32 0")
        f.close()

    def _write_steps(self, places: Places, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                self._write_loop(places, step)
            elif isinstance(step, Branch):
                self._write_branch(places, step)
            elif step in self.forms:
                self.forms[step].write(places)
            elif step.opcode == Opcode.ENTER_LOOP:
                if not self._never_called.issuperset(step.others):
                    places.execute(step)
                places.put(step.outputs[0], literal([0], step.outputs[0].dtype))
            else:
                places.execute(step)

    def _write_branch(self, places: Places, branch: Branch) -> None:
        f, selector = places.f, places.get(branch.selector)
        blocks, after = [f.fresh("b") for _ in branch.cases], f.fresh("b")
        cases = [f"{selector.type} {k}, label %{block}" for k, block in enumerate(blocks[:-1])]
        f.do(f"switch {selector}, label %{blocks[-1]} [{' '.join(cases)}]")
        for block, steps in zip(blocks, branch.cases, strict=True):
            f.start(block)
            self._write_steps(places, steps)
            f.jump(after)
        f.start(after)

    def _write_loop(self, places: Places, loop: Loop) -> None:
        f = places.f
        head, body, after = f.fresh("b"), f.fresh("b"), f.fresh("b")
        f.jump(head)
        f.start(head)
        self._write_steps(places, loop.cond)
        f.do(f"br {places.get(loop.predicate)}, label %{body}, label %{after}")
        f.start(body)
        self._write_steps(places, loop.body)
        index = places.get(loop.index)
        places.put(loop.index, index.named(f.let(f"add {index}, 1")))
        left = f.let(f"sub i64 {f.let(f'load i64, ptr {self._budget}')}, {loop.repeat.number}")
        f.do(f"store i64 {left}, ptr {self._budget}")
        with f.rarely(f.let(f"icmp slt i64 {left}, 0")):
            f.do(f"store i64 {_POLL_EVERY}, ptr {self._budget}")
            poll = f.let(f"inttoptr i64 {LAYOUT['poll']} to ptr")
            places.leave_on(f.let(f"call i32 {poll}(ptr %machine)"), loop.repeat)
        f.jump(head)
        f.start(after)
