"""AutoGraph's public functions, its state for each thread, and what it counts as a library."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

OUR_PACKAGES = frozenset({"weirflow", "weirflow_ops"})
_LIBRARIES = (
    sys.stdlib_module_names
    | OUR_PACKAGES
    | {"numpy", "scipy", "pandas", "matplotlib", "ml_dtypes", "pluggy", "pytest", "_pytest"}
    | {"IPython", "ipykernel", "tqdm", "absl", "google", "llvmlite", "cupy", "sklearn", "PIL"}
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
        self.random_draws = 0  # From Python's and NumPy's generators.
        self.last_checks: list[Callable[[], None]] = []  # To be run at the end of the trace.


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
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
            shape_invariants=shape_invariants,
        )
