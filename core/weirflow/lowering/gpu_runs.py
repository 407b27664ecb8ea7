"""From a specialised graph that uses GPUs to something that runs."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from weirflow.devices.cuda import binding
from weirflow.devices.cuda.gpu import gpu_at, settle
from weirflow.devices.cuda.tensors import as_tensor, to_gpu
from weirflow.devices.names import gpu_of
from weirflow.frontend.devices import eagerly_on
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import get_default_graph
from weirflow.ir.errors import OpError
from weirflow.ir.graph import Operation
from weirflow.ir.tensor import Tensor
from weirflow.lowering.offloading import Offloading
from weirflow.lowering.pipeline import (
    Executable,
    distributed,
    executor_for,
    has_primitives,
    optimised,
)
from weirflow.lowering.regions import contract
from weirflow.lowering.residence import Residence
from weirflow.lowering.settings import Settings
from weirflow.lowering.specialise import Specialise, State, specialise
from weirflow.runtime.boxes import box, unbox

_FOR_THE_CPU = frozenset(["remapping", "row_fusion"])  # They make ops with CPU kernels alone.


class _Expand(Specialise):
    """Replaces each node on a GPU that has no kernel there by its composite."""

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        op, attrs = node.definition, node.attrs
        is_on_gpu = gpu_of(node.device) is not None and not node.subgraphs
        if is_on_gpu and binding.has_composite(op, attrs) and not binding.step_for(op, attrs):
            try:
                return self._expanded(node, inputs, get_default_graph())
            except (OpError, TypeError, ValueError):  # It needs to know more of the shapes.
                pass
        return super().emit(node, inputs)


def mark(graph: Graph, input_gpus: Sequence[int | None]) -> bool:
    """Write each node's device. Returns whether a GPU has anything to do, or to hand back."""
    residence = Residence(graph, input_gpus, expands=True)
    residence.write()
    return bool(residence.gpus or residence.homes)


def prepared(graph: Graph, input_gpus: Sequence[int | None], settings: Settings) -> Graph:
    """A copy of a marked graph, optimised, in which every node on a GPU has a kernel there."""
    options = settings.options._replace(disabled=settings.options.disabled | _FOR_THE_CPU)
    with eagerly_on("/device:CPU:0"):  # Constants are folded on the host.
        graph = specialise(graph, graph.outputs, None, State(), _Expand)
        Residence(graph, input_gpus, expands=False).write()
        for node in graph.walk():
            if node.subgraphs:  # If the optimiser makes selects of it, each follows its inputs.
                node.device = ""
        return optimised(graph, settings._replace(options=options))


def offload(graph: Graph, input_gpus: Sequence[int | None], keeps_outputs: bool) -> Offloading:
    return Offloading(graph, Residence(graph, input_gpus, expands=False), keeps_outputs)


def tier_for(settings: Settings) -> str:
    """Machine code would gain nothing between launches."""
    return "plan" if settings.executor == "auto" else settings.executor


def compile_for_gpus(graph: Graph, state: State, settings: Settings) -> Executable | None:
    """The executor for a specialised graph, or None if all of it stays on the host."""
    input_gpus = state.input_gpus
    if not mark(graph, input_gpus):
        return None
    if (spanning := distributed(graph, state, settings)) is not None:
        return GpuExecutable(spanning)
    if has_primitives(graph):  # Values pass through the primitives on the host.
        contract(graph, [[node] for node in graph.nodes], settings, whole_loops=True)
        return GpuExecutable(executor_for(graph, "frames"))
    graph = prepared(graph, input_gpus, settings)
    output_gpus = offload(graph, input_gpus, keeps_outputs=True).output_gpus
    if settings.probes:
        settings.probes.graph = graph
    return GpuExecutable(executor_for(graph, tier_for(settings)), input_gpus, output_gpus)


class GpuExecutable:
    """Boxes the inputs and opens the outputs that are on GPUs, and ends each run by raising for
    any bad value that a kernel has met. Only for that does it wait."""

    def __init__(
        self,
        inner: Executable,
        input_gpus: Sequence[int | None] = (),
        output_gpus: Sequence[int | None] = (),
    ) -> None:
        self._inner = inner
        self._boxed = [(i, gpu_at(gpu)) for i, gpu in enumerate(input_gpus) if gpu is not None]
        self._opened = [(i, gpu_at(gpu)) for i, gpu in enumerate(output_gpus) if gpu is not None]

    def __call__(self, inputs: Sequence[Tensor], timeout: float = 0) -> list[Tensor]:
        given: list[Any] = list(inputs)
        for index, gpu in self._boxed:
            with gpu:
                given[index] = box(to_gpu(gpu, given[index]))
        try:
            outputs: list[Any] = self._inner(given, timeout)
        except Exception:
            settle()  # A bad value came before whatever else went wrong.
            raise
        except BaseException:
            with contextlib.suppress(OpError):  # Ctrl-C goes first, and the report is cleared.
                settle()
            raise
        settle()
        for index, gpu in self._opened:
            outputs[index] = as_tensor(gpu, unbox(outputs[index]))
        return outputs
