"""Learning rates that depend on the global step.

In a graph each gives a tensor. When ops run eagerly it gives a function of nothing, which an
optimiser calls at each step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import weirflow as wf
from weirflow.ir.tensor import Tensor


def _schedule(rule: Callable[..., Tensor], name: str, rate: Any, step: Any, *numbers: Any) -> Any:
    """Calls `rule` with the rate, the step and the numbers, all in the rate's dtype."""
    if step is None:
        raise ValueError("A learning rate that decays needs global_step.")

    def now() -> Tensor:
        start = wf.convert_to_tensor(rate)
        start = start if start.dtype.is_floating else wf.cast(start, wf.float32)
        others = [wf.cast(number, start.dtype) for number in (step, *numbers)]
        return wf.identity(rule(start, *others), name=name)

    return now if wf.executing_eagerly() else now()


def _periods(step: Tensor, length: Tensor, staircase: bool) -> Tensor:
    return wf.floor(step / length) if staircase else step / length


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """learning_rate * decay_rate ** (global_step / decay_steps)."""

    def rule(rate: Tensor, step: Tensor, length: Tensor, decay: Tensor) -> Tensor:
        return rate * decay ** _periods(step, length, staircase)

    name = name or "ExponentialDecay"
    return _schedule(rule, name, learning_rate, global_step, decay_steps, decay_rate)


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """learning_rate * exp(-decay_rate * global_step / decay_steps)."""

    def rule(rate: Tensor, step: Tensor, length: Tensor, decay: Tensor) -> Tensor:
        return rate * wf.exp(-decay * _periods(step, length, staircase))

    name = name or "NaturalExpDecay"
    return _schedule(rule, name, learning_rate, global_step, decay_steps, decay_rate)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Any:
    """learning_rate / (1 + decay_rate * global_step / decay_steps)."""

    def rule(rate: Tensor, step: Tensor, length: Tensor, decay: Tensor) -> Tensor:
        return rate / (1 + decay * _periods(step, length, staircase))

    name = name or "InverseTimeDecay"
    return _schedule(rule, name, learning_rate, global_step, decay_steps, decay_rate)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Any:
    """Falls to `end_learning_rate` in `decay_steps`; with `cycle`, again in each such period."""

    def rule(rate: Tensor, step: Tensor, length: Tensor, end: Tensor, power: Tensor) -> Tensor:
        if cycle:
            length *= wf.maximum(wf.math.ceil(step / length), 1)
        return (rate - end) * (1 - wf.minimum(step, length) / length) ** power + end

    name = name or "PolynomialDecay"
    return _schedule(rule, name, learning_rate, global_step, decay_steps, end_learning_rate, power)


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Any:
    """Falls along half a cosine to `alpha` times the rate, in `decay_steps`."""

    def rule(rate: Tensor, step: Tensor, length: Tensor, floor: Tensor) -> Tensor:
        wave = 0.5 * (1 + wf.cos(math.pi * wf.minimum(step, length) / length))
        return rate * ((1 - floor) * wave + floor)

    return _schedule(rule, name or "CosineDecay", learning_rate, global_step, decay_steps, alpha)


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Any:
    """values[0] while x <= boundaries[0], then values[1] while x <= boundaries[1], and so on."""
    if len(values) != len(boundaries) + 1:
        raise ValueError("There must be one more value than there are boundaries.")

    def now() -> Tensor:
        step = wf.convert_to_tensor(x)
        passed = wf.math.count_nonzero(step > wf.cast(boundaries, step.dtype))
        return wf.gather(wf.stack(list(values)), passed, name=name or "PiecewiseConstant")

    return now if wf.executing_eagerly() else now()
