"""Saves the cost of conversion for the many functions that do not need it.

Unconverted code either records what converted code would, or fails when it tests or iterates over
a tensor. So a function may be tried as it is, provided that a failed try leaves no mark.
"""

from __future__ import annotations

import opcode
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from weirflow.frontend.autograph.api import OUR_PACKAGES, is_library, nested_code, package_of
from weirflow.frontend.scopes import get_default_graph
from weirflow.ir.dtypes import DType
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Operand

_DATA = (Operand, np.ndarray, np.generic, DType, TensorSpec, int, float, str, bytes, type(None))
_MOST_OBJECTS = 500

_CHANGING = frozenset(
    number
    for name, number in opcode.opmap.items()
    if name == "IMPORT_NAME"
    or (name.startswith(("STORE_", "DELETE_")) and not name.endswith(("_FAST", "_DEREF")))
)
_HANDLER, _END_OF_WITH = opcode.opmap["PUSH_EXC_INFO"], opcode.opmap["WITH_EXCEPT_START"]
_WITH_EFFECTS = frozenset(
    {"print", "open", "input", "exec", "eval", "setattr", "delattr", "globals", "vars"}
    | {"init_scope", "Variable", "get_variable", "add_to_collection", "Generator"}
)


def _is_harmless(code: CodeType) -> bool:
    """Whether code changes nothing but names and lists, and catches no exception."""
    opcodes = code.co_code[::2]
    return (
        _CHANGING.isdisjoint(opcodes)
        and _WITH_EFFECTS.isdisjoint(code.co_names)
        and opcodes.count(_HANDLER) == opcodes.count(_END_OF_WITH)
    )


def _is_data(value: Any) -> bool:
    """Whether an argument brings no code of the user's with it."""
    if type(value) in (list, tuple, dict):
        return all(map(_is_data, value.values() if type(value) is dict else value))
    return isinstance(value, _DATA)


class Trial:
    """An attempt to trace a function unconverted, given its arguments."""

    def __init__(self, function: Callable[..., Any], arguments: Iterable[Any]) -> None:
        self._function = function
        self._seen: set[int] = set()
        self._lists: list[tuple[list[Any], list[Any]]] = []
        self._cells: list[tuple[CellType, Any]] = []
        self.is_safe = all(map(_is_data, arguments)) and self._can_undo(function, set())

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        graph = get_default_graph()
        graph.may_unroll = False
        try:
            return self._function(*args, **kwargs)
        except Exception:
            for items, before in self._lists:
                items[:] = before
            for cell, value in self._cells:
                cell.cell_contents = value
            raise
        finally:
            graph.may_unroll = True

    def _can_undo(self, value: Any, names: set[str]) -> bool:
        """Whether `run` can undo all that code with these names might do with the value."""
        if isinstance(value, _DATA):
            return True
        if isinstance(value, ModuleType):
            return self._can_undo_module(value, names)
        if id(value) in self._seen:
            return True
        self._seen.add(id(value))
        if type(value) in (list, tuple):
            if type(value) is list:
                self._lists.append((value, value[:]))
            is_small = len(self._seen) + len(value) < _MOST_OBJECTS
            return is_small and all(self._can_undo(item, names) for item in value)
        return type(value) is FunctionType and self._can_undo_function(value)

    def _can_undo_module(self, module: ModuleType, names: set[str]) -> bool:
        if package_of(module) == "numpy":
            return module is np and "random" not in names
        if module.__name__.startswith("weirflow.frontend"):  # The code is converted already.
            return False
        if is_library(module):
            return package_of(module) in {*OUR_PACKAGES, "math"}
        used = [vars(module)[name] for name in names & vars(module).keys()]
        return all(not isinstance(x, ModuleType) and self._can_undo(x, names) for x in used)

    def _can_undo_function(self, function: FunctionType) -> bool:
        if is_library(function):
            is_wrapper = hasattr(function, "__wrapped__") or function.__closure__
            return package_of(function) in OUR_PACKAGES and not is_wrapper
        codes = list(nested_code(function.__code__))
        if not all(map(_is_harmless, codes)):
            return False
        try:
            cells = [(cell, cell.cell_contents) for cell in function.__closure__ or ()]
        except ValueError:  # One is empty.
            return False
        self._cells += cells
        names = {name for code in codes for name in code.co_names}
        used = [value for _, value in cells]
        used += [function.__globals__[name] for name in names & function.__globals__.keys()]
        used += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        used += vars(function).values()
        return all(self._can_undo(value, names) for value in used)
