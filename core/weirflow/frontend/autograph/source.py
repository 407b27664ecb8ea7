"""From a code object to the syntax tree that it was compiled from."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import warnings
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any, NamedTuple

from weirflow.frontend.autograph.api import nested_code

Definition = ast.FunctionDef | ast.Lambda


class NoSourceError(Exception):
    """The source of a function can't be had. The message says why."""


class Found(NamedTuple):
    """A function's tree, which the caller may change, and the innermost class around it."""

    tree: Definition
    class_name: str | None


class _File:
    def __init__(self, filename: str, text: str) -> None:
        self._filename = filename
        self._text = text
        with warnings.catch_warnings(action="ignore"):  # They were shown at import.
            self.tree = ast.parse(text, filename)

    @functools.cached_property
    def fingerprints(self) -> set[Any]:
        with warnings.catch_warnings(action="ignore"):
            module = compile(self._text, self._filename, "exec", dont_inherit=True)
        return set(map(_fingerprint, nested_code(module)))


_parsed = functools.lru_cache(maxsize=32)(_File)


def _fingerprint(code: CodeType) -> Any:
    constants = [_fingerprint(x) if isinstance(x, CodeType) else x for x in code.co_consts]
    return code.co_firstlineno, code.co_code, code.co_names, code.co_varnames, *constants


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Found:
    """The `def` or `lambda` of a function with this code and these globals."""
    try:
        return _find(code, namespace)
    except NoSourceError:
        linecache.checkcache(code.co_filename)  # The module may have been edited and reloaded.
        return _find(code, namespace)


def _find(code: CodeType, namespace: dict[str, Any]) -> Found:
    text = "".join(linecache.getlines(code.co_filename, namespace))
    if not text:
        raise NoSourceError(f"its source code, in {code.co_filename}, is not available")
    changed = NoSourceError(f"its source file, {code.co_filename}, has changed since it was loaded")
    try:
        file = _parsed(code.co_filename, text)
    except SyntaxError:
        raise changed from None
    # Notebooks and import hooks compile in ways of their own, so their code can't be compared.
    is_ordinary = type(namespace.get("__loader__")) is SourceFileLoader
    is_own_file = namespace.get("__file__") == code.co_filename and os.path.exists(code.co_filename)
    if is_ordinary and is_own_file and _fingerprint(code) not in file.fingerprints:
        raise changed
    candidates: list[Found] = []
    _search(file.tree, code, None, candidates)
    if len(candidates) > 1:
        candidates = [found for found in candidates if _covers(found.tree, code)][-1:]
    if not candidates:
        raise changed
    return Found(_copy(candidates[0].tree), candidates[0].class_name)


def _first_line(node: Any) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno if decorators else node.lineno)


def _search(node: ast.AST, code: CodeType, class_name: str | None, found: list[Found]) -> None:
    """Collect the definitions with the code's name, first line and parameters, outermost first."""
    line = code.co_firstlineno
    for child in ast.iter_child_nodes(node):
        last = getattr(child, "end_lineno", None)
        if last is not None and not _first_line(child) <= line <= last:
            continue
        if isinstance(child, Definition) and _first_line(child) == line:
            count = len(child.args.posonlyargs) + len(child.args.args)
            if getattr(child, "name", "<lambda>") == code.co_name and count == code.co_argcount:
                found.append(Found(child, class_name))
        _search(child, code, child.name if isinstance(child, ast.ClassDef) else class_name, found)


def _covers(definition: Definition, code: CodeType) -> bool:
    """Whether a lambda's body holds the columns of all the code's instructions."""
    body: Any = definition.body
    if isinstance(body, list):
        return True
    spans = [
        ((line, column), (last_line, last_column))
        for line, last_line, column, last_column in code.co_positions()
        if column or last_column
    ]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


def _copy(node: Any) -> Any:
    if type(node) is list:
        return [_copy(item) for item in node]
    if not isinstance(node, ast.AST) or not node._fields:
        return node
    copy = ast.AST.__new__(type(node))
    vars(copy).update({name: _copy(value) for name, value in vars(node).items()})
    return copy
