import itertools
import random
import time

import pytest

from random_programs.checks import Disagreement, check
from random_programs.generator import generate
from random_programs.shrinker import shrink


def fault_of(program):
    try:
        check(program)
    except Disagreement as fault:
        return fault
    return None


def check_seed(seed):
    if (fault := fault_of(program := generate(seed))) is None:
        return
    program = shrink(program, lambda smaller: str(fault_of(smaller)) == str(fault))
    facts = f"Seed {seed}, F = {program.dtype}, unknown shapes: {program.unknown}"
    raise AssertionError(f"{facts}\n{program}") from fault_of(program) or fault


# Odd seeds give programs that are not differentiated, and so are quick.
@pytest.mark.parametrize("seed", [*range(0, 32, 2), *range(1, 80, 2)])
def test_all_ways_of_running_a_program_agree(seed):
    check_seed(seed)


def test_more_programs(request):
    if not (seconds := request.config.getoption("--random-seconds")):
        pytest.skip("it runs only with --random-seconds")
    end, first = time.monotonic() + seconds, request.config.getoption("--random-seed")
    for seed in itertools.count(random.randrange(10**9) if first is None else first):
        print("seed", seed, flush=True)  # With -s, this outlives a crash.
        check_seed(seed)
        if time.monotonic() > end:
            break


def test_a_seed_always_gives_the_same_program():
    assert str(generate(5)) == str(generate(5)) != str(generate(7))


def test_the_shrinker_keeps_only_what_the_fault_needs():
    def fails(program):
        return "wf.tanh" in str(program)

    program = max(filter(fails, map(generate, range(20))), key=lambda each: len(str(each)))
    shrunk = shrink(program, fails)
    assert fails(shrunk)
    assert len(str(shrunk).splitlines()) <= 6 < len(str(program).splitlines())
