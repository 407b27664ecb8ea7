"""`match` statements as chains of `if`."""

from __future__ import annotations

import ast

from weirflow.frontend.autograph.syntax import assign, call, expression, load, located, store


def as_ifs(statement: ast.Match, subject: str) -> list[ast.stmt]:
    """Statements that do the same. `subject` is a free name."""
    chain: list[ast.stmt] = []
    for case in reversed(statement.cases):
        at = case.pattern
        before: list[ast.stmt] = []
        test = _test(at, load(subject, at))
        if test is None:
            test, before = _python_test(at, subject)
        if case.guard is not None:
            test = located(ast.BoolOp(ast.And(), [test, case.guard]), at)
        elif isinstance(at, ast.MatchAs) and at.pattern is None:
            chain = [located(ast.Expr(test), at), *case.body]
            continue
        chain = [*before, located(ast.If(test, case.body, chain), at)]
    return [assign(subject, statement.subject, statement), *chain]


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr | None:
    """An expression that tests the pattern and binds its names, or None if Python must."""
    parts: list[ast.expr | None]
    subject = ast.parse(ast.unparse(subject), mode="eval").body  # No node may be used twice.
    for node in ast.walk(subject):
        located(node, pattern)
    match pattern:
        case ast.MatchValue(value):
            return located(ast.Compare(subject, [ast.Eq()], [value]), pattern)
        case ast.MatchSingleton(singleton):
            right = expression(singleton, pattern)
            return located(ast.Compare(subject, [ast.Is()], [right]), pattern)
        case ast.MatchAs(inner, name):
            parts = [_test(inner, subject) if inner else expression(True, pattern)]
            if name is not None:
                binding = located(ast.NamedExpr(store(name, pattern), subject), pattern)
                parts.append(located(ast.Tuple([binding], ast.Load()), pattern))  # Always true.
        case ast.MatchOr(options):
            parts = [_test(option, subject) for option in options]
        case ast.MatchSequence(items):
            parts = [call("is_sequence", pattern, subject, len(items))]
            for index, item in enumerate(items):
                part = ast.Subscript(subject, expression(index, item), ast.Load())
                parts.append(_test(item, located(part, item)))
        case _:
            return None
    tests = [part for part in parts if part is not None]
    if len(tests) < len(parts):
        return None
    operator = ast.Or() if isinstance(pattern, ast.MatchOr) else ast.And()
    return tests[0] if len(tests) == 1 else located(ast.BoolOp(operator, tests), pattern)


def _python_test(pattern: ast.pattern, subject: str) -> tuple[ast.expr, list[ast.stmt]]:
    """A flag, and statements that set it with a `match` of this one pattern."""
    flag = f"{subject}_matches"
    case = ast.match_case(pattern, None, [assign(flag, True, pattern)])
    native = located(ast.Match(load(subject, pattern), [case]), pattern)
    vars(native)["is_native"] = True
    return load(flag, pattern), [assign(flag, False, pattern), native]
