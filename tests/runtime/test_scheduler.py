"""The frame executor lets iterations and kernels overlap, within bounds."""

import numpy as np
import pytest

import weirflow as wf
from weirflow.lowering.pipeline import compile_function
from weirflow.lowering.settings import override


def scheduled(function, *inputs):
    """The function's results under the frame executor, and the scheduler that gave them."""
    inputs = [wf.constant(value) for value in inputs]
    graph = wf.function(function, autograph=False).get_concrete_function(*inputs).graph
    with override(executor="frames", optimize=False):
        executable = compile_function(graph, graph.outputs)
    return executable(inputs), executable.idle[0]


def products(width):
    """A loop with a cheap counter, and a dear product that no later one waits for."""

    def function(x):
        def body(i, total):
            return i + 1, total + (x + wf.cast(i, wf.float32)) @ x

        return wf.while_loop(lambda i, _: i < 12, body, (0, x), parallel_iterations=width)[1]

    return function


@pytest.mark.parametrize("width", [1, 2, 5])
def test_iterations_overlap_up_to_parallel_iterations(width):
    (total,), scheduler = scheduled(products(width), np.eye(200, dtype=np.float32))
    assert scheduler.most_iterations == width
    np.testing.assert_array_equal(total, 13 * np.eye(200) + sum(range(12)))


@pytest.mark.parametrize(("threads", "width", "most"), [(1, 5, 1), (4, 1, 1), (2, 5, 2)])
def test_kernels_overlap_if_threads_and_iterations_allow(set_threads, threads, width, most):
    set_threads(threads)
    _, scheduler = scheduled(products(width), np.eye(200, dtype=np.float32))
    assert scheduler.most_kernels >= 2 if most > 1 else scheduler.most_kernels == 1


@pytest.mark.parametrize("width", [1, 2, 4])
def test_the_order_of_events_shows_the_overlap_and_the_bound(width):
    events = []

    def note(what, *inputs):
        def kernel(i, *_):
            events.append((what, int(i)))
            return i

        return wf.numpy_function(kernel, inputs, wf.int32, stateful=False)

    def body(i, last):
        return i + 1, note("end", note("middle", note("start", i), last))

    scheduled(
        lambda n: wf.while_loop(lambda i, _: i < n, body, (0, 0), parallel_iterations=width), 10
    )
    assert [i for what, i in events if what == "end"] == list(range(10))
    under_way = np.cumsum([{"start": 1, "middle": 0, "end": -1}[what] for what, _ in events])
    assert under_way.max() == width


def test_an_error_on_a_worker_waits_for_the_others(set_threads, assert_no_leak):
    set_threads(4)

    def function(x, rows):
        return [x @ x, wf.gather(x, rows, name="lookup"), x @ -x, x @ (x + x)]

    def fail():
        with pytest.raises(wf.errors.InvalidArgumentError, match=r"'lookup'.*300"):
            scheduled(function, np.eye(300), np.arange(301))

    assert_no_leak(fail)
