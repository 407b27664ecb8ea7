"""The same elements, in the same order, under another shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    NUMBERS,
    PLAIN,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    Traits,
    constant_value,
    format_dims,
    is_known,
    merge_dims,
    normalize_axis,
    op,
    shape_of,
    uint8,
    uint16,
    uint64,
)
from weirflow_ops._sizes import past_lanes
from weirflow_ops.array import _native
from weirflow_ops.array._building import lane_count, prepend
from weirflow_ops.array._static import Entries, inserted, known_entries, known_int, unknown_sizes

newaxis = None


def _reshaped(dims: Dims, wanted: Entries) -> Dims:
    """`wanted`, with a -1 or a single unknown size worked out where `dims` allow it."""
    if wanted.count(-1) > 1 or any(size is not None and size < -1 for size in wanted):
        raise ValueError(
            f"Sizes cannot be negative, but for a single -1, and the shape is {list(wanted)}."
        )
    sizes = tuple([None if size == -1 else size for size in wanted])
    if not is_known(dims):
        return sizes
    count = math.prod(dims)
    given = math.prod(size for size in sizes if size is not None)
    has_room = None in sizes and given != 0  # An open size can make up any multiple.
    if not (count % given == 0 if has_room else count == given):
        raise ValueError(
            f"Cannot reshape a tensor of shape {list(dims)}, which has {count} elements, "
            f"to shape {list(wanted)}."
        )
    if sizes.count(None) != 1 or (given == 0 and None in wanted):
        return sizes
    if given == 0:  # Leaving out the zeros on both sides settles the -1.
        count, given = math.prod(filter(None, dims)), math.prod(filter(None, sizes))
    return tuple([count // given if size is None else size for size in sizes])


@op(
    "Reshape(tensor: T, shape: Tshape) -> output: T",
    types={"T": DATA, "Tshape": INDICES},
    traits=Traits(view=True, rearranges=("tensor",), total=True),
)
def reshape_op(node: Node) -> Dims:
    """The same elements under a new shape, in which one size may be -1 for "the rest"."""
    x, shape = node.inputs
    wanted = (known_int(shape),) if shape.dims == () else known_entries(shape, "shape")
    return None if wanted is None else _reshaped(x.dims, wanted)


reshape_op.native(_native.reshape, types={"T": PLAIN})


@reshape_op.kernel
def _(tensor: np.ndarray, shape: np.ndarray) -> np.ndarray:
    dims: Any = _reshaped(tensor.shape, tuple(shape.ravel().tolist()))
    return tensor.reshape(dims)


@reshape_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, shape = node.inputs
    if batched[1] or shape.dims == ():
        return NotImplemented
    return reshape_op(x, prepend(lane_count(node, batched), shape))


@reshape_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    pairs = [((2, 3), [3, -1]), ((1, 1), []), ((), [1, -1]), ((0, 4), [-1, 2]), ((0, 4), [0, -1])]
    yield from (Sample(draw(*dims), np.array(shape, np.int32)) for dims, shape in pairs)
    for shape in [5], [-1, 3], [-1, -1], [-2, -2], [0, -1], [[4]]:
        yield Sample(draw(4), shape, fails=True)


@op(
    "ExpandDims(input: T, axis: Tdim) -> output: T",
    types={"T": DATA, "Tdim": INDICES},
    traits=Traits(view=True, rearranges=("input",), total=True),
)
def expand_dims_op(node: Node) -> Dims:
    """Inserts an axis of size 1."""
    dims, axis = node.inputs[0].dims, known_int(node.inputs[1])
    if dims is None or axis is None:
        return unknown_sizes(dims, 1)
    return inserted(dims, normalize_axis(axis, len(dims) + 1), 1)


expand_dims_op.native(_native.expand_dims, types={"T": PLAIN})
expand_dims_op.kernel(lambda input, axis: np.expand_dims(input, axis.item()))


@expand_dims_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, axis = node.inputs
    return NotImplemented if batched[1] else expand_dims_op(x, past_lanes(axis))


@expand_dims_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 3), axis) for axis in (0, 1, -1, -3))
    yield Sample(draw(), 0)
    yield Sample(draw(0), [1])
    yield Sample(draw(2), 2, fails=True)
    yield Sample(draw(2), [0, 1], fails=True)


@op(
    "Squeeze(input: T, *, squeeze_dims: list[int] = ()) -> output: T",
    types={"T": DATA},
    traits=Traits(view=True, rearranges=("input",), total=True),
)
def squeeze_op(node: Node) -> Dims:
    """Removes the given axes, which must have size 1, or else every such axis."""
    dims, axes = node.inputs[0].dims, node.attrs["squeeze_dims"]
    if dims is None or not axes:
        return tuple([size for size in dims if size != 1]) if is_known(dims) else None
    axes = {normalize_axis(axis, len(dims)) for axis in axes}
    for axis in axes:
        if dims[axis] not in (1, None):
            raise ValueError(
                f"Cannot squeeze axis {axis} of shape {format_dims(dims)}: its size is not 1."
            )
    return tuple([size for axis, size in enumerate(dims) if axis not in axes])


squeeze_op.native(_native.squeeze, types={"T": PLAIN})


@squeeze_op.kernel
def _(input: np.ndarray, squeeze_dims: Sequence[int]) -> np.ndarray:
    return input.squeeze(tuple({axis % input.ndim for axis in squeeze_dims}) or None)


@squeeze_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    (x,), axes = node.inputs, node.attrs["squeeze_dims"]
    if not axes:
        if not is_known(lane := x.dims and x.dims[1:]):
            return NotImplemented
        axes = [axis for axis, size in enumerate(lane) if size == 1]
    return squeeze_op(x, squeeze_dims=[past_lanes(axis) for axis in axes]) if axes else x


@squeeze_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(1, 2, 1), squeeze_dims=axes) for axes in ([], [0], [-1, 0, 2]))
    yield Sample(draw())
    yield Sample(draw(0, 1))
    yield from (Sample(draw(1, 2), squeeze_dims=[axis], fails=True) for axis in (1, 2))


@reshape_op.gradient
@expand_dims_op.gradient
@squeeze_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return reshape_op(dy, shape_of(node.inputs[0]))


# It is no `view`: a pass might drop one whose static shapes agree, and the check with it.
@op(
    "EnsureShape(input: T, *, shape: shape) -> output: T",
    types={"T": DATA},
    traits=Traits(rearranges=("input",)),
)
def ensure_shape_op(node: Node) -> Dims:
    """Passes a tensor on if its shape is compatible with the given one, and fails otherwise."""
    return merge_dims(node.inputs[0].dims, node.attrs["shape"])


def _expected_rank(attrs: Mapping[str, Any]) -> dict[str, int]:
    return {"rank": -1 if attrs["shape"] is None else len(attrs["shape"])}


ensure_shape_op.native(_native.ensure_shape, types={"T": PLAIN}, configure=_expected_rank)
ensure_shape_op.kernel(lambda input: input)
ensure_shape_op.gradient(lambda node, dy: dy)


@ensure_shape_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    dims = node.attrs["shape"]
    return ensure_shape_op(node.inputs[0], shape=None if dims is None else (None, *dims))


@ensure_shape_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 3), shape=dims) for dims in ([2, 3], [None, 3], None))
    yield Sample(draw(), shape=[])
    yield from (Sample(draw(2, 3), shape=dims, fails=True) for dims in ([3, None], [2], []))


@op(
    "Bitcast(input: T, *, type: type) -> output: type",
    types={"T": NUMBERS, "type": NUMBERS},
    traits=Traits(total=True),
)
def bitcast_op(node: Node) -> Dims:
    """The same bytes as another dtype. A last axis makes up for a difference in size."""
    (x,), size = node.inputs, node.attrs["type"].size
    if x.dims is None or x.dtype.size == size:
        return x.dims
    if x.dtype.size > size:
        return (*x.dims, x.dtype.size // size)
    if x.dims == () or x.dims[-1] not in (None, size // x.dtype.size):
        raise ValueError(
            f"This bitcast needs a last axis of size {size // x.dtype.size}, "
            f"but the shape is {format_dims(x.dims)}."
        )
    return x.dims[:-1]


bitcast_op.native(_native.bitcast)
bitcast_op.no_gradient()


@bitcast_op.reference
def _(input: np.ndarray, type: DType) -> np.ndarray:
    if input.itemsize < type.size:
        return input.copy().view(type.as_numpy_dtype)[..., 0]
    parts = input[..., None].copy().view(type.as_numpy_dtype)
    return parts if input.itemsize > type.size else parts[..., 0]


@bitcast_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(*dims), type=uint8) for dims in [(), (2, 3), (0,)])
    yield Sample(draw(3, max(8 // draw.dtype.size, 1)), type=uint64)
    if draw.dtype.size == 1:
        yield Sample(draw(3), type=uint16, fails=True)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements under a new shape, in which one size may be -1 for "the rest"."""
    return reshape_op(tensor, shape, name=name)


def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """Inserts an axis of size 1."""
    return expand_dims_op(input, axis, name=name)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Removes the given axes, which must have size 1, or else every such axis."""
    if isinstance(axis, Tensor) and (axis := constant_value(axis)) is None:
        raise TypeError("The `axis` of squeeze must be known before the graph runs.")
    axes = [] if axis is None else [operator.index(item) for item in np.ravel(axis)]
    return squeeze_op(input, squeeze_dims=axes, name=name)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x`, with a static shape that says all that `shape` does. That is checked when it runs."""
    return ensure_shape_op(x, shape=shape, name=name)


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A last axis makes up for a difference in size."""
    return bitcast_op(input, type=type, name=name)
