"""Ops that stop a run when a value is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    FLOATS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    convert_to_tensor,
    format_dims,
    op,
)
from weirflow_ops.effects import _native


@op(
    "Assert(condition: bool, data: list[T], *, summarize: int = 3)",
    traits=Traits(stateful=True),
)
def assert_op(node: Node) -> list[Dims]:
    """Fails, showing `data`, unless the condition holds."""
    dims = node.inputs[0].dims
    if any(size not in (1, None) for size in dims or ()):
        raise ValueError(f"The condition must be a scalar, but has shape {format_dims(dims)}.")
    return []


assert_op.native(_native.assertion)


@assert_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(True, [draw(2), "text"])
    yield Sample(False, [draw(2, 3), draw(), draw(0)], fails=True)
    yield Sample([True, True], [draw()], fails=True)


@op(
    "CheckNumerics(tensor: T, *, message: str) -> output: T",
    types={"T": FLOATS},
    traits=Traits(stateful=True),
)
def check_numerics_op(node: Node) -> Dims:
    """The input, unless it holds a NaN or an infinity."""
    return node.inputs[0].dims


check_numerics_op.native(_native.check_numerics)


@check_numerics_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return check_numerics_op(dy, message=f"The gradient of: {node.attrs['message']}")


@check_numerics_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    return check_numerics_op(node.inputs[0], message=node.attrs["message"])


@check_numerics_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for x in (draw(2, 3), draw(), draw(0), draw.array([draw.dtype.min, draw.dtype.max, 0])):
        yield Sample(x, message="fine")
    for value in (np.nan, np.inf, -np.inf):
        yield Sample(draw.array([*range(40), value]), message="wrong", fails=True)


def shown(value: Any) -> Tensor:
    """The value as a tensor for a message: its text, if it can be no tensor."""
    try:
        tensor = convert_to_tensor(value)
    except (TypeError, ValueError):
        if hasattr(value, "dtype") and hasattr(value, "dims"):
            raise
        return convert_to_tensor(str(value))
    return tensor if tensor.dtype in DATA else convert_to_tensor(f"<{tensor.dtype.name}>")


def Assert(condition: Any, data: Any, summarize: int | None = None, name: str | None = None) -> Any:
    """Raise `InvalidArgumentError` when it runs, unless the scalar `condition` is true.

    The message shows the first `summarize` elements of each item of `data`; -1 means all.
    """
    items = data if isinstance(data, list | tuple) else [data]
    summarize = 3 if summarize is None else summarize
    return assert_op(condition, [shown(item) for item in items], summarize=summarize, name=name)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """The tensor, after a check that it holds no NaN or infinity. Its gradient is checked too."""
    return check_numerics_op(tensor, message=message, name=name)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    """`x`, after a check that it holds no NaN or infinity."""
    return check_numerics(x, message, name)
