"""Numbers to strings, and back."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    float32,
    float64,
    op,
    uint32,
    uint64,
)
from weirflow_ops.strings.elements import each


@op(
    """AsString(input: T, *, precision: int = -1, scientific: bool = False, shortest: bool = False,
        width: int = -1, fill: {'', ' ', '0', '+', '-', '#'} = '') -> output: string""",
    types={"T": DATA},
)
def as_string_op(node: Node) -> Dims:
    """Writes each element as C's printf would; `fill` is its flag."""
    (x,), attrs = node.inputs, node.attrs
    if attrs["scientific"] and attrs["shortest"]:
        raise ValueError("Set at most one of scientific and shortest.")
    styled = attrs["scientific"] or attrs["shortest"] or attrs["precision"] >= 0
    if styled and not (x.dtype.is_floating or x.dtype.is_complex):
        raise ValueError(f"precision, scientific and shortest do not apply to {x.dtype.name}.")
    return x.dims


@as_string_op.kernel
def _(
    x: np.ndarray, T: DType, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> np.ndarray:
    def form(flag: str, rest: str) -> bytes:
        return f"%{flag}{width if width > 0 else ''}{rest}".encode()

    digits = f".{precision}" if precision >= 0 else ""
    finite = form(fill, digits + ("e" if scientific else "g" if shortest else "f"))
    special = form(fill.strip("0"), "f")

    def real(value: float) -> bytes:
        return (finite if math.isfinite(value) else special) % value

    if T.is_bool:
        return each(lambda value: b"true" if value else b"false", x)
    if T.is_complex:
        return each(lambda value: b"(%s,%s)" % (real(value.real), real(value.imag)), x)
    if T.is_floating:
        return each(real, x.astype(np.float64))
    return each(form(fill, "d" if T.is_integer else "s").__mod__, x)


as_string_op.no_gradient()


@as_string_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2))
    yield Sample(draw(), width=12, fill="0")
    yield Sample(draw(0))
    yield Sample(draw(2), scientific=True, shortest=True, fails=True)


@op(
    "StringToNumber(string_tensor: string, *, out_type: type = float32) -> output: out_type",
    types={"out_type": (float32, float64, *INDICES, uint32, uint64)},
)
def to_number_op(node: Node) -> Dims:
    """Reads a number from each string."""
    return node.inputs[0].dims


def _parse(text: bytes, dtype: DType) -> float:
    try:
        if b"_" not in text:  # Python alone allows that between digits.
            if not dtype.is_integer:
                is_hex = re.match(rb"\s*[-+]?0[xX]", text)
                return float.fromhex(text.decode()) if is_hex else float(text)
            if dtype.min <= (number := int(text)) <= dtype.max:
                return number
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"Cannot read the string {text!r} as a number of type {dtype.name}.")


@to_number_op.kernel
def _(x: np.ndarray, out_type: DType) -> np.ndarray:
    return each(lambda text: _parse(text, out_type), x, dtype=out_type.as_numpy_dtype)


@to_number_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([[" 12 ", "+007"]], out_type=draw.dtype)
    for text in ("", "1_0", "12x"):
        yield Sample(text, out_type=draw.dtype, fails=True)


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Each element as a string, at least `width` long. Floats get six decimals by default."""
    return as_string_op(
        input,
        precision=precision,
        scientific=scientific,
        shortest=shortest,
        width=width,
        fill=fill,
        name=name,
    )


def to_number(input: Any, out_type: Any = float32, name: str | None = None) -> Tensor:
    """The number that each string spells. Anything else, or an integer too large, is an error."""
    return to_number_op(input, out_type=out_type, name=name)
