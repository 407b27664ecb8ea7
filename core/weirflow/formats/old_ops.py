"""Ops that TensorFlow has replaced, in terms of their replacements.

A v1 variable's node gives a reference, which some ops update and the others read. Here that node
reads a resource variable, and the importer remembers the handle that each such tensor stands for.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from weirflow.formats.attributes import read_attr
from weirflow.frontend.scopes import control_dependencies
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

# Ops whose inputs, attributes and meaning are those of another.
RENAMED = {
    "PlaceholderV2": "Placeholder",
    "HostConst": "Const",
    "RefIdentity": "Identity",
    "RefSwitch": "Switch",
    "RefMerge": "Merge",
    "RefEnter": "Enter",
    "RefExit": "Exit",
    "RefNextIteration": "NextIteration",
    "DeepCopy": "Snapshot",
    "GuaranteeConst": "Identity",
    "BatchCholesky": "Cholesky",
    "BatchMatrixDeterminant": "MatrixDeterminant",
    "BatchMatrixInverse": "MatrixInverse",
    "BatchMatrixSolve": "MatrixSolve",
    "BatchMatrixTriangularSolve": "MatrixTriangularSolve",
}
_UPDATES = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
}
VARIABLES = ("VarHandleOp", "VariableV2", "Variable")  # The ops that stand for one, of any age.
VARIABLE_OPS = {"Variable", "VariableV2", "IsVariableInitialized", *_UPDATES}
NAMES = {*RENAMED, *VARIABLE_OPS}


def read(handle: Any, name: str | None = None) -> Any:
    return ops.ReadVariableOp(handle, dtype=handle._kind.element.dtype, name=name)


def add_variable_op(
    op: str,
    attrs: Mapping[str, Any],
    inputs: Sequence[Tensor],
    handles: dict[Any, Tensor],
    full_name: str,
    release_name: Callable[[], str],
) -> Tensor:
    """The output of one of `VARIABLE_OPS`. `handles` holds the handle behind each reference."""
    count = 2 if op in _UPDATES else int(op == "IsVariableInitialized")
    if len(inputs) != count:
        raise ValueError(f"It takes {count} inputs, not {len(inputs)}.")
    if not inputs:
        dtype, dims = read_attr(attrs, "dtype", "type"), read_attr(attrs, "shape", "shape")
        if op == "Variable" and not dims:  # That op could not tell a scalar from an unknown shape.
            dims = None
        shared = read_attr(attrs, "shared_name", "bytes") if "shared_name" in attrs else b""
        handle = ops.VarHandleOp(
            dtype=dtype, shape=dims, shared_name=shared or full_name, name=f"{full_name}/handle/"
        )
        output = read(handle, release_name())
    elif (handle := handles.get(inputs[0])) is None:
        raise ValueError("Its first input must be a variable, outside any v1 loop or branch.")
    elif op == "IsVariableInitialized":
        return ops.VarIsInitializedOp(handle, name=release_name())
    else:
        update = getattr(ops, _UPDATES[op])
        with control_dependencies([update(handle, inputs[1], name=f"{full_name}/update/")]):
            output = read(handle, release_name())
    handles[output] = handle
    return output
