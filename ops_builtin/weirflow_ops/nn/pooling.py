"""Max and average pooling over two or three axes, with their gradients. Padding never counts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    REALS,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    dims_of_rank,
    float32,
    float64,
    format_dims,
    merge_dims,
    op,
    ops,
    shape_of,
    shape_value,
)
from weirflow_ops.nn import _native
from weirflow_ops.nn.windows import Window

_STEPS = "ksize: list[int], strides: list[int]"
_PLAIN = f"{_STEPS}, padding: {{'SAME', 'VALID'}}"
_EXPLICIT = f"{_STEPS}, padding: {{'SAME', 'VALID', 'EXPLICIT'}}, explicit_paddings: list[int] = []"
_FORMATS = {"": ("NHWC", "NCHW"), "3D": ("NDHWC", "NCDHW")}
_MAX_GRADIENT_INPUTS = "orig_input: T, orig_output: T, grad: T"


def _like(node: Node, name: str, *inputs: Tensor) -> Tensor:
    """Call an op with the window of this node; `{}` in its name stands for "" or "3D"."""
    other = getattr(ops, name.format("3D" if "3D" in node.type else ""))
    window = other.signature.attrs.keys() & node.attrs.keys()
    return other(*inputs, **{key: node.attrs[key] for key in window})


# Shape functions. Their docstrings are those of the ops.


def _max_dims(node: Node) -> Dims:
    """The largest element of each window; NaN if there is one."""
    return Window(node.attrs).pooled(node.inputs[0].dims)


def _average_dims(node: Node) -> Dims:
    """The mean of each window."""
    return Window(node.attrs).pooled(node.inputs[0].dims)


def _require_pooled(node: Node, dims: Dims, *pooled: Tensor) -> Dims:
    expected: Dims = Window(node.attrs).pooled(dims)
    for tensor in pooled:
        try:
            expected = merge_dims(expected, tensor.dims)
        except ValueError:
            raise ValueError(
                f"Pooling gives shape {format_dims(expected)}, but its output or gradient has "
                f"shape {format_dims(tensor.dims)}."
            ) from None
    return expected


def _max_gradient_dims(node: Node) -> Dims:
    """Sends each window's gradient to the first of its largest elements."""
    x, y, dy = node.inputs
    _require_pooled(node, x.dims, y, dy)
    return dims_of_rank(x.dims, len(node.attrs["ksize"]))


def _max_gradient_gradient_dims(node: Node) -> Dims:
    """For each window, the element of `grad` at the first of the input's largest elements."""
    x, y, values = node.inputs
    return _require_pooled(node, merge_dims(x.dims, values.dims), y)


def _average_gradient_dims(node: Node) -> Dims:
    """Spreads each window's gradient evenly over its elements."""
    sizes, dy = node.inputs
    dims = shape_value(sizes)
    _require_pooled(node, dims, dy)
    return dims_of_rank(dims, len(node.attrs["ksize"]))


# NumPy kernels.


def _with_window(kernel: Callable[..., np.ndarray], explicit: bool) -> Callable[..., np.ndarray]:
    """Kernels are given the attributes that they name, so these name those of a `Window`."""

    def plain(*inputs: Any, ksize: Any, strides: Any, padding: str, data_format: str) -> Any:
        attrs = {"ksize": ksize, "strides": strides, "padding": padding, "data_format": data_format}
        return kernel(Window(attrs), *inputs)

    def padded(
        *inputs: Any,
        ksize: Any,
        strides: Any,
        padding: str,
        data_format: str,
        explicit_paddings: Any,
    ) -> Any:
        attrs = {"ksize": ksize, "strides": strides, "padding": padding, "data_format": data_format}
        return kernel(Window(attrs | {"explicit_paddings": explicit_paddings}), *inputs)

    return padded if explicit else plain


def _max(window: Window, x: np.ndarray) -> np.ndarray:
    return x.reshape(-1)[window.winners(x)]


def _max_gradient(window: Window, x: np.ndarray, y: np.ndarray, dy: np.ndarray) -> np.ndarray:
    dx = np.zeros(x.size, dy.dtype)
    np.add.at(dx, window.winners(x), dy)
    return dx.reshape(x.shape)


def _at_max(window: Window, x: np.ndarray, y: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values.reshape(-1)[window.winners(x)]


def _average(window: Window, x: np.ndarray) -> np.ndarray:
    return (window.sums(x) / window.sums(np.ones(x.shape))).astype(x.dtype)


def _average_gradient(window: Window, sizes: np.ndarray, dy: np.ndarray) -> np.ndarray:
    dx = np.zeros(sizes)
    shares = dy / window.sums(np.ones(sizes))
    for windows, elements in window.offsets(dx.shape):
        dx[elements] += shares[windows]
    return dx.astype(dy.dtype)


# Batching: the lanes join the batch.


def _batch(node: Node, batched: Sequence[bool]) -> Any:
    if node.type.startswith("Avg") and node.type.endswith("Grad"):
        return NotImplemented
    leader = node.inputs[batched.index(True)]
    leading = shape_of(leader)[:2]

    def merged(x: Tensor, has_lanes: bool) -> Tensor:
        if not has_lanes:
            x = ops.BroadcastTo(x, ops.ConcatV2([leading[:1], shape_of(x)], 0))
        images = ops.Prod(leading, 0, keep_dims=True)
        return ops.Reshape(x, ops.ConcatV2([images, shape_of(x)[2:]], 0))

    result = _like(node, node.type, *map(merged, node.inputs, batched))
    return ops.Reshape(result, ops.ConcatV2([leading, shape_of(result)[1:]], 0))


# Samples.


def _cases(definition: Op, suffix: str) -> Iterator[tuple[tuple[int, ...], dict[str, Any]]]:
    last, first = _FORMATS[suffix]
    depth = (2,) if suffix else ()
    for shape, ksize, strides, padding in (
        ((2, 4, 3, 2), (2, 2), (2, 2), "VALID"),
        ((1, 3, 4, 1), (3, 3), (2, 1), "SAME"),
        ((1, 2, 3, 9), (1, 2), (3, 1), "SAME"),
        ((0, 2, 2, 1), (2, 2), (1, 1), "VALID"),
    ):
        attrs = {"ksize": (1, *depth, *ksize, 1), "strides": (1, *depth, *strides, 1)}
        yield (shape[0], *depth, *shape[1:]), attrs | {"padding": padding, "data_format": last}
    steps = {"ksize": (1, 1, *depth, 2, 2), "strides": (1, 1, *depth, 1, 2)}
    yield (1, 2, *depth, 3, 3), steps | {"padding": "SAME", "data_format": first}
    if "explicit_paddings" in definition.signature.attrs:
        padded = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 1, 0, 1, 1, 0, 0)}
        yield (1, 3, 3, 1), {"ksize": (1, 2, 2, 1), "strides": (1, 2, 1, 1)} | padded


def _samples(definition: Op, suffix: str, inputs: str, draw: Draw) -> Iterator[Sample]:
    """Each letter of `inputs` is one: x or y for that shape, or s for the shape of x itself."""
    for shape, attrs in _cases(definition, suffix):
        shapes = {"x": shape, "y": Window(attrs).pooled(shape)}
        values = [np.array(shape, np.int32) if key == "s" else draw(*shapes[key]) for key in inputs]
        yield Sample(*values, **attrs)
    yield Sample(*values[:-1], values[-1][0], fails=True, **attrs)
    attrs["strides"] = (0,) * len(shape)
    yield Sample(*values, fails=True, **attrs)


def _for_kernel(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return Window(attrs).for_kernel()


def _define(
    name: str,
    inputs: str,
    sampled: str,
    shapes: Callable[[Node], Dims],
    kernel: Callable[..., np.ndarray],
    native: object,
    gradient: Callable[[Node, Tensor], Any],
) -> None:
    """Define an op for two axes and for three."""
    is_max = name.startswith("Max")
    for suffix, (last, first) in _FORMATS.items():
        explicit = is_max and not suffix
        # TensorFlow gives this one op a second type attribute, which always equals T.
        unused = ", TInput: type = float32" if name.format(suffix) == "MaxPool3DGrad" else ""
        definition = op(
            f"{name.format(suffix)}({inputs}, *, {_EXPLICIT if explicit else _PLAIN}, "
            f"data_format: {{{last!r}, {first!r}}} = {last!r}{unused}) -> output: T",
            types={"T": REALS if is_max else FLOATS},
        )(shapes)
        if native is not None:
            definition.native(native, types={"T": (float32, float64)}, configure=_for_kernel)
        definition.kernel(widen=True)(_with_window(kernel, explicit))
        definition.gradient(gradient)
        definition.batching(_batch)
        definition.samples(functools.partial(_samples, definition, suffix, sampled))


_define(
    "MaxPool{}",
    "input: T",
    "x",
    _max_dims,
    _max,
    _native.max_pool,
    lambda node, dy: _like(node, "MaxPool{}Grad", node.inputs[0], node.outputs[0], dy),
)
_define(
    "MaxPool{}Grad",
    _MAX_GRADIENT_INPUTS,
    "xyy",
    _max_gradient_dims,
    _max_gradient,
    _native.max_pool_gradient,
    lambda node, dy: (None, None, _like(node, "MaxPool{}GradGrad", *node.inputs[:2], dy)),
)
_define(
    "MaxPool{}GradGrad",
    _MAX_GRADIENT_INPUTS,
    "xyx",
    _max_gradient_gradient_dims,
    _at_max,
    None,
    lambda node, dy: (None, None, _like(node, "MaxPool{}Grad", *node.inputs[:2], dy)),
)
_define(
    "AvgPool{}",
    "value: T",
    "x",
    _average_dims,
    _average,
    _native.average_pool,
    lambda node, dy: _like(node, "AvgPool{}Grad", shape_of(node.inputs[0]), dy),
)
_define(
    "AvgPool{}Grad",
    "orig_input_shape: int32, grad: T",
    "sy",
    _average_gradient_dims,
    _average_gradient,
    _native.average_pool_gradient,
    lambda node, dy: (None, _like(node, "AvgPool{}", dy)),
)
