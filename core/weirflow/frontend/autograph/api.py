"""The way into AutoGraph. It imports the converter only for code that needs it."""

from __future__ import annotations

import functools
import opcode
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from weirflow.ir.dtypes import DType
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Operand

OUR_PACKAGES = frozenset({"weirflow", "weirflow_ops"})
_LIBRARIES = (
    sys.stdlib_module_names
    | OUR_PACKAGES
    | {"numpy", "scipy", "pandas", "matplotlib", "ml_dtypes", "pluggy", "pytest", "_pytest"}
    | {"IPython", "ipykernel", "tqdm", "absl", "google", "llvmlite", "cupy", "sklearn", "PIL"}
)

_BRANCHING = frozenset(
    number
    for name, number in opcode.opmap.items()
    if "_IF_" in name or name in ("FOR_ITER", "UNARY_NOT", "CONTAINS_OP", "IMPORT_NAME")
)
_SUBSCRIPT = opcode.opmap.get("BINARY_SUBSCR", opcode.opmap["BINARY_OP"])
_PLAIN_INDEXES = {
    opcode.opmap.get(name) for name in ("LOAD_CONST", "LOAD_SMALL_INT", "BUILD_SLICE")
}
_DATA = (Operand, np.ndarray, np.generic, DType, TensorSpec, int, float, str, bytes, type(None))

# The builtins that `overloads` makes work on graph tensors.
OVERLOADED = frozenset(
    x.__name__
    for x in (abs, all, any, bool, enumerate, float, int, len, max, min, range, reversed, sum, zip)
)


class Context(threading.local):
    """What AutoGraph knows about the trace that this thread is making."""

    def __init__(self) -> None:
        self.is_converting = True
        self.snapshots: list[Any] = []  # One for each tensor branch or loop that is being traced.
        self.handlers: list[Callable[[], Any]] = []  # Each gives the classes that a `try` catches.
        self.raised: BaseException | None = None  # By the latest `raise` of the user's.
        self.failure: BaseException | None = None  # Ends the trace even if the user catches it.
        self.loop_options: dict[str, Any] | None = None
        self.has_growing_lists = False


context = Context()


def package_of(value: Any) -> str:
    """The top-level package that defines a function, class or module."""
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__")
    else:
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(name).partition(".")[0]


def is_library(value: Any) -> bool:
    """Whether a function, class or module is one that is never converted."""
    return package_of(value) in _LIBRARIES


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A code object and all those inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _has_no_branches(code: CodeType) -> bool:
    """Whether it neither tests a value nor uses a subscript that might be a tensor."""
    opcodes = code.co_code[::2].replace(b"\0", b"")  # Zeros are the interpreter's caches.
    return _BRANCHING.isdisjoint(opcodes) and all(
        opcodes[at - 1] in _PLAIN_INDEXES for at, one in enumerate(opcodes) if one == _SUBSCRIPT
    )


def _is_plain(value: Any, names: set[str], seen: set[int]) -> bool:
    """Whether conversion could change nothing in a value that code with these names uses."""
    if isinstance(value, _DATA) or id(value) in seen:
        return True
    if type(value) in (list, tuple):
        return len(value) < 100 and all(isinstance(item, _DATA) for item in value)
    if isinstance(value, ModuleType):
        used = [] if is_library(value) else [vars(value)[x] for x in names & vars(value).keys()]
        return all(not isinstance(x, ModuleType) and _is_plain(x, names, seen) for x in used)
    if not isinstance(value, FunctionType) or hasattr(value, "__wrapped__"):
        return False
    if is_library(value):
        return True
    seen.add(id(value))
    codes = list(nested_code(value.__code__))
    names = {name for code in codes for name in code.co_names}
    if not all(map(_has_no_branches, codes)) or not OVERLOADED.isdisjoint(names):
        return False
    try:
        used = [cell.cell_contents for cell in value.__closure__ or ()]
    except ValueError:  # An empty cell.
        return False
    used += [value.__globals__[name] for name in names if name in value.__globals__]
    used += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    return all(_is_plain(item, names, seen) for item in used)


def for_tracing(function: Callable[..., Any], arguments: Iterable[Any]) -> Callable[..., Any]:
    """What wf.function calls in place of the user's function, given the leaves of its arguments."""
    if all(isinstance(x, _DATA) for x in arguments) and _is_plain(function, set(), set()):
        return function
    from weirflow.frontend.autograph.calls import run_converted

    return functools.partial(run_converted, function)


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorate a function so that AutoGraph leaves it, and all that it calls, as it is."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        before, context.is_converting = context.is_converting, False
        try:
            return func(*args, **kwargs)
        finally:
            context.is_converting = before

    return unconverted


def set_loop_options(
    parallel_iterations: int | None = None,
    swap_memory: bool | None = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """As the first statement of a loop over tensors, give it options of `while_loop`.

    `shape_invariants` is a list of (loop variable, shape) pairs. A Python loop has no options.
    """
    if context.loop_options is not None:
        context.loop_options.update(
            parallel_iterations=parallel_iterations,
            maximum_iterations=maximum_iterations,
            shape_invariants=shape_invariants,
        )
