import numpy as np
import pytest

import weirflow as wf
from weirflow.lowering import side_by_side
from weirflow.lowering.pipeline import compile_function
from weirflow.lowering.settings import override


@pytest.fixture(autouse=True)
def two_threads_and_every_run_slow(monkeypatch):
    monkeypatch.setattr(side_by_side, "_SLOW", -1)
    wf.config.threading.set_intra_op_parallelism_threads(2)
    yield
    wf.config.threading.set_intra_op_parallelism_threads(0)


def iterate(step, x, n):
    return wf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, step(i, y)), (0, x))[1]


def compiled(program, *inputs):
    graph = wf.function(program, autograph=False).get_concrete_function(*inputs).graph
    with override(executor="plan"):
        return compile_function(graph, graph.outputs)


def test_independent_loops_overlap_and_give_the_same_bits():
    calls = wf.Variable(0)

    def program(x, n):
        calls.assign_add(1)
        first = iterate(lambda i, y: wf.sin(y) + x, x * 2, n) + 1
        second = iterate(lambda i, y: wf.cos(y), x - 1, n)
        return first, iterate(lambda i, y: y * 0.5, first * second, 3), calls + 0

    inputs = [wf.constant([0.5, 1.5]), wf.constant(20_000)]
    run = compiled(program, *inputs)
    results = [run(inputs) for _ in range(4)]
    assert run.scheduled.idle[0].most_kernels == 2
    assert [int(result[2]) for result in results] == [1, 2, 3, 4]
    for planned, overlapped in zip(results[0][:2], results[3], strict=False):
        np.testing.assert_array_equal(planned, overlapped)


def test_an_error_in_one_loop_ends_the_other():
    size = 20_000  # Enough for both loops to be worth a thread.

    def program(n):
        endless = wf.while_loop(lambda k: (k < size) | (n > size), lambda k: [k + 1], [0])[0]
        ones = wf.ones([size], wf.int32)
        return endless, iterate(lambda i, y: y + wf.gather(ones, i, name="lookup"), 0, n)

    run = compiled(program, wf.constant(size))
    for _ in range(3):
        assert [int(y) for y in run([wf.constant(size)])] == [size, size]
    with pytest.raises(wf.errors.InvalidArgumentError, match=rf"lookup.*iteration {size}"):
        run([wf.constant(size + 1)], 30)


def test_loops_that_wait_for_each_other_stay_one_plan():
    total = wf.Variable(0)

    def by_data(x):
        return iterate(lambda i, y: y * x, iterate(lambda i, y: y + x, x, x), x)

    def by_effects(x):
        return [iterate(lambda i, y, k=k: total.assign_add(k) + y, x, x) for k in (1, 2)]

    for program in (by_data, by_effects):
        assert not isinstance(compiled(program, wf.constant(3)), side_by_side.SideBySide)
