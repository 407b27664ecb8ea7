"""Products and quotients that are zero where a factor is, whatever the other one may be."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import INEXACT, NUMBERS, Tensor, ops, scalar
from weirflow.extend.scalar import Scalar, select
from weirflow_ops.math._define import POSITIVE, Name, binary
from weirflow_ops.math.arithmetic import for_true_division


@binary("DivNoNan", NUMBERS, POSITIVE)
def div_no_nan_op(x: Scalar, y: Scalar) -> Scalar:
    """x / y, or 0 where y is 0. Integers are rounded towards zero."""
    quotient = x / y if x.dtype.is_floating else scalar.truncate_divide(x, select(y == 0, 1, y))
    return select(y == 0, 0, quotient)


div_no_nan_op.kernel(types={"T": INEXACT})(lambda x, y: np.where(y == 0, np.zeros_like(x), x / y))
div_no_nan_op.partials(
    lambda d, x, y, z: div_no_nan_op(d, y), lambda d, x, y, z: d * div_no_nan_op(-z, y)
)


@binary("MulNoNan", INEXACT)
def mul_no_nan_op(x: Scalar, y: Scalar) -> Scalar:
    """x * y, or 0 where y is 0."""
    return select(y == 0, 0, x * y)


mul_no_nan_op.kernel(lambda x, y: np.where(y == 0, np.zeros_like(x), x * y))
mul_no_nan_op.partials(
    lambda d, x, y, z: mul_no_nan_op(d, y), lambda d, x, y, z: mul_no_nan_op(x, d)
)


def _is_nonzero(x: Tensor) -> Tensor:
    return ops.Cast(ops.NotEqual(x, 0), DstT=x.dtype)


@binary("Xdivy", INEXACT, POSITIVE)
def xdivy_op(x: Scalar, y: Scalar) -> Scalar:
    """x / y, or 0 where x is 0."""
    return select(x == 0, x, x / y)


xdivy_op.kernel(lambda x, y: np.where(x == 0, x, x / y))
xdivy_op.partials(
    lambda d, x, y, z: d * xdivy_op(_is_nonzero(x), y), lambda d, x, y, z: d * xdivy_op(-z, y)
)


@binary("Xlogy", INEXACT, POSITIVE)
def xlogy_op(x: Scalar, y: Scalar) -> Scalar:
    """x * log(y), or 0 where x is 0."""
    return select(x == 0, x, x * scalar.log(y))


xlogy_op.kernel(lambda x, y: np.where(x == 0, x, x * np.log(y)))
xlogy_op.partials(lambda d, x, y, z: d * ops.Log(y), lambda d, x, y, z: d * xdivy_op(x, y))


@binary("Xlog1py", INEXACT, POSITIVE)
def xlog1py_op(x: Scalar, y: Scalar) -> Scalar:
    """x * log(1 + y), or 0 where x is 0."""
    return select(x == 0, x, x * scalar.log1p(y))


xlog1py_op.kernel(lambda x, y: np.where(x == 0, x, x * np.log1p(y)))
xlog1py_op.partials(lambda d, x, y, z: d * ops.Log1p(y), lambda d, x, y, z: d * xdivy_op(x, y + 1))


def divide_no_nan(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y, or 0 where y is 0. Integers are divided as floats, as by `/`."""
    return div_no_nan_op(*for_true_division(x, y), name=name)


def multiply_no_nan(x: Any, y: Any, name: Name = None) -> Tensor:
    """x * y, or 0 where y is 0."""
    return mul_no_nan_op(x, y, name=name)


def reciprocal_no_nan(x: Any, name: Name = None) -> Tensor:
    """1 / x, or 0 where x is 0."""
    x = extend.convert_to_tensor(x)
    return div_no_nan_op(1, x, name=name)


def xdivy(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y, or 0 where x is 0."""
    return xdivy_op(x, y, name=name)


def xlogy(x: Any, y: Any, name: Name = None) -> Tensor:
    """x * log(y), or 0 where x is 0."""
    return xlogy_op(x, y, name=name)


def xlog1py(x: Any, y: Any, name: Name = None) -> Tensor:
    """x * log(1 + y), or 0 where x is 0."""
    return xlog1py_op(x, y, name=name)
