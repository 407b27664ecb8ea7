"""Which names may still be read after each `if` and at the top of each loop.

A name that is not live need not come out of a graph's branch or loop, so it may differ in any way
between the paths. The analysis runs after `jumps`, so only exceptions leave a block early.
"""

from __future__ import annotations

import ast
from typing import Any

from weirflow.frontend.autograph.syntax import (
    RETURNED,
    RUNTIME,
    SCOPES,
    blocks,
    bound_names,
    in_scope,
    used_names,
)

Names = set[str]

# For an `if`, the live names at the end of each side. For a loop, those at the top of its body.
Liveness = dict[ast.stmt, tuple[Names, ...]]


def analyse(body: list[ast.stmt], shared: Names) -> Liveness:
    """`shared` are the function's global and nonlocal names, which others may read."""
    closures = [node for node in in_scope(body) if isinstance(node, (*SCOPES, ast.GeneratorExp))]
    always = shared.union(*map(_free_names, closures))
    found: Liveness = {}
    _live_before(body, set(), always, found)
    return found


def _free_names(scope: ast.AST) -> Names:
    """The names that a closure may read from outside. It errs towards more."""
    names = used_names(scope)
    if isinstance(scope, ast.FunctionDef | ast.Lambda):
        inside = scope.body if isinstance(scope.body, list) else [scope.body]
        declared = {x for n in ast.walk(scope) if isinstance(n, ast.Nonlocal) for x in n.names}
        own = {x.arg for x in ast.iter_child_nodes(scope.args) if isinstance(x, ast.arg)}
        names -= (own | bound_names(inside)) - declared
    return names


def _surely_bound(statement: Any) -> Names:
    if isinstance(statement, ast.Assign):
        targets = [node for top in statement.targets for node in ast.walk(top)]
        return {x.id for x in targets if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    if isinstance(statement, ast.AnnAssign) and statement.value is not None:
        return {statement.target.id} if isinstance(statement.target, ast.Name) else set()
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return bound_names([statement]) if isinstance(statement, ast.Import | ast.ImportFrom) else set()


def _has_returned(block: list[ast.stmt]) -> bool:
    return (
        bool(block) and isinstance(block[-1], ast.Assign) and RETURNED in _surely_bound(block[-1])
    )


def _live_before(
    block: list[ast.stmt], live: Names, always: Names, found: Liveness | None
) -> Names:
    """The names that are live before a block, given those after it. It fills `found`, if any."""
    for node in reversed(block):
        if isinstance(node, ast.If):
            sides = node.body, node.orelse
            if found is not None:
                ours = {name for name in live if name.startswith(RUNTIME)}
                found[node] = tuple((ours if _has_returned(x) else live) | always for x in sides)
            live = used_names(node.test).union(
                *(_live_before(x, live, always, found) for x in sides)
            )
        elif isinstance(node, ast.While):
            tested = used_names(node.test)
            top = live | _live_before(node.body, tested, always, None)
            live = top | tested
            if found is not None:
                found[node] = (top | always,)
                _live_before(node.body, live, always, found)
        elif isinstance(node, ast.For):
            exposed = _live_before(node.body, set(), always, None) - bound_names([node.target])
            top = live | exposed | used_names(node.target)
            if found is not None:
                found[node] = (top | always,)
                _live_before(node.body, top | {getattr(node, "leave", "")}, always, found)
            live = top | used_names(node.iter)
        elif isinstance(node, ast.With):
            inside = _live_before(node.body, live, always, found) - bound_names(node.items)
            live = inside | used_names(*node.items)
        elif blocks(node):
            # A `try`, whose parts can follow one another at any point.
            live = live | used_names(node)
            for part in blocks(node):
                guarded = always | used_names(*getattr(node, "handlers", ()))
                _live_before(
                    part, live, guarded | used_names(*getattr(node, "finalbody", ())), found
                )
        else:
            live = live - _surely_bound(node) | used_names(node)
    return live
