"""Adding a vector along the axis of channels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from weirflow.extend import (
    NUMBERS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    dims_of_rank,
    format_dims,
    op,
    ops,
    shape_of,
)

_FORMAT = "data_format: {'NHWC', 'NCHW'} = 'NHWC'"


def _channel_axis(node: Node) -> int:
    dims = node.inputs[0].dims
    if dims is not None and len(dims) < 2:
        raise ValueError(f"The value needs at least 2 axes, but has shape {format_dims(dims)}.")
    return 1 if node.attrs.get("data_format") == "NCHW" else -1


def _biased_dims(node: Node) -> Dims:
    value, bias = node.inputs
    axis, (size,) = _channel_axis(node), dims_of_rank(bias.dims, 1, "The bias")
    if value.dims is None or size is None:
        return value.dims
    if value.dims[axis] not in (None, size):
        raise ValueError(
            f"The bias has {size} elements, but the value, of shape {format_dims(value.dims)}, "
            f"has {value.dims[axis]} channels."
        )
    dims = list(value.dims)
    dims[axis] = size
    return tuple(dims)


def _along_channels(vector: Tensor, value: Tensor, axis: int) -> Tensor:
    """The vector, shaped to broadcast along that axis of `value`."""
    if axis == -1:
        return vector
    if value.dims is None:
        return ops.Reshape(vector, ops.SelectV2(ops.Range(1, ops.Rank(value), 1) > 1, 1, -1))
    for later in range(1, len(value.dims) - 1):
        vector = ops.ExpandDims(vector, later)
    return vector


def _add_bias(node: Node) -> Tensor:
    """A plain sum, which fuses with its neighbours. Broadcasting must not hide a wrong size."""
    value, bias = node.inputs
    axis = _channel_axis(node)
    channels = None if value.dims is None else value.dims[axis]
    if channels is None:
        size = shape_of(value)[1:][0 if axis == 1 else -1]  # Fails for fewer than 2 axes.
        bias = ops.Reshape(ops.EnsureShape(bias, shape=[None]), ops.ExpandDims(size, 0))
    elif bias.dims != (channels,):
        bias = ops.EnsureShape(bias, shape=[channels])
    return ops.AddV2(value, _along_channels(bias, value, axis))


def _gradient(node: Node, dy: Tensor) -> tuple[Tensor, Tensor | None]:
    data_format = node.attrs.get("data_format", "NHWC")
    return dy, bias_add_grad_op(dy, data_format=data_format) if node.needs(1) else None


@op(f"BiasAdd(value: T, bias: T, *, {_FORMAT}) -> output: T", types={"T": NUMBERS})
def bias_add_op(node: Node) -> Dims:
    """Adds a vector along the last axis, or along axis 1 for NCHW."""
    return _biased_dims(node)


bias_add_op.composite(_add_bias)
bias_add_op.gradient(_gradient)


@bias_add_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from _samples(draw)
    yield Sample(draw(2, 3, 1, 2), draw(3), data_format="NCHW")
    yield Sample(draw(2, 3), draw(3), data_format="NCHW")


@op("BiasAddV1(value: T, bias: T) -> output: T", types={"T": NUMBERS})
def bias_add_v1_op(node: Node) -> Dims:
    """Adds a vector along the last axis."""
    return _biased_dims(node)


bias_add_v1_op.composite(_add_bias)
bias_add_v1_op.gradient(_gradient)


@bias_add_v1_op.samples
def _samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2, 3), draw(3))
    yield Sample(draw(0, 3), draw(3))
    yield Sample(draw(2, 3), draw(1), fails=True)
    yield Sample(draw(2, 1), draw(3), fails=True)
    yield Sample(draw(3), draw(3), fails=True)


@op(f"BiasAddGrad(out_backprop: T, *, {_FORMAT}) -> output: T", types={"T": NUMBERS})
def bias_add_grad_op(node: Node) -> Dims:
    """Sums over every axis but that of the channels."""
    axis, dims = _channel_axis(node), node.inputs[0].dims
    return (None if dims is None else dims[axis],)


@bias_add_grad_op.composite
def _(node: Node) -> Tensor:
    (dy,), axis = node.inputs, _channel_axis(node)
    if dy.dims is not None:
        rank = len(dy.dims)
        if axis == 1 and rank in (4, 5):  # As the convolutions around it have their images.
            dy, axis = ops.Transpose(dy, [0, *range(2, rank), 1]), -1
        return ops.Sum(dy, [other for other in range(rank) if other != axis % rank])
    others = ops.Range(0, ops.Rank(dy) - 1, 1)
    return ops.Sum(dy, ops.SelectV2(others > 0, others + 1, 0) if axis == 1 else others)


@bias_add_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2, 3))
    yield Sample(draw(2, 3, 1, 2), data_format="NCHW")
    yield Sample(draw(0, 3))


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Add a vector along the last axis, or along axis 1 for a `data_format` such as "NCHW"."""
    if data_format is None or (data_format.startswith("N") and data_format.endswith("C")):
        return bias_add_op(value, bias, name=name)
    if data_format.startswith("NC"):
        return bias_add_op(value, bias, data_format="NCHW", name=name)
    raise ValueError(f"data_format must be like 'NHWC' or 'NCHW', but is {data_format!r}.")
