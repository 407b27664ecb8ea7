"""What a tensor branch or loop can leave where Python would have left an ordinary value."""

from __future__ import annotations

from typing import Any, NoReturn

from weirflow.frontend.autograph.api import context
from weirflow.frontend.conversion import constant
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops


class AutoGraphError(TypeError, ValueError):
    """No graph does what this Python code would do."""


def refuse(message: str) -> NoReturn:
    """End the trace, even if the user's code has a handler for the error."""
    error = context.failure = AutoGraphError(f"AutoGraph{at(user_line())}: {message}")
    raise error


def check(condition: Any, message: str) -> None:
    """Fail at run time unless the condition holds."""
    ops.Assert(condition, [constant(message)])


class _Marker:
    def __init__(self, description: str) -> None:
        self._description = description

    def __repr__(self) -> str:
        return self._description


UNDEFINED = _Marker("no value")  # Of a name, attribute or key that is not set.
NOTHING = _Marker("nothing")  # In place of a value that no path will read.


class StandIn:
    """A value that only converted code understands. Any other use of it is an error."""

    problem: str

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(self.problem)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def __repr__(self) -> str:
        return f"<{self.problem.partition(chr(10))[0]}>"

    __hash__ = object.__hash__
    __bool__ = __len__ = __iter__ = __getitem__ = __call__ = __index__ = __float__ = _refuse
    __array__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmatmul__ = _refuse


class Unusable(StandIn):
    """What a name holds when its values on different paths fit in no one tensor."""

    def __init__(self, problem: str) -> None:
        self.problem = problem


class Partial(StandIn):
    """`value` where the tensor `present` is true, and elsewhere `missing`: None or UNDEFINED."""

    def __init__(self, value: Any, present: Tensor, missing: Any, label: str) -> None:
        self.value = value
        self.present = present
        self.missing = missing
        self.label = label
        self.problem = (
            f"{label} has a value on only some paths through a tensor `if` or loop.\n"
            "Give it one, of the same dtype, beforehand."
        )


class Growing(StandIn):
    """Inside a Python list, a run of items whose number is known only at run time."""

    def __init__(self, array: Any, label: str) -> None:
        self.array = array
        self.problem = (
            f"the length of a list, {label}, depends on a tensor.\nSuch a list can be appended "
            "to, indexed, looped over and given to len, sum, wf.stack, wf.concat and wf.add_n. "
            "For anything else, stack it first."
        )
        context.has_growing_lists = True


def growing_in(value: Any) -> Growing | None:
    """The first run in a list whose length depends on a tensor. None for any other value."""
    if context.has_growing_lists and isinstance(value, list | tuple):
        return next((item for item in value if type(item) is Growing), None)
    return None


def fixed(value: Any) -> Any:
    """The value, unless it is a list whose length depends on a tensor."""
    if (run := growing_in(value)) is not None:
        refuse(run.problem)
    return value


def load(value: Any) -> Any:
    """The value of a name, checked at run time if only some paths set it."""
    if not issubclass(type(value), StandIn):
        return value
    if type(value) is not Partial:
        refuse(value.problem)
    state = "is None" if value.missing is None else "has not been set"
    check(value.present, f"{value.label} is used{at(user_line())}, but on this path it {state}.")
    return load(value.value)
