"""grad, value_and_grad, jvp, vjp and compute_gradient."""

import contextlib

import numpy as np
import pytest

import weirflow as wf
from derivatives import POINT, close, eager, nested, traced


def loss(parameters, x):
    return wf.reduce_sum(parameters["w"] * x) ** 2.0, {"count": 3}


@pytest.mark.parametrize("mode", [eager, traced])
def test_nests_argnums_and_aux(mode):
    parameters = {"w": wf.Variable([1.0, 2.0]), "unused": 5.0, "absent": None}
    (value, aux), (of_parameters, of_x) = mode(wf.value_and_grad(loss, (0, -1), has_aux=True))(
        parameters, 2.0
    )
    assert (float(value), int(aux["count"]), float(of_x)) == (36.0, 3, 36.0)
    close(of_parameters["w"], [24.0, 24.0])
    assert float(of_parameters["unused"]) == 0.0
    assert of_parameters["absent"] is None


def test_one_tensor_in_two_places_counts_as_two():
    x = wf.constant(3.0)
    close(wf.grad(lambda a, b: a * b * x)(x, x), 9.0)
    close(wf.jvp(lambda a, b: a * b * x, (x, x), (1.0, 0.0)), [27.0, 9.0])
    close(wf.grad(lambda a: a * wf.grad(lambda b: a + b)(a))(x), 1.0)


def test_vjp_pulls_back_many_times():
    value, pull_back, aux = wf.vjp(lambda a, b: ([a * b, a], "aux"), 2.0, 5.0, has_aux=True)
    close(value, [10.0, 2.0])
    close(pull_back([1.0, 0.0]), [5.0, 2.0])
    close(pull_back([0.0, 3.0]), [3.0, 0.0])
    assert aux == "aux"


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda: wf.grad(wf.sin)(1), "int32"),
        (lambda: wf.grad(wf.sin)(np.ones(2)), r"shape \[2\]"),
        (lambda: wf.grad(wf.sin, argnums=1)(1.0), "argnums"),
        (lambda: wf.grad(wf.sin, has_aux=True)(1.0), "pair"),
        (lambda: wf.jvp(wf.sin, 1.0, 1.0), "tuples or lists"),
        (lambda: wf.jvp(wf.sin, [1.0], [1.0, 2.0]), "same structure"),
    ],
)
def test_misuse(call, fault):
    with pytest.raises(TypeError, match=fault):
        call()


@pytest.mark.parametrize("scope", [contextlib.nullcontext, lambda: wf.Graph().as_default()])
def test_compute_gradient(scope):
    with scope():
        theoretical, numerical = wf.test.compute_gradient(
            lambda x, scale: nested(x)[:2] * scale, [POINT, np.float64(2.0)], delta=1e-6
        )
    assert [each.shape for each in theoretical] == [(2, 3), (2, 1)]
    for pair in zip(theoretical, numerical, strict=True):
        close(*pair)


def test_compute_gradient_parts_complex_numbers():
    (theoretical,), (numerical,) = wf.test.compute_gradient(wf.square, [np.array([1 + 2j])])
    close(theoretical, [[2.0, -4.0], [4.0, 2.0]])
    close(numerical, theoretical)


def test_autograph_reaches_the_function():
    def cube(x):
        return x * x * x if x > 0.0 else -x

    x = wf.constant(2.0)
    close(wf.function(wf.grad(wf.grad(wf.recompute_grad(cube))))(x), 12.0)
    close(wf.function(lambda x: wf.jvp(cube, [x], [x])[1] + wf.vjp(cube, x)[1](x)[0])(x), 48.0)
