"""recompute_grad, and loops with checkpoints."""

import functools

import numpy as np
import pytest

import weirflow as wf
from derivatives import (
    DIRECTION,
    POINT,
    PROGRAMS,
    bytes_needed,
    check_slope,
    close,
    counted,
    difference,
    eager,
    repeat,
    slope_of,
    traced,
    until_large,
    with_custom_gradient,
)


def checkpointed(program):
    return functools.partial(program, checkpoints=2)


def with_checkpoints(count, step, state):
    return repeat(count, step, state, checkpoints=2)


def in_one_block(count, step, state):
    return wf.recompute_grad(lambda y: functools.reduce(lambda y, i: step(i, y), range(count), y))(
        state
    )


modes = pytest.mark.parametrize("mode", [eager, traced])
forgetting = pytest.mark.parametrize("forgetful", [checkpointed, wf.recompute_grad])
loops = pytest.mark.parametrize("loop", [with_checkpoints, in_one_block])


@forgetting
@pytest.mark.parametrize("program", PROGRAMS)
def test_gradient_is_unchanged(forgetful, program):
    f, expected = forgetful(program), slope_of(program)(wf.constant(POINT))
    for slope in slope_of(f), traced(slope_of(f)), slope_of(traced(f)):
        close(slope(wf.constant(POINT)), expected, 1e-12)


@forgetting
@modes
@pytest.mark.parametrize("program", [counted, with_custom_gradient])
def test_second_order_and_forward_mode(forgetful, mode, program):
    slope = slope_of(forgetful(program))
    check_slope(mode(slope_of(slope)), slope_of(program))
    product = mode(lambda x: wf.jvp(slope, [x], [DIRECTION])[1])
    close(product(wf.constant(POINT)), difference(slope_of(program), POINT), 1e-5)


@forgetting
def test_under_vectorized_map_and_jacobian(forgetful):
    rows, f = wf.constant([POINT, POINT * 0.1]), forgetful(until_large)
    expected = [slope_of(until_large)(row) for row in rows]
    close(wf.vectorized_map(slope_of(f), rows), expected)
    close(traced(slope_of(lambda x: wf.vectorized_map(f, x)))(rows), expected)

    def jacobian(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.tile(f(x), [6])
        return wf.linalg.matvec(tape.jacobian(y, x)[:3], [1.0, -2.0, 0.5], transpose_a=True)

    for each in jacobian, traced(jacobian):
        close(each(rows[0]), expected[0])


@pytest.mark.parametrize("checkpoints", [1, 2, 3, 10])
def test_every_trip_count(checkpoints):
    def slope(options, count):
        def step(i, y):
            return wf.sin(y + wf.cast(i, y.dtype)) * 0.1 + y

        return wf.grad(lambda x: repeat(count, step, x, **options))(np.float64(0.5))

    plain, bounded = (
        traced(functools.partial(slope, o)) for o in ({}, {"checkpoints": checkpoints})
    )
    for count in map(wf.constant, [*range(32), 100, 101, 333]):
        close(bounded(count), plain(count), 1e-12)


@loops
@modes
def test_same_random_numbers_and_no_repeated_effects(loop, mode):
    steps, calls = wf.Variable(0.0), []

    def sample():
        calls.append(None)
        return np.float32(len(calls))

    def step(i, y):
        called = wf.numpy_function(sample, [], wf.float32)
        noise = wf.cond(y > 0.0, lambda: wf.random.uniform([], 1.0, 2.0), lambda: 1.0)
        return y * noise * steps.assign_add(1.0) * wf.reshape(called, [])

    value, slope = mode(wf.value_and_grad(lambda x: loop(5, step, x)))(wf.constant(1.0))
    close(slope, value)
    assert (float(steps), len(calls)) == (5, 5)


@loops
@modes
def test_variables_count_as_they_were_read(loop, mode):
    steady, changing = wf.Variable([2.0, 7.0]), wf.Variable(1.0)

    def step(i, y):
        y = repeat(2, lambda _, z: z * steady.sparse_read(0), y) * changing
        changing.assign_add(1.0)
        return y

    @mode
    def slopes():
        with wf.GradientTape() as tape:
            y = loop(3, step, wf.constant(1.0))
        steady.assign([0.0, 0.0])
        return list(map(wf.convert_to_tensor, tape.gradient(y, [steady, changing])))

    of_steady, of_changing = slopes()
    close(of_steady, [6 * 2.0**5 * 6, 0.0])
    close(of_changing, 2.0**6 * 11)


@loops
def test_py_function_runs_once_and_keeps_its_gradient(loop):
    calls = []

    def square(y):
        calls.append(None)
        return y * y

    def program(x):
        return loop(3, lambda i, y: wf.reshape(wf.py_function(square, [y], y.dtype), []), x)

    close(traced(wf.grad(program))(wf.constant(1.5)), 8 * 1.5**7)
    assert len(calls) == 3


@loops
def test_changing_variable_in_an_inner_loop_is_refused(loop):
    scale = wf.Variable(1.0)

    def program(x):
        return loop(3, lambda i, y: repeat(2, lambda _, z: z * scale.assign_add(1.0), y), x)

    close(traced(program)(wf.constant(1.0)), 5040.0)
    with pytest.raises(LookupError, match=r"ReadVariableOp.*test_recomputation.py.*compute again"):
        traced(wf.grad(program))(wf.constant(1.0))


@pytest.mark.parametrize(("mode", "count"), [(eager, 100), (traced, 100), (traced, 1000)])
def test_checkpoints_bound_the_memory(mode, count):
    @mode
    @wf.grad
    def slope(x):
        return wf.reduce_sum(repeat(count, lambda i, y: wf.sin(y), x, checkpoints=10))

    assert bytes_needed(slope, wf.ones([10_000])) < 35 * 40_000


@modes
def test_recompute_grad_keeps_one_block_at_a_time(mode):
    @mode
    @wf.grad
    def slope(x):
        for _ in range(10):
            x = in_one_block(10, lambda i, y: wf.sin(y), x)
        return wf.reduce_sum(x)

    assert bytes_needed(slope, wf.ones([10_000])) < 35 * 40_000


@pytest.mark.parametrize(("checkpoints", "error"), [(0, ValueError), (2.5, TypeError)])
def test_bad_checkpoints(checkpoints, error):
    with pytest.raises(error, match="`checkpoints`"):
        repeat(1, lambda i, y: y, 1.0, checkpoints=checkpoints)


def test_tensor_array_that_is_only_written_is_not_copied_into_checkpoints():
    @traced
    @wf.grad
    def slope(x):
        def step(i, state):
            y = wf.sin(state[0])
            return y, state[1].write(i, y)

        state = x, wf.TensorArray(x.dtype, 10_000)
        return wf.reduce_sum(repeat(10_000, step, state, checkpoints=100)[1].stack())

    assert bytes_needed(slope, wf.ones([8])) < 10 * 320_000


def test_gradients_survive_a_graph_def():
    with wf.Graph().as_default() as graph:
        x = wf.compat.v1.placeholder(wf.float64, [3], name="x")
        wf.identity(slope_of(wf.recompute_grad(checkpointed(counted)))(x), name="slope")
    with wf.Graph().as_default(), wf.compat.v1.Session() as session:
        wf.import_graph_def(graph.as_graph_def(), name="")
        found = session.run("slope:0", {"x:0": POINT})
    close(found, slope_of(counted)(wf.constant(POINT)))
