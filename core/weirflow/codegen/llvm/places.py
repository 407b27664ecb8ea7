"""Where compiled code keeps a plan's slots: in registers if it can, and otherwise where they are.

A slot that only inline code writes is a local variable. It is also written through to the arena
if a kernel reads it, so that kernels, and the interpreter on the way out, see what they expect.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from weirflow.codegen.expression import NATIVE
from weirflow.codegen.llvm.text import Function, Vector, element_type, literal, vector_type
from weirflow.ir.dtypes import bool_, uint8
from weirflow.lowering.program import Instruction, Slot
from weirflow.runtime.plan import LAYOUT

MOST_LANES = 64  # Tensors up to this size are computed inline.


def is_readable(slot: Slot) -> bool:
    """Whether inline code can take elements from it."""
    return slot.dims is not None and slot.count > 0 and any(slot.dtype is t for t in NATIVE)


def is_tiny(slot: Slot) -> bool:
    """Whether inline code can hold all of it."""
    return is_readable(slot) and slot.offset is not None and slot.count <= MOST_LANES


class Places:
    def __init__(
        self, f: Function, in_registers: Collection[Slot], shared: Collection[Slot]
    ) -> None:
        self.f, self._shared = f, shared
        self._locals = {slot: f.local(vector_type(slot.dtype, slot.count)) for slot in in_registers}
        self._transposed: dict[tuple[Slot, int], str] = {}
        self._slots = f.field("ptr", "%machine", LAYOUT["slots"])

    def tensor(self, slot: Slot) -> str:
        """The address of the slot's struct."""
        return self.f.at(self._slots, slot.index * LAYOUT["tensor_size"])

    def data(self, slot: Slot) -> str:
        """The address of its elements."""
        if slot.offset is not None:
            return self.f.at("%arena", slot.offset)
        return self.f.field("ptr", self.tensor(slot), LAYOUT["data"])

    def read_memory(self, address: str, slot: Slot, count: int) -> Vector:
        dtype = uint8 if slot.dtype is bool_ else slot.dtype
        loaded = self.f.let(f"load {vector_type(dtype, count)}, ptr {address}, align {dtype.size}")
        value = Vector(loaded, dtype, count)
        if slot.dtype is not bool_:
            return value
        return Vector(self.f.let(f"icmp ne {value}, zeroinitializer"), bool_, count)

    def write_memory(self, address: str, value: Vector) -> None:
        stored = self.f.convert("zext", value, uint8) if value.dtype is bool_ else value
        self.f.do(f"store {stored}, ptr {address}, align {stored.dtype.size}")

    def get(self, slot: Slot, indices: Any = None) -> Vector:
        """These elements, or all. Of a large slot, they must lie within `MOST_LANES`."""
        indices = range(slot.count) if indices is None else indices
        if (constant := slot.storage.constant) is not None:
            return literal(np.asarray(constant).ravel()[list(indices)].tolist(), slot.dtype)
        if (local := self._locals.get(slot.storage)) is not None:
            type_name = vector_type(slot.dtype, slot.count)
            whole = Vector(self.f.let(f"load {type_name}, ptr {local}"), slot.dtype, slot.count)
            return self.f.pick(whole, indices)
        return self._window(self.data(slot), slot, indices)

    def _window(self, data: str, slot: Slot, indices: Sequence[int]) -> Vector:
        first = min(indices)
        address = self.f.at(data, first * slot.dtype.size)
        window = self.read_memory(address, slot, max(indices) - first + 1)
        return self.f.pick(window, [index - first for index in indices])

    def put(self, slot: Slot, value: Vector) -> None:
        if (local := self._locals.get(slot.storage)) is not None:
            self.f.do(f"store {value}, ptr {local}")
        if local is None or slot.storage in self._shared:
            self.write_memory(self.data(slot), value)

    def fetch(self, slot: Slot) -> None:
        """Take what is in the arena into the slot's registers, if it has any."""
        if (local := self._locals.get(slot.storage)) is not None:
            self.f.do(f"store {self.read_memory(self.data(slot), slot, slot.count)}, ptr {local}")

    def spill(self, slot: Slot) -> None:
        """Put what is only in registers into the arena."""
        if slot.storage in self._locals and slot.storage not in self._shared:
            self.write_memory(self.data(slot), self.get(slot))

    def transpose(self, slot: Slot) -> None:
        """Keep a transposed copy of a matrix that does not change, for `get_transposed`."""
        f, (rows, columns), element = self.f, slot.dims or (), element_type(slot.dtype)
        if (slot.storage, rows) in self._transposed:
            return
        copy = self._transposed[slot.storage, rows] = f.local(
            f"[{slot.count} x {element}], align 64"
        )
        source, before, body, after = self.data(slot), f.block, f.fresh("b"), f.fresh("b")
        f.jump(body)
        f.start(body)
        following = f.fresh()
        index = f.let(f"phi i64 [0, %{before}], [{following}, %{body}]")
        row, column = f.let(f"udiv i64 {index}, {columns}"), f.let(f"urem i64 {index}, {columns}")
        target = f.let(f"add i64 {f.let(f'mul i64 {column}, {rows}')}, {row}")
        origin = f.let(f"getelementptr {element}, ptr {source}, i64 {index}")
        goal = f.let(f"getelementptr {element}, ptr {copy}, i64 {target}")
        f.do(f"store {element} {f.let(f'load {element}, ptr {origin}')}, ptr {goal}")
        f.do(f"{following} = add i64 {index}, 1")
        has_more = f.let(f"icmp ult i64 {following}, {slot.count}")
        f.do(f"br i1 {has_more}, label %{body}, label %{after}")
        f.start(after)

    def get_transposed(self, slot: Slot, indices: Sequence[int]) -> Vector:
        """Like `get`, for elements of one column."""
        rows, columns = slot.dims or ()
        moved = [index % columns * rows + index // columns for index in indices]
        return self._window(self._transposed[slot.storage, rows], slot, moved)

    def execute(self, instruction: Instruction) -> None:
        """Run the instruction as the interpreter would, and leave if it fails."""
        f = self.f
        step = f.at("%code", instruction.index * LAYOUT["instruction_size"])
        status = f.let(f"call i32 {f.field('ptr', step, LAYOUT['execute'])}(ptr {step})")
        self.leave_on(status, instruction)

    def execute_aside(self, instruction: Instruction) -> None:
        """`execute`, for an instruction that is normally inline."""
        for slot in instruction.inputs:
            self.spill(slot)
        self.execute(instruction)
        for slot in instruction.outputs:
            self.fetch(slot)

    def leave_on(self, status: str, instruction: Instruction) -> None:
        f = self.f
        with f.rarely(f.let(f"icmp ne i32 {status}, 0")):
            f.do(f"store i64 {instruction.index}, ptr {f.at('%machine', LAYOUT['failed'])}")
            f.do(f"ret i32 {status}")
            f.start(f.fresh("b"))
