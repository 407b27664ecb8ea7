"""Rewrites a function so that `runtime` decides how its control flow and operators run.

    if x > 0:          def _ag_then1():
        y = f(x)           nonlocal y
                           y = _ag_.callee(f)(x)
                       _ag_.if_(_ag_.binary("gt", x, 0), _ag_then1, None, dead names)

Each block shares the function's own cells, so closures see what they would in Python.
"""

from __future__ import annotations

import ast
import itertools
from typing import Any

from weirflow.frontend.autograph import liveness
from weirflow.frontend.autograph.jumps import jumps_out, lower_jumps
from weirflow.frontend.autograph.syntax import (
    RUNTIME,
    assign,
    bound_names,
    call,
    define,
    expression,
    in_scope,
    load,
    located,
    parameters,
    runtime,
    thunk,
)

# The operators whose names in `operators` are not those of their syntax in lower case.
_OPERATORS = {
    **{"Mult": "mul", "Div": "truediv", "MatMult": "matmul", "USub": "neg", "UAdd": "pos"},
    **{"BitAnd": "and", "BitOr": "or", "BitXor": "xor"},
    **{"NotEq": "ne", "LtE": "le", "GtE": "ge", "IsNot": "is_not", "NotIn": "not_in"},
}
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)
_READING_THE_FRAME = {"locals", "vars", "eval", "exec", "dir"}


def _operator(node: ast.AST) -> str:
    name = type(node).__name__
    return _OPERATORS.get(name, name.lower())


def _must_stay_whole(node: ast.AST) -> bool:
    """Whether a function with this node would change meaning if its blocks became closures."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        name = node.func.id
        return name in _READING_THE_FRAME and not (name in ("vars", "dir") and node.args)
    if isinstance(node, ast.Try | ast.TryStar):
        return isinstance(node, ast.TryStar) or bool(jumps_out(node.finalbody))
    return isinstance(node, _SUSPENDING)


class _Scope:
    """What is known of the function whose body is being rewritten."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda) -> None:
        nodes = list(
            in_scope(function.body if isinstance(function.body, list) else [function.body])
        )
        self.globals = {x for node in nodes if isinstance(node, ast.Global) for x in node.names}
        self.nonlocals = {x for node in nodes if isinstance(node, ast.Nonlocal) for x in node.names}
        self.stays_whole = any(map(_must_stay_whole, nodes))
        self.has_blocks = any(
            isinstance(x, ast.If | ast.For | ast.While | ast.Match) for x in nodes
        )
        self.has_walrus = any(isinstance(node, ast.NamedExpr) for node in nodes)
        self.has_assert = any(isinstance(node, ast.Assert) for node in nodes)
        self.has_branches = self.has_blocks or self.has_walrus or self.has_assert
        self.first_parameter = [x.arg for x in function.args.posonlyargs + function.args.args][:1]
        self.live: liveness.Liveness = {}


class Rewriter(ast.NodeTransformer):
    """`watched` are the names that may hold a value that only some paths have set."""

    def __init__(self, watched: set[str], has_class: bool) -> None:
        self._watched = watched
        self._has_class = has_class
        self._numbers = itertools.count(1)
        self._scope: Any = None
        self._in_message = False

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        results = [self.visit(statement) for statement in statements]
        return [x for result in results for x in (result if isinstance(result, list) else [result])]

    def _fresh(self, word: str) -> str:
        return f"{RUNTIME}{word}{next(self._numbers)}"

    # Scopes

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        if any("do_not_convert" in ast.unparse(decorator) for decorator in node.decorator_list):
            return node
        outer, scope, watched = self._scope, _Scope(node), self._watched
        docstring = node.body[:1] if ast.get_docstring(node, clean=False) is not None else []
        body, shared = node.body, scope.globals | scope.nonlocals
        declarations = _declarations(scope.globals, scope.nonlocals, node)
        if scope.has_branches:
            if not scope.stays_whole:
                body = lower_jumps(body, self._numbers)
                scope.live = liveness.analyse(body, shared)
            names = bound_names(body)
            self._watched = watched | {x for x in names if not x.startswith(RUNTIME)}
            # An annotation makes a name local, for the blocks' `nonlocal`, without binding it.
            for name in sorted(names - shared):
                target = located(ast.Name(name, ast.Store()), node)
                declarations.append(
                    located(ast.AnnAssign(target, expression(0, node), None, 1), node)
                )
        self._scope = scope
        node.body = docstring + declarations + self._block(body) or [located(ast.Pass(), node)]
        self._scope, self._watched = outer, watched
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        outer, self._scope = self._scope, _Scope(node)
        if not (self._scope.has_walrus or self._scope.stays_whole):
            node.body = self.visit(node.body)
        self._scope = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        before, self._has_class = self._has_class, True
        node.body = [self.visit(x) if isinstance(x, ast.FunctionDef) else x for x in node.body]
        self._has_class = before
        return node

    def visit_AsyncFunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return located(ast.Pass(), node)  # It is declared at the top of the function and blocks.

    visit_Nonlocal = visit_Global

    # Statements

    def _closure(self, word: str, block: list[ast.stmt], at: ast.AST, *names: str) -> Any:
        bound, shared = bound_names(block), self._scope.globals
        body = _declarations(bound & shared, bound - shared, at) + self._block(block)
        return define(self._fresh(word), names, body, at)

    def _dead(self, node: ast.stmt) -> list[tuple[str, ...]]:
        bound = bound_names([node])
        return [tuple(sorted(bound - live)) for live in self._scope.live[node]]

    def _run(self, name: str, at: ast.stmt, *arguments: Any) -> list[ast.stmt]:
        """Define the closures among the arguments, and call a function of `runtime` on them."""
        closures = [x for x in arguments if isinstance(x, ast.FunctionDef)]
        values = [load(x.name, at) if isinstance(x, ast.FunctionDef) else x for x in arguments]
        return [*closures, located(ast.Expr(call(name, at, *values)), at)]

    def visit_If(self, node: ast.If) -> Any:
        if self._scope.stays_whole:
            return self.generic_visit(node)
        dead = self._dead(node)
        sides = [self._closure("side", x, node) if x else None for x in (node.body, node.orelse)]
        return self._run("if_", node, self._test(node.test), *sides, *dead)

    def visit_While(self, node: ast.While) -> Any:
        if self._scope.stays_whole:
            return self.generic_visit(node)
        dead, bound = self._dead(node), tuple(sorted(bound_names([node])))
        test = thunk(self._test(node.test))
        return self._run("while_", node, test, self._closure("body", node.body, node), bound, *dead)

    def visit_For(self, node: ast.For) -> Any:
        if self._scope.stays_whole:
            self.generic_visit(node)
            node.iter = call("fixed", node.iter, node.iter)
            return node
        dead, bound = self._dead(node), tuple(sorted(bound_names([node])))
        item = self._fresh("item")
        unpack = located(ast.Assign([node.target], load(item, node.target)), node.target)
        body = self._closure("body", [unpack, *node.body], node, item)
        leave = thunk(load(node.leave, node)) if hasattr(node, "leave") else None
        return self._run("for_", node, self.visit(node.iter), body, leave, bound, *dead)

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        before, self._in_message = self._in_message, True
        self.generic_visit(node)
        self._in_message = before
        if node.exc is not None:
            node.exc = call("raising", node, node.exc)
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        classes = [x.type or runtime("BaseException", x) for x in node.handlers]
        for handler in node.handlers:
            handler.body = self._block(handler.body)
        node.body, node.orelse = self._block(node.body), self._block(node.orelse)
        node.finalbody = self._block(node.finalbody)
        if classes:
            catching = call("Catching", node, thunk(located(ast.Tuple(classes, ast.Load()), node)))
            node.body = [located(ast.With([ast.withitem(catching)], node.body), node)]
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.body = self._block(node.body)  # A pattern must stay as it is.
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return located(ast.Pass(), node)
        return self.visit(located(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target: Any = node.target
        before: list[ast.stmt] = []
        fields = {field: getattr(target, field) for field in target._fields if field != "ctx"}
        once = {field: self._fresh(field) for field in ("value", "slice") if field in fields}
        for field, name in once.items():
            before.append(assign(name, self.visit(fields[field]), node))

        def access(how: ast.expr_context) -> Any:
            names = {field: load(name, node) for field, name in once.items()}
            return self.visit(located(type(target)(**fields | names, ctx=how), target))

        operands = access(ast.Load()), self.visit(node.value)
        value = call("binary", node, "i" + _operator(node.op), *operands)
        return [*before, located(ast.Assign([access(ast.Store())], value), node)]

    # Expressions

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._lazy_operator(node, [self._test(x) for x in node.values])
        return call("truth", node, self.visit(node))

    def _lazy_operator(self, node: ast.BoolOp, operands: list[ast.expr]) -> ast.expr:
        result = operands.pop()
        for operand in reversed(operands):
            name = "and_" if isinstance(node.op, ast.And) else "or_"
            result = call(name, node, operand, thunk(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if self._cannot_defer(node):
            return self.generic_visit(node)
        return self._lazy_operator(node, [self.visit(x) for x in node.values])

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if self._cannot_defer(node):
            return self.generic_visit(node)
        sides = thunk(self.visit(node.body)), thunk(self.visit(node.orelse))
        return call("choose", node, self._test(node.test), *sides)

    def _cannot_defer(self, node: ast.expr) -> bool:
        return bool(self._scope.stays_whole) and any(map(_must_stay_whole, in_scope([node])))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            operand = self.visit if self._cannot_defer(node) else self._test
            return call("not_", node, operand(node.operand))
        if isinstance(node.operand, ast.Constant):
            return node
        return call("unary", node, _operator(node.op), self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return call(
            "binary", node, _operator(node.op), self.visit(node.left), self.visit(node.right)
        )

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        names = tuple(map(_operator, node.ops))
        if names in (("is",), ("is_not",)):
            # Names go unchecked here, since `x is None` is how a program finds out.
            text, sides = ast.unparse(node), (node.left, node.comparators[0])
            operands = [x if isinstance(x, ast.Name) else self.visit(x) for x in sides]
            return call("is_", node, *operands, names == ("is",), text)
        if self._cannot_defer(node):
            return self.generic_visit(node)
        first, second, *rest = map(self.visit, [node.left, *node.comparators])
        return call("compare", node, names, first, second, *map(thunk, rest))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if is_super and self._has_class and self._scope.first_parameter:
            node.args = [load(name, node) for name in ("__class__", *self._scope.first_parameter)]
        elif not _must_stay_whole(node):
            is_sum = isinstance(node.func, ast.Name) and node.func.id == "sum"
            if is_sum and node.args and isinstance(items := node.args[0], ast.GeneratorExp):
                node.args[0] = located(ast.ListComp(items.elt, items.generators), items)
            self.generic_visit(node)
            node.func = call("callee", node.func, node.func)
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self._watched:
            return call("load", node, node)
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        # It may end up in a lambda, where := would bind another name.
        return call("bind", node, thunk(load(node.target.id, node)), self.visit(node.value))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return call("get_item", node, node.value, node.slice)
        node.value = call("fixed", node, node.value)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        """As `comprehension(items, lambda results, item: [append for target in (item,)])`."""
        makes_closures = any(isinstance(x, ast.Lambda | ast.GeneratorExp) for x in ast.walk(node))
        if makes_closures or self._cannot_defer(node):  # Closures must share one target.
            return self.generic_visit(node)
        results, item = self._fresh("results"), self._fresh("item")
        first, last = node.generators[0], node.generators[-1]
        items, conditions = self.visit(first.iter), last.ifs
        first.iter, last.ifs = located(ast.Tuple([load(item, node)], ast.Load()), node), []
        self.generic_visit(node)
        append = located(ast.Attribute(load(results, node), "append", ast.Load()), node)
        node.elt = located(ast.Call(append, [node.elt], []), node)
        for test in map(self._test, reversed(conditions)):
            node.elt = call("choose", test, test, thunk(node.elt), thunk(expression(None, test)))
        step = located(ast.Lambda(parameters((results, item), node), node), node)
        return call("comprehension", node, items, step)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = call("fixed", node.iter, node.iter)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        if not self._in_message:
            node.value = call("printable", node, node.value)
        return node


def _declarations(global_names: set[str], nonlocal_names: set[str], at: ast.AST) -> list[ast.stmt]:
    kinds = (ast.Global, global_names), (ast.Nonlocal, nonlocal_names)
    return [located(kind(sorted(names)), at) for kind, names in kinds if names]
