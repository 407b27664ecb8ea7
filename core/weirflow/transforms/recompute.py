"""`recompute_grad`: a function whose intermediate values are not kept, but computed again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.cond import trace_aside
from weirflow.frontend.conversion import convert_to_tensor, is_tensor
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import control_dependencies, executing_eagerly, unrecorded
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import ancestors
from weirflow.registry.catalog import ops
from weirflow.transforms.custom_gradient import with_gradient
from weirflow.transforms.repeating import Repeating, is_unrepeatable, reading_first
from weirflow.transforms.reverse import Recorder, backpropagate
from weirflow.transforms.scripts import is_taped, scripted


class _Recomputation:
    """The gradient rule of a block: a graph with no inputs, whose captures are the sources."""

    def __init__(self, block: Graph) -> None:
        self._block = block
        self.sources = list(block.captures)
        self.argument_count = len(self.sources)
        nodes = ancestors(block.outputs, until=lambda tensor: tensor.graph is not block)
        self.kept = [y for node in nodes if is_unrepeatable(node) for y in node.outputs]

    def __call__(
        self, incoming: Sequence[Any], captures: Sequence[Tensor], needed: Any
    ) -> list[Any]:
        values = dict(zip([*self.sources, *self.kept], captures, strict=True))
        wanted = [x for x, is_needed in zip(self.sources, needed, strict=True) if is_needed]
        floats = [x for x in values if x.dtype.is_floating and x.op.type != "Const"]
        delayed = list(dict.fromkeys([*wanted, *floats]))
        recalled = ops._Recall([*incoming, *[values[x] for x in delayed]])
        incoming = recalled[: len(incoming)]
        values.update(zip(delayed, recalled[len(incoming) :], strict=True))
        recorder = Recorder()
        with recorder.recording():
            outputs = Repeating(self._block, values, values.__getitem__).call(self._block, ())
        seeds = zip(outputs, incoming, strict=True)
        found = iter(backpropagate(recorder.steps, seeds, [values[x] for x in wanted]))
        return [next(found) if is_needed else None for is_needed in needed]


def _traced(function: Callable[[], Any]) -> Any:
    results = []

    def flat_function() -> list[Tensor]:
        results.append(function())
        leaves = nest.flatten(results[0], expand_composites=True)
        return [convert_to_tensor(leaf) for leaf in leaves if is_tensor(leaf)]

    block = trace_aside(reading_first(flat_function))
    rule, first = _Recomputation(block), Replay()
    with unrecorded(), control_dependencies(block.outer_controls):
        outputs = first.call(block, ())
    captures = [*rule.sources, *map(first.value, rule.kept)]
    found = iter(with_gradient(outputs, rule.sources, captures, rule) if outputs else ())
    return nest.map_structure(
        lambda leaf: next(found) if is_tensor(leaf) else leaf, results[0], expand_composites=True
    )


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, whose gradient computes its intermediate values again, so that none are kept.

    Its Python code and its effects run once. The second time has the same random numbers,
    variable values and callback results as the first.
    """

    @functools.wraps(f)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = functools.partial(f, *args, **kwargs)
        if not executing_eagerly():
            return _traced(call)
        if not is_taped():
            return call()
        with scripted():
            return call()

    return wrapper
