import numpy as np
import pytest
import scipy.signal
import weirflow as wf

from weirflow_signal import lfilter, weirflow_manifest

OPS = [name for names in weirflow_manifest().ops.values() for name in names]
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("name", OPS)
def test_passes_the_checks_of_the_built_in_ops(name):
    report = wf.testing.check_op(name)
    assert {"shapes", "traced", "gradient", "second_gradient"} <= set(report.passed)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5, 6, 7, 8, 9, 12])
def test_matches_scipy(order):
    b, a = scipy.signal.butter(order, 0.4)
    x = RANDOM.normal(size=(7, 300))
    np.testing.assert_allclose(lfilter(b, a, x), scipy.signal.lfilter(b, a, x), atol=1e-10)


@pytest.mark.parametrize("length", [1, 2, 20])
@pytest.mark.parametrize("axis", [0, -1])
def test_state_matches_scipy(length, axis):
    b, a = [1.0, 0.5], [2.0, -0.3, 0.2, 0.1]
    x, zi = (np.moveaxis(RANDOM.normal(size=(2, n)), -1, axis) for n in (length, 3))
    expected = scipy.signal.lfilter(b, a, x, axis, zi)
    for ours, theirs in zip(lfilter(b, a, x, axis, zi), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_state_of_the_wrong_size_is_refused():
    with pytest.raises((ValueError, wf.errors.InvalidArgumentError)):
        lfilter([1.0], [1.0, 0.5, 0.2], [1.0, 2.0], zi=[0.0, 0.0, 0.0])


def test_a_pole_can_be_fitted():
    x = RANDOM.normal(size=200).astype(np.float32)
    target = lfilter([1.0], [1.0, -0.6], x)
    pole = wf.Variable(0.1)

    @wf.function
    def step():
        with wf.GradientTape() as tape:
            loss = wf.reduce_mean((lfilter([1.0], wf.stack([1.0, -pole]), x) - target) ** 2)
        pole.assign_sub(0.05 * tape.gradient(loss, pole))

    for _ in range(60):
        step()
    assert pole.numpy() == pytest.approx(0.6, abs=1e-3)
