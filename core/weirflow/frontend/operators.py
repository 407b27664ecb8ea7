"""Python's operators on tensors and variables, each a call of an op by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weirflow.ir import dtypes
from weirflow.ir.errors import InvalidArgumentError, OperatorNotAllowedInGraphError
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import broadcast_dims
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current, operators_for
from weirflow.runtime.values import EagerTensor, from_numpy

Binary = Callable[[Any, Any], Any]


def _together(x: Any, y: Any) -> list[Tensor]:
    from weirflow.frontend.conversion import convert_together

    return convert_together(x, y)


def _dtype(x: Any, y: Any) -> dtypes.DType:
    return x.dtype if isinstance(x, Operand) else y.dtype


def _true_divide(x: Any, y: Any) -> Tensor:
    """Integers are divided as floats that are wide enough to hold them."""
    if not (dtype := _dtype(x, y)).is_integer:
        return ops.RealDiv(x, y, name="truediv")
    x, y = _together(x, y)
    if x.dtype is not y.dtype:
        return ops.RealDiv(x, y)  # Which refuses them.
    wide = dtypes.float32 if dtype.size <= 2 else dtypes.float64
    return ops.RealDiv(ops.Cast(x, DstT=wide), ops.Cast(y, DstT=wide), name="truediv")


def _matmul(x: Any, y: Any) -> Tensor:
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        x, y = _together(x, y)
    return (ops.MatMul if x.ndim == y.ndim == 2 else ops.BatchMatMulV2)(x, y, name="matmul")


def _logical(for_bools: str, for_integers: str) -> Binary:
    def operator(x: Any, y: Any) -> Tensor:
        return getattr(ops, for_bools if _dtype(x, y).is_bool else for_integers)(x, y)

    return operator


def _comparison(name: str, when_different: bool) -> Binary:
    """Element-wise, but by identity for the tensors of a session's graph, as in TensorFlow.

    Tensors whose shapes are known not to broadcast are simply different.
    """

    def operator(x: Any, y: Any) -> Any:
        handle = getattr(x, "handle", x)
        if isinstance(handle, SymbolicTensor) and not _is_tracing():
            return when_different ^ (x is y)
        if not isinstance(y, Operand | int | float | complex | str | bytes | list | tuple):
            if not isinstance(y, np.ndarray | np.generic):
                return NotImplemented
        elif isinstance(y, str | bytes) and x.dtype is not dtypes.string:
            return when_different
        try:
            return getattr(ops, name)(x, y)
        except InvalidArgumentError:
            x, y = _together(x, y)
            if x.dtype is not y.dtype or _may_broadcast(x, y):
                raise
            return ops.Identity(when_different)

    return operator


def _may_broadcast(x: Tensor, y: Tensor) -> bool:
    try:
        broadcast_dims(x.dims, y.dims)
    except ValueError:
        return False
    return True


def _round(x: Operand, ndigits: int | None = None) -> Tensor:
    if not ndigits:
        return ops.Round(x)
    if not x.dtype.is_integer:
        return ops.Round(x * 10.0**ndigits) / 10.0**ndigits
    unit = 10 ** max(0, -ndigits)
    whole, rest = x // unit, x % unit
    goes_up = (rest > unit - rest) | (ops.Equal(rest, unit - rest) & ops.Equal(whole % 2, 1))
    return (whole + ops.Cast(goes_up, DstT=x.dtype)) * unit


def _is_tracing() -> bool:
    from weirflow.frontend.scopes import get_default_graph

    return get_default_graph().building_function


def _getitem(x: Operand, key: Any) -> Tensor:
    from weirflow.frontend.indexing import getitem

    Operand.__getitem__ = getitem  # type: ignore[method-assign]
    return getitem(x, key)


def _length(x: Operand) -> int:
    if x.dims == ():
        raise TypeError("A scalar tensor has no length, and cannot be iterated.")
    if x.dims is None or x.dims[0] is None:
        raise OperatorNotAllowedInGraphError(
            f"The length of the tensor{at(user_line())} is not known until the graph runs.\n"
            "Use wf.shape(x)[0], or a `for` statement in a wf.function."
        )
    return x.dims[0]


def _iterate(x: Operand) -> Iterator[Tensor]:
    if (graph := current().graph) is not None and not graph.root.may_unroll:
        raise OperatorNotAllowedInGraphError("Iterating over this tensor needs AutoGraph.")
    return (x[index] for index in range(_length(x)))


def _unpickle(array: np.ndarray) -> EagerTensor:
    return from_numpy(array)


def _with_reflection(operator: Binary) -> tuple[Binary, Binary]:
    return operator, lambda y, x: operator(x, y)


_REFLECTED = {
    "add": operators_for(ops, "AddV2", "add"),
    "sub": operators_for(ops, "Sub", "sub"),
    "mul": operators_for(ops, "Mul", "mul"),
    "floordiv": operators_for(ops, "FloorDiv", "floordiv"),
    "mod": operators_for(ops, "FloorMod", "mod"),
    "pow": operators_for(ops, "Pow", "pow"),
    "truediv": _with_reflection(_true_divide),
    "matmul": _with_reflection(_matmul),
    "and": _with_reflection(_logical("LogicalAnd", "BitwiseAnd")),
    "or": _with_reflection(_logical("LogicalOr", "BitwiseOr")),
    "xor": _with_reflection(_logical("NotEqual", "BitwiseXor")),
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "lt": operators_for(ops, "Less")[0],
    "le": operators_for(ops, "LessEqual")[0],
    "gt": operators_for(ops, "Greater")[0],
    "ge": operators_for(ops, "GreaterEqual")[0],
    "eq": _comparison("Equal", False),
    "ne": _comparison("NotEqual", True),
    "neg": lambda x: ops.Neg(x),
    "pos": lambda x: ops.Identity(x),
    "abs": lambda x: (
        ops.ComplexAbs(x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else ops.Abs(x)
    ),
    "invert": lambda x: ops.LogicalNot(x) if x.dtype.is_bool else ops.Invert(x),
    "round": _round,
    "getitem": _getitem,
    "len": _length,
    "iter": _iterate,
}

for _name, _operator in _OTHERS.items():
    setattr(Operand, f"__{_name}__", _operator)
for _name, (_operator, _reflected) in _REFLECTED.items():
    setattr(Operand, f"__{_name}__", _operator)
    setattr(Operand, f"__r{_name}__", _reflected)
EagerTensor.__reduce__ = lambda self: (_unpickle, (np.array(self),))  # type: ignore[method-assign]
