"""The error function and the gamma function, with their relatives."""

from __future__ import annotations

import math
from typing import Any

from weirflow import extend
from weirflow.extend import FLOATS, Tensor, ops, scalar
from weirflow.extend.scalar import Scalar, select
from weirflow_ops.math._define import POSITIVE, UNIT, Name, unary
from weirflow_ops.math._series import positive_digamma

_HALF_ROOT_PI = math.sqrt(math.pi) / 2


@unary("Erf", FLOATS)
def erf_op(x: Scalar) -> Scalar:
    """The error function."""
    return scalar.erf(x)


@unary("Erfc", FLOATS)
def erfc_op(x: Scalar) -> Scalar:
    """1 - erf(x), accurate in the tail."""
    return scalar.erfc(x)


def _inverse_erf(y: Scalar, complement: Scalar) -> Scalar:
    """The x >= 0 with erf(x) = y and erfc(x) = complement, by Halley's method."""
    is_near = y < 0.5
    near = _HALF_ROOT_PI * y * (1 + y * y * (math.pi / 12 + y * y * (7 * math.pi**2 / 480)))
    # Abramowitz and Stegun, 26.2.23.
    t = scalar.sqrt(2 * (math.log(2) - scalar.log(complement)))
    above = 2.515517 + t * (0.802853 + t * 0.010328)
    below = 1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    x = select(is_near, near, (t - above / below) * math.sqrt(0.5))
    for _ in range(x.dtype.size // 4):
        excess = select(is_near, scalar.erf(x) - y, complement - scalar.erfc(x))
        growth = scalar.exp(0.5 * x * x)  # Its square alone may overflow.
        step = _HALF_ROOT_PI * excess * growth * growth
        x = x - step / (1 + x * step)
    return select(complement == 0, math.inf, x)


@unary("Erfinv", FLOATS, UNIT)
def erfinv_op(x: Scalar) -> Scalar:
    """The inverse of the error function."""
    return scalar.copysign(_inverse_erf(abs(x), 1 - abs(x)), x)


@unary("Ndtri", FLOATS, (0.05, 0.95))
def ndtri_op(x: Scalar) -> Scalar:
    """The inverse of the normal distribution function."""
    size = _inverse_erf(abs(2 * x - 1), 2 * scalar.minimum(x, 1 - x))
    return size * select(x < 0.5, scalar.constant(-math.sqrt(2), x.dtype), math.sqrt(2))


erfinv_op.partials(lambda d, x, y: d * _HALF_ROOT_PI * ops.Exp(y * y))
ndtri_op.partials(lambda d, x, y: d * math.sqrt(2 * math.pi) * ops.Exp(0.5 * y * y))


@unary("Lgamma", FLOATS, POSITIVE)
def lgamma_op(x: Scalar) -> Scalar:
    """The logarithm of the absolute value of the gamma function."""
    return scalar.lgamma(x)


@unary("Digamma", FLOATS, POSITIVE)
def digamma_op(x: Scalar) -> Scalar:
    """The derivative of Lgamma; -inf at 0, and NaN at the negative integers."""
    wide = scalar.cast(x, extend.float64)
    direct = positive_digamma(select(wide >= 0, abs(wide), 1 - wide), scalar.log)
    angle = math.pi * (wide - scalar.rint(wide))
    reflected = select(
        angle == 0, math.nan, direct - math.pi * scalar.cos(angle) / scalar.sin(angle)
    )
    return scalar.cast(select(wide >= 0, direct, reflected), x.dtype)


def _trigamma(x: Tensor) -> Tensor:
    if x.dtype.size >= 4:
        return ops.Polygamma(1, x)
    return ops.Cast(_trigamma(ops.Cast(x, DstT=extend.float32)), DstT=x.dtype)


digamma_op.partials(lambda d, x, y: d * _trigamma(x))


def erf(x: Any, name: Name = None) -> Tensor:
    """The error function."""
    return erf_op(x, name=name)


def erfc(x: Any, name: Name = None) -> Tensor:
    """1 - erf(x), accurate in the tail."""
    return erfc_op(x, name=name)


def erfinv(x: Any, name: Name = None) -> Tensor:
    """The inverse of `erf`."""
    return erfinv_op(x, name=name)


def erfcinv(x: Any, name: Name = None) -> Tensor:
    """The inverse of `erfc`."""
    return ops.Mul(ndtri_op(0.5 * extend.convert_to_tensor(x)), -math.sqrt(0.5), name=name)


def ndtri(x: Any, name: Name = None) -> Tensor:
    """The inverse of the normal distribution function."""
    return ndtri_op(x, name=name)


def lgamma(x: Any, name: Name = None) -> Tensor:
    """The logarithm of the absolute value of the gamma function."""
    return lgamma_op(x, name=name)


def digamma(x: Any, name: Name = None) -> Tensor:
    """The derivative of `lgamma`."""
    return digamma_op(x, name=name)


def lbeta(x: Any, name: Name = None) -> Tensor:
    """The logarithm of the multivariate beta function, over the last axis."""
    x = extend.convert_to_tensor(x)
    return ops.Sub(ops.Sum(lgamma_op(x), -1), lgamma_op(ops.Sum(x, -1)), name=name)
