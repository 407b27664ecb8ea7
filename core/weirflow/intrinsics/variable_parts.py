"""Reading and updating the parts of a variable that indices name."""

from __future__ import annotations

from typing import Any

from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Traits, op

_OPTIONS: dict[str, Any] = {"types": {"Tindices": dtypes.INDICES}, "traits": Traits(stateful=True)}
_POLICY = "bad_indices_policy: {'', 'DEFAULT', 'ERROR'} = ''"


def scatter(
    handle: Tensor, how: str, indices: Any, updates: Tensor, name: str | None = None
) -> Any:
    """Combine `updates` with parts of a variable. `how` is Update, Add, Sub, Mul, Div, Min or Max.

    In a graph, returns the node that writes.
    """
    is_string = updates.dtype is dtypes.string
    if how in ("Update", "Add", "Sub") and not is_string:
        return ops._ScatterVariable(handle, indices, updates, mode=how.lower(), name=name)
    combine = getattr(ops, f"{'_' if how in ('Mul', 'Div') else ''}TensorScatter{how}")
    changed = combine(ops.ReadVariableOp(handle, dtype=updates.dtype), indices, updates)
    if is_string:
        return ops.AssignVariableOp(handle, changed, name=name)
    # Only those parts are written back, since other threads may be updating the rest.
    return scatter(handle, "Update", indices, ops.GatherNd(changed, indices), name)


def scatter_rows(
    handle: Tensor, how: str, rows: Tensor, updates: Tensor, name: str | None = None
) -> Any:
    """`scatter` along the first axis. A scalar update goes to every element of those rows."""
    if updates.dims == ():
        whole = ops.Shape(ops.ReadVariableOp(handle, dtype=updates.dtype))
        updates = ops.BroadcastTo(updates, ops.ConcatV2([ops.Shape(rows), whole[1:]], 0))
    return scatter(handle, how, ops.ExpandDims(rows, -1), updates, name)


def _define_scatters(how: str) -> None:
    @op(f"ResourceScatter{how}(resource: resource, indices: Tindices, updates: dtype)", **_OPTIONS)
    def by_rows(node: Node) -> None:
        """Combines `updates` with rows of a variable."""

    by_rows.composite(lambda node: scatter_rows(node.inputs[0], how, *node.inputs[1:]))
    if how in ("Mul", "Div"):
        return

    @op(
        f"""ResourceScatterNd{how}(ref: resource, indices: Tindices, updates: T, *,
                                   use_locking: bool = True, {_POLICY})""",
        **_OPTIONS,
    )
    def by_index(node: Node) -> None:
        """Combines `updates` with the parts of a variable that `indices` names."""

    by_index.composite(lambda node: scatter(node.inputs[0], how, *node.inputs[1:]))


for _how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
    _define_scatters(_how)


@op(
    "ResourceGatherNd(resource: resource, indices: Tindices, *, dtype: type) -> output: dtype",
    **_OPTIONS,
)
def gather_nd(node: Node) -> Dims:
    """The parts of a variable that `indices` names."""
    held, indices = node.inputs[0]._kind.element, node.inputs[1].dims
    if held is None or held.dims is None or not indices or indices[-1] is None:
        return None
    return indices[:-1] + held.dims[indices[-1] :]


@gather_nd.composite
def _(node: Node) -> Tensor:
    handle, indices = node.inputs
    return ops.GatherNd(ops.ReadVariableOp(handle, dtype=node.attrs["dtype"]), indices)
