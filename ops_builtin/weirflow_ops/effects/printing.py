"""Printing when a graph runs, rather than when it is traced."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    Dims,
    Draw,
    IndexedSlices,
    Node,
    Sample,
    Tensor,
    Traits,
    control_dependencies,
    convert_to_tensor,
    dims_of_rank,
    is_tensor,
    op,
    ops,
    string,
)
from weirflow_ops.effects.callbacks import numpy_function

_LEVELS = {"log(info)": 20, "log(warning)": 30, "log(error)": 40}
_PLACEHOLDER = "\x1f{}\x1f"


@op(
    "PrintV2(input: string, *, output_stream: str = 'stderr', end: str = '\\n')",
    traits=Traits(stateful=True),
)
def print_op(node: Node) -> list[Dims]:
    """Writes a string to stdout, stderr, the log or a file."""
    dims_of_rank(node.inputs[0].dims, 0, "The text")
    stream = node.attrs["output_stream"]
    if stream not in ("stdout", "stderr", *_LEVELS) and not stream.startswith("file://"):
        raise ValueError(f"Cannot print to {stream!r}. Use stdout, stderr or 'file://PATH'.")
    return []


@print_op.kernel
def _(input: np.ndarray, output_stream: str, end: str) -> tuple[()]:
    text = input.item().decode(errors="backslashreplace")
    if output_stream in _LEVELS:
        import logging

        logging.getLogger("weirflow").log(_LEVELS[output_stream], "%s", text)
    elif output_stream.startswith("file://"):
        with open(output_stream.removeprefix("file://"), "a", encoding="utf-8") as file:
            file.write(text + end)
    elif (stream := getattr(sys, output_stream)) is not None:
        stream.write(text + end)
        stream.flush()
    return ()


@print_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample("text", output_stream=f"file://{os.devnull}")
    yield Sample(["text"], fails=True)
    yield Sample("text", output_stream="printer", fails=True)


@op(
    "Print(input: T, data: list[U], *, message: str = '', first_n: int = -1, summarize: int = 3)"
    " -> output: T",
    types={"T": DATA},
    traits=Traits(stateful=True),
)
def identity_print_op(node: Node) -> Dims:
    """The input, after printing `data` to stderr."""
    if node.attrs["first_n"] > 0:
        raise ValueError("The op Print does not support first_n. compat.v1.Print does.")
    return node.inputs[0].dims


@identity_print_op.composite
def _(node: Node) -> Tensor:
    x, *data = node.inputs
    return Print(x, data, *(node.attrs[name] for name in ("message", "first_n", "summarize")))


@identity_print_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return dy


@identity_print_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2), [draw(3)], first_n=0)


class _Slot:
    """Stands for a tensor in a structure, whose `repr` is then a template."""

    def __repr__(self) -> str:
        return _PLACEHOLDER


def _take_tensors(value: Any, found: list[Any]) -> Any:
    if isinstance(value, IndexedSlices):
        value = {name: getattr(value, name) for name in ("dense_shape", "indices", "values")}
    if is_tensor(value):
        found.append(convert_to_tensor(value))
        return _Slot()
    if isinstance(value, Mapping):
        return {key: _take_tensors(value[key], found) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        items = [_take_tensors(item, found) for item in value]
        if hasattr(value, "_fields"):
            return type(value)(*items)
        return items if isinstance(value, list) else tuple(items)
    return value


def _format(inputs: Any, sep: str, summarize: int) -> Tensor:
    """A string tensor on its own is printed bare, as Python prints a string."""
    tensors: list[Any] = []
    parts = [_take_tensors(value, tensors) for value in inputs]
    template = sep.join(part if isinstance(part, str) else repr(part) for part in parts)
    if not tensors:
        return convert_to_tensor(template)
    if template == _PLACEHOLDER and tensors[0].dtype is string and tensors[0].dims == ():
        return tensors[0]
    return ops.StringFormat(
        tensors, template=template, placeholder=_PLACEHOLDER, summarize=summarize
    )


def _stream_name(stream: Any) -> str:
    if isinstance(stream, str):
        return stream
    for name in ("stdout", "stderr"):
        if stream is getattr(sys, name) or stream is getattr(sys, f"__{name}__"):
            return name
    if (level := f"log({getattr(stream, '__name__', '')})") in _LEVELS:
        return level
    raise ValueError(
        f"Cannot print to {stream!r}. Use sys.stdout, sys.stderr, logging.info or 'file://PATH'."
    )


def print(
    *inputs: Any,
    output_stream: Any = "stderr",
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Any:
    """Print tensors, structures of them and Python values, each time that this runs.

    `summarize` is how many elements to show at each end of an axis; -1 means all.
    """
    text = _format(inputs, sep, 3 if summarize is None else summarize)
    return print_op(text, output_stream=_stream_name(output_stream), end=end, name=name)


def Print(
    input_: Any,
    data: Any,
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, which prints `data` to stderr when it is computed: only the `first_n` times."""
    parts = [message or "", *(convert_to_tensor(item) for item in data)]
    text = _format(parts, " ", 3 if summarize is None else summarize)
    calls = itertools.count()

    def write(line: bytes) -> None:
        if first_n is None or first_n < 0 or next(calls) < first_n:
            sys.stderr.write(line.decode(errors="backslashreplace").lstrip() + "\n")

    with control_dependencies([numpy_function(write, [text], [])]):
        return ops.Identity(input_, name=name)
