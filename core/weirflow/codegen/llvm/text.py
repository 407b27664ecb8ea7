"""Writing LLVM IR as text, which is many times quicker than building it from objects."""

from __future__ import annotations

import contextlib
import dataclasses
import struct
from collections.abc import Iterator, Sequence

from weirflow.ir.dtypes import DType, bool_, float32


@dataclasses.dataclass(frozen=True, slots=True)
class Vector:
    """`count` elements in registers; a plain scalar if that is 1. A bool is an i1."""

    name: str
    dtype: DType
    count: int

    @property
    def type(self) -> str:
        return vector_type(self.dtype, self.count)

    def named(self, name: str) -> Vector:
        """Another value of the same type."""
        return Vector(name, self.dtype, self.count)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def element_type(dtype: DType) -> str:
    if dtype.is_floating:
        return "float" if dtype is float32 else "double"
    return "i1" if dtype is bool_ else f"i{8 * dtype.size}"


def vector_type(dtype: DType, count: int) -> str:
    return element_type(dtype) if count == 1 else f"<{count} x {element_type(dtype)}>"


def suffix(dtype: DType, count: int) -> str:
    """The type as the names of intrinsics spell it."""
    element = f"f{8 * dtype.size}" if dtype.is_floating else element_type(dtype)
    return element if count == 1 else f"v{count}{element}"


def literal(values: Sequence[float], dtype: DType) -> Vector:
    if dtype.is_floating:
        texts = [f"0x{struct.pack('>d', value).hex()}" for value in values]
    else:
        texts = [str(int(value)) for value in values]
    if len(texts) == 1:
        return Vector(texts[0], dtype, 1)
    element = element_type(dtype)
    return Vector(f"<{', '.join(f'{element} {text}' for text in texts)}>", dtype, len(texts))


class Module:
    """Definitions and declarations, each once, by name."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = {}

    def __str__(self) -> str:
        unlikely = '!0 = !{!"branch_weights", i32 1, i32 100000}'
        return "\n".join([*self.parts.values(), unlikely])


class Function:
    """One function under construction. Lines go to the current block."""

    def __init__(self, module: Module, name: str, head: str) -> None:
        self.module, self.name = module, name
        self._entry = [f"{head} {{", "entry:"]
        self._lines: list[str] = []
        self._count = 0
        self.block = "entry"

    def close(self) -> None:
        self.module.parts[self.name] = "\n".join([*self._entry, *self._lines, "}"])

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, line: str) -> None:
        self._lines.append(line)

    def let(self, expression: str) -> str:
        name = self.fresh()
        self._lines.append(f"{name} = {expression}")
        return name

    def local(self, type_name: str) -> str:
        """The address of a variable of the function."""
        name = self.fresh()
        self._entry.append(f"{name} = alloca {type_name}")
        return name

    def at(self, pointer: str, offset: int | str) -> str:
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def field(self, type_name: str, pointer: str, offset: int) -> str:
        return self.let(f"load {type_name}, ptr {self.at(pointer, offset)}")

    def call(
        self, name: str, dtype: DType, count: int, *operands: Vector, flags: str = ""
    ) -> Vector:
        """Call an intrinsic, a C function, or one that the module has."""
        result = vector_type(dtype, count)
        if name not in self.module.parts:
            types = ", ".join(operand.type for operand in operands)
            self.module.parts[name] = f"declare {result} @{name}({types}) {flags}"
        return Vector(
            self.let(f"call {result} @{name}({', '.join(map(str, operands))})"), dtype, count
        )

    # Control flow

    def start(self, block: str) -> None:
        self._lines.append(f"{block}:")
        self.block = block

    def jump(self, block: str) -> None:
        self.do(f"br label %{block}")

    def leave_if(self, condition: str, block: str) -> None:
        """Go to the block if the condition holds, which is rare; otherwise go on."""
        following = self.fresh("b")
        self.do(f"br i1 {condition}, label %{block}, label %{following}, !prof !0")
        self.start(following)

    @contextlib.contextmanager
    def rarely(self, condition: str) -> Iterator[None]:
        """What is written inside runs only if the condition holds."""
        inside, after = self.fresh("b"), self.fresh("b")
        self.do(f"br i1 {condition}, label %{inside}, label %{after}, !prof !0")
        self.start(inside)
        yield
        self.jump(after)
        self.start(after)

    # Vectors

    def select(self, condition: Vector, a: Vector, b: Vector) -> Vector:
        return a.named(self.let(f"select {condition}, {a}, {b}"))

    def convert(self, how: str, x: Vector, dtype: DType) -> Vector:
        return Vector(self.let(f"{how} {x} to {vector_type(dtype, x.count)}"), dtype, x.count)

    def any(self, x: Vector) -> str:
        if x.count == 1:
            return x.name
        return self.call(f"llvm.vector.reduce.or.v{x.count}i1", bool_, 1, x).name

    def join(self, parts: Sequence[Vector]) -> Vector:
        """Vectors of one length, end to end."""
        size, lanes = parts[0].count, range(len(parts) * parts[0].count)
        whole, *others = [self.pick(part, [lane % size for lane in lanes]) for part in parts]
        for k, other in enumerate(others, 1):
            whole = self.pick(whole, [i + len(lanes) * (i // size == k) for i in lanes], other)
        return whole

    def pick(self, x: Vector, indices: Sequence[int], other: Vector | None = None) -> Vector:
        """Those elements of `x` followed by `other`."""
        if other is None and list(indices) == list(range(x.count)):
            return x
        if len(indices) == 1:
            source = x if other is None or indices[0] < x.count else other
            if x.count == 1:
                return source
            return Vector(
                self.let(f"extractelement {source}, i32 {indices[0] % x.count}"), x.dtype, 1
            )
        wide = f"<{x.count} x {element_type(x.dtype)}>"
        names = [
            "poison" if each is None
            else each.name if x.count > 1
            else self.let(f"insertelement {wide} poison, {each}, i32 0")
            for each in (x, other)
        ]  # fmt: skip
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {index}' for index in indices)}>"
        picked = self.let(f"shufflevector {wide} {names[0]}, {wide} {names[1]}, {mask}")
        return Vector(picked, x.dtype, len(indices))
