"""`gradients`, which finds its steps in a graph and so needs no tape."""

from __future__ import annotations

from typing import Any

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly, get_default_graph
from weirflow.ir.origin import at, user_line
from weirflow.ir.walks import ancestors
from weirflow.transforms.endpoints import (
    UnconnectedGradients,
    as_source,
    filled_in,
    is_v1_op,
    seeds_of,
)
from weirflow.transforms.reverse import backpropagate


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """In a graph: the gradient of the sum of all elements of `ys`, for each of `xs`.

    `grad_ys` weights the elements, and `stop_gradients` are held constant. `gate_gradients` and
    `aggregation_method` are hints about scheduling that change no result here.
    """
    ys = [convert_to_tensor(y) for y in _listed(ys)]
    graph: Any = get_default_graph()
    if executing_eagerly():
        graph = getattr(ys[0], "graph", None) if ys else None
    if graph is None:
        raise RuntimeError(
            f"gradients{at(user_line())} needs a graph, but ops are running eagerly.\n"
            "Use wf.GradientTape, or call it inside a wf.function."
        )
    with graph.as_default(), graph.name_scope(name):
        sources = [as_source(x, "gradients") for x in _listed(xs)]
        held = [] if stop_gradients is None else _listed(stop_gradients)
        stops = [as_source(x, "gradients") for x in held]
        targets = [graph.take(y) for y in ys]
        steps = ancestors(targets)
        if any(is_v1_op(node.type) for node in steps):
            from weirflow.transforms.raising import differentiable_view

            targets = differentiable_view(targets, [*sources, *stops])
            sources, stops = (
                [graph._substitutes.get(x, x) for x in each] for each in (sources, stops)
            )
            steps = ancestors(targets)
        seeds = seeds_of(targets, None if grad_ys is None else _listed(grad_ys))
        return filled_in(
            backpropagate(steps, seeds, sources, stops), sources, unconnected_gradients
        )


def gradients_v1(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """`gradients`, with TensorFlow 1's order of arguments."""
    rest = gate_gradients, aggregation_method, stop_gradients, unconnected_gradients
    return gradients(ys, xs, grad_ys, name, *rest)
