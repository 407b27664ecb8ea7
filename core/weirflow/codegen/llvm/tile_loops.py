"""An element-wise expression as one loop over a tile, with its values in registers.

The tile kernel calls it in place of its steps. See `compiled_loop` in native/tiles.h.
"""

from __future__ import annotations

from weirflow.codegen.expression import NATIVE, Expression, expand, walk
from weirflow.codegen.llvm.expressions import Evaluation
from weirflow.codegen.llvm.text import Function, Module, Vector
from weirflow.ir.dtypes import DType, bool_, uint8

_ROUND_BYTES = 128  # Several vectors, so that their long chains of dependent steps overlap.
_MOST_INPUTS = 64  # Each has a bit in `singles`.
_MOST_PRIMITIVES = 400
# A longer body fills the processor's window, which then cannot load the next rounds early.
_FEWEST_TO_PREFETCH, _PREFETCHED_ROUNDS = 24, 16


def is_worth_a_loop(expression: Expression) -> bool:
    """Whether it has several steps, all of which vectorise and none of which can fail."""
    if sum(bool(x.operands) for x in walk(expression.outputs)) < 2:
        return False
    nodes = [*expression.inputs, *walk(expand(expression.outputs))]
    if len(expression.inputs) > _MOST_INPUTS or len(nodes) > _MOST_PRIMITIVES:
        return False
    return all(x.dtype in NATIVE and x.kind not in ("require", "libm") for x in nodes)


def _stored(dtype: DType) -> DType:
    return uint8 if dtype is bool_ else dtype


class TileLoop:
    def __init__(self, expression: Expression, name: str) -> None:
        self.expression, self.name = expression, name
        scalars = (*expression.inputs, *walk(expression.outputs))
        self._lanes = _ROUND_BYTES // max(4, *[x.dtype.size for x in scalars])

    def write(self, module: Module) -> None:
        inputs, outputs = self.expression.inputs, expand(self.expression.outputs)
        head = f"define i64 @{self.name}(ptr %slots, i64 %count, i64 %singles)"
        f = Function(module, self.name, head)
        sources = [self._source(f, index, x.dtype) for index, x in enumerate(inputs)]
        targets = [f.field("ptr", "%slots", 8 * (len(inputs) + i)) for i in range(len(outputs))]
        end, cursor = f.let(f"and i64 %count, {-self._lanes}"), f.local("i64")
        f.do(f"store i64 0, ptr {cursor}")
        f.jump("test")
        f.start("test")
        position = f.let(f"load i64, ptr {cursor}")
        f.do(f"br i1 {f.let(f'icmp slt i64 {position}, {end}')}, label %round, label %done")

        f.start("round")
        loaded = {
            x: self._load(f, f.at(start, f.let(f"mul i64 {position}, {stride}")), x.dtype)
            for x, (start, stride) in zip(inputs, sources, strict=True)
        }
        if len(walk(outputs)) >= _FEWEST_TO_PREFETCH:
            ahead = f.let(f"add i64 {position}, {_PREFETCHED_ROUNDS * self._lanes}")
            for x, (start, stride) in zip(inputs, sources, strict=True):
                self._prefetch(f, f.at(start, f.let(f"mul i64 {ahead}, {stride}")), x.dtype)
        evaluation = Evaluation(f, self._lanes, loaded)
        for start, y in zip(targets, [evaluation(x) for x in outputs], strict=True):
            value = f.convert("zext", y, uint8) if y.dtype is bool_ else y
            address = f.at(start, f.let(f"mul i64 {position}, {y.dtype.size}"))
            f.do(f"store {value}, ptr {address}, align 1")
        f.do(f"store i64 {f.let(f'add i64 {position}, {self._lanes}')}, ptr {cursor}")
        f.jump("test")

        f.start("done")
        f.do(f"ret i64 {end}")
        f.close()

    def _source(self, f: Function, index: int, dtype: DType) -> tuple[str, str]:
        """An input's start and stride. A single value is read from copies, with no stride."""
        start = f.field("ptr", "%slots", 8 * index)
        first = Vector("", _stored(dtype), 1)
        first = first.named(f.let(f"load {first.type}, ptr {start}, align 1"))
        copies = f.pick(first, [0] * self._lanes)
        room = f.local(copies.type)
        f.do(f"store {copies}, ptr {room}")
        is_single = f.let(f"trunc i64 {f.let(f'lshr i64 %singles, {index}')} to i1")
        return (
            f.let(f"select i1 {is_single}, ptr {room}, ptr {start}"),
            f.let(f"select i1 {is_single}, i64 0, i64 {dtype.size}"),
        )

    def _prefetch(self, f: Function, address: str, dtype: DType) -> None:
        f.module.parts["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        for offset in range(0, self._lanes * dtype.size, 64):
            f.do(f"call void @llvm.prefetch.p0(ptr {f.at(address, offset)}, i32 0, i32 3, i32 1)")

    def _load(self, f: Function, address: str, dtype: DType) -> Vector:
        x = Vector("zeroinitializer", _stored(dtype), self._lanes)
        name = f.let(f"load {x.type}, ptr {address}, align 1")
        if dtype is bool_:
            name = f.let(f"icmp ne {x}, {name}")
        return Vector(name, dtype, self._lanes)
