"""Options and fixtures for all the tests."""

import gc

import pytest

from weirflow.lowering.settings import override
from weirflow.lowering.tiers import has_compiler
from weirflow.registry import catalog
from weirflow.runtime import allocator, pool


def pytest_addoption(parser):
    parser.addoption("--all-dtypes", action="store_true", help="try every GPU kernel in each dtype")
    group = parser.getgroup("random programs")
    group.addoption("--random-seconds", type=float, help="check fresh programs for this long")
    group.addoption("--gpu-programs", type=int, default=20, help="how many to run on a GPU")
    group.addoption("--random-seed", type=int, help="the first of their seeds")


@pytest.fixture(autouse=True)
def forget_the_tests_own_ops():
    """So that no test depends on which others ran before it."""
    before = set(catalog._defined)
    yield
    for name in set(catalog._defined) - before:
        if catalog._defined[name].package == "tests":
            del catalog._defined[name]
            catalog._complete.pop(name, None)


@pytest.fixture(params=["frames", "plan", "jit"])
def executor(request):
    """Runs the test under each executor."""
    if request.param == "jit" and not has_compiler():
        pytest.skip("llvmlite is not installed")
    with override(executor=request.param):
        yield request.param


@pytest.fixture
def set_threads():
    """`pool.set_threads`, undone after the test."""
    yield pool.set_threads
    pool.set_threads(0)


@pytest.fixture
def assert_no_leak():
    """Checks that an action, once it has filled the caches, leaves no more memory in use."""

    def blocks_after(action):
        for _ in range(5):
            action()
        gc.collect()
        return allocator.live_blocks()

    def check(action):
        settled = blocks_after(action)
        assert blocks_after(action) <= settled

    return check
