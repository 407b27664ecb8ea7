"""vectorized_map and the Jacobians, against loops."""

import numpy as np
import pytest

import weirflow as wf
from derivatives import (
    POINT,
    PROGRAMS,
    branching,
    close,
    counted,
    difference,
    eager,
    looking_up,
    nested,
    repeat,
    slope_of,
    through_arrays,
    traced,
    until_large,
    with_custom_gradient,
    with_inner_gradient,
)

ROWS = np.array([POINT, [2.0, 2.0, 2.0], [0.8, 0.1, -0.2], [-0.05, 0.4, 0.02]])


def row_by_row(function, rows=ROWS):
    return np.array([function(wf.constant(row)) for row in rows])


def strictly(function):
    return lambda rows: wf.vectorized_map(function, rows, fallback_to_while_loop=False)


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients_are_those_of_a_loop(program):
    rows, slope = wf.constant(ROWS), slope_of(program)
    close(wf.vectorized_map(program, rows), row_by_row(program))
    close(wf.vectorized_map(slope, rows), row_by_row(slope))
    close(traced(slope_of(lambda x: wf.vectorized_map(program, x)))(rows), row_by_row(slope))


@pytest.mark.parametrize(
    "program",
    [
        *(until_large, nested, branching, through_arrays, looking_up, with_inner_gradient),
        *(slope_of(counted), slope_of(through_arrays), slope_of(with_custom_gradient)),
    ],
)
def test_these_need_no_loop_over_the_rows(program):
    mapped = wf.function(strictly(program), input_signature=[wf.TensorSpec([None, 3], wf.float64)])
    close(mapped(ROWS), row_by_row(program))
    assert mapped(ROWS[:0]).shape == (0, 3)


def test_lanes_outside_a_branch_neither_fail_nor_spin_nor_leak_nan():
    table = wf.constant([1.0, 2.0])

    def risky(x):
        wf.debugging.assert_positive(x)
        root = wf.while_loop(lambda y: y < 100.0, lambda y: [y * 2.0], [wf.sqrt(x)])[0]
        return root * table[wf.cast(x, wf.int32) // 4]

    mapped = strictly(lambda x: wf.cond(x > 0.0, lambda: risky(x), lambda: -x))
    value, pull_back = wf.vjp(mapped, wf.constant([4.0, 0.0, -40.0, 1.0]))
    close(value, [256.0, 0.0, 40.0, 128.0])
    close(pull_back(wf.ones([4]))[0], [32.0, -1.0, -1.0, 64.0])


def test_each_lane_stops_at_its_own_time():
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    close(strictly(collatz)(wf.constant([1, 27, 6, 2])), [0, 111, 8, 1])


def test_switch_case_with_an_index_out_of_range():
    def pick(i):
        return wf.switch_case(i, [lambda: "a", lambda: "b", lambda: "c"])

    assert strictly(pick)(wf.constant([1, -1, 0, 7])).numpy().tolist() == [b"b", b"c", b"a", b"c"]


@pytest.mark.parametrize("mode", [eager, traced])
def test_effects_happen_as_in_a_loop(mode):
    total = wf.Variable(0)

    def count(n):
        return repeat(n, lambda i, _: total.assign_add(1), 0)

    close(mode(lambda x: wf.vectorized_map(count, x))(wf.constant([2, 0, 3])), [2, 0, 5])
    with pytest.raises(ValueError, match=r"AssignAddVariableOp.*row by row"):
        strictly(count)(wf.constant([1]))


def test_draws_differ_between_lanes_iterations_and_calls():
    def draw(n):
        return repeat(n, lambda i, y: wf.stack([y[1], wf.random.uniform([])]), wf.zeros([2]))

    for mapped in strictly(draw), traced(strictly(draw)):
        assert np.unique([mapped(wf.constant([2, 3, 2])) for _ in range(2)]).size == 12


def test_shapes_that_differ_between_lanes():
    def positive_sum(x):
        return wf.reduce_sum(wf.boolean_mask(x, x > 0.0))

    close(wf.vectorized_map(positive_sum, ROWS), np.maximum(ROWS, 0).sum(1))


def test_op_without_a_rule_runs_in_a_loop():
    def spread(x):
        return wf.linalg.tensor_diag(x) * 2.0

    close(wf.vectorized_map(spread, ROWS), row_by_row(spread))


def test_nests_broadcasting_and_maps_of_maps():
    def combine(row):
        return {"sum": row["a"] + row["b"], "none": None, "one": 1.0}

    found = wf.vectorized_map(combine, {"a": ROWS, "b": ROWS[:1]})
    close(found["sum"], ROWS + ROWS[0])
    close(found["one"], np.ones(4))
    assert found["none"] is None
    stacked = np.stack([ROWS, ROWS[::-1] * 0.5])
    close(strictly(strictly(counted))(stacked), [row_by_row(counted, x) for x in stacked])
    close(
        wf.vectorized_map(strictly(until_large), stacked),
        [row_by_row(until_large, x) for x in stacked],
    )


def test_shared_variable_gets_the_sum_through_a_custom_gradient():
    weight = wf.Variable(2.0)

    @wf.custom_gradient
    def scaled(x):
        return x * weight, lambda dy, variables: (dy, [10.0 * dy * x])

    with wf.GradientTape() as tape:
        y = strictly(scaled)(wf.constant([1.0, 2.0]))
    close(tape.gradient(y, weight), 30.0)


def test_forward_mode_inside_and_outside():
    def tangent(program):
        return lambda x: wf.jvp(program, [x], [wf.ones_like(x)])[1]

    close(strictly(tangent(nested))(ROWS), row_by_row(tangent(nested)))
    close(tangent(strictly(nested))(wf.constant(ROWS)), row_by_row(tangent(nested)))


@pytest.mark.parametrize("elems", [1.0, [], (np.ones(2), np.ones(3))])
def test_bad_elems(elems):
    with pytest.raises(ValueError, match="first axes"):
        wf.vectorized_map(lambda x: x, elems)


def jacobian_of(program, method="jacobian", **options):
    def jacobian(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = program(x)
        return getattr(tape, method)(y, x, **options)

    return jacobian


def by_differences(program):
    return np.stack([difference(program, POINT, axis) for axis in np.eye(3)], -1)


@pytest.mark.parametrize("program", PROGRAMS)
def test_jacobian(program):
    def wide(f):
        return lambda x: f(x) * np.arange(6.0)[:, None]

    expected = by_differences(wide(program))
    for f in program, traced(program):
        close(jacobian_of(wide(f))(wf.constant(POINT)), expected, 1e-5)
    close(traced(jacobian_of(wide(program)))(wf.constant(POINT)), expected, 1e-5)


@pytest.mark.parametrize("options", [{"parallel_iterations": 2}, {"experimental_use_pfor": False}])
@pytest.mark.parametrize("shape", [[None], None])
def test_jacobian_in_groups_and_of_unknown_shape(options, shape):
    signature = [wf.TensorSpec(shape, wf.float64)]
    jacobian = wf.function(jacobian_of(counted, **options), input_signature=signature)
    close(jacobian(POINT), by_differences(counted))


@pytest.mark.parametrize("mode", [eager, traced])
def test_jacobian_is_differentiable(mode):
    hessian = jacobian_of(jacobian_of(lambda x: wf.tile(counted(x), [6])))
    expected = by_differences(jacobian_of(counted))
    close(mode(hessian)(wf.constant(POINT))[:3], expected, 1e-5)


@pytest.mark.parametrize("mode", [eager, traced])
def test_batch_jacobian(mode):
    found = mode(jacobian_of(strictly(until_large), "batch_jacobian"))(wf.constant(ROWS))
    close(found, row_by_row(jacobian_of(until_large)))
    with pytest.raises(ValueError, match=r"\[3, 4\] and \[4, 3\]"):
        mode(jacobian_of(wf.transpose, "batch_jacobian"))(wf.constant(ROWS))


@pytest.mark.parametrize("mode", [eager, traced])
def test_unconnected_and_empty_jacobians(mode):
    x = wf.ones([2, 3])
    assert mode(jacobian_of(wf.stop_gradient))(x) is None
    zeros = mode(jacobian_of(wf.stop_gradient, unconnected_gradients="zero"))(x)
    close(zeros, np.zeros((2, 3, 2, 3)))
    close(mode(jacobian_of(wf.stop_gradient, "batch_jacobian"))(x), np.zeros((2, 3, 3)))
    assert mode(jacobian_of(lambda x: x[:0]))(x).shape == (0, 3, 2, 3)


def test_eager_jacobian_with_a_rule_that_reads_values():
    @wf.custom_gradient
    def doubled(x):
        return 2.0 * x, lambda dy: 2.0 * dy.numpy()

    close(jacobian_of(doubled)(wf.ones([20])), 2 * np.eye(20))


@pytest.mark.parametrize("program", [nested, through_arrays])
def test_hessians(program):
    with wf.Graph().as_default(), wf.compat.v1.Session() as session:
        x, linear = wf.compat.v1.placeholder(wf.float64, [None]), wf.constant(POINT)
        y = program(x) * [1.0, -2.0, 0.5] + linear
        found = session.run(wf.hessians(y, [x, linear]), {x: POINT})
    close(found, [by_differences(slope_of(program)), np.zeros((3, 3))], 1e-5)


def test_eager_jacobian_of_a_traced_callback():
    program = traced(lambda x: wf.reshape(wf.py_function(wf.square, [x], x.dtype), [20]))
    close(jacobian_of(program)(wf.ones([20])), 2 * np.eye(20))
