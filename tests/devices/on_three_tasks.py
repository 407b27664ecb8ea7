"""What `test_jobs.py` has `mpiexec -n 3` run. Each check that passes on a task prints its name."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import weirflow as wf
from weirflow.devices import joint_runs

v1, spread = wf.compat.v1, wf.distribute
ME = spread.task_index()
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def on(task, compute):
    with wf.device(f"/task:{task}"):
        return compute()


def assert_still_works():
    assert spread.all_reduce(1) == 3


@check
def unplaced_work_uses_each_tasks_own_data():
    f = wf.function(lambda x: [on(1, lambda: x * 10), on(1, lambda: x * 10) + x])
    assert [int(y) for y in f(wf.constant(ME + 1))] == [20, 21 + ME]


@check
def a_constant_on_a_task_is_that_tasks():
    assert wf.function(lambda: on(2, lambda: wf.constant(ME)) + 1)() == 3


@check
def every_kind_of_value_crosses():
    values = [b"", [[b"a", b"\0c"]], np.zeros((0, 3)), [True], 1j, np.arange(10**5), np.float16(1)]
    values = [*map(wf.constant, values), wf.constant([1.5], wf.bfloat16)]
    results = wf.function(lambda xs: on(2, lambda: [wf.identity(x) for x in xs]))(values)
    for found, wanted in zip(results, values, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@check
def a_list_of_large_tensors_crosses():
    @wf.function
    def f(x):
        items = on(1, lambda: wf.TensorArray(wf.float32, 3).write(2, x).write(0, x + 1))
        return on(2, items.stack)

    np.testing.assert_array_equal(f(wf.fill([5000], ME * 1.0))[:, -1], [2, 0, 1])


@check
def a_feed_is_read_on_the_task_that_holds_it():
    with wf.Graph().as_default(), v1.Session() as session:
        x = on(1, lambda: v1.placeholder(wf.float32, [None]))
        y = on(2, lambda: wf.reduce_sum(x))
        for _ in range(5):
            feeds = [{x: [7.0]}, {x: [1.0, 2.0, 3.0]}, {}][ME]
            assert session.run(y, feeds) == 6
        with pytest.raises(wf.errors.InvalidArgumentError, match="must be fed"):
            session.run(y)
        with pytest.raises(wf.errors.InvalidArgumentError, match="has shape"):
            session.run(y, {x: [[1.0]]})
        assert session.run(y, {x: [ME, ME]}) == 2
        assert len(session.list_devices()) == 3


@check
def a_feed_stays_on_its_task_in_a_graph_of_primitives():
    with wf.Graph().as_default(), v1.Session() as session:
        x, taken = on(1, lambda: [v1.placeholder(dtype, []) for dtype in (wf.int32, wf.bool)])
        low, high = wf.raw_ops.Switch(data=x, pred=taken)
        y, _ = wf.raw_ops.Merge(inputs=[on(0, lambda: low + 1), on(2, lambda: high + 10)])
        for side, wanted in [(False, 6), (True, 15)]:
            assert session.run(y, {x: 5, taken: side} if ME == 1 else {}) == wanted


@check
def a_placed_variable_may_start_from_an_argument():
    made = []

    @wf.function
    def count(x):
        if not made:
            made.append(on(1, lambda: wf.Variable(x * 2)))
        return made[0].assign_add(1)

    assert [count(wf.constant(ME)), count(wf.constant(0)), made[0].numpy()] == [3, 4, 4]


@check
def variables_keep_their_updates():
    with wf.Graph().as_default(), v1.Session() as session:
        placed, free = on(1, lambda: v1.Variable(ME)), v1.Variable(ME)
        step = on(2, lambda: [placed.assign_add(10), free.assign_add(100)])
        session.run(v1.global_variables_initializer())
        session.run(step)
        assert session.run([placed, free]) == [11, 100 + ME]
    eager = on(1, lambda: wf.Variable(1))
    wf.function(lambda: on(2, lambda: eager.assign(eager * 5)))()
    assert eager.numpy() == 5


@check
def the_copies_of_a_placed_variable_follow_the_one_on_its_task():
    v = on(1, lambda: wf.Variable([10.0 * ME, 0.0]))

    @wf.function
    def step(x, divisor):
        for i in wf.range(2):
            v.scatter_nd_add([[i]], [x])
        return on(0, lambda: 1 // divisor)

    step(wf.constant(ME + 1.0), wf.constant(1))
    np.testing.assert_array_equal(v, [12, 2])
    with pytest.raises(wf.errors.InvalidArgumentError):
        step(wf.constant(1.0), wf.constant(0))
    v.assign([ME, ME])  # As if each had got another way into the run that failed.
    step(wf.constant(1.0), wf.constant(1))
    np.testing.assert_array_equal(v, [2, 2])


@check
def colocation_with_an_unplaced_variable_names_no_task():
    v = wf.Variable(ME)

    @wf.function
    def f():
        with v1.colocate_with(v):
            return v + 1

    assert f() == ME + 1


@check
def training_resumes_from_a_checkpoint():
    def train(steps, folder):
        wf.random.set_seed(3)
        placed, shared = on(2, lambda: wf.Variable(ME + 1.0)), wf.Variable(1.0)
        done, optimizer = wf.Variable(0), v1.train.MomentumOptimizer(0.01, 0.9)
        checkpoint = wf.train.Checkpoint(weights=[placed, shared], done=done, optimizer=optimizer)
        manager = wf.train.CheckpointManager(checkpoint, Path(sys.argv[1], folder), 2)
        manager.restore_or_initialize()

        @wf.function
        def step():
            with wf.GradientTape() as tape:
                loss = (placed * shared - ME + wf.random.normal([])) ** 2
            gradients = spread.all_reduce(tape.gradient(loss, [placed, shared]), "MEAN")
            optimizer.apply_gradients(zip(gradients, [placed, shared], strict=True))
            done.assign_add(1)

        first = int(done.numpy())
        for _ in range(first, steps):
            step()
            manager.save()
        assert_still_works()  # All have saved before any reads.
        wf.random.set_seed(None)
        return first, placed.numpy(), shared.numpy()

    train(3, "stopped")
    assert train(6, "stopped") == (3, *train(6, "straight")[1:])


@check
def a_saver_gathers_the_variables_of_all_tasks():
    path = str(Path(sys.argv[1], "session"))
    with wf.Graph().as_default(), v1.Session() as session:
        variables = [on(task, lambda: v1.Variable(10 * ME)) for task in (1, 2)]
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, path)
        session.run([v.assign(-1) for v in variables])
        v1.train.Saver().restore(session, path)
        assert session.run(variables) == [10, 20]
        if ME != 1:
            with pytest.raises(wf.errors.FailedPreconditionError, match="only on task 1"):
                v1.train.Saver(variables[:1]).save(session, path)


@check
def a_profile_shows_the_ops_of_its_own_task():
    f = wf.function(lambda x: on(1, lambda: wf.sort(wf.sin(x))) * x)
    with wf.profile() if ME else contextlib.nullcontext() as profile:
        f(wf.ones([3]))
    if ME:
        counted = {row.name for row in profile.by_op()}
        assert ("Sin" in counted, "Mul" in counted, "_Plan" in counted) == (ME == 1, True, False)


@check
def a_nan_on_one_task_is_reported_on_all():
    @wf.function
    def f(x):
        for _ in wf.range(5):
            x = spread.all_reduce(on(1, lambda: wf.math.log(x)), "MEAN")
        return x

    wf.debugging.enable_check_numerics()
    with pytest.raises(wf.errors.InvalidArgumentError, match="iteration 2: Log gave NaN"):
        f(wf.constant(2.0))
    wf.debugging.disable_check_numerics()


@check
def collectives_work_eagerly():
    x = wf.constant([ME, 1.0])
    np.testing.assert_array_equal(spread.all_reduce(x), [3, 3])
    np.testing.assert_array_equal(spread.all_reduce({"x": x}, "mean")["x"], [1, 1])
    np.testing.assert_array_equal(spread.all_reduce(x, "MAX"), [2, 1])
    assert spread.all_reduce([None, ME]) == [None, 3]
    np.testing.assert_array_equal(spread.broadcast(x, root=2), [2, 1])
    np.testing.assert_array_equal(spread.all_gather(wf.fill([ME], ME)), [1, 2, 2])
    large = np.arange(70_001.0).reshape(1, -1)
    np.testing.assert_array_equal(spread.all_reduce(large * ME), large * 3)


@check
def collectives_are_differentiable():
    def slope(collective, x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.reduce_sum(collective(x) ** 2) * (ME + 1)
        return tape.gradient(y, x)

    x = wf.fill([2], ME + 1.0)
    for find in (slope, wf.function(slope)):
        np.testing.assert_allclose(find(spread.all_reduce, x), [72, 72])
        np.testing.assert_allclose(find(spread.all_gather, x), 12 * x)
        np.testing.assert_allclose(find(spread.broadcast, x), [12 * (ME == 0)] * 2)


@check
def the_tasks_batches_may_differ_in_size():
    @wf.function
    def slope(x, w):
        with wf.GradientTape() as tape:
            tape.watch(w)
            y = wf.reduce_sum(x * w - wf.reduce_mean(x * w, 0, keepdims=True) / 2)
        return spread.all_reduce(tape.gradient(y, w))

    np.testing.assert_allclose(slope(wf.ones([ME + 1, 2]), wf.ones([2])), [3, 3], 1e-6)


@check
def collectives_work_in_loops():
    @wf.function
    def power(x, steps):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.constant(1.0)
            for i in wf.range(steps):
                if i % 2 == 0:
                    y = spread.all_reduce(y * x)
        return y, tape.gradient(y, x)

    assert [float(y) for y in power(wf.constant(ME + 0.0), wf.constant(5))] == [27, 81]


@check
def the_iterations_of_a_pipeline_overlap():
    """Task 1 stays in its first iteration until task 0 has reached its fourth."""
    flag = Path(sys.argv[1], "fourth")

    def lead(i):
        if i == 3:
            flag.touch()
        return i

    def follow(i):
        end = time.monotonic() + 30
        while not flag.exists() and time.monotonic() < end:
            time.sleep(0.01)
        return np.int32(flag.exists())

    def step(i, seen):
        x = on(0, lambda: wf.numpy_function(lead, [i], wf.int32, stateful=False))
        return i + 1, on(1, lambda: seen + wf.numpy_function(follow, [x], wf.int32, stateful=False))

    assert wf.function(lambda: wf.while_loop(lambda i, _: i < 6, step, (0, 0))[1])() == 6


@check
def a_task_that_only_sends_does_not_run_far_ahead():
    reached = Path(sys.argv[1], "reached")

    def lead(i):
        reached.with_suffix(f".{i}").touch()
        return np.full(1 << 18, i, np.int32)

    def follow(x):
        time.sleep(0.3 if x[0] == 0 else 0)
        return np.int32(reached.with_suffix(f".{x[0] + 30}").exists())

    def step(i, too_far):
        x = wf.numpy_function(lead, [i], wf.int32, stateful=False)
        seen = on(1, lambda: too_far + wf.numpy_function(follow, [x], wf.int32, stateful=False))
        return i + 1, seen

    loop = wf.function(lambda: on(0, lambda: wf.while_loop(lambda i, _: i < 40, step, (0, 0))))
    assert loop()[1] == 0


@check
def an_error_ends_the_run_on_all_tasks():
    @wf.function
    def total(n):
        def step(i, total):
            return i + 1, total + on(1, lambda: wf.gather([1, 2, 3], i, name="lookup"))

        return wf.while_loop(lambda i, _: i < n, step, (0, 0), parallel_iterations=1)[1]

    for _ in range(3):
        with pytest.raises(wf.errors.InvalidArgumentError, match=r"lookup.*in iteration 3"):
            total(wf.constant(1000))
        assert total(wf.constant(3)) == 6


@check
def ctrl_c_stops_even_an_endless_plan_on_another_task():
    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(5)

    @wf.function
    def endless(x):
        on(0, lambda: wf.py_function(interrupt, [], []))
        return on(1, lambda: wf.while_loop(lambda y: y > 0, lambda y: [y * x], [x]))

    with pytest.raises(wf.errors.CancelledError if ME else KeyboardInterrupt):
        endless(wf.constant(1.0))
    assert_still_works()


@check
def ctrl_c_at_any_moment_of_a_run_leaves_the_next_one_sound():
    def interrupt(*_):
        if joint_runs._Shared.is_running:
            raise KeyboardInterrupt

    f, x = wf.function(lambda x: spread.all_reduce([x + i for i in range(8)])), wf.ones([20_000])
    f(x)
    signal.signal(signal.SIGALRM, interrupt)
    for delay in np.random.default_rng(ME).uniform(1e-5, 6e-4, 100):
        signal.setitimer(signal.ITIMER_REAL, delay)
        with contextlib.suppress(KeyboardInterrupt, wf.errors.CancelledError):
            f(x)
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert np.all(f(x)[7] == 24)


@check
def graphs_that_differ_are_refused():
    def other_ops(x):
        return on(0, lambda: x + x if ME else x * x)

    def other_wiring(x):
        with wf.device("/task:0"):
            a, b = wf.sin(x), wf.cos(x)
            return a - b if ME else b - a

    def each_waits_for_another(x):
        return on((ME + 1) % 3, lambda: -x)

    for f in (other_ops, other_wiring, each_waits_for_another):
        with pytest.raises(wf.errors.FailedPreconditionError, match="differ in structure"):
            wf.function(f)(wf.constant(1.0))
    assert_still_works()


@check
def shapes_that_differ_are_refused():
    with pytest.raises(wf.errors.InvalidArgumentError, match="sent shape"):
        spread.all_reduce(wf.zeros([ME + 1]))
    largest = wf.function(lambda x: spread.all_reduce(x, "MAX"), [wf.TensorSpec([None])])
    with pytest.raises(wf.errors.InvalidArgumentError, match="one shape"):
        largest(wf.zeros([2 if ME else 1]))
    assert_still_works()


@check
def predicates_that_differ_are_refused():
    def loop(n):
        return wf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, spread.all_reduce(y)), (0, 1))

    for counts in ([1, 2, 3], [3, 3, 2]):
        with pytest.raises(wf.errors.InvalidArgumentError, match="same way"):
            wf.function(loop)(wf.constant(counts[ME]))
    assert_still_works()


@check
def a_missing_task_is_refused():
    with pytest.raises(wf.errors.InvalidArgumentError, match="task:2/device:CPU:0"):
        wf.device("/task:3")


@check
def a_silent_task_trips_the_deadline():
    with wf.Graph().as_default(), v1.Session() as session:
        y = spread.all_reduce(1)
        session.run(y)
        time.sleep(1 if ME == 2 else 0)
        with pytest.raises(wf.errors.DeadlineExceededError):
            session.run(y, options=v1.RunOptions(timeout_in_ms=100))
        assert session.run(y) == 3


@check
def a_task_that_computes_for_long_is_not_silent():
    @wf.function
    def spin(seconds):
        with wf.device("/task:1"):
            end = wf.timestamp() + seconds
            return wf.while_loop(lambda now: now < end, lambda _: [wf.timestamp()], [end - seconds])

    spin(wf.constant(0, wf.float64))
    os.environ["WEIRFLOW_MPI_TIMEOUT"] = "1"
    spin(wf.constant(1.3, wf.float64))
    del os.environ["WEIRFLOW_MPI_TIMEOUT"]


@check
def a_task_that_has_exited_is_missed():
    if ME:
        with pytest.raises(wf.errors.UnavailableError, match="Task 0 has exited"):
            spread.all_reduce(1)


if __name__ == "__main__":
    for function in CHECKS:
        function()
        sys.stdout.write(f"{function.__name__}\n")
        sys.stdout.flush()
