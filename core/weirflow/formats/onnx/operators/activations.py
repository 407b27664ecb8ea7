"""Activations that take attributes, and softmax."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import weirflow as wf
from weirflow.formats.onnx.layout import elementwise, parts, permuted, plain
from weirflow.formats.onnx.operators.shapes import flatten
from weirflow.formats.onnx.static import Tensor, axis_in, rank, reshaped, size_of, sizes_of
from weirflow.formats.onnx.table import operator


def _activation(name: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Register a function of plain tensors as an element-wise operator, which keeps layouts."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(function)
        def translate(*inputs: Tensor, **attrs: Any) -> Tensor:
            return elementwise(functools.partial(function, **attrs), *inputs)

        operator(name, lazy=True)(translate)
        return function

    return register


@_activation("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return wf.nn.leaky_relu(x, alpha)


@_activation("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return wf.where(x < 0, x * slope, x)


@_activation("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return wf.where(x > alpha, x, wf.zeros_like(x))


@_activation("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return wf.nn.elu(x) if alpha == 1 else wf.where(x > 0, x, alpha * wf.nn.elu(x))


@_activation("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@_activation("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return wf.nn.relu(x) + wf.minimum(alpha * wf.math.expm1(wf.minimum(x, 0) / alpha), 0)


@_activation("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return wf.minimum(wf.maximum(alpha * x + beta, 0), 1)


@_activation("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@_activation("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return wf.nn.gelu(x, approximate == "tanh")


@_activation("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    real = x if x.dtype.is_floating else wf.cast(x, wf.float64)
    shrunk = wf.where(wf.abs(real) > lambd, real - wf.sign(real) * bias, wf.zeros_like(real))
    return wf.cast(shrunk, x.dtype)


def _softmax(x: Tensor) -> Tensor:
    if x.dtype is not wf.float16:
        return wf.nn.softmax(x)
    # ONNX defines it by these steps, and in half precision their rounding shows.
    powers = wf.exp(x - wf.stop_gradient(wf.reduce_max(x, -1, keepdims=True)))
    return powers / wf.reduce_sum(powers, -1, keepdims=True)


def _log_softmax(x: Tensor) -> Tensor:
    """ONNX wants log-probabilities near 0 exact, so the peak's 1 is kept out of the sum."""
    wide = x if x.dtype.size > 2 else wf.cast(x, wf.float32)
    shifted = wide - wf.stop_gradient(wf.reduce_max(wide, -1, keepdims=True))
    peaks = wf.cast(wf.equal(shifted, 0), wide.dtype)
    others = wf.reduce_sum(wf.exp(shifted) - peaks, -1, keepdims=True)
    ties = wf.reduce_sum(peaks, -1, keepdims=True) - 1
    return wf.cast(shifted - wf.math.log1p(others + ties), x.dtype)


def _hardmax(x: Tensor) -> Tensor:
    return wf.one_hot(wf.argmax(x, -1), wf.cast(size_of(x, -1), wf.int32), dtype=x.dtype)


def _register_softmax(name: str, of_rows: Callable[[Tensor], Tensor]) -> None:
    @operator(name, lazy=True)
    def on_one_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        stored, order = parts(x)
        swap, axis = list(range(rank(x))), order[axis_in(axis, rank(x))]
        swap[axis], swap[-1] = swap[-1], swap[axis]
        return permuted(permuted(of_rows(plain(permuted(stored, swap))), swap), order)

    @operator(name, until=12)
    def on_trailing_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        if axis_in(axis, rank(x)) == rank(x) - 1:
            return of_rows(x)
        return reshaped(of_rows(flatten(x, axis=axis)), sizes_of(x))


_register_softmax("Softmax", _softmax)
_register_softmax("LogSoftmax", _log_softmax)
_register_softmax("Hardmax", _hardmax)
