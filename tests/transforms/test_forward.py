"""Forward mode, alone and mixed with reverse mode."""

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
)
from v1_graphs import Builder
from weirflow.extend import ops

Accumulator = wf.autodiff.ForwardAccumulator


def tangent_of(program):
    return lambda x: wf.jvp(program, [x], [DIRECTION])[1]


def everywhere(transform, program):
    """Eagerly, in one trace, and around an eager call of a traced function."""
    return transform(program), traced(transform(program)), transform(traced(program))


@pytest.mark.parametrize("program", PROGRAMS)
def test_tangent_matches_differences(program):
    for tangent in everywhere(tangent_of, program):
        close(tangent(wf.constant(POINT)), difference(program, POINT))


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("inner", [slope_of, tangent_of])
def test_forward_over(inner, program):
    expected = difference(inner(program), POINT)
    for tangent in everywhere(lambda f: tangent_of(inner(f)), program):
        close(tangent(wf.constant(POINT)), expected, 1e-5)


@pytest.mark.parametrize("program", PROGRAMS)
def test_reverse_over_forward(program):
    for slope in everywhere(lambda f: slope_of(tangent_of(f)), program):
        check_slope(slope, tangent_of(program))


def test_two_accumulators_over_reverse():
    expected = difference(tangent_of(slope_of(counted)), POINT)
    for third in everywhere(lambda f: tangent_of(tangent_of(slope_of(f))), counted):
        close(third(wf.constant(POINT)), expected, 1e-5)


def test_tape_inside_an_accumulator_sees_the_tangents():
    def mixed(program):
        def slope(x):
            with Accumulator(x, DIRECTION) as forward, wf.GradientTape() as tape:
                tape.watch(x)
                y = program(x)
            return tape.gradient(forward.jvp(y), x, wf.constant([1.0, -2.0, 0.5], wf.float64))

        return slope

    for slope in everywhere(mixed, counted):
        check_slope(slope, tangent_of(counted))


def test_variables_have_tangents_and_effects_happen_once():
    weight, steps = wf.Variable([2.0, 3.0]), wf.Variable(0)

    def step(i, y):
        steps.assign_add(1)
        return y * weight.sparse_read(1)

    def along_weight(program):
        def tangent(x):
            with Accumulator(weight, [0.0, 1.0]) as outer, Accumulator(weight, [0.0, 1.0]) as inner:
                y = program(x)
            return inner.jvp(y), outer.jvp(inner.jvp(y))

        return tangent

    for tangent in everywhere(along_weight, lambda x: repeat(3, step, x)):
        steps.assign(0)
        close(tangent(wf.constant(1.0)), [27.0, 18.0])
        assert int(steps) == 3


@pytest.mark.parametrize("mode", [eager, traced])
def test_nothing_is_saved(mode):
    @mode
    def tangent(x):
        return wf.jvp(lambda x: repeat(200, lambda i, y: wf.sin(y), x), [x], [x])[1]

    assert bytes_needed(tangent, wf.ones([10_000])) < 20 * 40_000


def test_missing_derivative_is_an_error_only_where_it_is_asked_for():
    def program(x):
        return repeat(2, lambda i, y: ops.PreventGradient(y), x), x * x

    def both(program):
        def tangents(x):
            with Accumulator(x, 1.0) as forward:
                blocked, square = program(x)
            with pytest.raises(LookupError, match=r"PreventGradient at \S*test_forward.py:\d+"):
                forward.jvp(blocked)
            return forward.jvp(square)

        return tangents

    for tangent in everywhere(both, program):
        close(tangent(wf.constant(3.0)), 6.0)


def test_custom_gradient_covers_an_op_that_has_none():
    @wf.custom_gradient
    def sine(x):
        return ops.PreventGradient(wf.sin(x)), lambda dy: dy * wf.cos(x)

    def program(x):
        return repeat(2, lambda i, y: sine(y), x)

    for tangent in everywhere(tangent_of, program):
        close(tangent(wf.constant(POINT)), difference(program, POINT))


@pytest.mark.parametrize(
    "program",
    [
        lambda x: wf.linalg.solve(wf.linalg.diag(x) + 2.0, x[:, None]),
        lambda x: wf.nn.softmax(wf.einsum("i,j->ij", x, x)),
        lambda x: wf.math.imag(wf.signal.fft(wf.complex(x, x * x)) * (1 + 2j)),
        lambda x: wf.pad(x, [[1, 2]], constant_values=x[0]),
        lambda x: wf.math.top_k(x, 2).values * wf.stop_gradient(x[:2] * 0.0 + 2.0),
        lambda x: wf.scan(lambda total, item: total * item + 1.0, x),
        lambda x: wf.TensorArray(x.dtype, 2, infer_shape=False).split(x * x, [1, 2]).concat(),
        lambda x: wf.py_function(lambda y: y * wf.sin(y), [x], x.dtype),
    ],
)
def test_ops_without_a_tangent_rule(program):
    for tangent in everywhere(tangent_of, program):
        close(tangent(wf.constant(POINT)), difference(program, POINT))


def test_unconnected_and_sparse():
    x = wf.constant([1.0, 2.0])
    with Accumulator(x, [1.0, 10.0]) as forward:
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.gather(x, [1]) ** 2.0
        slope, other = tape.gradient(y, x), wf.ones([3])
    close(forward.jvp(slope), [0.0, 20.0])
    assert forward.jvp(other) is None
    close(forward.jvp(other, wf.UnconnectedGradients.ZERO), np.zeros(3))


def test_bad_tangents():
    x = wf.constant([1.0, 2.0])
    with pytest.raises(ValueError, match=r"shape \[3\]"):
        Accumulator(x, wf.ones([3]))
    with pytest.raises(ValueError, match="1 tangents for 2"):
        Accumulator([x, x + 1.0], [x])
    with pytest.raises(ValueError, match="twice"):
        Accumulator([x, x], [x, x])


def test_accumulator_made_outside_the_trace_that_opens_it():
    weight = wf.Variable(3.0)
    forward = Accumulator(weight, 1.0)

    @traced
    def tangent():
        with forward:
            return forward.jvp(weight * weight)

    close(tangent(), 6.0)


def test_tapes_and_accumulators_through_a_loop_of_primitives():
    g = Builder()
    factor = g.op("Placeholder", name="x", dtype=wf.float64, shape=[])
    (power,) = g.repeat(g.const(np.int32(3)), lambda i, y: [g.op("Mul", y, factor)], [g.const(1.0)])
    with wf.Graph().as_default(), wf.compat.v1.Session() as session:
        x = wf.constant(2.0, wf.float64)
        with Accumulator(x, 1.0) as forward, wf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            (y,) = wf.import_graph_def(g.graph_def, {"x:0": x}, [f"{power}:0"])
        assert y.op.type == "Exit"
        found = [forward.jvp(y), tape.gradient(y, x), tape.jacobian(y, x), *wf.hessians(y, x)]
        close(session.run(found), [12.0] * 4)


@pytest.mark.parametrize("is_whole_traced", [False, True])
@pytest.mark.parametrize("takes", [False, True])
@pytest.mark.parametrize(
    ("shape", "step"),
    [
        ([None, None], lambda x, y: wf.sin(x) ** 2),
        (None, lambda x, y: wf.sin(y) ** 2),
        ([None, 3], lambda x, y: wf.sin(wf.reshape(x, [2, 3])) * y),
    ],
)
def test_hessian_products_through_a_branch_in_a_loop(shape, step, takes, is_whole_traced):
    """A branch that is not taken saves stand-ins, and a tangent may know its shape better than
    its value does, or less well."""

    def loop(x, takes):
        body = lambda i, y: (i + 1, wf.cond(takes, lambda: step(x, y), lambda: y))  # noqa: E731
        return wf.reduce_sum(wf.while_loop(lambda i, _: i < 2, body, (0, x))[1] ** 3)

    def product(x, takes, loop=loop):
        with Accumulator(x, wf.zeros_like(x) + wf.ones([3])) as forward:
            with wf.GradientTape() as tape:
                tape.watch(x)
                y = loop(x, takes)
            return forward.jvp(tape.gradient(y, x))

    x, takes = wf.reshape(wf.range(6.0), [2, 3]), wf.constant(takes)
    specs = [wf.TensorSpec(shape), wf.TensorSpec([], wf.bool)]
    if is_whole_traced:
        found = wf.function(lambda x, takes: product(x, takes), specs)(x, takes)
    else:
        found = product(x, takes, wf.function(loop, specs))
    np.testing.assert_allclose(found, product(x, takes), 1e-4, 1e-5)
