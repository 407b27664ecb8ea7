"""What becomes of a graph's initializers: variables, or constants laid out for their use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import weirflow as wf
from weirflow.formats.onnx.graphs import Graph
from weirflow.formats.onnx.layout import filter_order, permuted, stored_as
from weirflow.formats.onnx.static import rank
from weirflow.frontend.variables import Variable

Trainable = bool | Iterable[str] | Callable[[str], bool]

# The inputs that are statistics or settings, which no optimiser should touch.
_NOT_LEARNED = {
    "BatchNormalization": (3, 4),
    "DequantizeLinear": (1,),
    "QuantizeLinear": (1,),
    "Resize": (1, 2),
}


def take_variables(graph: Graph, trainable: Trainable) -> dict[str, Variable]:
    """Remove the chosen initializers from the graph, and give a variable for each."""
    floats = [name for name, value in graph.initializers.items() if value.dtype.is_floating]
    if isinstance(trainable, bool) or callable(trainable):
        fixed = _used_as(graph, _NOT_LEARNED)
        weights = [name for name in floats if name not in fixed and rank(graph.initializers[name])]
        names = [x for x in weights if (trainable(x) if callable(trainable) else trainable)]
    else:
        names = list(dict.fromkeys([trainable] if isinstance(trainable, str) else trainable))
        if unknown := [name for name in names if name not in floats]:
            raise ValueError(
                f"The ONNX model has no float initializer {unknown[0]!r} to train. Its first ones "
                f"are {floats[:5]}."
            )
    return {name: wf.Variable(graph.initializers.pop(name), name=name) for name in names}


def lay_out_filters(graph: Graph) -> None:
    """Store constant filters as our convolutions take them, so that no trace needs a copy."""
    for name in _used_as(graph, {"Conv": (1,), "ConvTranspose": (1,)}) & graph.initializers.keys():
        if rank(value := graph.initializers[name]) > 2:
            order = filter_order(rank(value))
            graph.initializers[name] = permuted(stored_as(value, order), order)


def _used_as(graph: Graph, positions: Mapping[str, tuple[int, ...]]) -> set[str]:
    """The names of the values that these operators take at these positions."""
    return {
        name
        for node in graph.all_nodes()
        for index, name in enumerate(node.inputs)
        if index in positions.get(node.op, ())
    }
