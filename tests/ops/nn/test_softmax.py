"""Softmax around the edges of its vectors and tiles, and the losses."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import weirflow as wf
from weirflow.extend import ops

LOGITS = np.random.default_rng(0).normal(size=(2, 3, 4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 1000, 2049])
def test_every_length_and_number_of_rows(dtype, length):
    # Eighths, so that subtracting the largest is exact and what is left is the kernel's error.
    x = np.random.default_rng(length).integers(-320, 320, (275, length)).astype(dtype) / 8
    logs = scipy.special.log_softmax(x.astype(np.longdouble), -1)
    error = 5 * np.finfo(dtype).eps
    result = wf.nn.softmax(x).numpy()
    assert_allclose(result, scipy.special.softmax(x.astype(np.longdouble), -1), rtol=2 * error)
    assert_allclose(wf.nn.log_softmax(x), logs, rtol=error, atol=2 * error)
    assert_array_equal(wf.nn.softmax(x[3:4]), result[3:4])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 17, 128, 147])
def test_down_columns(dtype, columns):
    x = np.random.default_rng(0).normal(0, 9, (2, 5, columns)).astype(dtype)
    powers = np.exp(x.astype(float))
    wanted = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(ops._SoftmaxAlong(x, axis=1), wanted, 60 * np.finfo(dtype).eps)


def test_a_very_long_row_does_not_drift():
    x = np.resize(np.float32([0, -0.3]), 2_000_000)
    assert_allclose(wf.nn.softmax(x).numpy().sum(dtype=np.float64), 1, rtol=2e-6)


@pytest.mark.parametrize("axis", [0, -2, 2])
def test_any_axis_even_if_known_late(axis):
    signature = [wf.TensorSpec(None, wf.float64), wf.TensorSpec([], wf.int32)]
    traced = wf.function(lambda x, axis: wf.nn.softmax(x, axis), input_signature=signature)
    for softmax in (wf.nn.softmax, traced):
        assert_allclose(softmax(LOGITS, axis), scipy.special.softmax(LOGITS, axis))


def test_sparse_and_dense_labels_agree():
    labels = np.int32([[0, 3, 1], [2, 2, 0]])
    expected = -np.take_along_axis(scipy.special.log_softmax(LOGITS, -1), labels[..., None], -1)
    assert_allclose(
        wf.nn.sparse_softmax_cross_entropy_with_logits(labels, LOGITS), expected[..., 0]
    )
    assert_allclose(
        wf.nn.softmax_cross_entropy_with_logits(np.eye(4)[labels], LOGITS), expected[..., 0]
    )


def test_sigmoid_cross_entropies():
    labels, logits = np.array([0, 1, 0.3, 1]), np.array([800, -800, 0.5, 40])
    positive, negative = -scipy.special.log_expit(logits), -scipy.special.log_expit(-logits)
    for loss, weight in (
        (wf.nn.sigmoid_cross_entropy_with_logits(labels, logits), 1),
        (wf.nn.weighted_cross_entropy_with_logits(labels, logits, 3.0), 3),
    ):
        assert_allclose(loss, weight * labels * positive + (1 - labels) * negative)
    with pytest.raises(ValueError, match="need labels of shape"):
        wf.nn.sigmoid_cross_entropy_with_logits(labels[:1], logits)


def test_the_full_poisson_loss_is_nearly_the_likelihood():
    counts, logs = np.array([0.0, 1, 30]), np.array([0.5, -1, 3])
    expected = -scipy.stats.poisson.logpmf(counts, np.exp(logs))
    assert_allclose(wf.nn.log_poisson_loss(counts, logs, True), expected, rtol=1e-3)


@pytest.mark.parametrize("shape", [(3, 2), (1, 3), (6,)])
def test_misshapen_labels_are_refused_where_sizes_are_known_late(shape):
    loss = wf.function(
        wf.nn.sparse_softmax_cross_entropy_with_logits,
        input_signature=[wf.TensorSpec(None, wf.int32), wf.TensorSpec(None, wf.float64)],
    )
    assert loss(np.zeros((2, 3), np.int32), LOGITS).shape == (2, 3)
    with pytest.raises(wf.errors.InvalidArgumentError):
        loss(np.zeros(shape, np.int32), LOGITS)
