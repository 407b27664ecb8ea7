import faulthandler
import random
import sys
import time
import traceback

import pytest

from random_programs.checks import Disagreement, check
from random_programs.generator import generate
from random_programs.scattering import check_placement
from random_programs.shrinker import shrink


def fault_of(program, checks):
    try:
        for each in checks:
            each(program)
    except Disagreement as fault:
        return fault
    return None


def check_seed(seed, checks=(check,)):
    if (fault := fault_of(program := generate(seed), checks)) is None:
        return
    program = shrink(program, lambda smaller: str(fault_of(smaller, checks)) == str(fault))
    facts = f"Seed {seed}, F = {program.dtype}, unknown shapes: {program.unknown}"
    raise AssertionError(f"{facts}\n{program}") from fault_of(program, checks) or fault


# Odd seeds give programs that are not differentiated, and so are quick.
@pytest.mark.parametrize("seed", [*range(0, 32, 2), *range(1, 80, 2)])
def test_all_ways_of_running_a_program_agree(seed):
    check_seed(seed)


def test_more_programs(request):
    """Each program under every tier and on three devices. A fault does not end the search."""
    if not (seconds := request.config.getoption("--random-seconds")):
        pytest.skip("it runs only with --random-seconds")
    first = request.config.getoption("--random-seed")
    first = seed = random.randrange(10**9) if first is None else first
    patience = float(request.config.getini("faulthandler_timeout"))
    start, cpu_start, failed = time.monotonic(), time.process_time(), []
    while time.monotonic() < start + seconds:
        print("seed", seed, flush=True)  # With -s, this outlives a crash.
        # The limit on a test's time is for each program here.
        faulthandler.dump_traceback_later(patience, exit=True, file=sys.__stderr__)
        try:
            check_seed(seed, (check, check_placement))
        except AssertionError:
            traceback.print_exc()
            failed.append(seed)
        seed += 1
    print(
        f"{seed - first} programs from seed {first}, half of them differentiated, in"
        f" {time.monotonic() - start:.0f} s ({time.process_time() - cpu_start:.0f} s of CPU time)"
    )
    assert not failed


def test_a_seed_always_gives_the_same_program():
    assert str(generate(5)) == str(generate(5)) != str(generate(7))


def test_the_shrinker_keeps_only_what_the_fault_needs():
    def fails(program):
        return "wf.tanh" in str(program)

    program = max(filter(fails, map(generate, range(20))), key=lambda each: len(str(each)))
    shrunk = shrink(program, fails)
    assert fails(shrunk)
    assert len(str(shrunk).splitlines()) <= 6 < len(str(program).splitlines())
