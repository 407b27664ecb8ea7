"""Rounded quotients, remainders, rounding and signs."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import COMPLEX, FLOATS, NUMBERS, REALS, Node, Tensor, ops, scalar
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import POSITIVE, Name, binary, unary


@binary("Div", NUMBERS, POSITIVE, total=False)
def div_op(x: Scalar, y: Scalar) -> Scalar:
    """x / y; for integers, rounded towards zero."""
    return x / y if x.dtype.is_floating else scalar.truncate_divide(x, y)


div_op.kernel(types={"T": COMPLEX})(lambda x, y: x / y)


@binary("FloorDiv", REALS, POSITIVE, total=False)
def floor_div_op(x: Scalar, y: Scalar) -> Scalar:
    """x / y, rounded down. An integer divisor may not be zero."""
    return x // y


@binary("TruncateDiv", REALS, POSITIVE, total=False)
def truncate_div_op(x: Scalar, y: Scalar) -> Scalar:
    """x / y, rounded towards zero. An integer divisor may not be zero."""
    return scalar.truncate_divide(x, y)


@binary("FloorMod", REALS, POSITIVE, total=False)
def floor_mod_op(x: Scalar, y: Scalar) -> Scalar:
    """The remainder of FloorDiv, which has the sign of y."""
    return x % y


@binary("TruncateMod", REALS, POSITIVE, total=False)
def truncate_mod_op(x: Scalar, y: Scalar) -> Scalar:
    """The remainder of TruncateDiv, which has the sign of x."""
    return scalar.truncate_modulo(x, y)


@binary("Mod", REALS, POSITIVE, total=False)
def mod_op(x: Scalar, y: Scalar) -> Scalar:
    """TruncateMod, as older graphs call it."""
    return scalar.truncate_modulo(x, y)


floor_mod_op.reference(lambda x, y: np.mod(x, y))
truncate_mod_op.reference(lambda x, y: np.fmod(x, y))


@unary("Floor", FLOATS)
def floor_op(x: Scalar) -> Scalar:
    """Rounds down."""
    return scalar.floor(x)


@unary("Ceil", FLOATS)
def ceil_op(x: Scalar) -> Scalar:
    """Rounds up."""
    return scalar.ceil(x)


@unary("Rint", FLOATS)
def rint_op(x: Scalar) -> Scalar:
    """Rounds to nearest, with ties to even."""
    return scalar.rint(x)


@unary("Round", REALS)
def round_op(x: Scalar) -> Scalar:
    """Rint, for integers too."""
    return scalar.rint(x) if x.dtype.is_floating else x


for _op in (floor_div_op, truncate_div_op, floor_op, ceil_op, rint_op, round_op):
    _op.no_gradient()


@unary("Sign", NUMBERS)
def sign_op(x: Scalar) -> Scalar:
    """-1, 0 or 1, and NaN for NaN; x / |x| for a complex number."""
    if x.dtype.is_floating:
        return scalar.sign(x)
    return scalar.cast(x > 0, x.dtype) - scalar.cast(x < 0, x.dtype)


sign_op.kernel(lambda x: np.sign(x))


@sign_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    (x,), (y,) = node.inputs, node.outputs
    if not x.dtype.is_complex:
        return ops.ZerosLike(dy)
    return ops.DivNoNan(dy - y * y * ops.Conj(dy), 2 * x * ops.Conj(y))


def floordiv(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y, rounded down."""
    return floor_div_op(x, y, name=name)


def floormod(x: Any, y: Any, name: Name = None) -> Tensor:
    """The remainder of `floordiv`, which has the sign of y."""
    return floor_mod_op(x, y, name=name)


def truncatediv(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y, rounded towards zero."""
    return truncate_div_op(x, y, name=name)


def truncatemod(x: Any, y: Any, name: Name = None) -> Tensor:
    """The remainder of `truncatediv`, which has the sign of x."""
    return truncate_mod_op(x, y, name=name)


def div(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y as in Python 2: integers are rounded down."""
    x, y = extend.convert_together(x, y)
    return (floor_div_op if x.dtype.is_integer else ops.RealDiv)(x, y, name=name)


def floor(x: Any, name: Name = None) -> Tensor:
    """Round down."""
    return floor_op(x, name=name)


def ceil(x: Any, name: Name = None) -> Tensor:
    """Round up."""
    return ceil_op(x, name=name)


def rint(x: Any, name: Name = None) -> Tensor:
    """Round floats to nearest, with ties to even."""
    return rint_op(x, name=name)


def round(x: Any, name: Name = None) -> Tensor:
    """Round to nearest, with ties to even."""
    return round_op(x, name=name)


def sign(x: Any, name: Name = None) -> Tensor:
    """-1, 0 or 1, and NaN for NaN; x / |x| for a complex number."""
    return sign_op(x, name=name)
