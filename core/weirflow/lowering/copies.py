"""Keeps the copies of a placed variable alike. One that is made eagerly has a copy on each task.

A joint run reads it on its own task, its home. Every task applies each update, with the operands
that the home has. The home also sends its whole value ahead of them, in the variable's first joint
run, since each task drew its own initial value, and after a failed one, which some got further in.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from weirflow.devices import inventory
from weirflow.devices.names import place_of
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import working_in
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.walks import has_effect
from weirflow.registry.catalog import ops

if TYPE_CHECKING:
    from weirflow.frontend.variables import Variable


def _placed_variable(handle: SymbolicTensor) -> Variable | None:
    while handle.op.type == "Identity":
        handle = handle.op.inputs[0]
    if handle.dtype is not dtypes.resource or handle.op.type != "Const":
        return None
    owner = handle.op.attrs["value"]._owner
    if (variable := owner and owner()) is None or (task := place_of(variable._device).task) is None:
        return None
    return variable if inventory.has_task(task) else None


def _variable_of(node: Operation) -> Variable | None:
    is_access = node.is_stateful and node.inputs and not node.subgraphs
    return _placed_variable(node.inputs[0]) if is_access else None


def placed_variables(graph: Graph) -> list[Variable]:
    """Those that the graph uses, in the same order on every task."""
    found = [_variable_of(node) for node in graph.walk()]
    return list({id(variable): variable for variable in found if variable is not None}.values())


def route_updates(graph: Graph) -> None:
    """Have the operands of each update pass through the variable's home."""
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        for inner in node.subgraphs:
            route_updates(inner)  # type: ignore[arg-type]
        if has_effect(node) and (variable := _variable_of(node)) is not None:
            with (
                working_in(graph),
                graph.attributed_to(node.origin),
                graph._setting("_device", variable._device),
            ):
                node.inputs = [node.inputs[0], *map(ops.Identity, node.inputs[1:])]
        graph.nodes.append(node)
