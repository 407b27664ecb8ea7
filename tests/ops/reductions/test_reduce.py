"""The native reductions around the edges of their vectors and blocks, and the order of sums."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weirflow as wf

EDGES = [1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 1025, 2049, 4097]


@st.composite
def shapes_and_axes(draw, sizes=EDGES, limit=300_000):
    shape = []
    for _ in range(draw(st.integers(1, 5))):
        room = limit // int(np.prod(shape))
        shape.append(draw(st.sampled_from([size for size in sizes if size <= room])))
    shape = draw(st.permutations(shape))
    return shape, tuple(axis for axis in range(len(shape)) if draw(st.booleans()))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(shapes_and_axes(), st.sampled_from(["float32", "float64", "int32", "int64"]))
def test_reductions_of_whole_numbers_are_exact(case, dtype):
    shape, axes = case
    x = np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)
    signs = np.where(x < 0, -1, 1).astype(dtype)
    np.testing.assert_array_equal(wf.reduce_sum(x, axes), x.sum(axes))
    np.testing.assert_array_equal(wf.reduce_prod(signs, axes), signs.prod(axes))
    ranks = np.random.default_rng(1).permutation(x.size).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(wf.reduce_max(ranks, axes), ranks.max(axes))
    np.testing.assert_array_equal(wf.reduce_min(ranks, axes), ranks.min(axes))
    np.testing.assert_array_equal(wf.reduce_any(ranks < 2, axes), (ranks < 2).any(axes))
    np.testing.assert_array_equal(wf.reduce_all(ranks > 1, axes), (ranks > 1).all(axes))
    for axis in axes:
        np.testing.assert_array_equal(wf.argmax(x, axis), x.argmax(axis))
        np.testing.assert_array_equal(wf.argmin(ranks, axis), ranks.argmin(axis))
        np.testing.assert_array_equal(wf.cumsum(x, axis), x.cumsum(axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("search", [wf.argmax, wf.argmin])
def test_columns_are_searched_as_rows_are(dtype, search):
    values = [0, 1, 2] if dtype is np.int64 else [np.nan, np.nan, -np.inf, np.inf, 0.0, -0.0]
    x = np.random.default_rng(0).choice(values, (2, 4, 531)).astype(dtype)
    np.testing.assert_array_equal(search(x, 1), search(x.swapaxes(1, 2), 2))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(shapes_and_axes(sizes=[1, 2, 3, 4, 8, 9, 32, 70], limit=20_000))
def test_short_sums_go_one_by_one_in_row_major_order(case):
    shape, axes = case
    while np.prod([shape[axis] for axis in axes]) > 32:
        axes = axes[1:]
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    moved = np.moveaxis(x, axes, range(len(axes)))
    terms = moved.reshape(-1, *moved.shape[len(axes) :])
    total = functools.reduce(np.add, terms)
    np.testing.assert_array_equal(wf.reduce_sum(x, axes), total)
    np.testing.assert_array_equal(wf.reduce_mean(x, axes), total / np.float32(len(terms)))


@pytest.mark.parametrize("length", [2, 7, 33, 64, 100])
@pytest.mark.parametrize("reduce", [wf.reduce_max, wf.reduce_min])
def test_extremes_find_a_nan_anywhere(reduce, length):
    x = np.where(np.eye(length), np.nan, 1).astype(np.float32)
    assert np.isnan(reduce(x, 0)).all() and np.isnan(reduce(x, 1)).all()


def test_a_sum_of_negative_zeros_is_negative_zero():
    for length in (2, 33, 5000):
        assert np.signbit(wf.reduce_sum(np.full(length, -0.0, np.float32)).numpy())


@pytest.mark.parametrize("shape", [(10**7,), (5 * 10**6, 2), (250_000, 40)])
def test_long_sums_do_not_drift(shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(wf.reduce_mean(x, 0), 0.1, rtol=5e-6)


def test_integer_means_do_not_overflow():
    assert wf.reduce_mean(np.int64([2**63 - 1, 2**63 - 3])).numpy() == 2**63 - 2
    assert wf.reduce_mean(np.int8([-100, -100, -101])).numpy() == -100


def test_sums_have_the_same_bits_for_any_threads_and_instructions():
    program = """
import hashlib, numpy as np, weirflow as wf
x = np.random.default_rng(0).normal(size=(301, 5, 1003)).astype(np.float32)
sums = [wf.reduce_sum(x, axes).numpy() for axes in (None, 0, 1, 2, [0, 1], [0, 2])]
sums.append(wf.reduce_sum(x.reshape(-1, 5), 0).numpy())
print(hashlib.sha256(b"".join(total.tobytes() for total in sums)).hexdigest())
"""
    settings = [
        {"WEIRFLOW_NUM_THREADS": "1", "WEIRFLOW_ISA": "base"},
        {"WEIRFLOW_NUM_THREADS": "3"},
    ]
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | setting)
        for setting in settings
    )
    assert first == second


@pytest.mark.parametrize("name", ["reduce_sum", "reduce_mean", "reduce_prod", "reduce_max"])
@pytest.mark.parametrize("axes", [[1], [-1, 0], []])
def test_gradients_need_neither_the_rank_nor_the_axes_in_advance(name, axes):
    def gradient(x, axes):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = getattr(wf, name)(x, axes) ** 2
        return tape.gradient(y, x)

    x = wf.constant(np.random.default_rng(0).normal(size=(2, 3, 4)))
    axes = wf.constant(axes, wf.int64)
    signature = [wf.TensorSpec(None, wf.float64), wf.TensorSpec([None], wf.int64)]
    traced = wf.function(gradient, input_signature=signature)
    np.testing.assert_allclose(traced(x, axes), gradient(x, axes))
