"""Adds the nodes of a GraphDef, or of one of its functions, to the current graph."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from weirflow.formats import old_ops
from weirflow.formats.attributes import read_attrs
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.functions import FUNCTIONAL_OPS, Library
from weirflow.formats.messages import NameAttrList
from weirflow.formats.node_order import Entry
from weirflow.formats.tensor_protos import read_dtype
from weirflow.frontend.apply import add_node
from weirflow.frontend.scopes import get_default_graph
from weirflow.intrinsics.primitives import loosened
from weirflow.ir import dtypes
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Operation
from weirflow.ir.tensor import Tensor
from weirflow.registry import catalog
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Op
from weirflow.registry.signature import Signature
from weirflow.runtime.values import from_numpy

MAX_OUTPUTS = 1 << 20
_REFERENCE = re.compile(r"([^:]+)(?::([A-Za-z_]\w*))?(?::([0-9]{1,9}))?")


class Source(NamedTuple):
    """What all the nodes of one GraphDef share."""

    library: Library
    producer: int  # The version of the format that it was written in.
    defaults: Mapping[tuple[str, str], Any]  # The writer's, by op and attribute.
    handles: dict[Any, Tensor]  # See `old_ops`.


def op_defaults(op_list: Any) -> dict[tuple[str, str], bytes]:
    """The `defaults` of a Source, from the writer's OpList if there is one."""
    return {
        (op.name, attribute.name): attribute.default_value.SerializeToString()
        for op in (op_list.op if op_list else ())
        for attribute in op.attr
    }


class Built(NamedTuple):
    """What a NodeDef became. Waiting for it means waiting for `nodes`."""

    outputs: Sequence[Tensor]
    nodes: Sequence[Any]
    output_names: Sequence[str] = ()  # Of a called function.


class NodeBuilder:
    """`built` holds each node so far, by its name in the GraphDef."""

    def __init__(self, source: Source, bindings: Mapping[str, Any] | None = None) -> None:
        self.source = source
        self.graph = get_default_graph()
        self.built: dict[str, Built] = {}
        self._bindings = bindings or {}  # The attributes that the function was called with.
        self._back_edges: list[tuple[Entry, Operation]] = []

    def add_all(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            try:
                if entry.controls or entry.message.device:
                    with self._placed_and_ordered(entry):
                        self.built[entry.name] = self.add(entry)
                else:
                    self.built[entry.name] = self.add(entry)
            except (TypeError, ValueError, InvalidArgumentError) as error:
                named = str(error).startswith(f"{entry.op} '")
                raise InvalidGraphError(
                    str(error) if named else f"{entry.label}: {error}"
                ) from None
        for entry, merge in self._back_edges:
            merge.inputs = [self.graph.take(self.tensor(each)) for each in entry.inputs]
            if any(tensor.dtype is not merge.attrs["T"] for tensor in merge.inputs):
                raise InvalidGraphError(f"{entry.label}: Its inputs differ in dtype.")

    def _placed_and_ordered(self, entry: Entry) -> contextlib.ExitStack:
        with contextlib.ExitStack() as scopes:
            controls = [node for name in entry.controls for node in self.waiting_for(name)]
            scopes.enter_context(self.graph.control_dependencies(controls))
            if device := entry.message.device:
                scopes.enter_context(self.graph.device(device))
            return scopes.pop_all()

    def waiting_for(self, name: str) -> Sequence[Any]:
        return self.built[name].nodes

    def full_name(self, entry: Entry) -> str:
        return self.graph._scope + entry.name

    def take_name(self, entry: Entry) -> str:
        """The `name` argument for the node that stands for this entry."""
        return entry.name

    def tensor(self, reference: str) -> Any:
        """The tensor `node`, `node:1` or, as functions spell it, `node:output_name:1`."""
        if (built := self.built.get(reference)) and built.outputs:
            return built.outputs[0]
        if (match := _REFERENCE.fullmatch(reference)) and (built := self.built.get(match[1])):
            outputs, index = built.outputs, int(match[3] or 0)
            if match[2] and built.output_names:
                outputs = [
                    y for y, own in zip(outputs, built.output_names, strict=True) if own == match[2]
                ]
            elif match[2] and len(outputs) > 1 and isinstance(built.nodes[0], Operation):
                outputs = _named_outputs(built, match[2])
            if index < len(outputs):
                return outputs[index]
        raise InvalidGraphError(f"There is no tensor {reference!r}.")

    def add(self, entry: Entry) -> Built:
        op, attrs = old_ops.RENAMED.get(entry.op, entry.op), self._attributes(entry)
        if op == "Merge" and any(each.partition(":")[0] not in self.built for each in entry.inputs):
            return self._add_loop_merge(entry, attrs)
        inputs = [self.tensor(reference) for reference in entry.inputs]
        handles = self.source.handles
        if handles and entry.controls:  # A reference is read when its user runs, not before.
            first = int(op in old_ops.VARIABLE_OPS)
            inputs[first:] = [
                old_ops.read(handles[x]) if x in handles else x for x in inputs[first:]
            ]
        if op in FUNCTIONAL_OPS or op in self.source.library.functions:
            return self.add_call(entry, attrs, inputs)
        if op in old_ops.VARIABLE_OPS:
            name = self.full_name(entry)
            y: Any = old_ops.add_variable_op(
                op, attrs, inputs, handles, name, lambda: self.take_name(entry)
            )
            return Built([y], [y.op])
        if op == "ZerosLike" and len(inputs) == 1 and inputs[0].dtype is dtypes.variant:
            length = ops.TensorListLength(inputs[0])  # TensorFlow's gradients rely on it.
            y = ops.TensorListResize(ops.TensorListZeros(), length, name=self.take_name(entry))
            return Built([y], [y.op])
        definition = catalog.lookup(op)
        values = self._checked_attrs(definition, attrs, inputs)
        node = add_node(self.graph, definition, inputs, values, self.take_name(entry))
        return Built(node.outputs, [node])

    def _attributes(self, entry: Entry) -> Mapping[str, Any]:
        attrs, defaults = entry.message.attr, self.source.defaults
        if self._bindings:
            attrs = {
                key: self._bindings.get(value.placeholder, value) for key, value in attrs.items()
            }
        if defaults and (op := catalog.find(entry.op)):
            attrs = {
                key: value
                for key, value in attrs.items()
                if key in op.signature.attrs or key in op.signature.inferred
                or defaults.get((entry.op, key)) != value.SerializeToString()
            }  # fmt: skip
        return attrs

    def _checked_attrs(
        self, definition: Op, messages: Mapping[str, Any], inputs: Sequence[Tensor]
    ) -> dict[str, Any]:
        signature = definition.signature
        attrs = read_attrs(messages, signature)
        fit_inputs(signature, attrs, inputs)
        for name, attribute in signature.attrs.items():
            if attribute.kind == "tensor" and name in messages and not attribute.is_list:
                attrs[name] = from_numpy(attrs[name])
        for output in signature.outputs:
            if output.length_attr and not 0 <= attrs[output.length_attr] <= MAX_OUTPUTS:
                raise ValueError(f"It cannot have {attrs[output.length_attr]} outputs.")
        if definition.name == "Placeholder" and self.source.producer <= 21 and not attrs["shape"]:
            attrs["shape"] = None  # The format could not yet tell a scalar from an unknown shape.
        return attrs

    def _add_loop_merge(self, entry: Entry, messages: Mapping[str, Any]) -> Built:
        """Its back edges are joined last. They may bring any shape."""
        known = [each for each in entry.inputs if each.partition(":")[0] in self.built]
        if not known:
            raise ValueError(
                "All its inputs come from the iteration before, so it is on a cycle with no way in."
            )
        merge, inputs = ops.Merge, [self.tensor(known[0])] * len(entry.inputs)
        attrs = self._checked_attrs(merge, messages, inputs)
        value, index = merge._infer(inputs, attrs)
        kinds = [loosened(value), index]
        node = add_node(self.graph, merge, inputs, attrs, self.take_name(entry), kinds)
        self._back_edges.append((entry, node))
        return Built(node.outputs, [node])

    def add_call(self, entry: Entry, attrs: Mapping[str, Any], inputs: Sequence[Tensor]) -> Built:
        library, start = self.source.library, len(self.graph.nodes)
        with self.graph.name_scope(f"{self.full_name(entry)}/"):
            if entry.op in FUNCTIONAL_OPS:
                outputs = FUNCTIONAL_OPS[entry.op](library, self.inline, attrs, inputs)
                names = ["output"] * len(outputs)
            else:
                function = NameAttrList(name=entry.op)
                for key, value in attrs.items():
                    function.attr[key].ParseFromString(value.SerializeToString())
                outputs = self.inline(function, inputs)
                names = [each.name for each in library.find(entry.op).signature.output_arg]
        effects = [node for node in self.graph.nodes[start:] if node.is_stateful]
        return Built(outputs, [*effects, *self.graph._controls], names)

    def for_body(self, bindings: Mapping[str, Any]) -> NodeBuilder:
        """The builder for the nodes of a function that is called here."""
        return NodeBuilder(self.source, bindings)

    def inline(self, reference: Any, arguments: Sequence[Tensor]) -> list[Tensor]:
        """The results of the function that a NameAttrList names."""
        function = self.source.library.find(reference.name)
        signature = function.signature
        bindings = {each.name: each.default_value for each in signature.attr}
        bindings |= {k: self._bindings.get(v.placeholder, v) for k, v in reference.attr.items()}
        body = self.for_body(bindings)
        try:
            if len(arguments) != len(signature.input_arg):
                raise ValueError(
                    f"It takes {len(signature.input_arg)} inputs, not {len(arguments)}."
                )
            for parameter, tensor in zip(signature.input_arg, arguments, strict=True):
                if parameter.type and read_dtype(parameter.type) is not tensor.dtype:
                    raise ValueError(f"{parameter.name!r} cannot be {tensor.dtype.name}.")
                body.built[parameter.name] = Built([tensor], [tensor])
            body.add_all(self.source.library.body(reference.name))
            return [body.tensor(function.ret.get(each.name, "")) for each in signature.output_arg]
        except ValueError as error:
            raise InvalidGraphError(f"In the function {reference.name!r}: {error}") from None


def _named_outputs(built: Built, name: str) -> Sequence[Tensor]:
    node = built.nodes[0]
    signature = node.definition.signature
    if len(signature.outputs) == 1:
        return built.outputs
    names = [each.name for each in signature.outputs for _ in each.dtypes(node.attrs)]
    return [y for y, own in zip(built.outputs, names, strict=True) if own == name]


def fit_inputs(signature: Signature, attrs: dict[str, Any], inputs: Sequence[Tensor]) -> None:
    """Check the inputs' number and dtypes, and fill in the attributes that follow from them."""
    lists = [argument for argument in signature.inputs if argument.is_list]
    share = max(len(inputs) - len(signature.inputs) + len(lists), 0) // (len(lists) or 1)
    position = 0
    for argument in signature.inputs:
        type_attr, count = argument.type_attr or "", 1
        if argument.is_mixed:
            found = tuple([tensor.dtype for tensor in inputs[position : position + share]])
            count = len(attrs.setdefault(type_attr, found))
        elif argument.length_attr:
            count = attrs.setdefault(argument.length_attr, share)
        if not (0 if argument.is_mixed else 1) <= count <= len(inputs) - position:
            raise ValueError(f"It has too few inputs for `{argument.name}`: {signature.text}.")
        if type_attr:
            attrs.setdefault(type_attr, count and inputs[position].dtype)
        for dtype in argument.dtypes(attrs):
            if inputs[position].dtype is not dtype:
                raise ValueError(
                    f"`{argument.name}` is {inputs[position].dtype.name} where {dtype.name} is "
                    "needed."
                )
            position += 1
    if position != len(inputs):
        raise ValueError(f"It takes {position} inputs, not {len(inputs)}.")
    for name, allowed in signature.types.items():
        for dtype in attrs[name] if type(attrs[name]) is tuple else (attrs[name],):
            if not any(dtype is each for each in allowed):
                raise ValueError(f"The attribute {name!r} cannot be {dtype.name}.")
