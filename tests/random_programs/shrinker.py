"""Makes a failing program smaller, one step at a time, for as long as it still fails."""

from dataclasses import replace

from random_programs.programs import NAMES, Expression


def shrink(program, fails):
    """A program for which `fails` holds, and for no program that is one step smaller."""
    passed_over, has_shrunk = 0, False
    while True:
        candidates = list(_smaller_programs(program))
        for index in range(passed_over, len(candidates)):
            if fails(candidates[index]):
                program, passed_over, has_shrunk = candidates[index], index, True
                break
        else:
            if not has_shrunk:
                return program
            passed_over, has_shrunk = 0, False


def _with(items, index, *others):
    return (*items[:index], *others, *items[index + 1 :])


def _smaller_programs(program):
    if program.unknown:
        yield replace(program, unknown=())
    for body in _fewer_statements(program.body):
        yield replace(program, body=body)
    for index in range(len(program.results)):
        yield replace(program, results=_with(program.results, index))
    for body in _simpler_statements(program.body):
        yield replace(program, body=body)
    for index in range(len(program.unknown)):
        yield replace(program, unknown=_with(program.unknown, index))


def _inside(block, smaller):
    """The block, with one of the blocks that it holds made smaller."""
    for index, statement in enumerate(block):
        for number, inner in enumerate(statement.blocks):
            for each in smaller(inner):
                yield _with(
                    block, index, replace(statement, blocks=_with(statement.blocks, number, each))
                )


def _fewer_statements(block):
    for index, statement in enumerate(block):
        yield _with(block, index)
        for inner in statement.blocks:
            yield _with(block, index, *inner)
    yield from _inside(block, _fewer_statements)


def _simpler_statements(block):
    for index, statement in enumerate(block):
        for simpler in _simpler(statement):
            yield _with(block, index, simpler)
    yield from _inside(block, _simpler_statements)


def _simpler(statement):
    values, targets = statement.expressions, statement.targets
    if statement.options:
        yield replace(statement, options="")
    for index, value in enumerate(values):
        if len(values) > 1 and (targets or index):
            yield replace(
                statement, expressions=_with(values, index), targets=_with(targets, index)
            )
        for simpler in _simpler_expressions(value):
            yield replace(statement, expressions=_with(values, index, simpler))


def _simpler_expressions(value):
    if value.operands and value.kind in NAMES:
        yield Expression(value.kind, NAMES[value.kind][0])
    yield from (operand for operand in value.operands if operand.kind == value.kind)
    for index, operand in enumerate(value.operands):
        for simpler in _simpler_expressions(operand):
            yield replace(value, operands=_with(value.operands, index, simpler))
