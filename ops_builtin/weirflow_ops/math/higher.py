"""Zeta, polygamma, incomplete gamma and beta, and Bessel functions, one element at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import Dims, Draw, Node, Op, Sample, Tensor, Traits, op, ops, sum_to_shape
from weirflow_ops.math import _series
from weirflow_ops.math._define import Name


def _broadcast(node: Node) -> Dims:
    return functools.reduce(extend.broadcast_dims, [x.dims for x in node.inputs])


def _define(
    call: str, doc: str, function: Callable[..., float], *domains: Any, **options: Any
) -> Op:
    """An op over a function of floats. Its samples take a range for each input, and the options."""
    types = {"T": (extend.float32, extend.float64)}
    signature = f"{call} -> {'y' if len(domains) == 1 else 'z'}: T"
    made = op(signature, types=types, traits=Traits(elementwise=True, total=True))(_broadcast)
    made.__doc__ = doc

    def guarded(*values: float) -> float:
        try:
            return function(*values)
        except (ArithmeticError, ValueError):
            return math.nan

    @made.kernel
    def _(*arrays: np.ndarray) -> np.ndarray:
        results = np.frompyfunc(guarded, len(arrays), 1)(*arrays)
        return np.asarray(results, float).astype(arrays[0].dtype)

    @made.samples
    def _(draw: Draw) -> Iterator[Sample]:
        for dims in ((2, 3), (), (0, 3)):
            yield Sample(*(draw(*dims, low=low, high=high) for low, high in domains), **options)

    return made


# Zeta, Polygamma and Betainc have a gradient in their last input only.
zeta_op = _define(
    "Zeta(x: T, q: T)", "The Hurwitz zeta function.", _series.zeta, (2, 4), (1, 3), gradient=False
)
polygamma_op = _define(
    "Polygamma(a: T, x: T)",
    "The a-th derivative of Digamma.",
    _series.polygamma,
    (1, 1),
    (1, 3),
    gradient=False,
)
_GAMMA_DOMAINS = (0.5, 3), (0.5, 5)
igamma_op = _define(
    "Igamma(a: T, x: T)", "The regularised lower gamma function.", _series.igamma, *_GAMMA_DOMAINS
)
igammac_op = _define(
    "Igammac(a: T, x: T)", "The regularised upper gamma function.", _series.igammac, *_GAMMA_DOMAINS
)
igamma_by_a_op = _define(
    "IgammaGradA(a: T, x: T)",
    "Igamma's derivative in a.",
    _series.igamma_by_a,
    *_GAMMA_DOMAINS,
    tolerance=100,
)
betainc_op = _define(
    "Betainc(a: T, b: T, x: T)",
    "The regularised incomplete beta function.",
    _series.betainc,
    *((0.5, 3), (0.5, 3), (0.1, 0.9)),
    gradient=False,
)
i0e_op = _define(
    "BesselI0e(x: T)", "exp(-|x|) I0(x).", functools.partial(_series.scaled_bessel, 0), (-30, 30)
)
i1e_op = _define(
    "BesselI1e(x: T)", "exp(-|x|) I1(x).", functools.partial(_series.scaled_bessel, 1), (-30, 30)
)


@zeta_op.gradient
def _(node: Node, d: Tensor) -> list[Tensor | None]:
    x, q = node.inputs
    return [None, sum_to_shape(-d * x * zeta_op(x + 1, q), q)]


@polygamma_op.gradient
def _(node: Node, d: Tensor) -> list[Tensor | None]:
    n, x = node.inputs
    return [None, sum_to_shape(d * polygamma_op(n + 1, x), x)]


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlogy(a - 1, x) - x - ops.Lgamma(a))


def _igamma_gradient(node: Node, d: Tensor) -> list[Tensor | None]:
    a, x = node.inputs
    by_a = sum_to_shape(d * igamma_by_a_op(a, x), a) if node.needs(0) else None
    return [by_a, sum_to_shape(d * _gamma_density(a, x), x)]


igamma_op.gradient(_igamma_gradient)
igammac_op.gradient(lambda node, d: _igamma_gradient(node, -d))


@igamma_by_a_op.gradient
def _(node: Node, d: Tensor) -> list[Tensor | None]:
    """The second derivative in a has no closed form, so it is a central difference."""
    a, x = node.inputs
    step = a * (1e-5 if a.dtype is extend.float64 else 1e-2)
    by_a = (igamma_by_a_op(a + step, x) - igamma_by_a_op(a - step, x)) / (2 * step)
    by_x = _gamma_density(a, x) * (ops.Log(x) - ops.Digamma(a))
    return [sum_to_shape(d * by_a, a), sum_to_shape(d * by_x, x)]


@betainc_op.gradient
def _(node: Node, d: Tensor) -> list[Tensor | None]:
    a, b, x = node.inputs
    log_beta = ops.Lgamma(a) + ops.Lgamma(b) - ops.Lgamma(a + b)
    density = ops.Exp(ops.Xlogy(a - 1, x) + ops.Xlog1py(b - 1, -x) - log_beta)
    return [None, None, sum_to_shape(d * density, x)]


@i0e_op.gradient
def _(node: Node, d: Tensor) -> Tensor:
    (x,), (y,) = node.inputs, node.outputs
    return d * (i1e_op(x) - ops.Sign(x) * y)


@i1e_op.gradient
def _(node: Node, d: Tensor) -> Tensor:
    (x,), (y,) = node.inputs, node.outputs
    is_tiny = abs(x) < 1e-18
    ratio = ops.SelectV2(is_tiny, 0.5, y / ops.SelectV2(is_tiny, 1, x))
    return d * (i0e_op(x) - ops.Sign(x) * y - ratio)


def zeta(x: Any, q: Any, name: Name = None) -> Tensor:
    """The sum of (q + k) ** -x over k >= 0. Only q gets a gradient."""
    return zeta_op(x, q, name=name)


def polygamma(a: Any, x: Any, name: Name = None) -> Tensor:
    """The a-th derivative of `digamma`."""
    return polygamma_op(a, x, name=name)


def igamma(a: Any, x: Any, name: Name = None) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return igamma_op(a, x, name=name)


def igammac(a: Any, x: Any, name: Name = None) -> Tensor:
    """The regularised upper incomplete gamma function."""
    return igammac_op(a, x, name=name)


def betainc(a: Any, b: Any, x: Any, name: Name = None) -> Tensor:
    """The regularised incomplete beta function. Only x gets a gradient."""
    return betainc_op(a, b, x, name=name)


def bessel_i0e(x: Any, name: Name = None) -> Tensor:
    """exp(-|x|) * bessel_i0(x)."""
    return i0e_op(x, name=name)


def bessel_i1e(x: Any, name: Name = None) -> Tensor:
    """exp(-|x|) * bessel_i1(x)."""
    return i1e_op(x, name=name)


def bessel_i0(x: Any, name: Name = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return ops.Mul(i0e_op(x), ops.Exp(ops.Abs(x)), name=name)


def bessel_i1(x: Any, name: Name = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return ops.Mul(i1e_op(x), ops.Exp(ops.Abs(x)), name=name)
