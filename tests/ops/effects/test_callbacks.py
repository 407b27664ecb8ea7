import gc
import weakref

import numpy as np
import pytest

import weirflow as wf

both_kinds = pytest.mark.parametrize("callback", [wf.numpy_function, wf.py_function])
both_modes = pytest.mark.parametrize("mode", [lambda f: f, wf.function], ids=["eager", "traced"])


@both_kinds
@both_modes
def test_results(callback, mode):
    def program(x):
        single = callback(lambda a: a * 2, [x], wf.float32)
        pair = callback(lambda a, s: (len(a), s), [x, "text"], [wf.int64, wf.string])
        return single, *pair, callback(Tout=wf.float32)(lambda a: a + 1)(x)

    results = [y.numpy() for y in mode(program)(wf.constant([1.0, 2.0]))]
    np.testing.assert_equal(results, [[2, 4], 2, b"text", [2, 3]])


@both_kinds
def test_a_session_can_run_one_that_has_no_results(callback):
    seen = []
    with wf.Graph().as_default(), wf.compat.v1.Session() as session:
        session.run(callback(lambda x: seen.append(int(x)), [5], []))
    assert seen == [5]


@both_kinds
def test_wrong_results_are_refused(callback):
    with pytest.raises(wf.errors.InvalidArgumentError, match="1 results, but Tout has 2"):
        wf.function(lambda: callback(lambda: 1.0, [], [wf.float32] * 2))()
    with pytest.raises(wf.errors.OpError, match="division by zero"):
        wf.function(lambda: callback(lambda: 1 / 0, [], wf.float32))()


def test_a_numpy_callback_owns_its_arrays():
    kept = np.zeros(1000, np.float32)

    def accumulate(x):
        x += 1
        return np.add(kept, x, out=kept)

    x = wf.ones([1000])
    step = wf.function(lambda x: wf.numpy_function(accumulate, [x], wf.float32))
    assert [float(y[0]) for y in (step(x), step(x), x)] == [2, 4, 1]


@both_modes
def test_gradients_of_any_order_come_from_one_call(mode):
    calls = []

    def power(x, n):
        calls.append(n)
        return x ** int(n)

    def program(x):
        with wf.GradientTape() as outer:
            outer.watch(x)
            with wf.GradientTape() as inner:
                inner.watch(x)
                y = wf.py_function(power, [x, 3], wf.float32)
            slope = inner.gradient(y, x)
        return y, slope, outer.gradient(slope, x)

    assert [float(y) for y in mode(program)(wf.constant(2.0))] == pytest.approx([8, 12, 12])
    assert len(calls) == 1


def test_each_iteration_has_its_own_record_until_the_run_ends():
    made = []

    def step(x):
        y = x * x if x < 3 else 5 * x
        made.append(weakref.ref(y))
        return y

    @wf.function
    def slope(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in wf.range(2):
                y = wf.py_function(step, [y], wf.TensorSpec([], wf.float32))
        return tape.gradient(y, x)

    assert float(slope(wf.constant(2.0))) == 20
    gc.collect()
    assert [reference() for reference in made] == [None, None]
