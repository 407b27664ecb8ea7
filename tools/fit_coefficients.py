"""Prints core/weirflow/codegen/coefficients.py. Run `ruff format` on the result.

Each polynomial interpolates its function at Chebyshev points, which is close to the best fit.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 60
TYPES = {4: np.float32, 8: np.float64}


def parts(value: Any, count: int, size: int) -> list[float]:
    """Floats that add up to the value."""
    found: list[float] = []
    for _ in range(count):
        found.append(float(TYPES[size](value - mp.fsum(found))))
    return found


def fit(function: Callable[[Any], Any], low: Any, high: Any, terms: int) -> list[float]:
    return [float(term) for term in reversed(mp.chebyfit(function, [low, high], terms))]


def exp_rest(r: Any) -> Any:
    return mp.hyp1f1(1, 3, r) / 2


def log_rest(square: Any) -> Any:
    return 2 * (mp.atanh(mp.sqrt(square)) / mp.sqrt(square) - 1) / square


def sin_rest(square: Any) -> Any:
    return (mp.sinc(mp.sqrt(square)) - 1) / square


def cos_rest(square: Any) -> Any:
    return (mp.cos(mp.sqrt(square)) - 1 + square / 2) / square**2


def erf_near(square: Any) -> Any:
    return mp.erf(mp.sqrt(square)) / mp.sqrt(square) - 1


def erf_far(centre: float, end: float, terms: int) -> list[float]:
    return fit(lambda d: mp.log(scaled_erfc(d + centre)), 1 - centre, end - centre, terms)


def scaled_erfc(x: Any) -> Any:
    return mp.erfc(x) * mp.exp(x * x)


def erfc_rest(t: Any) -> Any:
    x = 2.5 * (1 + t) / (1 - t)
    return scaled_erfc(x) * (1 + 2 * x)


def tables() -> dict[str, tuple[str, list[list[float]]]]:
    """For each name, what it stands for, and its numbers for float32 and float64."""
    return {
        "LN2": ("log(2), as a sum", [parts(mp.log(2), 2, size) for size in TYPES]),
        "HALF_PI": ("pi / 2, as a sum", [parts(mp.pi / 2, 3, size) for size in TYPES]),
        "EXP": ("exp(r) = 1 + r + r**2 P(r)", [fit(exp_rest, -0.347, 0.347, n) for n in (6, 11)]),
        "LOG": ("2 atanh(s) = 2 s + s**3 P(s**2)", [fit(log_rest, 0, 0.0295, n) for n in (3, 7)]),
        "SIN": ("sin(r) = r + r**3 P(r**2)", [fit(sin_rest, 0, 0.625, n) for n in (4, 7)]),
        "COS": (
            "cos(r) = 1 - r**2 / 2 + r**4 P(r**2)",
            [fit(cos_rest, 0, 0.625, n) for n in (3, 6)],
        ),
        "ERF_NEAR": ("erf(x) = x + x P(x**2), below 1", [fit(erf_near, 0, 1, n) for n in (7, 13)]),
        "ERF_FAR": (
            "erfc(x) = exp(P(x - c) - x**2), from 1; c is 1.5 and 2",
            [erf_far(1.5, 3.6, 8), erf_far(2, 5.6, 25)],
        ),
        "ERFC": (
            "erfc(x) = P((x - 2.5) / (x + 2.5)) exp(-x**2) / (1 + 2 x), from 0.5",
            [fit(erfc_rest, -0.67, 0.62, 10), fit(erfc_rest, -0.67, 0.84, 24)],
        ),
    }


if __name__ == "__main__":
    print('"""Written by tools/fit_coefficients.py. Keys are sizes in bytes; low powers first."""')
    print("\nfrom collections.abc import Sequence\n\nTable = dict[int, Sequence[float]]")
    for name, (meaning, (single, double)) in tables().items():
        short = [float(str(np.float32(term))) for term in single]
        print(f"\n# {meaning}\n{name}: Table = {{4: {tuple(short)}, 8: {tuple(double)}}}")
