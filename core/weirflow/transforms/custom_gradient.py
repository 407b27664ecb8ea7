"""`custom_gradient`: a function whose gradient its author gives."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.apply import apply
from weirflow.frontend.conversion import convert_to_tensor, is_tensor
from weirflow.frontend.replay import Replay
from weirflow.frontend.scopes import executing_eagerly, working_in
from weirflow.frontend.tracing import function_graph
from weirflow.frontend.variables import Variable, variable_of
from weirflow.intrinsics.structured import custom_gradient_op
from weirflow.ir import dtypes
from weirflow.ir.origin import Origin, at, user_line
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node
from weirflow.runtime.dispatch import current
from weirflow.transforms.cotangents import dense, zeros_like
from weirflow.transforms.reverse import BadGradient, checked


class BadPair(TypeError, ValueError):
    """A function did not return a result and its gradient. TensorFlow raises either class."""


def _is_pair(value: Any) -> bool:
    """A tensor of two rows would unpack like one, and lose a row."""
    return isinstance(value, list | tuple) and len(value) == 2


class VariableWatcher:
    """Notes the trainable variables that are used while it is open."""

    def __init__(self) -> None:
        self.variables: dict[int, Variable] = {}

    def watches(self, tensor: Tensor) -> bool:
        variable = variable_of(tensor) if tensor.dtype is dtypes.resource else None
        if variable is not None and variable.trainable:
            self.variables[id(variable)] = variable
        return False

    def record(self, op: Any, inputs: Sequence[Tensor], attrs: Any, outputs: Any) -> None:
        for tensor in inputs if outputs else ():
            self.watches(tensor)

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        state = current()
        with working_in(state.graph, (self, *state.recorders)):
            return function(*args, **kwargs)


class Rule:
    """The user's gradient function, as one from flat cotangents to one for each argument."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Tensor | None],
        variables: Sequence[Variable],
        what: str,
        origin: Origin | None,
    ) -> None:
        self._function, self._what, self._origin = function, what, origin
        self._arguments, self._variables = arguments, variables
        self.sources = [x for x in arguments if x is not None] + [v.handle for v in variables]
        self.argument_count = len(self.sources)

    def _refuse(self, fault: str) -> BadGradient:
        return BadGradient(f"{self._what}{at(self._origin)} {fault}")

    def __call__(self, incoming: Sequence[Any], *_: Any) -> list[Any]:
        of_variables: Sequence[Any] = ()
        if self._variables:
            spec = inspect.getfullargspec(self._function)
            if "variables" not in (*spec.args, *spec.kwonlyargs) and not spec.varkw:
                raise TypeError(
                    f"{self._what}{at(self._origin)} must take the keyword `variables`, since the "
                    f"function reads {', '.join(v.name for v in self._variables)}."
                )
            returned = self._function(*incoming, variables=list(self._variables))
            if not _is_pair(returned):
                raise self._refuse("must return (argument_gradients, variable_gradients).")
            found, of_variables = returned
            if len(of_variables) != len(self._variables):
                raise self._refuse("must give one gradient for each of `variables`.")
        else:
            found = self._function(*incoming)
        found = nest.flatten(found)
        if len(found) == len(self._arguments):
            found = [g for g, x in zip(found, self._arguments, strict=True) if x is not None]
        elif len(found) != len(self.sources) - len(self._variables):
            raise self._refuse(f"gave {len(found)} gradients for {len(self._arguments)} arguments.")
        return [
            None if gradient is None else self._checked(gradient, x)
            for gradient, x in zip([*found, *of_variables], self.sources, strict=True)
        ]

    def _checked(self, gradient: Any, x: Tensor) -> Any:
        """A shape that is not known yet is checked when it runs, or broadcasting could hide it."""
        gradient = checked(gradient, x, self._what, self._origin)
        if not isinstance(gradient, Tensor) or x.dtype is dtypes.resource:
            return gradient
        if not (is_known(gradient.dims) and is_known(x.dims)):
            given, wanted = ops.Shape(gradient), ops.Shape(x)
            # With each joined to the other, the two can be compared whatever their ranks.
            left = ops.ConcatV2([given, [-1], wanted], 0)
            fits = ops.All(ops.Equal(left, ops.ConcatV2([wanted, [-1], given], 0)), 0)
            what = f"{self._what}{at(self._origin)} has shape"
            ops.Assert(fits, [what, given, "for an input of shape", wanted])
        return gradient


class _TracedRule:
    """A rule as a graph, whose captures are inputs of the node. So the node can be copied, and a
    loop saves what the rule needs. A rule that cannot be traced fails only if it is used."""

    def __init__(self, rule: Rule, outputs: Sequence[Tensor]) -> None:
        self.argument_count = rule.argument_count
        self.captures: list[Any] = []
        self._error: Exception | None = None
        try:
            with function_graph("custom_gradient") as graph:
                incoming = [graph.add_input(y._kind, "cotangent") for y in outputs]
                found = [dense(gradient) for gradient in rule(incoming)]
                graph.finish([gradient for gradient in found if gradient is not None])
        except Exception as error:
            self._error = error
        else:
            self._graph, self.captures = graph, list(graph.captures)
            self._is_given = [gradient is not None for gradient in found]

    def __call__(self, incoming: Sequence[Any], captures: Sequence[Tensor], _: Any) -> list[Any]:
        if self._error is not None:
            raise self._error
        replay = Replay(dict(zip(self.captures, captures, strict=True)))
        found = iter(replay.call(self._graph, incoming))
        return [next(found) if is_given else None for is_given in self._is_given]


@custom_gradient_op.gradient
def _(node: Node, *incoming: Any) -> list[Any]:
    rule, count = node.attrs["rule"], len(incoming)
    filled = [
        zeros_like(y) if g is None else g for g, y in zip(incoming, node.outputs, strict=True)
    ]
    end = count + rule.argument_count
    needed = [node.needs(index) for index in range(count, end)]
    return [*[None] * count, *rule(filled, node.inputs[end:], needed)]


def with_gradient(
    outputs: Sequence[Tensor], sources: Sequence[Tensor], captures: Sequence[Tensor], rule: Any
) -> list[Tensor]:
    """The same values, whose gradient for `sources` is `rule(cotangents, captures, needed)`.

    The rule uses no tensors but those it is given. Its `argument_count` is that of the sources.
    """
    inputs = [*outputs, *sources, *captures]
    attrs = {
        "rule": rule,
        "Tin": tuple([x.dtype for x in inputs]),
        "Tout": tuple([y.dtype for y in outputs]),
    }
    return apply(custom_gradient_op, inputs, attrs)


def _as_argument(value: Any) -> Any:
    is_number = isinstance(value, int | float | complex) and not isinstance(value, bool)
    is_array = hasattr(value, "__array__") or is_tensor(value)
    return (
        convert_to_tensor(value) if is_array or (is_number and not executing_eagerly()) else value
    )


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorate a function that returns `(result, gradient_function)`.

    The gradient function takes the cotangent of each result, and returns one, or None, for each
    positional argument. If `f` reads trainable variables, it also takes `variables`, and returns
    `(argument_gradients, variable_gradients)`.
    """
    if f is None:
        return custom_gradient

    @functools.wraps(f)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        args = nest.map_structure(_as_argument, args)
        watcher = VariableWatcher()
        what = f"The custom gradient of {getattr(f, '__name__', 'a function')}"
        returned = watcher.call(f, *args, **kwargs)
        if not _is_pair(returned):
            raise BadPair(
                f"{what}{at(user_line())} is missing: the function must return "
                "(result, gradient_function)."
            )
        result, gradient_function = returned
        rule = Rule(
            gradient_function,
            [x if isinstance(x, Tensor) else None for x in nest.flatten(args)],
            list(watcher.variables.values()),
            what,
            user_line(),
        )
        outputs = [convert_to_tensor(y) for y in nest.flatten(result)]
        if executing_eagerly():
            outputs = with_gradient(outputs, rule.sources, (), rule)
        else:
            traced = _TracedRule(rule, outputs)
            outputs = with_gradient(outputs, rule.sources, traced.captures, traced)
        return nest.pack_sequence_as(result, outputs)

    return wrapper


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity. Its results must have its arguments' shapes."""

    def pass_on(*cotangents: Any, variables: Sequence[Variable] = ()) -> Any:
        return (cotangents, [None] * len(variables)) if variables else cotangents

    @functools.wraps(f)
    def with_rule(*args: Any, **kwargs: Any) -> Any:
        return f(*args, **kwargs), pass_on

    return custom_gradient(with_rule)
