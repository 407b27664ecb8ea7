"""The compiled loops, as the build and the tile programs both number them."""

from __future__ import annotations

from weirflow.codegen import elementary, floats, functions
from weirflow.codegen.expression import NATIVE, PRIMITIVES, Scalar
from weirflow.ir.dtypes import DType

FUNCTIONS = (
    elementary.exp,
    elementary.expm1,
    elementary.log,
    elementary.log1p,
    elementary.tanh,
    elementary.sigmoid,
    elementary.sin,
    elementary.cos,
    elementary.erf,
    elementary.erfc,
    floats.widen,
    floats.to_float16,
    floats.to_bfloat16,
    functions.floor_quotient,
    functions.floor_remainder,
    functions.integer_power,
    functions.float_power,
    functions.sign,
)
STORED = (*NATIVE, *floats.HALVES)
"""The dtypes that an expression can take and give."""

_NAMES = (
    "copy",
    "select",
    *PRIMITIVES,
    *functions.LIBM,
    *(function.name for function in FUNCTIONS),
    *(f"to_{dtype.name}" for dtype in NATIVE),
)
_ROWS = {name: row for row, name in enumerate(_NAMES)}
_COLUMNS = {dtype: column for column, dtype in enumerate(STORED)}


def copy_number(dtype: DType) -> int:
    """The place in the table of the loop that copies."""
    return _COLUMNS[dtype]


def operation(node: Scalar) -> str:
    """The name of the primitive or function that a node applies."""
    if node.kind in ("call", "libm"):
        return str(node.detail)
    return "select" if node.kind == "rare" else node.kind


def loop_name(node: Scalar) -> str:
    return f"to_{node.dtype.name}" if node.kind == "cast" else operation(node)


def loop_number(node: Scalar) -> int:
    """The place in the table of the loop that computes this node from its operands."""
    return _ROWS[loop_name(node)] * len(STORED) + _COLUMNS[node.operands[-1].dtype]
