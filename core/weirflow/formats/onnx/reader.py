"""From ONNX's messages to a checked `Graph`. Whatever we lack is named here, at load."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.onnx import operators  # noqa: F401  (It fills the table.)
from weirflow.formats.onnx.files import Stored
from weirflow.formats.onnx.graphs import Graph, Node, Port
from weirflow.formats.onnx.standard import messages, schemas
from weirflow.formats.onnx.table import NEWEST_OPSET, OLDEST_OPSET, find_translator
from weirflow.formats.onnx.tensors import (
    dtype_of,
    number_of,
    read_port,
    read_sparse_tensor,
    read_tensor,
)
from weirflow.ir.errors import UnimplementedError

MOST_NESTING = 24  # Of branches, loops and functions together.
MOST_NODES = 1_000_000  # With every call of a function written out.

AttributeProto = messages.AttributeProto
Initializers = Iterable[tuple[Any, Stored | None]]  # TensorProtos, each with its raw data.

_DTYPE_ATTRIBUTES = {
    *("to", "dtype", "output_dtype", "output_datatype", "output_type"),
    *("stash_type", "precision", "softmax_precision"),
}


def read_model(model: Any, initializers: Initializers, folder: Path | None) -> Graph:
    """The graph of a ModelProto, with these initializers besides those in it."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    _count_nodes(model.graph.node, functions, {}, 0)
    reader = Reader(folder, functions, _opsets(model))
    graph = reader.graph(model.graph, initializers)
    if reader.refusals:
        listed = "\n  ".join(list(reader.refusals.values())[:20])
        raise UnimplementedError(f"The ONNX model needs what weirflow lacks:\n  {listed}")
    if graph.captures:
        raise InvalidGraphError(_undefined(graph.captures))
    return graph


@dataclass(frozen=True)
class Reader:
    """Reads the nodes of one model, or of one call of a function."""

    folder: Path | None
    functions: Mapping[tuple[str, str, str], Any]
    opsets: Mapping[str, int]
    arguments: Mapping[str, Any] = field(default_factory=dict)  # The call's AttributeProtos.
    refusals: dict[tuple[str, str], str] = field(default_factory=dict)  # One for each cause.

    def graph(self, proto: Any, apart: Initializers = ()) -> Graph:
        inputs = [read_port(port.name, port.type) for port in proto.input]
        outputs = [read_port(port.name, port.type) for port in proto.output]
        nodes = [self._node(node) for node in proto.node]
        values = {x.name: read_tensor(x, self.folder) for x in proto.initializer}
        for tensor, raw in () if self.refusals else apart:
            values[tensor.name] = read_tensor(tensor, self.folder, raw)
        for sparse in proto.sparse_initializer:
            values[sparse.values.name] = read_sparse_tensor(sparse, self.folder)
        return _linked(inputs, outputs, nodes, values)

    def _node(self, proto: Any) -> Node:
        inputs, outputs = _trimmed(proto.input), _trimmed(proto.output)
        name = proto.name or next(iter(outputs), "")
        if not all(
            isinstance(x, str) for x in (name, proto.op_type, proto.domain, *inputs, *outputs)
        ):
            raise InvalidGraphError(f"ONNX node {name!r} has a name that is not valid UTF-8.")
        node = Node(proto.op_type, name, inputs, outputs)
        try:
            self._resolve(node, proto)
        except UnimplementedError as error:
            self.refusals.setdefault((node.op, error.message), f"{node.label}: {error.message}")
        return node

    def _resolve(self, node: Node, proto: Any) -> None:
        """Give the node its translator and attributes, or its body."""
        attributes = dict(self._attributes(proto))
        if function := self.functions.get((proto.domain, proto.op_type, proto.overload)):
            body = self._function(function, attributes, node)
            node.body = lambda inputs: body
            return
        domain = _domain(proto.domain)
        schema = self._schema(node, domain)
        _check_against(schema, node, attributes)
        for name in attributes.keys() & _DTYPE_ATTRIBUTES:
            if attributes[name].i:
                dtype_of(attributes[name].i)
        node.translator = None if domain else find_translator(node.op, self.opsets[domain])
        if node.translator:
            for name, attribute in attributes.items():
                node.attrs[name] = self._value(node, attribute)
                node.translator.check(name, node.attrs[name])
            if "outputs" in node.translator.parameters:
                node.attrs["outputs"] = len(node.outputs)
        elif schema.has_function or schema.has_context_dependent_function:
            call = messages.NodeProto(
                op_type=node.op, input=node.inputs, output=node.outputs, domain=domain
            )
            call.attribute.extend(attributes.values())
            for attribute in attributes.values():
                self._value(node, attribute)  # So that a subgraph is checked now.
            alone = Reader(self.folder, {}, self.opsets)
            node.body = functools.partial(alone._definition, schema, call, node)
        else:
            raise UnimplementedError("the operator is not supported.")

    def _attributes(self, proto: Any) -> Iterator[tuple[str, Any]]:
        """The node's attributes, with the call's in place of references to them."""
        for attribute in proto.attribute:
            if not attribute.ref_attr_name:
                yield attribute.name, attribute
            elif attribute.ref_attr_name in self.arguments:
                renamed = AttributeProto()
                renamed.CopyFrom(self.arguments[attribute.ref_attr_name])
                renamed.name = attribute.name
                yield attribute.name, renamed

    def _schema(self, node: Node, domain: str) -> Any:
        if domain not in ("", "ai.onnx.preview"):
            raise UnimplementedError(f"the operator's domain, {domain!r}, is not supported.")
        if domain not in self.opsets:
            raise InvalidGraphError(f"{node.label}: the model imports no opset for its domain.")
        opset, newest = self.opsets[domain], min(NEWEST_OPSET, schemas.schema_version_map()[""][1])
        supported = f"opset {opset} is not supported, only {OLDEST_OPSET} to {newest}."
        if not 0 < opset <= newest:
            raise UnimplementedError(supported)
        try:
            schema = schemas.get_schema(node.op, opset, domain)
        except schemas.SchemaError:
            raise UnimplementedError(f"opset {opset} has no such operator.") from None
        # An older opset will do for an operator that has not changed since.
        if not domain and opset < OLDEST_OPSET:  # noqa: SIM102
            if schemas.get_schema(node.op, OLDEST_OPSET).since_version != schema.since_version:
                raise UnimplementedError(f"{supported} `onnx.version_converter` can upgrade it.")
        return schema

    def _value(self, node: Node, attribute: Any) -> Any:
        match attribute.type:
            case AttributeProto.GRAPH:
                return self.graph(attribute.g)
            case AttributeProto.TENSOR:
                return read_tensor(attribute.t, self.folder)
            case AttributeProto.SPARSE_TENSOR:
                return read_sparse_tensor(attribute.sparse_tensor, self.folder)
            case AttributeProto.TYPE_PROTO:
                return read_port(node.name, attribute.tp)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="surrogateescape")
            case AttributeProto.STRINGS:
                return [text.decode(errors="surrogateescape") for text in attribute.strings]
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.INTS:
                return list(attribute.ints)
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.FLOATS:
                return list(attribute.floats)
        import onnx

        return onnx.helper.get_attribute_value(attribute)

    def _function(self, function: Any, attributes: Mapping[str, Any], call: Node) -> Graph:
        """The body of a FunctionProto, for one call."""
        if len(call.inputs) > len(function.input) or len(call.outputs) > len(function.output):
            raise InvalidGraphError(f"{call.label} has more inputs or outputs than its function.")
        arguments = {default.name: default for default in function.attribute_proto} | {**attributes}
        reader = replace(self, opsets={**self.opsets, **_opsets(function)}, arguments=arguments)
        nodes = [reader._node(node) for node in function.node]
        wanted = zip(function.output, call.outputs, strict=False)
        outputs = [Port(name if given else "") for name, given in wanted]
        body = _linked([Port(name) for name in function.input], outputs, nodes, {})
        if body.captures and not self.refusals:
            raise InvalidGraphError(f"{call.label}: {_undefined(body.captures)}")
        return body

    def _definition(self, schema: Any, call: Any, node: Node, inputs: list[Any]) -> Graph:
        """The body by which the standard defines an operator, for inputs like these."""
        import onnx  # It gives schemas their `default_value`.

        opset = self.opsets[call.domain]
        if schema.has_context_dependent_function:
            version = max(v for v in schema.context_dependent_function_opset_versions if v <= opset)
            data = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), [_type(x).SerializeToString() for x in inputs]
            )
        else:
            version = max(v for v in schema.function_opset_versions if v <= opset)
            data = schema.get_function_with_opset_version(version)
        if not data:
            raise ValueError("the operator is not defined for these inputs and attributes.")
        defaults = {name: x.default_value for name, x in schema.attributes.items()}
        attributes = {name: value for name, value in defaults.items() if value.type}
        attributes |= {attribute.name: attribute for attribute in call.attribute}
        reader = replace(self, refusals={})
        body = reader._function(onnx.FunctionProto.FromString(data), attributes, node)
        if reader.refusals:
            raise UnimplementedError(" ".join(reader.refusals.values()))
        return body


def _check_against(schema: Any, node: Node, attributes: Mapping[str, Any]) -> None:
    declared = schema.attributes
    for name, attribute in attributes.items():
        if name not in declared:
            raise UnimplementedError(f"the attribute {name!r} is not supported.")
        if attribute.type != int(declared[name].type):
            raise InvalidGraphError(f"{node.label}: {name!r} must be {declared[name].type.name}.")
    for name in declared.keys() - attributes.keys():
        if declared[name].required:
            raise InvalidGraphError(f"{node.label} lacks the attribute {name!r}.")
    if len(node.inputs) > schema.max_input or len(node.outputs) > schema.max_output:
        raise InvalidGraphError(f"{node.label} has too many inputs or outputs.")
    for index, formal in enumerate(schema.inputs):
        if formal.option.name == "Single" and not any(node.inputs[index : index + 1]):
            raise InvalidGraphError(f"{node.label} lacks its input {formal.name!r}.")


def _linked(
    inputs: list[Port], outputs: list[Port], nodes: list[Node], initializers: dict[str, Any]
) -> Graph:
    """The graph, knowing what it captures and where each value is last used."""
    defined = {"", *initializers, *[port.name for port in inputs]}
    captures: set[str] = set()
    last_user: dict[str, Node] = {}
    for node in nodes:
        used = {*node.inputs, *[name for graph in node.subgraphs for name in graph.captures]}
        captures |= used - defined
        for name in filter(None, node.outputs):
            if name in defined or name in captures:
                raise InvalidGraphError(f"{node.label} makes {name!r} again, or after its use.")
            defined.add(name)
        last_user |= dict.fromkeys([*used, *node.outputs], node)
    results = {port.name for port in outputs}
    for name, node in last_user.items():
        if name and name in defined and name not in results:
            node.last_uses.append(name)
    return Graph(inputs, outputs, nodes, initializers, captures | (results - defined))


def _count_nodes(
    nodes: Iterable[Any], functions: Mapping[Any, Any], counts: dict[Any, int], depth: int
) -> int:
    """Refuse endless or explosive nesting before any of it is written out."""
    if depth > MOST_NESTING:
        raise InvalidGraphError(f"ONNX graphs and functions may nest {MOST_NESTING} deep at most.")
    total = 0
    for node in nodes:
        key = node.domain, node.op_type, node.overload
        if key in functions and (key, depth) not in counts:
            counts[key, depth] = _count_nodes(functions[key].node, functions, counts, depth + 1)
        total += 1 + counts.get((key, depth), 0)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                if key in functions:
                    raise UnimplementedError(f"ONNX function {node.op_type!r} takes a graph.")
                total += _count_nodes(attribute.g.node, functions, counts, depth + 1)
        if total > MOST_NODES:
            raise InvalidGraphError(f"An ONNX model may have {MOST_NODES} nodes at most.")
    return total


def _type(value: Any) -> Any:
    import onnx

    if isinstance(value, list):
        return onnx.helper.make_sequence_type_proto(_type(value[0] if value else None))
    if value is None:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(number_of(value.dtype), value.dims)


def _opsets(proto: Any) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in proto.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _trimmed(names: Iterable[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _undefined(names: Iterable[str]) -> str:
    return f"The ONNX graph uses {min(names, key=repr)!r}, which nothing defines."
