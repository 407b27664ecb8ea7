"""Replaces `return`, `break`, `continue` and a loop's `else` with flags that `if` tests.

A loop with jumps has two flags: `skip` the rest of this pass, and `leave` the loop. The function
has one, RETURNED. What follows a statement that may jump runs only if the innermost `skip`, or
RETURNED, is false. `assert` and `match` become `if` here too.
"""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from weirflow.frontend.autograph import patterns
from weirflow.frontend.autograph.syntax import (
    RESULT,
    RETURNED,
    RUNTIME,
    assign,
    blocks,
    call,
    load,
    located,
    runtime,
)

_LOOPS = (ast.For, ast.While)


class _Loop(NamedTuple):
    skip: str
    leave: str


def jumps_out(block: list[ast.stmt]) -> set[type]:
    """The kinds of jump that can leave a block."""
    kinds: set[type] = set()
    for statement in block:
        if isinstance(statement, ast.Return | ast.Break | ast.Continue):
            kinds.add(type(statement))
        elif isinstance(statement, _LOOPS):
            kinds |= jumps_out(statement.body) & {ast.Return} | jumps_out(statement.orelse)
        else:
            kinds.update(*map(jumps_out, blocks(statement)))
    return kinds


def _never_ends(block: list[ast.stmt]) -> bool:
    """Whether control can't run off the end of a block."""
    for statement in block:
        match statement:
            case ast.Return() | ast.Break() | ast.Continue() | ast.Raise():
                return True
            case ast.If(_, body, orelse) if _never_ends(body) and _never_ends(orelse):
                return True
            case ast.While(ast.Constant(value), body) if value and ast.Break not in jumps_out(body):
                return True
    return False


class _Lowering:
    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers

    def fresh(self, word: str) -> str:
        return f"{RUNTIME}{word}{next(self._numbers)}"

    def block(self, statements: list[ast.stmt], loops: list[_Loop]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        pending = statements[::-1]
        while pending:
            statement = pending.pop()
            if isinstance(statement, ast.Match) and not hasattr(statement, "is_native"):
                pending += reversed(patterns.as_ifs(statement, self.fresh("subject")))
                continue
            if not jumps_out([statement]):
                done += self.statement(statement, loops)
                continue
            rest = pending[::-1]
            if _never_ends([statement]):
                rest = []
            elif isinstance(statement, ast.If) and _never_ends(statement.body):
                statement.orelse, rest = statement.orelse + rest, []
            elif isinstance(statement, ast.If) and _never_ends(statement.orelse):
                statement.body, rest = statement.body + rest, []
            return done + self.statement(statement, loops) + self.unless_skipped(rest, loops)
        return done

    def unless_skipped(self, rest: list[ast.stmt], loops: list[_Loop]) -> list[ast.stmt]:
        if not rest:
            return []
        flag, at = loops[-1].skip if loops else RETURNED, rest[0]
        # Setting the flag again lets it become a Python True where both sides have jumped.
        skipped: list[ast.stmt] = [assign(flag, True, at)]
        return [located(ast.If(load(flag, at), skipped, self.block(rest, loops)), at)]

    def statement(self, node: Any, loops: list[_Loop]) -> list[ast.stmt]:
        match node:
            case ast.Return(value):
                flags = [*itertools.chain(*loops), RETURNED]
                return [assign(RESULT, value, node), *(assign(x, True, node) for x in flags)]
            case ast.Break():
                return [assign(flag, True, node) for flag in loops[-1]]
            case ast.Continue():
                return [assign(loops[-1].skip, True, node)]
            case ast.For() | ast.While():
                return self.loop(node, loops)
            case ast.Assert(test, message):
                error = call("AssertionError", node, *([message] if message else []))
                fail: list[ast.stmt] = [located(ast.Raise(error, None), node)]
                return [] if sys.flags.optimize else [located(ast.If(test, [], fail), node)]
        may_skip_else = isinstance(node, ast.Try) and jumps_out(node.body)
        for block in blocks(node):
            lower = self.unless_skipped if may_skip_else and block is node.orelse else self.block
            block[:] = lower(block[:], loops) or [located(ast.Pass(), node)]
        return [node]

    def loop(self, node: ast.For | ast.While, loops: list[_Loop]) -> list[ast.stmt]:
        kinds = jumps_out(node.body)
        loop = _Loop(self.fresh("skip"), self.fresh("leave"))
        flags = loop if kinds - {ast.Continue} else loop[:1] if kinds else ()
        resets = [assign(flag, False, node) for flag in flags]
        node.body = [*resets, *self.block(node.body, [*loops, loop])]
        otherwise, node.orelse = self.block(node.orelse, loops), []
        if loop.leave not in flags:
            return [node, *otherwise]
        if isinstance(node, ast.For):
            vars(node)["leave"] = loop.leave
        else:
            staying = located(ast.UnaryOp(ast.Not(), load(loop.leave, node.test)), node.test)
            node.test = located(ast.BoolOp(ast.And(), [staying, node.test]), node.test)
        if otherwise:
            # A loop that only `return` leaves has returned, which is worth knowing in Python.
            left: list[ast.stmt] = []
            if ast.Break not in kinds:
                left = [assign(loops[-1].skip if loops else RETURNED, True, node)]
            otherwise = [located(ast.If(load(loop.leave, node), left, otherwise), node)]
        return [assign(loop.leave, False, node), node, *otherwise]


def lower_jumps(body: list[ast.stmt], numbers: Iterator[int]) -> list[ast.stmt]:
    """A function's body whose one jump, if any, is a `return` at its end."""
    lowering, last = _Lowering(numbers), body[-1]
    if not jumps_out(body[:-1] if isinstance(last, ast.Return) else body):
        ending = [last] if isinstance(last, ast.Return) else []
        return lowering.block(body[: len(body) - len(ending)], []) + list(ending)
    return [
        assign(RETURNED, False, body[0]),
        assign(RESULT, runtime("NOTHING", body[0]), body[0]),
        *lowering.block([*body, located(ast.Return(None), last)], []),
        located(ast.Return(call("result", last, load(RESULT, last))), last),
    ]
