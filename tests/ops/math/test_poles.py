"""Gradients at points where the derivative is not finite."""

import numpy as np
import pytest

import weirflow as wf


def gradient(function, x):
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


@pytest.mark.parametrize("run", [gradient, wf.function(gradient)])
@pytest.mark.parametrize(
    ("function", "slope"), [(wf.sqrt, 0.5), (wf.math.rsqrt, -0.5), (wf.math.reciprocal, -1)]
)
def test_a_pole_that_is_masked_out_adds_nothing(run, function, slope):
    found = run(lambda x: wf.where(x > 0, function(x), 0), wf.constant([0.0, -1.0, 1.0]))
    assert found.numpy().tolist() == [0, 0, slope]


def test_the_mask_does_not_hide_a_second_derivative():
    loss = lambda x: (wf.sqrt(x) - 1) ** 2  # noqa: E731
    assert gradient(lambda x: gradient(loss, x), wf.constant(1.0)) == 0.5


@pytest.mark.parametrize("norm", [wf.norm, wf.math.reduce_euclidean_norm])
def test_the_norm_of_zero_has_a_zero_gradient(norm):
    assert not np.any(gradient(norm, wf.zeros([3])))


def test_integers_are_divided_as_floats():
    assert wf.math.divide_no_nan([1, 1], [2, 0]).numpy().tolist() == [0.5, 0]


@pytest.mark.parametrize("activation", [wf.nn.relu, wf.nn.relu6, wf.nn.leaky_relu])
def test_lines_have_a_second_derivative_of_zero(activation):
    assert gradient(lambda x: gradient(activation, x), wf.constant(1.0)).numpy() == 0


@pytest.mark.parametrize("run", [gradient, wf.function(gradient)])
def test_a_singular_matrix_has_a_determinant_gradient(run):
    x = wf.constant([[[1.0, 2.0], [2.0, 4.0]], [[1.0, 2.0], [3.0, 4.0]]])
    cofactors = [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]]]
    assert np.allclose(run(wf.linalg.det, x), cofactors, atol=1e-5)
