"""The optimisers of `compat.v1.train`. Their rules differ a little from Keras's."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import weirflow as wf
from weirflow.frontend import nest
from weirflow.frontend.module import Module
from weirflow.frontend.v1.collections import GraphKeys, get_collection_ref, trainable_variables
from weirflow.frontend.variables import Variable, variable_of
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

Values = dict[str, Tensor]


class Optimizer(Module):
    """Builds the nodes that update variables. A hyperparameter may be a tensor or a function.

    A subclass gives its slots' first values, and an element-wise rule in `_step`.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = 0, 1, 2
    _builds_itself = True  # Tells AutoGraph to leave alone the state that a first use makes.

    def __init__(self, use_locking: bool, name: str) -> None:
        self._name = name
        self._first_values: dict[str, float] = {}
        self._places: dict[Reference, int] = {}  # Of each variable's entry in `_slots`.
        self._slots: list[dict[str, Variable]] = []

    def get_name(self) -> str:
        """The name that it was given."""
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        """`compute_gradients` and then `apply_gradients`."""
        pairs = self.compute_gradients(loss, var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step, name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """(gradient, variable) pairs. When ops run eagerly, `loss` is a function of nothing."""
        variables = None if var_list is None else nest.flatten(var_list)
        if callable(loss):
            with wf.GradientTape() as tape:
                tape.watch(variables or [])
                value = loss()
            variables = list(tape.watched_variables()) if variables is None else variables
            return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))
        if wf.executing_eagerly():
            raise RuntimeError("When ops run eagerly, `loss` must be a function that computes it.")
        variables = trainable_variables() if variables is None else variables
        if not variables:
            raise ValueError("No variables to optimize. Make some trainable, or pass var_list.")
        return list(zip(wf.gradients(loss, variables, grad_loss), variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Any:
        """A node that takes one step, and then adds one to `global_step`."""
        pairs = usable_pairs(grads_and_vars)
        with making_state:
            self._build([variable for _, variable in pairs])
        with wf.name_scope("update"):
            # No variable may change while a gradient could still read it.
            with wf.control_dependencies([gradient for gradient, _ in pairs]):
                updates = [x for pair in pairs for x in self._apply(*pair)]
            with wf.control_dependencies(_nodes(updates)):
                updates += self._finish()
                if global_step is not None:
                    updates.append(global_step.assign_add(1))
        train = wf.group(_nodes(updates), name=name or self._name)
        if train is not None:
            get_collection_ref(GraphKeys.TRAIN_OP).append(train)
        return train

    def _build(self, variables: list[Variable]) -> None:
        for variable in variables:
            if self._first_values and not self._slots_of(variable):
                first_values = self._first_values.items()
                slots = {name: new_slot(variable, self._name, x) for name, x in first_values}
                self._slots.append(slots)
                self._places[_key(variable)] = len(self._slots) - 1

    def _slots_of(self, variable: Variable) -> dict[str, Variable]:
        place = self._places.get(_key(variable))
        return {} if place is None else self._slots[place]

    def _apply(self, gradient: Any, variable: Variable) -> list[Variable]:
        """Update a variable and its slots; given IndexedSlices, only those rows of them."""
        slots: dict[str, Any] = self._slots_of(variable)
        number = functools.partial(as_dtype_of, variable)
        if not isinstance(gradient, IndexedSlices):
            values = {name: slot.read_value() for name, slot in slots.items()}
            descent = self._step(gradient, values, number)
            updates = [slots[name].assign(value) for name, value in values.items()]
            updated = variable.assign_sub(descent)
        else:
            rows = without_repeats(gradient) if slots else gradient
            values = {name: wf.gather(slot, rows.indices) for name, slot in slots.items()}
            at_rows = functools.partial(IndexedSlices, indices=rows.indices)
            descent = self._step(rows.values, values, number)
            updates = [slots[name].scatter_update(at_rows(x)) for name, x in values.items()]
            updated = variable.scatter_sub(at_rows(descent))  # type: ignore[attr-defined]
        if variable.constraint is not None:
            updated = updated.assign(variable.constraint(updated))
        return [*updates, updated]

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        """What to subtract from the variable. It puts new values in `slots`.

        `number` turns a hyperparameter into a tensor of the variable's dtype.
        """
        raise NotImplementedError

    def _finish(self) -> list[Variable]:
        """Update the state that belongs to no one variable."""
        return []

    def get_slot_names(self) -> list[str]:
        """The names of the slots that it has made, for `get_slot`."""
        return sorted(self._first_values) if self._slots else []

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The state of that name that is kept for the variable."""
        return self._slots_of(var).get(name)

    def variables(self) -> list[Variable]:  # type: ignore[override]
        """The optimiser's own variables, by name."""
        own = nest.flatten([self._slots, vars(self).get("_powers", [])])
        return sorted(own, key=lambda variable: variable.name)


def _key(variable: Variable) -> Reference:
    """The same for a variable and for what its updates return."""
    original = variable_of(variable.handle)
    return (variable if original is None else original).ref()


def _nodes(updates: list[Variable]) -> list[Any]:
    """The assignments to wait for. Outside a session's graph, effects keep their order."""
    return [x.op for x in updates if x._after]


class GradientDescentOptimizer(Optimizer):
    """Plain gradient descent."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        return gradient * number(self._learning_rate)


class MomentumOptimizer(Optimizer):
    """Gradient descent along a decaying sum of the gradients."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum, self._nesterov = learning_rate, momentum, use_nesterov
        self._first_values = {"momentum": 0.0}

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        momentum = number(self._momentum)
        total = slots["momentum"] = slots["momentum"] * momentum + gradient
        direction = gradient + total * momentum if self._nesterov else total
        return direction * number(self._learning_rate)


class AdagradOptimizer(Optimizer):
    """Gradient descent, scaled by the root of the sum of all squared gradients."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError("initial_accumulator_value must be positive.")
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._first_values = {"accumulator": initial_accumulator_value}

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        total = slots["accumulator"] = slots["accumulator"] + wf.square(gradient)
        return gradient * number(self._learning_rate) / wf.sqrt(total)


class AdadeltaOptimizer(Optimizer):
    """Zeiler's Adadelta."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._rho, self._epsilon = learning_rate, rho, epsilon
        self._first_values = {"accum": 0.0, "accum_update": 0.0}

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        rho, epsilon = number(self._rho), number(self._epsilon)
        slots["accum"] = slots["accum"] * rho + wf.square(gradient) * (1 - rho)
        update = gradient * wf.sqrt((slots["accum_update"] + epsilon) / (slots["accum"] + epsilon))
        slots["accum_update"] = slots["accum_update"] * rho + wf.square(update) * (1 - rho)
        return update * number(self._learning_rate)


class RMSPropOptimizer(Optimizer):
    """Gradient descent, scaled by the gradient's recent root mean square or, if `centered`, by
    its standard deviation."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay = learning_rate, decay
        self._momentum, self._epsilon = momentum, epsilon
        self._first_values = {"rms": 1.0, **({"mg": 0.0} if centered else {}), "momentum": 0.0}

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        share = 1 - number(self._decay)
        spread = slots["rms"] = slots["rms"] + (wf.square(gradient) - slots["rms"]) * share
        if "mg" in slots:
            slots["mg"] += (gradient - slots["mg"]) * share
            spread -= wf.square(slots["mg"])
        descent = gradient * number(self._learning_rate) / wf.sqrt(spread + number(self._epsilon))
        slots["momentum"] = slots["momentum"] * number(self._momentum) + descent
        return slots["momentum"]


class AdamOptimizer(Optimizer):
    """Kingma and Ba's Adam. Every row moves at every step, even those that had no gradient."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._betas, self._epsilon = learning_rate, (beta1, beta2), epsilon
        self._first_values = {"m": 0.0, "v": 0.0}
        self._powers: list[Variable] = []

    def _build(self, variables: list[Variable]) -> None:
        if not self._powers:
            self._powers = [
                new_state(beta() if callable(beta) else beta, wf.float32, f"beta{number}_power")
                for number, beta in enumerate(self._betas, 1)
            ]
        super()._build(variables)

    def _apply(self, gradient: Any, variable: Variable) -> list[Variable]:
        return super()._apply(dense(gradient), variable)

    def _step(self, gradient: Tensor, slots: Values, number: Any) -> Tensor:
        beta1, beta2, power1, power2 = map(number, (*self._betas, *self._powers))
        alpha = number(self._learning_rate) * wf.sqrt(1 - power2) / (1 - power1)
        slots["m"] += (gradient - slots["m"]) * (1 - beta1)
        slots["v"] += (wf.square(gradient) - slots["v"]) * (1 - beta2)
        return slots["m"] * alpha / (wf.sqrt(slots["v"]) + number(self._epsilon))

    def _finish(self) -> list[Variable]:
        pairs = zip(self._powers, self._betas, strict=True)
        return [power.assign(power * as_dtype_of(power, beta)) for power, beta in pairs]
