"""Graphs under construction: which one is current, and what new nodes inherit from it."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from weirflow.frontend.nesting import LoopSite, make_room
from weirflow.ir import graph as ir
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.origin import Origin, user_line
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import EagerTensor

_NAME = re.compile(r"[^\s:^]+")


def _merged(outer: str, device: Any) -> str:
    from weirflow.devices.names import merge, name_of

    return merge(outer, name_of(device))


def device_asked_by(item: Any) -> str:
    """Eager values are in every process, though their `device` names the first."""
    if isinstance(getattr(item, "handle", item), EagerTensor):
        return getattr(item, "_device", "")
    return item.device


class Graph(ir.Graph):
    """A dataflow graph. Ops that are called inside `with graph.as_default()` are added to it."""

    parent: Graph | None

    def __init__(self, _parent: Graph | None = None, *, _function: str | None = None) -> None:
        super().__init__(_parent)
        self._depth: int = _parent._depth + 1 if _parent else 0
        make_room(self._depth)
        self.name = _function
        self.seed: int | None = _parent.seed if _parent else None
        around = _parent if _function is None else None  # Of a branch or loop body.
        # Branches and loop bodies share names, constants and variables with their `root`.
        self.root: Graph = around.root if around else self
        self.building_function = _parent is not None or _function is not None
        self.finalized = False
        self.may_unroll = True  # Of a root: whether Python may iterate over tensors in it.
        self.created_variables: list[Any] = []
        self.outer_controls: dict[Operation, None] = {}  # For the node that will hold this graph.
        self._scope: str = around._scope if around else ""
        self._device: str = around._device if around else ""
        # The enclosing device functions, innermost first, each with the `_device` outside it.
        self._choosers: tuple[Any, ...] = around._choosers if around else ()
        self._origin: Origin | None = around._origin if around else None
        self._controls: tuple[Operation, ...] = ()
        self._by_name: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._constants: dict[int, SymbolicTensor] = {}  # By the id of the eager tensor.
        self._variables: dict[SymbolicTensor, Any] = {}  # By handle.
        self._substitutes: dict[Any, Any] = {}  # Tensors and nodes that a run uses for others.
        self._random: Any = None  # The state of `random_keys`.
        self._is_loop = False  # If so, its first input is the iteration's index.
        self._site: LoopSite | None = around._site if around else None

    # Adding nodes

    def add_node(
        self,
        definition: Any,
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        name: str | None = None,
        kinds: Sequence[Kind] | None = None,
    ) -> Operation:
        """Add a node with complete attributes. Unless `kinds` is given, its shape function runs."""
        if self.finalized:
            raise RuntimeError("The graph is finalized, so nothing can be added to it.")
        taken = [self.take(tensor) for tensor in inputs]
        if kinds is None:
            kinds = definition._infer(taken, attrs)
        node = Operation(
            self,
            definition,
            taken,
            attrs,
            self.unique_name(name) if name else self._claim(self._scope + definition.name),
            self._origin or user_line(),
            self._controls,
            self._device,
        )
        node.outputs = [SymbolicTensor(node, index, kind) for index, kind in enumerate(kinds)]
        for choose, outer in self._choosers:
            node.device = _merged(outer, choose(node) or node.device)
        self.root._by_name[node.name] = node
        self.append(node)
        return node

    def add_input(self, kind: Kind, name: str | None = None) -> SymbolicTensor:
        """A parameter of this function or loop body."""
        attrs = {"dtype": kind.dtype, "shape": kind.dims}
        name = re.sub(r"[\s:^]", "_", name or "input")
        (tensor,) = self.add_node(ops.Placeholder, (), attrs, name, [kind]).outputs
        self.inputs.append(tensor)
        return tensor

    def add_constant(self, value: EagerTensor, name: str | None = None) -> SymbolicTensor:
        attrs = {"value": value, "dtype": value.dtype}
        return self.add_node(ops.Const, (), attrs, name, [value._kind]).outputs[0]

    def take(self, tensor: Tensor) -> SymbolicTensor:
        """The tensor as an input here. An eager one becomes a constant of the root, once."""
        if type(tensor) is not SymbolicTensor:
            assert isinstance(tensor, EagerTensor)
            root = self.root
            if (constant := root._constants.get(id(tensor))) is None:
                with root.control_dependencies(None):
                    constant = root._constants[id(tensor)] = root.add_constant(tensor)
                constant.op.device = ""  # It serves every device.
            tensor = constant
        return tensor if tensor.op.graph is self else self.use(tensor)

    def finish(self, outputs: Sequence[Tensor]) -> None:
        """Set the results of this function, branch or loop body."""
        self.outputs = [self.take(tensor) for tensor in outputs]

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """The name in the current scope, with a number if it is taken. One that ends in a
        slash is taken as it stands."""
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} is not a valid name: it must be text with no space, : or ^."
            )
        return self._claim(name[:-1] if name[-1] == "/" else self._scope + name, mark_as_used)

    def _claim(self, name: str, mark_as_used: bool = True) -> str:
        counts, unique = self.root._name_counts, name
        count = counts.get(name, 0)
        while unique in counts:
            unique = f"{name}_{count}"
            count += 1
        if mark_as_used:
            counts[name] = count
            counts[unique] = 1
        return unique

    def _name_mark(self) -> int:
        return len(self.root._name_counts)

    def _discard(self, mark: int) -> None:
        """Free the names that this nested graph has taken since the mark, for another trace."""
        counts, by_name = self.root._name_counts, self.root._by_name
        for name in list(itertools.islice(reversed(counts), len(counts) - mark)):
            if name not in by_name or by_name[name].graph.can_see(self):
                del counts[name]
                by_name.pop(name, None)
                stem, _, number = name.rpartition("_")
                if stem in counts and number.isdecimal():
                    counts[stem] = max(1, min(counts[stem], int(number)))

    # What new nodes inherit

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Add ops to this graph, on this thread. Tapes of other graphs do not see them."""
        state = current()
        outer = state.graph, state.recorders
        if state.graph is not self:
            state.graph, state.recorders = self, ()
        try:
            yield self
        finally:
            state.graph, state.recorders = outer

    @contextlib.contextmanager
    def _setting(self, field: str, value: Any) -> Iterator[Any]:
        outer = getattr(self, field)
        setattr(self, field, value)
        try:
            yield value
        finally:
            setattr(self, field, outer)

    def name_scope(self, name: str | None) -> contextlib.AbstractContextManager[str]:
        """Prefix names with this one. An earlier scope's own name, with its slash, re-enters it."""
        scope = name if not name or name[-1] == "/" else f"{self.unique_name(name)}/"
        return self._setting("_scope", scope or "")

    def get_name_scope(self) -> str:
        """The current name scope, without its last slash."""
        return self._scope[:-1]

    def control_dependencies(self, control_inputs: Any) -> contextlib.AbstractContextManager[Any]:
        """Make new nodes wait for these nodes or tensors. None clears the enclosing ones."""
        if control_inputs is None:
            return self._setting("_controls", ())
        controls = dict.fromkeys(self._controls)
        for item in control_inputs:
            if hasattr(item, "_decompose"):
                item = item._decompose()[1][0]
            elif hasattr(item, "_graph_element"):
                item = item._graph_element()
            node = item.op if isinstance(item, SymbolicTensor) else item
            if node is None or isinstance(node, EagerTensor):
                continue
            if not isinstance(node, Operation):
                raise TypeError(f"A control input must be a node or a tensor, not {item!r}.")
            if not self.can_see(node.graph):
                raise ValueError(f"The control input {node.label} is from another graph.")
            (controls if node.graph is self else self.outer_controls)[node] = None
        return self._setting("_controls", tuple(controls))

    def device(self, device_name: Any) -> contextlib.AbstractContextManager[Any]:
        """Ask for new nodes to be put on this device, or on the one that a function gives for
        each. The function sees, as the node's `device`, what inner blocks ask for."""
        if callable(device_name):
            return self._asking("", ((device_name, self._device), *self._choosers))
        choosers = () if device_name is None else self._choosers
        return self._asking(_merged(self._device, device_name), choosers)

    def colocate_with(
        self, op: Any, ignore_existing: bool = False
    ) -> contextlib.AbstractContextManager[Any]:
        """Put new nodes where this node, tensor or variable asks to be, whatever blocks ask."""
        if op is None:
            return self.device(None) if ignore_existing else contextlib.nullcontext()
        name = device_asked_by(op)
        return self._asking(name, ((lambda _: name, ""),) if name else ())

    @contextlib.contextmanager
    def _asking(self, name: str, choosers: tuple[Any, ...]) -> Iterator[str]:
        with self._setting("_device", name), self._setting("_choosers", choosers):
            yield name

    def gradient_override_map(self, op_type_map: Any) -> NoReturn:
        """Refused: use `custom_gradient`."""
        raise NotImplementedError(
            "Gradients cannot be swapped by op name. Wrap the op in wf.custom_gradient, or in "
            "wf.grad_pass_through to give it the gradient of Identity."
        )

    def attributed_to(self, origin: Origin | None) -> contextlib.AbstractContextManager[Any]:
        """Give new nodes this line of the user's, whatever the stack says."""
        return self._setting("_origin", origin)

    # Looking at it

    def get_operations(self) -> list[Operation]:
        """Its nodes in the order made, without those inside branches and loops."""
        return list(self.nodes)

    def get_operation_by_name(self, name: str) -> Operation:
        """The node of that name. Raises KeyError if there is none."""
        if ":" in name:
            raise ValueError(
                f"{name!r} names a tensor, not a node. Leave out what follows the colon."
            )
        node = self.root._by_name.get(name)
        if node is None or node.graph is not self:
            raise KeyError(f"The graph has no node named {name!r}.")
        return node

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        """The tensor with a name such as `node:0`. Raises KeyError if there is none."""
        node_name, colon, index = name.rpartition(":")
        if not colon or not index.isdecimal():
            raise ValueError(f"{name!r} is not the name of a tensor, which looks like 'node:0'.")
        outputs = self.get_operation_by_name(node_name).outputs
        if int(index) >= len(outputs):
            raise KeyError(f"There is no tensor {name!r}: that node has {len(outputs)} outputs.")
        return outputs[int(index)]

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The tensor or node of this graph that a name, variable, tensor or node stands for."""
        if isinstance(obj, bytes):
            obj = obj.decode()
        if isinstance(obj, str):
            obj = self.get_tensor_by_name(obj) if ":" in obj else self.get_operation_by_name(obj)
        elif hasattr(obj, "_graph_element"):
            obj = obj._graph_element()
        allowed = (SymbolicTensor,) * allow_tensor + (Operation,) * allow_operation
        if not isinstance(obj, allowed):
            wanted = " or ".join(["a tensor"] * allow_tensor + ["a node"] * allow_operation)
            raise TypeError(f"Expected {wanted} of the graph, or its name, but got {obj!r}.")
        if obj.graph is not self:
            raise ValueError(
                f"{obj.name!r} is not in this graph, but in another or in a branch or loop body."
            )
        return obj

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """The graph as a GraphDef message."""
        from weirflow.formats.graph_def_writer import as_graph_def

        return as_graph_def(self, add_shapes=add_shapes)

    def _node_def(self, node: Operation) -> Any:
        from weirflow.formats.graph_def_writer import as_node_def

        return as_node_def(node)

    @property
    def version(self) -> int:
        """A number that grows as nodes are added."""
        return len(self.nodes)

    def finalize(self) -> None:
        """Refuse further nodes."""
        self.finalized = True

    # Collections

    @property
    def outermost(self) -> Graph:
        graph = self
        while graph.parent is not None:
            graph = graph.parent
        return graph

    def get_collection_ref(self, name: Any) -> list[Any]:
        """A collection's own list, which may be changed in place."""
        return self.outermost._collections.setdefault(name, [])

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Append a value to the collection of that name."""
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        """Append a value to each of these collections."""
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    @property
    def collections(self) -> list[Any]:
        """The names of its collections."""
        return self.get_all_collection_keys()

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy of a collection; with `scope`, only items whose name starts with that pattern."""
        items = self.outermost._collections.get(name, ())
        return [x for x in items if scope is None or re.match(scope, getattr(x, "name", ""))]

    def get_all_collection_keys(self) -> list[Any]:
        """The names of its collections."""
        return list(self.outermost._collections)

    def clear_collection(self, name: Any) -> None:
        """Remove the collection of that name."""
        self.outermost._collections.pop(name, None)
