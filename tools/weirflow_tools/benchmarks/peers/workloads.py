"""The workloads. Each gives a program, its inputs, and whether to compile it.

A program takes a runtime's vocabulary, `m`, and then the inputs as that runtime's tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Workload = tuple[Callable[..., Sequence[Any]], Sequence[np.ndarray], bool]
WORKLOADS: dict[str, Callable[[], Workload]] = {}
_random = np.random.default_rng(7)


def workload(make: Callable[[], Workload]) -> Callable[[], Workload]:
    WORKLOADS[make.__name__] = make
    return make


def noise(*shape: int, scale: float = 1.0, dtype: type = np.float32) -> np.ndarray:
    return (scale * _random.standard_normal(shape)).astype(dtype)


def doubles(*shape: int, scale: float = 1.0) -> np.ndarray:
    return noise(*shape, scale=scale, dtype=np.float64)


@workload
def collatz() -> Workload:
    """Scalar integers: the Collatz steps of every start up to 1,000."""

    def program(m: Any, last: Any) -> list[Any]:
        def hop(n: Any, hops: Any) -> Any:
            return m.cond(n % 2 == 1, lambda: 3 * n + 1, lambda: n // 2), hops + 1

        def descend(start: Any, hops: Any) -> Any:
            return start - 1, m.loop(lambda n, _: n > 1, hop, (start, hops))[1]

        return [m.loop(lambda start, _: start > 0, descend, (last, last * 0))[1]]

    return program, [np.array(1000)], True


@workload
def ode_grad() -> Workload:
    """The gradient through an adaptive Bogacki-Shampine solver of a neural ODE in 8 variables."""

    def program(m: Any, start: Any, zero: Any, *weights: Any) -> list[Any]:
        def loss(inner: Any, outer: Any) -> Any:
            def rate(y: Any) -> Any:
                return m.tanh(y @ inner) @ outer - 0.1 * y

            def attempt(t: Any, dt: Any, y: Any) -> Any:
                dt = m.minimum(dt, 20 - t)
                a = rate(y)
                b = rate(y + dt / 2 * a)
                c = rate(y + 0.75 * dt * b)
                ahead = y + dt * (2 / 9 * a + b / 3 + 4 / 9 * c)
                miss = dt * (b / 12 + c / 9 - 5 / 72 * a - rate(ahead) / 8)
                excess = m.stop_gradient(m.max(m.abs(miss))) * 1e5 + 1e-12
                t, y = m.cond(excess > 1, lambda: (t, y), lambda: (t + dt, ahead))
                return t, dt * m.clip(0.9 * excess ** (-1 / 3), 0.2, 5.0), y

            end = m.loop(lambda t, *_: t < 20, attempt, (zero, zero + 0.01, start), 1024)[2]
            return m.sum(end * end)

        return list(m.with_gradient(loss, *weights))

    return (
        program,
        [doubles(1, 8), np.zeros(()), doubles(8, 32, scale=0.5), doubles(32, 8, scale=0.3)],
        True,
    )


@workload
def kalman_grad() -> Workload:
    """The gradient of a Kalman filter's likelihood: 4 states, 2 sensors, 1,000 readings."""

    def program(m: Any, readings: Any, eye4: Any, eye2: Any, *model: Any) -> list[Any]:
        def loss(a: Any, h: Any) -> Any:
            a_t, h_t = m.transpose(a, (1, 0)), m.transpose(h, (1, 0))

            def absorb(i: Any, x: Any, p: Any, cost: Any) -> Any:
                x, p = a @ x, a @ p @ a_t + 0.1 * eye4
                surprise, s = readings[i] - h @ x, h @ p @ h_t + eye2
                precision = m.inv(s)
                k = p @ h_t @ precision
                cost += m.sum(surprise * (precision @ surprise))
                cost += m.log(s[0, 0] * s[1, 1] - s[1, 0] * s[0, 1])
                return x + k @ surprise, p - k @ h @ p, cost

            return m.repeat(1000, absorb, (0 * eye4[:, :1], eye4, eye4[0, 1] * 0))[2]

        return list(m.with_gradient(loss, *model))

    model = 0.9 * np.eye(4) + doubles(4, 4, scale=0.05), doubles(2, 4)
    return program, [doubles(1000, 2, 1), np.eye(4), np.eye(2), *model], True


@workload
def leapfrog() -> Workload:
    """500 Hamiltonian steps on a logistic regression, with a gradient inside the loop."""

    def program(m: Any, features: Any, signs: Any, *state: Any) -> list[Any]:
        def potential(q: Any) -> Any:
            return m.sum(m.softplus(-signs * (features @ q))) + m.sum(q * q) / 2

        def kick_and_drift(_: Any, q: Any, p: Any) -> Any:
            p = p - 0.01 * m.with_gradient(potential, q)[1]
            return q + 0.01 * p, p

        return list(m.repeat(500, kick_and_drift, state))

    return (
        program,
        [doubles(100, 8), np.sign(doubles(100, 1)), doubles(8, 1, scale=0.1), doubles(8, 1)],
        True,
    )


@workload
def decode() -> Workload:
    """Greedy decoding of 100 tokens from a gated cell of 128 units and 1,000 words."""

    def program(m: Any, words: Any, feed: Any, recur: Any, score: Any, token: Any) -> list[Any]:
        def emit(_: Any, token: Any, state: Any) -> Any:
            gate, candidate = m.split(m.take(words, token) @ feed + state @ recur, 2, 1)
            state = state + m.sigmoid(gate) * (m.tanh(candidate) - state)
            return m.best(state @ score), state

        return list(m.repeat(100, emit, (token, 0 * words[:1])))

    weights = noise(1000, 128), noise(128, 256, scale=0.05), noise(128, 256, scale=0.05)
    return program, [*weights, noise(128, 1000), np.ones(1, np.int32)], True


@workload
def lstm_grad() -> Workload:
    """The gradient through 100 steps of an LSTM: a batch of 32, and 128 units."""

    def program(m: Any, inputs: Any, blank: Any, *weights: Any) -> list[Any]:
        def loss(kernel: Any, bias: Any) -> Any:
            def cell(t: Any, hidden: Any, memory: Any, cost: Any) -> Any:
                write, keep, show, fresh = m.split(
                    m.concat([inputs[t], hidden], 1) @ kernel + bias, 4, 1
                )
                memory = m.sigmoid(keep) * memory + m.sigmoid(write) * m.tanh(fresh)
                hidden = m.sigmoid(show) * m.tanh(memory)
                return hidden, memory, cost + m.mean(hidden * hidden)

            return m.repeat(100, cell, (blank, blank, m.sum(blank)))[2]

        return list(m.with_gradient(loss, *weights))

    weights = noise(192, 512, scale=0.08), noise(512, scale=0.1)
    return program, [noise(100, 32, 64), np.zeros((32, 128), np.float32), *weights], True


@workload
def chain() -> Workload:
    """600 ops on 4 x 4 matrices, with no loop in the graph."""

    def program(m: Any, start: Any, weights: Any) -> list[Any]:
        state = start
        for _ in range(200):
            state = start + m.tanh(state @ weights)
        return [state]

    return program, [noise(4, 4), noise(4, 4, scale=0.3)], True


@workload
def call() -> Workload:
    """The way into a compiled function and out again."""
    return lambda m, x: [x + 1], [noise(4)], True


@workload
def eager() -> Workload:
    """1,000 eager ops on 16 numbers."""

    def program(m: Any, x: Any, gain: Any) -> list[Any]:
        for _ in range(250):
            x = m.tanh(gain * x + gain) - gain
        return [x]

    return program, [noise(16), noise(16, scale=0.5)], False


@workload
def mlp_grad() -> Workload:
    """The gradient of a 784-256-10 classifier on a batch of 64."""
    return _classifier(64, 784, 256)


@workload
def wide_grad() -> Workload:
    """The same, large enough to keep a GPU busy: 4096-4096-10, on a batch of 4,096."""
    return _classifier(4096, 4096, 4096)


def _classifier(batch: int, features: int, units: int) -> Workload:
    def program(m: Any, images: Any, labels: Any, *weights: Any) -> list[Any]:
        def loss(first: Any, first_bias: Any, last: Any, last_bias: Any) -> Any:
            return m.cross_entropy(m.relu(images @ first + first_bias) @ last + last_bias, labels)

        return list(m.with_gradient(loss, *weights))

    weights = (
        noise(features, units, scale=0.04),
        noise(units),
        noise(units, 10, scale=0.06),
        noise(10),
    )
    images = noise(batch, features)
    return program, [images, _random.integers(10, size=batch, dtype=np.int32), *weights], True


@workload
def cnn_grad() -> Workload:
    """The gradient of two convolutions with pooling, on 32 images of 28 x 28."""

    def program(m: Any, images: Any, labels: Any, *weights: Any) -> list[Any]:
        def loss(first: Any, second: Any, last: Any) -> Any:
            features = m.halve(
                m.relu(m.convolve(m.halve(m.relu(m.convolve(images, first))), second))
            )
            return m.cross_entropy(m.reshape(features, (32, -1)) @ last, labels)

        return list(m.with_gradient(loss, *weights))

    filters = noise(3, 3, 1, 16, scale=0.3), noise(3, 3, 16, 32, scale=0.08)
    labels = _random.integers(10, size=32, dtype=np.int32)
    return program, [noise(32, 28, 28, 1), labels, *filters, noise(1568, 10, scale=0.02)], True


@workload
def gelu_norm() -> Workload:
    """A bias, GELU and layer norm in plain ops, on 2048 x 1024."""

    def program(m: Any, x: Any, bias: Any) -> list[Any]:
        x = x + bias
        x = x / 2 * (1 + m.tanh(0.79788456 * (x + 0.044715 * x * x * x)))
        x = x - m.mean(x, 1, keepdims=True)
        return [x * m.rsqrt(m.mean(x * x, 1, keepdims=True) + 1e-5)]

    return program, [noise(2048, 1024), noise(1024)], True


@workload
def attention() -> Workload:
    """Self-attention with 4 heads, on 4 sequences of 128 x 256."""

    def program(m: Any, x: Any, project: Any, merge: Any) -> list[Any]:
        heads = m.transpose(m.reshape(x @ project, (4, 128, 3, 4, 64)), (2, 0, 3, 1, 4))
        weights = m.softmax(heads[0] @ m.transpose(heads[1], (0, 1, 3, 2)) / 8)
        return [x + m.reshape(m.transpose(weights @ heads[2], (0, 2, 1, 3)), (4, 128, 256)) @ merge]

    return (
        program,
        [noise(4, 128, 256), noise(256, 768, scale=0.06), noise(256, 256, scale=0.06)],
        True,
    )


@workload
def conv_bn() -> Workload:
    """Four 3 x 3 convolutions with batch norm and ReLU, of constant weights, on 56 x 56 x 64."""
    layers = [
        (noise(3, 3, 64, 64, scale=0.04), 1 + noise(64, scale=0.1), noise(64)) for _ in range(4)
    ]

    def program(m: Any, x: Any) -> list[Any]:
        for filters, scale, shift in layers:
            x = m.relu(m.convolve(x, m.array(filters)) * m.array(scale) + m.array(shift))
        return [x]

    return program, [noise(1, 56, 56, 64)], True


ON_A_CPU = [name for name in WORKLOADS if name != "wide_grad"]
ON_A_GPU = [name for name in WORKLOADS if name not in ("collatz", "chain", "call", "eager")]
