"""Small functions that TensorFlow 2 dropped, or whose arguments it changed."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import weirflow as wf
from weirflow.frontend.graphs import device_asked_by
from weirflow.frontend.scopes import get_default_graph
from weirflow.ir.tensor import Tensor


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A tensor with a copy of the value. With `verify_shape`, that must have `shape` already."""
    if not verify_shape or shape is None:
        return wf.constant(value, dtype, shape, name)
    tensor = wf.constant(value, dtype, name=name)
    if tensor.shape != shape:
        raise TypeError(f"Expected a value of shape {tuple(shape)}, but got {tensor.shape}.")
    return tensor


def convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    """A tensor for the value. `preferred_dtype` is the old name of `dtype_hint`."""
    hint = preferred_dtype if dtype_hint is None else dtype_hint
    return wf.convert_to_tensor(value, dtype, hint, name)


def tuple_(tensors: Sequence[Any], name: str | None = None, control_inputs: Any = None) -> Any:
    """The same values, none of which is ready until all are."""
    return wf.tuple(tensors, control_inputs, name)


def verify_tensor_all_finite(
    t: Any = None, msg: Any = None, name: str | None = None, x: Any = None, message: Any = None
) -> Tensor:
    """The tensor, checked for NaN and infinity."""
    return wf.debugging.assert_all_finite(x if t is None else t, msg or message, name)


def colocate_with(op: Any, ignore_existing: bool = False) -> contextlib.AbstractContextManager[Any]:
    """Ask for new nodes to be on the device of this node, tensor or variable."""
    if not wf.executing_eagerly():
        return get_default_graph().colocate_with(op, ignore_existing)
    return wf.device(device_asked_by(op) if op is not None else "")


def dimension_value(dimension: Any) -> int | None:
    """An item of a shape, or of its `dims`, as an integer or None."""
    return getattr(dimension, "value", dimension)


def choose_control_flow() -> None:
    """Changes nothing, since branches and loops are always built in one form."""
