"""Loops on a GPU: when the host waits, what a CUDA graph replays, and how a bad value surfaces."""

import threading

import numpy as np
import pytest

import weirflow as wf

START = np.linspace(-1, 1, 2048, dtype=np.float32).reshape(32, 64)


def mix(x):
    """Four kernels that do not fuse."""
    return wf.sin(wf.reverse(wf.tanh(wf.reverse(x, [0])) + x, [1]))


def on_both(function, *args):
    """Its results on the GPU, which must be the CPU's."""
    wanted = wf.function(function)(*args)
    with wf.device("/gpu:0"):
        found = wf.function(function)(*map(wf.convert_to_tensor, args))
    for pair in zip(wf.nest.flatten(found), wf.nest.flatten(wanted), strict=True):
        np.testing.assert_allclose(*pair, rtol=2e-5, atol=2e-5)
    return found


def counted(x, count):
    for i in wf.range(count):
        x = mix(x) * wf.cos(wf.cast(i, x.dtype))
    return x


def timed(x, end):
    t = wf.constant(0.0)
    while t < end:
        x, t = mix(x) + t, t + 0.25
    return x


def with_slope(loop):
    def function(x, bound):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x, bound)
        return y, tape.gradient(y, x)

    return function


def counts_of(counts, function, *args):
    """For a second call, so that constants are on the GPU already."""
    with wf.device("/gpu:0"):
        traced, tensors = wf.function(function), [wf.constant(x) for x in args]
        traced(*tensors)
        counts.clear()
        traced(*tensors)
    return dict(counts)


@pytest.mark.usefixtures("cupy", "executor")
@pytest.mark.parametrize(("loop", "bound"), [(counted, 7), (timed, 2.0), (counted, 0)])
def test_values_and_gradients_are_the_cpus(loop, bound):
    y, slope = on_both(with_slope(loop), START, wf.constant(bound))
    assert "GPU" in y.device and "GPU" in slope.device


@pytest.mark.parametrize("function", [counted, with_slope(counted)])
def test_a_counted_loop_never_waits_and_replays_a_graph(counts, function):
    found = counts_of(counts, function, START, 40)
    assert found["replays"] >= 40 and not {"waits", "downloads", "uploads", "captures"} & {*found}
    assert found["launches"] <= 2 * found["replays"] + 5


def test_a_small_branch_that_becomes_a_select_stays_on_the_gpu(counts):
    def skip(x, count):
        i = wf.constant(0)
        while i < count:
            if i % 3 == 0:
                x, i = x * 1.5, i + 1
            x, i = wf.sin(x) + wf.cast(i, x.dtype), i + 1
        return x

    on_both(with_slope(skip), START[0, :8], 9)
    assert "waits" not in counts_of(counts, with_slope(skip), START[0, :8], 9)


def test_indices_are_not_fetched_for_their_shape(counts):
    def total(labels, count):
        x = labels = labels[:count]
        for i in wf.range(3):
            x += wf.reduce_sum(x[i : wf.shape(labels)[0] - i])
        return x

    labels = np.arange(200, dtype=np.int32)
    on_both(total, labels, wf.constant(100))
    assert "waits" not in counts_of(counts, total, labels, 100)


def test_a_clock_that_depends_on_no_data_is_a_counter(counts):
    assert "waits" not in counts_of(counts, timed, START, 5.0)


def test_a_loop_that_depends_on_data_waits_once_an_iteration(counts):
    def halve(x):
        while x[3, 5] > 1.0:
            x = x / 2
        return x

    assert counts_of(counts, halve, np.full((8, 8), 1024, np.float32))["waits"] == 11


def test_rows_picked_by_the_counter_keep_the_rest_in_a_graph(counts):
    def scan(rows):
        return wf.scan(lambda x, row: mix(x) + row, rows, wf.constant(START))

    rows = START[:20]
    on_both(scan, rows)
    found = counts_of(counts, scan, rows)
    assert found["replays"] == 20 and "waits" not in found


@pytest.mark.usefixtures("cupy")
def test_shapes_that_change_are_launched_one_by_one():
    def grow(x):
        for _ in wf.range(6):
            x = wf.concat([mix(x), x[:1]], 0)
        return x

    on_both(with_slope(lambda x, _: grow(x)), START, 0)


@pytest.mark.usefixtures("cupy")
def test_a_graph_keeps_its_buffers_and_follows_large_inputs():
    step = wf.function(lambda x, table: mix(x + table[7:39, :64] * table[:32, 64:128]))
    results = []
    for number in range(12):
        table = np.full((300, 300), number % 3, np.float32)
        with wf.device("/gpu:0"):
            results.append((step(wf.constant(START + number), wf.constant(table)), table, number))
            wf.constant(START) * np.nan  # It would take any buffer that had been let go.
    for found, table, number in results:
        np.testing.assert_allclose(found, step(START + number, table), atol=1e-6)


@pytest.mark.usefixtures("cupy")
def test_threads_share_a_function():
    function, found = wf.function(counted), {}

    def work(number):
        with wf.device("/gpu:0"):
            found[number] = function(wf.constant(START * number), wf.constant(10)).numpy()

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number in range(4):
        np.testing.assert_allclose(found[number], function(START * number, 10), atol=1e-6)


def test_a_bad_value_is_raised_at_the_end_and_stops_updates_where_the_cpu_would(counts):
    def run(device):
        with wf.device(device):
            total = wf.Variable(np.zeros(100, np.int32))

            @wf.function
            def divide(x, count):
                for i in wf.range(count):
                    total.assign_add(wf.reverse(wf.reverse(x, [0]) // (x - i), [0]))

            sixes = wf.constant(np.full(100, 6, np.int32))
            divide(sixes, wf.constant(1))
            counts.clear()
            with pytest.raises(wf.errors.InvalidArgumentError, match=r"test_loops.py.*zero"):
                divide(sixes, wf.constant(20))
            waits = counts["waits"]
            divide(sixes, wf.constant(1))
        return total.numpy()[0], waits

    assert run("/gpu:0") == (run("/cpu:0")[0], 1)


@pytest.mark.usefixtures("cupy")
def test_an_error_of_shapes_names_its_node_and_iteration():
    @wf.function
    def shrink(x):
        y = x
        for _ in wf.range(5):
            y = mix(y + x)[1:]
        return y

    pattern = r"AddV2 .*test_loops.py:\d+, in iteration 1: "
    for device in ("/cpu:0", "/gpu:0"):
        with wf.device(device), pytest.raises(wf.errors.InvalidArgumentError, match=pattern):
            shrink(wf.constant(START))


def test_saved_values_can_wait_on_the_host(counts):
    from simulated_cupy.cuda import pool

    def peak_and_slope(swap_memory):
        def loop(x, count):
            step = lambda i, x: (i + 1, mix(x))  # noqa: E731
            return wf.while_loop(lambda i, _: i < count, step, (0, x), swap_memory=swap_memory)[1]

        with wf.device("/gpu:0"):
            pool.peak = before = pool.used
            slope = wf.function(with_slope(loop))(wf.constant(START), wf.constant(200))[1]
        return pool.peak - before, slope.numpy()

    (kept, wanted), (swapped, found) = peak_and_slope(False), peak_and_slope(True)
    np.testing.assert_array_equal(found, wanted)
    assert kept > 200 * START.nbytes and swapped < 40 * START.nbytes


@pytest.mark.usefixtures("cupy")
def test_a_tensor_array_is_a_value():
    def fork(x):
        first = wf.TensorArray(wf.float32, 3, element_shape=x.shape).write(0, x)
        for i in wf.range(1, 3):
            first = first.write(i, mix(first.read(i - 1)))
        return first.write(1, -x).stack(), first.write(2, x).stack(), first.size()

    on_both(with_slope(lambda x, _: fork(x)[:2]), START, 0)


@pytest.mark.usefixtures("cupy")
def test_a_tape_outside_differentiates_a_function_twice():
    def curvature(x):
        function = wf.function(counted)
        with wf.GradientTape() as outer:
            outer.watch(x)
            with wf.GradientTape() as inner:
                inner.watch(x)
                y = function(x, wf.constant(3))
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x)

    with wf.device("/gpu:0"):
        x = wf.constant(START)
    np.testing.assert_allclose(curvature(x), curvature(wf.constant(START)), atol=1e-4)


@pytest.mark.usefixtures("cupy")
def test_a_session_places_nodes_and_variables_and_obeys_its_timeout():
    v1 = wf.compat.v1
    with wf.Graph().as_default() as graph:
        x = v1.placeholder(wf.float32, [None, 64])
        with wf.device("/gpu:0"):
            variable = wf.Variable(START)
            update = variable.assign_add(mix(x))
            endless = wf.while_loop(lambda y: True, lambda y: [mix(y)], [x])
        start = v1.global_variables_initializer()
    with v1.Session(graph=graph) as session:
        session.run(start)
        with pytest.raises(wf.errors.DeadlineExceededError):
            session.run(endless, {x: START[:2]}, options=v1.RunOptions(timeout_in_ms=50))
        found = [session.run(update, {x: START}) for _ in range(4)][-1]
    np.testing.assert_allclose(found, START + 4 * mix(START), atol=1e-5)


@pytest.mark.usefixtures("cupy")
def test_explain_shows_each_transfer(capsys):
    def report(x):
        with wf.device("/gpu:0"):
            for _ in wf.range(3):
                x = mix(x)
                wf.print(x)
        return x

    wf.explain(report, START)
    launches, _, transfers = (
        capsys.readouterr().out.partition("Launches:")[2].partition("Transfers:")
    )
    assert "GPU:0, in each iteration, a CUDA graph once its shapes repeat: ReverseV2" in launches
    first, second = transfers.strip().splitlines()
    assert first.startswith("the host to GPU:0: ")
    assert "GPU:0 to the host, in each iteration: Sin" in second and "test_loops.py" in second


@pytest.mark.usefixtures("cupy")
def test_profiles_and_checks_of_numerics_work():
    with wf.device("/gpu:0"):
        x, function = wf.constant(START), wf.function(counted)
        with wf.profile() as profile:
            function(x, wf.constant(3)).numpy()
        assert "test_loops.py" in str(profile)
        wf.debugging.enable_check_numerics()
        try:
            for log in (wf.math.log, wf.function(lambda x: wf.math.log(x))):
                with pytest.raises(wf.errors.InvalidArgumentError, match=r"test_loops.py.*Log"):
                    log(x)
        finally:
            wf.debugging.disable_check_numerics()
