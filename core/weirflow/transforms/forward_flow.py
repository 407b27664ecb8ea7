"""Forward mode through If, While and calls: a copy that computes the tangents beside the values.

The copy takes the original's place, so effects happen once, and nothing is saved.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from weirflow.frontend.cond import finish_if, trace_aside, trace_branch
from weirflow.frontend.replay import Replay, loop_options
from weirflow.frontend.scopes import get_default_graph, working_in
from weirflow.frontend.tracing import GraphFunction, function_graph
from weirflow.frontend.while_loop import add_while
from weirflow.intrinsics.structured import saved_output
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import Activity
from weirflow.transforms.cotangents import cotangent_kind, zeros_like
from weirflow.transforms.reverse import NoGradient
from weirflow.transforms.tangents import Tangents


class _Pushing(Replay):
    """Copies nodes, and computes their tangents."""

    def __init__(self, tangents: Tangents) -> None:
        super().__init__()
        self._tangents = tangents

    def tangent(self, old: SymbolicTensor) -> Any:
        value = self.value(old)
        is_eager = not isinstance(value, SymbolicTensor)
        return self._tangents._get(get_default_graph().take(value) if is_eager else value)

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        outputs = super().emit(node, inputs)
        if node.inputs and not node.subgraphs:
            taken = list(map(get_default_graph().take, inputs))
            self._tangents.record(node.definition, taken, node.attrs, outputs)
        return outputs

    def _varying(self, node: Operation, tensors: Iterable[SymbolicTensor]) -> list[int]:
        """The positions of those of the tensors that the node's tangents can reach."""
        sources = [x for x in node.inputs if self.tangent(x) is not None]
        activity = Activity([node], sources, ())
        return [index for index, tensor in enumerate(tensors) if activity.varies(tensor)]

    def _filled(self, olds: Iterable[SymbolicTensor], errors: list[NoGradient]) -> list[Tensor]:
        """A tensor for each tangent. An error is noted, and then stands for all the node's."""
        found = [(self.tangent(old), self.value(old)) for old in olds]
        errors += [tangent for tangent, _ in found if isinstance(tangent, NoGradient)]
        return [t if isinstance(t, Tensor) else zeros_like(value) for t, value in found]

    def _finish(
        self, node: Operation, outputs: Sequence[Any], varying: list[int], errors: list[NoGradient]
    ) -> list[Tensor]:
        """Part the copy's outputs into values and tangents, and save what the original saves."""
        count = len(outputs) - len(varying)
        for index, tangent in zip(varying, outputs[count:], strict=True):
            self._tangents._set(outputs[index], tangent)
        for y in outputs[:count] if errors else ():
            self._tangents._set(y, errors[0])
        for inner, index in node.attrs["saved"].items():
            copy: Any = self.value(inner)
            copy.set_shape(inner.dims)  # Its gradient relies on that.
            self.values[node.outputs[index]] = saved_output(outputs[0].op, copy)
        return list(outputs[:count])

    def emit_while(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        cond, body = node.subgraphs
        count, errors = len(body.outputs), list[NoGradient]()
        varying = self._varying(node, body.inputs[1:])

        def step(index: Tensor, *state: Tensor) -> list[Tensor]:
            for j, tangent in zip(varying, state[count:], strict=True):
                self._tangents._set(state[j], tangent)
            results = self.call(body, [index, *state[:count]])
            return results + self._filled([body.outputs[j] for j in varying], errors)

        final, trips = add_while(
            lambda index, *state: self.call(cond, [index, *state[:count]])[0],
            step,
            inputs[:count] + self._filled([node.inputs[j] for j in varying], errors),
            **loop_options(node),
        )
        return self._finish(node, [*final[:count], trips, *final[count:]], varying, errors)

    def emit_if(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        branches, errors = node.subgraphs, list[NoGradient]()
        varying = self._varying(node, node.outputs[: len(branches[0].outputs)])

        def copy(branch: Any) -> list[Tensor]:
            results = self.call(branch, ())
            return results + self._filled([branch.outputs[j] for j in varying], errors)

        traced = [trace_branch(functools.partial(copy, branch)) for branch in branches]
        graphs, results = zip(*traced, strict=True)
        return self._finish(node, finish_if(inputs[0], graphs, results, node.name), varying, errors)


def add_with_tangents(add: Callable[[], list[Tensor]], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs of the If or While that `add` makes, with tangents for the open accumulators.

    Each accumulator copies what the one inside it has made. Only the last copy is kept.
    """
    state = current()
    accumulators = [each for each in reversed(state.recorders) if isinstance(each, Tangents)]
    if not any(each.watches(x) for each in accumulators for x in inputs):
        return add()
    graph = trace_aside(add)
    for number, accumulator in enumerate(accumulators):
        replay = _Pushing(accumulator)
        if accumulator is accumulators[-1]:
            with working_in(state.graph, accumulator._before()):
                outputs = replay.call(graph, ())
        else:
            graph = trace_aside(functools.partial(replay.call, graph, ()))
        for inner in accumulators[:number]:
            inner._follow(replay.values)
    return outputs


class _Jvp:
    """A function that also takes the tangents of some inputs and captures, and gives its outputs'.

    `found` has, for each output, the position of its tangent among the results, an error or None.
    """

    def __init__(self, function: GraphFunction, given: Sequence[bool]) -> None:
        tangents, source = Tangents(), function.graph
        replay = _Pushing(tangents)
        with working_in(None), function_graph(f"{source.name}_jvp") as graph:
            inputs = [graph.add_input(x._kind, x.op.name) for x in source.inputs]
            captured = [graph.take(x.op.attrs["value"]) for x in function.captured]
            for x, is_given in zip([*inputs, *captured], given, strict=True):
                if is_given:
                    tangents._set(x, graph.add_input(cotangent_kind(x), "tangent"))
            replay.call(source, inputs)
            results = [replay.value(y) for y in function.outputs]
            self.found = [replay.tangent(y) for y in function.outputs]
            for index, tangent in enumerate(self.found):
                if isinstance(tangent, Tensor):
                    self.found[index] = len(results)
                    results.append(tangent)
            graph.finish(results)
        self.function = GraphFunction(graph)


def call_with_tangents(
    function: GraphFunction, inputs: Sequence[Tensor], recorders: Sequence[Any]
) -> list[Tensor]:
    """Run the function eagerly, for the accumulators among these recorders. Tapes see how the
    tangents came about, but not the results."""
    if not isinstance(accumulator := recorders[-1], Tangents):
        return function.run(inputs)
    captured = [x.op.attrs["value"] for x in function.captured]
    tangents = [accumulator._get(x) for x in (*inputs, *captured)]
    errors = [tangent for tangent in tangents if isinstance(tangent, NoGradient)]
    others = recorders[:-1]
    if errors or all(tangent is None for tangent in tangents):
        outputs = call_with_tangents(function, inputs, others) if others else function.run(inputs)
        for y in outputs if errors else ():
            accumulator._set(y, errors[0])
        return outputs
    key = "jvp", tuple([tangent is not None for tangent in tangents])
    jvp = function.derived.get(key) or function.derived.setdefault(key, _Jvp(function, key[1]))
    with working_in(None, others):
        results = jvp.function([*inputs, *[t for t in tangents if t is not None]])
    with working_in(None, [each for each in others if isinstance(each, Tangents)]):
        outputs = [ops.Identity(y) for y in results[: len(jvp.found)]]
    for y, found in zip(outputs, jvp.found, strict=True):
        accumulator._set(y, results[found] if isinstance(found, int) else found)
    return outputs
