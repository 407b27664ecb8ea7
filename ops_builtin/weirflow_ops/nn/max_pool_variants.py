"""Max pooling that also gives positions, or that takes its window as tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator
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
    int64,
    op,
    ops,
)
from weirflow_ops.nn.pools import for_each_axis
from weirflow_ops.nn.windows import Window


def _window_attrs(node: Node) -> dict[str, Any]:
    ksize, strides = (constant_value(given) for given in node.inputs[1:])
    if ksize is None or strides is None or ksize.ndim != 1 or strides.ndim != 1:
        raise ValueError("ksize and strides must be vectors that are known without running.")
    layout = {key: node.attrs[key] for key in ("padding", "data_format")}
    return {"ksize": ksize.tolist(), "strides": strides.tolist(), **layout}


@op(
    "MaxPoolV2(input: T, ksize: int32, strides: int32, *, padding: {'SAME', 'VALID'}, "
    "data_format: {'NHWC', 'NCHW'} = 'NHWC') -> output: T",
    types={"T": REALS},
)
def max_pool_v2_op(node: Node) -> Dims:
    """MaxPool, with the window and strides as inputs."""
    if any(constant_value(given) is None for given in node.inputs[1:]):
        return (None,) * 4
    return Window(_window_attrs(node)).pooled(node.inputs[0].dims)


max_pool_v2_op.composite(lambda node: ops.MaxPool(node.inputs[0], **_window_attrs(node)))


@max_pool_v2_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(1, 3, 4, 2), [1, 2, 2, 1], [1, 1, 2, 1], padding="SAME")
    yield Sample(draw(1, 3, 4, 2), [2, 2], [1, 1, 2, 1], padding="SAME", fails=True)


@op(
    "MaxPoolWithArgmax(input: T, *, ksize: list[int], strides: list[int], "
    "padding: {'SAME', 'VALID'}, Targmax: type = int64, include_batch_in_index: bool = False)"
    " -> output: T, argmax: Targmax",
    types={"T": REALS, "Targmax": INDICES},
)
def with_argmax_op(node: Node) -> list[Dims]:
    """MaxPool, and each maximum's flat index within its image, or within the whole batch."""
    return [Window(node.attrs).pooled(node.inputs[0].dims)] * 2


@with_argmax_op.kernel(widen=True)
def _(
    x: np.ndarray,
    *,
    ksize: Any,
    strides: Any,
    padding: str,
    Targmax: DType,
    include_batch_in_index: bool,
) -> tuple[np.ndarray, np.ndarray]:
    winners = Window({"ksize": ksize, "strides": strides, "padding": padding}).winners(x)
    indices = winners if include_batch_in_index else winners % max(math.prod(x.shape[1:]), 1)
    if indices.max(initial=0) > Targmax.max:
        raise ValueError(f"Positions in shape {list(x.shape)} do not fit in int32. Use int64.")
    return x.reshape(-1)[winners], indices.astype(Targmax.as_numpy_dtype)


@with_argmax_op.gradient
def _(node: Node, dy: Tensor, _: Any) -> Tensor:
    window = {key: node.attrs[key] for key in ("ksize", "strides", "padding")}
    return ops.MaxPoolGrad(node.inputs[0], node.outputs[0], dy, **window)


@with_argmax_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    window: dict[str, Any] = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 2, 1], "padding": "SAME"}
    yield Sample(draw(2, 2, 3, 2), **window)
    yield Sample(draw(0, 2, 3, 2), **window, include_batch_in_index=True)
    yield Sample(draw(2, 3), **window, fails=True)


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> Any:
    """The `output` of `max_pool2d`, and in `argmax` the flat index of each maximum."""
    if data_format != "NHWC":
        raise ValueError(f"data_format must be 'NHWC' here, but is {data_format!r}.")
    return with_argmax_op(
        input,
        ksize=for_each_axis(ksize, 2, False, "ksize"),
        strides=for_each_axis(strides, 2, False, "strides"),
        padding=padding,
        Targmax=output_dtype,
        include_batch_in_index=include_batch_in_index,
        name=name,
    )
