"""`Graph.as_graph_def`. `If` and `While` become TensorFlow's ops of those names, with functions."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.formats.attributes import write_attr
from weirflow.formats.messages import GraphDef
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.registry import catalog
from weirflow.registry.signature import Attribute

PRODUCER, MIN_CONSUMER = 1882, 12  # Versions of the format, as TensorFlow 2.17 gives them.

_FUNCTIONAL_ATTRS = {
    attribute.name: attribute
    for attribute in [
        *(Attribute(name, "function") for name in ("cond", "body", "then_branch", "else_branch")),
        *(Attribute(name, "type", is_list=True) for name in ("T", "Tin", "Tout")),
        Attribute("Tcond", "type"),
        Attribute("branches", "function", is_list=True),
        Attribute("output_shapes", "shape", is_list=True),
        Attribute("parallel_iterations", "int"),
    ]
}
_OUTPUT_SHAPES = Attribute("_output_shapes", "shape", is_list=True)


def as_graph_def(graph: Graph, add_shapes: bool = False) -> Any:
    """The graph as a GraphDef. With `add_shapes`, each node lists its outputs' static shapes."""
    graph_def = GraphDef(versions={"producer": PRODUCER, "min_consumer": MIN_CONSUMER})
    writer = _Writer(graph_def, graph_def.node, graph, add_shapes)
    for tensor in graph.captures:
        writer.add_placeholder(tensor)
    writer.add_nodes(graph.nodes, keeps_order=getattr(graph, "building_function", False))
    return graph_def


def as_node_def(node: Operation) -> Any:
    """The node as its graph's GraphDef has it, without the helpers that some nodes need there."""
    scratch = GraphDef()
    writer = _Writer(scratch, scratch.node, Graph(), add_shapes=False)
    for x in node.inputs:
        writer.references[x] = writer._name(x.op) + (f":{x.value_index}" if x.value_index else "")
    writer.add_nodes([node], keeps_order=False)
    return scratch.node[-1]


def _is_saved(items: SymbolicTensor) -> bool:
    """Whether this list holds what a loop saved, so that a gradient never reads past its end."""
    while items.op.type == "_ListTake":
        items = items.op.inputs[0]
    for inner, index in items.op.attrs["saved"].items() if items.op.subgraphs else ():
        if index == items.value_index:
            return items.op.type == "While" or _is_saved(inner)
    return False


class _Writer:
    """Writes one graph's nodes to the GraphDef or, `in_function`, to a function of its library."""

    def __init__(
        self, graph_def: Any, target: Any, graph: Graph, add_shapes: bool, in_function: bool = False
    ) -> None:
        self._graph_def, self._target = graph_def, target
        self._add_shapes, self._in_function = add_shapes, in_function
        self._taken = {node.name for node in graph.nodes}
        self._names: dict[Operation, str] = {}
        self.references: dict[SymbolicTensor, str] = {}
        self.last_effect: str | None = None

    def fresh_name(self, name: str) -> str:
        """An unused name that TensorFlow accepts."""
        name = unique = re.sub(r"[^\w./>-]", "_", name, flags=re.ASCII).lstrip("_/>-") or "node"
        while unique in self._taken:
            unique = f"{name}_{len(self._taken)}" if unique == name else f"{unique}_"
        self._taken.add(unique)
        return unique

    def _name(self, node: Operation) -> str:
        if node not in self._names:
            is_valid = re.fullmatch(r"[A-Za-z0-9.][\w./>-]*", node.name, flags=re.ASCII)
            self._names[node] = node.name if is_valid else self.fresh_name(node.name)
        return self._names[node]

    def reference(self, tensor: SymbolicTensor) -> str:
        if tensor not in self.references:  # It is a loop's back edge, so it is written later.
            return self._outputs(self._name(tensor.op), ["output"])[0]
        return self.references[tensor]

    def _outputs(self, name: str, arguments: Sequence[str]) -> list[str]:
        """How other nodes refer to this one's outputs, given the declared output of each."""
        if not self._in_function:
            return [f"{name}:{index}" if index else name for index in range(len(arguments))]
        starts = {argument: index for index, argument in reversed(list(enumerate(arguments)))}
        return [f"{name}:{each}:{index - starts[each]}" for index, each in enumerate(arguments)]

    def add(self, op: str, name: str, inputs: Sequence[str], **attrs: Any) -> list[str]:
        """Write one NodeDef. `attrs` are as nodes keep them, but for functions' names."""
        message = self._target.add(name=name, op=op, input=inputs)
        if op in ("While", "If", "Case"):
            declared: Mapping[str, Attribute] = _FUNCTIONAL_ATTRS
            arguments = ["output"] * len(attrs["output_shapes"])
        else:
            signature = catalog.lookup(op).signature
            declared = signature.inferred | signature.attrs
            arguments = [each.name for each in signature.outputs for _ in each.dtypes(attrs)]
        for key, value in attrs.items():
            if (attribute := declared.get(key)) is None:
                continue
            if attribute.kind == "object":
                raise UnimplementedError(
                    f"{op} {name!r} holds a Python object, as no GraphDef can."
                )
            value = np.asarray(value) if attribute.kind == "tensor" else value
            write_attr(value, attribute, message.attr[key])
        return self._outputs(name, arguments)

    def helper(self, op: str, owner: str, inputs: Sequence[str], **attrs: Any) -> str:
        """The first output of a node that has no counterpart in the graph."""
        return self.add(op, self.fresh_name(f"{owner}/{op}"), inputs, **attrs)[0]

    def constant(self, owner: str, value: Any, dtype: DType = dtypes.int32) -> str:
        array = np.asarray(value, dtype.as_numpy_dtype)
        return self.helper("Const", owner, (), value=array, dtype=dtype)

    def empty_list(self, owner: str, dtype: DType) -> str:
        unknown = self.constant(owner, -1)
        types = {"element_dtype": dtype, "shape_type": dtypes.int32}
        return self.helper("EmptyTensorList", owner, [unknown, unknown], **types)

    def add_placeholder(self, tensor: SymbolicTensor) -> None:
        name = self.fresh_name(tensor.op.name)
        outputs = self.add("Placeholder", name, (), dtype=tensor.dtype, shape=tensor.dims)
        self.references[tensor] = outputs[0]

    def add_nodes(self, nodes: Sequence[Operation], keeps_order: bool) -> None:
        """With `keeps_order`, control edges make the effects happen in the order of the nodes."""
        for node in nodes:
            name = self._name(node)
            controls = [self._name(control) for control in node.control_inputs]
            if keeps_order and node.is_stateful:
                controls += [self.last_effect] if self.last_effect else []
                self.last_effect = name
            edges = [f"^{control}" for control in dict.fromkeys(controls)]
            outputs = self._add_node(node, name, [self.reference(x) for x in node.inputs], edges)
            self.references.update(zip(node.outputs, outputs, strict=False))
            message = self._target[-1]
            message.input.extend(edges)
            message.device = node.device
            if self._add_shapes and node.outputs:
                shapes = [tensor.dims for tensor in node.outputs]
                shapes += [None] * (len(outputs) - len(shapes))
                write_attr(shapes, _OUTPUT_SHAPES, message.attr[_OUTPUT_SHAPES.name])

    def _add_node(
        self, node: Operation, name: str, inputs: list[str], edges: list[str]
    ) -> list[str]:
        """The node itself is written last, after any helpers. One with an effect takes `edges`."""
        attrs = node.attrs
        if node.type == "While":
            return self._add_while(node, name, inputs)
        if node.type == "If":
            return self._add_if(node, name, inputs)
        if node.type == "Const" and not attrs["dtype"].is_numpy_compatible:
            return self.add("Placeholder", name, (), dtype=attrs["dtype"], shape=())
        if node.type == "_CustomGradient":
            return self.add("IdentityN", name, inputs[: len(node.outputs)], T=attrs["Tout"])
        if node.type == "_Recall":
            return self.add("IdentityN", name, inputs, T=attrs["T"])
        if node.type == "_RunKey":
            wide = dtypes.int64
            bounds = [self.constant(name, bound, wide) for bound in (-(2**62), 2**62 - 1)]
            seeds = dict(zip(("seed", "seed2"), attrs["seed"], strict=False))
            inputs = [self.constant(name, [2]), *bounds]
            return self.add("RandomUniformInt", name, inputs, T=dtypes.int32, Tout=wide, **seeds)
        if node.type == "_AddAndRead":
            step = self.fresh_name(f"{name}/step")
            self.add("AssignAddVariableOp", step, [*inputs, *edges], dtype=dtypes.int64)
            return self.add("ReadVariableOp", name, [inputs[0], f"^{step}"], dtype=dtypes.int64)
        if node.type in ("_ListWrite", "_ListTake") and node.inputs[1].dims is not None:
            return self._add_list_access(node, name, inputs)
        return self.add(node.type, name, inputs, **attrs)

    def _add_list_access(self, node: Operation, name: str, inputs: list[str]) -> list[str]:
        attrs, is_one = node.attrs, node.inputs[1].dims == ()
        if node.type == "_ListTake" and not attrs["strict"] and not _is_saved(node.inputs[0]):
            return self.add(node.type, name, inputs, **attrs)
        items, indices, third = inputs
        if attrs["Tindices"] is not dtypes.int32:
            indices = self.helper(
                "Cast", name, [indices], SrcT=attrs["Tindices"], DstT=dtypes.int32
            )
        if node.type == "_ListTake":
            op = "TensorListGetItem" if is_one else "TensorListGather"
            return self.add(op, name, [items, indices, third], element_dtype=attrs["element_dtype"])
        typed = {"element_dtype": attrs["T"]}
        if not is_one:
            op = "TensorListScatterIntoExistingList"
            return self.add(op, name, [items, third, indices], **typed)
        typed["resize_if_index_out_of_bounds"] = attrs["grow"]
        return self.add("TensorListSetItem", name, [items, indices, third], **typed)

    def _add_while(self, node: Operation, name: str, inputs: list[str]) -> list[str]:
        """TensorFlow's variables are ours, the index, the saved lists, and the captures."""
        cond, body = node.subgraphs
        count, saved = len(body.outputs), list(node.attrs["saved"])
        captures = node.inputs[count:]
        kinds = [tensor._kind for tensor in [*node.outputs, *captures]]
        functions = {}
        for role, graph in (("cond", cond), ("body", body)):
            index, *variables = graph.inputs
            parameters = [*variables, index, *[None] * len(saved), *captures]
            function = _Function(self, f"{name}_{role}", graph, parameters, kinds)
            results = [function.reference(tensor) for tensor in graph.outputs]
            if graph is body:
                one, wide = function.constant(name, 1, dtypes.int64), dtypes.int64
                results.append(
                    function.helper("AddV2", name, [function.reference(index), one], T=wide)
                )
                for items, tensor in zip(function.arguments[count + 1 :], saved, strict=False):
                    pushed = [items, function.reference(tensor)]
                    op = "TensorListPushBack"
                    results.append(function.helper(op, name, pushed, element_dtype=tensor.dtype))
                results += function.arguments[len(results) :]
            functions[role] = function.finish(results, kinds if graph is body else cond.outputs)
        starts = [self.constant(name, 0, dtypes.int64)]
        starts += [self.empty_list(name, tensor.dtype) for tensor in saved]
        return self.add(
            "While",
            name,
            [*inputs[:count], *starts, *inputs[count:]],
            T=[kind.dtype for kind in kinds],
            output_shapes=[kind.dims for kind in kinds],
            parallel_iterations=node.attrs["parallel_iterations"],
            **functions,
        )

    def _add_if(self, node: Operation, name: str, inputs: list[str]) -> list[str]:
        selector, *captures = node.inputs
        functions = []
        for graph in node.subgraphs:
            function = _Function(self, f"{name}_branch", graph, captures, captures)
            results = [function.reference(tensor) for tensor in graph.outputs]
            for tensor in node.attrs["saved"]:
                is_own = tensor.graph is graph
                results.append(function.reference(tensor) if is_own else function.stand_in(tensor))
            functions.append(function.finish(results, node.outputs))
        attrs = {
            "Tin": [tensor.dtype for tensor in captures],
            "Tout": [tensor.dtype for tensor in node.outputs],
            "output_shapes": [tensor.dims for tensor in node.outputs],
        }
        if not selector.dtype.is_bool:
            return self.add("Case", name, inputs, branches=functions, **attrs)
        branches = {"else_branch": functions[0], "then_branch": functions[1]}
        return self.add("If", name, inputs, Tcond=dtypes.bool_, **branches, **attrs)


class _Function(_Writer):
    """A branch, condition or body as a FunctionDef. Parameters that it never uses may be None."""

    def __init__(
        self,
        outer: _Writer,
        name: str,
        graph: Graph,
        parameters: Sequence[Any],
        kinds: Sequence[Any],
    ) -> None:
        library = outer._graph_def.library
        self._message = library.function.add()
        super().__init__(outer._graph_def, self._message.node_def, graph, outer._add_shapes, True)
        signature = self._message.signature
        signature.name = re.sub(r"\W", "_", f"wf_{name}_{len(library.function)}", flags=re.ASCII)
        self.arguments = [self.fresh_name(f"input_{index}") for index in range(len(parameters))]
        for argument, tensor, kind in zip(self.arguments, parameters, kinds, strict=True):
            signature.input_arg.add(name=argument, type=kind.dtype.as_datatype_enum)
            if tensor is not None:
                self.references[tensor] = self._names[tensor.op] = argument
        given = {tensor.op for tensor in graph.inputs}
        self.add_nodes([node for node in graph.nodes if node not in given], keeps_order=True)

    def stand_in(self, tensor: SymbolicTensor) -> str:
        """Something of a tensor's kind, for the branches that do not make it."""
        element, owner = tensor._kind.element, "stand_in"
        if tensor.dtype is dtypes.variant:
            return self.empty_list(owner, element.dtype if element else dtypes.float32)
        if tensor.dtype is dtypes.resource:
            return self.helper("VarHandleOp", owner, (), dtype=dtypes.float32, shape=())
        zero = b"" if tensor.dtype is dtypes.string else 0
        sizes = self.constant(owner, [size or 0 for size in tensor.dims or ()])
        inputs = [sizes, self.constant(owner, zero, tensor.dtype)]
        return self.helper("Fill", owner, inputs, T=tensor.dtype, index_type=dtypes.int32)

    def finish(self, results: Sequence[str], kinds: Sequence[Any]) -> str:
        """Set its results, and give its name."""
        message = self._message
        for index, (result, kind) in enumerate(zip(results, kinds, strict=True)):
            name = self.fresh_name(f"output_{index}")
            message.signature.output_arg.add(name=name, type=kind.dtype.as_datatype_enum)
            message.ret[name] = result
        if self.last_effect:
            message.signature.is_stateful = True
            message.signature.control_output.append("effects")
            message.control_ret["effects"] = self.last_effect
        return message.signature.name
