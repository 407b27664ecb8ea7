"""`x[...]` means what it does in NumPy."""

import sys

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from hypothesis.extra import numpy as arrays

import weirflow as wf
from weirflow.frontend.indexing import slice_arguments

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@strategies.composite
def tensors_and_keys(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=12))
    key = draw(arrays.basic_indices(shape, allow_newaxis=True))
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape), key


@hypothesis.settings(derandomize=True, deadline=None, max_examples=300, database=None)
@hypothesis.given(tensors_and_keys())
def test_reads_and_writes_agree_with_numpy(case):
    x, key = case
    np.testing.assert_array_equal(wf.constant(x)[key].numpy(), x[key], strict=True)
    with wf.Graph().as_default():
        assert wf.compat.v1.placeholder(wf.float32, x.shape)[key].shape == x[key].shape
    begin, end, strides, masks = slice_arguments(key)
    written = wf.raw_ops.TensorStridedSliceUpdate(
        input=x, begin=begin, end=end, strides=strides, value=-x[key], **masks
    )
    x[key] *= -1
    np.testing.assert_array_equal(written.numpy(), x)


@pytest.mark.parametrize("dtype", [wf.int8, wf.int32, wf.int64])
def test_scalar_tensors_index(dtype):
    x, one = wf.constant(X), wf.constant(1, dtype)
    np.testing.assert_array_equal(x[-one, one:, :: wf.constant(2)], X[-1, 1:, ::2])


def test_bounds_beyond_64_bits_are_clamped():
    np.testing.assert_array_equal(wf.constant(X)[-(2**70) : sys.maxsize : 2**40], X[:1])


def test_a_tensor_index_keeps_the_static_shape_and_the_graph_small():
    with wf.Graph().as_default() as graph:
        x, i = wf.compat.v1.placeholder(wf.float32, X.shape), wf.compat.v1.placeholder(wf.int32, [])
        assert x[i].shape == [3, 4]
        types = [node.type for node in graph.get_operations()[2:] if node.type != "Const"]
        assert types == ["Pack", "StridedSlice"]
        assert x[1:, i, ::2].shape == [1, 2]


@pytest.mark.parametrize(
    "key", [X > 5, X[..., 0] > 5, [False, True], True, np.s_[:, X[0, :, 0] > 0]], ids=range(5)
)
def test_masks(key):
    np.testing.assert_array_equal(wf.constant(X)[key].numpy(), X[key], strict=True)


@pytest.mark.parametrize("wrong", [(2, 1), (3, 2), (1, 3)])
def test_a_mask_of_the_wrong_shape_is_refused_when_it_runs(wrong):
    with wf.Graph().as_default(), wf.compat.v1.Session() as session:
        mask = wf.compat.v1.placeholder(wf.bool, [None, None])
        picked = wf.constant(X)[mask]
        with pytest.raises(wf.errors.InvalidArgumentError):
            session.run(picked, {mask: np.ones(wrong, bool)})


@pytest.mark.parametrize("key", [1.0, "a", [0, 1], np.s_[0.5:], np.s_[0, True]], ids=repr)
def test_other_keys_are_refused(key):
    with pytest.raises(TypeError, match="use gather"):
        wf.constant(X)[key]


@pytest.mark.parametrize(
    ("key", "words"),
    [(2, "out of range"), ((0, 0, 0, 0), "Too many"), (np.s_[::0], "cannot be zero")],
)
def test_impossible_indices_are_refused(key, words):
    with pytest.raises(wf.errors.InvalidArgumentError, match=words):
        wf.constant(X)[key]
