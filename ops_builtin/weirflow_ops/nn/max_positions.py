"""Max pooling that also says where each maximum was."""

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
    int64,
    op,
    ops,
)
from weirflow_ops.nn.pools import for_each_axis
from weirflow_ops.nn.windows import Window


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
