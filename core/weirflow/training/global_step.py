"""The variable that counts a graph's training steps."""

from __future__ import annotations

from typing import Any

from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import get_default_graph, init_scope, name_scope
from weirflow.frontend.v1.collections import GraphKeys
from weirflow.frontend.variables import Variable
from weirflow.ir import dtypes
from weirflow.training.slots import new_state


def _home(graph: Graph | None) -> Graph:
    with init_scope():
        return graph or get_default_graph()


def get_global_step(graph: Graph | None = None) -> Variable | None:
    """The variable in the collection GLOBAL_STEP, or else the one named "global_step"."""
    home = _home(graph)
    found = home.get_collection(GraphKeys.GLOBAL_STEP)
    found = found or home.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0")
    return found[0] if found else None


def create_global_step(graph: Graph | None = None) -> Variable:
    """Make the global step, an int64 that starts at 0."""
    if get_global_step(graph) is not None:
        raise ValueError("The graph has a global step already. Use get_or_create_global_step.")
    with init_scope() if graph is None else graph.as_default(), name_scope(None):
        step = new_state(0, dtypes.int64, "global_step")
    _home(graph).add_to_collection(GraphKeys.GLOBAL_STEP, step)
    return step


def get_or_create_global_step(graph: Graph | None = None) -> Variable:
    """The global step, which is made if there is none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """The step's value in a session."""
    return int(global_step_tensor if sess is None else sess.run(global_step_tensor))
