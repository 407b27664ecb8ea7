"""Random Python programs give the same results traced as they do eagerly."""

import linecache
import random
import types

import pytest

import weirflow as wf

PROGRAM = """
def program(x, y):
    a, b, count, flag = x, y, 1, False
    box, table, items = SimpleNamespace(value=x + y), {{"key": 2}}, [x]

    def helper(amount):
        nonlocal b
        if amount % 2 == 0:
            box.value = (box.value + amount) % 7
            return amount
        b = (b + 1) % 7
        return amount + 1

    def summary():
        return a, b, count, flag, box.value, table["key"], len(items), items[-1]

{body}
    return summary()
"""
PLACES = ["a", "b", "count", "box.value", "table['key']"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def number(self, names, depth=2):
        if depth == 0:
            return self.pick(*PLACES, *names, "x", "y", "1", "3")

        def part():
            return self.number(names, depth - 1)

        return self.pick(
            lambda: self.number(names, 0),
            lambda: f"({part()} {self.pick('+', '-', '*')} {part()}) % 7",
            lambda: f"({part()} if {self.test(names, depth - 1)} else {part()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"helper({part()})",
        )

    def test(self, names, depth=1):
        def number():
            return self.number(names, depth)

        def comparison():
            return f"{number()} {self.pick('<', '>=', '==', '!=')} {number()}"

        if depth == 0:
            return self.pick(comparison, comparison, "flag")
        return self.pick(
            comparison,
            number,
            lambda: f"{number()} <= {number()} < {number()}",
            lambda: f"({self.test(names, 0)} {self.pick('and', 'or')} not {self.test(names, 0)})",
        )

    def block(self, names, depth, in_loop):
        statements = [
            self.statement(names, depth, in_loop) for _ in range(self.random.randint(1, 3))
        ]
        return ["    " + line for lines in statements for line in lines]

    def statement(self, names, depth, in_loop):
        def branch():
            lines = [f"if {self.test(names)}:", *self.block(names, depth - 1, in_loop)]
            return lines + self.pick([], lambda: ["else:", *self.block(names, depth - 1, in_loop)])

        def jump():
            words = ["return summary()", *(["break", "continue"] * 2 if in_loop else [])]
            return [f"if {self.test(names)}:", f"    {self.pick(*words)}"]

        def loop():
            self.loops += 1
            i = f"i{self.loops}"
            head = self.pick(
                [f"for {i} in wf.range(x % 4):"],
                [f"for {i} in range(y % 3):"],
                [f"for {i} in (1, 2):"],
                lambda: [f"{i} = 0", f"while ({i} := {i} + 1) < 4 and {self.test(names, 0)}:"],
            )
            lines = head + self.block([*names, i], depth - 1, True)
            return lines + self.pick([], [], lambda: ["else:", *self.block(names, 0, in_loop)])

        simple = [
            lambda: [f"{self.pick(*PLACES)} = {self.number(names)}"],
            lambda: [f"{self.pick(*PLACES)} += {self.number(names, 1)} % 3"],
            lambda: [f"flag = bool({self.test(names)})"],
            lambda: [f"items.append({self.number(names, 1)})"],
            jump,
        ]
        return self.pick(*simple, *([branch, loop] * 2 if depth else []))


def compile_program(seed):
    writer = Writer(seed)
    source = PROGRAM.format(body="\n".join(writer.block([], 2, False) + writer.block([], 2, False)))
    filename, namespace = f"<program {seed}>", {"wf": wf, "SimpleNamespace": types.SimpleNamespace}
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    exec(compile(source, filename, "exec"), namespace)
    return source, namespace["program"]


@pytest.mark.parametrize("seed", range(40))
def test_traced_equals_eager(seed):
    source, program = compile_program(seed)
    traced = wf.function(program)
    for pair in [(0, 0), (1, 5), (3, 2), (6, 4), (2, 1)]:
        x, y = map(wf.constant, pair)
        assert list(map(int, traced(x, y))) == list(map(int, program(x, y))), f"{pair}{source}"


def test_deep_syntax_trees_convert():
    source = f"def program(x):\n    return {' + '.join(['x'] * 600)} if x > 0 else x\n"
    linecache.cache["<long sum>"] = len(source), None, source.splitlines(True), "<long sum>"
    exec(compile(source, "<long sum>", "exec"), namespace := {})
    assert wf.function(namespace["program"])(wf.constant(1)) == 600
