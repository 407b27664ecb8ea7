"""Reverse mode through loops and branches, and what it refuses."""

import numpy as np
import pytest

import weirflow as wf
from derivatives import (
    POINT,
    PROGRAMS,
    branching,
    bytes_needed,
    check_slope,
    close,
    eager,
    growing,
    nested,
    repeat,
    slope_of,
    through_arrays,
    traced,
)
from weirflow.extend import ops


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradient_matches_differences(program):
    for slope in slope_of(program), traced(slope_of(program)), slope_of(traced(program)):
        check_slope(slope, program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_order(program):
    check_slope(traced(slope_of(slope_of(program))), slope_of(program))


@pytest.mark.parametrize("program", [nested, branching, growing, through_arrays])
def test_third_order(program):
    second = slope_of(slope_of(program))
    check_slope(traced(slope_of(second)), second)


def test_untaken_branch_adds_no_nan():
    def guarded(x):
        return wf.cond(x > 0.0, lambda: wf.sqrt(x) * wf.math.log(x), lambda: x * x)

    curvature = traced(wf.grad(wf.grad(lambda x: repeat(1, lambda i, y: guarded(y), x))))
    assert [float(curvature(wf.constant(x))) for x in (0.0, -4.0)] == [2.0, 2.0]


@pytest.mark.parametrize("look_up", [wf.gather, lambda table, i: table[i]])
def test_lookup_in_a_loop_costs_its_own_size(look_up):
    table = wf.Variable(np.ones((20_000, 50), np.float32))

    @traced
    def slope(count):
        def step(i, h):
            return wf.cond(i >= 0, lambda: h * look_up(table, i), lambda: h)

        with wf.GradientTape() as tape:
            y = repeat(count, step, wf.ones([50]))
        return wf.convert_to_tensor(tape.gradient(y, table))

    assert bytes_needed(slope, wf.constant(100)) < 1.5 * table.numpy().nbytes
    assert np.sum(slope(wf.constant(100))) == 100 * 50


@pytest.mark.parametrize("mode", [eager, traced])
def test_op_without_a_gradient_is_named_with_its_line(mode):
    def blocked(x):
        return repeat(2, lambda i, y: ops.PreventGradient(y) * x, x)

    with pytest.raises(LookupError, match=r"PreventGradient at \S*test_reverse.py:\d+"):
        mode(wf.grad(blocked))(wf.constant(1.0))
    with pytest.raises(LookupError, match=r"PreventGradient at \S*test_reverse.py:\d+"):
        wf.grad(traced(blocked))(wf.constant(1.0))


@pytest.mark.parametrize("mode", [eager, traced])
@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (lambda dy: dy[:2], r"shape \[2\]"),
        (lambda dy: (dy, dy), "2 gradients for 1"),
        (lambda dy: wf.cast(dy, wf.float32), "float32"),
        (lambda dy: wf.IndexedSlices(wf.stack([dy]), [0], [1, 3]), r"shape \[1, 3\]"),
    ],
)
def test_wrong_custom_gradient_is_named_with_its_line(mode, rule, fault):
    @wf.custom_gradient
    def doubled(x):
        return 2.0 * x, rule

    with pytest.raises(ValueError, match=rf"doubled at \S*\.py:\d+ .*{fault}"):
        mode(slope_of(doubled))(wf.constant(POINT))


def test_custom_gradient_of_a_wrong_shape_that_shows_only_when_it_runs():
    @wf.custom_gradient
    def doubled(x):
        return 2.0 * x, lambda dy: dy[:1]

    slope = wf.function(
        wf.grad(lambda x: wf.reduce_sum(doubled(x) + x)), input_signature=[wf.TensorSpec([None])]
    )
    close(slope([1.0]), [2.0])
    with pytest.raises(wf.errors.InvalidArgumentError, match="doubled"):
        slope([1.0, 2.0])


@pytest.mark.parametrize("first", ["gradient", "jacobian", "batch_jacobian"])
def test_used_up_tape(first):
    x = wf.Variable([[1.0]])
    with wf.GradientTape() as tape:
        y = x * x
    getattr(tape, first)(y, x)
    with pytest.raises(RuntimeError, match=r"(?s)test_reverse.py:\d+.*persistent=True"):
        tape.gradient(y, x)


@pytest.mark.parametrize("mode", [eager, traced])
def test_grad_pass_through(mode):
    kept = wf.Variable([0.0, 0.0])
    rounded = wf.grad_pass_through(lambda x: kept.assign(wf.round(x)))
    value, slope = mode(wf.value_and_grad(lambda x: wf.reduce_sum(rounded(x) ** 2.0)))(
        wf.constant([1.2, 2.7])
    )
    close(value, 10.0)
    close(slope, [2.0, 6.0])


@pytest.mark.parametrize("wrap", [lambda f: f, wf.function], ids=["eager", "traced"])
def test_a_target_that_must_be_converted_is_still_connected(wrap):
    def curvatures(x):
        with wf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            with wf.GradientTape() as inner:
                inner.watch(x)
                y = wf.gather(x, [1, 1]) ** 3
            slices, rows = inner.gradient(y, x), [x[0] * x[1], x[1]]
        return outer.gradient(slices, x), outer.jacobian(slices, x), outer.jacobian(rows, x)

    summed, hessian, stacked = wrap(curvatures)(wf.constant([1.0, 2.0]))
    assert wf.convert_to_tensor(summed).numpy().tolist() == [0, 24]
    assert hessian.numpy().tolist() == [[0, 0], [0, 24]]
    assert stacked.numpy().tolist() == [[2, 1], [0, 1]]


@pytest.mark.parametrize("case", [0, 1, 2])
def test_a_branch_in_a_loop_whose_shapes_are_lost_when_it_is_compiled(case):
    """Only tracing knows that a reduction over all axes of an unknown rank gives a scalar."""

    def slopes(s, v, unranked, case):
        def body(n, a, b, y):
            branches = [
                lambda: [b, b, y],
                lambda: [a, b, v / (2 + wf.sin(a))],
                lambda: [a, wf.reduce_max(unranked), y],
            ]
            return [n + 1, *wf.switch_case(case, branches)]

        with wf.GradientTape() as tape:
            tape.watch([s, v])
            y = wf.while_loop(lambda n, *_: n < 2, body, [0, s, s, v])[3]
        return tape.gradient(y, [s, v], unconnected_gradients="zero")

    arguments = wf.constant(1.0), wf.ones([3]), wf.ones([2]), wf.constant(case)
    specs = [wf.TensorSpec([]), wf.TensorSpec([3]), wf.TensorSpec(None), wf.TensorSpec([], "int32")]
    for pair in zip(wf.function(slopes, specs)(*arguments), slopes(*arguments), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-6)


def test_one_tensor_to_hold_constant_needs_no_list():
    @wf.function
    def slope(x):
        doubled = 2 * x
        return wf.gradients(doubled * x, x, stop_gradients=doubled)[0]

    assert float(slope(wf.constant(3.0))) == 6


def test_a_custom_gradient_takes_no_tensor_for_a_pair():
    x, weight = wf.constant([1.0, 2.0]), wf.Variable(2.0)
    with pytest.raises(TypeError, match=r"must return \(result, gradient_function\)"):
        wf.custom_gradient(lambda x: 2 * x)(x)
    with wf.GradientTape() as tape:
        y = wf.custom_gradient(lambda x: (weight * x, lambda dy, variables: dy))(x)
    with pytest.raises(ValueError, match=r"must return \(argument_gradients, variable_gradients"):
        tape.gradient(y, weight)
