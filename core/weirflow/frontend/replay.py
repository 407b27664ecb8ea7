"""Copying a graph's nodes into the current graph, by calling their ops again.

Inlining, compiling and the transformations are all this walk, with `emit` overridden. Shapes are
inferred afresh, and what gradients asked If and While nodes to save becomes ordinary outputs.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.frontend.apply import add_node
from weirflow.frontend.cond import finish_if, trace_branch
from weirflow.frontend.literals import from_literal
from weirflow.frontend.random_keys import key_for_call
from weirflow.frontend.scopes import get_default_graph
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import are_compatible, merge_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.variables import new_handle


class Replay:
    """`values` maps the old graph's tensors to new ones. Those it lacks stand for themselves."""

    def __init__(self, values: Mapping[SymbolicTensor, Tensor] | None = None) -> None:
        self.values: dict[SymbolicTensor, Tensor] = dict(values or {})
        self._copies: dict[Operation, Sequence[Operation]] = {}  # Of nodes without outputs.
        self._scope: str | None = None  # The device that is asked for around the whole copy.

    def value(self, tensor: SymbolicTensor) -> Tensor:
        return self.values.get(tensor, tensor)

    def call(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The graph's outputs for these inputs."""
        self.values.update(zip(graph.inputs, inputs, strict=True))
        parameters = {tensor.op for tensor in graph.inputs}
        self.run([node for node in self.nodes_of(graph) if node not in parameters])
        return [self.value(tensor) for tensor in graph.outputs]

    def nodes_of(self, graph: Graph) -> Iterable[Operation]:
        """Those of the graph's nodes that are to be copied."""
        return graph.nodes

    def saved_by(self, node: Operation) -> list[SymbolicTensor]:
        """Those of the tensors that an If or While saves which its copy is to give."""
        return list(node.attrs["saved"])

    def _with_saved(
        self, node: Operation, saved: Sequence[SymbolicTensor], outputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """Note which of the node's outputs the last of these stand for, and return the others."""
        count = len(outputs) - len(saved)
        for inner, output in zip(saved, outputs[count:], strict=True):
            self.values[node.outputs[node.attrs["saved"][inner]]] = output
        return list(outputs[:count])

    def run(self, nodes: Iterable[Operation]) -> None:
        target, values = get_default_graph(), self.values
        if self._scope is None:
            self._scope = target._device
        with target.attributed_to(None), target._setting("_device", self._scope):
            for node in nodes:
                target._origin, target._device = node.origin, self.device_for(node)
                inputs = [values.get(tensor, tensor) for tensor in node.inputs]
                count = len(target.nodes)
                if node.control_inputs:
                    with target.control_dependencies(self.copies_of(node.control_inputs)):
                        outputs = self.emit(node, inputs)
                else:
                    outputs = self.emit(node, inputs)
                values.update(zip(node.outputs, outputs, strict=False))
                if not outputs:
                    self._copies[node] = target.nodes[count:][-1:]

    def device_for(self, node: Operation) -> str:
        """The device that the node's copy asks for."""
        if not self._scope or not node.device:
            return self._scope or node.device
        from weirflow.devices.names import merge

        return merge(self._scope, node.device)

    def copies_of(self, nodes: Iterable[Operation]) -> list[Operation]:
        """The new nodes that do the work of these old ones."""
        copies: list[Operation] = []
        for node in nodes:
            results = [self.values.get(y) for y in node.outputs]
            copies += self._copies.get(node) or [y.op for y in results if type(y) is SymbolicTensor]
        return copies

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        """The outputs of one node, given its new inputs."""
        if node.type == "Const":
            value = node.attrs["value"]  # On a task, it is that task's value that counts.
            is_pinned = "/task:" in node.device and value.dtype is not dtypes.resource
            return [ops.Identity(value, name=node.name) if is_pinned else value]
        if node.type == "While":
            return self.emit_while(node, inputs)
        if node.type == "If":
            return self.emit_if(node, inputs)
        if node.type == "_RunKey":
            return [key_for_call(node.attrs["seed"])]
        target = get_default_graph()
        return add_node(target, node.definition, inputs, node.attrs, node.name).outputs

    def emit_while(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        cond, body = node.subgraphs
        count, saved = len(body.outputs), self.saved_by(node)

        def step(index: Tensor, *state: Tensor) -> list[Tensor]:
            results = self.call(body, [index, *state[:count]])
            for items, x in zip(state[count:], saved, strict=True):
                with get_default_graph()._setting("_device", self.device_for(x.op)):
                    results.append(ops._ListWrite(items, index, self.value(x), grow=True))
            return results

        final, trips = add_while(
            lambda index, *state: self.call(cond, [index, *state[:count]])[0],
            step,
            [*inputs[:count], *[ops.TensorListZeros() for _ in saved]],
            **loop_options(node),
        )
        return [*self._with_saved(node, saved, final), trips]

    def emit_if(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        branches, saved = node.subgraphs, self.saved_by(node)
        traced = [trace_branch(functools.partial(self.call, branch, ())) for branch in branches]
        kinds = [_surest_kind(self.value(tensor), tensor) for tensor in saved]
        shared = functools.cache(stand_in)  # Or many branches would take memory quadratically.
        for branch, (graph, outputs) in zip(branches, traced, strict=True):
            with graph.as_default():
                for tensor, kind in zip(saved, kinds, strict=True):
                    filler = shared if kind.dtype.is_numpy_compatible else stand_in
                    outputs.append(self.value(tensor) if tensor.graph is branch else filler(kind))
        graphs, outputs_of_each = zip(*traced, strict=True)
        return self._with_saved(
            node, saved, finish_if(inputs[0], graphs, outputs_of_each, node.name)
        )


def _surest_kind(new: Tensor, old: Tensor) -> Kind:
    """A copy may know less of a shape than the original, on which its gradient already relies."""
    if not are_compatible(new.dims, old.dims):
        return new._kind
    return new._kind._replace(dims=merge_dims(new.dims, old.dims))


def loop_options(node: Operation) -> dict[str, Any]:
    """The arguments of `add_while` that a copy of this While keeps."""
    return {
        "parallel_iterations": node.attrs["parallel_iterations"],
        "checkpoints": node.attrs.get("checkpoints", 0),
        "swap_memory": node.attrs.get("swap_memory", False),
        "name": node.name,
    }


def stand_in(kind: Kind) -> Tensor:
    """A cheap tensor that fits the kind, for where no value is ever read."""
    if kind.dtype is dtypes.variant:
        return ops.TensorListZeros()
    if kind.dtype is dtypes.resource:
        return new_handle("stand-in", kind.element)
    zero = b"" if kind.dtype is dtypes.string else 0
    dims = [size or 0 for size in kind.dims or ()]
    return from_literal(np.full(dims, zero, kind.dtype.as_numpy_dtype))
