"""Replaces the nodes that are on GPUs by `_Launch` nodes, which the host runs.

Steps that a CUDA graph could replay form a group. In a loop, the groups and the other steps that
follow one another then form one node, so that an iteration makes few calls into Python.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from weirflow.devices.cuda import binding, lists
from weirflow.devices.cuda.gpu import gpu_at
from weirflow.devices.cuda.replays import FEWEST_CAPTURED, LARGEST_CAPTURED, Replaying
from weirflow.devices.cuda.segments import Launch, Member, Segment, Way
from weirflow.devices.cuda.steps import Step
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.walks import has_effect
from weirflow.lowering.residence import Residence, loop_depth
from weirflow.passes.facts import cannot_fail, take_over
from weirflow.registry.catalog import ops

Group: TypeAlias = list[Operation]
Input: TypeAlias = tuple[SymbolicTensor, Way]


class Transfer(Step):
    """A Send and its Recv, in one. The host drives both ends."""


def known_bytes(tensor: SymbolicTensor) -> int | None:
    is_sized = is_known(tensor.dims) and binding.fits_a_gpu(tensor.dtype)
    return math.prod(tensor.dims) * tensor.dtype.size if is_sized else None  # type: ignore[arg-type]


class _Part(NamedTuple):
    """A step that does the work of these nodes."""

    step: Step
    nodes: Group
    inputs: list[Input]
    outputs: list[SymbolicTensor]


class Grouping:
    """`varying` has the host's tensors that change from iteration to iteration."""

    def __init__(self, residence: Residence, varying: Collection[SymbolicTensor]) -> None:
        self._homes, self._gpus, self._steps = residence.homes, residence.gpus, residence.steps
        self._varying = varying
        self.launches: list[str] = []
        self.uploads: list[str] = []

    def rewrite(self, graph: Graph) -> None:
        self._uses = collections.Counter([x for node in graph.nodes for x in node.inputs])
        self._uses.update(graph.outputs)
        singles = [[node] for node in graph.nodes]
        groups = [_joined(each) for each in self._gathered(singles, self._may_be_captured)]
        in_a_loop = loop_depth(graph) > 0
        calls = list(
            self._gathered(groups, lambda node: in_a_loop and self._may_share_a_call(node))
        )
        launches: dict[Operation, Operation] = {}
        graph.nodes = []
        for call in calls:
            node = self._as_one_node(call) if call[0][0] in self._gpus else call[0][0]
            node.control_inputs = [launches.get(c, c) for c in node.control_inputs]
            launches |= dict.fromkeys(_joined(call), node)
            graph.nodes.append(node)
        graph.targets = [launches[node] for node in graph.targets]

    def _may_share_a_call(self, node: Operation) -> bool:
        is_plain = node in self._gpus and not (node.control_inputs or node.is_stateful)
        return is_plain and not self._steps[node].host_outputs

    def _may_be_captured(self, node: Operation) -> bool:
        if not self._may_share_a_call(node):
            return False
        step, shapes = self._steps[node], [x.dims for x in node.inputs]
        return (
            step.can_capture(shapes if all(map(is_known, shapes)) else None)  # type: ignore[arg-type]
            and not any(node.inputs[index] in self._varying for index in step.host_inputs)
            and all((known_bytes(y) or 0) <= LARGEST_CAPTURED for y in node.outputs)
        )

    def _gathered(
        self, groups: Sequence[Group], joins: Callable[[Operation], bool]
    ) -> Iterator[list[Group]]:
        """The groups in an order that they can run in, with those together that start with a node
        that `joins`. Another goes before those if it can, and otherwise waits behind them. Nothing
        that can fail changes places with an effect."""
        together: list[Group] = []
        behind: list[Group] = []
        is_behind: dict[Operation, bool] = {}  # For each node of both.
        has_effect_behind = False
        for group in groups:
            first = group[0]
            senders = [*[x.op for node in group for x in node.inputs], *first.control_inputs]
            waits = [is_behind[sender] for sender in senders if sender in is_behind]
            keeps_its_place = has_effect_behind and not all(map(_is_harmless, group))
            if joins(first):
                is_apart = bool(together) and self._gpus[first] != self._gpus[together[0][0]]
                if is_apart or keeps_its_place or any(waits):
                    yield from (together, *[[each] for each in behind])
                    together, behind, is_behind, has_effect_behind = [], [], {}, False
                together.append(group)
                is_behind |= dict.fromkeys(group, False)
            elif waits or keeps_its_place or (together and has_effect(first)):
                behind.append(group)
                is_behind |= dict.fromkeys(group, True)
                has_effect_behind = has_effect_behind or has_effect(first)
            else:
                yield [group]
        yield from filter(None, (together, *[[each] for each in behind]))

    def _way(self, node: Operation, index: int) -> Way:
        tensor, step = node.inputs[index], self._steps[node]
        if index not in step.host_inputs:
            return Way.BOXED if tensor in self._homes else Way.UPLOADED
        is_whole = isinstance(step, Transfer) or tensor.dtype is dtypes.resource
        return Way.TENSOR if is_whole else Way.ARRAY

    def _part_for(self, group: Group) -> _Part:
        parts = []
        for node in group:
            inputs = [(x, self._way(node, index)) for index, x in enumerate(node.inputs)]
            parts.append(_Part(self._steps[node], [node], inputs, node.outputs))
        if len(parts) == 1 and all(way is not Way.UPLOADED for _, way in parts[0].inputs):
            return parts[0]
        segment, inputs, outputs = self._segment(parts)
        return _Part(Replaying(segment), group, inputs, outputs)

    def _segment(self, parts: list[_Part]) -> tuple[Segment, list[Input], list[SymbolicTensor]]:
        """It takes what they need from outside, and gives what is used outside."""
        made = {y: None for part in parts for y in part.outputs}
        inputs = [*{pair: None for part in parts for pair in part.inputs if pair[0] not in made}]
        numbers = {pair: n for n, pair in enumerate([*inputs, *[(y, Way.BOXED) for y in made]])}
        inside = collections.Counter([x for p in parts for node in p.nodes for x in node.inputs])
        outputs = [y for y in made if self._uses[y] > inside[y]]
        results = [numbers[y, Way.BOXED] for y in outputs]
        members, needed_later = [], set(results)
        for step, (node, *_), taken, given in reversed(parts):
            sources, targets = [numbers[x] for x in taken], [numbers[y, Way.BOXED] for y in given]
            updates = node.type in lists.STEPS and node.type not in lists.READERS
            updated = [numbers[x] for x in taken if updates and x[0].dtype is dtypes.variant]
            shared = [number for number in updated if number in needed_later]
            spent = sorted({*sources, *targets} - needed_later)
            needed_later.update(spent)
            members.append(Member(step, node.label, sources, targets, spent, shared))
        return Segment([way for _, way in inputs], members[::-1], results), inputs, outputs

    def _as_one_node(self, groups: list[Group]) -> Operation:
        """It takes over those of their outputs that are used outside."""
        first, parts = groups[0][0], [self._part_for(group) for group in groups]
        segment, inputs, outputs = self._segment(parts)
        for part in parts:
            self._describe(part)
        attrs = {
            "launch": Launch(gpu_at(self._gpus[first]), segment),
            "Tin": tuple([self._carried(x) for x, _ in inputs]),
            "Tout": tuple(map(self._carried, outputs)),
            "_title": first.attrs.get("_title") or first.definition.title,
        }
        op = ops._StatefulLaunch if first.is_stateful else ops._Launch
        whole = Operation(first.graph, op, [x for x, _ in inputs], attrs, first.name, first.origin)
        whole.control_inputs = first.control_inputs
        take_over(whole, outputs)
        return whole

    def _carried(self, tensor: SymbolicTensor) -> dtypes.DType:
        return dtypes.string if tensor in self._homes else tensor.dtype

    def _describe(self, part: _Part) -> None:
        first = part.nodes[0]
        gpu = f"GPU:{self._gpus[first]}"
        for x in [x for x, way in part.inputs if way is Way.UPLOADED]:
            self.uploads.append(f"the host to {gpu}, in a launch's arguments: {x.op.label}")
        if not isinstance(part.step, Transfer):
            is_graph = len(part.nodes) >= FEWEST_CAPTURED
            how = "a CUDA graph once its shapes repeat" if is_graph else "one by one"
            where = ", in each iteration" * bool(loop_depth(first.graph))
            self.launches.append(f"{gpu}{where}, {how}: {', '.join(n.type for n in part.nodes)}")


def _joined(groups: Sequence[Group]) -> Group:
    return [node for group in groups for node in group]


def _is_harmless(node: Operation) -> bool:
    return not node.is_stateful and (not node.inputs or cannot_fail(node))
