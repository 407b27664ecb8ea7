"""The ops that call a GraphDef's functions. They become `If` and `While` nodes, or are inlined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from weirflow.formats.attributes import read_attr
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.node_order import Entry, in_order, node_name
from weirflow.frontend.cond import add_if, as_predicate
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

MAX_CALL_DEPTH = 50
MAX_INLINED_NODES = 5_000_000

Attrs: TypeAlias = Mapping[str, Any]  # AttrValue messages.
Call: TypeAlias = Callable[[Any, Sequence[Tensor]], list[Tensor]]
"""Inlines the function that a NameAttrList names, on these arguments."""


class Library:
    """A GraphDef's functions, by name."""

    def __init__(self, library: Any) -> None:
        self.functions = {function.signature.name: function for function in library.function}
        self._bodies: dict[str, list[Entry]] = {}

    def find(self, name: str) -> Any:
        if name not in self.functions:
            raise InvalidGraphError(f"The graph's library has no function {name!r}.")
        return self.functions[name]

    def body(self, name: str) -> list[Entry]:
        """A function's nodes, in an order in which they can be built."""
        if name not in self._bodies:
            function = self.find(name)
            arguments = {argument.name for argument in function.signature.input_arg}
            self._bodies[name] = in_order(function.node_def, arguments)
        return self._bodies[name]

    def reachable(self, nodes: Sequence[Any]) -> list[Any]:
        """The functions that these nodes call, directly or not. Raises if inlining them all
        would never end, or would take all memory."""
        measures: dict[str, tuple[int, int]] = {}  # Nodes, and depth of calls.

        def measure(body: Sequence[Any], path: tuple[str, ...]) -> tuple[int, int]:
            size, depth = len(body), 0
            for node in body:
                for name in self._callees(node):
                    where = f"{node.op} {node.name!r} calls the function {name!r}"
                    if name in path:
                        raise InvalidGraphError(f"{where}, which calls itself. Use a loop.")
                    if name not in measures and len(path) < MAX_CALL_DEPTH:
                        measures[name] = measure(self.functions[name].node_def, (*path, name))
                    more, deeper = measures.get(name, (0, MAX_CALL_DEPTH))
                    size, depth = size + more, max(depth, deeper + 1)
                    if depth > MAX_CALL_DEPTH or size - len(body) > MAX_INLINED_NODES:
                        raise InvalidGraphError(
                            f"{where}, which passes the limit of {MAX_CALL_DEPTH} nested calls, "
                            f"or that of {MAX_INLINED_NODES} inlined nodes."
                        )
            return size, depth

        if self.functions:
            measure(nodes, ())
        return [self.functions[name] for name in measures]

    def _callees(self, node: Any) -> list[str]:
        names = [node.op]
        if node.op in FUNCTIONAL_OPS:
            for value in node.attr.values():
                names += [function.name for function in [value.func, *value.list.func]]
        return [name for name in names if name in self.functions]

    def unchanged(self, name: str) -> set[int]:
        """The positions at which a loop's body returns its own argument."""
        function = self.find(name)
        copies = {e.name: e.inputs[0] for e in self.body(name) if e.op == "Identity" and e.inputs}
        pairs = zip(function.signature.input_arg, function.signature.output_arg, strict=False)
        positions = set()
        for position, (argument, result) in enumerate(pairs):
            source = node_name(function.ret.get(result.name, ""))
            while source in copies:
                source = node_name(copies[source])
            if source == argument.name:
                positions.add(position)
        return positions


def _truth(value: Tensor) -> Tensor:
    """TensorFlow's rule: a scalar is true unless zero or empty, and other tensors unless empty."""
    if value.dims:
        return ops.NotEqual(ops.Size(value), 0)
    return as_predicate(
        ops.NotEqual(value, b"") if value.dtype is dtypes.string else value, "The test"
    )


def _while(library: Library, call: Call, attrs: Attrs, inputs: Sequence[Tensor]) -> list[Tensor]:
    """What TensorFlow passes round unchanged is captured, so that it is known to be invariant."""
    cond, body = (read_attr(attrs, name, "function") for name in ("cond", "body"))
    width = read_attr(attrs, "parallel_iterations", "int") if "parallel_iterations" in attrs else 10
    carried = sorted(set(range(len(inputs))) - library.unchanged(body.name))

    def completed(state: Sequence[Tensor]) -> list[Tensor]:
        changed = dict(zip(carried, state, strict=True))
        return [changed.get(position, tensor) for position, tensor in enumerate(inputs)]

    def results(function: Any, state: Sequence[Tensor], count: int) -> list[Tensor]:
        if len(found := call(function, completed(state))) != count:
            raise ValueError(f"{function.name!r} must return {count} results, not {len(found)}.")
        return found

    def test(index: Tensor, *state: Tensor) -> Tensor:
        return _truth(results(cond, state, 1)[0])

    def step(index: Tensor, *state: Tensor) -> list[Tensor]:
        found = results(body, state, len(inputs))
        return [found[position] for position in carried]

    initial = [inputs[position] for position in carried]
    return completed(add_while(test, step, initial, parallel_iterations=max(width, 1))[0])


def _branch(selector: Tensor, call: Call, functions: Sequence[Any], args: Any) -> list[Tensor]:
    return add_if(selector, [functools.partial(call, function, args) for function in functions])


def _if(library: Library, call: Call, attrs: Attrs, inputs: Sequence[Tensor]) -> list[Tensor]:
    if not inputs:
        raise ValueError("It needs a predicate as its first input.")
    functions = [read_attr(attrs, name, "function") for name in ("else_branch", "then_branch")]
    return _branch(_truth(inputs[0]), call, functions, inputs[1:])


def _case(library: Library, call: Call, attrs: Attrs, inputs: Sequence[Tensor]) -> list[Tensor]:
    functions = read_attr(attrs, "branches", "function", is_list=True)
    if not functions or not inputs or inputs[0].dtype is not dtypes.int32:
        raise ValueError("It needs at least one branch, and an int32 index as its first input.")
    index = inputs[0] if inputs[0].dims == () else ops.Reshape(inputs[0], [])
    return _branch(index, call, functions, inputs[1:])


def _call(library: Library, call: Call, attrs: Attrs, inputs: Sequence[Tensor]) -> list[Tensor]:
    return call(read_attr(attrs, "f", "function"), inputs)


FUNCTIONAL_OPS = {
    "While": _while,
    "StatelessWhile": _while,
    "If": _if,
    "StatelessIf": _if,
    "Case": _case,
    "StatelessCase": _case,
    "PartitionedCall": _call,
    "StatefulPartitionedCall": _call,
}
