"""Lengths, case, white space and substrings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    INDICES,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    broadcast_dims,
    merge_dims,
    op,
)
from weirflow_ops.strings.elements import WORDS, decode, each, encode

_UNIT = "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'"
_ENCODING = "encoding: {'', 'utf-8'} = ''"


@op(f"StringLength(input: string, *, {_UNIT}) -> output: int32")
def length_op(node: Node) -> Dims:
    """The length of each string, in bytes or in characters."""
    return node.inputs[0].dims


@length_op.kernel
def _(x: np.ndarray, unit: str) -> np.ndarray:
    return each(len, x if unit == "BYTE" else each(decode, x), dtype=np.int32)


@length_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS)
    yield Sample(WORDS, unit="UTF8_CHAR")


@op(f"StringLower(input: string, *, {_ENCODING}) -> output: string")
def lower_op(node: Node) -> Dims:
    """Each string in lower case: its ASCII letters, or with `encoding` all of them."""
    return node.inputs[0].dims


@op(f"StringUpper(input: string, *, {_ENCODING}) -> output: string")
def upper_op(node: Node) -> Dims:
    """Each string in upper case: its ASCII letters, or with `encoding` all of them."""
    return node.inputs[0].dims


def _changes_case(case_op: Op, of_bytes: Any, of_text: Any) -> None:
    @case_op.kernel
    def _(x: np.ndarray, encoding: str) -> np.ndarray:
        return each((lambda data: encode(of_text(decode(data)))) if encoding else of_bytes, x)

    @case_op.samples
    def _(draw: Draw) -> Iterator[Sample]:
        yield Sample(WORDS)
        yield Sample(WORDS, encoding="utf-8")


_changes_case(lower_op, bytes.lower, str.lower)
_changes_case(upper_op, bytes.upper, str.upper)


@op("StringStrip(input: string) -> output: string")
def strip_op(node: Node) -> Dims:
    """Removes ASCII white space from both ends of each string."""
    return node.inputs[0].dims


@strip_op.kernel
def _(x: np.ndarray) -> np.ndarray:
    return each(bytes.strip, x)


@strip_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS)
    yield Sample(WORDS[:0])


@op(f"Substr(input: string, pos: T, len: T, *, {_UNIT}) -> output: string", types={"T": INDICES})
def substr_op(node: Node) -> Dims:
    """At most `len` units of each string from `pos` on; a negative `len` takes all the rest."""
    x, start, count = node.inputs
    return broadcast_dims(x.dims, merge_dims(start.dims, count.dims))


@substr_op.kernel
def _(x: np.ndarray, starts: np.ndarray, counts: np.ndarray, unit: str) -> np.ndarray:
    def cut(text: Any, start: int, count: int) -> Any:
        if abs(start) > len(text):
            raise ValueError(f"Position {start} is out of range for the string {text!r}.")
        return text[start:] if count < 0 else text[start:][:count]

    if unit == "BYTE":
        return each(cut, x, starts, counts)
    return each(encode, each(cut, each(decode, x), starts, counts))


@substr_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS, draw.array([-2, 0]), draw.array([5, 1]))
    yield Sample(WORDS[1], draw.array(2), draw.array(2), unit="UTF8_CHAR")
    yield Sample(WORDS, draw.array(1), draw.array(1), fails=True)


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The length of each string, in bytes or, with `unit="UTF8_CHAR"`, in characters."""
    return length_op(input, unit=unit, name=name)


def lower(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Each string in lower case: only its ASCII letters, unless `encoding="utf-8"`."""
    return lower_op(input, encoding=encoding, name=name)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Each string in upper case: only its ASCII letters, unless `encoding="utf-8"`."""
    return upper_op(input, encoding=encoding, name=name)


def strip(input: Any, name: str | None = None) -> Tensor:
    """Each string without the ASCII white space at its ends."""
    return strip_op(input, name=name)


def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """At most `len` units of each string, from `pos` on. A negative `pos` counts from the end."""
    return substr_op(input, pos, len, unit=unit, name=name)
