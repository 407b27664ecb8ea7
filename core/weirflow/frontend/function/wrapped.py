"""`wrap_function`: TensorFlow 2's way to call a frozen graph, or any part of one, as a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor, is_tensor
from weirflow.frontend.copying import extract
from weirflow.frontend.graphs import Graph
from weirflow.frontend.tracing import GraphFunction, function_graph
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.specs import Kind, TensorSpec
from weirflow.lowering.pipeline import has_primitives
from weirflow.registry.catalog import ops
from weirflow.transforms.raising import CannotRaise, raise_control_flow


class WrappedFunction:
    """The part of `graph` from `inputs` to `structured_outputs`. Only what those need is run."""

    def __init__(self, graph: Graph, feeds: Any, fetches: Any, effects: Sequence[Any] = ()) -> None:
        self.graph, self._effects = graph, effects
        self.inputs = [
            graph.as_graph_element(x, allow_operation=False) for x in nest.flatten(feeds)
        ]
        self._fetches = [
            x if x is None else graph.as_graph_element(x) for x in nest.flatten(fetches)
        ]
        self.outputs = [x for x in self._fetches if isinstance(x, SymbolicTensor)]
        self.structured_outputs = nest.pack_sequence_as(fetches, self._fetches)
        self._function: GraphFunction | None = None

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> WrappedFunction:
        """The function from these tensors of the graph to those. Names do for either."""
        if input_signature is not None:
            raise NotImplementedError("A pruned function takes its signature from its feeds.")
        return WrappedFunction(self.graph, feeds, fetches)

    def _extracted(self) -> GraphFunction:
        nodes = [x for x in self._fetches if x is not None and not isinstance(x, SymbolicTensor)]
        part = extract(self.graph, self.inputs, self.outputs, [*nodes, *self._effects])
        constants = {id(node.attrs["value"]): node for node in part.nodes if node.type == "Const"}
        part._constants = {
            k: constants[k].outputs[0] for k in self.graph._constants if k in constants
        }
        try:
            return GraphFunction(raise_control_flow(part) if has_primitives(part) else part)
        except CannotRaise:
            return GraphFunction(part)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Arguments go by position, or by the name of their placeholder."""
        values = nest.flatten(args) if any(map(is_tensor, nest.flatten(args))) else list(args)
        names = [x.op.name for x in self.inputs[len(values) :]]
        if len(values) > len(self.inputs) or set(names) != set(kwargs):
            expected = ", ".join(x.op.name for x in self.inputs)
            raise TypeError(f"The wrapped function takes the arguments ({expected}).")
        tensors = [
            ops.EnsureShape(convert_to_tensor(value, x.dtype), shape=x.dims)
            for value, x in zip(
                [*values, *[kwargs[name] for name in names]], self.inputs, strict=True
            )
        ]
        self._function = self._function or self._extracted()
        results = iter(self._function(tensors))
        flat = [next(results) if isinstance(x, SymbolicTensor) else None for x in self._fetches]
        return nest.pack_sequence_as(self.structured_outputs, flat)


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> WrappedFunction:
    """Trace `fn` once, on a tensor for each TensorSpec of `signature`.

    It may make placeholders and import graphs, whose tensors `prune` then picks by name.
    """
    with function_graph(name or "wrapped_function") as graph:

        def stand_in(spec: Any) -> Any:
            if not isinstance(spec, TensorSpec):
                return spec
            return graph.add_input(Kind(spec.dtype, spec.shape._dims), spec.name)

        def result(value: Any) -> Any:
            return graph.take(convert_to_tensor(value)) if is_tensor(value) else value

        results = nest.map_structure(result, fn(*nest.map_structure(stand_in, list(signature))))
    effects = [node for node in graph.nodes if node.is_stateful]
    return WrappedFunction(graph, graph.inputs, results, effects)
