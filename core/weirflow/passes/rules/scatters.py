"""Keeps the update of a few elements from costing a pass over the whole table."""

from __future__ import annotations

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import size_in_bytes
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.registry.catalog import ops

_CONDITION, _TABLE = capture("condition"), capture("table")
_UPDATE = match("TensorScatterUpdate", _TABLE, name="update", sole=True)
_LEAST_SAVING = 64  # The table must be this many times the size of what changes.


@rewrite(
    match("SelectV2", _CONDITION, _UPDATE, _TABLE),
    match("SelectV2", _CONDITION, _TABLE, _UPDATE),
    phase="remapping",
)
def select_before_updating(
    node: Operation, condition: SymbolicTensor, table: SymbolicTensor, update: Operation
) -> Tensor | None:
    """where(c, update(x, i, v), x) -> update(x, i, where(c, v, x[i])), which is in place."""
    indices, new = update.inputs[1:]
    if condition.dims != () or not all(is_known(x.dims) for x in update.inputs):
        return None
    if not 0 < size_in_bytes(new) * _LEAST_SAVING <= size_in_bytes(table):
        return None
    if (old := ops.GatherNd(table, indices)).dims != new.dims:
        return None
    choices = (old, new) if node.inputs[1] is table else (new, old)
    return ops.TensorScatterUpdate(table, indices, ops.SelectV2(condition, *choices))
