"""An optimised GraphDef with standard ops only, which TensorFlow can load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.formats.graph_def_reader import import_graph_def
from weirflow.formats.graph_util import extract_sub_graph
from weirflow.frontend.copying import extract
from weirflow.frontend.graphs import Graph
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.walks import ancestors, has_effect
from weirflow.lowering.pipeline import has_primitives
from weirflow.passes.options import chosen
from weirflow.passes.pipeline import optimise
from weirflow.registry.catalog import ops
from weirflow.transforms.raising import CannotRaise, raise_control_flow

_NAMED = frozenset(["Placeholder", "PlaceholderWithDefault", "VarHandleOp"])  # For their users.
_FOR_OUR_RUNTIME = frozenset(["remapping", "elementwise_fusion", "row_fusion", "memory"])


def optimise_graph_def(graph_def: Any, names: Sequence[str]) -> tuple[Any, str | None]:
    """A graph in which these nodes, and the placeholders that they need, keep their names and
    values. If it could only be pruned, the second result says why."""
    names = list(dict.fromkeys(names))
    pruned = extract_sub_graph(graph_def, names)
    with Graph().as_default() as source:
        import_graph_def(pruned, name="")
    fetched = [source.get_operation_by_name(name) for name in names]
    feeds = [node.outputs[0] for node in source.nodes if node.type == "Placeholder"]
    tensors = [y for node in fetched for y in node.outputs]
    graph = extract(source, feeds, tensors, [node for node in fetched if not node.outputs])
    if has_primitives(graph):
        if graph.targets or any(map(_is_outward_effect, graph.nodes)):
            return pruned, "it has both v1 control flow and effects"
        try:
            graph = raise_control_flow(graph)
        except CannotRaise:
            return pruned, "its v1 control flow does not follow the usual patterns"
    options = chosen()
    disabled = options.disabled | _FOR_OUR_RUNTIME
    if any(node.type == "If" and node.is_stateful for node in graph.walk()):
        disabled |= {"branches"}
    # A session runs only the effects that a fetch depends on, so those must stay attached to it.
    effects = _effects_behind(graph, names)
    graph.targets = [node for node in graph.nodes if node.name in names and not node.outputs]
    kept = {node.name: node for node in graph.targets}
    optimise(graph, options._replace(disabled=disabled, opaque_ops=_NAMED))

    results, remaining = iter(graph.outputs), set(graph.nodes)
    for node in fetched:
        controls = [effect for effect in effects.get(node.name, ()) if effect in remaining]
        outputs = [next(results) for _ in node.outputs]
        _present(graph, node.name, outputs, controls, kept.get(node.name))
    _make_names_unique(graph, set(names))
    graph.building_function = False  # Its effects are ordered by its edges alone.
    result = graph.as_graph_def()
    written = [*result.node, *[n for each in result.library.function for n in each.node_def]]
    if private := next((node.op for node in written if node.op.startswith("_")), None):
        return pruned, f"TensorFlow has no op for {private}"
    return result, None


def _is_outward_effect(node: Operation) -> bool:
    return has_effect(node) and not node.type.startswith(("TensorArray", "Stack"))


def _effects_behind(graph: Graph, names: Sequence[str]) -> dict[str, list[Operation]]:
    return {
        node.name: [each for each in ancestors((), [node], controls=True) if has_effect(each)]
        for node in graph.nodes
        if graph.is_stateful and node.name in names
    }


def _present(
    graph: Graph,
    name: str,
    outputs: list[SymbolicTensor],
    effects: list[Operation],
    target: Operation | None,
) -> None:
    """Put a node of that name, with those outputs, at the end of the graph, unless it has one."""
    own = outputs[0].op if outputs else target
    is_whole = own is not None and list(map(id, own.outputs)) == list(map(id, outputs))
    is_there = own is not None and own.name == name and is_whole and own in graph.nodes
    if own and is_there and set(effects) <= set(ancestors((), [own], controls=True)):
        return
    for node in graph.nodes:
        if node.name == name:
            node.name = f"{name}/value"
    awaited = effects if target is None else [*effects, *target.control_inputs]
    with graph.as_default(), graph.control_dependencies([n for n in awaited if n in graph.nodes]):
        if len(outputs) == 1:
            ops.Identity(outputs[0])
        else:
            ops.IdentityN(outputs) if outputs else ops.NoOp()
    graph.nodes[-1].name = name


def _make_names_unique(graph: Graph, fixed: set[str]) -> None:
    """A rewritten node takes the name of the one that it replaces, which may have stayed too."""
    taken: set[str] = set()
    for node in sorted(graph.walk(), key=lambda n: n.graph is not graph or n.type not in _NAMED):
        while node.name in taken or (node.name in fixed and node.graph is not graph):
            node.name = graph.unique_name(node.name)
        taken.add(node.name)
