"""What calling an op does: check and convert its arguments, then run it or add a node."""

from __future__ import annotations

import collections
import functools
import importlib
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from weirflow.frontend import watching
from weirflow.frontend.conversion import (
    common_literal_dtype,
    convert_beside,
    convert_to_tensor,
    leading_operand,
)
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import unrecorded
from weirflow.ir.dtypes import DType
from weirflow.ir.errors import (
    InaccessibleTensorError,
    InvalidArgumentError,
    OpError,
    UnimplementedError,
)
from weirflow.ir.graph import Operation, SymbolicTensor, out_of_scope
from weirflow.ir.origin import at, user_line
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.binding import eager_call
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Op
from weirflow.registry.signature import REQUIRED, Argument
from weirflow.runtime import dispatch
from weirflow.runtime.dispatch import EagerCall, current
from weirflow.runtime.values import any_remote


# TensorFlow raises InvalidArgumentError eagerly, and TypeError or ValueError in a graph, for one
# and the same mistake. These are caught as either.
class BadType(InvalidArgumentError, TypeError):
    """An op was given a dtype that it cannot take."""


class BadValue(InvalidArgumentError, ValueError):
    """An op was given a shape or an attribute that it cannot take."""


def _placed(op: Op, error: Exception, name: str | None = None) -> Exception:
    """The error as the user sees it: after the op's name and the line that called it."""
    kind = BadType if isinstance(error, TypeError) else BadValue
    return kind(f"{op.title}{f' {name!r}' if name else ''}{at(user_line())}: {error}")


def raise_as_in_a_graph(
    error: OpError, op: Op, inputs: Sequence[Any], attrs: Mapping[str, Any]
) -> NoReturn:
    """Raise a kernel's error, as a ValueError too if tracing would have found the mistake."""
    with unrecorded():
        try:
            op._infer([convert_to_tensor(x) for x in inputs], attrs)
        except ValueError:
            raise BadValue(error.message) from error.__cause__
    raise error


def call_op(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`op(*args, **kwargs)`."""
    name = kwargs.pop("name", None)
    inputs, attrs = bind(op, args, kwargs)
    if not op.signature.outputs and (graph := current().graph or _graph_of(inputs)):
        return add_node(graph, op, inputs, attrs, name)
    return pack_outputs(op, apply(op, inputs, attrs, name), attrs)


def eager_call_for(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> EagerCall | None:
    """What the dispatcher keeps for later calls with arguments like these."""
    keywords = {key: value for key, value in kwargs.items() if key != "name"}
    return eager_call(op, bind(op, args, keywords)[1])


def pack_outputs(op: Op, outputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Any:
    signature = op.signature
    if signature.has_one_output:
        return outputs[0]
    if len(signature.outputs) < 2:
        return list(outputs) if signature.outputs else None
    return _result_type(op)(*signature.group_outputs(outputs, attrs))


@functools.cache
def _result_type(op: Op) -> Any:
    fields = [output.name for output in op.signature.outputs]
    return collections.namedtuple(op.name.lstrip("_"), fields, rename=True)


def bind(
    op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Tensor], dict[str, Any]]:
    """A call's flat input tensors, and all its attributes, the inferred ones too."""
    signature, keywords = op.signature, dict(kwargs)
    try:
        if len(args) != len(signature.inputs):
            args = _complete(op, args, keywords)
        attrs = _attributes(op, keywords) if keywords or signature.attrs else {}
        groups = [
            _as_list(argument, value) if argument.is_list else (value,)
            for argument, value in zip(signature.inputs, args, strict=True)
        ]
        inputs = _convert_inputs(op, groups, attrs)
        for name, allowed in signature.types.items():
            given = attrs[name]
            for dtype in given if type(given) is tuple else (given,):
                if not any(dtype is each for each in allowed):
                    raise TypeError(
                        f"`{name}` cannot be {dtype.name}, only "
                        f"{', '.join(each.name for each in allowed)}. Convert it with wf.cast."
                    )
    except (TypeError, ValueError) as error:
        if isinstance(error, InaccessibleTensorError | OpError):  # These have their place.
            raise
        raise _placed(op, error) from None
    return inputs, attrs


def _complete(op: Op, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """The inputs, with those that were passed by name."""
    names = [argument.name for argument in op.signature.inputs]
    if len(args) > len(names) or not all(name in keywords for name in names[len(args) :]):
        raise TypeError(f"It takes the inputs ({', '.join(names)}), and attributes by keyword.")
    return [*args, *[keywords.pop(name) for name in names[len(args) :]]]


def _attributes(op: Op, keywords: dict[str, Any]) -> dict[str, Any]:
    signature, attrs = op.signature, {}
    for name in keywords:
        if name not in signature.attrs and name not in signature.inferred:
            raise TypeError(f"It has no attribute `{name}`. Its signature is {signature.text}.")
    for name, attribute in (signature.inferred | signature.attrs).items():
        value = keywords.get(name)
        if value is not None or (name in keywords and attribute.kind in ("shape", "object")):
            try:
                attrs[name] = attribute.convert(value)
            except (TypeError, ValueError) as error:
                raise type(error)(f"The attribute `{name}` is wrong: {error}.") from None
        elif name not in signature.inferred:
            if attribute.default is REQUIRED:
                raise TypeError(f"The attribute `{name}` is required.")
            attrs[name] = attribute.default
    return attrs


def _as_list(argument: Argument, value: Any) -> Sequence[Any]:
    try:
        return list(value)
    except TypeError:
        raise TypeError(f"`{argument.name}` must be a list of tensors, not {value!r}.") from None


def _convert_inputs(op: Op, groups: list[Sequence[Any]], attrs: dict[str, Any]) -> list[Tensor]:
    arguments, inputs = op.signature.inputs, []
    for argument, group in zip(arguments, groups, strict=True):
        if argument.length_attr:
            length = attrs.setdefault(argument.length_attr, len(group))
            if len(group) != length:
                raise ValueError(f"`{argument.name}` must have {length} tensors.")
        if argument.is_mixed:
            wanted = attrs.get(argument.type_attr or "") or [None] * len(group)
            tensors = [convert_to_tensor(*pair) for pair in zip(group, wanted, strict=True)]
            attrs[argument.type_attr or ""] = tuple([tensor.dtype for tensor in tensors])
            inputs += tensors
            continue
        dtype = argument.dtype or attrs.get(argument.type_attr or "")
        if dtype is None:
            dtype = attrs[argument.type_attr or ""] = _shared_dtype(op, argument, groups)
        for value in group:
            if not isinstance(value, Tensor) or value.dtype is not dtype:
                value = convert_beside(value, dtype)
            if value.dtype is not dtype:
                raise TypeError(
                    f"`{argument.name}` is {value.dtype.name} where {dtype.name} is needed. Dtypes "
                    "are never promoted: convert one side with wf.cast."
                )
            inputs.append(value)
    return inputs


def _shared_dtype(op: Op, first: Argument, groups: list[Sequence[Any]]) -> DType:
    """The dtype of all the inputs that have this one's type attribute."""
    values: list[Any] = []
    for argument, group in zip(op.signature.inputs, groups, strict=True):
        if argument.type_attr == first.type_attr:
            values += group
    if (operand := leading_operand(values)) is not None:
        return operand.dtype
    allowed = op.signature.types.get(first.type_attr or "")
    declared = op.signature.attrs.get(first.type_attr or "")
    hint = None if declared is None or declared.default is REQUIRED else declared.default
    if allowed and all(isinstance(value, list | tuple | range) and not value for value in values):
        hint = hint or allowed[0]
    if (dtype := common_literal_dtype(values, hint)) is None:
        raise ValueError(f"`{first.name}` must have at least one tensor.")
    return dtype


def apply(
    op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any], name: str | None = None
) -> list[Tensor]:
    """Run the op, or add it to the current graph. Its attributes are complete and checked."""
    state = current()
    if graph := state.graph or _graph_of(inputs):
        return list(add_node(graph, op, inputs, dict(attrs), name).outputs)
    call: Any = eager_call(op, attrs)
    if state.gpu is not None or any_remote(inputs):
        call = _gpu_back_end().chosen_call(op, attrs, inputs, call)
    if call is not None:
        watcher = watching.watcher
        outputs = watcher.call_op(op, call, inputs) if watcher else call(inputs)
    elif "gradient" not in op._rules:
        return expand(op, inputs, attrs)
    else:
        with unrecorded():
            outputs = expand(op, inputs, attrs)
            # Tapes tell tensors apart by identity.
            outputs = [ops.Identity(y) if any(y is x for x in inputs) else y for y in outputs]
    for recorder in state.recorders:
        recorder.record(op, inputs, attrs, outputs)
    return outputs


def call_near_gpu(op: Op, call: EagerCall, inputs: list[Any]) -> list[Tensor] | None:
    """For the dispatcher: the outputs, where a GPU is asked for or has an input. None if the op is
    to be made of others."""
    if (chosen := _gpu_back_end().chosen_call(op, call.attrs, inputs, call)) is None:
        return None
    watcher = watching.watcher
    return watcher.call_op(op, chosen, inputs) if watcher else chosen(inputs)


@functools.cache
def _gpu_back_end() -> Any:
    return importlib.import_module("weirflow.devices.cuda.eager")


def expand(op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> list[Tensor]:
    """The op's outputs by its definition in other ops."""
    if (rule := op._rules.get("composite")) is None:
        types = [f"{key}={value.name}" for key, value in attrs.items() if isinstance(value, DType)]
        raise UnimplementedError(
            f"{op.title}{at(user_line())}: there is no kernel for it"
            f"{' with ' if types else ''}{', '.join(types)}, or it can only be used in a graph."
        )
    try:
        op._infer(inputs, attrs)
    except ValueError as error:
        raise _placed(op, error) from None
    result = rule(Node(op.name, inputs, attrs))
    if not op.signature.outputs:
        return []
    results = result if isinstance(result, list | tuple) else [result]
    groups = [item if isinstance(item, list) else [item] for item in results]
    flat = [tensor for group in groups for tensor in group]
    pairs = zip(flat, op.signature.output_dtypes(attrs), strict=True)
    return [convert_to_tensor(*pair) for pair in pairs]


def add_node(
    graph: Graph,
    op: Op,
    inputs: Sequence[Tensor],
    attrs: dict[str, Any],
    name: str | None = None,
    kinds: Sequence[Kind] | None = None,
) -> Operation:
    """Add a node, where the open tapes see it."""
    try:
        node = graph.add_node(op, inputs, attrs, name, kinds)
    except ValueError as error:
        if isinstance(error, InaccessibleTensorError | OpError):
            raise
        raise _placed(op, error, name and name.removesuffix("/")) from None
    for recorder in current().recorders:
        recorder.record(op, node.inputs, node.attrs, node.outputs)
    return node


def _graph_of(inputs: Sequence[Tensor]) -> Graph | None:
    """When no graph is current: the session graph whose tensors these are, if any."""
    for tensor in inputs:
        if isinstance(tensor, SymbolicTensor):
            graph = tensor.graph
            assert isinstance(graph, Graph)
            if graph.building_function:
                raise InaccessibleTensorError(out_of_scope(tensor))
            return graph
    return None


dispatch.attach(sys.modules[__name__])
