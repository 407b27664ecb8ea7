"""Finds where a tensor's elements lay before it was reshaped, transposed and cut out."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.passes.facts import scaling_of, value_of
from weirflow.passes.rules.layout import is_permutation

_RESHAPES = ("Reshape", "Squeeze", "ExpandDims")
_CUTS = ("Unpack", "Split", "SplitV", "Slice", "StridedSlice", "GatherV2")
_LONGEST_CHAIN = 12


class View(NamedTuple):
    """Element [i, j, ...] is `scale` times element `offset + i * strides[0] + ...` of the
    flattened source."""

    source: SymbolicTensor
    offset: int
    strides: list[int]
    scale: float


def view_of(x: SymbolicTensor, dims: Sequence[int], scaled: bool = False) -> View:
    """`x`, broadcast to these dims, as a view of the earliest tensor that it is one of. If
    `scaled`, one step on the way may multiply by a constant.

    NumPy does the sums, on an array of bytes that is never filled."""
    chain = _chain_to(x, scaled)
    while True:
        source, *steps = chain
        whole = np.empty(cast(Any, source.dims), np.uint8)
        try:
            part = functools.reduce(_moved, _without_needless_reshapes(steps), whole)
        except (ValueError, IndexError, TypeError):  # It is no view, or it will fail when it runs.
            chain = steps
            continue
        part = np.broadcast_to(part, dims)
        strides = [step * (size > 1) for size, step in zip(dims, part.strides, strict=True)]
        scale = math.prod(scaling_of(y.op)[1] for y in steps)
        return View(source, part.ctypes.data - whole.ctypes.data, strides, scale)


def order_of(x: SymbolicTensor, scaled: bool = False) -> tuple[SymbolicTensor, list[int], float]:
    """The same for open sizes: the tensor of which `x` is a transpose, that order, and a scale."""
    order, scale = list(range(len(x.dims or ()))), 1.0
    while not (node := x.op).control_inputs:
        perm = value_of(node.inputs[1]) if node.type == "Transpose" else None
        if perm is not None and is_permutation(perm, node.inputs[0]):
            x, order = node.inputs[0], perm[order].tolist()
        elif scaled and (source := scaling_of(node)[0]) is not None:
            x, scale, scaled = source, scaling_of(node)[1], False
        else:
            break
    return x, order, scale


def _chain_to(x: SymbolicTensor, scaled: bool) -> list[SymbolicTensor]:
    """Tensors of which each is made from the one before."""
    chain = [x]
    while len(chain) < _LONGEST_CHAIN and not (node := chain[0].op).control_inputs:
        if scaled and (source := scaling_of(node)[0]) is not None:
            scaled = False
        elif (source := _moved_by(node)) is None:
            break
        chain.insert(0, source)
    return chain


def _moved_by(node: Operation) -> SymbolicTensor | None:
    if node.type not in ("Transpose", "BroadcastTo", *_RESHAPES, *_CUTS):
        return None
    x = node.inputs[node.type == "Split"]
    is_fixed = all(other is x or other.op.type == "Const" for other in node.inputs)
    is_sized = all(is_known(each.dims) for each in (x, *node.outputs))
    return x if is_fixed and is_sized else None


def _without_needless_reshapes(steps: list[SymbolicTensor]) -> list[SymbolicTensor]:
    """Only the last of several matters, and an earlier one may be no view."""
    moves = [y for y in steps if not y.op.definition.traits.elementwise]
    is_reshape = [y.op.type in _RESHAPES for y in moves] + [False]
    return [y for i, y in enumerate(moves) if not (is_reshape[i] and is_reshape[i + 1])]


def _moved(array: np.ndarray, y: Any) -> np.ndarray:
    """What the node that makes `y` makes of the array, without a copy."""
    node = y.op
    values: list[Any] = [value_of(x) for x in node.inputs]
    if node.type in _RESHAPES:
        result = array.reshape(y.dims)
    elif node.type == "Transpose":
        result = array.transpose(values[1])
    elif node.type == "BroadcastTo":
        result = np.broadcast_to(array, y.dims)
    elif node.type == "Unpack":
        result = np.moveaxis(array, node.attrs["axis"], 0)[y.value_index, ...]
    elif node.type == "GatherV2":
        if values[1].ndim or values[1] < 0 or node.attrs["batch_dims"]:
            raise ValueError
        result = np.moveaxis(array, values[2].item(), 0)[values[1].item(), ...]
    elif node.type == "Slice":
        result = array[tuple(map(slice, values[1], values[1] + y.dims))]
    elif node.type == "StridedSlice":
        result = array[_key(node, *values[1:])]
    else:
        axis = values[0 if node.type == "Split" else 2].item()
        ends = np.cumsum([part.dims[axis] for part in node.outputs])
        result = np.split(array, ends, axis)[y.value_index]
    is_view = result.shape == y.dims and np.may_share_memory(result, array)
    if not is_view or min(result.strides, default=0) < 0:
        raise ValueError
    return result


def _key(node: Operation, *bounds: np.ndarray) -> tuple[Any, ...]:
    """A StridedSlice's index, as NumPy spells it."""

    def entry(position: int, begin: int, end: int, stride: int) -> Any:
        def has(mask: str) -> bool:
            return node.attrs[f"{mask}_mask"] >> position & 1

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return begin
        return slice(None if has("begin") else begin, None if has("end") else end, stride)

    return tuple(entry(i, *bound) for i, bound in enumerate(zip(*bounds, strict=True)))
