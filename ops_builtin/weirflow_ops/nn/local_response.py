"""Local response normalisation, across neighbouring channels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from weirflow.extend import (
    FLOATS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    dims_of_rank,
    merge_dims,
    op,
    ops,
)

_OPTIONS = "depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5"


def _image_dims(node: Node) -> Dims:
    if not 0 <= node.attrs["depth_radius"] < 2**30:
        raise ValueError(f"depth_radius is out of range: {node.attrs['depth_radius']}.")
    dims: Dims = None
    for image in node.inputs:
        dims = merge_dims(dims, dims_of_rank(image.dims, 4))
    return dims


def _neighbourhood_sums(node: Node, x: Tensor) -> Tensor:
    radius = node.attrs["depth_radius"]
    padded = ops.Pad(x, [[0, 0]] * 3 + [[radius, radius]])
    window = [1, 1, 1, 2 * radius + 1]
    return ops.AvgPool(padded, ksize=window, strides=[1] * 4, padding="VALID") * float(window[3])


def _base(node: Node, x: Tensor) -> Tensor:
    return node.attrs["bias"] + node.attrs["alpha"] * _neighbourhood_sums(node, ops.Square(x))


@op(f"LRN(input: T, *, {_OPTIONS}) -> output: T", types={"T": FLOATS})
def lrn_op(node: Node) -> Dims:
    """x / (bias + alpha * the sum of squares within depth_radius channels) ** beta."""
    return _image_dims(node)


@lrn_op.composite
def _(node: Node) -> Tensor:
    (x,) = node.inputs
    return x * _base(node, x) ** -node.attrs["beta"]


@lrn_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(1, 1, 2, 5), depth_radius=1, bias=2.0, alpha=0.5, beta=0.75)
    yield Sample(draw(1, 2, 1, 3))
    yield Sample(draw(0, 1, 1, 3))
    yield Sample(draw(2, 3), fails=True)


@op(
    f"LRNGrad(input_grads: T, input_image: T, output_image: T, *, {_OPTIONS}) -> output: T",
    types={"T": FLOATS},
)
def lrn_grad_op(node: Node) -> Dims:
    """The gradient of LRN's input."""
    return _image_dims(node)


@lrn_grad_op.composite
def _(node: Node) -> Tensor:
    (dy, x, y), alpha, beta = node.inputs, node.attrs["alpha"], node.attrs["beta"]
    base = _base(node, x)
    return dy * base**-beta - 2 * alpha * beta * x * _neighbourhood_sums(node, dy * y / base)


@lrn_grad_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(*[draw(1, 1, 2, 4) for _ in range(3)], depth_radius=1, beta=0.75)
    yield Sample(draw(1, 1, 1, 2), draw(1, 1, 1, 3), draw(1, 1, 1, 3), fails=True)


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """x / (bias + alpha * the sum of squares within `depth_radius` channels) ** beta, in NHWC."""
    return lrn_op(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)
