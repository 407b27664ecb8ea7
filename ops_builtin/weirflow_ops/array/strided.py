"""The ops behind `x[...]`: reading a strided slice, and writing into one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    NUMBERS,
    PLAIN,
    Dims,
    Draw,
    Node,
    PartialGradient,
    Sample,
    Tensor,
    Traits,
    broadcast_dims,
    constant_value,
    convert_together,
    float32,
    float64,
    format_dims,
    int32,
    merge_dims,
    op,
    ops,
    shape_of,
    sum_to_shape,
    zeros_like,
)
from weirflow_ops.array import _native
from weirflow_ops.array._building import (
    cast,
    lane_count,
    prepend,
    shape_as,
    with_leading_coordinates,
)
from weirflow_ops.array._keys import MASKS, keyed, masks_of, sliced_dims, static_key
from weirflow_ops.array._static import known_shape, zeros_array

_BOUNDS = "begin: Index, end: Index, strides: Index"
_MASKS = ", ".join(f"{name}: int = 0" for name in MASKS)
_TYPES = {"T": DATA, "Index": INDICES}


def _region(node: Node, dims: Dims) -> Dims:
    """The shape of the slice. Each op here has begin, end and strides after its first input."""
    return sliced_dims(dims, static_key(node.inputs[1:4], node.attrs))


def _check_value(node: Node, dims: Dims, may_broadcast: bool = False) -> Dims:
    """`dims`, once it is clear that the last input can fit the slice of a tensor that has them."""
    region, value = _region(node, dims), node.inputs[4].dims
    try:
        merge_dims(region, broadcast_dims(region, value) if may_broadcast else value)
    except ValueError:
        raise ValueError(
            f"A value of shape {format_dims(value)} does not fit a slice of "
            f"shape {format_dims(region)}."
        ) from None
    return dims


def _over_lanes(node: Node) -> tuple[list[Tensor], dict[str, int]]:
    """The bounds and masks with a `:` in front, for the lanes."""
    begin, end, strides = node.inputs[1:4]
    masks = {name: mask << 1 for name, mask in masks_of(node.attrs).items()}
    masks["begin_mask"] |= 1
    masks["end_mask"] |= 1
    return [prepend(0, begin), prepend(0, end), prepend(1, strides)], masks


def _slices(draw: Draw) -> Iterator[tuple[np.ndarray, list[Any], dict[str, Any], tuple[int, ...]]]:
    """A tensor, the bounds and masks of a slice, and the slice's shape."""
    yield draw(2, 4), [[0, 3], [2, 0], [1, -2]], {}, (2, 2)
    yield draw(3, 2), [[-1], [0], [1]], {"shrink_axis_mask": 1}, (2,)
    yield draw(2, 3), [[0, 1], [0, 0], [1, 1]], {"ellipsis_mask": 1, "shrink_axis_mask": 2}, (2,)
    yield draw(2, 3), [[1, 2], [0, 0], [1, 1]], {"shrink_axis_mask": 3}, ()
    yield (
        draw(4),
        [[0, 0], [0, 0], [1, -1]],
        {"new_axis_mask": 1, "begin_mask": 2, "end_mask": 2},
        (1, 4),
    )
    yield draw(4, 2), [[-9], [3], [1]], {}, (3, 2)
    yield draw(3), [[2], [1], [1]], {}, (0,)


def _bad_slices() -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """Bounds and masks that a vector of three elements refuses."""
    yield [[3], [4], [1]], {"shrink_axis_mask": 1}
    yield [[0], [1], [0]], {}
    yield [[0, 0], [1, 1], [1, 1]], {}
    yield [[0], [1, 1], [1]], {}
    yield [[0, 0], [0, 0], [1, 1]], {"ellipsis_mask": 3}


@op(
    f"StridedSlice(input: T, {_BOUNDS}, *, {_MASKS}) -> output: T",
    types=_TYPES,
    traits=Traits(rearranges=("input",)),
)
def strided_slice_op(node: Node) -> Dims:
    """NumPy's basic indexing. Bit i of each mask says what kind of entry the i-th is."""
    return _region(node, node.inputs[0].dims)


strided_slice_op.native(_native.strided_slice, types={"T": PLAIN})
strided_slice_op.kernel(keyed(lambda input, key: input[key]))


class _SliceGradient(PartialGradient):
    """Zero outside the slice that a node read."""

    def __init__(self, node: Node, dy: Tensor) -> None:
        self._whole, *self._bounds = node.inputs
        self._masks, self._dy = masks_of(node.attrs), dy

    def add_to(self, total: Tensor) -> Tensor:
        return strided_add_op(total, *self._bounds, self._dy, **self._masks)

    def to_dense(self) -> Tensor:
        shape = shape_as(self._whole, self._bounds[0].dtype)
        return strided_slice_grad_op(shape, *self._bounds, self._dy, **self._masks)


strided_slice_op.gradient(lambda node, dy: _SliceGradient(node, dy))


@strided_slice_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    if not any(batched[1:]):
        bounds, masks = _over_lanes(node)
        return strided_slice_op(node.inputs[0], *bounds, **masks)
    x, begin, _, strides = node.inputs
    steps = constant_value(strides) if batched[1] and not batched[3] else None
    if steps is None or not _only_indexes(node, steps):
        return NotImplemented
    lanes = int(batched[0])
    sizes = shape_as(x, begin.dtype)[lanes : lanes + steps.size]
    coordinates = ops.SelectV2(begin < 0, begin + sizes, begin)
    return ops.GatherNd(x, with_leading_coordinates(coordinates, lanes))


def _only_indexes(node: Node, steps: np.ndarray) -> bool:
    """Whether the slice is of the form `x[i, j]`."""
    masks = node.attrs
    if masks["ellipsis_mask"] or masks["new_axis_mask"] or (steps < 1).any():
        return False
    return masks["shrink_axis_mask"] == 2**steps.size - 1


@strided_slice_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(x, *bounds, **masks) for x, bounds, masks, _ in _slices(draw))
    yield from (Sample(draw(3), *bounds, **masks, fails=True) for bounds, masks in _bad_slices())


@op(
    f"StridedSliceGrad(shape: Index, {_BOUNDS}, dy: T, *, {_MASKS}) -> output: T",
    types=_TYPES,
    traits=Traits(rearranges=("dy",)),
)
def strided_slice_grad_op(node: Node) -> Dims:
    """Zeros of the given shape, with `dy` in a slice of them."""
    return _check_value(node, known_shape(node.inputs[0]))


strided_slice_grad_op.native(_native.strided_slice_grad, types={"T": PLAIN})


@strided_slice_grad_op.kernel
@keyed
def _(shape: np.ndarray, key: Any, value: np.ndarray) -> np.ndarray:
    whole = zeros_array(shape, value.dtype)
    whole[key] = value
    return whole


def _read(node: Node, x: Tensor) -> Tensor:
    return strided_slice_op(x, *node.inputs[1:4], **masks_of(node.attrs))


strided_slice_grad_op.gradient(lambda node, dy: (None, None, None, None, _read(node, dy)))


@strided_slice_grad_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    if any(batched[:4]):
        return NotImplemented
    bounds, masks = _over_lanes(node)
    shape = prepend(lane_count(node, batched), node.inputs[0])
    return strided_slice_grad_op(shape, *bounds, node.inputs[4], **masks)


@strided_slice_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for x, bounds, masks, dims in _slices(draw):
        yield Sample(list(x.shape), *bounds, draw(*dims), **masks)
    yield Sample([3], [0], [2], [1], draw(1), fails=True)
    yield Sample([3], [3], [4], [1], draw(), shrink_axis_mask=1, fails=True)


@op(
    f"TensorStridedSliceUpdate(input: T, {_BOUNDS}, value: T, *, {_MASKS}) -> output: T",
    types=_TYPES,
    traits=Traits(rearranges=("input", "value"), updates="input"),
)
def strided_update_op(node: Node) -> Dims:
    """The input with a slice replaced by `value`, which is broadcast to it."""
    return _check_value(node, node.inputs[0].dims, may_broadcast=True)


strided_update_op.native(_native.strided_update, types={"T": PLAIN})


@strided_update_op.kernel
@keyed
def _(input: np.ndarray, key: Any, value: np.ndarray) -> np.ndarray:
    whole = input.copy()
    whole[key] = value
    return whole


@strided_update_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    _, *bounds, value = node.inputs
    kept = strided_update_op(dy, *bounds, zeros_like(value), **masks_of(node.attrs))
    return kept, None, None, None, sum_to_shape(_read(node, dy), value)


@op(
    f"_TensorStridedSliceAdd(input: T, {_BOUNDS}, value: T, *, {_MASKS}) -> output: T",
    types={"T": NUMBERS, "Index": INDICES},
    traits=Traits(updates="input"),
)
def strided_add_op(node: Node) -> Dims:
    """Adds `value` to a slice of the input, in place where that is possible."""
    return _check_value(node, node.inputs[0].dims)


strided_add_op.native(_native.strided_add, types={"T": (float32, float64, *INDICES)})
strided_add_op.gradient(lambda node, dy: (dy, None, None, None, _read(node, dy)))


@strided_add_op.kernel
@keyed
def _(input: np.ndarray, key: Any, value: np.ndarray) -> np.ndarray:
    whole = input.copy()
    whole[key] += value
    return whole


@strided_add_op.composite
def _(node: Node) -> Tensor:
    x, *rest = node.inputs
    return x + strided_slice_grad_op(shape_as(x, rest[0].dtype), *rest, **masks_of(node.attrs))


@strided_add_op.samples
def _writes(draw: Draw) -> Iterator[Sample]:
    yield from (
        Sample(x, *bounds, draw(*dims), **masks) for x, bounds, masks, dims in _slices(draw)
    )
    for bounds, masks in _bad_slices():
        yield Sample(draw(3), *bounds, draw(), **masks, fails=True)
    yield Sample(draw(3), [0], [2], [1], draw(3), fails=True)


@strided_update_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from _writes(draw)
    for dims in (), (2,), (3, 1):
        yield Sample(draw(3, 4), [0, 1], [3, 4], [1, 2], draw(*dims))


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: None = None,
    name: str | None = None,
) -> Tensor:
    """What `input_[...]` does, with the index spelled as vectors and bit masks."""
    if var is not None:
        raise NotImplementedError("To assign to a slice, write `variable[...].assign(value)`.")
    if strides is None:
        begin, end = convert_together(begin, end, dtype_hint=int32)
        strides = cast(ops.Fill(shape_of(begin), 1), begin.dtype)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    attrs = dict(zip(MASKS, masks, strict=True))
    return strided_slice_op(input_, begin, end, strides, **attrs, name=name)
