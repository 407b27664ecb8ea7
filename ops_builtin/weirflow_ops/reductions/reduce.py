"""Reductions along any axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    INDICES,
    NUMBERS,
    REALS,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    convert_to_tensor,
    float32,
    float64,
    int32,
    int64,
    is_known,
    op,
    ops,
    shape_of,
)
from weirflow_ops.reductions import _native
from weirflow_ops.reductions.axes import (
    NATIVE,
    all_axes,
    axis_mask,
    batch_along_axes,
    distinct_axes,
    known_axes,
    narrowed,
    reduced_dims,
    spreadable,
    widened,
)


def _reduction(name: str, summary: str, dtypes: Any = None) -> Op:
    """Define a reduction over these dtypes, or else over bools."""

    def shapes(node: Node) -> Dims:
        return reduced_dims(node)

    shapes.__doc__ = summary
    kind = "T" if dtypes else "bool"
    definition = op(
        f"{name}(input: {kind}, reduction_indices: Tidx, *, keep_dims: bool = False)"
        f" -> output: {kind}",
        types={"T": dtypes, "Tidx": INDICES} if dtypes else {"Tidx": INDICES},
        traits=Traits(total=True),
    )(shapes)
    definition.batching(batch_along_axes)
    definition.samples(_number_samples if dtypes else _bool_samples)
    return definition


def _number_samples(draw: Draw) -> Iterator[Sample]:
    for axes in (0, -1, [0, 2], [1, 2], [2, 1, 0], []):
        yield Sample(draw(2, 3, 2), axes)
    yield Sample(draw(2, 3, 2), np.array([0, -1], np.int64), keep_dims=True)
    yield Sample(draw(), [])
    yield Sample(draw(0, 2), 0, gradient=False)
    yield Sample(draw(0, 2), 1)
    for axis in (0, 1):
        yield Sample(draw(70, 37, low=0.9, high=1.1), axis, gradient=False)
    if draw.dtype.is_floating:
        yield Sample(draw.array([[1, np.nan, 3], [np.inf, 1, 2]]), 1, gradient=False)
    for wrong in (2, [0, -2], [[0]]):
        yield Sample(draw(2, 3), wrong, fails=True)


def _bool_samples(draw: Draw) -> Iterator[Sample]:
    for shape in ((2, 3, 2), (2, 0, 2), (3, 2, 200)):
        for axes in (0, -1, [0, 2], []):
            yield Sample(draw.random.random(shape) < 0.5, axes)
    yield Sample(np.True_, 0, fails=True)


def _along(x: np.ndarray, axes: np.ndarray, keep_dims: bool) -> dict[str, Any]:
    return {"axis": distinct_axes(axes.flat, x.ndim), "keepdims": keep_dims}


def _wide(x: np.ndarray) -> Any:
    """The dtype to add up in. Along most axes NumPy adds one by one, which drifts in float32."""
    return x.dtype if x.dtype.kind in "iu" else np.result_type(x.dtype, np.float64)


def _spread(node: Node, dy: Tensor) -> Tensor:
    x = node.inputs[0]
    dy = spreadable(node, dy)
    return dy if is_known(x.dims) and dy.dims == x.dims else ops.BroadcastTo(dy, shape_of(x))


sum_op = _reduction("Sum", "Adds up elements along some axes.", NUMBERS)
sum_op.native(_native.reduce_sum, types={"T": NATIVE})
sum_op.gradient(_spread)


@sum_op.kernel(widen=True)
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    return np.sum(x, dtype=_wide(x), **_along(x, axes, keep_dims)).astype(x.dtype)


mean_op = _reduction("Mean", "Averages along some axes. Integers round towards zero.", NUMBERS)
mean_op.native(_native.reduce_mean, types={"T": (float32, float64)})


@mean_op.kernel(widen=True)
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    along = _along(x, axes, keep_dims)
    count = math.prod(x.shape[axis] for axis in along["axis"])
    if x.dtype.kind not in "iu":
        with np.errstate(all="ignore"):
            return (np.sum(x, dtype=_wide(x), **along) / count).astype(x.dtype)
    total = np.sum(x, dtype=object if x.itemsize == 8 else np.int64, **along)
    count = max(count, 1)
    return np.asarray(total // count + ((total < 0) & (total % count != 0))).astype(x.dtype)


@mean_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    x, given = node.inputs
    wide = widened(dy)
    axes = known_axes(x, given)
    sizes = None if axes is None or x.dims is None else tuple(x.dims[axis] for axis in axes)
    count: Any
    if is_known(sizes):
        count = float(max(math.prod(sizes), 1))
    else:
        results = ops.Maximum(ops.Size(dy, out_type=int64), 1)
        count = ops.Cast(ops.Maximum(ops.Size(x, out_type=int64) // results, 1), DstT=wide.dtype)
    return _spread(node, narrowed(wide / count, dy))


prod_op = _reduction("Prod", "Multiplies elements along some axes.", NUMBERS)
prod_op.native(_native.reduce_prod, types={"T": NATIVE})


@prod_op.kernel(widen=True)
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    return np.prod(x, dtype=x.dtype, **_along(x, axes, keep_dims))


@prod_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    others = _product_of_others(*node.inputs)
    return spreadable(node, dy) * (ops.Conj(others) if dy.dtype.is_complex else others)


def _product_of_others(x: Tensor, given: Tensor) -> Tensor:
    """For each element, the product of those it is reduced with. Division would fail at zeros."""

    def along(lines: Tensor, axis: int) -> Tensor:
        before = ops.Cumprod(lines, axis, exclusive=True)
        return before * ops.Cumprod(lines, axis, exclusive=True, reverse=True)

    axes = known_axes(x, given)
    if axes is None:
        mask = axis_mask(x, given)
        order = ops.TopKV2(ops.Cast(mask, DstT=int32), ops.Rank(x))[1]  # Reduced axes first.
        moved, sizes = ops.Transpose(x, order), shape_of(x)
        matrix = [ops.Prod(ops.SelectV2(part, sizes, 1), 0) for part in (mask, ~mask)]
        others = ops.Reshape(along(ops.Reshape(moved, ops.Pack(matrix)), 0), shape_of(moved))
        return ops.Transpose(others, ops.InvertPermutation(order))
    if not axes:
        return ops.OnesLike(x)
    others = along(x, axes[0])
    for previous, axis in itertools.pairwise(axes):
        x = prod_op(x, previous, keep_dims=True)
        others = others * along(x, axis)
    return others


def _extreme_gradient(node: Node, dy: Tensor) -> Tensor:
    """Ties share the gradient equally."""
    x, axes = node.inputs
    wide = widened(dy)
    chosen = ops.Cast(ops.Equal(x, spreadable(node, node.outputs[0])), DstT=wide.dtype)
    return narrowed(chosen * (spreadable(node, wide) / sum_op(chosen, axes, keep_dims=True)), dy)


max_op = _reduction("Max", "The largest element along some axes; NaN if there is one.", REALS)
max_op.native(_native.reduce_max, types={"T": NATIVE})
max_op.gradient(_extreme_gradient)


@max_op.kernel(widen=True)
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.max(x, initial=lowest, **_along(x, axes, keep_dims))


min_op = _reduction("Min", "The smallest element along some axes; NaN if there is one.", REALS)
min_op.native(_native.reduce_min, types={"T": NATIVE})
min_op.gradient(_extreme_gradient)


@min_op.kernel(widen=True)
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    highest = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return np.min(x, initial=highest, **_along(x, axes, keep_dims))


all_op = _reduction("All", "Whether every element is true along some axes.")
all_op.native(_native.reduce_min)


@all_op.reference
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    return np.all(x, **_along(x, axes, keep_dims))


any_op = _reduction("Any", "Whether any element is true along some axes.")
any_op.native(_native.reduce_max)


@any_op.reference
def _(x: np.ndarray, axes: np.ndarray, *, keep_dims: bool) -> Any:
    return np.any(x, **_along(x, axes, keep_dims))


euclidean_norm_op = _reduction(
    "EuclideanNorm", "The square root of the sum of squared magnitudes along some axes.", NUMBERS
)


def root_of_squares(total: Tensor) -> Tensor:
    """The square root of a sum of squares. Its gradient at zero is zero, and not NaN."""
    return ops.Sqrt(ops.SelectV2(ops.Equal(total, 0), 0, total))


@euclidean_norm_op.composite
def _(node: Node) -> Tensor:
    x, axes = node.inputs
    dtype = x.dtype
    wide = float64 if dtype.is_integer else float32 if dtype.size == 2 else dtype
    if wide is not dtype:
        x = ops.Cast(x, DstT=wide)
    squares = x * ops.Conj(x) if dtype.is_complex else ops.Square(x)
    norm = root_of_squares(sum_op(squares, axes, keep_dims=node.attrs["keep_dims"]))
    return norm if wide is dtype else ops.Cast(norm, DstT=dtype)


def _reduce(reduction: Op, value: Any, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    if axis is None:
        value = convert_to_tensor(value)
        axis = all_axes(value)
        if not keepdims and type(axis) is not list:
            result = reduction(value, axis, name=name)
            result.set_shape(())
            return result
    elif type(axis) is range:
        axis = list(axis)
    if keepdims:
        return reduction(value, axis, keep_dims=True, name=name)
    return reduction(value, axis, name=name)


def reduce_sum(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The sum along `axis`: one axis, several, or None for all."""
    return _reduce(sum_op, input_tensor, axis, keepdims, name)


def reduce_mean(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean along `axis`. That of integers rounds towards zero."""
    return _reduce(mean_op, input_tensor, axis, keepdims, name)


def reduce_prod(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The product along `axis`."""
    return _reduce(prod_op, input_tensor, axis, keepdims, name)


def reduce_max(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The largest element along `axis`, or NaN where there is one."""
    return _reduce(max_op, input_tensor, axis, keepdims, name)


def reduce_min(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The smallest element along `axis`, or NaN where there is one."""
    return _reduce(min_op, input_tensor, axis, keepdims, name)


def reduce_all(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Whether every element along `axis` is true."""
    return _reduce(all_op, input_tensor, axis, keepdims, name)


def reduce_any(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Whether any element along `axis` is true."""
    return _reduce(any_op, input_tensor, axis, keepdims, name)


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of the sum of squared magnitudes along `axis`."""
    return _reduce(euclidean_norm_op, input_tensor, axis, keepdims, name)
