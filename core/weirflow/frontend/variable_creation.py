"""How a new variable gets its name, its handle and its first value."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from weirflow.frontend.cond import add_if
from weirflow.frontend.scopes import get_current_name_scope, get_default_graph, working_in
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.runtime.variables import new_handle

if TYPE_CHECKING:
    from weirflow.frontend.variables import Variable

GLOBAL_VARIABLES, TRAINABLE_VARIABLES = "variables", "trainable_variables"


def start_eagerly(variable: Variable, value: Tensor, name: str) -> None:
    """Outside a session's graph. While tracing, the value is computed at once if it can be."""
    name = f"{get_current_name_scope()}/{name}".removeprefix("/")
    variable.name = f"{name}:0"
    handle = new_handle(name, variable._held)
    handle._owner = weakref.ref(variable)
    variable.handle = handle
    if isinstance(value, SymbolicTensor):
        from weirflow.frontend.tracing import evaluate_now

        get_default_graph().root.created_variables.append(variable)
        if (known := evaluate_now(value)) is None:  # It depends on the first call's arguments.
            _assign_once(handle, value)
            return
        value = known
    elif current().graph is not None:
        get_default_graph().root.created_variables.append(variable)
    with working_in(None):
        ops.AssignVariableOp(handle, value)


def _assign_once(handle: Tensor, value: Tensor) -> None:
    """Add a branch that assigns the value if the variable has none."""

    def assign() -> list[Tensor]:
        ops.AssignVariableOp(handle, value)
        return []

    add_if(ops.VarIsInitializedOp(handle), [assign, lambda: []])


def start_in_graph(variable: Variable, value: Tensor, name: str) -> None:
    """In a session's graph: add its handle and its initializer, outside any branch or loop."""
    graph = get_default_graph().outermost
    if isinstance(value, SymbolicTensor) and value.graph is not graph:
        from weirflow.frontend.tracing import lifted

        get_default_graph().root.created_variables.append(variable)
        value = lifted(value, graph)
    beside = graph._setting("_device", variable._device)
    with working_in(graph), graph.control_dependencies(None), beside:
        shared = graph.unique_name(name, mark_as_used=False)
        handle = ops.VarHandleOp(
            dtype=variable.dtype, shape=variable.dims, shared_name=shared, name=name
        )
        variable.handle, variable.name, variable.initial_value = handle, handle.name, value
        graph._variables[handle] = variable
        variable.initializer = ops.AssignVariableOp(handle, value, name=f"{shared}/Assign/")
    graph.add_to_collection(GLOBAL_VARIABLES, variable)
    if variable.trainable:
        graph.add_to_collection(TRAINABLE_VARIABLES, variable)
