"""Checks of derivatives against finite differences, along random directions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import weirflow as wf
from weirflow.checking.report import Skip
from weirflow.checking.tracing import Function, known, run_traced, sizes_unknown
from weirflow.checking.trial import Trial, array_of, is_inexact, require, tensors_like
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import blocks_gradient

# The step, the relative error allowed and the rounding error, by the bytes in a real number.
_PRECISION = {8: (1e-6, 1e-5, 1e-14), 4: (2e-3, 2e-2, 1e-6)}


class _Problem:
    """The op as a function from its inexact inputs `xs` to its inexact outputs `ys`."""

    def __init__(self, trial: Trial) -> None:
        trial.need_repeatable()
        self.trial = trial
        self.positions = [i for i, x in enumerate(trial.inputs) if is_inexact(x)]
        self.xs = [trial.inputs[i] for i in self.positions]
        self.ys = [y for y in trial.outputs if is_inexact(y)]
        if not (self.xs and self.ys):
            raise Skip("there is no floating-point path through the op")
        if trial.op._rules.get("gradient") is blocks_gradient:
            raise Skip("the op says no_gradient()")
        if not trial.sample.gradient:
            raise Skip("the samples say gradient=False")
        if not all(np.isfinite(_wide(y)).all() for y in self.ys):
            raise Skip("the results are not finite")
        size = min(x.dtype.real_dtype.size for x in [*self.xs, *self.ys])
        if size not in _PRECISION:
            raise Skip("16-bit floats are too coarse for finite differences")
        self.step, self.tolerance, self.rounding = _PRECISION[size]
        self.random = np.random.default_rng(trial.number)
        self.weights = self.noise(self.ys)

    def noise(self, models: Sequence[Tensor]) -> list[Tensor]:
        parts = [self.random.uniform(-1, 1, (2, *x.shape)) for x in models]
        pairs = zip(parts, models, strict=True)
        return tensors_like(
            [a + 1j * b if x.dtype.is_complex else a for (a, b), x in pairs], models
        )

    def forward(self, xs: Sequence[Tensor]) -> list[Tensor]:
        outputs = self.trial.run(self.trial.replacing(self.positions, xs))
        return [y for y in outputs if is_inexact(y)]

    def backward(self, xs_and_weights: Sequence[Tensor]) -> list[Tensor]:
        count = len(self.xs)
        return _gradients(self.forward, xs_and_weights[:count], xs_and_weights[count:])

    def check_reverse(self, function: Function, xs: list[Tensor], names: list[str]) -> None:
        weights = self.noise(function(xs))
        gradients = _gradients(function, xs, weights)
        for index, (x, gradient) in enumerate(zip(xs, gradients, strict=True)):
            what = f"the gradient for {names[index]}"
            _require_same_kind(gradient, x, what)
            (direction,) = self.noise([x])
            terms = _products([gradient], [direction])
            self.check_slope(function, xs, {index: direction}, weights, terms, what)

    def check_slope(
        self,
        function: Function,
        xs: list[Tensor],
        directions: dict[int, Tensor],
        weights: list[Tensor],
        terms: np.ndarray,
        what: str,
    ) -> None:
        """`terms` must add up to the slope of the weighted outputs along `directions`."""

        def shifted(step: float) -> np.ndarray:
            moved = list(xs)
            for i, direction in directions.items():
                (moved[i],) = tensors_like([_wide(xs[i]) + step * _wide(direction)], [xs[i]])
            return _products(function(moved), weights)

        ahead, behind = shifted(self.step), shifted(-self.step)
        measured = (ahead - behind).sum() / (2 * self.step)
        allowed = self.tolerance * (np.abs(terms).sum() + 1e-2)
        allowed += self.rounding * np.abs(ahead).sum() / self.step
        require(
            abs(terms.sum() - measured) <= allowed * self.trial.sample.tolerance,
            f"{what} gives the slope {terms.sum():.8g}, but finite differences give {measured:.8g}",
        )

    @property
    def names(self) -> list[str]:
        return [f"input {i}" for i in self.positions]


def _wide(x: Tensor) -> np.ndarray:
    return array_of(x).astype(np.complex128 if x.dtype.is_complex else np.float64)


def _products(a: Sequence[Tensor], b: Sequence[Tensor]) -> np.ndarray:
    """The terms of the real inner product, in which a complex number is a pair of reals."""
    pairs = zip(a, b, strict=True)
    return np.concatenate([(_wide(x).conj() * _wide(y)).real.ravel() for x, y in pairs])


def _require_same_kind(found: Tensor, model: Tensor, what: str) -> None:
    require(
        found.dtype is model.dtype and found.dims == model.dims,
        f"{what} is {found.dtype.name} {found.shape}, not {model.dtype.name} {model.shape}",
    )


def _gradients(function: Function, xs: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    with wf.GradientTape() as tape:
        tape.watch(list(xs))
        ys = function(xs)
    found = tape.gradient(ys, list(xs), output_gradients=list(weights))
    pairs = zip(found, xs, strict=True)
    return [wf.zeros_like(x) if dx is None else wf.convert_to_tensor(dx) for dx, x in pairs]


def check_gradient(trial: Trial) -> None:
    """The gradient agrees with finite differences."""
    problem = _Problem(trial)
    problem.check_reverse(problem.forward, problem.xs, problem.names)


def check_second_gradient(trial: Trial) -> None:
    """The gradient of the gradient agrees with finite differences."""
    problem = _Problem(trial)
    names = problem.names + [f"output gradient {i}" for i in range(len(problem.ys))]
    problem.check_reverse(problem.backward, problem.xs + problem.weights, names)


def check_forward_mode(trial: Trial) -> None:
    """Tangents agree with finite differences."""
    problem = _Problem(trial)
    directions = problem.noise(problem.xs)
    with wf.autodiff.ForwardAccumulator(problem.xs, directions) as accumulator:
        ys = problem.forward(problem.xs)
    tangents = [accumulator.jvp(y, unconnected_gradients="zero") for y in ys]
    for index, (tangent, y) in enumerate(zip(tangents, ys, strict=True)):
        _require_same_kind(tangent, y, f"the tangent of output {index}")
    terms = _products(tangents, problem.weights)
    along = dict(enumerate(directions))
    problem.check_slope(problem.forward, problem.xs, along, problem.weights, terms, "forward mode")


def check_traced_gradient(trial: Trial) -> None:
    """The gradient works in a graph that knows no sizes."""
    problem = _Problem(trial)
    arguments = problem.xs + problem.weights
    traced = run_traced(problem.backward, arguments, sizes_unknown)
    trial.compare(traced, problem.backward(arguments), "the traced gradient against eager")


def check_loop_gradient(trial: Trial) -> None:
    """The gradient works inside a graph's loop."""
    problem = _Problem(trial)

    def step(count: Tensor, xs: list[Tensor], totals: list[Tensor]) -> tuple[object, ...]:
        pairs = zip(totals, problem.forward(xs), strict=True)
        # The product keeps the inputs from being loop invariants.
        return count + 1, [x * 1 for x in xs], [total + y for total, y in pairs]

    def twice(xs: Sequence[Tensor]) -> list[Tensor]:
        start = (wf.constant(0), list(xs), [wf.zeros_like(y) for y in problem.ys])
        return wf.while_loop(lambda count, *_: count < 2, step, start)[2]

    traced = run_traced(lambda xs: _gradients(twice, xs, problem.weights), problem.xs, known)
    expected = [dx + dx for dx in problem.backward(problem.xs + problem.weights)]
    trial.compare(traced, expected, "the gradient in a loop against eager")
