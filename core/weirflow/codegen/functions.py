"""Division, powers and rounding, and the functions that are left to the C library."""

from __future__ import annotations

import math
from collections.abc import Callable

from weirflow.codegen.elementary import exp, log
from weirflow.codegen.expression import (
    NUMERIC,
    REAL,
    Operand,
    Scalar,
    apply,
    bitcast,
    constant,
    function,
    make,
    rare,
    require,
    select,
    unify,
)
from weirflow.codegen.floats import bits, cast, copysign, sign_bit
from weirflow.ir.dtypes import SIGNED, float32, float64, uint64

LIBM = {
    **dict.fromkeys(("tan", "asin", "acos", "atan", "lgamma"), 1),
    **dict.fromkeys(("sinh", "cosh", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("atan2", "fmod", "nextafter"), 2),
}
"""The C library's functions that have a loop, and how many operands each takes."""


def _from_libm(name: str) -> Callable[..., Scalar]:
    def call(*operands: Operand) -> Scalar:
        if len(operands) != LIBM[name]:
            raise TypeError(f"{name} takes {LIBM[name]} operands, not {len(operands)}.")
        scalars = unify(name, operands, REAL)
        return make("libm", scalars[0].dtype, scalars, name)

    call.__name__, call.__doc__ = name, f"The C library's {name}, one element at a time."
    return call


tan, asin, acos, atan, lgamma = map(_from_libm, ("tan", "asin", "acos", "atan", "lgamma"))
sinh, cosh, asinh, acosh, atanh = map(_from_libm, ("sinh", "cosh", "asinh", "acosh", "atanh"))
atan2, fmod, nextafter = map(_from_libm, ("atan2", "fmod", "nextafter"))


def sqrt(x: Scalar) -> Scalar:
    """The square root, correctly rounded."""
    return apply("sqrt", x)


def floor(x: Scalar) -> Scalar:
    """Round down."""
    return apply("floor", x)


def ceil(x: Scalar) -> Scalar:
    """Round up."""
    return apply("ceil", x)


def trunc(x: Scalar) -> Scalar:
    """Round towards zero."""
    return apply("trunc", x)


def rint(x: Scalar) -> Scalar:
    """Round to nearest, with ties to even."""
    return apply("rint", x)


def _division(a: Operand, b: Operand) -> tuple[Scalar, Scalar]:
    """The operands of a division, which fails where an integer divisor is zero."""
    x, y = unify("Division", (a, b), NUMERIC)
    if y.dtype.is_floating or (y.kind == "constant" and y.detail != 0):
        return x, y
    return x, require(y != 0, "Integer division by zero.", y)


def divide(a: Operand, b: Operand) -> Scalar:
    """`a / b` for floats."""
    return apply("div", *unify("/", (a, b), REAL))


def truncate_divide(a: Operand, b: Operand) -> Scalar:
    """The quotient, rounded towards zero."""
    quotient = apply("div", *_division(a, b))
    return trunc(quotient) if quotient.dtype.is_floating else quotient


def truncate_modulo(a: Operand, b: Operand) -> Scalar:
    """The remainder, with the sign of the dividend."""
    x, y = _division(a, b)
    return fmod(x, y) if x.dtype.is_floating else apply("rem", x, y)


def floor_divide(a: Operand, b: Operand) -> Scalar:
    """`a // b`: the quotient, rounded down."""
    x, y = _division(a, b)
    if x.dtype.is_floating:
        return floor(x / y)
    return apply("div", x, y) if x.dtype.is_unsigned else floor_quotient(x, y)


def floor_modulo(a: Operand, b: Operand) -> Scalar:
    """`a % b`: the remainder, with the sign of the divisor."""
    x, y = _division(a, b)
    return apply("rem", x, y) if x.dtype.is_unsigned else floor_remainder(x, y)


def _rounded_up(remainder: Scalar, divisor: Scalar) -> Scalar:
    return (remainder != 0) & ((remainder < 0) ^ (divisor < 0))


@function(*SIGNED)
def floor_quotient(x: Scalar, y: Scalar) -> Scalar:
    """`x // y` for a divisor that is not zero."""
    quotient = apply("div", x, y)
    return quotient - cast(_rounded_up(x - quotient * y, y), x.dtype)


@function(*SIGNED, *REAL)
def floor_remainder(x: Scalar, y: Scalar) -> Scalar:
    """`x % y` for a divisor that is not an integer zero."""
    remainder = fmod(x, y) if x.dtype.is_floating else apply("rem", x, y)
    return select(_rounded_up(remainder, y), remainder + y, remainder)


def power(a: Operand, b: Operand) -> Scalar:
    """`a ** b`. Integers wrap, and their exponent may not be negative."""
    x, y = unify("**", (a, b), NUMERIC)
    if x.dtype.is_floating:
        return x * x if y is constant(2, y.dtype) else float_power(x, y)
    if not y.dtype.is_unsigned:
        y = require(y >= 0, "Integers to negative integer powers are not allowed.", y)
    return cast(integer_power(cast(x, uint64), cast(y, uint64)), x.dtype)


@function(uint64)
def integer_power(x: Scalar, y: Scalar) -> Scalar:
    """Repeated squaring, modulo 2**64."""
    products = [constant(1, uint64)]
    for bit in range(64):
        products.append(products[-1] * select((y & (1 << bit)) != 0, x, 1))
        x = x * x
    return rare(y >= 64, products[64], products[6])


@function(*REAL)
def float_power(x: Scalar, y: Scalar) -> Scalar:
    """C's pow, within 1 ulp, except that `x**2` is `x * x` and `x**3` is `x * x * x`."""
    product = x * select(y == 1, 1, x) * select(y == 3, x, 1)
    general = make("libm", float64, [x, y], "pow") if x.dtype is float64 else _single_power(x, y)
    return rare((y != 1) & (y != 2) & (y != 3), general, product)


def _single_power(x: Scalar, y: Scalar) -> Scalar:
    size = cast(exp(cast(y, float64) * log(cast(abs(x), float64))), float32)
    size = select((abs(x) == 1) & (abs(y) == math.inf), 1, size)
    is_whole = trunc(y) == y
    is_odd = is_whole & (trunc(y * 0.5) != y * 0.5)
    signed = bitcast(bits(size) | select(is_odd, sign_bit(x), 0), float32)
    real = select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, signed)
    return select((y == 0) | (x == 1), 1, real)


@function(*REAL)
def sign(x: Scalar) -> Scalar:
    """-1, 0 or 1; NaN for NaN."""
    return select(abs(x) > 0, copysign(constant(1, x.dtype), x), abs(x))
