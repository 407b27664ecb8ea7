"""The largest elements, and sorting. NaN counts as larger than every number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    INDICES,
    REALS,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    constant_value,
    convert_to_tensor,
    format_dims,
    int16,
    int32,
    normalize_axis,
    op,
    ops,
    shape_of,
)
from weirflow_ops._sizes import known_count, size_along
from weirflow_ops.reductions import _native
from weirflow_ops.reductions.axes import NATIVE, as_int32, declared_attrs


@op(
    "TopKV2(input: T, k: Tk, *, sorted: bool = True, index_type: type = int32)"
    " -> values: T, indices: index_type",
    types={"T": REALS, "Tk": (*INDICES, int16), "index_type": (*INDICES, int16)},
)
def top_k_op(node: Node) -> list[Dims]:
    """The k largest elements along the last axis, largest first, and their positions."""
    x, k, dtype = node.inputs[0], known_count(node.inputs[1], "k"), node.attrs["index_type"]
    if x.dims is None:
        return [None, None]
    if not x.dims:
        raise ValueError("The input must have at least one axis, but is a scalar.")
    length = x.dims[-1]
    if length is not None and k is not None and k > length:
        raise ValueError(f"k is {k}, but the last axis has {length} elements.")
    if length is not None and length - 1 > dtype.max:
        raise ValueError(f"Positions in shape {format_dims(x.dims)} do not fit in {dtype.name}.")
    return [(*x.dims[:-1], k)] * 2


top_k_op.native(_native.top_k, types={"T": NATIVE, "Tk": INDICES, "index_type": INDICES})


@top_k_op.kernel(widen=True)
def _(x: np.ndarray, k: np.ndarray, *, index_type: DType) -> tuple[np.ndarray, np.ndarray]:
    # Reversing before and after a stable sort leaves ties in their order.
    order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., : int(k)]
    return np.take_along_axis(x, order, -1), order.astype(index_type.as_numpy_dtype)


@top_k_op.gradient
def _(node: Node, dy: Tensor, _: Any) -> Tensor:
    sizes = shape_of(node.inputs[0])
    rows, length = ops.Prod(sizes[:-1], 0), sizes[-1]
    starts = ops.Reshape(ops.Range(0, rows, 1) * length, ops.ConcatV2([sizes[:-1], [1]], 0))
    flat = ops.UnsortedSegmentSum(dy, starts + as_int32(node.outputs[1]), rows * length)
    return ops.Reshape(flat, sizes)


@top_k_op.batching
def _(node: Node, batched: Sequence[bool]) -> Any:
    return NotImplemented if batched[1] else top_k_op(*node.inputs, **declared_attrs(node))


@top_k_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for k in (0, 1, 3, 4):
        yield Sample(draw(2, 4), k)
    yield Sample(draw(0, 4), 2)
    for k in (10, 60, 1000):
        yield Sample(draw(2, 1000), np.int64(k), index_type="int64", gradient=False)
    if draw.dtype.is_floating:
        yield Sample(draw.array([1, np.nan, -0.0, 0, np.inf, np.nan, 1]), 7, gradient=False)
    yield Sample(draw(2), 3, fails=True)
    yield Sample(draw(2), -1, fails=True)
    yield Sample(draw(), 0, fails=True)


def top_k(
    input: Any, k: Any = 1, sorted: bool = True, index_type: Any = int32, name: str | None = None
) -> Any:
    """The `values` and `indices` of the k largest elements along the last axis, largest first.

    Of equal elements, the earlier comes first.
    """
    return top_k_op(input, k, sorted=sorted, index_type=index_type, name=name)


def _sort(values: Any, axis: Any, direction: str, positions: bool, name: str | None) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be 'ASCENDING' or 'DESCENDING', but is {direction!r}.")
    x, known = convert_to_tensor(values), constant_value(axis)
    if known is None or known.size != 1:
        raise ValueError("The axis to sort along must be one number, known without running.")
    dims, axis, order = x.dims, int(known.item()), None
    if axis != -1 or dims == ():
        if dims is None:
            raise ValueError("The rank must be known to sort along an axis other than -1.")
        axis, last = normalize_axis(axis, len(dims)), len(dims) - 1
        if axis != last:
            order = [*range(axis), last, *range(axis + 1, last), axis]
            x = ops.Transpose(x, order)
    length = size_along(x, -1)
    if direction == "DESCENDING":
        result = top_k_op(x, length)[positions]
    else:
        # Descending from the far end, read backwards, keeps ties in order and NaNs last.
        found = top_k_op(ops.ReverseV2(x, [-1]), length)[positions]
        result = ops.ReverseV2(length - 1 - found if positions else found, [-1])
    result = (
        ops.Identity(result, name=name)
        if order is None
        else ops.Transpose(result, order, name=name)
    )
    result.set_shape(dims)
    return result


def sort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """The values in order along `axis`. NaN counts as the largest."""
    return _sort(values, axis, direction, False, name)


def argsort(
    values: Any,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The int32 positions that `sort` the values. Ties keep their order, `stable` or not."""
    return _sort(values, axis, direction, True, name)
