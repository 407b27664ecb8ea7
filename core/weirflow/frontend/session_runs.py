"""One choice of feeds and fetches: the part of the graph between them, compiled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.frontend import watching
from weirflow.frontend.compiled import MOST_SPECIALISED, Compiled
from weirflow.frontend.copying import extract
from weirflow.frontend.graphs import Graph
from weirflow.frontend.literals import from_literal
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import are_compatible, format_dims, is_known
from weirflow.ir.specs import Kind
from weirflow.lowering.pipeline import (
    Executable,
    compile_function,
    has_primitives,
    may_span_devices,
)
from weirflow.lowering.settings import current_settings
from weirflow.lowering.specialise import State
from weirflow.runtime import values
from weirflow.runtime.values import EagerTensor

# Feeds of the same shapes this many times get a plan of their own, with every shape known.
_RUNS_BEFORE_SPECIALISING = 3
_MOST_COUNTED = 64


class BadFeed(InvalidArgumentError, ValueError, TypeError):
    """A feed does not fit its tensor."""


class Runner(Compiled):
    def __init__(
        self,
        graph: Graph,
        fetches: Sequence[Any],
        feeds: Sequence[Any],
        state: State,
        is_soft: bool,
    ) -> None:
        self._source = graph
        self._given, self._state = (list(fetches), list(feeds)), state
        self._feeds = [find_element(graph, key, "feed", allow_operation=False) for key in feeds]
        self._numpy_types = [_numpy_type(tensor, "fed") for tensor in self._feeds]
        elements = [find_element(graph, fetch, "fetch") for fetch in fetches]
        self._is_tensor = [isinstance(element, SymbolicTensor) for element in elements]
        tensors = [element for element in elements if isinstance(element, SymbolicTensor)]
        for tensor in tensors:
            _numpy_type(tensor, "fetched")
        targets = [element for element in elements if isinstance(element, Operation)]
        self.graph = extract(graph, self._feeds, tensors, targets)
        if not is_soft and may_span_devices(self.graph):
            _check_devices(self.graph, state.cpus)
        if has_primitives(self.graph) and current_settings().executor != "frames":
            self.graph = _raised(self.graph)
        self._is_static = all(is_known(tensor.dims) for tensor in self._feeds)
        self._by_shapes: dict[Any, Executable] = {}
        self._counts: dict[Any, int] = {}

    def __call__(self, given: Sequence[Any], timeout: float) -> list[Any]:
        inputs = [
            values.from_numpy(value, True)
            if type(value) is np.ndarray and value.dtype.type is wanted
            else _converted(value, tensor)
            for value, wanted, tensor in zip(given, self._numpy_types, self._feeds, strict=True)
        ]
        shapes = tuple([value.dims for value in inputs])
        if watcher := watching.watcher:
            self._check(shapes)
            outputs = watcher.run(self, self._source, self._compile, inputs, timeout)
        else:
            outputs = (self._by_shapes.get(shapes) or self._choose(shapes, inputs))(inputs, timeout)
        results = map(values.fetch, outputs)
        return [next(results) if is_tensor else None for is_tensor in self._is_tensor]

    def _check(self, shapes: tuple[tuple[int, ...], ...]) -> None:
        for dims, tensor in zip(shapes, self._feeds, strict=True):
            if not are_compatible(dims, tensor.dims):
                raise BadFeed(
                    f"The feed for {tensor.name!r} has shape {format_dims(dims)}, but that tensor "
                    f"has shape {format_dims(tensor.dims)}."
                )

    def _choose(self, shapes: tuple[tuple[int, ...], ...], inputs: list[EagerTensor]) -> Executable:
        self._check(shapes)
        if len(self._counts) >= _MOST_COUNTED:
            self._counts.clear()
        count = self._counts[shapes] = self._counts.get(shapes, 0) + 1
        is_due = count >= _RUNS_BEFORE_SPECIALISING and len(self._by_shapes) < MOST_SPECIALISED
        if self._is_static:
            self._by_shapes[shapes] = self.executable()
        elif is_due and current_settings().optimize:
            self._by_shapes[shapes] = self.executable_for(inputs)
        return self._by_shapes.get(shapes) or self.executable()

    def _compile(self, kinds: Sequence[Kind] | None) -> Executable:
        return compile_function(self.graph, self.graph.outputs, kinds, self._state)


def _check_devices(graph: Graph, cpus: int | None) -> None:
    from weirflow.devices import inventory

    for node in sorted(graph.walk(), key=lambda node: node.type == "Const"):  # Those say least.
        if node.device:
            inventory.check_exists(node.device, node.label, cpus or inventory.cpu_count())


def _raised(graph: Graph) -> Graph:
    from weirflow.transforms.raising import CannotRaise, raise_control_flow

    try:
        return raise_control_flow(graph)
    except CannotRaise:
        return graph


def find_element(graph: Graph, given: Any, what: str, allow_operation: bool = True) -> Any:
    try:
        return graph.as_graph_element(given, allow_operation=allow_operation)
    except (KeyError, TypeError, ValueError) as error:
        kind = ValueError if what == "fetch" and not isinstance(error, TypeError) else BadFeed
        raise kind(f"Cannot {what} {given!r}: {error.args[0]}") from None


def _numpy_type(tensor: SymbolicTensor, how: str) -> Any:
    if not tensor.dtype.is_numpy_compatible:
        raise BadFeed(f"{tensor.name!r} is a {tensor.dtype.name} tensor, which cannot be {how}.")
    return tensor.dtype.as_numpy_dtype


def _converted(value: Any, tensor: SymbolicTensor) -> EagerTensor:
    if isinstance(value, SymbolicTensor):
        raise BadFeed(
            f"The feed for {tensor.name!r} must be a value, not the tensor {value.name!r}."
        )
    try:
        if tensor.dtype.is_integer and not isinstance(value, np.ndarray | int):
            value = np.asarray(value)  # Lets whole floats through, as arrays do.
        return from_literal(value, tensor.dtype, borrow=True)
    except (TypeError, ValueError) as error:
        raise BadFeed(f"The feed for {tensor.name!r} is wrong. {error}") from None
