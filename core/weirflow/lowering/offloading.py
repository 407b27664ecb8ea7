"""Turns a graph with nodes on GPUs into one that the host runs, and that launches their kernels.

A tensor on a GPU becomes a box, which plans and frames carry like any other value. Each edge
between the host and a GPU gets a transfer, once for each destination and outside any loop that
does not change the tensor. Each run of steps that a CUDA graph could replay becomes one node.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from weirflow.devices.cuda import binding, copies, lists
from weirflow.devices.cuda.gpu import current_gpu, gpu_at
from weirflow.devices.cuda.segments import FEWEST_CAPTURED, LARGEST_CAPTURED, Member, Segment, Way
from weirflow.devices.cuda.steps import Step
from weirflow.devices.cuda.tensors import as_tensor, to_gpu, to_host
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.walks import has_effect
from weirflow.lowering.residence import Residence, loop_depth
from weirflow.passes.facts import relink
from weirflow.registry.catalog import ops


class _Transfer(Step):
    """A Send and its Recv, in one. The host drives both ends."""


def _upload(constant: Any) -> _Transfer:
    if constant is None:
        return _Transfer(lambda args: [to_gpu(current_gpu(), args[0])], [0])
    # As a tensor, a list is marked as shared.
    held = functools.cache(lambda gpu: as_tensor(gpu, to_gpu(gpu, constant)))
    return _Transfer(lambda args: [held(current_gpu())._remote])


_DOWNLOAD = _Transfer(lambda args: [to_host(current_gpu(), args[0])], (), [0])


def _bytes(tensor: SymbolicTensor) -> float | None:
    is_sized = is_known(tensor.dims) and binding.fits_a_gpu(tensor.dtype)
    return math.prod(tensor.dims) * tensor.dtype.size if is_sized else None  # type: ignore[arg-type]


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
        self.launches: list[str] = []
        self.output_gpus = [self._homes.get(y) if keeps_outputs else None for y in graph.outputs]
        self._connect(graph, self.output_gpus, swaps=False)
        for each in [graph, *[inner for node in graph.walk() for inner in node.subgraphs]]:
            self._launch(each)
        for tensor in self._homes:
            tensor.dtype, tensor.dims, tensor._element, tensor._length = (
                dtypes.string,
                (),
                None,
                None,
            )

    # Transfers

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
            self._steps[node] = lists.swapping_write()
        node.inputs = [
            x
            if self._rides_along(x, graph) and index not in step.host_inputs
            else self._on(None if index in step.host_inputs else gpu, x, graph)
            for index, x in enumerate(node.inputs)
        ]

    def _rides_along(self, tensor: SymbolicTensor, graph: Graph) -> bool:
        """Whether it is a few fresh bytes of the host, which go in a launch's arguments."""
        if tensor in self._homes or tensor.op.type == "Const":
            return False
        size = _bytes(tensor)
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
        node = Operation(graph, ops.Identity, inputs, {}, maker.name, maker.origin)
        node.attrs["_title"] = f"The transfer to {_name(target)} of"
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

    # Launches

    def _may_be_captured(self, node: Operation) -> bool:
        if node not in self._gpus or node.control_inputs:
            return False
        step, shapes = self._steps[node], [x.dims for x in node.inputs]
        return (
            step.can_capture(shapes if all(map(is_known, shapes)) else None)  # type: ignore[arg-type]
            and not any(node.inputs[index] in self._varying for index in step.host_inputs)
            and all((_bytes(y) or 0) <= LARGEST_CAPTURED for y in node.outputs)
        )

    def _groups(self, nodes: Sequence[Operation]) -> Iterator[list[Operation]]:
        """The nodes in an order that they can run in, with as many together as can be captured.
        Another node goes before the open group if it can, and otherwise waits behind it."""
        group: list[Operation] = []
        behind: list[Operation] = []
        later: dict[Operation, bool] = {}  # For each of both, whether it is behind.
        has_effect_behind = False
        for node in nodes:
            senders = [
                later[n] for n in (*[x.op for x in node.inputs], *node.control_inputs) if n in later
            ]
            if self._may_be_captured(node):
                if group and (any(senders) or self._gpus[node] != self._gpus[group[0]]):
                    yield from (group, *[[each] for each in behind])
                    group, behind, later, has_effect_behind = [], [], {}, False
                group.append(node)
                later[node] = False
            elif senders or (group and (has_effect(node) or node.is_stateful & has_effect_behind)):
                behind.append(node)
                later[node], has_effect_behind = True, has_effect_behind or has_effect(node)
            else:
                yield [node]
        yield from filter(None, (group, *[[each] for each in behind]))

    def _launch(self, graph: Graph) -> None:
        uses = collections.Counter([x for node in graph.nodes for x in node.inputs])
        uses.update(graph.outputs)
        launches: dict[Operation, Operation] = {}
        groups = list(self._groups(graph.nodes))
        graph.nodes = []
        for group in groups:
            node = self._as_one_node(group, uses) if group[0] in self._gpus else group[0]
            node.control_inputs = [launches.get(c, c) for c in node.control_inputs]
            launches |= dict.fromkeys(group, node)
            graph.nodes.append(node)
        graph.targets = [launches[node] for node in graph.targets]

    def _way(self, node: Operation, index: int) -> Way:
        tensor, step = node.inputs[index], self._steps[node]
        if index not in step.host_inputs:
            return Way.BOXED if tensor in self._homes else Way.UPLOADED
        is_whole = isinstance(step, _Transfer) or tensor.dtype is dtypes.resource
        return Way.TENSOR if is_whole else Way.ARRAY

    def _as_one_node(
        self, group: list[Operation], uses: collections.Counter[SymbolicTensor]
    ) -> Operation:
        """It takes over those of the group's outputs that are used outside."""
        first, made = group[0], [y for node in group for y in node.outputs]
        taken = {
            node: [(x, self._way(node, i)) for i, x in enumerate(node.inputs)] for node in group
        }
        inputs = [
            *{pair: None for node in group for pair in taken[node] if pair[0].op not in taken}
        ]
        numbers = {pair: n for n, pair in enumerate([*inputs, *[(y, Way.BOXED) for y in made]])}
        inside = collections.Counter([x for node in group for x in node.inputs])
        outputs = [y for y in made if uses[y] > inside[y]]
        members, kept = [], {numbers[y, Way.BOXED] for y in outputs}
        for node in reversed(group):
            given = [numbers[y, Way.BOXED] for y in node.outputs]
            needed = [numbers[pair] for pair in taken[node]]
            spent = sorted({*needed, *given} - kept)
            kept.update(spent)
            members.append(Member(self._steps[node], node.label, needed, given, spent))
        ways, results = [way for _, way in inputs], [numbers[y, Way.BOXED] for y in outputs]
        attrs = {
            "segment": Segment(gpu_at(self._gpus[first]), ways, members[::-1], results),
            "Tin": tuple([self._carried(x) for x, _ in inputs]),
            "Tout": tuple(map(self._carried, outputs)),
            "_title": first.attrs.get("_title") or first.definition.title,
        }
        op = ops._StatefulLaunch if first.is_stateful else ops._Launch
        whole = Operation(first.graph, op, [x for x, _ in inputs], attrs, first.name, first.origin)
        whole.control_inputs, whole.outputs = first.control_inputs, outputs
        self._describe(group, inputs)
        for index, y in enumerate(outputs):
            y.op, y.value_index = whole, index
        return whole

    def _carried(self, tensor: SymbolicTensor) -> dtypes.DType:
        return dtypes.string if tensor in self._homes else tensor.dtype

    def _describe(self, group: list[Operation], inputs: list[tuple[SymbolicTensor, Way]]) -> None:
        first = group[0]
        gpu = _name(self._gpus[first])
        for x in [x for x, way in inputs if way is Way.UPLOADED]:
            self.transfers.append(f"the host to {gpu}, in a launch's arguments: {x.op.label}")
        if not isinstance(self._steps[first], _Transfer):
            how = (
                "a CUDA graph once its shapes repeat"
                if len(group) >= FEWEST_CAPTURED
                else "launched"
            )
            where = ", in each iteration" * bool(loop_depth(first.graph))
            self.launches.append(f"{gpu}{where}, {how}: {', '.join(node.type for node in group)}")
