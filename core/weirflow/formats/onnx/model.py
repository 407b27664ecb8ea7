"""`wf.onnx.load`, and the function that it gives."""

from __future__ import annotations

import collections
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import weirflow as wf
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.onnx.files import parse_model
from weirflow.formats.onnx.graphs import Graph, Port
from weirflow.formats.onnx.interpreter import node_name, run_graph
from weirflow.formats.onnx.static import NotStaticError, folding
from weirflow.formats.onnx.weights import Trainable, lay_out_filters, take_variables
from weirflow.frontend.function.arguments import Arguments
from weirflow.frontend.function.concrete import ConcreteFunction
from weirflow.frontend.function.polymorphic import Function
from weirflow.frontend.module import Module
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.runtime import allocator

_EXACT_TRACES = 4  # After so many input shapes, the sizes that vary are left open.


def load(model: Any, *, trainable: Trainable = False) -> Model:
    """An ONNX model as a function. `model` is a path, a file's bytes or an `onnx.ModelProto`.

    `trainable` makes variables of weights: True for all, a function that picks among their names,
    or the names of initializers. An operator, opset, attribute or dtype that weirflow lacks
    raises UnimplementedError here.
    """
    from weirflow.formats.onnx.reader import read_model
    from weirflow.formats.onnx.standard import messages

    with folding():
        if isinstance(model, messages.ModelProto):
            graph = read_model(model, (), None)
        elif isinstance(model, bytes | bytearray | memoryview):
            graph = read_model(*parse_model(io.BytesIO(model)), None)
        else:
            with open(os.fspath(model), "rb") as file:
                graph = read_model(*parse_model(file), Path(os.fspath(model)).parent)
        return Model(graph, trainable)


class Model(Module):
    """A loaded ONNX model. Call it with its inputs in order, by name, or as one dict.

    It returns its only output, or a tuple of them that can also be indexed by name. `inputs` and
    `outputs` describe them, and `weights` has the variables by their names in the file.
    """

    def __init__(self, graph: Graph, trainable: Trainable) -> None:
        super().__init__(name="onnx_model")
        self._ports = {port.name: port for port in graph.inputs}
        self.inputs = [port for port in graph.inputs if port.name not in graph.initializers]
        self.outputs = graph.outputs
        self.weights = take_variables(graph, trainable)
        lay_out_filters(graph)
        allocator.trim()  # The weights as the file had them.
        self._graph = graph
        self._results: Any = _results_type([port.name for port in graph.outputs])
        self._function = _Traces(self._run, None, autograph=False, reduce_retracing=False)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        feeds = self._feeds(args, kwargs)
        args = tuple([feeds.pop(port.name) for port in self.inputs])
        overrides = {"overrides": feeds} if feeds else {}
        try:
            return self._function(*args, **overrides)
        except NotStaticError as error:
            if not wf.executing_eagerly():
                raise NotStaticError(
                    f"{error.message}\nCall the model outside wf.function, where it can run op by "
                    "op, or give its inputs fixed shapes."
                ) from None
        return self._run(*args, **overrides)

    def get_concrete_function(self, *specs: Any) -> ConcreteFunction:
        """The model's graph for these TensorSpecs, or else for the shapes that it declares."""
        declared = (
            wf.TensorSpec(x.dims, x.dtype or wf.float32, node_name(x.name)) for x in self.inputs
        )
        return self._function.get_concrete_function(*(specs or declared))

    def _saved_children(self) -> dict[str, Any]:
        return {"weights": self.weights, "__call__": self._function}

    def _run(self, *inputs: Any, overrides: Mapping[str, Any] | None = None) -> Any:
        given = {name: wf.convert_to_tensor(weight) for name, weight in self.weights.items()}
        given |= {port.name: value for port, value in zip(self.inputs, inputs, strict=True)}
        results: Any = run_graph(self._graph, {**given, **(overrides or {})})
        return results[0] if len(results) == 1 else self._results(*results)

    def _feeds(self, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments by name, converted and checked."""
        if len(args) == 1 and isinstance(args[0], Mapping):
            return self._feeds((), {**args[0], **named})
        names = [port.name for port in self.inputs]
        given = dict(zip(names, args, strict=False))
        absent = {port.name: None for port in self.inputs if port.is_optional}
        feeds = {**absent, **given, **named}
        faults = [
            *[f"{len(args)} are given"] * (len(args) > len(names)),
            *[f"{name!r} is given twice" for name in named if name in given],
            *[f"{name!r} is not one of them" for name in named if name not in self._ports],
            *[f"{name!r} is missing" for name in names if name not in feeds],
        ]
        if faults:
            raise TypeError(f"The ONNX model takes the inputs {names}, but {faults[0]}.")
        return {name: _converted(value, self._ports[name]) for name, value in feeds.items()}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(x.name for x in ports) for ports in (self.inputs, self.outputs)
        )
        return f"<ONNX model ({inputs}) -> ({outputs})>"


class _Traces(Function):
    """Traces for exact shapes at first, since those fold best, and later for varying ones."""

    refusal: str | None = None  # Once a trace has failed, calls don't pay for trying again.

    def _add_trace(self, arguments: Arguments) -> ConcreteFunction:
        is_call = wf.executing_eagerly() and not any(
            isinstance(leaf, wf.TensorSpec) for leaf in arguments.leaves
        )
        if is_call and self.refusal:
            raise NotStaticError(self.refusal)
        self._reduce_retracing = is_call and self._trace_count >= _EXACT_TRACES
        try:
            return super()._add_trace(arguments)
        except NotStaticError as error:
            self.refusal = error.message if is_call else self.refusal
            raise

    def _warn(self, arguments: Arguments) -> None:
        """Retracing is expected here, and the caller can do nothing about it."""


def _converted(value: Any, port: Port) -> Any:
    if value is None and port.is_optional:
        return None
    if port.is_sequence:
        return [_converted(item, Port(port.name, port.dtype)) for item in value]
    try:
        tensor = wf.convert_to_tensor(value, port.dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"The ONNX model's input {port.name!r} doesn't fit: {error}") from None
    if not are_compatible(tensor.dims, port.dims):
        raise InvalidGraphError(
            f"The ONNX model's input {port.name!r} must have shape {list(port.shape or ())}, "
            f"not {format_dims(tensor.dims)}."
        )
    return tensor if tensor.dims is not None else wf.ensure_shape(tensor, port.dims)


def _results_type(names: list[str]) -> Any:
    """A named tuple that also takes, as an index, the names that are not identifiers."""

    def item(self: tuple[Any, ...], key: Any) -> Any:
        if isinstance(key, str) and key not in names:
            raise KeyError(f"The ONNX model has no output {key!r}, only {names}.")
        return tuple.__getitem__(self, names.index(key) if isinstance(key, str) else key)

    fields = collections.namedtuple("Outputs", names, rename=True)  # type: ignore[misc]
    return type("Outputs", (fields,), {"__getitem__": item, "__slots__": ()})
