"""Between indices and masks."""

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
    as_dtype,
    bool_,
    constant,
    constant_value,
    convert_to_tensor,
    convert_together,
    dims_of_rank,
    float32,
    int8,
    int32,
    int64,
    normalize_axis,
    op,
    ops,
    string,
    sum_to_shape,
    uint8,
)
from weirflow_ops._sizes import narrowed, past_lanes
from weirflow_ops.array import _native
from weirflow_ops.array._building import cast
from weirflow_ops.array._static import inserted, known_int, rank_of


@op(
    "OneHot(indices: TI, depth: int32, on_value: T, off_value: T, *, axis: int = -1) -> output: T",
    types={"T": DATA, "TI": (*INDICES, uint8, int8)},
    traits=Traits(rearranges=("on_value", "off_value"), total=True),
)
def one_hot_op(node: Node) -> Dims:
    """Along a new axis of size `depth`: `on_value` at each index, and `off_value` elsewhere."""
    for x, name in zip(node.inputs[1:], ("depth", "on_value", "off_value"), strict=True):
        dims_of_rank(x.dims, 0, f"`{name}`")
    dims, depth = node.inputs[0].dims, known_int(node.inputs[1])
    if depth is not None and depth < 0:
        raise ValueError(f"`depth` cannot be negative, but is {depth}.")
    if dims is None:
        return None
    return inserted(dims, normalize_axis(node.attrs["axis"], len(dims) + 1), depth)


one_hot_op.native(_native.one_hot, types={"T": PLAIN, "TI": INDICES})


@one_hot_op.kernel
def _(
    indices: np.ndarray, depth: np.ndarray, on_value: np.ndarray, off_value: np.ndarray, axis: int
) -> np.ndarray:
    is_hot = np.moveaxis(indices[..., None] == np.arange(depth.item()), -1, axis)
    return np.where(is_hot, on_value, off_value)


@one_hot_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    indices, depth, on_value, _ = node.inputs
    is_hot = one_hot_op(indices, depth, True, False, axis=node.attrs["axis"])
    parts = ops.SelectV2(is_hot, dy, 0), ops.SelectV2(is_hot, 0, dy)
    return None, None, *[sum_to_shape(part, on_value) for part in parts]


@one_hot_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    if any(batched[1:]):
        return NotImplemented
    return one_hot_op(*node.inputs, axis=past_lanes(node.attrs["axis"]))


@one_hot_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([2, -1, 0, 3], 3, draw(), draw())
    yield from (Sample([[0, 2], [1, 1]], 3, draw(), draw(), axis=axis) for axis in (0, 1))
    yield Sample(np.uint8(1), 2, draw(), draw())
    yield Sample([0], 0, draw(), draw())
    yield Sample([0], -1, draw(), draw(), fails=True)
    yield Sample([0], 2, draw(1), draw(), fails=True)
    yield Sample([0], 2, draw(), draw(), axis=2, fails=True)


@op("Where(condition: T) -> index: int64", types={"T": PLAIN})
def where_op(node: Node) -> Dims:
    """The coordinates of the elements that are true or not zero, one row for each."""
    return None, rank_of(node.inputs[0])


where_op.native(_native.where, types={"T": (bool_,)})
where_op.kernel(lambda condition: np.argwhere(condition != 0).astype(np.int64))
where_op.no_gradient()


@where_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for values in [[1, 0, 1], [0, 0, 1]], [[[0], [1]], [[1], [0]]], [0, 0], [], 1, 0:
        yield Sample(draw.array(values))


@op("UnravelIndex(indices: Tidx, dims: Tidx) -> output: Tidx", types={"Tidx": INDICES})
def unravel_index_op(node: Node) -> Dims:
    """The coordinates of flat indices into a shape, one row for each axis."""
    indices, shape = node.inputs
    (rank,) = dims_of_rank(shape.dims, 1, "`dims`")
    return None if indices.dims is None else (rank, *indices.dims)


@unravel_index_op.kernel
def _(indices: np.ndarray, dims: np.ndarray) -> np.ndarray:
    return np.array(np.unravel_index(indices, dims), dims.dtype).reshape(len(dims), *indices.shape)


@unravel_index_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.array(indices), [3, 2]) for indices in ([5, 0, 3], 4, []))
    yield from (Sample(draw.array(indices), [3, 2], fails=True) for indices in (6, [-1]))


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Along a new axis of size `depth`: `on_value` (1) at each index, `off_value` (0) elsewhere.

    An index out of range gives `off_value` throughout.
    """
    given = [value for value in (on_value, off_value) if value is not None]
    if dtype is None:
        dtype = convert_together(*given)[0].dtype if given else float32
    if (dtype := as_dtype(dtype)) is string and len(given) < 2:
        raise TypeError("For strings, one_hot needs both `on_value` and `off_value`.")
    on_value, off_value = (
        convert_to_tensor(dtype.as_numpy_dtype(default) if value is None else value, dtype)
        for value, default in ((on_value, 1), (off_value, 0))
    )
    if isinstance(depth, Tensor) and depth.dtype.is_integer:
        depth = narrowed(depth)
    axis = -1 if axis is None else axis
    return one_hot_op(indices, depth, on_value, off_value, axis=axis, name=name or "one_hot")


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where the condition holds and `y` elsewhere, all three broadcast together.

    Without `x` and `y`: the coordinates at which it holds, one row for each.
    """
    if (x is None) != (y is None):
        raise ValueError("where needs both `x` and `y`, or neither.")
    return where_op(condition, name=name) if x is None else ops.SelectV2(condition, x, y, name=name)


def boolean_mask(
    tensor: Any, mask: Any, axis: Any = None, name: str | None = "boolean_mask"
) -> Tensor:
    """The slices of `tensor` where the mask, which covers its axes from `axis` on, is true."""
    tensor, mask = convert_to_tensor(tensor), cast(convert_to_tensor(mask), bool_)
    if mask.dims == ():
        raise ValueError("The mask of boolean_mask cannot be a scalar.")
    if (first := constant_value(0 if axis is None else axis)) is None:
        raise TypeError("The `axis` of boolean_mask must be known before the graph runs.")
    skipped = normalize_axis(int(first), len(tensor.shape)) if first < 0 else int(first)
    return ops.Identity(tensor[(*[slice(None)] * skipped, mask)], name=name)


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = bool_, name: str | None = None
) -> Tensor:
    """Along a new last axis of size `maxlen`, the longest by default: true below each length."""
    lengths = convert_to_tensor(lengths, dtype_hint=int32)
    if maxlen is None:
        maxlen = ops.Maximum(ops.Max(ops.Reshape(lengths, [-1]), 0), 0)
    maxlen = convert_to_tensor(maxlen)
    places = ops.Range(constant(0, maxlen.dtype), maxlen, 1)
    if lengths.dtype is int64:  # A narrower dtype would wrap them round.
        places = cast(places, int64)
    limits = cast(ops.ExpandDims(lengths, -1), places.dtype)
    if (dtype := as_dtype(dtype)) is bool_:
        return ops.Less(places, limits, name=name)
    return ops.Cast(places < limits, DstT=dtype, name=name)


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates of flat indices into a shape, one row for each axis."""
    return unravel_index_op(indices, dims, name=name)
