"""Compiles the rewritten form of a function, once for each code object."""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import sys
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType

from weirflow.frontend.autograph.api import nested_code
from weirflow.frontend.autograph.rewriting import Rewriter
from weirflow.frontend.autograph.source import NoSourceError, find_definition
from weirflow.frontend.autograph.syntax import RUNTIME, define, located
from weirflow.frontend.locks import new_lock

# By the id of a code object, since equal code may come from different files: its converted code,
# why it has none, or None if it is converted code itself.
_outcomes: dict[int, CodeType | str | None] = {}
_limit_lock = new_lock()


@functools.cache
def _runtime_cell() -> CellType:
    from weirflow.frontend.autograph import runtime  # It imports this module.

    return CellType(runtime)


@contextlib.contextmanager
def _room_to_recurse() -> Iterator[None]:
    """A long sum or `elif` chain is a deep tree, and the rewriter takes a few frames a level."""
    with _limit_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + 4000)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def _remember(code: CodeType, outcome: CodeType | str | None) -> None:
    _outcomes[id(code)] = outcome
    weakref.finalize(code, _outcomes.pop, id(code), None).atexit = False


def is_converted(code: CodeType) -> bool:
    """Whether this code is the result of a conversion."""
    return _outcomes.get(id(code), code) is None


def why_unconverted(code: CodeType) -> str | None:
    """Why the conversion of this code failed, if it did."""
    outcome = _outcomes.get(id(code))
    return outcome if isinstance(outcome, str) else None


def convert(function: FunctionType) -> FunctionType:
    """A function with the same globals, cells and defaults that runs the converted code."""
    original = function.__code__
    if id(original) not in _outcomes:
        try:
            with _room_to_recurse():
                _remember(original, _compile(function))
        except NoSourceError as error:
            _remember(original, str(error))
    code = _outcomes[id(original)]
    if not isinstance(code, CodeType):
        return function
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[RUNTIME] = _runtime_cell()
    closure = tuple(cells[name] for name in code.co_freevars)
    converted = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    converted.__kwdefaults__ = function.__kwdefaults__
    vars(converted).update(vars(function))
    return converted


def _compile(function: FunctionType) -> CodeType:
    original = function.__code__
    tree, class_name = find_definition(original, function.__globals__)
    # The function has evaluated these already.
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    if isinstance(tree, ast.FunctionDef):
        tree.decorator_list, tree.name = [], f"{RUNTIME}function"
    tree = Rewriter(set(original.co_freevars), "__class__" in original.co_freevars).visit(tree)

    # An enclosing function supplies the free names, and a class has private names mangled.
    statement = tree if isinstance(tree, ast.stmt) else located(ast.Expr(tree), tree)
    outer: ast.stmt = define("enclosing", [RUNTIME, *original.co_freevars], [statement], tree)
    if class_name is not None:
        outer = located(ast.ClassDef(class_name, [], [], [outer], []), tree)
        vars(outer)["type_params"] = []
    flags = original.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.Module([outer], []), original.co_filename, "exec", flags, True)
    code = list(nested_code(module))[2 if class_name is None else 3]

    code = _rename(code, original, code.co_qualname).replace(co_name=original.co_name)
    for part in nested_code(code):
        _remember(part, None)
    return code


def _rename(code: CodeType, owner: CodeType, prefix: str) -> CodeType:
    """Name each block after the user's function that it is part of, for tracebacks."""
    qualname = owner.co_qualname + code.co_qualname.removeprefix(prefix)
    if not code.co_name.startswith(RUNTIME):
        parts = [x for x in qualname.split(".<locals>.") if not x.startswith(RUNTIME)]
        prefix, owner = code.co_qualname, code.replace(co_qualname=".<locals>.".join(parts))
    constants = [
        _rename(x, owner, prefix) if isinstance(x, CodeType) else x for x in code.co_consts
    ]
    return code.replace(
        co_name=owner.co_name, co_qualname=owner.co_qualname, co_consts=tuple(constants)
    )
