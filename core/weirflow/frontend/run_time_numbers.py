"""Tensors that stand for Python numbers, which `autograph.numbers` makes.

Conversion knows of them so that they take the dtype of the tensors beside them, as numbers do.
"""

from __future__ import annotations

from typing import Any

from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Tensor


def notes(tensor: SymbolicTensor) -> dict[SymbolicTensor, Tensor | None]:
    """For its graph, the tensors that may stand for Python values, with the wide one if any."""
    return vars(tensor.graph).setdefault("_autograph_notes", {})


def wide(value: Any) -> Tensor | None:
    """The 64-bit tensor of a run-time number. None for any other value."""
    return notes(value).get(value) if type(value) is SymbolicTensor else None


def widens_to(value: Any, dtype: DType) -> bool:
    """Whether this is a run-time number that any value of its type could convert to the dtype."""
    if (tensor := wide(value)) is None or tensor.dtype.is_bool:
        return False
    return dtype.is_floating or dtype.is_complex or dtype is tensor.dtype is dtypes.int64
