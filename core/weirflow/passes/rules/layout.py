"""Reshapes, transposes and slices that undo each other, or do nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import element_count, is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import cannot_fail
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Traits

_VIEW = Traits(view=True)
_X, _PERM = capture("x"), capture("perm", constant=True)


def reshaped(x: Tensor, dims: Any) -> Tensor:
    return x if x.dims == tuple(dims) else ops.Reshape(x, np.array(dims, np.int64))


def is_permutation(perm: np.ndarray, x: SymbolicTensor) -> bool:
    return x.dims is not None and sorted(perm.ravel().tolist()) == list(range(len(x.dims)))


@rewrite(match(_VIEW, _X), match("BroadcastTo Tile Pad PadV2 Slice", _X), phase="layout")
def drop_same_shape(node: Operation, x: SymbolicTensor) -> Tensor | None:
    """These ops change nothing if they leave the shape as it is."""
    (y,) = node.outputs
    return x if (y.dims, y.dtype) == (x.dims, x.dtype) and cannot_fail(node) else None


@rewrite(
    match("StridedSlice", _X, *[capture(name, constant=True) for name in ("_", "__", "strides")]),
    phase="layout",
)
def reshape_whole_slice(
    node: Operation, x: SymbolicTensor, strides: np.ndarray, **_: Any
) -> Tensor | None:
    """x[:, None] -> reshape(x)."""
    (y,) = node.outputs
    is_whole = is_known(x.dims) and element_count(x.dims) == element_count(y.dims)
    return reshaped(x, y.dims) if is_whole and (strides == 1).all() else None


@rewrite(match(_VIEW, match(_VIEW, _X, name="first")), phase="layout")
def merge_reshapes(node: Operation, first: Operation, x: SymbolicTensor) -> Tensor | None:
    """Only the last shape matters."""
    (y,) = node.outputs
    is_sure = y.dtype is x.dtype and cannot_fail(first) and cannot_fail(node)
    return reshaped(x, y.dims) if is_sure else None


@rewrite(
    match("Transpose", match("Transpose", _X, capture("first", constant=True)), _PERM),
    phase="layout",
)
def merge_transposes(x: SymbolicTensor, first: np.ndarray, perm: np.ndarray) -> Tensor | None:
    """Two permutations are one."""
    are_sound = is_permutation(first, x) and is_permutation(perm, x)
    return ops.Transpose(x, first[perm]) if are_sound else None


@rewrite(match("Transpose", _X, _PERM), phase="layout")
def drop_transpose(node: Operation, x: SymbolicTensor, perm: np.ndarray) -> Tensor | None:
    """To move only axes of size one is to reshape."""
    if x.dims is None or not is_permutation(perm, x):
        return None
    axes = perm.tolist()
    if axes == sorted(axes):
        return x
    long = [axis for axis in axes if x.dims[axis] != 1]
    return reshaped(x, node.outputs[0].dims) if is_known(x.dims) and long == sorted(long) else None


@rewrite(match("Sum Prod Mean Max Min All Any", _X, capture("axes", constant=True)), phase="layout")
def drop_empty_reduction(x: SymbolicTensor, axes: np.ndarray) -> Tensor | None:
    """A reduction over no axes."""
    return x if axes.shape == (0,) else None


@rewrite(match("ConcatV2 Split SplitV"), phase="layout")
def drop_single_part(node: Operation) -> Tensor | None:
    """To join one tensor, or to split one in one."""
    is_single = len(node.inputs) == 2 if node.type == "ConcatV2" else len(node.outputs) == 1
    return node.inputs[node.type == "Split"] if is_single and cannot_fail(node) else None


def _are_alike(tensors: Sequence[SymbolicTensor]) -> bool:
    """Of a Pack's inputs. Had their known shapes differed, it would have been refused."""
    return all(is_known(x.dims) for x in tensors)


@rewrite(match("Unpack", match("Pack", name="pack")), phase="layout")
def cancel_stacking(node: Operation, pack: Operation) -> list[SymbolicTensor] | None:
    """unstack(stack(values)) -> values."""
    is_inverse = node.attrs["axis"] == pack.attrs["axis"]
    return pack.inputs if is_inverse and _are_alike(pack.inputs) else None


@rewrite(
    match(
        "StridedSlice",
        match("Pack", name="pack"),
        *[capture(name, constant=True) for name in ("begin", "end", "strides")],
    ),
    phase="layout",
)
def index_stack(
    node: Operation, pack: Operation, begin: np.ndarray, end: np.ndarray, strides: np.ndarray
) -> Tensor | None:
    """stack(values)[i] -> values[i]."""
    others = [node.attrs[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis")]
    is_index = node.attrs["shrink_axis_mask"] == 1 and not any(others) and strides.tolist() == [1]
    if not (is_index and pack.attrs["axis"] == 0 and _are_alike(pack.inputs)):
        return None
    count = len(pack.inputs)
    is_within = begin.shape == end.shape == (1,) and -count <= begin[0] < count
    return pack.inputs[begin[0]] if is_within else None
