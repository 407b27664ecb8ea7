"""A loop that depends on a tensor, as a While node.

The loop variables are found by trial. The body is traced, and whenever it changes something that
the loop does not carry yet, or carries in too narrow a form, that trace is dropped for another.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend.autograph import numbers
from weirflow.frontend.autograph.api import context
from weirflow.frontend.autograph.blocks import Tracer
from weirflow.frontend.autograph.forms import Form, Lengthening, Same
from weirflow.frontend.autograph.snapshots import Place, cells_of
from weirflow.frontend.autograph.values import NOTHING, growing_in, refuse
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.static_values import constant_value
from weirflow.frontend.while_loop import add_while
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.shapes import are_compatible, as_dims, format_dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

# Up to this many passes, a loop that appends to a list is unrolled, which keeps the list a list.
_MOST_UNROLLED = 256


class _TraceAgain(Exception):
    pass


class ShouldUnroll(Exception):
    """The loop is better run in Python. Nothing has been changed."""


class Loop:
    """Runs `step(index)` at most `count` times, while `going` and then its result are true.

    Either of those may be None for no limit. `roots` are the closures that `step` calls, which
    bind the names `bound`; those in `dead` are not read by a later pass or after the loop.
    """

    def __init__(
        self,
        step: Callable[[Tensor], Any],
        going: Any,
        count: Any,
        roots: Sequence[Any],
        bound: Sequence[str],
        dead: Sequence[str],
    ) -> None:
        self._step, self._going, self._count = step, going, count
        self._tracer = Tracer("loop", roots)
        self._dead = cells_of(roots, dead)
        self._bound = sorted(cells_of(roots, bound) - self._dead, key=lambda cell: cell.label)
        self._options: dict[str, Any] = {}
        self._starts: dict[Place, Any] = {}
        self._forms: dict[Place, Form] = {}
        self._carry(lambda value: isinstance(value, Tensor))

    def _carry(self, is_wanted: Callable[[Any], bool]) -> bool:
        """Carry, ahead of any change, the names whose values are wanted. Say if there were any."""
        cells = [x for x in self._bound if x not in self._forms and is_wanted(x.get())]
        for cell in cells:
            self._starts[cell] = cell.get()
            self._forms[cell] = self._tracer.widener.opened(cell.get())
        return bool(cells)

    def add_to_graph(self) -> None:
        failure = context.failure
        while True:
            try:
                return self._attempt()
            except _TraceAgain:
                pass
            except (ArithmeticError, LookupError):
                # With a counter's first value, a branch that is only taken later may well fail.
                if not self._carry(lambda value: type(value) in (bool, int, float)):
                    raise
                context.failure = failure

    def _attempt(self) -> None:
        encoded = {place: form.encode(self._starts[place]) for place, form in self._forms.items()}
        initial = [tensor for tensors in encoded.values() for tensor in tensors]
        labels = [place.label for place, tensors in encoded.items() for _ in tensors]
        if self._going is not None:
            initial.append(numbers.to_bool(self._going))
            labels.append("the condition")
        limits = [self._count, self._maximum_iterations()]
        limits = [_as_index(limit) for limit in limits if limit is not None]

        def condition(index: Tensor, *tensors: Tensor) -> Tensor:
            tests = [index < limit for limit in limits]
            tests += [] if self._going is None else [tensors[-1]]
            while len(tests) > 1:
                tests.append(ops.LogicalAnd(tests.pop(), tests.pop()))
            return tests[0]

        width = self._options.get("parallel_iterations") or 10
        final, _ = add_while(
            condition,
            self._body,
            initial,
            labels=labels,
            parallel_iterations=width,
            swap_memory=bool(self._options.get("swap_memory")),
        )
        self._set_places(final)

    def _maximum_iterations(self) -> Any:
        limit = self._options.get("maximum_iterations")
        if isinstance(limit, SymbolicTensor) and not self._tracer.graph.can_see(limit.graph):
            limit = constant_value(limit)
            if limit is None:
                raise ValueError("maximum_iterations must be computed before the loop.")
        return limit

    def _set_places(self, tensors: Sequence[Tensor]) -> None:
        remaining = iter(tensors)
        for place, form in self._forms.items():
            place.set(form.decode(remaining, place.label))

    def _body(self, index: Tensor, *tensors: Tensor) -> list[Tensor]:
        options: dict[str, Any] = {}

        def one_pass() -> Any:
            self._set_places(tensors)
            outer, context.loop_options = context.loop_options, options
            try:
                return self._step(index)
            finally:
                context.loop_options = outer

        variables = self._tracer.graph.root.created_variables
        draws, count = context.random_draws, len(variables)
        going, changes, error = self._tracer.trace(one_pass)
        if len(variables) > count:
            context.random_draws = draws  # They were for initial values.
        elif context.random_draws > draws:
            refuse(
                "this tensor loop draws from Python's or NumPy's random numbers, which would be "
                "the same in every pass.\nUse wf.random."
            )
        if error is not None:
            return list(tensors)
        has_widened = self._widen(changes)
        if has_widened or (options and not self._options):
            self._options = options
            raise _TraceAgain
        results = [
            tensor
            for place, form in self._forms.items()
            for tensor in form.encode(changes.get(place, self._starts[place]))
        ]
        for variable, shape in options.get("shape_invariants") or ():
            for number in (n for n, tensor in enumerate(tensors) if tensor is variable):
                _keep_shape(variable, shape)
                results[number] = _keep_shape(results[number], shape)
        return results if self._going is None else [*results, numbers.to_bool(going)]

    def _widen(self, changes: dict[Place, Any]) -> bool:
        """Make the forms cover what a pass has left, and say whether any had to change."""
        has_widened = False
        for place, value in changes.items():
            if place in self._dead or value is NOTHING:
                continue
            start = self._starts.setdefault(place, place.get())
            before = self._forms.get(place) or Same(start)
            form = self._tracer.widen(before, place, value)
            if form is before:
                continue
            is_short = type(self._count) is int and self._count <= _MOST_UNROLLED
            if is_short and isinstance(form, Lengthening) and growing_in(value) is None:
                raise ShouldUnroll
            self._forms[place], has_widened = form, True
        return has_widened


def _as_index(limit: Any) -> Tensor:
    if numbers.wide_dtype(limit) is not None:
        return numbers.to_tensor(limit, dtypes.int64)
    return numbers.cast(convert_to_tensor(limit), dtypes.int64)


def _keep_shape(tensor: Tensor, shape: Any) -> Tensor:
    dims = as_dims(getattr(shape, "shape", shape))
    if not are_compatible(tensor.dims, dims):
        raise ValueError(
            f"A loop variable has the shape {format_dims(tensor.dims)}, "
            f"but its shape invariant is {format_dims(dims)}."
        )
    return tensor if tensor.shape.is_subtype_of(dims) else ops.EnsureShape(tensor, shape=dims)
