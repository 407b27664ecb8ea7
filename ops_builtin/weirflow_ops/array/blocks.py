"""Moving blocks of an image into its channels or its batch, and back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    constant_value,
    convert_to_tensor,
    dims_of_rank,
    element_count,
    format_dims,
    int32,
    merge_dims,
    op,
    ops,
)
from weirflow_ops._sizes import narrowed
from weirflow_ops.array._building import cast, sizes_of
from weirflow_ops.array._static import Entries, known_entries, unknown_sizes, zeros_array

_MOVES = Traits(rearranges=("input",))
_DEPTH_ATTRS = 'block_size: int, data_format: {"NHWC", "NCHW"} = "NHWC"'


def _scaled(size: int | None, times: int | None, divisor: int | None = 1) -> int | None:
    if size is None or times is None or divisor is None:
        return None
    if size % divisor:
        raise ValueError(f"A size of {size} cannot be cut into blocks of {divisor}.")
    return size * times // divisor


def _block_size(node: Node) -> int:
    if (size := node.attrs["block_size"]) < 2:
        raise ValueError(f"`block_size` must be at least 2, not {size}.")
    return size


def _image(node: Node) -> Tensor:
    return ops.EnsureShape(node.inputs[0], shape=[None] * 4)


def _resized(node: Node, times: int, divisor: int) -> Dims:
    """The image's shape with its sides scaled by `times / divisor`, and its channels to match."""
    batch, *rest = dims_of_rank(node.inputs[0].dims, 4)
    is_last = node.attrs["data_format"] == "NHWC"
    channels = _scaled(rest.pop(2 if is_last else 0), divisor**2, times**2)
    sides = [_scaled(side, times, divisor) for side in rest]
    return (batch, *sides, channels) if is_last else (batch, channels, *sides)


def _regroup(x: Tensor, pieces: Any, order: Any, shape: Any) -> Tensor:
    return ops.Reshape(ops.Transpose(ops.Reshape(x, pieces), order), shape)


@op(f"SpaceToDepth(input: T, *, {_DEPTH_ATTRS}) -> output: T", types={"T": DATA}, traits=_MOVES)
def space_to_depth_op(node: Node) -> Dims:
    """Moves each square block of pixels into the channels of one."""
    return _resized(node, 1, _block_size(node))


@space_to_depth_op.composite
def _(node: Node) -> Tensor:
    x, k = _image(node), node.attrs["block_size"]
    if node.attrs["data_format"] == "NHWC":
        n, h, w, c = sizes_of(x)
        pieces = [n, h // k, k, w // k, k, c]
        return _regroup(x, pieces, [0, 1, 3, 2, 4, 5], [n, h // k, w // k, k * k * c])
    n, c, h, w = sizes_of(x)
    pieces = [n, c, h // k, k, w // k, k]
    return _regroup(x, pieces, [0, 3, 5, 1, 2, 4], [n, k * k * c, h // k, w // k])


@space_to_depth_op.reference
def _(input: np.ndarray, block_size: int, data_format: str) -> np.ndarray:
    k, is_last = block_size, data_format == "NHWC"
    rest = (slice(None),) * (1 if is_last else 2)
    phases = [input[(*rest, np.s_[i::k], np.s_[j::k])] for i, j in np.ndindex(k, k)]
    return np.concatenate(phases, 3 if is_last else 1)


@space_to_depth_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(1, 2, 4, 2), block_size=2)
    yield Sample(draw(1, 2, 4, 2), block_size=2, data_format="NCHW")
    yield Sample(draw(0, 2, 2, 1), block_size=2)
    yield from (Sample(draw(1, 2, 3, 1), block_size=size, fails=True) for size in (2, 0))


@op(f"DepthToSpace(input: T, *, {_DEPTH_ATTRS}) -> output: T", types={"T": DATA}, traits=_MOVES)
def depth_to_space_op(node: Node) -> Dims:
    """Spreads the channels of each pixel over a square block."""
    return _resized(node, _block_size(node), 1)


@depth_to_space_op.composite
def _(node: Node) -> Tensor:
    x, k = _image(node), node.attrs["block_size"]
    if node.attrs["data_format"] == "NHWC":
        n, h, w, c = sizes_of(x)
        return _regroup(
            x, [n, h, w, k, k, c // k**2], [0, 1, 3, 2, 4, 5], [n, h * k, w * k, c // k**2]
        )
    n, c, h, w = sizes_of(x)
    return _regroup(x, [n, k, k, c // k**2, h, w], [0, 3, 4, 1, 5, 2], [n, c // k**2, h * k, w * k])


@depth_to_space_op.reference
def _(input: np.ndarray, block_size: int, data_format: str) -> np.ndarray:
    k, x = block_size, input if data_format == "NHWC" else np.moveaxis(input, 1, 3)
    spread = np.empty((len(x), x.shape[1] * k, x.shape[2] * k, x.shape[3] // k**2), x.dtype)
    for (i, j), phase in zip(np.ndindex(k, k), np.split(x, k * k, 3), strict=True):
        spread[:, i::k, j::k] = phase
    return spread if data_format == "NHWC" else np.moveaxis(spread, 3, 1)


@depth_to_space_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(1, 1, 2, 8), block_size=2)
    yield Sample(draw(1, 8, 2, 1), block_size=2, data_format="NCHW")
    yield Sample(draw(1, 1, 1, 6), block_size=2, fails=True)


def _rebatched(x: Tensor, blocks: Entries | None, margins: Tensor, to_batch: bool) -> Dims:
    if blocks is None or x.dims is None:
        return unknown_sizes(x.dims)
    merge_dims(margins.dims, (len(blocks), 2))
    if len(x.dims) <= len(blocks) or any(block is not None and block < 1 for block in blocks):
        raise ValueError(f"Blocks of {list(blocks)} do not suit shape {format_dims(x.dims)}.")
    widths = constant_value(margins)
    if widths is not None and (widths < 0).any():
        raise ValueError(f"Margins cannot be negative, but they are {widths.tolist()}.")
    sides: list[int | None] = []
    for axis, block in enumerate(blocks):
        size = x.dims[1 + axis]
        if size is None or block is None or widths is None:
            sides.append(None)
        elif to_batch:
            sides.append(_scaled(size + int(widths[axis].sum()), 1, block))
        else:
            sides.append(size * block - int(widths[axis].sum()))
    count = element_count(blocks)
    batch = _scaled(x.dims[0], count) if to_batch else _scaled(x.dims[0], 1, count)
    return (batch, *sides, *x.dims[1 + len(blocks) :])


def _joined(*vectors: Any) -> Tensor:
    return ops.ConcatV2(list(vectors), 0)


def _interleaved(first: Tensor, second: Tensor) -> Tensor:
    return ops.Reshape(ops.Pack([first, second], axis=1), [-1])


def _for_every_axis(margins: Tensor, x: Tensor, count: Tensor) -> Tensor:
    return _joined([[0, 0]], cast(margins, int32), ops.Fill([ops.Rank(x) - count - 1, 2], 0))


def _to_batch(x: Tensor, blocks: Any, paddings: Tensor) -> Tensor:
    blocks = cast(convert_to_tensor(blocks), int32)
    count = ops.Size(blocks)
    x = ops.Pad(x, _for_every_axis(paddings, x, count))
    shape, end = ops.Shape(x), 2 * count + 1
    batch, sides, rest = shape[:1], shape[1 : count + 1] // blocks, shape[count + 1 :]
    pieces = _joined(batch, _interleaved(sides, blocks), rest)
    later = ops.Range(end, ops.Size(pieces), 1)
    order = _joined(ops.Range(2, end, 2), [0], ops.Range(1, end, 2), later)
    return _regroup(x, pieces, order, _joined(batch * ops.Prod(blocks, 0), sides, rest))


def _to_space(x: Tensor, blocks: Any, crops: Tensor) -> Tensor:
    blocks = cast(convert_to_tensor(blocks), int32)
    shape, count = ops.Shape(x), ops.Size(blocks)
    batch, sides, rest = shape[:1] // ops.Prod(blocks, 0), shape[1 : count + 1], shape[count + 1 :]
    pieces, axes = _joined(blocks, batch, sides, rest), ops.Range(0, count, 1)
    later = ops.Range(2 * count + 1, ops.Size(pieces), 1)
    order = _joined([count], _interleaved(axes + count + 1, axes), later)
    whole = _joined(batch, sides * blocks, rest)
    before, after = ops.Unpack(_for_every_axis(crops, x, count), num=2, axis=1)
    sizes = whole - before - after
    # Slice would take a size of -1 for "the rest"; BroadcastTo refuses it, and copies nothing.
    return ops.BroadcastTo(ops.Slice(_regroup(x, pieces, order, whole), before, sizes), sizes)


def _phases(blocks: np.ndarray) -> list[tuple[slice, ...]]:
    """For each place within a block, the key that picks it out of every block."""
    return [
        (
            slice(None),
            *[slice(start, None, step) for start, step in zip(place, blocks, strict=True)],
        )
        for place in np.ndindex(*blocks)
    ]


@op(
    "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> output: T",
    types={"T": DATA, "Tblock_shape": INDICES, "Tpaddings": INDICES},
    traits=_MOVES,
)
def space_to_batch_nd_op(node: Node) -> Dims:
    """Pads the axes after the first, and makes a batch entry of each place within a block."""
    x, blocks, paddings = node.inputs
    return _rebatched(x, known_entries(blocks, "block_shape"), paddings, to_batch=True)


space_to_batch_nd_op.composite(lambda node: _to_batch(*node.inputs))


@space_to_batch_nd_op.reference
def _space_to_batch(input: np.ndarray, block_shape: Any, paddings: np.ndarray) -> np.ndarray:
    widths = [[0, 0], *paddings] + [[0, 0]] * (input.ndim - len(paddings) - 1)
    padded = np.pad(input, widths, constant_values=zeros_array((), input.dtype))
    return np.concatenate([padded[key] for key in _phases(block_shape)])


@space_to_batch_nd_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, 2), [2], [[1, 0]])
    yield Sample(draw(1, 2, 4), [2, 3], [[0, 0], [1, 1]])
    yield Sample(draw(1, 3), [2], [[0, 0]], fails=True)
    yield Sample(draw(1, 3), [0], [[0, 0]], fails=True)


@op(
    "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> output: T",
    types={"T": DATA, "Tblock_shape": INDICES, "Tcrops": INDICES},
    traits=_MOVES,
)
def batch_to_space_nd_op(node: Node) -> Dims:
    """Undoes SpaceToBatchND."""
    x, blocks, crops = node.inputs
    return _rebatched(x, known_entries(blocks, "block_shape"), crops, to_batch=False)


batch_to_space_nd_op.composite(lambda node: _to_space(*node.inputs))


@batch_to_space_nd_op.reference
def _batch_to_space(input: np.ndarray, block_shape: Any, crops: np.ndarray) -> np.ndarray:
    parts = np.split(input, math.prod(block_shape))
    scale = [1, *block_shape] + [1] * (input.ndim - len(crops) - 1)
    whole = np.empty(np.multiply(parts[0].shape, scale), input.dtype)
    for key, part in zip(_phases(block_shape), parts, strict=True):
        whole[key] = part
    return whole[(slice(None), *[slice(before, -after or None) for before, after in crops])]


@batch_to_space_nd_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(4, 2, 2), [2], [[1, 0]])
    yield Sample(draw(6, 1, 2), [2, 3], [[0, 0], [1, 1]])
    yield Sample(draw(3, 2), [2], [[0, 0]], fails=True)
    yield Sample(draw(2, 1), [2], [[2, 1]], fails=True)


@op(
    "SpaceToBatch(input: T, paddings: Tpaddings, *, block_size: int) -> output: T",
    types={"T": DATA, "Tpaddings": INDICES},
    traits=_MOVES,
)
def space_to_batch_op(node: Node) -> Dims:
    """SpaceToBatchND for square blocks of an image."""
    return _rebatched(node.inputs[0], (_block_size(node),) * 2, node.inputs[1], to_batch=True)


space_to_batch_op.composite(
    lambda node: _to_batch(_image(node), [_block_size(node)] * 2, node.inputs[1])
)
space_to_batch_op.reference(lambda x, pads, block_size: _space_to_batch(x, [block_size] * 2, pads))
space_to_batch_op.samples(lambda draw: [Sample(draw(1, 3, 2, 2), [[0, 1], [0, 0]], block_size=2)])


@op(
    "BatchToSpace(input: T, crops: Tidx, *, block_size: int) -> output: T",
    types={"T": DATA, "Tidx": INDICES},
    traits=_MOVES,
)
def batch_to_space_op(node: Node) -> Dims:
    """BatchToSpaceND for square blocks of an image."""
    return _rebatched(node.inputs[0], (_block_size(node),) * 2, node.inputs[1], to_batch=False)


batch_to_space_op.composite(
    lambda node: _to_space(_image(node), [_block_size(node)] * 2, node.inputs[1])
)
batch_to_space_op.reference(lambda x, crop, block_size: _batch_to_space(x, [block_size] * 2, crop))
batch_to_space_op.samples(lambda draw: [Sample(draw(4, 2, 1, 2), [[0, 1], [0, 0]], block_size=2)])


def space_to_depth(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Moves each square block of pixels into the channels of one."""
    return space_to_depth_op(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Spreads the channels of each pixel over a square block."""
    return depth_to_space_op(input, block_size=block_size, data_format=data_format, name=name)


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pads the axes after the first, and makes a batch entry of each place within a block."""
    return space_to_batch_nd_op(input, block_shape, paddings, name=name)


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """Undoes `space_to_batch`. A single number stands for a square block."""
    if isinstance(block_shape, int):
        block_shape = [block_shape] * 2
    return batch_to_space_nd_op(input, block_shape, crops, name=name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings, at least `base_paddings`, that make blocks fit, and crops for the excess."""
    sizes, blocks = narrowed(input_shape), narrowed(block_shape)
    before = after = nothing = 0 * blocks
    if base_paddings is not None:
        before, after = ops.Unpack(convert_to_tensor(base_paddings, int32), num=2, axis=1)
    excess = -(sizes + before + after) % blocks
    paddings = ops.Pack([before, after + excess], axis=1, name=name)
    return paddings, ops.Pack([nothing, excess], axis=1)
