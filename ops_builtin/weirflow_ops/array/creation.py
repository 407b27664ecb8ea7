"""Tensors made from a few numbers."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    FLOATS,
    INDICES,
    PLAIN,
    REALS,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    Traits,
    as_dtype,
    constant_value,
    convert_to_tensor,
    convert_together,
    dims_of_rank,
    float32,
    float64,
    int32,
    is_tensor,
    op,
    ops,
    shape_of,
    string,
    sum_to_shape,
)
from weirflow_ops._sizes import narrowed
from weirflow_ops.array import _native
from weirflow_ops.array._building import cast, count_of, lane_count, prepend
from weirflow_ops.array._static import known_int, known_shape


@op(
    "Fill(dims: index_type, value: T) -> output: T",
    types={"T": DATA, "index_type": INDICES},
    traits=Traits(rearranges=("value",), total=True),
)
def fill_op(node: Node) -> Dims:
    """A tensor of the given shape, with one value everywhere."""
    dims_of_rank(node.inputs[1].dims, 0, "`value`")
    return known_shape(node.inputs[0])


fill_op.native(_native.fill, types={"T": PLAIN})
fill_op.kernel(lambda dims, value: np.broadcast_to(value, dims.ravel().tolist()).copy())
fill_op.gradient(lambda node, dy: (None, sum_to_shape(dy, node.inputs[1])))


@fill_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    dims, value = node.inputs
    if batched[0] or dims.dims == ():
        return NotImplemented
    lanes = lane_count(node, batched)
    column = ops.Reshape(value, prepend(lanes, fill_op(shape_of(dims), 1)))
    return ops.BroadcastTo(column, prepend(lanes, dims))


@fill_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(np.array(dims, np.int32), draw()) for dims in ([2, 3], [], [0, 2], [37]))
    yield Sample([2, -1], draw(), fails=True)
    yield Sample([2], draw(2), fails=True)
    yield Sample([[2]], draw(), fails=True)


def _range_length(start: Any, limit: Any, delta: Any) -> int:
    """The arguments are NumPy scalars: the length is rounded as their dtype rounds."""
    if delta == 0:
        raise ValueError("The `delta` of a range cannot be zero.")
    if (start > limit) if delta > 0 else (start < limit):
        raise ValueError(f"A range from {start} cannot reach {limit} in steps of {delta}.")
    if np.issubdtype(start.dtype, np.integer):
        return -((int(start) - int(limit)) // int(delta))
    with np.errstate(all="ignore"):
        length = float((limit - start) / delta)
    if not math.isfinite(length):
        raise ValueError(f"The range from {start} to {limit} in steps of {delta} has no length.")
    return math.ceil(length)


@op(
    "Range(start: Tidx, limit: Tidx, delta: Tidx) -> output: Tidx",
    types={"Tidx": REALS},
    traits=Traits(total=True),
)
def range_op(node: Node) -> Dims:
    """The numbers from `start` up to, and without, `limit`, in steps of `delta`."""
    for x, name in zip(node.inputs, ("start", "limit", "delta"), strict=True):
        dims_of_rank(x.dims, 0, f"`{name}`")
    values = [value[()] for x in node.inputs if (value := constant_value(x)) is not None]
    return (_range_length(*values) if len(values) == 3 else None,)


range_op.native(_native.range, types={"Tidx": (*INDICES, float32, float64)})
range_op.no_gradient()


@range_op.kernel
def _(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    steps = np.arange(_range_length(start[()], limit[()], delta[()]))
    return start + steps.astype(start.dtype) * delta


@range_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    bounds: list[tuple[float, ...]] = [(0, 4, 1), (1, 8, 3), (3, 3, 1)]
    bounds += [] if draw.dtype.is_unsigned else [(5, -2, -3)]
    bounds += [(0, 1, 0.375)] if draw.dtype.is_floating else []
    yield from (Sample(*map(draw.array, three)) for three in bounds)
    for wrong in (0, 4, 0), (4, 0, 1), ([0], 4, 1):
        yield Sample(*map(draw.array, wrong), fails=True)


@op("LinSpace(start: T, stop: T, num: Tidx) -> output: T", types={"T": FLOATS, "Tidx": INDICES})
def lin_space_op(node: Node) -> Dims:
    """`num` evenly spaced numbers from `start` to `stop`."""
    for x, name in zip(node.inputs, ("start", "stop", "num"), strict=True):
        dims_of_rank(x.dims, 0, f"`{name}`")
    return (known_int(node.inputs[2]),)


lin_space_op.composite(lambda node: linspace(*node.inputs))
lin_space_op.reference(lambda start, stop, num: np.linspace(start, stop, num).astype(start.dtype))


@lin_space_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(), draw(), num) for num in (1, 2, 5))
    yield Sample(draw(), draw(), -1, fails=True)


def fill(dims: Any, value: Any, name: str | None = None, layout: None = None) -> Tensor:
    """A tensor of the given shape, with one value everywhere."""
    if layout is not None:
        raise NotImplementedError("weirflow has no DTensor layouts. Leave `layout` out.")
    return fill_op(dims, value, name=name)


def _zero(dtype: DType) -> Tensor:
    return convert_to_tensor("" if dtype is string else False if dtype.is_bool else 0, dtype)


def _one(dtype: DType) -> Tensor:
    if dtype is string:
        raise TypeError("There is no string that stands for one. Use fill.")
    return convert_to_tensor(True if dtype.is_bool else 1, dtype)


def zeros(shape: Any, dtype: Any = float32, name: str | None = None, layout: None = None) -> Tensor:
    """A tensor of zeros, or of False or empty strings."""
    return fill(shape, _zero(as_dtype(dtype)), name or "zeros", layout)


def ones(shape: Any, dtype: Any = float32, name: str | None = None, layout: None = None) -> Tensor:
    """A tensor of ones, or of True."""
    return fill(shape, _one(as_dtype(dtype)), name or "ones", layout)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range"
) -> Tensor:
    """The numbers from `start` up to, and without, `limit`; or from 0 up to `start`.

    Without `dtype`, it takes the widest among the arguments, floats before integers.
    """
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None:
        found = [_natural_dtype(bound) for bound in bounds]
        dtype = max(found, key=lambda dtype: (not dtype.is_integer, dtype.size))
    dtype = as_dtype(dtype)
    tensors = [
        convert_to_tensor(bound, dtype) if type(bound) in (int, float) else convert_to_tensor(bound)
        for bound in bounds
    ]
    return range_op(*[cast(tensor, dtype) for tensor in tensors], name=name)


def _natural_dtype(value: Any) -> DType:
    if type(value) is int and abs(value) < 2**31:
        return int32
    return (value if is_tensor(value) else convert_to_tensor(value)).dtype


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, along a new axis."""
    both_integers = isinstance(start, int) and isinstance(stop, int)
    first, last = convert_together(start, stop, dtype_hint=float64 if both_integers else None)
    if first.dtype.is_integer:
        first, last = cast(first, float64), cast(last, float64)
    if first.dims != () or last.dims != ():
        shape = ops.BroadcastArgs(shape_of(first), shape_of(last))
        first, last = ops.BroadcastTo(first, shape), ops.BroadcastTo(last, shape)
    rank = ops.Rank(first) if first.dims is None else len(first.dims)
    first, last = ops.ExpandDims(first, axis), ops.ExpandDims(last, axis)
    count = narrowed(num)
    later_axes = rank - axis if axis >= 0 else -1 - axis
    places = ops.Reshape(range_op(0, count, 1), prepend(-1, fill_op([later_axes], 1)))
    steps = ops.Maximum(count - 1, 1)
    values = first + (last - first) / cast(steps, first.dtype) * cast(places, first.dtype)
    return ops.SelectV2(ops.Equal(places, steps), last, values, name=name)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    rows = narrowed(num_rows)
    columns = rows if num_columns is None else narrowed(num_columns)
    if batch_shape is None:
        one, zero = _one(as_dtype(dtype)), _zero(as_dtype(dtype))
        return ops.OneHot(range_op(0, rows, 1), columns, one, zero, name=name or "eye")
    batch = narrowed(batch_shape)
    shape = ops.ConcatV2([batch, [rows, columns]], 0)
    return ops.BroadcastTo(eye(rows, columns, dtype=dtype), shape, name=name or "eye")


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Each vector, spread over the grid that all of them span.

    With `indexing="xy"` the first two axes change places, as x and y do in an image.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f'`indexing` must be "xy" or "ij", not {indexing!r}.')
    vectors = [convert_to_tensor(vector) for vector in args]
    axes = list(builtins.range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [count_of(vectors[i]) for i in axes]
    return [
        ops.BroadcastTo(ops.Reshape(x, [-1 if i == own else 1 for i in axes]), shape, name=name)
        for own, x in enumerate(vectors)
    ]
