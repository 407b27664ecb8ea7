"""Pooling and its gradients against plain loops over windows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import weirflow as wf


def by_loops(x, kind, sizes, strides, padding):
    """The pooled tensor, and the gradient of half its sum of squares. Channels come last."""
    spans = []
    for length, size, stride in zip(x.shape[1:-1], sizes, strides, strict=True):
        count = -(-length // stride) if padding == "SAME" else (length - size) // stride + 1
        before = max((count - 1) * stride + size - length, 0) // 2
        starts = [i * stride - before for i in range(count)]
        spans.append([slice(max(start, 0), start + size) for start in starts])
    y, dx = np.empty((len(x), *map(len, spans), x.shape[-1])), np.zeros(x.shape)
    axes = tuple(range(1, x.ndim - 1))
    for position in np.ndindex(y.shape[1:-1]):
        window = (slice(None), *(span[i] for span, i in zip(spans, position, strict=True)))
        values = x[window]
        chosen = (
            values == values.max(axes, keepdims=True) if kind == "max" else np.ones_like(values)
        )
        weights = chosen / chosen.sum(axes, keepdims=True)
        pooled = (weights * values).sum(axes, keepdims=True)
        y[:, *position] = pooled.squeeze(axes)
        dx[window] += weights * pooled
    return y, dx


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    kind=st.sampled_from(["max", "avg"]),
    axes=st.lists(
        st.tuples(st.integers(3, 6), st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=3
    ),
    channels=st.sampled_from([1, 3, 4, 5, 8, 10, 16, 17, 35]),
    padding=st.sampled_from(["SAME", "VALID"]),
    dtype=st.sampled_from(["float32", "float64"]),
    channels_first=st.booleans(),
)
def test_pools_and_gradients(kind, axes, channels, padding, dtype, channels_first):
    lengths, sizes, strides = zip(*axes, strict=True)
    shape = (2, *lengths, channels)
    values = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) - 1e5
    expected = by_loops(values, kind, sizes, strides, padding)
    data_format = None
    if channels_first:
        values, *expected = (np.moveaxis(array, -1, 1) for array in (values, *expected))
        data_format = "NC" + "DHW"[-len(axes) :]
    x = wf.constant(values.astype(dtype))
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = getattr(wf.nn, f"{kind}_pool")(x, sizes, strides, padding, data_format)
    assert_allclose(y, expected[0], rtol=1e-6)
    assert_allclose(tape.gradient(y, x, y), expected[1], rtol=1e-5)


@pytest.mark.parametrize("channels", [1, 5, 19])
def test_the_average_of_a_large_window_does_not_drift(channels):
    row = np.linspace(0.1, 0.9, channels, dtype=np.float32)
    y = wf.nn.avg_pool2d(np.tile(row, (1, 300, 300, 1)), 200, 150, "SAME")
    assert_allclose(y, np.tile(row, (1, 2, 2, 1)), rtol=1e-6)


def test_the_first_of_equal_maxima_takes_the_gradient():
    x = wf.ones([1, 2, 2, 9])
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = wf.nn.max_pool2d(x, 2, 2, "VALID")
    assert_array_equal(tape.gradient(y, x).numpy().sum(-1), [[[9, 0], [0, 0]]])


def test_max_pool_keeps_nan_and_minus_infinity():
    x = np.float32([1, np.nan, -np.inf, -np.inf]).reshape(1, 4, 1)
    assert_array_equal(wf.nn.max_pool1d(x, 2, 2, "VALID")[0, :, 0], [np.nan, -np.inf])


def test_explicit_padding_dilations_and_channels():
    x = np.float32([-5, -1, -4, -2, -3]).reshape(1, 5, 1)
    padded = wf.nn.max_pool1d(x, 2, 2, [[0, 0], [1, 0], [0, 0]])
    assert_array_equal(padded[0, :, 0], [-5, -1, -2])
    assert_array_equal(wf.nn.pool(x, [2], "AVG", dilations=[3])[0, :, 0], [-3.5, -2])
    across = wf.nn.max_pool2d(x.reshape(1, 1, 1, 5), [1, 1, 1, 2], [1, 1, 1, 2], "VALID")
    assert_array_equal(across[0, 0, 0], [-1, -2])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((0, 1, "SAME"), "ksize"),
        ((2, [1, 1, 1], "SAME"), "strides"),
        ((9, 1, "VALID"), "does not fit"),
        (([2, 1, 1, 1], 1, "VALID"), "batch"),
        ((2, 1, [[0, 0], [2, 0], [0, 0], [0, 0]]), "smaller than the window"),
    ],
)
def test_bad_windows(arguments, words):
    with pytest.raises((ValueError, wf.errors.InvalidArgumentError), match=words):
        wf.nn.max_pool2d(wf.ones([2, 4, 4, 1]), *arguments)


@pytest.mark.parametrize(("include_batch", "expected"), [(False, [3, 0]), (True, [3, 4])])
def test_positions_of_maxima(include_batch, expected):
    x = np.float32([1, 2, 3, 4, 9, 9, 7, 6]).reshape(2, 2, 2, 1)
    found = wf.nn.max_pool_with_argmax(x, 2, 2, "VALID", include_batch_in_index=include_batch)
    assert_array_equal(np.ravel(found.output), [4, 9])
    assert_array_equal(np.ravel(found.argmax), expected)
