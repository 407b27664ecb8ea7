import collections
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weirflow as wf
from chrome_traces import events_of
from weirflow.frontend import watching
from weirflow.lowering.settings import override


def nested(x, rows):
    for _ in wf.range(rows):
        for _ in wf.range(4):
            x = wf.linalg.matmul(x, x, name="square")
    return wf.cumsum(x)


SQUARE = f"test_profiles.py:{nested.__code__.co_firstlineno + 3}"


def calls(rows):
    return {row.name: row.calls for row in rows}


def test_a_function_compiled_earlier_is_counted_and_then_left_alone(executor):
    function, arguments = wf.function(nested), (wf.eye(3) * 1.001, wf.constant(3))
    for _ in range(10):
        expected = function(*arguments)
    with wf.profile() as profile:
        np.testing.assert_array_equal(function(*arguments), expected)
    function(*arguments)
    assert calls(profile.by_op())["MatMul"] == calls(profile.by_line())[SQUARE] == 12
    assert calls(profile.by_node())["square (MatMul)"] == 12
    assert 0 < sum(row.seconds for row in profile.by_op()) < profile.seconds
    assert 'x = wf.linalg.matmul(x, x, name="square")' in str(profile)
    assert watching.watcher is None


def test_the_trace_has_each_iteration_of_each_run(executor, tmp_path):
    function = wf.function(nested)
    with wf.profile() as profile:
        function(wf.eye(3), wf.constant(2))
        function(wf.eye(3), wf.constant(2))
    events = events_of(profile, tmp_path)
    expected = [f"{i} > {j}" for i in range(2) for j in range(4)] * 2
    assert [e["args"]["iteration"] for e in events if e["name"] == "MatMul"] == expected
    spans = collections.Counter(e["args"]["iteration"] for e in events if e["ph"] == "b")
    assert {spans[name] for name in ["0", "1", *expected]} == {2}
    assert sum(e["ph"] == "e" for e in events) == spans.total()
    assert [e["name"] for e in events if e.get("cat") == "run"] == ["nested"] * 2


def test_a_long_loop_is_counted_in_full_and_traced_in_part(executor, tmp_path):
    with wf.profile(trace_calls=5) as profile:
        wf.function(nested)(wf.eye(2), wf.constant(1000))
    events = events_of(profile, tmp_path)
    names = collections.Counter(e["name"] for e in events if e.get("cat") == "op")
    assert (names["MatMul"], names["Cumsum"], calls(profile.by_op())["MatMul"]) == (5, 1, 4000)
    kept = sum(e.get("cat") in ("op", "eager") for e in events)
    assert kept + profile.dropped_calls == sum(calls(profile.by_op()).values())
    assert any(f"{profile.dropped_calls:,} calls are left out" in e["name"] for e in events)


def test_eager_ops_their_gradients_and_memory():
    x = wf.ones([1 << 20])
    with wf.profile() as profile:
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.sin(x)
        tape.gradient(y, x)
    line = test_eager_ops_their_gradients_and_memory.__code__.co_firstlineno + 5
    assert calls(profile.by_line())[f"test_profiles.py:{line}"] == 1
    assert f"test_profiles.py:{line} (gradient)" in calls(profile.by_line())
    assert profile.peak_bytes >= 3 * 4 << 20 and not profile.by_node()


def test_threads_and_sessions(executor, tmp_path):
    with wf.Graph().as_default() as graph:
        x = wf.compat.v1.placeholder(wf.float32, [None])
        y = wf.cumsum(x)
    session, together = wf.compat.v1.Session(graph=graph), threading.Barrier(3)
    session.run(y, {x: [1]})

    def work():
        for size in range(12):
            session.run(y, {x: np.ones(size, np.float32)})
        together.wait()  # So that no thread's id is used again.

    threads = [threading.Thread(target=work, name=f"user {n}") for n in range(3)]
    with wf.profile() as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert calls(profile.by_op()) == {"Cumsum": 36}
    named = [e["args"]["name"] for e in events_of(profile, tmp_path) if e["name"] == "thread_name"]
    assert sorted(named) == ["user 0", "user 1", "user 2"]


def test_kernels_on_workers_are_timed(set_threads):
    set_threads(3)
    function = wf.function(lambda x: [(x + k) @ x for k in range(1, 7)])
    with override(executor="frames", optimize=False), wf.profile() as profile:
        function(wf.ones([256, 256]))
    assert calls(profile.by_op())["MatMul"] == 6


def test_a_callback_is_not_charged_for_the_ops_in_it():
    def sleepy(x):
        time.sleep(0.05)
        return x

    def outer(x):
        return wf.numpy_function(sleepy, [x], wf.float32)

    function = wf.function(lambda x: wf.py_function(wf.function(outer), [x], wf.float32))
    with wf.profile() as profile:
        function(wf.ones([]))
    assert 0.05 <= sum(row.seconds for row in profile.by_op()) <= profile.seconds


def test_a_failure_closes_the_profile(executor):
    function = wf.function(lambda x, i: wf.gather(wf.cumsum(x), i))
    with pytest.raises(wf.errors.InvalidArgumentError, match="Gather"), wf.profile() as profile:
        function(wf.ones([2]), wf.constant(7))
    assert calls(profile.by_op())["Cumsum"] == 1 and watching.watcher is None


def test_misuse_is_refused():
    with wf.profile() as profile:
        with pytest.raises(wf.errors.FailedPreconditionError, match="one profile"), wf.profile():
            pass
        with pytest.raises(wf.errors.FailedPreconditionError, match="no results yet"):
            profile.by_op()
    with pytest.raises(wf.errors.FailedPreconditionError, match="only once"), profile:
        pass
    with pytest.raises(ValueError, match="trace_calls"):
        wf.profile(-1)
    with pytest.raises(ValueError, match="'op', 'line'"):
        profile.table(by=("device",))


def test_slices_nest_with_callbacks_and_threads(executor, tmp_path):
    inner = wf.function(nested)

    @wf.function
    def outer(x):
        for _ in wf.range(2):
            x = wf.py_function(lambda y: inner(y + 0, wf.constant(1)), [x], x.dtype) @ x
        return x

    with wf.profile() as profile, ThreadPoolExecutor(3) as pool:
        list(pool.map(outer, [wf.eye(64)] * 3))
    assert sum(e["name"] == "MatMul" for e in events_of(profile, tmp_path)) == 3 * 2 * 4


def test_each_task_is_a_process_of_the_trace(tmp_path):
    @wf.function
    def spread(x):
        with wf.device("/task:1"):
            x = wf.sin(x @ x)
        with wf.device("/task:0"):
            return wf.cos(x)

    with wf.profile() as profile:
        spread(wf.eye(3))
    events = events_of(profile, tmp_path)
    devices = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    placed = {e["name"]: devices[e["pid"]] for e in events}
    assert (placed["Sin"], placed["Cos"]) == ("task:1 CPU:0", "CPU:0")
