"""The public functions that are more than one op."""

import numpy as np
import pytest

import weirflow as wf

v1 = wf.compat.v1
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
REFUSED = (ValueError, wf.errors.InvalidArgumentError)


def same(got, want):
    np.testing.assert_array_equal(got.numpy(), want, strict=True)


def gradient(function, x):
    x = wf.constant(x)
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


def test_zeros_and_ones():
    same(wf.zeros(wf.TensorShape([2, 0])), np.zeros((2, 0), np.float32))
    same(wf.zeros([1], wf.string), np.array([b""], object))
    same(wf.ones(3, wf.bool), np.ones(3, bool))


def test_range_takes_the_widest_dtype():
    same(wf.range(3), np.int32([0, 1, 2]))
    same(wf.range(wf.constant(2, wf.int64)), np.int64([0, 1]))
    same(wf.range(0, 1, 0.5), np.float32([0, 0.5]))
    same(wf.range(0.1, wf.constant(1, wf.float64)), np.float64([0.1]))


@pytest.mark.parametrize("axis", [0, 1, -1, -2])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_linspace(axis, count):
    start = np.float64([0, 5])
    same(wf.linspace(start, 1.0, count, axis=axis), np.linspace(start, 1.0, count, axis=axis))


def test_eye():
    same(wf.eye(2, 3), np.eye(2, 3, dtype=np.float32))
    same(wf.eye(2, batch_shape=[3], dtype=wf.bool), np.stack([np.eye(2, dtype=bool)] * 3))


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_meshgrid(indexing, count):
    vectors = [np.arange(2 + i) for i in range(count)]
    grids = wf.meshgrid(*vectors, indexing=indexing), np.meshgrid(*vectors, indexing=indexing)
    for got, want in zip(*grids, strict=True):
        same(got, want)


@pytest.mark.parametrize(("repeats", "axis"), [(2, None), ([3], -1), ([2, 0, 1], 1), (0, 0)])
def test_repeat(repeats, axis):
    same(wf.repeat(X, repeats, axis), np.repeat(X, repeats, axis))
    assert isinstance(gradient(lambda x: wf.repeat(x, repeats, axis), X), wf.Tensor)


@pytest.mark.parametrize("repeats", [-1, [1, -1], [1, 1, 1]])
def test_repeat_refuses_wrong_counts(repeats):
    with pytest.raises(REFUSED):
        wf.repeat([1, 2], repeats)


def test_one_hot_takes_its_dtype_from_the_values():
    same(wf.one_hot([1, 5], 2), np.float32([[0, 1], [0, 0]]))
    same(wf.one_hot([1], 2, on_value=5), np.int32([[0, 5]]))
    same(wf.one_hot(0, 2, "y", "n"), np.array([b"y", b"n"], object))


def test_sequence_mask():
    same(wf.sequence_mask([1, 0, 2]), np.array([[1, 0], [0, 0], [1, 1]], bool))
    same(wf.sequence_mask(np.int64([3]), 2, wf.int32), np.int32([[1, 1]]))
    assert wf.sequence_mask([]).shape == [0, 0]


def test_gather_nd_with_batch_axes():
    same(wf.gather_nd(X, [[[2, 1]], [[0, 3]]], batch_dims=1), np.float32([[9], [15]]))
    with pytest.raises(REFUSED, match="must agree"):
        wf.gather_nd(X, [[0]], batch_dims=1)


def test_only_a_gather_of_rows_has_a_sparse_gradient():
    rows = gradient(lambda x: wf.gather(x, [[1], [1]]), X)
    assert isinstance(rows, wf.IndexedSlices)
    same(rows.indices, np.int32([1, 1]))
    for function in (lambda x: wf.gather(x, [1], axis=1), lambda x: x[1], lambda x: x[x > 3]):
        assert isinstance(gradient(function, X), wf.Tensor)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: wf.gather(x, [[2, 2], [0, 1]], axis=2, batch_dims=1),
        lambda x: wf.gather(x, [[1], [1]]),
        lambda x: wf.tile(x, [2, 1, 3]),
        lambda x: wf.transpose(x),
        lambda x: wf.concat([x, x[:, :1]], -2),
        lambda x: wf.pad(x, [[0, 1], [2, 0], [1, 1]], "REFLECT"),
        lambda x: wf.repeat(x, 2, axis=1),
    ],
)
def test_gradients_need_no_static_rank(function):
    with wf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(wf.float32)
        (dx,) = wf.gradients(function(x) ** 2, x)
        got = session.run(wf.convert_to_tensor(dx), {x: X})
    same(wf.convert_to_tensor(gradient(lambda x: function(x) ** 2, X)), got)


def test_static_shapes_follow_shape_tensors():
    with wf.Graph().as_default():
        x = v1.placeholder(wf.float32, [None, 3, 4])
        batch = wf.shape(x)[0]
        assert wf.reshape(x, [batch, 12]).shape == [None, 12]
        assert wf.zeros(wf.concat([[5], wf.shape(x)[1:]], 0)).shape == [5, 3, 4]
        assert wf.slice(x, [batch, 0, batch], [1, -1, 2]).shape == [1, 3, 2]
        assert wf.linspace(x, 1.0, 7, axis=-1).shape == [None, 3, 4, 7]
        assert x[x[:, 0, 0] > 0].shape == [None, 3, 4]


def test_space_to_batch_and_back():
    paddings, crops = wf.required_space_to_batch_paddings([3], [2])
    same(paddings, np.int32([[0, 1]]))
    same(wf.batch_to_space(wf.space_to_batch(X, [2], paddings), [2], crops), X)


def test_v1_spellings():
    assert v1.expand_dims(X, dim=0).shape == [1, 2, 3, 4]
    same(v1.where([True, False], X, -X), np.stack([X[0], -X[1]]))
    same(v1.batch_gather(X[0], [[3], [0], [1]]), np.float32([[3], [4], [9]]))
    with pytest.raises(ValueError, match="not both"):
        v1.squeeze(X, axis=0, squeeze_dims=0)
