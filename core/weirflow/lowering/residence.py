"""Decides which nodes of a graph run on a GPU, and so which tensors are there.

- A node runs on the GPU that it or its variable asks for. One that asks for no device follows its
  inputs. Either needs a GPU kernel.
- Bookkeeping stays on the host: counters, shapes, and whatever a predicate or an index needs, as
  long as it depends on nothing that a GPU computes.
- A loop variable is where its next value is computed, and an op on a list is with the list.

All start on the host, and move only towards a GPU, until nothing changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from weirflow.devices import inventory
from weirflow.devices.cuda import binding, lists
from weirflow.devices.cuda.eager import is_counter, no_kernel
from weirflow.devices.cuda.steps import Step
from weirflow.devices.names import gpu_of, merge
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.lowering.pipeline import device_of_constant
from weirflow.lowering.specialise import without_a_kernel

_CPU = -1  # As a request.


def loop_depth(graph: Graph | None) -> int:
    count = 0
    while graph is not None:
        count, graph = count + getattr(graph, "_is_loop", False), graph.parent
    return count


def _is_integral(x: SymbolicTensor) -> bool:
    return x.dtype.is_integer or x.dtype.is_bool


def _is_slight(x: SymbolicTensor) -> bool:
    """Whether it is a scalar, a counter, or may be a shape."""
    may_be_shape = _is_integral(x) and x.dims == (None,)
    return x.dims == () or is_counter(x) or may_be_shape


def _request(name: str) -> int | None:
    if (index := gpu_of(name)) is not None:
        return index if index < inventory.gpu_count() else _CPU
    return _CPU if "CPU" in name else None


class Residence:
    """`homes` has the GPU of each tensor that is on one, and `gpus` that of each such node.

    With `expands`, a node whose op is a composite counts as having a kernel.
    """

    def __init__(self, graph: Graph, input_gpus: Sequence[int | None], expands: bool) -> None:
        pairs = zip(graph.inputs, input_gpus, strict=False)
        self.homes = {x: gpu for x, gpu in pairs if gpu is not None}
        self.gpus: dict[Operation, int] = {}
        self._expands = expands
        self._nodes = list(graph.walk())
        self._holders = {inner: node for node in self._nodes for inner in node.subgraphs}
        self.steps: dict[Operation, Step] = {}
        for node in self._nodes:
            if not node.subgraphs and (step := binding.step_for(node.definition, node.attrs)):
                self.steps[node] = step
        self._wanted = self._wanted_on_host()
        count = -1
        while count != len(self.homes):
            count = len(self.homes)
            self._place(graph)

    def _wanted_on_host(self) -> set[SymbolicTensor]:
        """Predicates and indices, and the slight tensors that they are computed from."""
        pending = [node.inputs[i] for node, step in self.steps.items() for i in step.host_inputs]
        pending = [x for x in pending if x.dtype is not dtypes.resource]
        pending += [node.inputs[0] for node in self._nodes if node.type == "If"]
        pending += [node.attrs["cond"].outputs[0] for node in self._nodes if node.type == "While"]
        wanted: set[SymbolicTensor] = set()
        while pending:
            if (tensor := pending.pop()) not in wanted:
                wanted.add(tensor)
                pending += filter(_is_slight, self._sources(tensor))
        return wanted

    def _sources(self, tensor: SymbolicTensor) -> Iterator[SymbolicTensor]:
        node, index = tensor.op, tensor.value_index
        if node in self.steps and index in self.steps[node].host_outputs:
            return  # The host knows a shape, wherever the elements are.
        if node.type == "Placeholder" and node.graph in self._holders:
            node, index = self._holders[node.graph], node.graph.inputs.index(tensor) - 1
        if node.type == "If":
            yield from (branch.outputs[index] for branch in node.subgraphs)
        elif node.type != "While":
            yield from node.inputs
        elif 0 <= index < len(node.attrs["body"].outputs):
            body = node.attrs["body"]
            yield from (node.inputs[index], body.inputs[index + 1], body.outputs[index])

    def _place(self, graph: Graph) -> None:
        homes = self.homes
        for node in graph.nodes:
            if node.type == "While":
                self._place_loop(node)
            elif node.type == "If":
                for branch in node.subgraphs:
                    self._place(branch)
                    self._follow(node.outputs, branch.outputs)
            elif node.type in binding.PASSING_ON:
                self._follow(node.outputs, node.inputs)
            elif node not in self.gpus and (gpu := self._gpu_for(node)) is not None:
                self.gpus[node] = gpu
                on_host = self.steps[node].host_outputs if node in self.steps else ()
                homes |= {y: gpu for y in node.outputs if y.value_index not in on_host}

    def _follow(self, tensors: Sequence[SymbolicTensor], sources: Sequence[SymbolicTensor]) -> None:
        for y, x in zip(tensors, sources, strict=False):
            if x in self.homes:
                self.homes.setdefault(y, self.homes[x])

    def _place_loop(self, node: Operation) -> None:
        cond, body = node.subgraphs
        variables = body.inputs[1:]
        for x, first in zip(variables, node.inputs, strict=False):
            if x not in self._wanted:
                self._follow([x], [first])
        self._place(body)
        self._follow(variables, body.outputs)
        self._follow(cond.inputs[1:], variables)
        self._follow(node.outputs, variables)
        self._place(cond)

    def _gpu_for(self, node: Operation) -> int | None:
        if node.type in ("Const", "Placeholder"):
            return None
        step = self.steps.get(node)
        held = [self.homes[x] for x in node.inputs if x.dtype is dtypes.variant and x in self.homes]
        if step and node.type in lists.STEPS and (held or node.type in lists.READERS):
            return held[0] if held else None
        asked = self._asked(node)
        gpu = next(self._near(node), None) if asked is None else asked
        if node.definition._find_kernel(node.attrs) is None and node.type not in PRIMITIVES:
            if step is None or gpu in (None, _CPU):
                raise without_a_kernel(node)
        elif gpu in (None, _CPU) or self._is_bookkeeping(node):
            return None
        if step or (self._expands and binding.has_composite(node.definition, node.attrs)):
            return gpu
        is_refused = asked is not None and not inventory.may_fall_back()
        if is_refused and binding.is_numeric(node.definition, node.attrs):
            raise no_kernel(node.label)
        return None

    def _asked(self, node: Operation) -> int | None:
        handle = node.inputs[0] if node.inputs else None
        if handle is not None and handle.dtype is dtypes.resource and handle.op.type == "Const":
            home = _request(device_of_constant(handle.op))
            return _request(node.device) if home is None else home
        return _request(node.device)

    def _near(self, node: Operation) -> Iterator[int]:
        for x in node.inputs:
            if x in self.homes:
                yield self.homes[x]
            elif x.op.type == "Const" and (gpu := gpu_of(device_of_constant(x.op))) is not None:
                yield gpu

    def _is_bookkeeping(self, node: Operation) -> bool:
        data = [x for x in node.inputs if x.dtype.is_numpy_compatible]
        if node.outputs and all(y in self._wanted for y in node.outputs):
            depth = loop_depth(node.graph)  # What comes from outside a loop is fetched just once.
            return all(
                x not in self.homes or (x in self._wanted and loop_depth(x.graph) < depth)
                for x in node.inputs
            )
        if any(x in self.homes for x in node.inputs) or not all(map(_is_integral, data)):
            return False
        results = [y for y in node.outputs if y.dtype.is_numpy_compatible]
        return all(map(is_counter, results or data))

    def write(self) -> None:
        """Have each node name the device that it has been given."""
        for node in self._nodes:
            if node in self.gpus:
                node.device = merge(node.device, f"/device:GPU:{self.gpus[node]}")
            elif gpu_of(node.device) is not None and node.type != "Const":
                node.device = merge(node.device, "/device:CPU:0")
