"""`wf.function`, and its cache of traces."""

from __future__ import annotations

import functools
import inspect
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.autograph.trial import Trial
from weirflow.frontend.function.arguments import LITERALS, Arguments, CallType, conform
from weirflow.frontend.function.concrete import ConcreteFunction
from weirflow.frontend.function.tracebacks import hide_our_frames
from weirflow.frontend.locks import new_lock
from weirflow.ir.origin import user_line
from weirflow.ir.specs import TensorSpec
from weirflow.runtime import shortcuts
from weirflow.runtime.dispatch import current

_TRACES_BEFORE_WARNING = 5

_run_eagerly = False


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make every wf.function run its Python code directly, for debugging, or stop doing so."""
    global _run_eagerly
    _run_eagerly = bool(run_eagerly)
    shortcuts.enable(not _run_eagerly)


def functions_run_eagerly() -> bool:
    """The setting of `run_functions_eagerly`."""
    return _run_eagerly


class Function(shortcuts.Shortcuts):
    """A Python function that is traced once for each type of arguments, and then run as a graph."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None,
        autograph: bool,
        reduce_retracing: bool,
        instance: Callable[[], Any] | None = None,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self._function = python_function
        self._instance = instance  # For a method, gives the object that it is bound to.
        self.name: str = getattr(python_function, "__name__", type(python_function).__name__)
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._autograph = autograph
        self._reduce_retracing = reduce_retracing
        self._methods: dict[int, Function] = {}
        # Replaced and never changed, so that calls can read it without the lock.
        self._traces: dict[CallType, ConcreteFunction] = {}
        self._lock = new_lock()  # Held while tracing; guards the fields below.
        self._being_traced: list[tuple[threading.Thread, CallType]] = []  # A fork may leave some.
        self._trace_count = 0

    @property
    def python_function(self) -> Callable[..., Any]:
        """The function that was decorated."""
        if self._instance is None:
            return self._function
        return types.MethodType(self._function, self._instance())

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        # A decorator may take other arguments than what it wraps, so look through it only for
        # the names that an input signature needs.
        try:
            return inspect.signature(
                self.python_function, follow_wrapped=self.input_signature is not None
            )
        except ValueError:  # Some functions that are written in C have none.
            return inspect.signature(lambda *args, **kwargs: None)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _run_eagerly:
            return self.python_function(*args, **kwargs)
        try:
            arguments = self._bind(args, kwargs)
            concrete = self._find_or_trace(arguments)
            result = concrete._call(arguments)
        except Exception as error:
            hide_our_frames(error)
            raise
        has_plain_defaults = all(type(x) in LITERALS for x in arguments.leaves[len(args) :])
        if not kwargs and has_plain_defaults and not concrete.graph.captures:
            self._remember(args, arguments.tensors, concrete._run, concrete._repack)
        return result

    _failed = staticmethod(hide_our_frames)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a TensorSpec may stand for a tensor."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        try:
            arguments = self._bind(args, kwargs, specs=True)
            return self._with_names(self._find_or_trace(arguments), arguments)
        except Exception as error:
            hide_our_frames(error)
            raise

    def _with_names(self, found: ConcreteFunction, arguments: Arguments) -> ConcreteFunction:
        """Trace again if the specs ask for other names, since those are a saved signature's keys.
        A trace that has yet to set its variables cannot be replaced."""
        if self._declared or found._first or arguments.spec_names() <= found._spec_names:
            return found
        with self._lock:
            return self._add_trace(arguments)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any], specs: bool = False) -> Arguments:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}.") from None
        bound.apply_defaults()
        by_name = dict(bound.arguments)
        for name, spec in self._declared.items():
            by_name[name] = conform(by_name[name], spec, name)
        return Arguments(by_name, specs=specs)

    @functools.cached_property
    def _declared(self) -> dict[str, Any]:
        """The input signature, by parameter name."""
        if self.input_signature is None:
            return {}
        try:
            return dict(self._signature.bind(*self.input_signature).arguments)
        except TypeError as error:
            raise TypeError(f"The input_signature does not fit `{self.name}`: {error}.") from None

    def _find(self, call_type: CallType) -> ConcreteFunction | None:
        """The most specific trace that serves a call."""
        traces = self._traces
        best = traces.get(call_type)
        if best is not None and _is_in_scope(best):
            return best
        best = None
        for general, concrete in traces.items():
            serves = call_type.fits(general) and _is_in_scope(concrete)
            if serves and (best is None or general.fits(best._type)):
                best = concrete
        return best

    def _find_or_trace(self, arguments: Arguments) -> ConcreteFunction:
        if self._declared:
            arguments = Arguments(arguments.by_name | self._declared, specs=True)
        if found := self._find(arguments.type):
            return found
        with self._lock:
            return self._find(arguments.type) or self._add_trace(arguments)

    def _add_trace(self, arguments: Arguments) -> ConcreteFunction:
        call_type = arguments.type
        if self._reduce_retracing:
            call_type = functools.reduce(CallType.relaxed, self._traces, call_type)
        if (task := (threading.current_thread(), call_type)) in self._being_traced:
            raise RecursionError(
                f"`{self.name}` calls itself with the same type of arguments while it is traced, "
                "which would never end. Write the recursion as a loop."
            )
        self._being_traced.append(task)
        try:
            concrete = self._trace(arguments, call_type)
            if concrete.graph.created_variables:
                concrete = self._trace_again(concrete, arguments, call_type)
        finally:
            self._being_traced.pop()
        self._trace_count += 1
        if self._trace_count == _TRACES_BEFORE_WARNING:
            self._warn(arguments)
        kept = {key: trace for key, trace in self._traces.items() if not key.is_obsolete}
        self._traces = kept | {call_type: concrete}
        return concrete

    def _trace(self, arguments: Arguments, call_type: CallType) -> ConcreteFunction:
        def trace(function: Callable[..., Any]) -> ConcreteFunction:
            return ConcreteFunction(self.name, function, self._signature, arguments, call_type)

        if not self._autograph:
            return trace(self.python_function)
        if (trial := Trial(self.python_function, arguments.by_name.values())).is_safe:
            try:
                return trace(trial.run)
            except RecursionError:  # Every function on the way would try again.
                raise
            except Exception:  # A real mistake shows again below.
                pass
        from weirflow.frontend.autograph.calls import run_converted

        return trace(functools.partial(run_converted, self.python_function))

    def _trace_again(
        self, first: ConcreteFunction, arguments: Arguments, call_type: CallType
    ) -> ConcreteFunction:
        """The trace for all calls, given one that made variables."""
        later = self._trace(arguments, call_type)
        if later.graph.created_variables:
            raise ValueError(
                f"`{self.name}` makes a new variable, {later.graph.created_variables[0].name!r}, "
                "each time that it runs, but a wf.function may make variables only once.\n"
                "Make the variable outside, or keep it and make it only on the first call."
            )
        later._first = first
        return later

    def _warn(self, arguments: Arguments) -> None:
        differences = [arguments.difference(key) for key in self._traces]
        reason = differences[-1] or "it uses tensors of the graph that it is called in"
        origin = user_line()
        warnings.warn_explicit(
            f"`{self.name}` has been traced {self._trace_count} times, which is slow. This time, "
            f"{reason}.\nPass numbers that vary as tensors, and for shapes that vary use "
            "reduce_retracing=True or an input_signature.",
            RuntimeWarning,
            *(origin or ("<unknown>", 0)),
        )

    def experimental_get_tracing_count(self) -> int:
        """How many traces have been made."""
        return self._trace_count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signature of each trace."""
        return "\n\n".join(x.pretty_printed_signature(verbose) for x in self._traces.values())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, it has separate traces for each object, which go when the object does."""
        if instance is None:
            return self
        key, methods = id(instance), self._methods
        if key not in methods:
            try:
                target: Any = weakref.ref(instance, lambda _: methods.pop(key, None))
            except TypeError:
                target = lambda: instance  # noqa: E731
            options = self.input_signature, self._autograph, self._reduce_retracing
            methods.setdefault(key, Function(self._function, *options, instance=target))
        return BoundFunction(methods[key], instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        import copy

        options = self.input_signature, self._autograph, self._reduce_retracing
        return type(self)(copy.deepcopy(self._function, memo), *options)

    def __repr__(self) -> str:
        return f"<wf.function {self.name}>"


class BoundFunction:
    """A traced method with its object, which the Function itself does not keep alive."""

    __slots__ = ("__self__", "_function")

    def __init__(self, function: Function, instance: Any) -> None:
        self._function = function
        self.__self__ = instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        return self._function.get_concrete_function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundFunction) and self._function is other._function

    def __hash__(self) -> int:
        return hash(self._function)


def _is_in_scope(concrete: ConcreteFunction) -> bool:
    """Whether the tensors that a trace took from enclosing graphs can be used here."""
    if not concrete.graph.captures:
        return True
    graph = current().graph
    return graph is not None and all(graph.can_see(x.graph) for x in concrete.graph.captures)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Make a Python function run as a graph. Use it as `@function` or `@function(...)`.

    `input_signature` has a TensorSpec, or a nest of them, for each argument: one trace then serves
    all calls. `reduce_retracing` forgets the sizes that vary between calls. `autograph` turns
    Python control flow on tensors into graph control flow. `jit_compile` changes nothing, since
    every function is compiled.
    """
    unsupported = {
        "experimental_implements": experimental_implements,
        "experimental_autograph_options": experimental_autograph_options,
        "experimental_attributes": experimental_attributes,
        "experimental_follow_type_hints": experimental_follow_type_hints,
    }
    for option, value in unsupported.items():
        if value:
            raise NotImplementedError(f"wf.function does not support {option}. Leave it out.")
    if input_signature is not None and not (
        isinstance(input_signature, list | tuple)
        and all(isinstance(x, TensorSpec) for x in nest.flatten(input_signature))
    ):
        raise TypeError(
            "input_signature must be a list with a TensorSpec, or a nest of them, for each "
            f"argument, not {input_signature!r}."
        )

    def decorate(python_function: Callable[..., Any]) -> Function:
        if not callable(python_function):
            raise TypeError(f"wf.function needs something to call, not {python_function!r}.")
        relax = bool(reduce_retracing or experimental_relax_shapes)
        return Function(python_function, input_signature, autograph, relax)

    return decorate if func is None else decorate(func)
