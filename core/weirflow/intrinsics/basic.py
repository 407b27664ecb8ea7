"""Constants, placeholders, and the ops that pass values on unchanged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import control_dependencies, executing_eagerly
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import Dims, merge_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import Node, Op, Traits, op
from weirflow.runtime.forwarding import FORWARD
from weirflow.runtime.values import EagerTensor


@op("Const(*, value: tensor, dtype: type) -> output: dtype", traits=Traits(total=True))
def const(node: Node) -> Kind:
    """A value that is part of the graph."""
    value = node.attrs["value"]
    if not isinstance(value, EagerTensor) or value.dtype is not node.attrs["dtype"]:
        raise ValueError(f"`value` must be a tensor of {node.attrs['dtype'].name}.")
    return value._kind


@const.kernel
def _(*, value: EagerTensor) -> EagerTensor:
    return value


@op("Placeholder(*, dtype: type, shape: shape = None) -> output: dtype")
def placeholder_op(node: Node) -> Dims:
    """A value that is fed when the graph runs."""
    return node.attrs["shape"]


@placeholder_op.kernel
def _() -> None:
    raise InvalidArgumentError("A placeholder must be fed a value.")


@op("PlaceholderWithDefault(input: dtype, *, shape: shape) -> output: dtype")
def placeholder_with_default_op(node: Node) -> Dims:
    """Its input, unless it is fed."""
    merge_dims(node.inputs[0].dims, node.attrs["shape"])
    return node.attrs["shape"]


_VIEW = Traits(view=True, total=True, rearranges=("input",))


@op("Identity(input: T) -> output: T", traits=_VIEW)
def identity_op(node: Node) -> Kind:
    """Its input."""
    return node.inputs[0]._kind


@op("Snapshot(input: T) -> output: T", traits=_VIEW)
def snapshot(node: Node) -> Kind:
    """Its input, which nothing can change anyway."""
    return node.inputs[0]._kind


@op("IdentityN(input: list[T]) -> output: list[T]", traits=Traits(total=True))
def identity_n_op(node: Node) -> list[Kind]:
    """Its inputs."""
    return [tensor._kind for tensor in node.inputs]


@op("StopGradient(input: T) -> output: T", traits=_VIEW)
def stop_gradient_op(node: Node) -> Kind:
    """Its input, as a constant to gradients."""
    return node.inputs[0]._kind


@op("PreventGradient(input: T, *, message: str = '') -> output: T", traits=_VIEW)
def prevent_gradient(node: Node) -> Kind:
    """Its input. Asking for a gradient through it is an error."""
    return node.inputs[0]._kind


@op("NoOp()", traits=Traits(total=True))
def no_op_op(node: Node) -> None:
    """Nothing: a point for control edges to meet."""


def passes_on(definition: Op) -> None:
    """Give an op whose outputs are its inputs the kernel and the batching rule for that."""
    definition.native(FORWARD)

    @definition.batching
    def _(node: Node, batched: Sequence[bool]) -> Any:
        if not all(batched):
            return NotImplemented
        attrs = {key: node.attrs[key] for key in definition.signature.attrs if key != "shape"}
        if definition is identity_n_op:
            return definition(node.inputs)
        return definition(*node.inputs, **attrs)


for _op in (identity_op, snapshot, identity_n_op, stop_gradient_op, prevent_gradient, no_op_op):
    passes_on(_op)
placeholder_with_default_op.native(FORWARD)
for _op in (identity_op, snapshot, identity_n_op, placeholder_with_default_op):
    _op.gradient(lambda node, *gradients: gradients)
    _op.tangent(lambda node, *tangents: tangents)
stop_gradient_op.no_gradient()


def identity(input: Any, name: str | None = None) -> Any:
    """A tensor with the same value; for a variable, the value that it has now."""
    if hasattr(input, "_decompose"):
        return nest.map_structure(identity_op, input, expand_composites=True)
    return identity_op(input, name=name)


def identity_n(input: Sequence[Any], name: str | None = None) -> list[Tensor]:
    """Tensors with the same values."""
    return identity_n_op(input, name=name)


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """The same value, which gradients treat as a constant."""
    if hasattr(input, "_decompose"):
        return nest.map_structure(stop_gradient_op, input, expand_composites=True)
    return stop_gradient_op(input, name=name)


def no_op(name: str | None = None) -> Any:
    """A node that does nothing."""
    return no_op_op(name=name)


def group(*inputs: Any, name: str | None = None) -> Any:
    """A node that is done when all these nodes and tensors are."""
    with control_dependencies(nest.flatten(inputs)):
        return no_op_op(name=name or "group_deps")


def tuple_(
    tensors: Sequence[Any], control_inputs: Any = None, name: str | None = None
) -> list[Any]:
    """The same values, none of which is ready until all are, and the control inputs too."""
    with control_dependencies([group(tensors, control_inputs or (), name=name)]):
        return [None if tensor is None else identity(tensor) for tensor in tensors]


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value `Session.run` is given in `feed_dict`."""
    if executing_eagerly():
        raise RuntimeError(
            f"placeholder{at(user_line())} needs a graph, but ops are running eagerly.\n"
            "Use `with wf.Graph().as_default():`, or call disable_eager_execution() first."
        )
    return placeholder_op(dtype=dtype, shape=shape, name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that has the value `input` unless it is fed."""
    return placeholder_with_default_op(convert_to_tensor(input), shape=shape, name=name)
