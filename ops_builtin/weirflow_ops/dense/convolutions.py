"""Convolution ops. They come in threes, each of which is a gradient of the other two."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    INDICES,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    constant,
    constant_value,
    dims_of_rank,
    format_dims,
    int32,
    merge_dims,
    op,
    ops,
    shape_of,
    shape_value,
)
from weirflow_ops.dense import _native
from weirflow_ops.dense.products import ACTIVATION, NATIVE, activate
from weirflow_ops.dense.sizes import reshape, sizes_of
from weirflow_ops.dense.windows import Window, channels_first, channels_last, has_channels_last

Attrs = Mapping[str, Any]

_TYPES = {"T": (*FLOATS, int32)}
_PLANAR = """
    strides: list[int], padding: {'SAME', 'VALID', 'EXPLICIT'}, explicit_paddings: list[int] = [],
    data_format: {'NHWC', 'NCHW'} = 'NHWC', dilations: list[int] = [1, 1, 1, 1]"""
_CONV2D = f"{_PLANAR}, use_cudnn_on_gpu: bool = True"
_CONV3D = """
    strides: list[int], padding: {'SAME', 'VALID'}, data_format: {'NDHWC', 'NCDHW'} = 'NDHWC',
    dilations: list[int] = [1, 1, 1, 1, 1]"""
_GEOMETRY = "strides", "padding", "explicit_paddings", "data_format", "dilations"


def _geometry(node: Node) -> dict[str, Any]:
    return {name: node.attrs[name] for name in _GEOMETRY if name in node.attrs}


# ---- Shapes ----


def _window(node: Node) -> Window:
    return Window(node.attrs, node.type.startswith("Depthwise"))


def _output_dims(node: Node) -> Dims:
    return _window(node).output_dims(node.inputs[0].dims, node.inputs[1].dims)


def _check_out_backprop(node: Node, input: Dims, filter: Dims) -> None:
    expected, given = _window(node).output_dims(input, filter), node.inputs[2].dims
    try:
        merge_dims(expected, given)
    except ValueError:
        raise ValueError(
            "With these sizes, strides and padding the convolution gives shape "
            f"{format_dims(expected)}, but `out_backprop` has shape {format_dims(given)}."
        ) from None


def _input_dims(node: Node) -> Dims:
    sizes, filter, dy = node.inputs
    rank, dims = len(node.attrs["data_format"]), shape_value(sizes)
    if dims is not None and len(dims) == 2 and rank == 4:  # Only the height and the width.
        depth = dims_of_rank(filter.dims, 4, "The filter")[2]
        dims = (dims_of_rank(dy.dims, 4, "`out_backprop`")[0], *dims, depth)
        dims = dims if has_channels_last(node.attrs) else channels_first(dims)
    _check_out_backprop(node, dims, filter.dims)
    return merge_dims(dims, (dy.dims[0] if dy.dims else None, *[None] * (rank - 1)))


def _filter_dims(node: Node) -> Dims:
    dims = shape_value(node.inputs[1])
    _check_out_backprop(node, node.inputs[0].dims, dims)
    return dims_of_rank(dims, len(node.attrs["data_format"]), "The filter")


# ---- The ops ----


@op(
    f"Conv2D(input: T, filter: T, *, {_CONV2D}) -> output: T",
    types=_TYPES,
    traits=Traits(total=True),
)
def conv2d_op(node: Node) -> Dims:
    """Correlates images with a filter, in groups if the filter has fewer channels than they."""
    return _output_dims(node)


@op(
    f"Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T, *, {_CONV2D})"
    "-> output: T",
    types=_TYPES,
)
def conv2d_input_op(node: Node) -> Dims:
    """The gradient of Conv2D's input, also called a transposed convolution."""
    return _input_dims(node)


@op(
    f"Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T, *, {_CONV2D})"
    "-> output: T",
    types=_TYPES,
)
def conv2d_filter_op(node: Node) -> Dims:
    """The gradient of Conv2D's filter."""
    return _filter_dims(node)


@op(
    f"DepthwiseConv2dNative(input: T, filter: T, *, {_PLANAR}) -> output: T",
    types={"T": FLOATS},
    traits=Traits(total=True),
)
def depthwise_op(node: Node) -> Dims:
    """Correlates each channel of some images with filters of its own."""
    return _output_dims(node)


@op(
    "DepthwiseConv2dNativeBackpropInput("
    f"input_sizes: int32, filter: T, out_backprop: T, *, {_PLANAR}) -> output: T",
    types={"T": FLOATS},
)
def depthwise_input_op(node: Node) -> Dims:
    """The gradient of DepthwiseConv2dNative's input."""
    return _input_dims(node)


@op(
    "DepthwiseConv2dNativeBackpropFilter("
    f"input: T, filter_sizes: int32, out_backprop: T, *, {_PLANAR}) -> output: T",
    types={"T": FLOATS},
)
def depthwise_filter_op(node: Node) -> Dims:
    """The gradient of DepthwiseConv2dNative's filter."""
    return _filter_dims(node)


@op(
    f"Conv3D(input: T, filter: T, *, {_CONV3D}) -> output: T",
    types={"T": FLOATS},
    traits=Traits(total=True),
)
def conv3d_op(node: Node) -> Dims:
    """Correlates volumes with a filter."""
    return _output_dims(node)


@op(
    f"Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T, *, {_CONV3D})"
    "-> output: T",
    types={"T": FLOATS, "Tshape": INDICES},
)
def conv3d_input_op(node: Node) -> Dims:
    """The gradient of Conv3D's input, also called a transposed convolution."""
    return _input_dims(node)


@op(
    f"Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T, *, {_CONV3D})"
    "-> output: T",
    types={"T": FLOATS},
)
def conv3d_filter_op(node: Node) -> Dims:
    """The gradient of Conv3D's filter."""
    return _filter_dims(node)


# ---- Kernels ----


def _add_native(definition: Op, capsule: object, is_depthwise: bool = False) -> None:
    def configure(attrs: Attrs) -> Attrs:
        return {"spatial": len(attrs["data_format"]) - 2, "depthwise": is_depthwise}

    definition.native(capsule, types=NATIVE, when=has_channels_last, configure=configure)


def _add_kernels(forward: Op, of_input: Op, of_filter: Op, is_depthwise: bool) -> None:
    _add_native(forward, _native.convolve, is_depthwise)
    _add_native(of_input, _native.input_gradient, is_depthwise)
    _add_native(of_filter, _native.filter_gradient, is_depthwise)

    @forward.kernel(when=has_channels_last, widen=True)
    def _(input: np.ndarray, filter: np.ndarray, **attrs: Any) -> np.ndarray:
        return Window(attrs, is_depthwise).convolve(input, filter)

    @of_input.kernel(when=has_channels_last, widen=True)
    def _(sizes: np.ndarray, filter: np.ndarray, dy: np.ndarray, **attrs: Any) -> np.ndarray:
        shape = [len(dy), *sizes, filter.shape[2]] if len(sizes) == 2 else sizes.tolist()
        return Window(attrs, is_depthwise).input_gradient(shape, filter, dy)

    @of_filter.kernel(when=has_channels_last, widen=True)
    def _(input: np.ndarray, sizes: np.ndarray, dy: np.ndarray, **attrs: Any) -> np.ndarray:
        return Window(attrs, is_depthwise).filter_gradient(input, sizes.tolist(), dy)


def _by_transposes(node: Node) -> Tensor:
    """An op whose channels come first, by the same op with channels last."""
    attrs, inputs = _geometry(node), list(node.inputs)
    definition, axes = getattr(ops, node.type), range(len(attrs["data_format"]))
    if has_channels_last(attrs):
        return definition(*inputs, **attrs)
    for key in "strides", "dilations":
        attrs[key] = channels_last(attrs[key])
    if paddings := attrs.get("explicit_paddings"):
        attrs["explicit_paddings"] = (*paddings[:2], *paddings[4:], *paddings[2:4])
    attrs["data_format"] = "".join(channels_last(attrs["data_format"]))
    order = list(channels_last(axes))
    if "BackpropInput" not in node.type:
        inputs[0] = ops.Transpose(inputs[0], order)
    elif inputs[0].dims != (2,):
        known = constant_value(inputs[0])
        inputs[0] = ops.GatherV2(inputs[0], order, 0) if known is None else constant(known[order])
    if "Backprop" in node.type:
        inputs[2] = ops.Transpose(inputs[2], order)
    result = definition(*inputs, **attrs)
    if "BackpropFilter" in node.type:
        return result
    return ops.Transpose(result, list(channels_first(axes)))


# ---- Derivatives and batching ----


def _add_gradients(forward: Op, of_input: Op, of_filter: Op) -> None:
    @forward.gradient
    def _(node: Node, dy: Tensor) -> list[Tensor | None]:
        (x, w), attrs = node.inputs, _geometry(node)
        return [
            of_input(shape_of(x), w, dy, **attrs) if node.needs(0) else None,
            of_filter(x, shape_of(w), dy, **attrs) if node.needs(1) else None,
        ]

    @of_input.gradient
    def _(node: Node, dx: Tensor) -> list[Tensor | None]:
        (_, w, y), attrs = node.inputs, _geometry(node)
        return [
            None,
            of_filter(dx, shape_of(w), y, **attrs) if node.needs(1) else None,
            forward(dx, w, **attrs) if node.needs(2) else None,
        ]

    @of_filter.gradient
    def _(node: Node, dw: Tensor) -> list[Tensor | None]:
        (x, _, y), attrs = node.inputs, _geometry(node)
        return [
            of_input(shape_of(x), dw, y, **attrs) if node.needs(0) else None,
            None,
            forward(x, dw, **attrs) if node.needs(2) else None,
        ]


def _as_one_batch(node: Node, batched: Sequence[bool]) -> Tensor:
    """Lanes that differ only in their images are one larger batch of them."""
    images = 2 if "BackpropInput" in node.type else 0
    if sum(batched) > 1 or not batched[images] or node.inputs[0].dims == (2,):
        return NotImplemented
    inputs, rank = list(node.inputs), len(node.attrs["data_format"])
    lanes, batch, *rest = sizes_of(inputs[images], rank + 1)
    inputs[images] = reshape(inputs[images], [lanes * batch, *rest])
    if images:
        sizes = inputs[0] if inputs[0].dtype is int32 else ops.Cast(inputs[0], DstT=int32)
        inputs[0] = ops.ConcatV2([ops.Pack([lanes * batch]), sizes[1:]], 0)
    result = getattr(ops, node.type)(*inputs, **_geometry(node))
    return reshape(result, [lanes, batch, *sizes_of(result, rank)[1:]])


# ---- Samples ----

Case = tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]


def _cases(forward: Op) -> Iterator[Case]:
    """The shapes of an input and a filter, and attributes."""
    if forward is conv3d_op:
        attrs = {"strides": (1, 1, 2, 1, 1), "dilations": (1, 2, 1, 1, 1), "data_format": "NDHWC"}
        yield (1, 3, 3, 2, 2), (2, 2, 1, 2, 2), attrs | {"padding": "SAME"}
        attrs = {"strides": (1,) * 5, "dilations": (1,) * 5, "data_format": "NCDHW"}
        yield (2, 1, 2, 2, 3), (1, 2, 2, 1, 2), attrs | {"padding": "VALID"}
        return
    plain = {"strides": (1,) * 4, "dilations": (1,) * 4, "data_format": "NHWC", "padding": "VALID"}
    yield (2, 3, 3, 2), (2, 2, 2, 3), plain
    yield (0, 3, 3, 1), (2, 2, 1, 2), plain
    yield (1, 4, 3, 2), (3, 2, 2, 1), plain | {"padding": "SAME", "strides": (1, 2, 3, 1)}
    yield (1, 4, 3, 1), (2, 2, 1, 2), plain | {"padding": "SAME", "dilations": (1, 2, 3, 1)}
    explicit = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 0, 0, 2, 0, 1, 1)}
    yield (1, 2, 2, 3), (2, 2, 2, 1), plain | explicit | {"data_format": "NCHW"}
    if forward is conv2d_op:
        yield (1, 2, 2, 4), (2, 1, 2, 4), plain


def _add_samples(forward: Op, of_input: Op, of_filter: Op, is_depthwise: bool) -> None:
    def draw_output(draw: Draw, x: Dims, w: Dims, attrs: Attrs) -> np.ndarray:
        return draw(*Window(attrs, is_depthwise).output_dims(x, w))  # type: ignore[arg-type]

    @forward.samples
    def _(draw: Draw) -> Iterator[Sample]:
        for x, w, attrs in _cases(forward):
            yield Sample(draw(*x), draw(*w), **attrs)
        x, w, attrs = next(_cases(forward))
        yield Sample(draw(*x[:-1], 3), draw(*w), **attrs, fails=True)
        attrs["strides"] = (0,) * len(x)
        yield Sample(draw(*x), draw(*w), **attrs, fails=True)

    @of_input.samples
    def _(draw: Draw) -> Iterator[Sample]:
        for x, w, attrs in _cases(forward):
            yield Sample(np.array(x, np.int32), draw(*w), draw_output(draw, x, w, attrs), **attrs)
        yield Sample(np.array(x, np.int32), draw(*w), draw(*[5] * len(x)), **attrs, fails=True)

    @of_filter.samples
    def _(draw: Draw) -> Iterator[Sample]:
        for x, w, attrs in _cases(forward):
            yield Sample(draw(*x), np.array(w, np.int32), draw_output(draw, x, w, attrs), **attrs)
        yield Sample(draw(*x), np.array(w, np.int32), draw(*[5] * len(x)), **attrs, fails=True)


for _three in (
    (conv2d_op, conv2d_input_op, conv2d_filter_op),
    (depthwise_op, depthwise_input_op, depthwise_filter_op),
    (conv3d_op, conv3d_input_op, conv3d_filter_op),
):
    _add_kernels(*_three, is_depthwise=depthwise_op in _three)
    _add_samples(*_three, is_depthwise=depthwise_op in _three)
    _add_gradients(*_three)
    for _op in _three:
        _op.composite(_by_transposes)
    for _op in _three[:2]:
        _op.batching(_as_one_batch)


# ---- With a bias and an activation ----


@op(
    f"_Conv2DAdd(input: T, filter: T, bias: T, *, {_CONV2D}, {ACTIVATION}) -> output: T",
    types={"T": FLOATS},
    traits=Traits(total=True),
)
def conv2d_add_op(node: Node) -> Dims:
    """activation(Conv2D(input, filter) + bias), with a bias for each channel."""
    bias = (None, None, None, *dims_of_rank(node.inputs[2].dims, 1, "The bias"))
    return merge_dims(
        _output_dims(node), bias if has_channels_last(node.attrs) else channels_first(bias)
    )


_add_native(conv2d_add_op, _native.convolve)


@conv2d_add_op.composite
def _(node: Node) -> Tensor:
    (x, w, bias), attrs = node.inputs, _geometry(node)
    total = ops.BiasAdd(conv2d_op(x, w, **attrs), bias, data_format=attrs["data_format"])
    return activate(total, node.attrs["activation"])


@conv2d_add_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for (x, w, attrs), activation in zip(
        _cases(conv2d_op), ["relu", "none", "relu6"] * 2, strict=True
    ):
        yield Sample(draw(*x), draw(*w), draw(w[-1]), **attrs, activation=activation)
    yield Sample(draw(*x), draw(*w), draw(7), **attrs, fails=True)
