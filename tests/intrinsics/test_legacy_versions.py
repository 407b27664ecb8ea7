"""Ops that only TensorFlow's graphs hold, against those that replaced them."""

import numpy as np
import pytest

import weirflow as wf

raw = wf.raw_ops
pytestmark = pytest.mark.parametrize("run", [lambda f: f(), lambda f: wf.function(f)()])


def test_tile_gradient(run):
    x = np.arange(6.0).reshape(2, 3)
    assert np.array_equal(run(lambda: raw.TileGrad(np.tile(x, (2, 3)), [2, 3])), 6 * x)


def test_pooling_with_the_window_as_inputs(run):
    x, window = np.arange(8.0).reshape(1, 2, 4, 1), [1, 2, 2, 1]

    def pool():
        y = raw.MaxPoolV2(x, window, window, padding="VALID")
        assert y.shape == (1, 1, 2, 1)
        return raw.MaxPoolGradV2(x, y, y, window, window, padding="VALID")

    assert run(pool).numpy().ravel().tolist() == [0, 0, 0, 0, 0, 5, 0, 7]


def test_lists(run):
    def reverse():
        items = raw.TensorListScatter([[1, 2], [3, 4]], [1, 0], [2])
        return raw.TensorListConcat(items, element_dtype=wf.int32).tensor

    assert run(reverse).numpy().tolist() == [3, 4, 1, 2]


def test_parts_of_variables(run):
    v = wf.Variable([[1.0, 2.0], [3.0, 4.0]])

    def update():
        raw.ResourceScatterNdAdd(v.handle, [[0, 0], [0, 0]], [1.0, 1.0])
        raw.ResourceScatterMul(v.handle, [1], 2.0)
        raw.ResourceScatterNdMin(v.handle, [[1, 1]], [5.0])
        return raw.ResourceGatherNd(v.handle, [[1], [0]], dtype=wf.float32)

    assert run(update).numpy().tolist() == [[6, 5], [3, 2]]


def corner(v):
    return raw.ResourceGatherNd(v.handle, [1, 0], dtype=wf.float32)


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_gathering_parts_of_a_variable_has_a_gradient(run, checkpoints):
    v = wf.Variable([[1.0, 2.0], [3.0, 4.0]])

    def slope():
        with wf.GradientTape() as tape:
            _, power = wf.while_loop(
                lambda i, _: i < 4,
                lambda i, y: (i + 1, y * corner(v)),
                (0, 1.0),
                checkpoints=checkpoints,
            )
        return wf.convert_to_tensor(tape.gradient(power, v))

    assert run(slope).numpy().tolist() == [[0, 0], [4 * 3**3, 0]]


def test_gathering_parts_of_a_variable_has_a_tangent(run):
    v = wf.Variable([[1.0, 2.0], [3.0, 4.0]])

    def tangent():
        with wf.autodiff.ForwardAccumulator(v, wf.constant([[5.0, 6], [7, 8]])) as accumulator:
            y = corner(v)
        return accumulator.jvp(y)

    assert run(tangent) == 7
