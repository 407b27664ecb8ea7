"""A function as a GraphDef, with constants for its variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import weirflow as wf
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import working_in
from weirflow.frontend.tracing import function_graph
from weirflow.ir import dtypes
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.graph import Operation
from weirflow.ir.shapes import as_dims
from weirflow.ir.specs import Kind, TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import has_effect
from weirflow.registry.catalog import ops
from weirflow.runtime.values import EagerTensor
from weirflow.transforms.repeating import read_from


def node_name_for(name: str) -> str:
    """The nearest name that a GraphDef's node may have."""
    return re.sub(r"[^\w./-]", "_", name.removesuffix(":0"), flags=re.ASCII).strip("_/-") or "node"


class _Freeze(Replay):
    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.type == "_CustomGradient":
            return inputs[: len(node.outputs)]
        if node.subgraphs or not any(x.dtype is dtypes.resource for x in inputs):
            return super().emit(node, inputs)
        if node.type in ("Identity", "IdentityN"):
            return inputs
        handle, *rest = inputs
        if has_effect(node) or not isinstance(handle, EagerTensor) or not handle._element:
            raise UnimplementedError(f"{node.label} changes a variable, so it cannot be frozen.")
        if node.type == "VarIsInitializedOp":
            return [wf.constant(True)]
        with working_in(None):
            value = ops.ReadVariableOp(handle, dtype=handle._element.dtype)
        return [value if node.type == "ReadVariableOp" else read_from(node, value, *rest)]


def trace(
    call: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, TensorSpec]
) -> tuple[Graph, list[str]]:
    """The graph of a function from a dict of tensors to another, and the names of its results."""
    with working_in(None), function_graph("model") as graph, graph.name_scope("model"):
        kinds = {name: Kind(spec.dtype, as_dims(spec.shape)) for name, spec in inputs.items()}
        results = call({name: graph.add_input(kind) for name, kind in kinds.items()})
        graph.finish(list(results.values()))
    return graph, list(results)


def freeze(
    call: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, TensorSpec]
) -> tuple[Any, dict[str, str]]:
    """The GraphDef, and the node for each result. Nodes are named after inputs and results."""
    traced, names = trace(call, inputs)
    with Graph().as_default() as graph:
        given = [
            wf.compat.v1.placeholder(spec.dtype, spec.shape, node_name_for(name))
            for name, spec in inputs.items()
        ]
        with graph.name_scope("frozen"):
            results = _Freeze().call(traced, given)
        effects = [node for node in graph.nodes if has_effect(node)]
        with graph.control_dependencies(effects):
            outputs = [
                ops.Identity(y, name=node_name_for(name))
                for name, y in zip(names, results, strict=True)
            ]
    return graph.as_graph_def(), {name: y.op.name for name, y in zip(names, outputs, strict=True)}
