"""The public functions that are built from the reductions, against NumPy."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import weirflow as wf
import weirflow.compat.v1 as v1

X = np.random.default_rng(0).normal(size=(3, 4, 5))


@pytest.mark.parametrize("axis", [None, 1, (0, 2)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_statistics(axis, keepdims):
    for ours, theirs, x in (
        (wf.reduce_logsumexp, scipy.special.logsumexp, X * 500),
        (wf.math.reduce_std, np.std, X),
        (wf.math.reduce_variance, np.var, X + 1j * X[::-1]),
        (wf.math.count_nonzero, np.count_nonzero, X.round()),
    ):
        assert_allclose(ours(x, axis, keepdims), theirs(x, axis, keepdims=keepdims), strict=True)


@pytest.mark.parametrize("order", [1, 2, 3, np.inf, "fro"])
@pytest.mark.parametrize("axis", [-1, (2, 0)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_norms(order, axis, keepdims):
    if order == ("fro" if axis == -1 else 3):
        with pytest.raises(ValueError, match="ord"):
            wf.norm(X, order, axis)
    else:
        expected = np.linalg.norm(X, order, axis, keepdims)
        assert_allclose(wf.norm(X, order, axis, keepdims), expected, strict=True)


def test_normalising():
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_allclose(wf.math.l2_normalize(X, 1), unit)
    assert_allclose(wf.linalg.normalize(X, axis=1)[0], unit)
    assert_allclose(wf.math.l2_normalize(np.complex128([3j, 4])), [0.6j, 0.8])
    assert_allclose(v1.clip_by_average_norm([3.0, 4.0], 0.5), [0.6, 0.8])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8", "float16"])
@pytest.mark.parametrize("length", [0, 1, 48, 49, 1000])
def test_sorting_is_stable(dtype, length):
    x = np.random.default_rng(0).integers(-99, 99, (length, 2)).astype(dtype)
    assert_array_equal(wf.sort(x, 0), np.sort(x, 0), strict=True)
    assert_array_equal(wf.argsort(x, 0), np.argsort(x, 0, stable=True))
    assert_array_equal(wf.argsort(x, 0, "DESCENDING"), np.argsort(-x.astype(int), 0, stable=True))


def test_nan_sorts_as_the_largest():
    assert_array_equal(wf.sort([3, np.nan, -np.inf, np.inf]), [-np.inf, 3, np.inf, np.nan])


def test_searchsorted_takes_batches_of_any_rank():
    edges = np.sort(X)
    expected = (edges[..., None, :] <= X[..., None]).sum(-1)
    assert_array_equal(wf.searchsorted(edges, X, "right"), expected)


def test_counting():
    assert_array_equal(wf.math.bincount([[1, 1], [0, 2]], axis=-1), [[0, 2, 0], [1, 0, 1]])
    assert_array_equal(wf.math.bincount([1, 1, 3], binary_output=True), [0, 1, 0, 1])
    assert_array_equal(wf.math.bincount([1, 1, 3], [0.5, 2.0, 1.0], maxlength=2), [0, 2.5])
    assert_array_equal(wf.math.confusion_matrix([0, 1, 1], [1, 1, 1]), [[0, 1], [0, 2]])
    assert_array_equal(wf.math.confusion_matrix([0], [1], 2, [0.5], wf.float32), [[0, 0.5], [0, 0]])
    assert_array_equal(wf.histogram_fixed_width([-1.0, 0.5, 2.1, 9], [0.0, 3.0], 3), [2, 0, 2])
    assert wf.math.zero_fraction([0, 1, 0, 0]).numpy() == 0.75
    assert wf.math.count_nonzero(["", "a"]).numpy() == 1


def test_counting_refuses_what_has_no_bin():
    for mistake in (
        lambda: wf.math.bincount([-1]),
        lambda: wf.math.confusion_matrix([2], [0], 2),
        lambda: wf.histogram_fixed_width([1.0], [3.0, 0.0]),
    ):
        with pytest.raises((ValueError, wf.errors.InvalidArgumentError)):
            mistake()


def test_segment_means():
    data, ids = [[1.0], [2.0], [6.0], [9.0]], [2, 0, 2, -1]
    assert_allclose(wf.math.unsorted_segment_mean(data, ids, 3), [[2], [0], [3.5]])
    assert_allclose(wf.math.unsorted_segment_sqrt_n(data, ids, 3)[2], 7 / 2**0.5, rtol=1e-6)
    assert_array_equal(wf.math.segment_mean(np.int8([-100, -101, 5]), [0, 0, 2]), [-100, 0, 5])


def test_old_argument_names():
    assert v1.reduce_sum(X, reduction_indices=1, keep_dims=True).shape == (3, 1, 5)
    assert_array_equal(v1.math.argmax(X, dimension=2), X.argmax(2))
    assert_array_equal(v1.nn.in_top_k([[0.1, 0.9]], [1], 1), [True])
    with pytest.raises(ValueError, match="only one of axis and reduction_indices"):
        v1.reduce_max(X, 0, reduction_indices=0)


@pytest.mark.parametrize(
    "reduce",
    [
        wf.reduce_max,
        wf.reduce_mean,
        lambda x: wf.math.segment_mean(x, np.zeros(len(x), np.int32)),
        lambda x: wf.math.segment_min(x, np.zeros(len(x), np.int32)),
    ],
)
def test_a_gradient_is_shared_among_more_elements_than_float16_can_count(reduce):
    x = wf.ones(1 << 17, wf.float16)
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = reduce(x) * 1024
    assert set(tape.gradient(y, x).numpy()) == {2.0**-7}


def test_searchsorted_refuses_batches_that_only_have_the_same_size():
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        wf.searchsorted(np.zeros((2, 3, 4)), np.zeros((3, 2, 4)))
