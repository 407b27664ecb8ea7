"""The ops on variables. Gradients flow to a variable's handle, with the variable's shape."""

from __future__ import annotations

from collections.abc import Sequence

from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims, are_compatible, format_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Traits, op
from weirflow.runtime import variables

_STATEFUL = Traits(stateful=True)


def _held(handle: Tensor) -> Dims:
    element = handle._kind.element
    return element and element.dims


@op(
    """VarHandleOp(*, dtype: type, shape: shape, container: str = '', shared_name: str = '',
                   debug_name: str = '', allowed_devices: list[str] = []) -> resource: resource"""
)
def var_handle(node: Node) -> Kind:
    """The handle of a variable. Each session has its own variable of that name."""
    return Kind(dtypes.resource, (), Kind(node.attrs["dtype"], node.attrs["shape"]))


@op("ReadVariableOp(resource: resource, *, dtype: type) -> value: dtype", traits=_STATEFUL)
def read_variable(node: Node) -> Dims:
    """The value that a variable has now."""
    return _held(node.inputs[0])


read_variable.native(variables.READ)
read_variable.gradient(lambda node, gradient: gradient)
read_variable.tangent(lambda node, tangent: tangent)


@op("VarIsInitializedOp(resource: resource) -> is_initialized: bool", traits=_STATEFUL)
def is_initialized(node: Node) -> Dims:
    """Whether a variable has a value."""
    return ()


is_initialized.native(variables.IS_INITIALIZED)


def _check_fits(handle: Tensor, value: Tensor) -> None:
    if not are_compatible(_held(handle), value.dims):
        raise ValueError(
            f"The variable has shape {format_dims(_held(handle))}, but the value has shape "
            f"{format_dims(value.dims)}."
        )


@op(
    "AssignVariableOp(resource: resource, value: dtype, *, validate_shape: bool = False)",
    traits=_STATEFUL,
)
def assign(node: Node) -> None:
    """Gives a variable a new value."""
    _check_fits(*node.inputs)


@op(
    "AssignAddVariableOp(resource: resource, value: dtype)",
    types={"dtype": dtypes.NUMBERS},
    traits=_STATEFUL,
)
def assign_add(node: Node) -> None:
    """Adds to a variable, atomically."""
    _check_fits(*node.inputs)


@op(
    "AssignSubVariableOp(resource: resource, value: dtype)",
    types={"dtype": dtypes.NUMBERS},
    traits=_STATEFUL,
)
def assign_sub(node: Node) -> None:
    """Subtracts from a variable, atomically."""
    _check_fits(*node.inputs)


@op(
    """_ScatterVariable(resource: resource, indices: Tindices, updates: dtype, *,
                        mode: {'update', 'add', 'sub'})""",
    types={"dtype": dtypes.PLAIN, "Tindices": dtypes.INDICES},
    traits=_STATEFUL,
)
def scatter_variable(node: Node) -> None:
    """Updates the parts of a variable that `indices` names, as TensorScatterUpdate does."""
    if node.attrs["dtype"].is_bool and node.attrs["mode"] != "update":
        raise ValueError("Booleans cannot be added or subtracted.")


assign.native(variables.WRITE)
assign_add.native(variables.ADD)
assign_sub.native(variables.SUBTRACT)
scatter_variable.native(variables.SCATTER)


def _read(handle: Tensor, dtype: dtypes.DType | None = None) -> Tensor:
    element = handle._kind.element
    return read_variable(handle, dtype=dtype or (element.dtype if element else dtypes.float32))


@op(
    "VariableShape(input: resource, *, out_type: type = int32) -> output: out_type",
    traits=_STATEFUL,
)
def variable_shape(node: Node) -> Sequence[int | None]:
    """The shape that a variable has now."""
    dims = _held(node.inputs[0])
    return (None if dims is None else len(dims),)


@variable_shape.composite
def _(node: Node) -> Tensor:
    return ops.Shape(_read(node.inputs[0]), out_type=node.attrs["out_type"])


@op(
    """ResourceGather(resource: resource, indices: Tindices, *, dtype: type, batch_dims: int = 0,
                      validate_indices: bool = True) -> output: dtype""",
    types={"Tindices": dtypes.INDICES},
    traits=_STATEFUL,
)
def resource_gather(node: Node) -> Dims:
    """Rows of a variable."""
    held, indices, batch = _held(node.inputs[0]), node.inputs[1].dims, node.attrs["batch_dims"]
    return None if held is None or indices is None else indices + held[batch + 1 :]


@resource_gather.composite
def _(node: Node) -> Tensor:
    handle, indices = node.inputs
    batch = node.attrs["batch_dims"]
    return ops.GatherV2(_read(handle, node.attrs["dtype"]), indices, batch, batch_dims=batch)
