"""What a plan is made of. The interpreter reads the instructions; the compiler, the tree."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from weirflow.ir.dtypes import DType
from weirflow.ir.graph import Operation
from weirflow.runtime.plan import Opcode


class Slot:
    """A tensor of the plan. `dims` is None unless all are known. One with an `offset` lives in
    the arena, where its reshapes lie on top of it: they have it as their `storage`."""

    __slots__ = ("constant", "depth", "dims", "dtype", "index", "offset", "storage")

    def __init__(self, index: int, dtype: DType, dims: tuple[int, ...] | None, depth: int) -> None:
        self.index, self.dtype, self.dims = index, dtype, dims
        self.depth = depth  # How many loops enclose what writes it.
        self.offset: int | None = None
        self.constant: Any = None
        self.storage = self

    @property
    def count(self) -> int:
        return math.prod(self.dims or ())

    @property
    def size(self) -> int:
        return self.count * self.dtype.size


class Instruction:
    """`runtime.plan.Opcode` says what the fields mean for each opcode."""

    __slots__ = (
        "flags",
        "index",
        "inputs",
        "jump",
        "kernel",
        "loops",
        "node",
        "number",
        "opcode",
        "others",
        "outputs",
    )

    def __init__(
        self,
        index: int,
        opcode: Opcode,
        inputs: Sequence[Slot],
        outputs: Sequence[Slot],
        node: Operation | None,
        loops: tuple[Loop, ...],
    ) -> None:
        self.index, self.opcode, self.inputs, self.outputs = index, opcode, inputs, outputs
        self.node, self.loops = node, loops
        self.jump = self.number = 0
        self.kernel: Any = None
        self.flags: Sequence[int] = ()
        self.others: list[int] = []


class Loop:
    """`enter`, which is in the enclosing steps, has set `index` to zero. At `head`, all that the
    loop carries is in its slots, so compiled code can take over there."""

    def __init__(self, node: Operation, carried: list[Slot], enter: Instruction) -> None:
        self.node, self.carried, self.enter = node, carried, enter
        self.index = self.predicate = carried[-1]
        self.head = self.repeat = enter
        self.cond: list[Step] = []
        self.body: list[Step] = []


class Branch(NamedTuple):
    """A bool selects the first of `cases` when false; an int32 out of range selects the last."""

    selector: Slot
    cases: list[list[Step]]


Step: TypeAlias = "Instruction | Loop | Branch"


class Program:
    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self.instructions: list[Instruction] = []
        self.steps: list[Step] = []
        self.loops: list[Loop] = []
        self.inputs: list[Slot] = []
        self.outputs: list[Slot] = []
        self.arena_size = 0

    def describe(self, failed: int, arena: bytes) -> str:
        """Where a run was when this instruction failed."""
        instruction = self.instructions[failed]
        numbers = [
            int.from_bytes(arena[loop.index.offset :][:8], sys.byteorder)
            for loop in instruction.loops
        ]
        return describe_place(instruction.node, numbers)


def describe_place(node: Operation | None, iterations: Sequence[int]) -> str:
    """The node, and the iteration of each enclosing loop from the outermost in."""
    place = node.label if node else "The run"
    return f"{place}, in iteration {' > '.join(map(str, iterations))}" if iterations else place


def instructions_in(steps: Sequence[Step]) -> Iterator[Instruction]:
    for step in steps:
        if isinstance(step, Instruction):
            yield step
        else:
            for part in (step.cond, step.body) if isinstance(step, Loop) else step.cases:
                yield from instructions_in(part)
