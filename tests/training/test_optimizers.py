"""The expected values are TensorFlow's and Keras's, for the same programs."""

import copy

import numpy as np
import pytest

import weirflow as wf

v1, START = wf.compat.v1, [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]


def loss_of(table, scale, rows):
    return 0.01 * wf.reduce_sum((wf.gather(table, rows) * scale) ** 2)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: wf.optimizers.SGD(0.1), [5.96204, 0.80866]),
        (lambda: wf.optimizers.SGD(0.1, 0.9, True, weight_decay=0.1), [5.67023, 0.44466]),
        (lambda: wf.optimizers.SGD(0.1, 0.9, clipnorm=1.0), [5.91362, 0.56809]),
        (lambda: wf.optimizers.Adam(0.1), [5.61130, 0.60624]),
        (lambda: wf.optimizers.Adam(0.1, amsgrad=True, global_clipnorm=1.0), [5.61130, 0.60624]),
    ],
)
def test_updates_in_a_loop(make, expected, traced):
    optimizer, variables = make(), [wf.Variable(START), wf.Variable([1.0, -1.0])]

    def train():
        for _ in wf.range(4):
            with wf.GradientTape() as tape:
                loss = loss_of(*variables, [0, 2])
            optimizer.apply(tape.gradient(loss, variables), variables)

    (wf.function(train) if traced else train)()
    np.testing.assert_allclose([variables[0][2, 1], variables[1][0]], expected, atol=2e-5)
    assert int(optimizer.iterations) == 4


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: v1.train.GradientDescentOptimizer(0.1), [5.96976, 0.84719]),
        (lambda: v1.train.MomentumOptimizer(0.1, 0.9), [5.94179, 0.71185]),
        (lambda: v1.train.AdagradOptimizer(0.1), [5.91349, 0.80298]),
        (lambda: v1.train.AdadeltaOptimizer(1.0), [5.99864, 0.99864]),
        (lambda: v1.train.RMSPropOptimizer(0.1, momentum=0.3, centered=True), [5.95915, 0.79774]),
        (lambda: v1.train.AdamOptimizer(0.1), [5.70464, 0.70270]),
    ],
)
def test_updates_in_a_session(make, expected):
    with wf.Graph().as_default(), v1.Session() as session:
        table, scale = wf.Variable(START), wf.Variable([1.0, -1.0])
        step = v1.train.get_or_create_global_step()
        train = make().minimize(loss_of(table, scale, [0, 2, 0]), step)
        session.run(v1.global_variables_initializer())
        for _ in range(3):
            session.run(train)
        np.testing.assert_allclose(session.run([table[2, 1], scale[0]]), expected, atol=2e-5)
        assert session.run(step) == 3


def test_a_new_rate_reaches_a_traced_step():
    optimizer, x = wf.optimizers.SGD(1.0), wf.Variable(0.0)
    step = wf.function(lambda: optimizer.apply([1.0], [x]))
    step()
    optimizer.learning_rate = 0.25
    step()
    assert float(x) == -1.25


def test_misuse_is_refused():
    optimizer, x, y = wf.optimizers.Adam(), wf.Variable(0.0), wf.Variable(0.0, name="y")
    with pytest.raises(ValueError, match="No gradients"):
        optimizer.apply([None], [x])
    with pytest.raises(ValueError, match="has shape"):
        optimizer.apply([[1.0, 2.0]], [x])
    optimizer.apply([1.0], [x])
    with pytest.raises(ValueError, match="y:0"):
        optimizer.apply([1.0], [y])


def test_decays_and_averages():
    step, train = wf.Variable(3), v1.train
    rates = [
        train.exponential_decay(1.0, step, 2, 0.5, staircase=True),
        train.inverse_time_decay(1.0, step, 1, 1.0),
        train.polynomial_decay(1.0, step, 2, 0.0, cycle=True),
        train.cosine_decay(1.0, step, 6),
        train.piecewise_constant(step, [1, 3], [1.0, 2.0, 3.0]),
    ]
    assert [float(rate()) for rate in rates] == pytest.approx([0.5, 0.25, 0.25, 0.5, 2.0])
    x, averages = wf.Variable(4.0), wf.train.ExponentialMovingAverage(0.75)
    averages.apply([x])
    averages.apply([x.assign(8.0)])
    assert float(averages.average(x)) == 5


@pytest.mark.parametrize(
    ("rate", "dtype"), [(1, wf.float32), (1.0, wf.float32), (np.float64(1), wf.float64)]
)
def test_a_decay_keeps_the_dtype_of_its_rate(rate, dtype):
    decayed = wf.compat.v1.train.exponential_decay(rate, 2, 1, 0.5)()
    assert (decayed.dtype, float(decayed)) == (dtype, 0.25)


def test_finding_a_slot_looks_at_no_other_variable(monkeypatch):
    variables, optimizer = [wf.Variable(1.0) for _ in range(20)], v1.train.AdamOptimizer()
    optimizer.apply_gradients([(1.0, variable) for variable in variables])
    for variable in variables[:-1]:
        monkeypatch.delattr(variable, "handle")
    assert optimizer.get_slot(variables[-1], "m").numpy() == pytest.approx(0.1)


def test_a_copy_of_a_v1_optimizer_keeps_the_slots_of_the_copied_variables():
    variable, optimizer = wf.Variable(1.0), v1.train.MomentumOptimizer(0.1, 0.9)
    optimizer.apply_gradients([(2.0, variable)])
    variable, optimizer = copy.deepcopy((variable, optimizer))
    assert optimizer.get_slot(variable, "momentum").numpy() == 2
