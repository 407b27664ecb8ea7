"""Variables' values and random streams, to and from checkpoints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.frontend.devices import may_be_in_a_job
from weirflow.frontend.random_keys import Streams, global_streams
from weirflow.frontend.scopes import working_in
from weirflow.frontend.variables import Variable
from weirflow.ir import dtypes
from weirflow.ir.errors import FailedPreconditionError, InvalidArgumentError
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.values import from_numpy


class MismatchError(InvalidArgumentError, ValueError):
    """A checkpoint does not fit the variables."""


def _cell(variable: Variable, session: Any) -> Tensor:
    """The handle that holds the value: the variable's own, or the session's for it."""
    handle = variable.handle
    if not isinstance(handle, SymbolicTensor):
        return handle
    if session is None or session.graph is not handle.graph:
        raise RuntimeError(f"{variable.name!r} is in a graph, so it needs a session of that graph.")
    if session._is_closed:
        raise RuntimeError("The session is closed.")
    return session._variable(handle.op)


def read(handle: Tensor, dtype: dtypes.DType) -> np.ndarray:
    """A read-only view, which later assignments leave alone."""
    with working_in(None):
        return np.asarray(ops.ReadVariableOp(handle, dtype=dtype))


def value_of(variable: Variable, session: Any = None) -> np.ndarray:
    return read(_cell(variable, session), variable.dtype)


def values_of(variables: Mapping[str, Variable], session: Any = None) -> dict[str, np.ndarray]:
    """If several tasks hold a session's variables, all fetch them together."""
    placed = {
        name: variable
        for name, variable in variables.items()
        if isinstance(variable.handle, SymbolicTensor) and "/task:" in variable.device
    }
    fetched = _from_their_tasks(placed, session) if placed and may_be_in_a_job() else {}
    return {
        name: fetched[name] if name in fetched else value_of(variable, session)
        for name, variable in variables.items()
    }


def _from_their_tasks(variables: dict[str, Variable], session: Any) -> dict[str, np.ndarray]:
    from weirflow.devices import inventory
    from weirflow.devices.names import place_of

    homes = {place_of(variable.device).task or 0 for variable in variables.values()}
    homes = set(filter(inventory.has_task, homes))
    if len(homes) > 1 and session is not None:
        return {name: np.asarray(value) for name, value in session.run(variables).items()}
    for name, variable in variables.items():
        if len(homes) == 1 and inventory.is_held_elsewhere(variable.device):
            raise FailedPreconditionError(
                f"{name!r} and the other placed variables exist only on task {min(homes)}. "
                "Save them on that task alone."
            )
    return {}


def assign_all(
    matches: Sequence[tuple[str, Variable, np.ndarray]], path: str, session: Any = None
) -> None:
    """Give each named variable its value or, if any does not fit, change none."""
    faults = [
        f"\n  {name}: the variable is {_described(variable)}, and the value {_described(kind)}"
        for name, variable, value in matches
        if (kind := Kind(dtypes.as_dtype(value.dtype), value.shape)).dtype is not variable.dtype
        or not are_compatible(kind.dims, variable.dims)
    ]
    if faults:
        raise MismatchError(f"{path} does not fit, so none of these was restored.{''.join(faults)}")
    pairs = [(_cell(variable, session), from_numpy(value)) for _, variable, value in matches]
    with working_in(None):
        for handle, tensor in pairs:
            ops.AssignVariableOp(handle, tensor)


def _described(kind: Any) -> str:
    return f"{kind.dtype.name} of shape {format_dims(kind.dims)}"


def _streams(session: Any) -> Streams:
    return global_streams if session is None else session._state.streams


def random_state(session: Any = None) -> dict[str, Any]:
    """Where each seeded random stream has got to."""
    streams = _streams(session)
    states = [
        [op_seed, read(handle, dtypes.int64).tolist()]
        for op_seed, handle in list(streams._handles.items())
        if op_seed or streams._seed is not None
    ]
    return {"seed": streams._seed, "streams": states}


def restore_random_state(saved: dict[str, Any] | None, session: Any = None) -> None:
    """A program with another seed asked for other numbers, so it keeps its own streams."""
    streams = _streams(session)
    if saved is not None and saved["seed"] == streams._seed:
        streams.reseed(streams._seed)  # Those that were first used after the save start afresh.
        with working_in(None):
            for op_seed, state in saved["streams"]:
                ops.AssignVariableOp(streams.handle(op_seed), from_numpy(state))
