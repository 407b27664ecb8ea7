"""The first stage of compiling: a copy of the graph in which every node has a kernel.

It keeps what the outputs and effects need, infers shapes afresh from the inputs' (so nothing
that `set_shape` claimed is trusted), expands composite ops, and ties variables and random streams
to the state that this run uses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from weirflow.frontend.apply import expand
from weirflow.frontend.graphs import Graph
from weirflow.frontend.random_keys import Streams, global_streams
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import get_default_graph, working_in
from weirflow.intrinsics.primitives import PRIMITIVES, loosened
from weirflow.ir import graph as ir
from weirflow.ir.errors import InvalidArgumentError, UnimplementedError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import live_nodes
from weirflow.registry import catalog
from weirflow.registry.catalog import ops


def _no_session(node: Operation) -> Tensor:
    raise InvalidArgumentError(f"{node.label}: a graph's variable can only be used in a Session.")


def without_a_kernel(node: Operation) -> UnimplementedError:
    if node.definition._find_kernel(node.attrs, "GPU") is None:
        return UnimplementedError(f"{node.label}: there is no kernel for these dtypes.")
    return UnimplementedError(
        f'{node.label}: it has only a GPU kernel. Put it in a `wf.device("/gpu:0")` block.'
    )


class State(NamedTuple):
    """Where a run's random keys come from, and the handle for each VarHandleOp. `cpus` is how
    many logical devices a session has, if it has its own number. `device` is what is asked for
    around the whole graph, and `input_gpus` says which inputs will come on a GPU."""

    streams: Streams = global_streams
    variable: Callable[[Operation], Tensor] = _no_session
    cpus: int | None = None
    logs_placement: bool = False
    hides_gpus: bool = False
    device: str = ""
    input_gpus: tuple[int | None, ...] = ()

    @classmethod
    def on_gpus(cls, asked: int | None = None, *of_inputs: int | None) -> State:
        return cls(device="" if asked is None else f"/device:GPU:{asked}", input_gpus=of_inputs)


class Specialise(Replay):
    def __init__(self, state: State, outputs: Sequence[SymbolicTensor], source: ir.Graph) -> None:
        super().__init__()
        self._state, self._source, self._outputs = state, source, outputs
        self._saved: dict[ir.Graph, Iterable[SymbolicTensor]] = {}
        self._used: set[SymbolicTensor] = set(outputs)
        self.has_primitives = any(node.type in PRIMITIVES for node in source.nodes)

    def nodes_of(self, graph: ir.Graph) -> Iterable[Operation]:
        outputs = self._outputs if graph is self._source else graph.outputs
        kept = [*outputs, *[x for x in self._saved.get(graph, ()) if x.graph is graph]]
        nodes = live_nodes(graph, kept)
        self._used.update(kept, *[node.inputs for node in nodes])
        return nodes

    def saved_by(self, node: Operation) -> list[SymbolicTensor]:
        asked = list(node.attrs["saved"].items())  # Another thread's gradient may add more.
        saved = [x for x, index in asked if node.outputs[index] in self._used]
        self._saved |= dict.fromkeys(node.subgraphs, saved)
        return saved

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        graph, op = get_default_graph(), node.definition
        if node.type == "_RunKey":
            return [ops._AdvanceKey(self._state.streams.handle(node.attrs["seed"]))]
        if node.type == "VarHandleOp":
            handle = self._state.variable(node)
            graph.root.take(handle).op.device = node.device
            return [handle]
        if node.type == "Placeholder":
            raise InvalidArgumentError(f"{node.label} must be fed a value.")
        if node.type == "Const" and node.control_inputs and self.has_primitives:
            return [ops.Identity(node.attrs["value"], name=node.name)]  # It may be dead.
        if node.type in PRIMITIVES:
            return self._primitive(node, inputs)
        if node.type in ("Const", "If", "While") or op._find_kernel(node.attrs) is not None:
            return super().emit(node, inputs)
        if self._is_for_a_gpu(node, graph._device):
            return super().emit(node, inputs)
        if "composite" not in op._rules:
            raise without_a_kernel(node)
        return self._expanded(node, inputs, graph)

    def _is_for_a_gpu(self, node: Operation, device: str) -> bool:
        """Whether a GPU's kernel is to run a node that has none on the CPU."""
        if "GPU" in device:
            from weirflow.devices import inventory, names

            count = 0 if self._state.hides_gpus else inventory.gpu_count()
            is_near = (names.gpu_of(device) or 0) < count
        else:  # It may follow an input there. If it does not, only a composite could stand in.
            has_input = any(gpu is not None for gpu in self._state.input_gpus)
            is_near = has_input and "composite" not in node.definition._rules
        if is_near:
            catalog.load_gpu_kernels()
        return is_near and node.definition._find_kernel(node.attrs, "GPU") is not None

    def _expanded(self, node: Operation, inputs: list[Tensor], graph: Graph) -> Sequence[Tensor]:
        """The composite's nodes, traced aside and then specialised like any others."""
        aside = Graph(graph, _function=node.name)
        aside._device = node.device
        with working_in(aside), aside.attributed_to(node.origin), aside.name_scope(f"{node.name}/"):
            aside.finish(expand(node.definition, inputs, node.attrs))
        gates = []
        if self.has_primitives:  # All of them must be in the node's frame, and dead with it.
            gates = [ops.Identity(x) for x in inputs if isinstance(x, SymbolicTensor)]
        with graph.control_dependencies(gates):
            outputs = self.call(aside, ())
            return [ops.Identity(y) for y in outputs] if gates else outputs

    def _primitive(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        """A Merge is copied without its back edges, which `close_loops` adds."""
        if node.type == "Merge":
            inputs = [self.values[x] for x in node.inputs if x in self.values]
            if not inputs:
                raise InvalidArgumentError(f"{node.label} is in a cycle that nothing enters.")
            if len(inputs) < len(node.inputs):
                kinds = [loosened(inputs[0]._kind), node.outputs[1]._kind]
                graph = get_default_graph()
                return graph.add_node(node.definition, inputs, node.attrs, node.name, kinds).outputs
        return super().emit(node, inputs)

    def close_loops(self) -> None:
        for node in self._source.nodes:
            if node.type == "Merge" and node.outputs[0] in self.values:
                copy = self.values[node.outputs[0]].op  # type: ignore[attr-defined]
                copy.inputs = [copy.graph.take(self.values[x]) for x in node.inputs]


def specialise(
    source: ir.Graph,
    outputs: Sequence[SymbolicTensor],
    kinds: Sequence[Kind] | None,
    state: State,
    walk: type[Specialise] = Specialise,
) -> Graph:
    """The graph as a function of inputs of these kinds, with these outputs."""
    graph = Graph(_function=getattr(source, "name", None) or "run")
    replay = walk(state, outputs, source)
    with working_in(graph):
        for x, kind in zip(source.inputs, kinds or [x._kind for x in source.inputs], strict=True):
            graph.add_input(kind, x.op.name)
        with graph._setting("_device", state.device):
            replay.call(source, graph.inputs)
        for old, new in zip(source.inputs, graph.inputs, strict=True):
            new.op.device = old.op.device if old in replay._used else ""
        replay.close_loops()
        graph.finish([replay.value(y) for y in outputs])
        graph.targets = replay.copies_of(source.targets)
    return graph
