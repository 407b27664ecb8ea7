"""exp, log and their kin, without branches, for float32 and float64.

Each reduces its argument to a short interval and takes a polynomial there. The errors are in
units in the last place, over the whole range, subnormal numbers included.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from weirflow.codegen import coefficients
from weirflow.codegen.expression import (
    REAL,
    Operand,
    Scalar,
    bitcast,
    constant,
    fma,
    function,
    make,
    maximum,
    minimum,
    rare,
    select,
)
from weirflow.codegen.floats import FORMATS, bits, copysign, sign_bit


def _pick(x: Scalar, single: float, double: float) -> float:
    return single if x.dtype.size == 4 else double


def _polynomial(x: Scalar, table: dict[int, Sequence[float]]) -> Scalar:
    """Estrin's scheme: its chain of dependent steps is logarithmic in the degree."""
    terms = [constant(term, x.dtype) for term in table[x.dtype.size]]
    while len(terms) > 1:
        paired = [fma(terms[i + 1], x, terms[i]) for i in range(0, len(terms) - 1, 2)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def _nearest_multiple(x: Scalar, scale: float, offset: int) -> tuple[Scalar, Scalar]:
    """k = rint(x * scale), and a word whose low bits are k + offset."""
    shifter = 1.5 * 2.0 ** FORMATS[x.dtype].fraction + offset  # Adding it drops the fraction.
    shifted = fma(x, scale, shifter)
    return shifted - shifter, bits(shifted)


def _reduce(x: Scalar, k: Scalar, parts: dict[int, Sequence[float]]) -> Scalar:
    """x - k * c, for a constant given as a sum of ever smaller parts."""
    for part in parts[x.dtype.size]:
        x = fma(k, -part, x)
    return x


def _split_exp(x: Scalar, offset: int) -> tuple[Scalar, Scalar]:
    """q and the word of k + offset, where exp(x) = 2**k * (1 + q)."""
    k, word = _nearest_multiple(x, 1 / math.log(2), offset)
    r = _reduce(x, k, coefficients.LN2)
    return fma(r * r, _polynomial(r, coefficients.EXP), r), word


def _from_exponent(word: Scalar, like: Scalar) -> Scalar:
    """The power of two whose biased exponent is in the word's low bits."""
    return bitcast(word << FORMATS[like.dtype].fraction, like.dtype)


def _bounded_exp(x: Scalar) -> Scalar:
    """exp, for x that is not far beyond overflow."""
    q, word = _split_exp(maximum(_pick(x, -105, -746), x), 2 * FORMATS[x.dtype].bias)
    # 2**k goes in as two factors, since it may itself be out of range.
    first, second = _from_exponent(word >> 1, x), _from_exponent(word - (word >> 1), x)
    return fma(q, first, first) * second


@function(*REAL)
def exp(x: Scalar) -> Scalar:
    """e**x, within 1.5 ulps."""
    return _bounded_exp(minimum(_pick(x, 89, 710), x))


@function(*REAL)
def expm1(x: Scalar) -> Scalar:
    """e**x - 1, within 2.5 ulps."""
    q, word = _split_exp(maximum(-40, minimum(_pick(x, 89, 710), x)), FORMATS[x.dtype].bias - 1)
    half = _from_exponent(word, x)
    return select(abs(x) < 2.0**-60, x, 2 * fma(half, q, half - 0.5))


@function(*REAL)
def tanh(x: Scalar) -> Scalar:
    """The hyperbolic tangent, within 3 ulps."""
    q, word = _split_exp(2 * minimum(_pick(x, 10, 20), abs(x)), FORMATS[x.dtype].bias)
    scale = _from_exponent(word, x)
    grown = fma(scale, q, scale - 1)
    return bitcast(bits(grown / (grown + 2)) | sign_bit(x), x.dtype)


@function(*REAL)
def sigmoid(x: Scalar) -> Scalar:
    """1 / (1 + e**-x), within 3 ulps."""
    small = _bounded_exp(-abs(x))
    return select(x < 0, small, 1) / (1 + small)


def _normal_log(x: Scalar, shift: Operand, correction: Scalar | None = None) -> Scalar:
    """log(x / 2**shift) + correction, for a positive normal x."""
    _, fraction, bias = FORMATS[x.dtype]
    # x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    lowest = ((bias - 1) << fraction) + int((math.sqrt(2) - 1) * 2**fraction)
    word = bits(x) + ((bias << fraction) - lowest)
    f = bitcast((word & ((1 << fraction) - 1)) + lowest, x.dtype) - 1
    counted = bitcast((word >> fraction) | ((bias + fraction) << fraction), x.dtype)
    k = counted - (shift + (2.0**fraction + bias))
    # log(1 + f) = 2 atanh(s) = f - s * (f - s * s * P(s * s)), as 2 * s = f - s * f.
    s = f / (2 + f)
    high, low = coefficients.LN2[x.dtype.size]
    small = k * low if correction is None else fma(k, low, correction)
    rest = fma(s, fma(s * s, _polynomial(s * s, coefficients.LOG), -f), small)
    return fma(k, high, f + rest)


def _log_limits(x: Scalar, inside: Scalar) -> Scalar:
    """`inside` for a positive finite x, and otherwise log(x)."""
    outside = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), inside, outside)


@function(*REAL)
def log(x: Scalar) -> Scalar:
    """The natural logarithm, within 1.5 ulps."""
    _, fraction, bias = FORMATS[x.dtype]
    is_subnormal = x < 2.0 ** (1 - bias)
    shift = select(is_subnormal, constant(fraction, x.dtype), 0)
    return _log_limits(x, _normal_log(select(is_subnormal, x * 2.0**fraction, x), shift))


@function(*REAL)
def log1p(x: Scalar) -> Scalar:
    """log(1 + x), within 2 ulps."""
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return select(x == 0, x, _log_limits(rounded, _normal_log(rounded, 0, lost)))


def _shifted_sine(x: Scalar, quarter_turns: int) -> Scalar:
    """sin(x + quarter_turns * pi / 2), for a moderate x."""
    k, word = _nearest_multiple(x, 2 / math.pi, quarter_turns)
    r = _reduce(x, k, coefficients.HALF_PI)
    square = r * r
    sine = fma(r * square, _polynomial(square, coefficients.SIN), r)
    cosine = fma(square, fma(square, _polynomial(square, coefficients.COS), -0.5), 1)
    flip = (word & 2) << (8 * x.dtype.size - 2)
    return bitcast(bits(select((word & 1) == 0, sine, cosine)) ^ flip, x.dtype)


def _unless_huge(name: str, x: Scalar, moderate: Scalar) -> Scalar:
    return rare(abs(x) > _pick(x, 2.0**16, 2.0**30), make("libm", x.dtype, [x], name), moderate)


@function(*REAL)
def sin(x: Scalar) -> Scalar:
    """The sine, within 2 ulps. Huge arguments go to the C library."""
    return _unless_huge("sin", x, bitcast(bits(_shifted_sine(abs(x), 0)) ^ sign_bit(x), x.dtype))


@function(*REAL)
def cos(x: Scalar) -> Scalar:
    """The cosine, within 2 ulps. Huge arguments go to the C library."""
    return _unless_huge("cos", x, _shifted_sine(x, 1))


@function(*REAL)
def erf(x: Scalar) -> Scalar:
    """The error function, within 2 ulps."""
    near = fma(x, _polynomial(x * x, coefficients.ERF_NEAR), x)
    size = minimum(_pick(x, 4, 6), abs(x))
    scaled_log = _polynomial(size - _pick(x, 1.5, 2), coefficients.ERF_FAR)
    q, word = _split_exp(fma(-size, size, scaled_log), FORMATS[x.dtype].bias)
    scale = _from_exponent(word, x)
    return select(abs(x) < 1, near, copysign(fma(-scale, q, 1 - scale), x))


@function(*REAL)
def erfc(x: Scalar) -> Scalar:
    """1 - erf(x), within 6 ulps."""
    size = minimum(_pick(x, 10.5, 28), abs(x))
    t = fma(-5, 1 / (size + 2.5), 1)
    scaled = _polynomial(t, coefficients.ERFC) / fma(2, size, 1)
    square = size * size
    tail = fma(scaled, fma(-size, size, square), scaled) * _bounded_exp(-square)
    near = 1 - fma(x, _polynomial(x * x, coefficients.ERF_NEAR), x)
    return select(abs(x) < 0.5, near, select(x < 0, 2 - tail, tail))
