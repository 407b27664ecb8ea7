"""Margins around a tensor: constant, or mirrored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    NUMBERS,
    PLAIN,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    constant,
    constant_value,
    convert_to_tensor,
    dims_of_rank,
    format_dims,
    int32,
    op,
    ops,
    shape_of,
    sum_to_shape,
)
from weirflow_ops.array import _native
from weirflow_ops.array._building import cast, shape_as, sum_into_sources
from weirflow_ops.array._static import zeros_array

_TYPES = {"T": DATA, "Tpaddings": INDICES}
_MODE = 'mode: {"REFLECT", "SYMMETRIC"}'
_PADS = Traits(rearranges=("input",), total=True)


def _padded(x: Tensor, paddings: Tensor, mode: str = "CONSTANT", sign: int = 1) -> Dims:
    """The shape with the margins added or, where `sign` is -1, taken away."""
    rows, columns = dims_of_rank(paddings.dims, 2, "`paddings`")
    rank = rows if x.dims is None else len(x.dims)
    if rows not in (None, rank) or columns not in (None, 2):
        raise ValueError(
            f"`paddings` must have shape [{rank}, 2], but has shape {format_dims(paddings.dims)}."
        )
    if rank is None or (widths := constant_value(paddings)) is None:
        return None if rank is None else (None,) * rank
    dims = []
    for axis, (before, after) in enumerate(widths.tolist()):
        if min(before, after) < 0:
            raise ValueError(f"Cannot pad axis {axis} by {[before, after]}.")
        size = None if x.dims is None else x.dims[axis]
        dims.append(None if size is None else size + sign * (before + after))
        if size is not None and mode != "CONSTANT":
            room = min(size, size + sign * (before + after)) - (mode == "REFLECT")
            if max(before, after) > max(room, 0):
                raise ValueError(
                    f"Axis {axis} of shape {format_dims(x.dims)} is too short to mirror by "
                    f"{[before, after]}."
                )
    return tuple(dims)


def _pad_with(input: np.ndarray, paddings: np.ndarray, value: np.ndarray) -> np.ndarray:
    padded = np.empty(input.shape + paddings.sum(axis=1), input.dtype)
    padded[...] = value
    middle: Any = [slice(n, n + size) for n, size in zip(paddings[:, 0], input.shape, strict=True)]
    padded[(*middle, ...)] = input
    return padded


def _middle(node: Node, dy: Tensor) -> Tensor:
    x, paddings = node.inputs[:2]
    widths = constant_value(paddings)
    corner = paddings[:, 0] if widths is None else widths[:, 0]
    return ops.Slice(dy, corner, shape_as(x, paddings.dtype))


def _batch_padding(node: Node, batched: Sequence[bool]) -> Tensor:
    if any(batched[1:]):
        return NotImplemented
    x, paddings, *value = node.inputs
    if (widths := constant_value(paddings)) is None:
        paddings = ops.ConcatV2([[[0, 0]], paddings], 0)
    else:
        paddings = constant([[0, 0], *widths.tolist()], paddings.dtype)
    attrs = {"mode": node.attrs["mode"]} if "mode" in node.attrs else {}
    return getattr(ops, node.type)(x, paddings, *value, **attrs)


@op("Pad(input: T, paddings: Tpaddings) -> output: T", types=_TYPES, traits=_PADS)
def pad_op(node: Node) -> Dims:
    """Adds zeros before and after each axis."""
    return _padded(node.inputs[0], node.inputs[1])


pad_op.native(_native.pad, types={"T": PLAIN})
pad_op.kernel(lambda input, paddings: _pad_with(input, paddings, zeros_array((), input.dtype)))
pad_op.gradient(_middle)
pad_op.batching(_batch_padding)


@pad_op.samples
def _paddings(draw: Draw) -> Iterator[Sample]:
    for widths in [[1, 0], [0, 2]], [[0, 0], [0, 0]], [[2, 1], [1, 3]]:
        yield Sample(draw(2, 3), widths)
    yield Sample(draw(0, 2), [[1, 1], [1, 0]])
    yield Sample(draw(), np.zeros((0, 2), np.int64))
    for wrong in [[-1, 0]], [1, 1], [[1, 1], [1, 1]], [[1, 1, 1]]:
        yield Sample(draw(2), wrong, fails=True)


@op(
    "PadV2(input: T, paddings: Tpaddings, constant_values: T) -> output: T",
    types=_TYPES,
    traits=Traits(rearranges=("input", "constant_values"), total=True),
)
def pad_v2_op(node: Node) -> Dims:
    """Adds a constant before and after each axis."""
    dims_of_rank(node.inputs[2].dims, 0, "`constant_values`")
    return _padded(node.inputs[0], node.inputs[1])


pad_v2_op.native(_native.pad, types={"T": PLAIN})
pad_v2_op.kernel(_pad_with)
pad_v2_op.batching(_batch_padding)


@pad_v2_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, paddings, value = node.inputs
    if not node.needs(2):
        return (_middle(node, dy),)
    is_margin = pad_v2_op(ops.Fill(shape_of(x), False), paddings, True)
    return _middle(node, dy), None, sum_to_shape(ops.SelectV2(is_margin, dy, 0), value)


@pad_v2_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(*sample.inputs, draw(), fails=sample.fails) for sample in _paddings(draw))
    yield Sample(draw(2), [[1, 1]], draw(1), fails=True)


@op(
    f"MirrorPad(input: T, paddings: Tpaddings, *, {_MODE}) -> output: T", types=_TYPES, traits=_PADS
)
def mirror_pad_op(node: Node) -> Dims:
    """Adds mirror images: SYMMETRIC repeats the element at the edge, and REFLECT does not."""
    return _padded(node.inputs[0], node.inputs[1], node.attrs["mode"])


mirror_pad_op.native(_native.mirror_pad, types={"T": PLAIN})
mirror_pad_op.batching(_batch_padding)


@mirror_pad_op.kernel
def _(input: np.ndarray, paddings: np.ndarray, mode: Any) -> np.ndarray:
    return np.pad(input, paddings, mode.lower()) if input.ndim else input


def _fold_margins(node: Node, dy: Tensor, shape: Tensor) -> Tensor:
    paddings, mode = node.inputs[1], node.attrs["mode"]
    return sum_into_sources(dy, shape, lambda places: mirror_pad_op(places, paddings, mode=mode))


mirror_pad_op.gradient(lambda node, dy: _fold_margins(node, dy, shape_of(node.inputs[0])))


@mirror_pad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3), [[1, 0], [2, 1]], mode="REFLECT")
    yield Sample(draw(2, 3), [[1, 2], [3, 1]], mode="SYMMETRIC")
    yield Sample(draw(0, 2), [[0, 0], [1, 1]], mode="SYMMETRIC")
    yield Sample(draw(2), [[2, 0]], mode="REFLECT", fails=True)
    yield Sample(draw(2), [[0, 3]], mode="SYMMETRIC", fails=True)


@op(
    f"MirrorPadGrad(input: T, paddings: Tpaddings, *, {_MODE}) -> output: T",
    types={"T": NUMBERS, "Tpaddings": INDICES},
)
def mirror_pad_grad_op(node: Node) -> Dims:
    """Folds the margins back, and adds them to the elements that they mirror."""
    return _padded(node.inputs[0], node.inputs[1], node.attrs["mode"], sign=-1)


@mirror_pad_grad_op.composite
def _(node: Node) -> Tensor:
    dy, paddings = node.inputs
    return _fold_margins(node, dy, shape_of(dy) - cast(ops.Sum(paddings, 1), int32))


@mirror_pad_grad_op.reference
def _(input: np.ndarray, paddings: np.ndarray, mode: Any) -> np.ndarray:
    folded = np.zeros(input.shape - paddings.sum(axis=1), input.dtype)
    sources = np.pad(np.arange(folded.size).reshape(folded.shape), paddings, mode.lower())
    np.add.at(folded.reshape(-1), sources, input)
    return folded


@mirror_pad_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3, 6), [[1, 0], [2, 1]], mode="REFLECT")
    yield Sample(draw(5), [[2, 1]], mode="SYMMETRIC")
    yield Sample(draw(4), [[2, 0]], mode="REFLECT", fails=True)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Tensor:
    """Adds `paddings[i]` elements before and after axis i.

    The mode is CONSTANT, SYMMETRIC (a mirror image that repeats the edge) or REFLECT.
    """
    if mode.upper() in ("REFLECT", "SYMMETRIC"):
        return mirror_pad_op(tensor, paddings, mode=mode.upper(), name=name)
    if mode.upper() != "CONSTANT":
        raise ValueError(f"`mode` must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}.")
    if constant_values is None or (type(constant_values) is int and constant_values == 0):
        return pad_op(tensor, paddings, name=name)
    return pad_v2_op(convert_to_tensor(tensor), paddings, constant_values, name=name)
