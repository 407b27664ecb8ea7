"""Calls in converted code: the function that is called is converted too."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.autograph import conversion, lists, numbers
from weirflow.frontend.autograph.api import OUR_PACKAGES, context, is_library, package_of
from weirflow.frontend.autograph.overloads import OVERLOADS, method_of_container
from weirflow.frontend.autograph.values import StandIn, growing_in, refuse
from weirflow.frontend.run_time_numbers import widens_to
from weirflow.frontend.scopes import executing_eagerly
from weirflow.ir.dtypes import as_dtype
from weirflow.ir.errors import OperatorNotAllowedInGraphError
from weirflow.ir.origin import is_ours

_RANDOM_MODULES = ("random", "numpy.random")

# Our functions that trace the functions they are given.
_TRACING = {
    *("cond", "case", "switch_case", "while_loop", "map_fn", "scan", "foldl", "foldr"),
    *("vectorized_map", "map_structure", "jvp", "vjp"),
}
# Those that take a number to the dtype in their second argument, so it need not fit in 32 bits.
_CONVERTING = {"cast", "constant", "convert_to_tensor"}
# Arguments that are indices. The ops check those, and loops need not pay for it twice.
_INDEX_POSITIONS = {"read": 1, "write": 1, "gather": 1}


def callee(function: Any) -> Any:
    """What to call in place of a function. The caller calls it, so no frame of ours is between."""
    if not context.is_converting or executing_eagerly():
        return function
    cls = type(function)
    if cls is MethodType or cls is BuiltinFunctionType:
        context.random_draws += type(function.__self__).__module__.startswith(_RANDOM_MODULES)
    if cls is FunctionType:
        if not is_library(function):
            return conversion.convert(function)
        return _ours(function) if package_of(function) in OUR_PACKAGES else function
    if cls is MethodType:
        return MethodType(callee(function.__func__), function.__self__)
    if cls is BuiltinFunctionType:
        if isinstance(function.__self__, list | dict | set | str):
            return method_of_container(function)
        return OVERLOADS.get(function, function)
    if cls is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if cls is type and function in OVERLOADS:
        return OVERLOADS[function]
    if isinstance(function, type):
        is_ordinary = cls.__call__ is type.__call__ and _is_users(function.__init__)  # type: ignore[misc]
        return functools.partial(_construct, function) if is_ordinary else function
    method = next((vars(x)["__call__"] for x in cls.__mro__ if "__call__" in vars(x)), None)
    return MethodType(callee(method), function) if type(method) is FunctionType else function


def _is_users(function: Any) -> bool:
    return type(function) is FunctionType and not is_library(function)


def _construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = cls.__new__(cls, *args, **kwargs)
    if isinstance(instance, cls):
        callee(type(instance).__init__)(instance, *args, **kwargs)
    return instance


def _ours(function: FunctionType) -> Callable[..., Any]:
    wrapped = getattr(function, "__wrapped__", None)
    if wrapped and _is_users(inspect.unwrap(wrapped)) and function.__closure__:
        return _rewrapped(function, wrapped)
    return functools.partial(_call_ours, function)


def _rewrapped(wrapper: FunctionType, wrapped: Any) -> FunctionType:
    """A wrapper from one of our decorators, such as custom_gradient, around converted code."""
    if wrapper.__code__.co_name == "unconverted":
        return wrapper
    cells = wrapper.__closure__ or ()
    closure = tuple(CellType(callee(wrapped)) if x.cell_contents is wrapped else x for x in cells)
    copy = FunctionType(wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, closure)
    copy.__kwdefaults__ = wrapper.__kwdefaults__
    return copy


def _call_ours(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if any(growing_in(value) is not None for value in (*args, *kwargs.values())):
        return lists.call_with(function, args, kwargs)
    if function.__name__ in _TRACING:
        args = tuple(map(_with_converted_functions, args))
        kwargs = {name: _with_converted_functions(value) for name, value in kwargs.items()}
    if function.__name__ in _CONVERTING and args and numbers.wide(args[0]) is not None:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        if dtype is not None and widens_to(args[0], as_dtype(dtype)):
            args = (numbers.to_tensor(args[0], as_dtype(dtype)), *args[1:])
    index_position = _INDEX_POSITIONS.get(function.__name__)
    for value in (*[x for i, x in enumerate(args) if i != index_position], *kwargs.values()):
        numbers.check_all_fit(value)
    return function(*args, **kwargs)


def _with_converted_functions(value: Any) -> Any:
    def is_function(leaf: Any) -> bool:
        return callable(leaf) and not isinstance(leaf, type | StandIn)

    if not any(map(is_function, nest.flatten(value))):
        return value
    return nest.map_structure(lambda leaf: callee(leaf) if is_function(leaf) else leaf, value)


def run_converted(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run the function of a wf.function, converted, as the start of a new trace."""
    outer = dict(vars(context))
    type(context).__init__(context)
    try:
        result = callee(function)(*args, **kwargs)
        for check in context.last_checks:
            check()
        if context.failure is not None:
            raise context.failure
        for leaf in nest.flatten(result):
            if isinstance(leaf, StandIn):
                refuse(f"the function's result can't be returned, because {leaf.problem}")
            numbers.check_fits(leaf)
        return result
    except OperatorNotAllowedInGraphError as error:
        _explain(error)
        raise
    except RecursionError as error:
        if error is context.failure:
            error.add_note(
                "Both sides of an `if` on a tensor are traced, so a recursion that a tensor ends "
                "never stops. Write it as a loop."
            )
        raise
    finally:
        vars(context).update(outer)


def _explain(error: Exception) -> None:
    """If the error comes from code that was not converted, add why."""
    entry, codes = error.__traceback__, []
    while entry is not None:
        if not is_ours(entry.tb_frame):
            codes.append(entry.tb_frame.f_code)
        entry = entry.tb_next
    if not codes or "AutoGraph" in str(error):
        return
    reasons = [(x, why) for x in codes if (why := conversion.why_unconverted(x))]
    if reasons:
        code, why = reasons[-1]
        remedy = "Define it in a file or a notebook"
    elif not conversion.is_converted(code := codes[-1]):
        why = "it is a property or operator, a library called it, or that was asked for"
        remedy = "Call it as a plain function or method"
    else:
        return
    error.args = (
        f"{str(error).splitlines()[0]}\nAutoGraph did not convert `{code.co_name}`, because {why}. "
        f"{remedy}, or use wf.cond and wf.while_loop.",
    )
