"""Turns a graph with nodes on GPUs into one that the host runs, and that launches their kernels.

A tensor on a GPU becomes a box, which plans and frames carry like any other value. Each edge
between the host and a GPU gets a transfer, once for each destination and outside any loop that
does not change the tensor. `launches` then puts the nodes on GPUs together.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.devices.cuda import binding, copies, kernels, lists
from weirflow.devices.cuda.gpu import current_gpu
from weirflow.devices.cuda.tensors import as_tensor, to_gpu, to_host
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.lowering.launches import Grouping, Transfer, known_bytes
from weirflow.lowering.residence import Residence, loop_depth
from weirflow.passes.facts import relink
from weirflow.registry.catalog import ops


def _upload(constant: Any) -> Transfer:
    if constant is None:
        return Transfer(lambda args: [to_gpu(current_gpu(), args[0])], [0])
    # As a tensor, a list is marked as shared.
    held = functools.cache(lambda gpu: as_tensor(gpu, to_gpu(gpu, constant)))
    return Transfer(lambda args: [held(current_gpu())._remote])


_DOWNLOAD = Transfer(lambda args: [to_host(current_gpu(), args[0])], (), [0])


def _name(gpu: int | None) -> str:
    return "the host" if gpu is None else f"GPU:{gpu}"


class Offloading:
    """Edits a structured graph in place. Its outputs are boxes where `output_gpus` has a GPU,
    which it has only if `keeps_outputs`."""

    def __init__(self, graph: Graph, residence: Residence, keeps_outputs: bool) -> None:
        self._homes, self._gpus, self._steps = residence.homes, residence.gpus, residence.steps
        self._crossed: dict[tuple[SymbolicTensor, int | None, Graph], SymbolicTensor] = {}
        self._varying: set[SymbolicTensor] = set()  # On the host, from iteration to iteration.
        self.transfers: list[str] = []
        self.output_gpus = [self._homes.get(y) if keeps_outputs else None for y in graph.outputs]
        self._connect(graph, self.output_gpus, swaps=False)
        grouping = Grouping(residence, self._varying)
        for each in [graph, *[inner for node in graph.walk() for inner in node.subgraphs]]:
            grouping.rewrite(each)
        self.launches, self.transfers = grouping.launches, self.transfers + grouping.uploads
        for tensor in self._homes:  # To the host, a box is one string.
            tensor.dtype, tensor.dims = dtypes.string, ()
            tensor._element = tensor._length = None

    def _connect(self, graph: Graph, output_gpus: Sequence[int | None], swaps: bool) -> None:
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            if node.subgraphs:
                self._connect_holder(node, swaps or node.attrs.get("swap_memory", False))
            elif node in self._gpus:
                self._connect_step(node, swaps)
            elif node.type not in binding.PASSING_ON:
                node.inputs = [self._on(None, x, graph) for x in node.inputs]
            if node not in self._gpus and (node.is_stateful or self._varying & {*node.inputs}):
                self._varying.update(node.outputs)
            graph.nodes.append(node)
        pairs = zip(output_gpus, graph.outputs, strict=True)
        graph.outputs = [self._on(gpu, y, graph) for gpu, y in pairs]

    def _connect_holder(self, node: Operation, swaps: bool) -> None:
        gpus = [self._homes.get(y) for y in node.outputs]
        if node.type == "If":
            own = [self._on(None, node.inputs[0], node.graph)]
            for branch in node.subgraphs:
                self._connect(branch, gpus, swaps)
        else:
            cond, body = node.subgraphs
            gpus = gpus[: len(body.outputs)]
            own = [self._on(gpu, x, node.graph) for gpu, x in zip(gpus, node.inputs, strict=False)]
            self._varying.update(cond.inputs, body.inputs)
            self._connect(cond, [None], swaps)
            self._connect(body, gpus, swaps)
        relink(node, own)

    def _connect_step(self, node: Operation, swaps: bool) -> None:
        step, gpu, graph = self._steps[node], self._gpus[node], node.graph
        if swaps and node.type == "_ListWrite" and node.inputs[1:2] == graph.inputs[:1]:
            step = lists.swapping_write()
        elif node.type == "GatherV2" and self._picks_a_row(node):
            step = kernels.ROW
        self._steps[node] = step
        node.inputs = [
            x
            if self._rides_along(x, graph) and index not in step.host_inputs
            else self._on(None if index in step.host_inputs else gpu, x, graph)
            for index, x in enumerate(node.inputs)
        ]

    def _picks_a_row(self, gather: Operation) -> bool:
        _, index, axis = gather.inputs
        is_first = axis.op.type == "Const" and not np.any(axis.op.attrs["value"])
        is_single = index.dims == () and not gather.attrs["batch_dims"]
        return is_first and is_single and index not in self._homes

    def _rides_along(self, tensor: SymbolicTensor, graph: Graph) -> bool:
        """Whether it is a few fresh bytes of the host, which go in a launch's arguments."""
        if tensor in self._homes or tensor.op.type == "Const":
            return False
        size = known_bytes(tensor)
        is_fresh = loop_depth(tensor.graph) == loop_depth(graph)
        return is_fresh and size is not None and size <= copies.FEW_BYTES

    def _on(self, gpu: int | None, tensor: SymbolicTensor, user: Graph) -> SymbolicTensor:
        """The tensor on that GPU or on the host, for a node that is next in the graph `user`."""
        home = self._homes.get(tensor)
        if home == gpu:
            return tensor
        if home is not None and gpu is not None:
            tensor, home = self._on(None, tensor, user), None
        graph = place = user
        while True:
            if (found := self._crossed.get((tensor, gpu, graph))) is not None:
                return found
            if graph is tensor.graph:
                break
            assert graph.parent is not None
            place = graph.parent if getattr(graph, "_is_loop", False) else place
            graph = graph.parent
        result = self._crossed[tensor, gpu, place] = self._transfer(tensor, home, gpu, place)
        return result

    def _transfer(
        self, tensor: SymbolicTensor, source: int | None, target: int | None, graph: Graph
    ) -> SymbolicTensor:
        maker = tensor.op
        constant = maker.attrs["value"] if maker.type == "Const" else None
        inputs = [tensor] if constant is None else []
        attrs = {"T": tensor.dtype, "_title": f"The transfer to {_name(target)} of"}
        node = Operation(graph, ops.Identity, inputs, attrs, maker.name, maker.origin)
        result = node.add_output(tensor._kind)
        graph.nodes.append(node)
        if target is None:
            self._gpus[node], self._steps[node] = self._homes[tensor], _DOWNLOAD
            self._varying.add(result)
        else:
            self._gpus[node] = self._homes[result] = target
            self._steps[node] = _upload(constant)
        when = ", once" if constant is not None else ", in each iteration" * bool(loop_depth(graph))
        self.transfers.append(f"{_name(source)} to {_name(target)}{when}: {maker.label}")
        return result
