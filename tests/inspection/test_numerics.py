import numpy as np
import pytest

import weirflow as wf
from weirflow.frontend import watching
from weirflow.lowering.settings import override
from weirflow.lowering.tiers import has_compiler

Invalid = wf.errors.InvalidArgumentError


@pytest.fixture(autouse=True)
def checking():
    wf.debugging.enable_check_numerics()
    yield
    wf.debugging.disable_check_numerics()
    assert watching.watcher is None


@pytest.fixture(params=["eager", "frames", "plan", "jit"])
def wrap(request):
    """`wf.function` under each executor, or nothing."""
    if request.param == "jit" and not has_compiler():
        pytest.skip("llvmlite is not installed")
    with override(executor=request.param.replace("eager", "auto")):
        yield (lambda function: function) if request.param == "eager" else wf.function


def line(function, offset):
    return f"test_numerics.py:{function.__code__.co_firstlineno + offset}"


def descend(x):
    for _ in wf.range(9):
        for _ in wf.range(3):
            x = x - 1
            x = x + 0 * wf.sqrt(x)
    return x


def test_the_op_line_and_iterations_are_named(executor):
    function, x = wf.function(descend), wf.constant([20.0, 7.0])
    wf.debugging.disable_check_numerics()
    for _ in range(10):
        assert np.isnan(function(x)).all()
    wf.debugging.enable_check_numerics()
    with pytest.raises(Invalid) as caught:
        function(x)
    message = caught.value.message
    assert f"{line(descend, 4)}, in iteration 2 > 1: Sqrt gave NaN at [1]; 1 of 2" in message
    assert f"iteration 2 of the loop at {line(descend, 1)}" in message
    assert f"iteration 1 of the loop at {line(descend, 2)}" in message
    np.testing.assert_array_equal(function(x + 30), [23, 10])
    wf.debugging.disable_check_numerics()
    assert np.isnan(function(x)).all()


def roots(x):
    total = 0.0
    for i in wf.range(5):
        total += wf.sqrt(abs(x - wf.cast(i, wf.float32)))
    return total


@pytest.mark.parametrize("traces_the_tape", [False, True])
def test_a_gradient_is_traced_to_its_forward_line(wrap, traces_the_tape):
    def gradient(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wrap(roots)(x)
        return tape.gradient(y, x)

    with pytest.raises(Invalid, match=r"In a gradient, SqrtGrad gave \+Inf") as caught:
        (wrap(gradient) if traces_the_tape else gradient)(wf.constant(1.0))
    assert f"{line(roots, 3)} (gradient)" in caught.value.message
    assert ("undoes forward iteration 1" in caught.value.message) == (wrap is wf.function)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_every_inexact_dtype(wrap, dtype):
    with pytest.raises(Invalid, match=r"Log gave -Inf at \[1\]"):
        wrap(lambda x: wf.math.log(x))(wf.cast([1.0, 0.0], dtype))


def test_masks_cleaning_and_the_largest_floats_pass(wrap):
    def careful(x, dirty):
        cleaned = wf.where(wf.math.is_nan(dirty), 0.0, wf.reshape(dirty, [2]))
        return wf.nn.softmax(x + [0, -np.inf]) + cleaned, x * np.finfo(np.float32).max  # noqa: RUF005

    result, _ = wrap(careful)(wf.ones([2]), wf.constant([np.nan, 2]))
    np.testing.assert_array_equal(result, [1, 2])


def test_a_nan_from_outside_is_called_that(wrap):
    with pytest.raises(Invalid, match="there already"):
        wrap(lambda x: x * 2)(wf.constant(np.nan))


def test_an_update_that_overflows_a_variable(wrap):
    variable = wf.Variable([1.0, 3e38])
    with pytest.raises(Invalid, match=r"AssignAddVariableOp gave \+Inf at \[1\]"):
        wrap(lambda x: variable.assign_add(x))(wf.constant([1.0, 3e38]))


def test_the_first_in_program_order_wins(wrap):
    def two_faults(x):
        slow = wf.math.log(-wf.tanh(wf.exp(x)))
        return wf.sqrt(-x), slow

    with pytest.raises(Invalid, match="Log gave"):
        wrap(two_faults)(wf.ones([300, 300]))


def test_a_branch_that_is_not_taken_is_not_checked(wrap):
    function = wrap(lambda x: wf.cond(x > 0, lambda: wf.math.log(x), lambda: wf.sqrt(-x)))
    assert function(wf.constant(-4.0)) == 2


def test_a_session_that_has_run_before(executor):
    with wf.Graph().as_default() as graph:
        x = wf.compat.v1.placeholder(wf.float32, [])
        y = wf.math.reciprocal(x)
    with wf.compat.v1.Session(graph=graph) as session:
        wf.debugging.disable_check_numerics()
        assert session.run(y, {x: 0}) == np.inf
        wf.debugging.enable_check_numerics()
        with pytest.raises(Invalid, match=r"Reciprocal gave \+Inf"):
            session.run(y, {x: 0})
        with pytest.raises(Invalid, match="has shape"):
            session.run(y, {x: [1, 2]})


def test_it_outlasts_a_profile():
    with wf.profile(), pytest.raises(Invalid, match="Sqrt"):
        wf.function(descend)(wf.constant(1.0))
    with pytest.raises(Invalid, match="Sqrt"):
        wf.sqrt(-1.0)


def test_clipping_gradients_of_zero_is_no_alarm():
    (clipped,), norm = wf.clip_by_global_norm([wf.zeros([2])], 1.0)
    assert not np.any(clipped) and norm == 0
