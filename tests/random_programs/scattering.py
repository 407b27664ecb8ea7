"""Scatters random programs over three devices, and compares them with themselves on one.

As a script it checks the seeds from its first argument up to its second. Under `mpiexec -n 3`
the devices are the three processes.
"""

import dataclasses
import faulthandler
import random
import sys

import weirflow as wf
from random_programs.checks import (
    Derivatives,
    Disagreement,
    Subject,
    assert_close,
    assert_same,
    checking,
)
from random_programs.generator import generate
from random_programs.programs import Expression

DEVICES = ["/task:0", "/task:1", "/task:2"]


def on(device, compute):
    with wf.device(device):
        return compute()


def scattered(program, devices):
    """The program with some of its expressions, at any depth, on a device or on none."""
    chance = random.Random(program.seed)
    density = chance.choice([0.1, 0.4, 1.0])

    def expression(old):
        new = dataclasses.replace(old, operands=tuple(map(expression, old.operands)))
        if not old.operands or chance.random() > density:
            return new
        return Expression(
            old.kind, f"on({chance.choice([*devices, None])!r}, lambda: {{}})", (new,)
        )

    def block(statements):
        return tuple(
            dataclasses.replace(
                statement,
                expressions=tuple(map(expression, statement.expressions)),
                blocks=tuple(map(block, statement.blocks)),
            )
            for statement in statements
        )

    return dataclasses.replace(program, body=block(program.body))


def results_of(subject, executor, optimize):
    """The values of a rough program; the loss and the slope of a smooth one."""
    function = subject.function
    function.__globals__["on"] = on
    if subject.program.is_smooth:
        derivatives = Derivatives(subject)
        function = derivatives.reverse(derivatives.loss)
        if subject.program.seed % 16 == 6:
            function = derivatives.reverse(function)
    return [y for run in subject.traced(function, executor, optimize) for y in run]


def check_placement(program, devices=DEVICES, around=None):
    """Raises `Disagreement` unless the program gives the same wherever its nodes are. It is called
    on the device `around`. A GPU agrees within rounding."""
    is_exact = not any("gpu" in device.lower() for device in devices)
    seed = program.seed
    executor, optimize = [("plan", False), ("frames", False), ("plan", True)][seed % 3]
    try:
        with checking(f"scattered, {'optimised ' * optimize}{executor}"):
            wanted = results_of(Subject(program), "plan", False)
            with wf.device([*devices, None][seed // 3 % 4]):  # For its variables.
                subject = Subject(scattered(program, devices))
            with wf.device(around):
                found = results_of(subject, executor, optimize)
            for pair in zip(found, wanted, strict=True):
                (assert_same if is_exact and not optimize else assert_close)(*pair)
    except Disagreement as error:
        error.add_note(f"Seed {seed}:\n{scattered(program, devices)}")
        raise
    finally:
        wf.random.set_seed(None)


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]), int(sys.argv[2]))
    for seed in seeds:
        faulthandler.dump_traceback_later(120, exit=True)
        check_placement(generate(seed))
    print(len(seeds), "programs agree")
