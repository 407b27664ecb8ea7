"""Cutting images into patches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from weirflow.extend import PLAIN, Dims, Draw, Node, Sample, Tensor, dims_of_rank, op, ops
from weirflow_ops._sizes import larger, size_along
from weirflow_ops.signal.frames import frame_indices


def _layout(node: Node, axis: int, size: Any) -> tuple[Any, Any]:
    """How many patches there are along an axis of that size, and how much padding they need."""
    length, stride, rate = (node.attrs[name][axis] for name in ("ksizes", "strides", "rates"))
    span = (length - 1) * rate + 1
    if node.attrs["padding"] == "VALID":
        return larger((size - span) // stride + 1, 0), 0
    count = -(-size // stride)
    return count, larger((count - 1) * stride + span - size, 0)


@op(
    """ExtractImagePatches(images: T, *, ksizes: list[int], strides: list[int], rates: list[int],
        padding: {'SAME', 'VALID'}) -> patches: T""",
    types={"T": PLAIN},
)
def patches_op(node: Node) -> Dims:
    """The windows that a convolution would see, each flattened into the last axis."""
    for name in ("ksizes", "strides", "rates"):
        values = node.attrs[name]
        if len(values) != 4 or values[::3] != (1, 1) or min(values) < 1:
            raise ValueError(f"{name} must be [1, rows, columns, 1], but is {list(values)}.")
    dims = dims_of_rank(node.inputs[0].dims, 4, "A batch of images")
    counts = [dims[axis] and _layout(node, axis, dims[axis])[0] for axis in (1, 2)]
    return (
        dims[0],
        *counts,
        dims[3] and dims[3] * node.attrs["ksizes"][1] * node.attrs["ksizes"][2],
    )


@patches_op.composite
def _(node: Node) -> Tensor:
    (x,), sizes = node.inputs, node.attrs["ksizes"]
    batch, height, width, channels = (size_along(x, axis) for axis in range(4))
    (rows, tall), (columns, wide) = _layout(node, 1, height), _layout(node, 2, width)
    x = ops.Pad(x, [[0, 0], *([extra // 2, extra - extra // 2] for extra in (tall, wide)), [0, 0]])
    for axis, count in ((2, columns), (1, rows)):
        steps = node.attrs["strides"][axis], node.attrs["rates"][axis]
        x = ops.GatherV2(x, frame_indices(count, sizes[axis], *steps), axis)
    x = ops.Transpose(x, [0, 1, 3, 2, 4, 5])
    return ops.Reshape(x, [batch, rows, columns, channels * sizes[1] * sizes[2]])


@patches_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    window: Any = {"ksizes": [1, 2, 2, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1]}
    yield Sample(draw(1, 3, 4, 2), padding="SAME", **window)
    yield Sample(draw(2, 3, 4, 1), padding="VALID", **window)
    yield Sample(draw(1, 1, 4, 1), padding="VALID", **window)
    yield Sample(draw(3, 4, 2), padding="SAME", fails=True, **window)


def extract_patches(
    images: Any,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
) -> Tensor:
    """The windows that a convolution would see, each flattened into the last axis."""
    return patches_op(
        images, ksizes=sizes, strides=strides, rates=rates, padding=padding, name=name
    )
