"""Comparisons, logic and selection."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import (
    DATA,
    FLOATS,
    REALS,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    elementwise,
    op,
    ops,
    scalar,
)
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import TOTAL, Name, binary, unary

_EQUALITY = "(x: T, y: T, *, incompatible_shape_error: bool = True) -> z: bool"
_SYMMETRIC = Traits(commutative=True, total=True)


@elementwise(f"Equal{_EQUALITY}", types={"T": DATA}, traits=_SYMMETRIC)
def equal_op(x: Scalar, y: Scalar) -> Scalar:
    """x == y. Shapes that do not broadcast are always an error."""
    return x == y


@elementwise(f"NotEqual{_EQUALITY}", types={"T": DATA}, traits=_SYMMETRIC)
def not_equal_op(x: Scalar, y: Scalar) -> Scalar:
    """x != y. Shapes that do not broadcast are always an error."""
    return x != y


equal_op.kernel(lambda x, y: x == y)
not_equal_op.kernel(lambda x, y: x != y)


@binary("Less", REALS, gives="bool")
def less_op(x: Scalar, y: Scalar) -> Scalar:
    """x < y."""
    return x < y


@binary("LessEqual", REALS, gives="bool")
def less_equal_op(x: Scalar, y: Scalar) -> Scalar:
    """x <= y."""
    return x <= y


@binary("Greater", REALS, gives="bool")
def greater_op(x: Scalar, y: Scalar) -> Scalar:
    """x > y."""
    return x > y


@binary("GreaterEqual", REALS, gives="bool")
def greater_equal_op(x: Scalar, y: Scalar) -> Scalar:
    """x >= y."""
    return x >= y


@elementwise("LogicalAnd(x: bool, y: bool) -> z: bool", traits=_SYMMETRIC)
def and_op(x: Scalar, y: Scalar) -> Scalar:
    """x and y."""
    return x & y


@elementwise("LogicalOr(x: bool, y: bool) -> z: bool", traits=_SYMMETRIC)
def or_op(x: Scalar, y: Scalar) -> Scalar:
    """x or y."""
    return x | y


@elementwise("LogicalNot(x: bool) -> y: bool", traits=TOTAL)
def not_op(x: Scalar) -> Scalar:
    """not x."""
    return ~x


@unary("IsNan", FLOATS, gives="bool")
def is_nan_op(x: Scalar) -> Scalar:
    """Whether x is NaN."""
    return x != x


@unary("IsInf", FLOATS, gives="bool")
def is_inf_op(x: Scalar) -> Scalar:
    """Whether x is infinite."""
    return abs(x) == math.inf


@unary("IsFinite", FLOATS, gives="bool")
def is_finite_op(x: Scalar) -> Scalar:
    """Whether x is neither infinite nor NaN."""
    return abs(x) < math.inf


@elementwise(
    "ApproximateEqual(x: T, y: T, *, tolerance: float = 1e-5) -> z: bool",
    types={"T": FLOATS},
    traits=_SYMMETRIC,
)
def approximate_equal_op(x: Scalar, y: Scalar, *, tolerance: float) -> Scalar:
    """|x - y| <= tolerance."""
    return abs(x - y) <= tolerance


@elementwise("SelectV2(condition: bool, t: T, e: T) -> output: T", types={"T": DATA}, traits=TOTAL)
def select_op(condition: Scalar, t: Scalar, e: Scalar) -> Scalar:
    """t where the condition holds, otherwise e. All three broadcast."""
    return scalar.select(condition, t, e)


select_op.kernel(lambda condition, t, e: np.where(condition, t, e))
select_op.partials(
    None,
    lambda d, condition, t, e, output: select_op(condition, d, 0),
    lambda d, condition, t, e, output: select_op(condition, 0, d),
)


@op("Select(condition: bool, t: T, e: T) -> output: T", types={"T": DATA})
def select_rows_op(node: Node) -> Dims:
    """SelectV2 for t and e of one shape. The condition has that shape, or picks whole rows."""
    condition, t, e = (x.dims for x in node.inputs)
    dims = extend.merge_dims(t, e)
    if condition is None or condition == ():
        return dims
    if len(condition) == 1 and dims != ():
        return dims and (*(extend.merge_dims(condition, dims[:1]) or ()), *dims[1:])
    return extend.merge_dims(condition, dims)


@select_rows_op.composite
def _(node: Node) -> Tensor:
    condition, t, e = node.inputs
    if condition.dims is None or (len(condition.dims) == 1 and t.dims is None):
        ones = ops.Fill([ops.Rank(t) - ops.Rank(condition)], 1)
        condition = ops.Reshape(condition, ops.ConcatV2([ops.Shape(condition), ones], 0))
    elif len(condition.dims) == 1 and t.dims is not None and len(t.dims) > 1:
        for _ in t.dims[1:]:
            condition = ops.ExpandDims(condition, 1)
    return select_op(condition, t, e)


@select_rows_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for dims in ((), (2,), (2, 3)):
        yield Sample(Draw(extend.bool_)(*dims), draw(2, 3), draw(2, 3))
    yield Sample(np.ones(3, bool), draw(2, 3), draw(2, 3), fails=True)


def equal(x: Any, y: Any, name: Name = None) -> Tensor:
    """x == y."""
    return equal_op(x, y, name=name)


def not_equal(x: Any, y: Any, name: Name = None) -> Tensor:
    """x != y."""
    return not_equal_op(x, y, name=name)


def less(x: Any, y: Any, name: Name = None) -> Tensor:
    """x < y."""
    return less_op(x, y, name=name)


def less_equal(x: Any, y: Any, name: Name = None) -> Tensor:
    """x <= y."""
    return less_equal_op(x, y, name=name)


def greater(x: Any, y: Any, name: Name = None) -> Tensor:
    """x > y."""
    return greater_op(x, y, name=name)


def greater_equal(x: Any, y: Any, name: Name = None) -> Tensor:
    """x >= y."""
    return greater_equal_op(x, y, name=name)


def logical_and(x: Any, y: Any, name: Name = None) -> Tensor:
    """x and y."""
    return and_op(x, y, name=name)


def logical_or(x: Any, y: Any, name: Name = None) -> Tensor:
    """x or y."""
    return or_op(x, y, name=name)


def logical_xor(x: Any, y: Any, name: Name = "LogicalXor") -> Tensor:
    """x or y, but not both."""
    x, y = (extend.convert_to_tensor(value, extend.bool_) for value in (x, y))
    return not_equal_op(x, y, name=name)


def logical_not(x: Any, name: Name = None) -> Tensor:
    """not x."""
    return not_op(x, name=name)


def is_nan(x: Any, name: Name = None) -> Tensor:
    """Whether x is NaN."""
    return is_nan_op(x, name=name)


def is_inf(x: Any, name: Name = None) -> Tensor:
    """Whether x is infinite."""
    return is_inf_op(x, name=name)


def is_finite(x: Any, name: Name = None) -> Tensor:
    """Whether x is neither infinite nor NaN."""
    return is_finite_op(x, name=name)


def select(condition: Any, x: Any, y: Any, name: Name = None) -> Tensor:
    """x where the condition holds, otherwise y: `where` with three arguments."""
    return select_op(condition, x, y, name=name)


def _is_ordered(x: Any, comes_before: Op, name: Name) -> Tensor:
    flat = ops.Reshape(x, [-1])
    return ops.All(comes_before(flat[:-1], flat[1:]), 0, name=name)


def is_non_decreasing(x: Any, name: Name = None) -> Tensor:
    """Whether no element is less than the one before it, in row-major order."""
    return _is_ordered(x, less_equal_op, name)


def is_strictly_increasing(x: Any, name: Name = None) -> Tensor:
    """Whether each element is greater than the one before it, in row-major order."""
    return _is_ordered(x, less_op, name)
