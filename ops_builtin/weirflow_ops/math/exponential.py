"""Exponentials, logarithms, powers and roots, and the ops that take their gradients in one step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import (
    COMPLEX,
    FLOATS,
    INEXACT,
    NUMBERS,
    Draw,
    Sample,
    Tensor,
    elementwise,
    ops,
    scalar,
)
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import POSITIVE, TOTAL, Definer, Name, binary, unary


@unary("Exp", INEXACT)
def exp_op(x: Scalar) -> Scalar:
    """e**x."""
    return scalar.exp(x)


@unary("Expm1", INEXACT)
def expm1_op(x: Scalar) -> Scalar:
    """e**x - 1, accurate near 0."""
    return scalar.expm1(x)


@unary("Log", INEXACT, POSITIVE)
def log_op(x: Scalar) -> Scalar:
    """The natural logarithm."""
    return scalar.log(x)


@unary("Log1p", INEXACT, POSITIVE)
def log1p_op(x: Scalar) -> Scalar:
    """log(1 + x), accurate near 0."""
    return scalar.log1p(x)


exp_op.kernel(lambda x: np.exp(x))
exp_op.partials(lambda d, x, y: d * y)
expm1_op.kernel(lambda x: np.expm1(x))
log_op.kernel(lambda x: np.log(x))
log_op.partials(lambda d, x, y: d / x)
log1p_op.kernel(lambda x: np.log1p(x))


def _gradient_op(name: str, types: tuple[extend.DType, ...] = FLOATS) -> Definer:
    """An op that takes a function's result and the gradient of that."""
    signature = f"{name}(y: T, dy: T) -> z: T"
    return elementwise(signature, types={"T": types}, traits=TOTAL, domain=POSITIVE)


@unary("Tanh", INEXACT, (-1.0, 1.0))
def tanh_op(x: Scalar) -> Scalar:
    """The hyperbolic tangent."""
    return scalar.tanh(x)


@_gradient_op("TanhGrad", INEXACT)
def tanh_grad_op(y: Scalar, dy: Scalar) -> Scalar:
    """The gradient of Tanh."""
    return dy * (1 - y * y)


tanh_op.kernel(lambda x: np.tanh(x))
tanh_op.partials(lambda d, x, y: tanh_grad_op(y, d))
tanh_grad_op.kernel(types={"T": COMPLEX})(lambda y, dy: dy * (1 - y * y))


@unary("Sigmoid", INEXACT)
def sigmoid_op(x: Scalar) -> Scalar:
    """1 / (1 + e**-x)."""
    return scalar.sigmoid(x)


@_gradient_op("SigmoidGrad", INEXACT)
def sigmoid_grad_op(y: Scalar, dy: Scalar) -> Scalar:
    """The gradient of Sigmoid."""
    return dy * y * (1 - y)


sigmoid_op.kernel(widen=True)(lambda x: 1 / (1 + np.exp(-x)))
sigmoid_op.partials(lambda d, x, y: sigmoid_grad_op(y, d))
sigmoid_grad_op.kernel(types={"T": COMPLEX})(lambda y, dy: dy * y * (1 - y))


def _unless_unused(dy: Scalar, gradient: Scalar) -> Scalar:
    """Zero where `dy` is, even at a pole: `where(x > 0, sqrt(x), 0)` has no NaN gradient."""
    return scalar.select(dy == 0, 0, gradient)


@unary("Sqrt", INEXACT, POSITIVE)
def sqrt_op(x: Scalar) -> Scalar:
    """The square root."""
    return scalar.sqrt(x)


@_gradient_op("SqrtGrad")
def sqrt_grad_op(y: Scalar, dy: Scalar) -> Scalar:
    """The gradient of Sqrt."""
    return _unless_unused(dy, dy * 0.5 / y)


sqrt_grad_op.partials(lambda d, y, dy, z: -d * z / y, lambda d, y, dy, z: sqrt_grad_op(y, d))
sqrt_op.kernel(lambda x: np.sqrt(x))
sqrt_op.partials(lambda d, x, y: d * 0.5 / y if y.dtype.is_complex else sqrt_grad_op(y, d))


@unary("Rsqrt", INEXACT, POSITIVE)
def rsqrt_op(x: Scalar) -> Scalar:
    """1 / sqrt(x)."""
    return 1 / scalar.sqrt(x)


@_gradient_op("RsqrtGrad")
def rsqrt_grad_op(y: Scalar, dy: Scalar) -> Scalar:
    """The gradient of Rsqrt."""
    return _unless_unused(dy, (dy * y) * (y * y) * -0.5)


rsqrt_grad_op.partials(
    lambda d, y, dy, z: d * -1.5 * dy * y * y, lambda d, y, dy, z: rsqrt_grad_op(y, d)
)
rsqrt_op.kernel(widen=True)(lambda x: 1 / np.sqrt(x))
rsqrt_op.partials(lambda d, x, y: d * -0.5 * y / x if y.dtype.is_complex else rsqrt_grad_op(y, d))


def _reciprocal(x: Scalar) -> Scalar:
    """1 / x."""
    return 1 / x


def _reciprocal_gradient(y: Scalar, dy: Scalar) -> Scalar:
    """The gradient of 1 / x."""
    return _unless_unused(dy, -dy * y * y)


reciprocal_op = unary("Reciprocal", INEXACT, POSITIVE)(_reciprocal)
reciprocal_grad_op = _gradient_op("ReciprocalGrad")(_reciprocal_gradient)
for _op in (reciprocal_op, unary("Inv", INEXACT, POSITIVE)(_reciprocal)):
    _op.kernel(lambda x: 1 / x)
    _op.partials(lambda d, x, y: -d * y * y if y.dtype.is_complex else reciprocal_grad_op(y, d))
for _op in (reciprocal_grad_op, _gradient_op("InvGrad")(_reciprocal_gradient)):
    _op.partials(lambda d, y, dy, z: d * -2 * dy * y, lambda d, y, dy, z: reciprocal_grad_op(y, d))


@binary("Pow", NUMBERS, total=False)
def pow_op(x: Scalar, y: Scalar) -> Scalar:
    """x ** y. An integer exponent may not be negative."""
    return x**y


def _by_exponent(d: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    has_logarithm = ops.NotEqual(x, 0) if x.dtype.is_complex else x > 0
    return d * z * log_op(ops.SelectV2(has_logarithm, x, 1))


pow_op.kernel(lambda x, y: np.power(x, y))
pow_op.partials(lambda d, x, y, z: d * y * pow_op(x, y - 1), _by_exponent)


@pow_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, low=0.5), draw(3, low=0.5))
    yield Sample(draw(19, low=0.5), draw.array(2))
    yield Sample(draw(0), draw())
    if draw.dtype.is_floating:
        edges = draw.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3])
        yield Sample(edges[:, None], edges, gradient=False)
    elif draw.dtype.is_integer and not draw.dtype.is_unsigned:
        yield Sample(draw(2), draw.array([1, -1]), fails=True)


def exp(x: Any, name: Name = None) -> Tensor:
    """e**x."""
    return exp_op(x, name=name)


def expm1(x: Any, name: Name = None) -> Tensor:
    """e**x - 1, accurate near 0."""
    return expm1_op(x, name=name)


def log(x: Any, name: Name = None) -> Tensor:
    """The natural logarithm."""
    return log_op(x, name=name)


def log1p(x: Any, name: Name = None) -> Tensor:
    """log(1 + x), accurate near 0."""
    return log1p_op(x, name=name)


def tanh(x: Any, name: Name = None) -> Tensor:
    """The hyperbolic tangent."""
    return tanh_op(x, name=name)


def sigmoid(x: Any, name: Name = None) -> Tensor:
    """1 / (1 + e**-x)."""
    return sigmoid_op(x, name=name)


def sqrt(x: Any, name: Name = None) -> Tensor:
    """The square root."""
    return sqrt_op(x, name=name)


def rsqrt(x: Any, name: Name = None) -> Tensor:
    """1 / sqrt(x)."""
    return rsqrt_op(x, name=name)


def reciprocal(x: Any, name: Name = None) -> Tensor:
    """1 / x."""
    return reciprocal_op(x, name=name)


def pow(x: Any, y: Any, name: Name = None) -> Tensor:
    """x ** y."""
    return pow_op(x, y, name=name)
