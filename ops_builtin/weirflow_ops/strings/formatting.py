"""Whole tensors as text, in a template."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import DATA, Dims, Draw, Node, Sample, Tensor, convert_to_tensor, is_tensor, op

_ESCAPES = {bytes([byte]): b"\\%03o" % byte for byte in (*range(32), 127)}
_ESCAPES |= {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}


@op(
    """StringFormat(inputs: list[T], *, template: bytes = '%s', placeholder: bytes = '%s',
        summarize: int = 3) -> output: string"""
)
def format_op(node: Node) -> Dims:
    """Fills a template with tensors, showing `summarize` elements at each end of an axis."""
    if not node.attrs["placeholder"]:
        raise ValueError("The placeholder cannot be empty.")
    if (slots := node.attrs["template"].count(node.attrs["placeholder"])) != len(node.inputs):
        raise ValueError(
            f"The template has {slots} placeholders, but there are {len(node.inputs)} inputs."
        )
    for x in node.inputs:
        if x.dtype not in DATA:
            raise ValueError(f"A {x.dtype.name} tensor cannot be written as text.")
    return ()


def _real(value: Any) -> bytes:
    """In few digits if those read back as the same number, and otherwise in enough."""
    kind, few, enough = (np.float64, 15, 17) if value.dtype == np.float64 else (np.float32, 6, 9)
    short = b"%.*g" % (few, float(value))
    return short if kind(float(short)) == kind(value) else b"%.*g" % (enough, float(value))


def _element(value: Any) -> bytes:
    if isinstance(value, bytes):
        pieces = (value[i : i + 1] for i in range(len(value)))
        return b'"%s"' % b"".join(_ESCAPES.get(piece, piece) for piece in pieces)
    if value.dtype.kind == "c":
        return b"(%s,%s)" % (_real(value.real), _real(value.imag))
    return b"%d" % int(value) if value.dtype.kind in "biu" else _real(value)


def _summary(x: Any, shown: int, depth: int = 1) -> bytes:
    if not isinstance(x, np.ndarray):
        return _element(x)
    if not x.size:
        return b"[]"
    cut = 0 <= 2 * shown < len(x)
    rows = [*x[:shown], ..., *x[len(x) - shown :]] if cut else x
    gap = b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * depth
    return b"[%s]" % gap.join(
        b"..." if row is ... else _summary(row, shown, depth + 1) for row in rows
    )


@format_op.kernel
def _(inputs: list[np.ndarray], template: bytes, placeholder: bytes, summarize: int) -> np.ndarray:
    text, *rest = template.split(placeholder)
    for x, after in zip(inputs, rest, strict=True):
        text += _summary(x[()], summarize) + after
    return np.array(text, object)


format_op.no_gradient()


@format_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([draw(7, 2), draw(), draw(0)], template="%s, %s and %s")
    yield Sample([draw(2)], template="%s %s", fails=True)


def format(
    template: str | bytes,
    inputs: Any,
    placeholder: str | bytes = "{}",
    summarize: int = 3,
    name: str | None = None,
) -> Tensor:
    """The template, with one tensor, or each of a list, in place of each placeholder.

    `summarize` is how many elements to show at each end of an axis; -1 means all.
    """
    tensors = [convert_to_tensor(x) for x in ([inputs] if is_tensor(inputs) else inputs)]
    return format_op(
        tensors, template=template, placeholder=placeholder, summarize=summarize, name=name
    )
