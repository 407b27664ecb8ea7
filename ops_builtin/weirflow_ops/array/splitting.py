"""Cutting a tensor into several along one axis."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    PLAIN,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    convert_to_tensor,
    format_dims,
    normalize_axis,
    op,
    ops,
)
from weirflow_ops._sizes import narrowed, past_lanes
from weirflow_ops.array import _native
from weirflow_ops.array._static import Entries, known_entries, known_int, replaced, unknown_sizes

_SPLITS = Traits(rearranges=("value",), total=True)


@op(
    "Unpack(value: T, *, num: int, axis: int = 0) -> output: num * T",
    types={"T": DATA},
    traits=_SPLITS,
)
def unpack_op(node: Node) -> list[Dims]:
    """The `num` slices along one axis, without that axis."""
    dims, count = node.inputs[0].dims, node.attrs["num"]
    if dims is None:
        return [None] * count
    axis = normalize_axis(node.attrs["axis"], len(dims))
    if dims[axis] not in (None, count):
        raise ValueError(
            f"Cannot unstack axis {axis} of shape {format_dims(dims)} into {count} tensors."
        )
    return [replaced(dims, axis)] * count


unpack_op.native(_native.unpack, types={"T": PLAIN})
unpack_op.gradient(lambda node, *dys: ops.Pack(list(dys), axis=node.attrs["axis"]))


@unpack_op.kernel
def _(value: np.ndarray, num: int, axis: int) -> list[np.ndarray]:
    return [np.moveaxis(value, axis, 0)[i, ...] for i in range(num)]


@unpack_op.batching
def _(node: Node, batched: Sequence[bool]) -> list[Tensor]:
    return unpack_op(node.inputs[0], num=node.attrs["num"], axis=past_lanes(node.attrs["axis"]))


@unpack_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3), num=2)
    yield Sample(draw(2, 3, 2), num=3, axis=-2)
    yield Sample(draw(3), num=3)
    yield Sample(draw(0, 2), num=2, axis=1)
    yield Sample(draw(3), num=2, fails=True)
    yield Sample(draw(), num=1, fails=True)


def _part_count(node: Node) -> int:
    if (count := node.attrs["num_split"]) < 1:
        raise ValueError(f"Cannot split a tensor into {count} parts.")
    return count


@op(
    "Split(axis: int32, value: T, *, num_split: int) -> output: num_split * T",
    types={"T": DATA},
    traits=_SPLITS,
)
def split_op(node: Node) -> list[Dims]:
    """Cuts a tensor into equal parts along one axis."""
    axis, dims, count = known_int(node.inputs[0]), node.inputs[1].dims, _part_count(node)
    if dims is None or axis is None:
        return [unknown_sizes(dims)] * count
    axis = normalize_axis(axis, len(dims))
    if (size := dims[axis]) is not None and size % count:
        raise ValueError(
            f"Cannot split axis {axis} of shape {format_dims(dims)} into {count} equal parts."
        )
    return [replaced(dims, axis, None if size is None else size // count)] * count


split_op.native(_native.split, types={"T": PLAIN})
split_op.kernel(lambda axis, value, num_split: np.split(value, num_split, axis.item()))
split_op.gradient(lambda node, *dys: (None, ops.ConcatV2(list(dys), node.inputs[0])))


@split_op.batching
def _(node: Node, batched: Sequence[bool]) -> list[Tensor]:
    axis, x = node.inputs
    if batched[0]:
        return NotImplemented
    return split_op(past_lanes(axis), x, num_split=node.attrs["num_split"])


@split_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(axis, draw(2, 4), num_split=2) for axis in (0, -1))
    yield Sample(0, draw(3), num_split=1)
    yield Sample(0, draw(0, 2), num_split=3)
    yield Sample(0, draw(5), num_split=2, fails=True)
    yield Sample(1, draw(4), num_split=2, fails=True)


def _part_sizes(sizes: Entries, dims: Entries, axis: int) -> Entries:
    """The sizes, with a -1 worked out or else unknown."""
    given = [size for size in sizes if size is not None and size != -1]
    total, is_complete = dims[axis], len(given) == len(sizes)
    rest = None if total is None else total - sum(given)
    is_wrong = rest is not None and (rest != 0 if is_complete else rest < 0)
    if is_wrong or sizes.count(-1) > 1 or min(given, default=0) < 0:
        raise ValueError(
            f"Cannot split axis {axis} of shape {format_dims(dims)} "
            f"into parts of sizes {list(sizes)}."
        )
    return tuple([(None if None in sizes else rest) if size == -1 else size for size in sizes])


@op(
    "SplitV(value: T, size_splits: Tlen, axis: int32, *, num_split: int) -> output: num_split * T",
    types={"T": DATA, "Tlen": INDICES},
    traits=_SPLITS,
)
def split_v_op(node: Node) -> list[Dims]:
    """Cuts a tensor into parts of the given sizes, of which one may be -1 for "the rest"."""
    dims, axis, count = node.inputs[0].dims, known_int(node.inputs[2]), _part_count(node)
    sizes = known_entries(node.inputs[1], "size_splits", count)
    if dims is None or axis is None or sizes is None:
        return [unknown_sizes(dims)] * count
    axis = normalize_axis(axis, len(dims))
    return [replaced(dims, axis, size) for size in _part_sizes(sizes, dims, axis)]


split_v_op.native(_native.split_v, types={"T": PLAIN})
split_v_op.gradient(lambda node, *dys: ops.ConcatV2(list(dys), node.inputs[2]))


@split_v_op.kernel
def _(value: np.ndarray, size_splits: np.ndarray, axis: np.ndarray) -> list[np.ndarray]:
    sizes: Any = _part_sizes(tuple(size_splits.tolist()), value.shape, axis.item())
    return np.split(value, np.cumsum(sizes)[:-1], axis.item())


@split_v_op.batching
def _(node: Node, batched: Sequence[bool]) -> list[Tensor]:
    x, sizes, axis = node.inputs
    if any(batched[1:]):
        return NotImplemented
    return split_v_op(x, sizes, past_lanes(axis), num_split=node.attrs["num_split"])


@split_v_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(5), [1, -1, 0, 2], 0, num_split=4)
    yield Sample(draw(2, 4), [3, 1], -1, num_split=2)
    yield Sample(draw(0, 2), [-1], 1, num_split=1)
    for sizes in [1, 3], [4, -1], [-1, -1], [5, -2], [3]:
        yield Sample(draw(3), sizes, 0, num_split=2, fails=True)


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The slices along one axis, without that axis. `num` says how many, if the shape does not."""
    value = convert_to_tensor(value)
    if num is None and value.dims is not None:
        num = value.dims[normalize_axis(axis, len(value.dims))]
    if num is None:
        raise ValueError(
            f"Cannot tell how many tensors shape {format_dims(value.dims)} unstacks into. "
            "Pass `num`."
        )
    return unpack_op(value, num=num, axis=axis, name=name)


def split(
    value: Any,
    num_or_size_splits: Any,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cuts a tensor into a number of equal parts, or into parts of the listed sizes."""
    if isinstance(axis, Tensor) and axis.dtype in INDICES:
        axis = narrowed(axis)
    if isinstance(num_or_size_splits, int | numbers.Integral):
        return split_op(axis, value, num_split=num_or_size_splits, name=name)
    sizes = convert_to_tensor(num_or_size_splits)
    if sizes.dims == ():
        raise ValueError("The number of parts must be a Python integer, not a scalar tensor.")
    if num is None and (sizes.dims is None or (num := sizes.dims[0]) is None):
        raise ValueError("Cannot tell how many sizes there are. Pass `num`.")
    return split_v_op(value, sizes, axis, num_split=num, name=name)
