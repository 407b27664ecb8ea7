"""Small tools for building and reading syntax trees.

A node that is built here takes its place in the file from the user's node `at`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

RUNTIME = "_ag_"  # The name of the module `runtime` in converted code, and our names' prefix.
RETURNED, RESULT = "_ag_returned", "_ag_result"

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)

_Node = TypeVar("_Node", bound=ast.AST)


def located(node: _Node, at: Any) -> _Node:
    """Give a node the place of another. A block's place is its first line alone."""
    place: Any = node
    place.lineno, place.col_offset = at.lineno, at.col_offset
    is_block = isinstance(at, ast.stmt) and at.end_lineno != at.lineno
    place.end_lineno = at.lineno if is_block else at.end_lineno
    place.end_col_offset = at.col_offset if is_block else at.end_col_offset
    return node


def load(name: str, at: Any) -> ast.Name:
    return located(ast.Name(name, ast.Load()), at)


def store(name: str, at: Any) -> ast.Name:
    return located(ast.Name(name, ast.Store()), at)


def expression(value: Any, at: Any) -> ast.expr:
    """An expression as it is, or a constant for any other value."""
    return value if isinstance(value, ast.expr) else located(ast.Constant(value), at)


def assign(name: str, value: Any, at: Any) -> ast.Assign:
    return located(ast.Assign([store(name, at)], expression(value, at)), at)


def runtime(name: str, at: Any) -> ast.Attribute:
    """A name of the module `runtime`."""
    return located(ast.Attribute(load(RUNTIME, at), name, ast.Load()), at)


def call(name: str, at: Any, *arguments: Any) -> ast.Call:
    """A call of a function of `runtime`."""
    return located(ast.Call(runtime(name, at), [expression(x, at) for x in arguments], []), at)


def parameters(names: Iterable[str], at: Any) -> ast.arguments:
    return ast.arguments([], [located(ast.arg(name), at) for name in names], None, [], [], None, [])


def thunk(body: ast.expr) -> ast.Lambda:
    """`lambda: body`."""
    return located(ast.Lambda(parameters((), body), body), body)


def define(name: str, names: Iterable[str], body: list[ast.stmt], at: Any) -> ast.FunctionDef:
    """`def name(*names): body`."""
    node = ast.FunctionDef(name, parameters(names, at), body or [located(ast.Pass(), at)], [])
    vars(node)["type_params"] = []
    return located(node, at)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all below them, but for the bodies of nested functions and classes."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        children = ast.iter_child_nodes(node)
        if isinstance(node, SCOPES):
            body = node.body if isinstance(node.body, list) else [node.body]
            pending += [child for child in children if child not in body]
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        else:
            pending += children


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these statements bind or delete."""
    names = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            names.add(name)  # A def, a class, an `except ... as` or a pattern.
    return names


def used_names(*nodes: ast.AST | None) -> set[str]:
    """The names that are read or deleted anywhere below, in nested scopes too."""
    names = set()
    for node in (below for top in nodes if top is not None for below in ast.walk(top)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return names


def blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements that a compound statement runs in its own scope."""
    if isinstance(statement, SCOPES):
        return []
    parts = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    own = [getattr(statement, field, []) for field in ("body", "orelse", "finalbody")]
    return [block for block in own if block] + [part.body for part in parts]
