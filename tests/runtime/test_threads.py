"""The pool, callers on many threads, fork, and the end of the process."""

import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import weirflow as wf
from weirflow.frontend import copying
from weirflow.runtime import pool
from weirflow_tools.benchmarks.strains import exit_with_work_in_flight, on_threads

v1 = wf.compat.v1
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


def run_script(executor, source):
    """What it prints. A child that hangs ends itself, so that none outlives the test."""
    prelude = """
        import os, signal, threading, numpy as np, weirflow as wf

        def in_child(work):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if work() else 1)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    """
    done = subprocess.run(
        [sys.executable, "-Wignore", "-c", textwrap.dedent(prelude) + textwrap.dedent(source)],
        env={**os.environ, "WEIRFLOW_EXECUTOR": executor, "WEIRFLOW_NUM_THREADS": "3"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_the_thread_count_can_be_set():
    threading, default = wf.config.threading, pool.get_threads()
    threading.set_intra_op_parallelism_threads(3)
    try:
        assert pool.get_threads() == threading.get_intra_op_parallelism_threads() == 3
        with pytest.raises(ValueError, match="negative"):
            threading.set_intra_op_parallelism_threads(-1)
    finally:
        threading.set_intra_op_parallelism_threads(0)
    assert pool.get_threads() == default


def test_any_thread_count_gives_the_same_bits(executor, set_threads):
    @wf.function
    def work(x):
        parts = [wf.tanh(x @ (x + float(k))) for k in range(3)]
        return wf.reduce_sum(wf.add_n(parts), 0) + wf.reduce_sum(x)

    x, results = wf.constant(np.random.default_rng(0).normal(size=(200, 200))), set()
    for count in (1, 2, 5, 1):
        set_threads(count)
        results.add(work(x).numpy().tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("size", [1, 3000])
def test_no_update_is_lost_and_no_read_is_torn(executor, size):
    state = wf.Variable(wf.zeros([size], wf.int32))

    @wf.function
    def add(trips):
        spread = 0
        for _ in wf.range(trips):
            seen = state.assign_add(wf.ones([size], wf.int32)).read_value()
            spread += wf.reduce_max(seen) - wf.reduce_min(seen)
        return spread

    def work(_):
        state.assign_sub(np.ones(size, np.int32))
        return sum(int(add(wf.constant(100))) for _ in range(3))

    assert on_threads(16, work) == [0] * 16
    assert (state.numpy() == 16 * 299).all()


@pytest.mark.parametrize(
    "how", ["scatter_add", "scatter_sub", "scatter_max", "scatter_min", "slice"]
)
def test_threads_that_update_different_rows_all_succeed(executor, how):
    state, sign = wf.Variable(wf.zeros([8, 2000])), -1.0 if how == "scatter_min" else 1.0

    @wf.function
    def climb(row):
        for step in wf.range(1.0, 101.0):
            if how == "slice":
                state[row].assign(state[row] + 1.0)
            else:
                value = step * sign if how in ("scatter_max", "scatter_min") else 1.0
                getattr(state, how)(wf.IndexedSlices(wf.fill([1, 2000], value), row[None]))

    on_threads(8, lambda row: climb(wf.constant(row)))
    assert (abs(state.numpy()) == 100).all()


def test_threads_share_a_session(executor):
    with v1.Session(graph=wf.Graph()) as session:
        x = v1.placeholder(wf.float64, [None, None])
        _, y = wf.while_loop(lambda i, _: i < 4, lambda i, y: (i + 1, y @ x), (0, x))

        def work(k):
            feeds = [np.eye(size) * k for size in [1, 2, 70] * 4]
            return all((session.run(y, {x: feed}) == feed**5).all() for feed in feeds)

        assert all(on_threads(8, work))


def test_threads_share_eager_ops_whatever_their_shapes():
    def work(k):
        sizes = range(50 + k, 150, 7)
        return all(wf.reduce_max(wf.ones([n, n]) @ wf.ones([n, n])) == n for n in sizes)

    assert all(on_threads(8, work))


def test_each_thread_has_its_own_default_graph():
    with wf.Graph().as_default():
        assert on_threads(1, lambda _: wf.executing_eagerly()) == [True]


def test_a_callback_may_call_the_function_that_it_is_in(executor, set_threads):
    set_threads(1)

    @wf.function
    def factorial(n):
        return n * wf.py_function(lambda k: factorial(k - 1) if k > 1 else 1, [n], wf.int32)

    assert factorial(wf.constant(5)) == 120


def test_a_process_ends_cleanly_with_work_in_flight(executor):
    assert exit_with_work_in_flight(executor, 0.0) == (0, "")


LINGERS = """
import ctypes, threading, time, weirflow as wf

has_started = wf.Variable(False)
step = lambda x: [has_started.assign(True), x @ x][1]
forever = wf.function(lambda x: wf.while_loop(lambda _: True, step, x), autograph=False)
threading.Thread(target=forever, args=[wf.eye(1500)], daemon=True).start()
while not has_started:
    time.sleep(0.001)
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(900_000), None)
"""


def test_a_kernel_may_end_after_the_interpreter():
    """Libraries' exit handlers give it the time."""
    subprocess.run([sys.executable, "-c", LINGERS], check=True, timeout=120)


def test_a_variable_may_be_asked_about_while_it_is_assigned():
    with v1.Session(graph=wf.Graph()) as session:
        state = v1.Variable(wf.zeros([9]))
        is_ready = v1.is_variable_initialized(state)
        repeat = lambda step: wf.while_loop(lambda i: i < 500, lambda i: i + step(), [0])  # noqa: E731
        assigning = repeat(lambda: wf.size(state.assign(wf.ones([9])), wf.int32))
        asking = repeat(lambda: 1 + wf.cast(v1.is_variable_initialized(state), wf.int32))
        on_threads(2, lambda k: session.run([assigning, asking][k]))
        assert session.run(is_ready)


@needs_fork
def test_a_forked_child_has_its_own_pool_and_draws(executor):
    source = """
        x = wf.ones([300, 300])
        square = wf.function(lambda x: wf.while_loop(lambda y: y[0, 0] < 1e4, lambda y: y @ x, x))
        wanted, first = square(x)[0, 0], wf.random.uniform([])
        print(in_child(lambda: square(x)[0, 0] == wanted == wf.function(square)(x)[0, 0]))
        read, write = os.pipe()
        in_child(lambda: os.write(write, wf.random.uniform([4]).numpy().tobytes()))
        print(os.read(read, 16) != wf.random.uniform([4]).numpy().tobytes())
    """
    assert run_script(executor, source) == ["0", "True"]


@needs_fork
def test_fork_and_exit_while_another_thread_is_in_a_loop(executor):
    source = """
        state, x = wf.Variable(wf.zeros([1000, 1000])), wf.ones([1000, 1000])

        def forever():
            wf.while_loop(lambda: True, lambda: state.assign_add(x) is None or [], [])

        def is_whole():
            value = state.numpy()
            return value.min() == value.max() and (x[:200] @ x)[0, 0] == 1000

        threading.Thread(target=wf.function(forever, autograph=False), daemon=True).start()
        while state[0, 0] == 0:
            pass
        print(*[in_child(is_whole) for _ in range(5)])
    """
    assert run_script(executor, source) == ["0"] * 5


@needs_fork
def test_fork_while_another_thread_traces_and_differentiates():
    source = """
        parent, is_inside, x = os.getpid(), threading.Event(), wf.Variable(1.0)

        @wf.custom_gradient
        def stalling(y):
            def backward(dy):
                if os.getpid() == parent:
                    is_inside.set()
                    threading.Event().wait()
                return dy

            return y * 1, backward

        @wf.function(autograph=False)
        def traced():
            with wf.init_scope(), wf.GradientTape() as tape:
                y = wf.function(stalling, autograph=False)(x * 2)
            with wf.init_scope():
                return tape.gradient(y, x)

        threading.Thread(target=traced, daemon=True).start()
        is_inside.wait()
        print(in_child(lambda: traced() == 2))
    """
    assert run_script("plan", source) == ["0"]


@pytest.fixture
def slow_reads(monkeypatch):
    """Other threads get a turn whenever one reads or makes a variable."""

    def slowly(method):
        return lambda *args, **kwargs: time.sleep(0.002) or method(*args, **kwargs)

    for name in "read_value", "_as_tensor", "__init__":
        monkeypatch.setattr(wf.Variable, name, slowly(getattr(wf.Variable, name)))


def test_threads_fetch_variables_from_a_finalized_graph(slow_reads):
    with v1.Session(graph=wf.Graph()) as session:
        states = [v1.Variable(number) for number in range(4)]
        session.run(v1.global_variables_initializer())
        session.graph.finalize()
        assert on_threads(4, lambda _: session.run(states)) == [[0, 1, 2, 3]] * 4
        assert session.graph.finalized


def test_threads_get_different_draws_from_one_generator(slow_reads):
    generator = wf.random.Generator.from_seed(1)
    assert len(set(on_threads(4, lambda _: int(generator.uniform_full_int([]))))) == 4


def test_threads_get_different_draws_from_one_generator_in_graphs(executor):
    generator = wf.random.Generator.from_seed(1)

    @wf.function
    def draws():
        return wf.map_fn(lambda _: generator.uniform_full_int([]), wf.range(5000), wf.uint64)

    assert np.unique(on_threads(4, lambda _: draws().numpy())).size == 20_000


def test_threads_that_start_together_share_an_optimisers_state(slow_reads):
    state, optimizer = wf.Variable(1.0), v1.train.AdamOptimizer()
    averages = wf.train.ExponentialMovingAverage(0.5)
    on_threads(4, lambda _: optimizer.apply_gradients([(1.0, state)]))
    on_threads(4, lambda _: averages.apply([state]))
    assert (len(optimizer.variables()), len(averages.variables)) == (4, 1)


def test_a_loop_may_be_differentiated_while_a_session_copies_it(monkeypatch):
    def interleaved(copier, *args):
        monkeypatch.undo()
        wf.gradients(y, x)
        return copier._nested(*args)

    with v1.Session(graph=wf.Graph()) as session:
        x = wf.constant(2.0)
        y = wf.while_loop(lambda y: y < 9, lambda y: y * y, x)
        monkeypatch.setattr(copying._Copier, "_nested", interleaved)
        assert session.run(y) == 16
