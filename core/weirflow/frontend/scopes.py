"""Whether ops run or are added to a graph, and the `with` blocks that affect new nodes."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

from weirflow.frontend.graphs import Graph
from weirflow.runtime import dispatch
from weirflow.runtime.dispatch import current

_global_graph = Graph()
_eager_prefix = contextvars.ContextVar("weirflow.name_scope", default="")


def executing_eagerly() -> bool:
    """Whether an op runs when it is called."""
    return current().graph is None


def inside_function() -> bool:
    """Whether a function is being traced."""
    graph = current().graph
    return graph is not None and graph.root.building_function


def get_default_graph() -> Graph:
    """The graph that is being built; when ops run eagerly, a global one."""
    return current().graph or _global_graph


def reset_default_graph() -> None:
    """Replace the global graph with an empty one."""
    global _global_graph
    was_current = current().graph is _global_graph
    if not was_current and current().graph is not None:
        raise AssertionError("reset_default_graph cannot be used inside another graph's block.")
    _global_graph = Graph()
    if was_current:
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on add ops to the global graph, as TensorFlow 1 did."""
    current().graph = get_default_graph()
    dispatch.start_threads_in(_global_graph)


def enable_eager_execution() -> None:
    """Undo `disable_eager_execution`."""
    if current().graph is _global_graph:
        current().graph = None
    dispatch.start_threads_in(None)


@contextlib.contextmanager
def working_in(graph: Graph | None, recorders: Sequence[Any] = ()) -> Iterator[None]:
    """Set both where ops go (None to run them) and which tapes see them."""
    state = current()
    outer = state.graph, state.recorders
    state.graph, state.recorders = graph, tuple(recorders)
    try:
        yield
    finally:
        state.graph, state.recorders = outer


def unrecorded() -> contextlib.AbstractContextManager[None]:
    """Hide ops from all tapes."""
    return working_in(current().graph)


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Step out of every function, branch and loop that is being traced."""
    graph = current().graph
    outermost = None if graph is None or graph.outermost.building_function else graph.outermost
    with working_in(outermost), control_dependencies(None):
        yield


def name_scope(
    name: str | None, default_name: str | None = None, values: Any = None
) -> contextlib.AbstractContextManager[str]:
    """Prefix the names of the nodes and variables that are made inside."""
    name = default_name if name is None else name
    graph = current().graph
    return _EagerNameScope(name) if graph is None else graph.name_scope(name)


class _EagerNameScope:
    """Eagerly only variables have names, and those need not be unique."""

    def __init__(self, name: str | None) -> None:
        self.name = name or ""
        self._outer: list[str] = []

    def __enter__(self) -> str:
        self._outer.append(outer := _eager_prefix.get())
        is_whole = not self.name or self.name.endswith("/")
        _eager_prefix.set(prefix := self.name if is_whole else f"{outer}{self.name}/")
        return prefix

    def __exit__(self, *_: object) -> None:
        _eager_prefix.set(self._outer.pop())


def get_current_name_scope() -> str:
    """The enclosing name scopes, joined with slashes."""
    graph = current().graph
    return _eager_prefix.get()[:-1] if graph is None else graph.get_name_scope()


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[Any]:
    """Make the nodes that are made inside wait for these. Eagerly, they have run already."""
    if (graph := current().graph) is None:
        return contextlib.nullcontext()
    return graph.control_dependencies(control_inputs)
