"""Prints a C loop for each primitive and library function, and the table that lists them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from weirflow.codegen import functions, loops
from weirflow.codegen.c_source import c_type, statements
from weirflow.codegen.expression import (
    NATIVE,
    PRIMITIVES,
    REAL,
    Scalar,
    apply,
    argument,
    expand,
    make,
    select,
    walk,
)
from weirflow.ir.dtypes import INDICES, UNSIGNED, DType, bool_

# These give the same bits whatever the signedness, so signed dtypes share the unsigned loops.
SIGNLESS = {"add", "sub", "mul", "neg", "and", "or", "xor", "not", "eq", "ne", "shl"}
WORDS = {dtype.size: dtype for dtype in UNSIGNED}


def arguments(count: int, dtype: DType) -> list[Scalar]:
    return [argument(position, dtype) for position in range(count)]


def single_steps() -> Iterator[tuple[Scalar, Scalar]]:
    """Each node that needs a loop, and a node that gives the same bits."""
    for kind, (arity, dtypes) in PRIMITIVES.items():
        for dtype in dtypes:
            twin = WORDS[dtype.size] if dtype.is_integer and kind in SIGNLESS else dtype
            yield apply(kind, *arguments(arity, dtype)), apply(kind, *arguments(arity, twin))
    for dtype in NATIVE:
        node, same = (
            select(argument(0, bool_), *arguments(3, each)[1:])
            for each in (dtype, WORDS[dtype.size])
        )
        yield node, same
        for target in (each for each in NATIVE if each is not dtype):
            twin = WORDS[target.size] if target.is_integer and not dtype.is_floating else target
            yield make("cast", target, arguments(1, dtype)), make("cast", twin, arguments(1, dtype))
    for name, arity in functions.LIBM.items():
        for dtype in REAL:
            yield (node := make("libm", dtype, arguments(arity, dtype), name)), node
    for function in loops.FUNCTIONS:
        for dtype in function.dtypes:
            yield (node := function(*arguments(function.arity, dtype))), node


def scalar_patterns(node: Scalar) -> Sequence[int]:
    """Which operands may be single values, as bit masks. Others are spread over a tile first."""
    if node.operands[-1].dtype not in (*REAL, *INDICES) or len(node.operands) == 1:
        return [0]
    if len(node.operands) == 3:
        return [0, 2, 4, 6]
    return [0, 1, 2] if node.kind in PRIMITIVES and node.kind not in ("rem", "shl") else [0, 2]


def nanoseconds(value: Scalar) -> float:
    """Roughly, for each element."""
    total = 0.0
    for node in walk([value.operands[2] if value.kind == "rare" else value]):
        if node.kind == "libm":
            total += 15
        elif node.kind in ("div", "rem", "sqrt"):
            total += 2 if node.dtype.is_integer else 0.04 * node.dtype.size
        elif node.operands:
            total += 0.006 * node.dtype.size
    return total + 0.015 * value.dtype.size + (value.kind == "rare")


def over_elements(value: Scalar, inputs: Sequence[Scalar], mask: int, sink: str) -> list[str]:
    """A `for` that hands each element's value to `sink`."""
    used = set(walk([value]))
    loads = [
        f"const {c_type(x.dtype)} x{i} = ((const {c_type(x.dtype)} *)in{i})[i];"
        for i, x in enumerate(inputs)
        if not mask >> i & 1 and x in used
    ]
    lines, result = statements(value, {x: f"x{i}" for i, x in enumerate(inputs)})
    body = [f"    {line}" for line in (*loads, *lines, f"{sink} {result};")]
    return ["INDEPENDENT for (int64_t i = 0; i < n; i++) {", *body, "}"]


def loop_body(value: Scalar, inputs: Sequence[Scalar], mask: int) -> str:
    lines = [
        f"const {c_type(x.dtype)} x{i} = *(const {c_type(x.dtype)} *)in{i};"
        for i, x in enumerate(inputs)
        if mask >> i & 1
    ]
    store = f"(({c_type(value.dtype)} *)out)[i] ="
    if value.kind == "rare":
        condition, _, usual = value.operands
        lines += [f"{c_type(WORDS[value.dtype.size])} any = 0;"]
        lines += over_elements(condition, inputs, mask, "any |=")
        lines += ["if (!any) {", *over_elements(usual, inputs, mask, store), "return;", "}"]
    return "\n    ".join(["", *lines, *over_elements(value, inputs, mask, store)])


def main() -> None:
    names: dict[str, str] = {}  # Loops with the same text are compiled once.
    table = []

    def add(
        number: int, label: str, value: Scalar, inputs: Sequence[Scalar], masks: Sequence[int]
    ) -> None:
        variants = []
        for mask in masks:
            name = f"{label}_{inputs[-1].dtype.name}_{mask}"
            variants.append(f"[{mask}] = {names.setdefault(loop_body(value, inputs, mask), name)}")
        sizes = ", ".join(str(x.dtype.size) for x in inputs)
        cost = f"{nanoseconds(value):.2f}f, {value.dtype.size}"
        table.append(f"    [{number}] = {{{{{', '.join(variants)}}}, {cost}, {{{sizes}}}}},")

    for dtype in loops.STORED:
        word = argument(0, WORDS[dtype.size])
        add(loops.copy_number(dtype), "copy", word, [word], [0, 1])
    for node, same in single_steps():
        (value,) = expand([same])
        label = loops.loop_name(node)
        add(loops.loop_number(node), label, value, same.operands, scalar_patterns(node))

    print('#include <math.h>\n\n#include "loops.h"\n')
    for body, name in names.items():
        print(f"static LOOP({name}) {{{body}\n}}\n")
    print("const loop_family WF_SIMD(loop_table)[] = {", *table, "};", sep="\n")


if __name__ == "__main__":
    main()
