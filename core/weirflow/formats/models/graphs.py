"""A function's graph, to and from JSON.

A GraphDef has no place for a custom gradient, for float64 attributes or for our random keys. This
form keeps all three, so a loaded function computes the same bits. docs/formats.md specifies it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.formats.models.structures import UnsavableError, read_dtype, read_kind, write_kind
from weirflow.formats.node_builder import MAX_OUTPUTS, fit_inputs
from weirflow.frontend.apply import add_node
from weirflow.frontend.cond import add_if
from weirflow.frontend.graphs import Graph
from weirflow.frontend.replay import Replay, loop_options
from weirflow.frontend.scopes import get_default_graph, working_in
from weirflow.frontend.tracing import function_graph
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir import graph as ir
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import depth, live_nodes
from weirflow.registry import catalog
from weirflow.registry.signature import REQUIRED, Attribute
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.cotangents import dense
from weirflow.transforms.custom_gradient import with_gradient

MAX_NESTING = 100  # JSON is read by recursion, five steps for each level.
MAX_REBUILDS = 64  # A body is built again when its shapes widen, and the bodies in it with it.


class Copy(Replay):
    """Copies a whole function, so that the copy draws the same random numbers."""

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.type == "_RunKey":
            return add_node(get_default_graph(), node.definition, [], node.attrs).outputs
        return super().emit(node, inputs)


class GraphWriter:
    """`number_of` gives the number of the saved object for an eager tensor or handle."""

    def __init__(self, number_of: Callable[[Any], int]) -> None:
        self._number_of = number_of
        self.ops: set[str] = set()

    def function(self, graph: ir.Graph) -> dict[str, Any]:
        """A copy has, as plain outputs, what gradients asked its loops and branches to save."""
        with working_in(None), function_graph("copy") as copy:
            inputs = [copy.add_input(x._kind, x.op.name) for x in graph.inputs]
            copy.finish(Copy().call(graph, inputs))
        return self._graph(copy, {})

    def _graph(self, graph: ir.Graph, numbers: dict[Operation, int]) -> dict[str, Any]:
        """Inputs and nodes are numbered in one sequence, which nested graphs go on with."""
        if depth(graph) > MAX_NESTING:
            raise UnsavableError(f"its loops and branches are nested over {MAX_NESTING} deep")
        refer = lambda tensor: [numbers[tensor.op], tensor.value_index]  # noqa: E731
        numbers = numbers | {x.op: len(numbers) + index for index, x in enumerate(graph.inputs)}
        nodes = []
        for node in live_nodes(graph, graph.outputs):
            if node not in numbers:
                own = node.inputs[: _own_input_count(node)]
                written: dict[str, Any] = {
                    "op": node.type,
                    "name": node.name,
                    "inputs": [refer(x) for x in own],
                    "attrs": self._attrs(node, numbers),
                }
                if node.control_inputs:
                    written["after"] = [numbers[control] for control in node.control_inputs]
                nodes.append(written)
                numbers[node] = len(numbers)
        inputs = [write_kind(tensor._kind) for tensor in graph.inputs]
        return {"inputs": inputs, "nodes": nodes, "outputs": [refer(y) for y in graph.outputs]}

    def _attrs(self, node: Operation, numbers: dict[Operation, int]) -> dict[str, Any]:
        self.ops.add(node.type)
        if node.type == "Const":
            return {"value": self._number_of(node.attrs["value"])}
        if node.type == "If":
            return {"branches": [self._graph(graph, numbers) for graph in node.subgraphs]}
        if node.type == "While":
            cond, body = (self._graph(graph, numbers) for graph in node.subgraphs)
            options = {key: x for key, x in loop_options(node).items() if key != "name"}
            return {"cond": cond, "body": body, **options}
        if node.type == "_CustomGradient":
            return self._rule(node)
        declared = node.definition.signature.inferred | node.definition.signature.attrs
        if any(attribute.kind == "object" for attribute in declared.values()):
            raise UnsavableError(f"{node.label} holds Python code. Write that part with ops")
        return {name: self._attr(node.attrs[name], declared[name]) for name in declared}

    def _attr(self, value: Any, attribute: Attribute) -> Any:
        writers = {
            "type": lambda x: x.name,
            "float": repr,
            "bytes": bytes.hex,
            "tensor": self._number_of,
        }
        write: Any = writers.get(attribute.kind, lambda x: x)
        return [write(item) for item in value] if attribute.is_list else write(value)

    def _rule(self, node: Operation) -> dict[str, Any]:
        """The gradient, as a function of the cotangents and of what the rule captures."""
        rule, count = node.attrs["rule"], len(node.outputs)
        end = count + rule.argument_count
        written: dict[str, Any] = {"results": count, "sources": rule.argument_count}
        try:
            with working_in(None), function_graph("rule") as graph:
                incoming = [graph.add_input(y._kind) for y in node.outputs]
                captures = [_parameter(graph, x) for x in node.inputs[end:]]
                needed = [carries_gradient(x) for x in node.inputs[count:end]]
                found = [dense(gradient) for gradient in rule(incoming, captures, needed)]
                graph.finish([gradient for gradient in found if gradient is not None])
        except Exception as error:  # As before it was saved, it fails only if it is used.
            return written | {"error": f"{type(error).__name__}: {error}"}
        return written | {"rule": self.function(graph), "given": [x is not None for x in found]}


def _parameter(graph: Graph, like: SymbolicTensor) -> Tensor:
    """An input that stands for the tensor. Axes and shapes that are constants stay so."""
    parameter = graph.add_input(like._kind)
    return (
        graph.take(like.op.attrs["value"])
        if like.op.type == "Const" and like.dtype.is_integer
        else parameter
    )


def _own_input_count(node: Operation) -> int:
    """The other inputs of an If or a While are what its graphs capture."""
    if node.type == "While":
        return len(node.attrs["body"].outputs)
    return 1 if node.type == "If" else len(node.inputs)


class _SavedRule:
    def __init__(self, saved: dict[str, Any], graph: Graph | None) -> None:
        self.argument_count = saved["sources"]
        self._saved, self._graph = saved, graph

    def __call__(self, incoming: Sequence[Any], captures: Sequence[Tensor], _: Any) -> list[Any]:
        if self._graph is None:
            raise ValueError(
                f"This custom gradient failed when it was traced. {self._saved['error']}"
            )
        found = iter(Replay().call(self._graph, [*incoming, *captures]))
        return [next(found) if is_given else None for is_given in self._saved["given"]]


class GraphReader:
    """Builds each node by its op, so that everything in the file is checked as a program's is."""

    def __init__(self, captured: Callable[[int], Tensor]) -> None:
        self._captured = captured
        self._depth = 0
        self._builds: dict[int, int] = {}

    def function(self, saved: dict[str, Any]) -> Graph:
        with working_in(None), function_graph("loaded") as graph:
            inputs = [graph.add_input(read_kind(kind)) for kind in saved["inputs"]]
            graph.finish(self._call(saved, [], *inputs))
        return graph

    def _call(self, saved: dict[str, Any], outer: list[Any], *inputs: Tensor) -> list[Tensor]:
        """`outer` has, for each earlier number, the outputs or, if there are none, the node."""
        self._depth += 1
        self._builds[id(saved)] = builds = self._builds.get(id(saved), 0) + 1
        if self._depth > MAX_NESTING + 1 or builds > MAX_REBUILDS * self._depth:
            raise ValueError(
                f"its loops and branches are nested too deeply (at most {MAX_NESTING})"
            )
        if len(inputs) != len(saved["inputs"]):
            raise ValueError("a loop or branch has the wrong number of inputs")
        graph, known = get_default_graph(), [*outer, *[[tensor] for tensor in inputs]]
        tensors = lambda references: [known[node][index] for node, index in references]  # noqa: E731
        for node in saved["nodes"]:
            after = [known[number] for number in node.get("after", ())]
            with graph.control_dependencies([x[0] if type(x) is list else x for x in after]):
                known.append(self._add(node, tensors(node["inputs"]), known) or graph.nodes[-1])
        self._depth -= 1
        return tensors(saved["outputs"])

    def _add(self, node: dict[str, Any], inputs: list[Tensor], known: list[Any]) -> list[Tensor]:
        op, name, attrs = node["op"], node["name"], node["attrs"]
        nested = lambda saved: functools.partial(self._call, saved, known)  # noqa: E731
        if op == "Const":
            return [self._captured(attrs["value"])]
        if op == "If":
            (selector,) = inputs
            if selector.dtype not in (dtypes.bool_, dtypes.int32) or not attrs["branches"]:
                raise ValueError(f"the If {name!r} needs branches, and a bool or int32 to select")
            return add_if(selector, [nested(branch) for branch in attrs["branches"]], name)
        if op == "While":
            options = {key: int(attrs[key]) for key in ("parallel_iterations", "checkpoints")}
            if options["parallel_iterations"] < 1:
                raise ValueError(f"the While {name!r} allows no iterations")
            cond = lambda *state: nested(attrs["cond"])(*state)[0]  # noqa: E731
            final, trips = add_while(cond, nested(attrs["body"]), inputs, name=name, **options)  # type: ignore[arg-type]
            return [*final, trips]
        if op == "_CustomGradient":
            rule = _SavedRule(attrs, self.function(attrs["rule"]) if "rule" in attrs else None)
            count, end = attrs["results"], attrs["results"] + attrs["sources"]
            return list(with_gradient(inputs[:count], inputs[count:end], inputs[end:], rule))
        definition = catalog.lookup(op)
        values = self._attrs(definition.signature, attrs)
        fit_inputs(definition.signature, values, inputs)
        return list(add_node(get_default_graph(), definition, inputs, values, name).outputs)

    def _attrs(self, signature: Any, saved: dict[str, Any]) -> dict[str, Any]:
        declared = signature.inferred | signature.attrs
        readers = {
            "type": read_dtype,
            "float": float,
            "bytes": bytes.fromhex,
            "tensor": self._captured,
        }
        values = {name: x.default for name, x in declared.items() if x.default is not REQUIRED}
        for name, value in saved.items():
            if (attribute := declared.get(name)) is None or attribute.kind == "object":
                raise ValueError(f"the op {signature.name} here has no attribute {name!r}")
            read: Any = readers.get(attribute.kind, lambda x: x)
            values[name] = attribute.convert(
                [*map(read, value)] if attribute.is_list else read(value)
            )
        if missing := declared.keys() - values.keys():
            raise ValueError(f"{signature.name} lacks the attribute {min(missing)!r}")
        if any(values[x.length_attr] > MAX_OUTPUTS for x in signature.outputs if x.length_attr):
            raise ValueError(f"{signature.name} has more than {MAX_OUTPUTS} outputs")
        return values
