"""Repeating a tensor, or its elements."""

from __future__ import annotations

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
    constant_value,
    convert_to_tensor,
    element_count,
    format_dims,
    int32,
    normalize_axis,
    op,
    ops,
    shape_of,
    sum_to_shape,
)
from weirflow_ops._sizes import size_along
from weirflow_ops.array import _native
from weirflow_ops.array._building import (
    entries_of,
    lane_count,
    prepend,
    sizes_of,
    sum_into_sources,
)
from weirflow_ops.array._static import known_entries, known_int, known_shape, rank_of

_REPEATS = Traits(rearranges=("input",), total=True)


@op(
    "Tile(input: T, multiples: Tmultiples) -> output: T",
    types={"T": DATA, "Tmultiples": INDICES},
    traits=_REPEATS,
)
def tile_op(node: Node) -> Dims:
    """Repeats a tensor along each axis."""
    x = node.inputs[0]
    if (times := known_entries(node.inputs[1], "multiples", rank_of(x))) is None:
        return None
    if any(count is not None and count < 0 for count in times):
        raise ValueError(f"Cannot tile shape {format_dims(x.dims)} by {list(times)}.")
    pairs = zip(x.dims or (None,) * len(times), times, strict=True)
    return tuple([0 if 0 in pair else element_count(pair) for pair in pairs])


tile_op.native(_native.tile, types={"T": PLAIN})
tile_op.kernel(lambda input, multiples: np.tile(input, multiples.tolist()))


@tile_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    x, multiples = node.inputs
    if x.dims is None or multiples.dims != (len(x.dims),):
        return sum_into_sources(dy, shape_of(x), lambda places: tile_op(places, multiples))
    shape: list[Any] = []
    copies = []
    for count, size in zip(entries_of(multiples), sizes_of(x), strict=True):
        if isinstance(count, Tensor) or count != 1:
            copies.append(len(shape))
            shape.append(count)
        shape.append(size)
    return ops.Sum(ops.Reshape(dy, shape), copies) if copies else dy


@tile_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, multiples = node.inputs
    return NotImplemented if batched[1] else tile_op(x, prepend(1, multiples))


@tile_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 3), times) for times in ([2, 3], [1, 1], [0, 2], [3, 1]))
    yield Sample(draw(2, 1), [1, 9])
    yield Sample(draw(), np.zeros(0, np.int64))
    yield from (Sample(draw(2), times, fails=True) for times in ([-1], [1, 1], 2))


@op(
    "BroadcastTo(input: T, shape: Tidx) -> output: T",
    types={"T": DATA, "Tidx": INDICES},
    traits=_REPEATS,
)
def broadcast_to_op(node: Node) -> Dims:
    """Broadcasts a tensor to a shape."""
    dims, wanted = node.inputs[0].dims, known_shape(node.inputs[1])
    if dims is None or wanted is None:
        return wanted
    added = len(wanted) - len(dims)
    pairs = list(zip((1,) * added + dims, wanted, strict=False))
    if added < 0 or any(have not in (None, 1) and want not in (None, have) for have, want in pairs):
        raise ValueError(f"Cannot broadcast shape {format_dims(dims)} to {format_dims(wanted)}.")
    return tuple([want if have in (None, 1) else have for have, want in pairs])


broadcast_to_op.native(_native.broadcast_to, types={"T": PLAIN})
broadcast_to_op.kernel(lambda input, shape: np.broadcast_to(input, shape.ravel().tolist()).copy())
broadcast_to_op.gradient(lambda node, dy: sum_to_shape(dy, node.inputs[0]))


@broadcast_to_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, shape = node.inputs
    if batched[1] or x.dims is None or not shape.dims or shape.dims[0] is None:
        return NotImplemented
    lanes, added = lane_count(node, batched), shape.dims[0] + 1 - len(x.dims)
    aligned = ops.Reshape(x, [lanes, *[1] * added, *sizes_of(x)[1:]])
    return broadcast_to_op(aligned, prepend(lanes, shape))


@broadcast_to_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 1), shape) for shape in ([2, 2, 3], [2, 1], [1, 2, 0]))
    yield Sample(draw(), [3, 9])
    yield from (Sample(draw(2, 1), shape, fails=True) for shape in ([3, 1], [2], [2, -1], [1, 1]))


@op("_RepeatIndices(repeats: T, size: int32) -> indices: T", types={"T": INDICES})
def repeat_indices_op(node: Node) -> Dims:
    """Each index below `size`, as often as `repeats` says, for all or for each."""
    repeats, size = node.inputs[0], known_int(node.inputs[1], "size")
    count = element_count(repeats.dims)
    if len(repeats.dims or ()) > 1 or (size is not None and count not in (None, 1, size)):
        raise ValueError(
            f"`repeats` needs one count, or one for each of {size} slices, "
            f"but has shape {format_dims(repeats.dims)}."
        )
    counts = constant_value(repeats)
    if counts is not None and (counts < 0).any():
        raise ValueError(f"`repeats` cannot be negative, but holds {counts.min()}.")
    if counts is None or size is None:
        return (None,)
    return (sum(np.broadcast_to(counts, size).tolist()),)


repeat_indices_op.kernel(lambda repeats, size: np.arange(size, dtype=repeats.dtype).repeat(repeats))


@repeat_indices_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.array(counts), 3) for counts in ([2, 0, 1], [2], 0))
    yield from (Sample(draw.array(counts), 3, fails=True) for counts in ([1, 1], [1, -1, 1]))


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Repeats a tensor along each axis."""
    return tile_op(input, multiples, name=name)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Broadcasts a tensor to a shape."""
    return broadcast_to_op(input, shape, name=name)


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Repeats each slice along `axis`, or without one, each element of the flattened input."""
    x, repeats = convert_to_tensor(input), convert_to_tensor(repeats, dtype_hint=int32)
    if axis is None or x.dims == ():
        x, axis = ops.Reshape(x, [-1]), axis or 0
    if x.dims is not None:
        axis = normalize_axis(axis, len(x.dims))
    if x.dims is None or repeats.dims not in [(), (1,)]:
        indices = repeat_indices_op(repeats, size_along(x, axis))
        repeated = ops.GatherV2(x, indices, axis)
        # The reshape keeps the gradient dense, as it is for a single count.
        return ops.Reshape(repeated, shape_of(repeated), name=name)
    (count,) = entries_of(ops.Reshape(repeats, [1]))
    sizes = sizes_of(x)
    multiples = [1] * (axis + 1) + [count] + [1] * (len(sizes) - axis - 1)
    sizes[axis] *= count
    return ops.Reshape(tile_op(ops.ExpandDims(x, axis + 1), multiples), sizes, name=name)
