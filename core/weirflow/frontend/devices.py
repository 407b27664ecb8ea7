"""`wf.device`. The rest is in `weirflow.devices`, which loads only when a device is named."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator
from typing import Any

from weirflow.ir.origin import at, user_line
from weirflow.runtime.dispatch import current

# Where launchers say how many processes they started. PMIx says only which this one is.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_eager_scope = contextvars.ContextVar("weirflow.device", default="")


def may_be_in_a_job() -> bool:
    """Whether an MPI launcher started this process, or the program has started MPI itself."""
    for variable in _SIZES:
        if variable in os.environ:
            return os.environ[variable] != "1"
    return "PMIX_RANK" in os.environ or "mpi4py.MPI" in sys.modules


def current_device() -> str:
    """What the enclosing `wf.device` blocks ask for."""
    graph = current().graph
    return graph._device if graph and graph._device else _eager_scope.get()


def device(device_name: Any) -> contextlib.AbstractContextManager[Any]:
    """Ask for the nodes and variables that are made inside to be on this device.

    The name may be partial, like "/cpu:1" or "/task:2"; enclosing blocks complete it, and None
    clears them. In a graph it may be a function from a node to a name. Eager ops run in the
    calling process, whatever task is asked for.
    """
    from weirflow.devices import inventory, names

    graph, who = current().graph, f"The block{at(user_line())}"
    is_for_session = graph is not None and not graph.outermost.building_function

    def checked(device: Any) -> Any:
        name = names.name_of(device)
        if not is_for_session and not inventory.get_soft_device_placement():
            inventory.check_exists(names.merge("", name), who, inventory.cpu_count())
        return name

    if callable(device_name):
        if graph is None:
            raise TypeError(f"{who} has a device function, which needs a graph. Give it a name.")
        return graph.device(lambda node: checked(device_name(node)))
    name = checked(device_name)
    return graph.device(name) if graph else eagerly_on(names.merge(_eager_scope.get(), name))


@contextlib.contextmanager
def eagerly_on(name: str) -> Iterator[None]:
    """Make this whole name what eager ops ask for."""
    from weirflow.devices import inventory, names

    state, gpu = current(), names.gpu_of(name)
    outer, state.gpu = state.gpu, gpu if gpu is not None and gpu < inventory.gpu_count() else None
    token = _eager_scope.set(name)
    try:
        yield
    finally:
        state.gpu = outer
        _eager_scope.reset(token)
