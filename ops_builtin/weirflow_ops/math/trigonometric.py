"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.extend import FLOATS, INEXACT, Tensor, elementwise, scalar
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import POSITIVE, TOTAL, UNIT, Name, unary


@unary("Sin", INEXACT)
def sin_op(x: Scalar) -> Scalar:
    """The sine."""
    return scalar.sin(x)


@unary("Cos", INEXACT)
def cos_op(x: Scalar) -> Scalar:
    """The cosine."""
    return scalar.cos(x)


@unary("Tan", INEXACT, UNIT)
def tan_op(x: Scalar) -> Scalar:
    """The tangent."""
    return scalar.tan(x)


@unary("Asin", INEXACT, UNIT)
def asin_op(x: Scalar) -> Scalar:
    """The inverse sine."""
    return scalar.asin(x)


@unary("Acos", INEXACT, UNIT)
def acos_op(x: Scalar) -> Scalar:
    """The inverse cosine."""
    return scalar.acos(x)


@unary("Atan", INEXACT, UNIT)
def atan_op(x: Scalar) -> Scalar:
    """The inverse tangent."""
    return scalar.atan(x)


@unary("Sinh", INEXACT)
def sinh_op(x: Scalar) -> Scalar:
    """The hyperbolic sine."""
    return scalar.sinh(x)


@unary("Cosh", INEXACT)
def cosh_op(x: Scalar) -> Scalar:
    """The hyperbolic cosine."""
    return scalar.cosh(x)


@unary("Asinh", INEXACT, UNIT)
def asinh_op(x: Scalar) -> Scalar:
    """The inverse hyperbolic sine."""
    return scalar.asinh(x)


@unary("Acosh", INEXACT, (1.2, 3.0))
def acosh_op(x: Scalar) -> Scalar:
    """The inverse hyperbolic cosine."""
    return scalar.acosh(x)


@unary("Atanh", INEXACT, UNIT)
def atanh_op(x: Scalar) -> Scalar:
    """The inverse hyperbolic tangent."""
    return scalar.atanh(x)


@elementwise("Atan2(y: T, x: T) -> z: T", types={"T": FLOATS}, traits=TOTAL, domain=POSITIVE)
def atan2_op(y: Scalar, x: Scalar) -> Scalar:
    """The angle of the point (x, y), between -pi and pi."""
    return scalar.atan2(y, x)


sin_op.kernel(lambda x: np.sin(x))
cos_op.kernel(lambda x: np.cos(x))
tan_op.kernel(lambda x: np.tan(x))
asin_op.kernel(lambda x: np.arcsin(x))
acos_op.kernel(lambda x: np.arccos(x))
atan_op.kernel(lambda x: np.arctan(x))
sinh_op.kernel(lambda x: np.sinh(x))
cosh_op.kernel(lambda x: np.cosh(x))
asinh_op.kernel(lambda x: np.arcsinh(x))
acosh_op.kernel(lambda x: np.arccosh(x))
atanh_op.kernel(lambda x: np.arctanh(x))
atan2_op.reference(lambda y, x: np.arctan2(y, x))


def sin(x: Any, name: Name = None) -> Tensor:
    """The sine."""
    return sin_op(x, name=name)


def cos(x: Any, name: Name = None) -> Tensor:
    """The cosine."""
    return cos_op(x, name=name)


def tan(x: Any, name: Name = None) -> Tensor:
    """The tangent."""
    return tan_op(x, name=name)


def asin(x: Any, name: Name = None) -> Tensor:
    """The inverse sine."""
    return asin_op(x, name=name)


def acos(x: Any, name: Name = None) -> Tensor:
    """The inverse cosine."""
    return acos_op(x, name=name)


def atan(x: Any, name: Name = None) -> Tensor:
    """The inverse tangent."""
    return atan_op(x, name=name)


def sinh(x: Any, name: Name = None) -> Tensor:
    """The hyperbolic sine."""
    return sinh_op(x, name=name)


def cosh(x: Any, name: Name = None) -> Tensor:
    """The hyperbolic cosine."""
    return cosh_op(x, name=name)


def asinh(x: Any, name: Name = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return asinh_op(x, name=name)


def acosh(x: Any, name: Name = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return acosh_op(x, name=name)


def atanh(x: Any, name: Name = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return atanh_op(x, name=name)


def atan2(y: Any, x: Any, name: Name = None) -> Tensor:
    """The angle of the point (x, y), between -pi and pi."""
    return atan2_op(y, x, name=name)
