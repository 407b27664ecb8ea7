"""TensorFlow's SavedModel folders. Those of TensorFlow 1 go on to `tensorflow_v1`."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from google.protobuf import text_format

from weirflow.formats.errors import UnknownOpError
from weirflow.formats.files import inside, open_regular
from weirflow.formats.functions import Library
from weirflow.formats.messages import GraphDef, NameAttrList
from weirflow.formats.model_messages import SavedModel, parse
from weirflow.formats.models.loaded import (
    Asset,
    LoadedFunction,
    ObjectBuilder,
    Signature,
    Trace,
    packed,
    specs_in,
    with_signatures,
)
from weirflow.formats.models.structures import record
from weirflow.formats.models.tensorflow_v1 import load_session_model
from weirflow.formats.node_builder import Built, NodeBuilder, Source, op_defaults
from weirflow.formats.node_order import Entry
from weirflow.formats.summary import missing_ops
from weirflow.formats.tensor_bundles import TensorBundle
from weirflow.formats.tensor_protos import read_array, read_dims, read_dtype
from weirflow.frontend import nest
from weirflow.frontend.variables import Variable
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.shapes import TensorShape
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.values import from_numpy
from weirflow.transforms.custom_gradient import with_gradient

_FORMS = {
    "trackable_list_wrapper": "list",
    "trackable_tuple_wrapper": "tuple",
    "trackable_dict_wrapper": "dict",
}


def load_tensorflow(folder: str, path: str, tags: str | Iterable[str] | None) -> Any:
    """The model whose main file is at `path`."""
    meta_graph, bundle = open_tensorflow(folder, path, tags)
    if not meta_graph.object_graph_def.nodes:
        return load_session_model(folder, meta_graph, bundle)
    return _Reader(folder, meta_graph, bundle).root()


def open_tensorflow(
    folder: str, path: str, tags: str | Iterable[str] | None
) -> tuple[Any, TensorBundle | None]:
    """The MetaGraphDef with those tags, and the variables' values if there are any."""
    meta_graph = _choose(_read(inside(folder, os.path.basename(path))).meta_graphs, tags)
    graph_def = meta_graph.graph_def
    for nodes in [graph_def.node, *[each.node_def for each in graph_def.library.function]]:
        for node in nodes:  # They name the devices of the machine that wrote the model.
            node.ClearField("device")
    bundle = None
    if os.path.exists(os.path.join(folder, "variables", "variables.index")):
        for name in os.listdir(inside(folder, "variables")):
            inside(folder, os.path.join("variables", name))
        bundle = TensorBundle(os.path.join(folder, "variables", "variables"))
    return meta_graph, bundle


def _read(path: str) -> Any:
    with open_regular(path) as file:
        data = file.read()
    if not path.endswith(".pbtxt"):
        return parse(SavedModel, data)
    try:
        return text_format.Parse(data.decode("utf-8-sig"), SavedModel(), allow_unknown_field=True)
    except text_format.ParseError as error:
        raise ValueError(f"{error!s:.300}") from None


def _choose(meta_graphs: Sequence[Any], tags: str | Iterable[str] | None) -> Any:
    offered = [sorted(each.meta_info_def.tags) for each in meta_graphs]
    wanted = tags if tags is None else sorted({tags} if isinstance(tags, str) else set(tags))
    if wanted is None and len(offered) == 1:
        return meta_graphs[0]
    if wanted not in offered:
        raise ValueError(f"its graphs have the tags {offered}, but `tags` is {wanted}")
    return meta_graphs[offered.index(wanted)]


def _structure(message: Any) -> Any:
    field = message.WhichOneof("kind")
    value = field and getattr(message, field)
    match field:
        case "none_value":
            return None
        case "float64_value" | "int64_value" | "string_value" | "bool_value":
            return value
        case "tensor_shape_value":
            return TensorShape(read_dims(value))
        case "tensor_dtype_value":
            return read_dtype(value)
        case "tensor_spec_value":
            return TensorSpec(read_dims(value.shape), read_dtype(value.dtype), value.name or None)
        case "tensor_value" | "numpy_value":
            return from_numpy(read_array(value))
        case "list_value" | "tuple_value":
            return (list if field == "list_value" else tuple)(map(_structure, value.values))
        case "dict_value":
            return {key: _structure(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            fields = [pair.key for pair in value.values]
            return record(value.name, fields, [_structure(pair.value) for pair in value.values])
    what = value.type_spec_class_name if value else "value of an unknown kind"
    raise UnimplementedError(
        f"A function of the model takes or returns a {what}, which weirflow lacks."
    )


def _parameters(function_spec: Any) -> inspect.Signature:
    spec, new = _structure(function_spec.fullargspec), inspect.Parameter
    names = spec.args[function_spec.is_method :]
    defaults = dict(zip(reversed(names), reversed(spec.defaults or ()), strict=False))
    defaults |= spec.kwonlydefaults or {}
    groups = [
        (new.POSITIONAL_OR_KEYWORD, names),
        (new.VAR_POSITIONAL, [spec.varargs]),
        (new.KEYWORD_ONLY, spec.kwonlyargs),
        (new.VAR_KEYWORD, [spec.varkw]),
    ]
    return inspect.Signature(
        [new(x, kind, default=defaults.get(x, new.empty)) for kind, xs in groups for x in xs if x]
    )


class _Reader(ObjectBuilder):
    """TensorFlow numbers the objects alike in the model and in its checkpoint."""

    def __init__(self, folder: str, meta_graph: Any, bundle: TensorBundle | None) -> None:
        super().__init__()
        self._folder, self._meta_graph, self._bundle = folder, meta_graph, bundle
        self._keys = (bundle and bundle.objects()) or []
        self.nodes = meta_graph.object_graph_def.nodes
        self.concretes = meta_graph.object_graph_def.concrete_functions
        graph_def = meta_graph.graph_def
        self._constants = {node.name: node for node in graph_def.node if node.op == "Const"}
        defaults = op_defaults(meta_graph.meta_info_def.stripped_op_list)
        self.source = Source(Library(graph_def.library), graph_def.versions.producer, defaults, {})
        registered = graph_def.library.registered_gradients
        self.gradients = {x.registered_op_type.encode(): x.gradient_func for x in registered}

    def _check_ops(self) -> None:
        """Only the functions that can be called count, and not those that save and restore."""
        called = {name for node in self.nodes for name in node.function.concrete_functions}
        called |= {node.bare_concrete_function.concrete_function_name for node in self.nodes}
        calls = GraphDef(library=self._meta_graph.graph_def.library)
        for name in sorted(called - {""}):
            calls.node.add(name=name, op=name)
        if missing := missing_ops(calls):
            raise UnknownOpError(
                f"The model in {self._folder} uses ops that weirflow does not have: "
                f"{', '.join(missing)}. An op package can add them."
            )

    def root(self) -> Any:
        self._check_ops()
        root = self.get(0, "function")
        for value in [root, *vars(root).values()]:
            if isinstance(value, LoadedFunction):
                value.concrete_functions  # noqa: B018 (It names an unsupported attribute now.)
        return with_signatures(root, vars(root).get("signatures", {}))

    def make(self, number: int, name: str) -> Any:
        node = self.nodes[number]
        children = {child.local_name: child.node_id for child in node.children}
        match node.WhichOneof("kind"):
            case "user_object" if node.user_object.identifier == "signature_map":
                return {key: self._signature(key, self.nodes[n]) for key, n in children.items()}
            case "user_object":
                form = _FORMS.get(node.user_object.identifier, "object")
                if form == "tuple" and not all(map(str.isdecimal, children)):
                    form = "object"  # A named tuple.
                return self.container(number, form, children)
            case "variable":
                return self._variable(number, node.variable)
            case "constant":
                return from_numpy(
                    read_array(self._constants[node.constant.operation].attr["value"].tensor)
                )
            case "asset":
                asset = self._meta_graph.asset_file_def[node.asset.asset_file_def_index]
                return Asset(inside(self._folder, os.path.join("assets", asset.filename)))
            case "function":
                function = self._function(name, node.function, node.function.concrete_functions)
                vars(function).update(
                    {key: self.get(n, key) for key, n in children.items() if key == "signatures"}
                )
                return function
            case "bare_concrete_function" if node.bare_concrete_function.HasField("function_spec"):
                bare = node.bare_concrete_function
                return self._function(name, bare, [bare.concrete_function_name], was_concrete=True)
            case "bare_concrete_function":
                return self._signature(name, node)
        raise UnimplementedError(f"`{name}` is a resource, such as a table, which weirflow lacks.")

    def _variable(self, number: int, saved: Any) -> Variable:
        key = self._keys[number] if number < len(self._keys) else None
        if self._bundle is None or not isinstance(key, str):
            raise ValueError(f"its folder `variables` has no value for {saved.name!r}")
        value, dtype = from_numpy(self._bundle[key]), read_dtype(saved.dtype)
        shape = TensorShape(read_dims(saved.shape))
        return Variable(value, saved.trainable, name=saved.name or None, dtype=dtype, shape=shape)

    def _function(
        self, name: str, saved: Any, concretes: Iterable[str], was_concrete: bool = False
    ) -> LoadedFunction:
        parameters, traces = _parameters(saved.function_spec), []
        for concrete in concretes:
            args, kwargs = _structure(self._concrete(concrete).canonicalized_input_signature)
            bound = parameters.bind(*args, **kwargs)
            bound.apply_defaults()
            traces.append(Trace(bound.arguments, specs_in((args, kwargs)), self._caller(concrete)))
        return LoadedFunction(name, parameters, traces, was_concrete)

    def _signature(self, key: str, node: Any) -> Signature:
        bare = node.bare_concrete_function
        name, keywords = bare.concrete_function_name, bare.argument_keywords
        specs = specs_in(_structure(self._concrete(name).canonicalized_input_signature))
        return Signature(key, dict(zip(keywords, specs, strict=True)), self._caller(name))

    def _concrete(self, name: str) -> Any:
        if name not in self.concretes:
            raise ValueError(f"it lacks the function {name!r}")
        return self.concretes[name]

    def _caller(self, name: str) -> Any:
        saved = self._concrete(name)
        captured = [self.captured(number) for number in saved.bound_inputs]
        return functools.partial(self._call, name, captured, _structure(saved.output_signature))

    def _call(self, name: str, captured: list[Tensor], results: Any, inputs: list[Tensor]) -> Any:
        return packed(results, [ops.Identity(y) for y in self.inline(name, [*inputs, *captured])])

    def inline(self, name: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        builder = _Builder(self)
        return builder.inline(NameAttrList(name=name), [builder.graph.take(x) for x in inputs])


class _Builder(NodeBuilder):
    """Also gives TensorFlow's custom gradients, which it keeps as functions, to their nodes."""

    def __init__(self, reader: _Reader, bindings: Mapping[str, Any] | None = None) -> None:
        super().__init__(reader.source, bindings)
        self._reader = reader

    def for_body(self, bindings: Mapping[str, Any]) -> NodeBuilder:
        return _Builder(self._reader, bindings)

    def add(self, entry: Entry) -> Built:
        attrs = entry.message.attr
        if entry.op != "IdentityN" or "_gradient_op_type" not in attrs:
            return super().add(entry)
        inputs, captures = [self.tensor(reference) for reference in entry.inputs], []
        name = self._reader.gradients.get(attrs["_gradient_op_type"].s, "")
        try:
            for number in self._reader.concretes[name].bound_inputs if name else ():
                local = self._reader.nodes[number].captured_tensor.name
                captures.append(self.tensor(local) if local else self._reader.captured(number))
        except ValueError:  # It uses a tensor of another function.
            name = ""
        outputs = with_gradient(inputs, inputs, captures, _Rule(self._reader, name, entry, inputs))
        return Built(outputs, [outputs[0].op], ["output"] * len(outputs))  # type: ignore[attr-defined]


class _Rule:
    """An IdentityN has the results and then the arguments, and a gradient for each of those."""

    def __init__(self, reader: _Reader, name: str, entry: Entry, inputs: Sequence[Tensor]) -> None:
        self._reader, self._name, self._label = reader, name, entry.label
        self.argument_count = len(inputs)

    def __call__(self, incoming: Sequence[Any], captures: Sequence[Tensor], _: Any) -> list[Any]:
        if not self._name:
            raise LookupError(f"The custom gradient of {self._label} was not saved with the model.")
        results = _structure(self._reader.concretes[self._name].output_signature)
        found = nest.flatten(
            packed(results, self._reader.inline(self._name, [*incoming, *captures]))
        )
        return [None] * (self.argument_count - len(found)) + found
