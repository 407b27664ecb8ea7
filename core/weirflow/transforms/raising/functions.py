"""A function of primitives, in a form that can be inlined and differentiated."""

from __future__ import annotations

from weirflow.frontend.scopes import working_in
from weirflow.frontend.tracing import GraphFunction, function_graph
from weirflow.intrinsics.callbacks import py_function
from weirflow.ir.specs import TensorSpec
from weirflow.registry.catalog import ops
from weirflow.transforms.raising.steps import CannotRaise
from weirflow.transforms.raising.whole import raise_control_flow


def structured(function: GraphFunction) -> GraphFunction | None:
    """The function raised, or else without its cycles. None if neither can be done for it."""
    try:
        return GraphFunction(raise_control_flow(function.graph))
    except CannotRaise as error:
        has_cycle = any(node.type == "NextIteration" for node in function.graph.nodes)
        return _called_back(function, error.message) if has_cycle else None


def _called_back(function: GraphFunction, obstacle: str) -> GraphFunction:
    """One node that runs the function by itself, so that its frames meet no others."""
    count = len(function.graph.inputs)
    with working_in(None), function_graph(function.graph.name or "call") as graph:
        inputs = [graph.add_input(x._kind, x.op.name) for x in function.graph.inputs]
        # The captures are passed only so that a gradient for one of them meets the obstacle.
        captures = [constant.op.attrs["value"] for constant in function.captured]
        specs = [TensorSpec(y.dims, y.dtype) for y in function.outputs]
        results = py_function(lambda *xs: function.run(xs[:count]), [*inputs, *captures], specs)
        graph.finish([ops.PreventGradient(y, message=obstacle) for y in results] if specs else [])
    return GraphFunction(graph)
