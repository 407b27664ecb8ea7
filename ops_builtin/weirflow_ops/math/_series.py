"""Special functions of Python numbers, by series and continued fractions."""

from __future__ import annotations

import cmath
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4...
_MOST_TERMS = 100_000  # Beyond these, a result is NaN.
_EPSILON = 2.0**-53
_LAST_FACTORIAL = 170  # The last that a float holds.


def positive_digamma(x: Any, log: Callable[[Any], Any] = math.log) -> Any:
    """digamma of a positive float, or of an array or a `Scalar` given its logarithm."""
    far = x + 10
    inverse_square, tail = 1 / (far * far), 0.0
    for k, number in reversed(list(enumerate(_BERNOULLI, 1))):
        tail = (tail + number / (2 * k)) * inverse_square
    return log(far) - 0.5 / far - tail - sum(1 / (x + k) for k in range(9, -1, -1))


def _power(base: float, exponent: float) -> float:
    """As in C: an infinity of the right sign, where Python would raise."""
    try:
        return base**exponent
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 else math.inf


def zeta(s: float, q: float) -> float:
    """The sum of (q + k) ** -s over k >= 0, by Euler and Maclaurin's formula."""
    if s == 1:
        return math.inf
    if not s > 1 or not q > -_MOST_TERMS or (q <= 0 and s % 1 != 0):
        return math.nan
    if q <= 0 and q % 1 == 0:
        return math.inf if s % 2 == 0 else math.nan
    if q == math.inf:
        return 0.0
    count = max(0, math.ceil(20 - q)) + 10
    far = q + count
    total = sum(_power(q + k, -s) for k in range(count)) + far ** (1 - s) / (s - 1) + far**-s / 2
    factor = s * far ** (-s - 1) / 2
    for k, number in enumerate(_BERNOULLI, 1):
        total += number * factor
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * far * far)
    return total


def polygamma(n: float, x: float) -> float:
    """The nth derivative of digamma."""
    if not n >= 0 or n % 1 != 0:
        return math.nan
    if n > 0:
        factorial = math.gamma(n + 1) if n <= _LAST_FACTORIAL else math.inf
        return (1 if n % 2 else -1) * factorial * zeta(n + 1, x)
    if x > 0:
        return positive_digamma(x)
    return positive_digamma(1 - x) - math.pi / math.tan(math.pi * (x % 1)) if x % 1 else math.nan


def _continued_fraction(first: Any, terms: Iterable[tuple[Any, Any]]) -> Any:
    """first + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method."""
    value, upper, lower = first, first, 0.0
    for a, b in itertools.islice(terms, _MOST_TERMS):
        lower, upper = 1 / (b + a * lower or 1e-300), b + a / upper or 1e-300
        value *= (change := upper * lower)
        is_settled = abs(change.real - 1) <= 4 * _EPSILON
        if is_settled and abs(change.imag) <= 1e-15 * abs(value.imag / value.real):
            return value
    return math.nan


def _incomplete_gamma(a: float, x: float, step: float = 0.0) -> tuple[complex, complex]:
    """P and Q at a + step * i. For a tiny step, that carries their derivatives in a."""
    if x == 0 and a >= 0:
        return 0, 1
    if not (a > 0 and x > 0):
        return complex(math.nan, math.nan), complex(math.nan, math.nan)
    if x == math.inf:
        return 1, 0
    z = complex(a, step)
    front = cmath.exp(z * math.log(x) - x - complex(math.lgamma(a), step * positive_digamma(a)))
    if x > a + 1:
        terms = ((k * (z - k), x + 2 * k + 1 - z) for k in itertools.count(1))
        upper = front / _continued_fraction(x + 1 - z, terms)
        return 1 - upper, upper
    total = term = 1 / z
    for k in range(1, _MOST_TERMS):
        total += (term := term * x / (z + k))
        if abs(term) <= _EPSILON * abs(total):
            return front * total, 1 - front * total
    return complex(math.nan, math.nan), complex(math.nan, math.nan)


def igamma(a: float, x: float) -> float:
    return _incomplete_gamma(a, x)[0].real


def igammac(a: float, x: float) -> float:
    return _incomplete_gamma(a, x)[1].real


def igamma_by_a(a: float, x: float) -> float:
    return _incomplete_gamma(a, x, 1e-30)[0].imag * 1e30


def betainc(a: float, b: float, x: float) -> float:
    if not (a > 0 and b > 0 and 0 <= x <= 1):
        return math.nan
    if x in (0, 1):
        return x
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)
    if is_mirrored := x > (a + 1) / (a + b + 2):
        a, b, x = b, a, 1 - x

    def numerator(n: int) -> float:
        m = n // 2
        return (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) * x / ((a + n - 1) * (a + n))

    value = front / a / _continued_fraction(1.0, ((numerator(n), 1.0) for n in itertools.count(1)))
    return 1 - value if is_mirrored else value


def scaled_bessel(order: int, x: float) -> float:
    """exp(-|x|) times the modified Bessel function of order 0 or 1."""
    size = abs(x)
    if size < 25:
        total = term = (size / 2) ** order
        for k in range(1, 60):
            total += (term := term * size * size / (4 * k * (k + order)))
        total *= math.exp(-size)
    else:
        total = term = 1.0
        for k in range(1, 25):
            total += (term := term * ((2 * k - 1) ** 2 - 4 * order) / (8 * k * size))
        total /= math.sqrt(2 * math.pi * size)
    return math.copysign(total, x) if order else total
