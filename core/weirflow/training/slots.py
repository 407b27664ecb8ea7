"""What optimisers share: their own variables, and the forms that gradients come in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import weirflow as wf
from weirflow.frontend.locks import new_lock
from weirflow.frontend.variables import Variable
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.transforms.cotangents import IndexedSlices

making_state = new_lock()  # Threads that take their first steps at once must end up sharing it.


def new_state(value: Any, dtype: Any, name: str) -> Variable:
    """A variable that is not trained, made outside whatever is being traced."""
    with wf.init_scope():
        start = wf.cast(value, dtype) if wf.is_tensor(value) else wf.constant(value, dtype)
        return Variable(start, trainable=False, name=name)


def new_slot(variable: Variable, name: str, value: float | None = 0.0) -> Variable:
    """State of the shape of `variable`, named after it: all `value`, or for None a copy."""
    if isinstance(variable.handle, SymbolicTensor) and variable.handle.op.type == "Placeholder":
        raise ValueError(
            f"State is kept for each variable, so {variable.name!r} cannot be an argument of the "
            "wf.function. Use the variable directly, or pass the module that holds it."
        )
    with wf.init_scope(), wf.name_scope(None):
        if value is None:
            start = variable.initialized_value()
        else:
            shape = variable.dims if is_known(variable.dims) else wf.shape(variable)
            start = wf.fill(wf.cast(shape, wf.int64), wf.constant(value, variable.dtype))
        return Variable(start, trainable=False, name=f"{variable.name.removesuffix(':0')}/{name}")


def as_dtype_of(variable: Variable, value: Any) -> Tensor:
    """A hyperparameter, or the result of calling it, in the variable's dtype."""
    value = value() if callable(value) else value
    if wf.is_tensor(value):
        return wf.cast(value, variable.dtype)
    return wf.constant(value, variable.dtype)


def usable_pairs(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Variable]]:
    """The (gradient, variable) pairs that have a gradient, as a tensor or IndexedSlices."""
    pairs, usable = list(pairs), []
    for gradient, variable in pairs:
        if not isinstance(variable, Variable):
            raise TypeError(
                f"Expected (gradient, variable) pairs, but {variable!r} is no variable."
            )
        if gradient is None:
            continue
        if not isinstance(gradient, IndexedSlices):
            gradient = wf.convert_to_tensor(gradient, dtype_hint=variable.dtype)
            if not gradient.shape.is_compatible_with(variable.shape):
                raise ValueError(
                    f"{variable.name!r} has shape {variable.shape}, but its gradient has shape "
                    f"{gradient.shape}."
                )
        elif gradient.dense_shape is None:
            gradient = IndexedSlices(gradient.values, gradient.indices, wf.shape(variable))
        usable.append((gradient, variable))
    if not usable:
        raise ValueError(
            f"No gradients provided for any variable: {[x.name for _, x in pairs]}. Check that the "
            "loss is computed from them, and inside the tape's block if there is one."
        )
    return usable


def without_repeats(rows: IndexedSlices) -> IndexedSlices:
    """The same gradient, with each row named once."""
    indices, places = wf.unique(rows.indices)
    values = wf.math.unsorted_segment_sum(rows.values, places, wf.size(indices))
    return IndexedSlices(values, indices, rows.dense_shape)
