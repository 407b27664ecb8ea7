"""`wf.explain`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from weirflow.frontend import nest
from weirflow.frontend.function.concrete import ConcreteFunction
from weirflow.frontend.function.polymorphic import function
from weirflow.frontend.tracing import refuse_captures
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph
from weirflow.ir.shapes import is_known
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.lowering import tiers
from weirflow.lowering.pipeline import has_primitives, may_span_devices, may_use_gpus
from weirflow.lowering.settings import current_settings
from weirflow.lowering.specialise import State, specialise
from weirflow.passes.memory import peak_bytes
from weirflow.passes.options import PASSES, Options
from weirflow.passes.pipeline import optimise
from weirflow.passes.rewriter import Report
from weirflow.passes.text import graph_lines
from weirflow.runtime.dispatch import current


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Print the graph that `fn(*args, **kwargs)` would run, what each pass did to it, the memory
    that it needs and the tier that runs each loop. Nothing is run. For a graph that spans
    devices or uses a GPU, it prints what runs on each and the transfers between them.

    `fn` is a `wf.function`, a concrete function, or a Python function to trace. An argument may
    be a `TensorSpec`.
    """
    if not isinstance(fn, ConcreteFunction):
        traced: Any = fn if hasattr(fn, "get_concrete_function") else function(fn)
        fn = traced.get_concrete_function(*args, **kwargs)
    source, settings = fn.graph, current_settings()
    refuse_captures(source)
    state = _state_for(source, (args, kwargs))
    graph = specialise(source, source.outputs, [x._kind for x in source.inputs], state)
    uses_gpus = may_use_gpus(graph, state) and _gpu_runs().mark(graph, state.input_gpus)
    if may_span_devices(graph):
        from weirflow.lowering import distribution

        if (parts := distribution.partitions_of(graph, State(), settings)) is not None:
            return _print(graph_lines(source), distribution.describe(parts))
    if uses_gpus and not has_primitives(graph):
        graph = _gpu_runs().prepared(graph, state.input_gpus, settings)
        lines = list(graph_lines(graph))
        done = _gpu_runs().offload(graph, state.input_gpus, keeps_outputs=True)
        return _print(lines, {"Launches": done.launches, "Transfers": done.transfers})
    count, peak = _count(graph), peak_bytes(graph)
    if not settings.optimize:
        passes = ["The optimiser is off."]
    elif has_primitives(graph):
        passes = ["The optimiser leaves graphs with Switch and Merge nodes as they are."]
    else:
        passes = list(_deeds(optimise(graph, settings.options), settings.options))
    sections = {
        f"Passes ({count} nodes before, {_count(graph)} after)": passes,
        "Memory": list(_memory(graph, peak, settings.options.memory_budget)),
        "Execution": tiers.describe(graph),
    }
    return _print(graph_lines(graph), sections)


def _gpu_runs() -> Any:
    return importlib.import_module("weirflow.lowering.gpu_runs")


def _state_for(graph: Graph, arguments: Any) -> State:
    """The GPU that is asked for, and those that hold the arguments."""
    tensors = [
        x for x in nest.flatten(arguments) if isinstance(x, Tensor | TensorSpec | np.ndarray)
    ]
    gpus = [getattr(x, "_home", None) for x in tensors]
    return State.on_gpus(current().gpu, *(gpus if len(gpus) == len(graph.inputs) else ()))


def _print(graph: Iterable[str], sections: dict[str, list[str]]) -> None:
    print(*graph, sep="\n")
    for title, lines in sections.items():
        print(f"\n{title}:", *lines, sep="\n  ")


def _count(graph: Graph) -> int:
    return sum(node.type not in ("Const", "Placeholder") for node in graph.walk())


def _deeds(report: Report, options: Options) -> Iterator[str]:
    for name in PASSES:
        deeds = [f"{what} {n}" for (owner, what), n in report.items() if owner == name and n]
        yield f"{name}: {'off' if name in options.disabled else ', '.join(deeds) or 'nothing'}"


def _size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def _memory(graph: Graph, before: int, budget: int | None) -> Iterator[str]:
    peak = peak_bytes(graph)
    sizes = f"{_size(peak)} ({_size(before)} unoptimised)"
    yield f"Expected peak memory: {sizes}, besides inputs and constants."
    tensors = [y for node in graph.walk() for y in node.outputs]
    if not all(is_known(y.dims) for y in tensors):
        yield "Some sizes are not known until it runs. Each counts as 1 here."
    if any(y.dtype is dtypes.variant for y in tensors):
        yield "The items of tensor arrays, and what loops save for gradients, come on top."
    if budget is not None:
        yield f"That is {'within' if peak <= budget else 'over'} the budget of {_size(budget)}."
