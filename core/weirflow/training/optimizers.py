"""`wf.optimizers`, with Keras's arguments and update rules."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import weirflow as wf
from weirflow.frontend.module import Module
from weirflow.frontend.variables import Variable
from weirflow.ir.tensor import Reference, Tensor
from weirflow.training.slots import (
    as_dtype_of,
    making_state,
    new_slot,
    new_state,
    usable_pairs,
    without_repeats,
)
from weirflow.transforms.cotangents import IndexedSlices, dense


class Optimizer(Module):
    """Updates variables from their gradients. Its own state is made when it is first used.

    `learning_rate` is a number, a variable, or a function of the step or of nothing.
    `weight_decay` shrinks each variable by that times the learning rate at each step.
    Gradients are clipped by at most one of `clipnorm` (each), `global_clipnorm` (all together)
    and `clipvalue`, after they are divided by `loss_scale_factor`.
    """

    _builds_itself = True  # Tells AutoGraph to leave alone the state that a first use makes.
    _slot_names: Sequence[str] = ()

    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if use_ema or gradient_accumulation_steps:
            raise NotImplementedError("use_ema and gradient_accumulation_steps are not supported.")
        if sum(x is not None for x in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Give only one of clipnorm, clipvalue and global_clipnorm.")
        self.weight_decay, self.loss_scale_factor = weight_decay, loss_scale_factor
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self.iterations = new_state(0, wf.int64, "iteration")
        self._learning_rate: Any = None
        self.learning_rate = learning_rate
        self.built = False
        self._trained: list[Reference] = []  # References, or they would count as its own.
        self._slots: list[dict[str, Variable]] = []

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step. Setting it to a number also reaches traced functions."""
        rate = self._learning_rate
        if not callable(rate):
            return rate
        return rate(self.iterations) if inspect.signature(rate).parameters else rate()

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if callable(rate) or isinstance(rate, Variable):
            self._learning_rate = rate
        elif isinstance(self._learning_rate, Variable):
            self._learning_rate.assign(rate)
        else:
            self._learning_rate = new_state(float(rate), wf.float32, "learning_rate")

    def build(self, variables: Iterable[Variable]) -> None:
        """Make the state for all the variables that it will update."""
        if self.built:
            return
        variables = list(variables)
        with making_state:
            if not self.built:
                names = self._slot_names
                self._slots = [{name: new_slot(x, name) for name in names} for x in variables]
                self._trained = [variable.ref() for variable in variables]
                self.built = True

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        """Take one step. Gradients that are None are skipped. Returns `iterations`."""
        given = list(grads_and_vars)
        if not given:
            return self.iterations
        pairs = usable_pairs(given)
        self.build(variable for _, variable in given)
        slots = self._slots_of([variable for _, variable in pairs])
        gradients = self._prepared([gradient for gradient, _ in pairs])
        rate, step = self.learning_rate, self.iterations + 1
        updates = []
        for gradient, (_, variable), own in zip(gradients, pairs, slots, strict=True):
            own_rate = as_dtype_of(variable, rate)
            if self.weight_decay is not None:
                variable = variable.assign_sub(variable * self.weight_decay * own_rate)
            updated = self._update(variable, gradient, own_rate, step, **own)
            if variable.constraint is not None:
                updated = updated.assign(variable.constraint(updated))
            updates.append(updated)
        # Only a session's graph needs the edges: elsewhere effects keep their order.
        with wf.control_dependencies([x for x in updates if x.initializer is not None]):
            return self.iterations.assign_add(1)

    def apply(
        self, grads: Iterable[Any], trainable_variables: Iterable[Variable] | None = None
    ) -> None:
        """Take one step. The variables are by default those that it was built with."""
        if trainable_variables is None:
            if not self.built:
                raise ValueError(
                    "Pass the variables too, or call optimizer.build(variables) first."
                )
            trainable_variables = [reference.deref() for reference in self._trained]
        grads, variables = list(grads), list(trainable_variables)
        if len(grads) != len(variables):
            raise ValueError(f"There are {len(grads)} gradients for {len(variables)} variables.")
        self.apply_gradients(zip(grads, variables, strict=True))

    def _slots_of(self, variables: list[Variable]) -> list[dict[str, Variable]]:
        if not self._slot_names:
            return [{} for _ in variables]
        handles = [id(reference.deref().handle) for reference in self._trained]
        slots = dict(zip(handles, self._slots, strict=True))
        if unknown := [x.name for x in variables if id(x.handle) not in slots]:
            raise ValueError(
                f"Unknown variables {unknown}: the optimiser was first used with others. Call "
                "optimizer.build with all of them first, or use one optimiser for each group."
            )
        return [slots[id(variable.handle)] for variable in variables]

    def _prepared(self, gradients: list[Any]) -> list[Any]:
        """The gradients, unscaled and clipped."""
        if self.loss_scale_factor:
            gradients = [wf.scalar_mul(1 / self.loss_scale_factor, x) for x in gradients]
        if not (self.clipnorm or self.global_clipnorm or self.clipvalue):
            return gradients
        gradients = [without_repeats(x) if isinstance(x, IndexedSlices) else x for x in gradients]
        if self.clipnorm:
            return [wf.clip_by_norm(x, self.clipnorm) for x in gradients]
        if self.clipvalue:
            return [wf.clip_by_value(x, -self.clipvalue, self.clipvalue) for x in gradients]
        return list(wf.clip_by_global_norm(gradients, self.global_clipnorm)[0])

    def _update(
        self, variable: Variable, gradient: Any, rate: Tensor, step: Tensor, **slots: Variable
    ) -> Variable:
        """Update one variable and its slots; return it as it is after all of that."""
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent, with momentum or without. See `Optimizer` for the other arguments."""

    def __init__(
        self,
        learning_rate: Any = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if not 0 <= momentum <= 1:
            raise ValueError(f"`momentum` must be between 0 and 1, not {momentum}.")
        super().__init__(learning_rate, *args, **kwargs)
        self.momentum, self.nesterov = momentum, nesterov
        self._slot_names = ("momentum",) if momentum else ()

    def _update(
        self, variable: Variable, gradient: Any, rate: Tensor, step: Tensor, **slots: Variable
    ) -> Variable:
        if not slots and isinstance(gradient, IndexedSlices):
            rows = IndexedSlices(gradient.values * rate, gradient.indices)
            return variable.scatter_sub(rows)  # type: ignore[attr-defined]
        descent = dense(gradient) * rate
        if not slots:
            return variable.assign_sub(descent)
        velocity = slots["momentum"].assign(slots["momentum"] * self.momentum - descent)
        return variable.assign_add(
            velocity * self.momentum - descent if self.nesterov else velocity
        )


class Adam(Optimizer):
    """Kingma and Ba's Adam. See `Optimizer` for the other arguments."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, *args, **kwargs)
        self.beta_1, self.beta_2, self.epsilon, self.amsgrad = beta_1, beta_2, epsilon, amsgrad
        self._slot_names = ("momentum", "velocity", *["velocity_hat"] * amsgrad)

    def _update(
        self, variable: Variable, gradient: Any, rate: Tensor, step: Tensor, **slots: Variable
    ) -> Variable:
        gradient, step = dense(gradient), wf.cast(step, variable.dtype)
        beta_1, beta_2 = as_dtype_of(variable, self.beta_1), as_dtype_of(variable, self.beta_2)
        alpha = rate * wf.sqrt(1 - beta_2**step) / (1 - beta_1**step)
        m, v = slots["momentum"], slots["velocity"]
        m = m.assign_add((gradient - m) * (1 - self.beta_1))
        v = v.assign_add((wf.square(gradient) - v) * (1 - self.beta_2))
        if self.amsgrad:
            v = slots["velocity_hat"].assign(wf.maximum(slots["velocity_hat"], v))
        return variable.assign_sub(m * alpha / (wf.sqrt(v) + self.epsilon))
