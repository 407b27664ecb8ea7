"""Memory stays flat, and running out of it anywhere unwinds cleanly."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import weirflow as wf
from weirflow.lowering import tiers
from weirflow.registry import catalog
from weirflow.runtime import allocator
from weirflow_tools.benchmarks.strains import fail_at_each_allocation, fail_inside_kernel, tangle

v1 = wf.compat.v1


@pytest.mark.parametrize("size", [3, 30])
def test_any_allocation_of_a_run_may_fail(executor, size):
    x = wf.constant(np.random.default_rng(0).normal(size=(size, size)))
    state, function = wf.Variable(x), wf.function(tangle)

    def blocks_after_failures():
        assert fail_at_each_allocation(lambda: lambda: function(x, state)) > 5
        gc.collect()
        return allocator.live_blocks()

    assert blocks_after_failures() >= blocks_after_failures()


def test_any_eager_allocation_may_fail():
    x = wf.constant(np.random.default_rng(0).normal(size=(30, 30)))
    state = wf.Variable(x)
    assert fail_at_each_allocation(lambda: lambda: tangle(x, state)) > 5


def test_any_allocation_in_any_kernel_may_fail():
    names = [name for name in catalog.names() if catalog.package_of(name) == "weirflow"]
    assert sum(map(fail_inside_kernel, names)) > 1000


def test_any_allocation_on_two_devices_may_fail():
    @wf.function
    def bounce(x):
        for _ in wf.range(3):
            with wf.device("/task:1"):
                x = wf.tanh(x @ x)
            with wf.device("/task:0"):
                x = wf.sin(x)
        return [x]

    x = wf.eye(30)
    assert fail_at_each_allocation(lambda: lambda: bounce(x)) > 5


def test_any_allocation_of_a_first_call_may_fail(executor):
    def loop(x):
        return wf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y @ x + np.ones(30)), (0, x))

    def make_call():
        function = wf.function(loop, autograph=False)
        return lambda: function(x)

    x = wf.eye(30, dtype=wf.float64)
    assert fail_at_each_allocation(make_call) > 5


@pytest.mark.parametrize(
    "shape", [[1 << 42], [1 << 31, 1 << 31, 1 << 31], [0, 1 << 62, 1 << 62]], ids=str
)
def test_a_tensor_that_is_too_large_is_refused(executor, shape):
    with v1.Session(graph=wf.Graph()) as session:
        given = v1.placeholder(wf.int64, [None])
        filled, fixed = (
            wf.fill(given, 1.0, name="huge"),
            wf.fill(np.array(shape), 1.0, name="fixed"),
        )
        with pytest.raises(wf.errors.ResourceExhaustedError, match="'huge'"):
            session.run(filled, {given: shape})
        with pytest.raises(wf.errors.ResourceExhaustedError, match="'fixed'"):
            session.run(fixed)
        assert session.run(filled, {given: [2]}).tolist() == [1, 1]


@pytest.mark.parametrize("make", [wf.zeros, wf.ones, lambda shape: wf.constant(1.0, shape=shape)])
def test_an_eager_tensor_that_is_too_large_is_refused(make):
    with pytest.raises(wf.errors.ResourceExhaustedError):
        make([1 << 21, 1 << 21])


def test_runs_leave_nothing_behind(executor, assert_no_leak):
    x = wf.eye(30)
    state, function = wf.Variable(x), wf.function(tangle)
    assert_no_leak(lambda: function(x, state))
    assert_no_leak(lambda: tangle(x, state))


def test_failing_runs_leave_nothing_behind(executor, assert_no_leak):
    @wf.function
    def overrun(table):
        rows = wf.TensorArray(wf.float32, 0, dynamic_size=True)
        for i in wf.range(10):
            for j in wf.range(2):
                rows = rows.write(i, wf.gather(table * 2.0, i + j))
        return rows.stack()

    def fail():
        with pytest.raises(wf.errors.InvalidArgumentError, match="in iteration"):
            overrun(wf.ones([5, 1000]))

    assert_no_leak(fail)


def test_a_dropped_function_frees_all_that_it_held(executor, assert_no_leak):
    def trace_and_drop():
        x = wf.eye(30)
        state = wf.Variable(x)
        wf.function(lambda y: wf.while_loop(lambda z: z[0, 0] < 3, lambda z: z @ x + state, y))(x)
        return weakref.ref(state)

    assert_no_leak(trace_and_drop)
    watched = trace_and_drop()
    gc.collect()
    assert watched() is None


def test_a_long_loop_needs_no_more_memory_than_a_short_one(executor):
    @wf.function
    def run(trips):
        def body(i, x):
            return i + 1, wf.cond(i % 2 == 0, lambda: wf.sin(x), lambda: x + 1.0)

        return wf.while_loop(lambda i, _: i < trips, body, (0, wf.zeros([600])))

    def peak(trips):
        allocator.reset_peak()
        run(wf.constant(trips))
        return allocator.peak_bytes()

    peak(100)
    assert peak(30_000) <= peak(100) + 20_000


def test_variables_are_updated_in_place(executor):
    state = wf.Variable(wf.zeros([1000, 1000]))

    @wf.function
    def run(total):
        for i in wf.range(5):
            state.scatter_nd_add([[i, i]], [1.0])
            state.assign_add(total)
        return state[0, 0]

    step = wf.ones([1000, 1000])
    run(step)
    allocator.reset_peak()
    before = allocator.live_bytes()
    assert run(step) == 12
    assert allocator.peak_bytes() - before < 1_000_000


COLLECTED_LAST = """
import gc, weirflow as wf
gc.disable()
function = wf.function(lambda x: wf.sin(x) @ x)
function(wf.ones([30, 30]))
cycle = [x for x in gc.get_objects() if type(x).__name__ in ("Scheduler", "Plan")]
print(len(cycle))
cycle.append(cycle)
del function, cycle
gc.collect()
"""


def test_an_executor_may_outlive_its_lists_in_a_collection(executor):
    """As it does when a traceback holds it. Development mode poisons what is freed."""
    environment = os.environ | {"WEIRFLOW_EXECUTOR": executor}
    command = [sys.executable, "-Xdev", "-c", COLLECTED_LAST]
    assert int(subprocess.check_output(command, env=environment, timeout=120))


CALLED_BY_A_FINALISER = """
import gc, weirflow as wf

class Owner:
    def __del__(self):
        print(float(self.function(self.start)[0]))

gc.disable()
function = wf.function(lambda x: wf.while_loop(lambda y: y[0] < 100, lambda y: y * 2, x))
function(start := wf.ones([2]))
owner = Owner()
owner.function, owner.start, owner.cycle = function, start, owner
del function, owner
gc.collect()
"""


@pytest.mark.skipif(not tiers.has_compiler(), reason="llvmlite is not installed")
def test_machine_code_outlives_the_finalisers_of_its_cycle():
    environment = os.environ | {"WEIRFLOW_EXECUTOR": "jit"}
    command = [sys.executable, "-Xdev", "-c", CALLED_BY_A_FINALISER]
    assert float(subprocess.check_output(command, env=environment, timeout=120)) == 128


def test_closing_a_session_frees_its_variables_at_once(executor):
    with v1.Session(graph=wf.Graph()) as session:
        state = v1.Variable(wf.random.uniform([250_000]))
        session.run(state.initializer)
        gc.collect()
        before = allocator.live_bytes()
    assert before - allocator.live_bytes() >= 1_000_000


def test_the_gradient_of_many_branches_takes_little_memory():
    def slope(x, index):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.switch_case(index, [lambda k=k: wf.sin(x * k) for k in range(20)])
        return tape.gradient(y, x)

    x = wf.zeros([25_000])
    allocator.reset_peak()
    before = allocator.live_bytes()
    assert wf.function(slope, autograph=False)(x, wf.constant(3))[0] == 3
    assert allocator.peak_bytes() - before < 20 * 100_000
