"""`train.ExponentialMovingAverage`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import weirflow as wf
from weirflow.frontend.module import Module
from weirflow.frontend.v1 import collections
from weirflow.frontend.variables import Variable
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Reference
from weirflow.training.slots import as_dtype_of, making_state, new_slot


class ExponentialMovingAverage(Module):
    """Keeps a decaying average of variables, or of a graph's tensors.

    Given `num_updates`, the decay is at most (1 + num_updates) / (10 + num_updates).
    """

    _builds_itself = True  # Tells AutoGraph to leave alone the state that a first use makes.

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        if zero_debias:
            raise NotImplementedError("zero_debias is not supported.")
        self._decay, self._num_updates, self._name = decay, num_updates, name
        self._places: dict[Reference, int] = {}
        self._averages: list[Variable] = []

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        """Move each average towards its value. One starts as its variable does, or as zeros."""
        updates = []
        for value in collections.trainable_variables() if var_list is None else var_list:
            with making_state:
                if (average := self.average(value)) is None:
                    average = self._start(value)
            decay = as_dtype_of(average, self._decay)
            if self._num_updates is not None:
                count = as_dtype_of(average, self._num_updates)
                decay = wf.minimum(decay, (1 + count) / (10 + count))
            updates.append(average.assign_sub((average - value) * (1 - decay), read_value=False))
        return wf.group(updates, name=self._name)

    def _start(self, value: Any) -> Variable:
        if not value.dtype.is_floating:
            raise TypeError(f"Only floats can be averaged, not {value!r}.")
        if isinstance(value, Variable):
            average = new_slot(value, self._name, None)
            if value.initializer is not None:
                collections.add_to_collection(collections.GraphKeys.MOVING_AVERAGE_VARIABLES, value)
        elif wf.executing_eagerly() or not is_known(value.dims):
            raise TypeError(f"Expected a variable or a graph's tensor of known shape: {value!r}.")
        else:
            with wf.init_scope(), wf.name_scope(None):
                zeros = wf.zeros(value.shape, value.dtype)
                average = Variable(zeros, trainable=False, name=self.average_name(value))
        self._averages.append(average)
        self._places[value.ref()] = len(self._averages) - 1
        return average

    def average(self, var: Any) -> Variable | None:
        """The variable that holds the average of this one."""
        place = self._places.get(var.ref())
        return None if place is None else self._averages[place]

    def average_name(self, var: Any) -> str:
        """The name under which a Saver saves that average."""
        return f"{var.name.rpartition(':')[0]}/{self._name}"

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Variable] | None = None
    ) -> dict[str, Variable]:
        """A Saver's `var_list` that restores each averaged variable from its average."""
        if moving_avg_variables is None:
            moving_avg_variables = [
                *collections.trainable_variables(),
                *collections.moving_average_variables(),
            ]
        averaged = {self.average_name(variable): variable for variable in moving_avg_variables}
        taken = {id(variable) for variable in averaged.values()}
        others = [x for x in collections.global_variables() if id(x) not in taken]
        return {x.name.removesuffix(":0"): x for x in others} | averaged
