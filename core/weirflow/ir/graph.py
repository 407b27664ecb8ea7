"""Nodes and graphs.

A graph lists its nodes so that each comes after its inputs; only an edge from NextIteration to
Merge points backwards. That order is also the program order of effects.

The branches of an `If` and the condition and body of a `While` are graphs too, nested in the
graph of that node. They use the tensors of enclosing graphs directly, as a Python function uses
enclosing variables. Those tensors are the graph's `captures`, and the node lists them among its
inputs, so a walk over inputs never needs to look inside.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from weirflow.ir.dtypes import DType
from weirflow.ir.errors import (
    InaccessibleTensorError,
    NoArrayError,
    NoNumpyMethodError,
    OperatorNotAllowedInGraphError,
)
from weirflow.ir.origin import Origin, at, user_line
from weirflow.ir.shapes import Dims, as_dims, merge_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor

_TO_GET_A_VALUE = "Return it from the function, fetch it in a session, or use wf.numpy_function."


class SymbolicTensor(Tensor):
    """An output of a node. It hashes by identity, so it can be a key in a dict or a feed."""

    __slots__ = (
        "__weakref__",
        "_element",
        "_known",
        "_length",
        "assign",
        "dims",
        "dtype",
        "op",
        "value_index",
    )

    dtype: DType
    dims: Dims

    def __init__(self, op: Operation, value_index: int, kind: Kind) -> None:
        self.op = op
        self.value_index = value_index
        self.dtype, self.dims, self._element, self._length = kind
        self._known: Any = None  # A cache for `frontend.static_values`.

    __hash__ = object.__hash__

    @property
    def _kind(self) -> Kind:
        return Kind(self.dtype, self.dims, self._element, self._length)

    @property
    def name(self) -> str:
        """Its node's name and its own index, as in `split:1`."""
        return f"{self.op.name}:{self.value_index}"

    @property
    def graph(self) -> Graph:
        """The graph that its node is in."""
        return self.op.graph

    @property
    def device(self) -> str:
        """The device that its node asks for."""
        return self.op.device

    def consumers(self) -> list[Operation]:
        """The nodes that take this tensor."""
        return [node for node in self.graph.nodes if any(x is self for x in node.inputs)]

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of the shape. `ensure_shape` also checks it at run time."""
        self.dims = merge_dims(self.dims, as_dims(shape))

    def _refuse(
        self, use: str, remedy: str, kind: type[Exception] = OperatorNotAllowedInGraphError
    ) -> NoReturn:
        raise kind(
            f"{use}{at(user_line())}: {self.name!r} is a graph tensor, made{at(self.op.origin)}, "
            f"and has no value until the graph runs.\n{remedy}"
        )

    def __bool__(self) -> NoReturn:
        self._refuse(
            "Python asked whether a tensor is true",
            "Use wf.cond or wf.while_loop, or put the code in a wf.function with autograph on.",
        )

    def __index__(self) -> NoReturn:
        self._refuse(
            "Python asked for a tensor as a number",
            "Use an op: wf.cast, wf.range, wf.gather, or one of wf.math.",
        )

    __float__ = __complex__ = __index__

    @property
    def numpy(self) -> NoReturn:
        """Missing, so that `hasattr(x, "numpy")` tells eager tensors from these."""
        self._refuse("A tensor was converted to numpy", _TO_GET_A_VALUE, NoNumpyMethodError)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._refuse("A tensor was converted to numpy", _TO_GET_A_VALUE, NoArrayError)

    def __repr__(self) -> str:
        return f"<wf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


class Operation:
    """A node: one use of an op in a graph. `definition` is the op, from the registry."""

    __slots__ = (
        "attrs",
        "control_inputs",
        "definition",
        "device",
        "graph",
        "inputs",
        "name",
        "origin",
        "outputs",
        "type",
    )

    def __init__(
        self,
        graph: Graph,
        definition: Any,
        inputs: list[SymbolicTensor],
        attrs: dict[str, Any],
        name: str,
        origin: Origin | None = None,
        control_inputs: Sequence[Operation] = (),
        device: str = "",
    ) -> None:
        self.graph = graph
        self.definition = definition
        self.type: str = definition.name
        self.inputs = inputs
        self.attrs = attrs
        self.name = name
        self.origin = origin
        self.control_inputs = control_inputs
        self.device = device
        self.outputs: list[SymbolicTensor] = []

    def get_attr(self, name: str) -> Any:
        """The value of an attribute. Raises ValueError if there is none of that name."""
        if name not in self.attrs:
            raise ValueError(f"{self.name!r} has no attribute {name!r}.")
        value = self.attrs[name]
        return list(value) if isinstance(value, tuple) else value

    @property
    def node_def(self) -> Any:
        """A copy of the node as a NodeDef message."""
        return self.graph._node_def(self)

    def values(self) -> tuple[SymbolicTensor, ...]:
        """Its outputs."""
        return tuple(self.outputs)

    def add_output(self, kind: Kind) -> SymbolicTensor:
        output = SymbolicTensor(self, len(self.outputs), kind)
        self.outputs.append(output)
        return output

    @property
    def subgraphs(self) -> Sequence[Graph]:
        """The branches of an If, or the condition and body of a While."""
        if self.type == "While":
            return self.attrs["cond"], self.attrs["body"]
        return self.attrs["branches"] if self.type == "If" else ()

    @property
    def is_stateful(self) -> bool:
        """Whether running it twice, or not at all, could be noticed."""
        if graphs := self.subgraphs:
            return any(graph.is_stateful for graph in graphs)
        return self.definition.traits.stateful

    @property
    def label(self) -> str:
        """`MatMul 'dense/product' at model.py:41`, for messages. A fused node goes by the
        `_title` of the user's op that it answers for."""
        return f"{self.attrs.get('_title') or self.definition.title} {self.name!r}{at(self.origin)}"

    def __repr__(self) -> str:
        return f"<wf.Operation {self.name!r} type={self.type}>"


class Graph:
    """Nodes in order. A function, branch or loop body also has `inputs` and `outputs`."""

    def __init__(self, parent: Graph | None = None) -> None:
        self.parent = parent
        self.nodes: list[Operation] = []
        self.inputs: list[SymbolicTensor] = []
        self.outputs: list[SymbolicTensor] = []
        self.targets: list[Operation] = []  # They run, as effects do, though nothing uses them.
        self.captures: dict[SymbolicTensor, None] = {}  # An ordered set.
        self.is_stateful = False

    def append(self, node: Operation) -> None:
        """Add a node whose inputs have been through `use`."""
        self.nodes.append(node)
        if not self.is_stateful:
            self.is_stateful = node.is_stateful

    def can_see(self, other: Graph) -> bool:
        """Whether the other graph is this one or encloses it."""
        graph: Graph | None = self
        while graph is not None and graph is not other:
            graph = graph.parent
        return graph is other

    def use(self, tensor: SymbolicTensor) -> SymbolicTensor:
        """The tensor as an input here. One from an enclosing graph is noted as a capture."""
        home = tensor.op.graph
        if home is self or tensor in self.captures:
            return tensor
        if not self.can_see(home):
            return self.use(self._reach(tensor))
        self.captures[tensor] = None
        return tensor

    def _reach(self, tensor: SymbolicTensor) -> SymbolicTensor:
        """A stand-in for a tensor that is out of scope. Only gradient graphs have one to give."""
        if self.parent is not None:
            return self.parent._reach(tensor)
        raise InaccessibleTensorError(out_of_scope(tensor))

    def _node_def(self, node: Operation) -> Any:
        raise NotImplementedError("Only the graphs that programs build can be written.")

    def walk(self) -> Iterator[Operation]:
        """Every node, those of nested graphs too."""
        pending = [self]
        while pending:
            for node in pending.pop().nodes:
                yield node
                pending.extend(node.subgraphs)


def out_of_scope(tensor: SymbolicTensor) -> str:
    return (
        f"The tensor {tensor.name!r}, made{at(tensor.op.origin)}, is used{at(user_line())} outside "
        "the graph, function, branch or loop body that it belongs to.\n"
        "Return it from there, or pass it as an argument or a loop variable."
    )
