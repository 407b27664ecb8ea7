"""The primitives, spelled in C. It must be compiled with -fwrapv and -ffp-contract=off."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from weirflow.codegen.expression import Scalar, walk
from weirflow.ir.dtypes import SIGNED, DType, bool_, float32, float64

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}


def c_type(dtype: DType) -> str:
    """The type that holds an element in memory."""
    if dtype in (float32, float64):
        return "float" if dtype is float32 else "double"
    return f"{'' if dtype in SIGNED else 'u'}int{8 * dtype.size}_t"


def literal(value: float, dtype: DType) -> str:
    if not dtype.is_floating:
        return f"({c_type(dtype)}){int(value) % 2**64:#x}u"
    if math.isfinite(value):
        return f"({float(value).hex()}{'f' if dtype is float32 else ''})"
    return f"({c_type(dtype)}){'NAN' if value != value else '-' * (value < 0) + 'INFINITY'}"


def _cast(x: str, source: DType, target: DType) -> str:
    if target is bool_:
        return f"{x} != 0"
    if not (source.is_floating and target.is_integer):
        return f"({c_type(target)}){x}"
    low, beyond = literal(target.min, source), literal(target.max + 1, source)
    inside = f"({c_type(target)})({x} >= {beyond} || {x} != {x} ? 0 : {x} < {low} ? {low} : {x})"
    return f"{x} >= {beyond} ? {literal(target.max, target)} : {inside}"


def spell(node: Scalar, operands: Sequence[str]) -> str:
    """The C expression for one primitive, given the names of its operands."""
    kind, dtype = node.kind, node.operands[-1].dtype
    a, b, c = (*operands, "", "")[:3]
    is_signed = dtype in SIGNED
    match kind:
        case "div" if dtype.is_integer:
            return f"{b} == 0 ? 0 : {f'{b} == -1 ? -{a} : ' * is_signed}{a} / {b}"
        case "rem":
            return f"{b} == 0{f' || {b} == -1' * is_signed} ? 0 : {a} % {b}"
        case "neg":
            return f"-{a}"
        case "not":
            return f"{a} ^ 1" if dtype is bool_ else f"~{a}"
        case "abs" if dtype.is_integer:
            return f"{a} < 0 ? -{a} : {a}" if is_signed else a
        case "min" | "max":
            chosen = f"{a} {'<' if kind == 'min' else '>'} {b} ? {a} : {b}"
            return f"{a} != {a} ? {a} : {chosen}" if dtype.is_floating else chosen
        case "shl":
            return f"(uint{max(32, 8 * dtype.size)}_t){a} << ({b} & {8 * dtype.size - 1})"
        case "shr":
            return f"{a} >> ({b} & {8 * dtype.size - 1})"
        case "select" | "rare":
            return f"{a} ? {b} : {c}"
        case "cast":
            return _cast(a, dtype, node.dtype)
        case "bitcast":
            return f"(union {{ {c_type(dtype)} from; {c_type(node.dtype)} to; }}){{{a}}}.to"
        case _ if kind in _INFIX:
            return f"{a} {_INFIX[kind]} {b}"
    name = node.detail if kind == "libm" else "fabs" if kind == "abs" else kind
    return f"{name}{'f' if dtype is float32 else ''}({', '.join(operands)})"


def statements(output: Scalar, inputs: Mapping[Scalar, str]) -> tuple[list[str], str]:
    """Declarations that compute an expression without calls, and the name of its value."""
    names = dict(inputs)
    lines: list[str] = []
    for node in walk([output]):
        if node.kind == "constant":
            names[node] = literal(node.detail, node.dtype)
        elif node not in names:
            names[node] = f"v{len(lines)}"
            declared = "_Bool" if node.dtype is bool_ else c_type(node.dtype)
            value = spell(node, [names[x] for x in node.operands])
            lines.append(f"const {declared} {names[node]} = {value};")
    return lines, names[output]
