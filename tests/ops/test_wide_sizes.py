"""Functions whose ops take int32 sizes and axes, given int64 ones."""

import numpy as np
import pytest

import weirflow as wf

IMAGE = np.arange(6, dtype=np.float32).reshape(2, 3, 1)
USES = {
    "eye": wf.eye,
    "random_crop": lambda n: wf.shape(wf.image.random_crop([1, 2, 3], wf.stack([n]))),
    "repeat": lambda n: wf.repeat(IMAGE[:0], n, 1),
    "resize": lambda n: wf.image.resize(IMAGE, wf.stack([n, n])),
    "scatter_nd": lambda n: wf.scatter_nd(wf.constant([[0]]), [1.0], wf.stack([n])),
    "softmax": lambda n: wf.nn.softmax(IMAGE, n),
    "split": lambda n: wf.split(IMAGE, 3, n)[0],
}


def when_run(function, number):
    return wf.function(function)(wf.constant(number, wf.int64))


@pytest.mark.parametrize("name", USES)
def test_one_that_does_not_fit_is_refused_and_does_not_wrap_round(name):
    assert np.array_equal(when_run(USES[name], 1), USES[name](wf.constant(1)))
    for number in 2**32 + 1, -(2**63):
        with pytest.raises(wf.errors.InvalidArgumentError):
            when_run(USES[name], number)


@pytest.mark.parametrize("number", [2**32 + 1, -(2**63)])
def test_a_known_one_is_refused_at_once(number):
    with pytest.raises(ValueError, match="must fit in int32"):
        wf.eye(np.int64(number))


@pytest.mark.parametrize("turns", [-3, -2, -1, 5])
def test_a_negative_one_keeps_its_value(turns):
    turned = when_run(lambda k: wf.image.rot90(IMAGE, k), turns)
    assert np.array_equal(turned, np.rot90(IMAGE, turns))


def test_sequence_mask_takes_any_length():
    mask = wf.sequence_mask(np.array([2**63 - 1, 2**32 + 1, 1]), 2)
    assert mask.numpy().tolist() == [[True, True], [True, True], [True, False]]


def test_sufficient_statistics_take_int64_axes():
    count, total, _, _ = wf.nn.sufficient_statistics(IMAGE, np.array([0, -2]))
    assert (count.numpy(), total.numpy().tolist()) == (6, [15])
