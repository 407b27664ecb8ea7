"""Sequences, which are Python lists, and optionals, which are a value or None."""

from __future__ import annotations

from typing import Any

import weirflow as wf
from weirflow.formats.onnx.interpreter import Subgraph
from weirflow.formats.onnx.static import Tensor, frozen, known_dims, known_int, rank
from weirflow.formats.onnx.table import operator


def _place(items: list[Tensor], position: Tensor, past_end: int = 0) -> int:
    index = known_int(position, "a position in a sequence")
    if not -len(items) <= index < len(items) + past_end:
        raise ValueError(f"position {index} is outside a sequence of {len(items)}.")
    return index + len(items) if index < 0 else index


@operator("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Tensor]:
    return []


@operator("SequenceConstruct")
def sequence_construct(*items: Tensor) -> list[Tensor]:
    return list(items)


@operator("SequenceLength")
def sequence_length(items: list[Tensor]) -> Tensor:
    return frozen(len(items), wf.int64)


@operator("SequenceAt")
def sequence_at(items: list[Tensor], position: Tensor) -> Tensor:
    return items[_place(items, position)]


@operator("SequenceInsert")
def sequence_insert(items: list[Tensor], item: Tensor, position: Tensor = None) -> list[Tensor]:
    index = len(items) if position is None else _place(items, position, past_end=1)
    return [*items[:index], item, *items[index:]]


@operator("SequenceErase")
def sequence_erase(items: list[Tensor], position: Tensor = None) -> list[Tensor]:
    index = _place(items, -1 if position is None else position)
    return items[:index] + items[index + 1 :]


@operator("SequenceMap")
def sequence_map(first: list[Tensor], *others: Any, body: Subgraph) -> tuple[list[Tensor], ...]:
    columns = [x if isinstance(x, list) else [x] * len(first) for x in (first, *others)]
    results = [body(*row) for row in zip(*columns, strict=True)]
    return tuple([[row[i] for row in results] for i in range(len(body.outputs))])


@operator("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is not None and rank(split):
        return wf.split(x, split, axis, num=known_dims(split)[0])
    (total,) = known_dims(x, [axis])
    if split is None and not keepdims:
        return wf.unstack(x, total, axis)
    each = 1 if split is None else known_int(split, "`split`")
    sizes = [min(each, total - start) for start in range(0, total, each)]
    return wf.split(x, sizes, axis) if total else []


@operator("ConcatFromSequence")
def concat_from_sequence(items: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return wf.stack(items, axis) if new_axis else wf.concat(items, axis)


@operator("Optional")
def optional(value: Any = None, *, type: Any = None) -> Any:
    return value


@operator("OptionalHasElement")
def optional_has_element(value: Any = None) -> Tensor:
    return frozen(value is not None)


@operator("OptionalGetElement")
def optional_get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("the optional is empty.")
    return value
