"""Constant weights are packed once, however many shapes, traces and threads use them."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weirflow as wf
from weirflow.runtime import allocator

random = np.random.default_rng(0)


def whole(*shape):
    return random.integers(-3, 4, shape).astype(np.float32)


def convolve(x, w):
    return wf.nn.conv2d(x, w, 1, "SAME")


def bytes_in_use():
    gc.collect()
    return allocator.live_bytes()


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    ("layer", "row", "shape"),
    [
        (wf.matmul, (512,), (512, 512)),
        (convolve, (1, 2, 128), (2, 2, 128, 256)),
        (convolve, (4, 4, 128), (3, 3, 128, 128)),
    ],
)
def test_shapes_and_threads_share_one_copy(layer, row, shape, is_open):
    weights, inputs = wf.constant(whole(*shape)), [whole(count, *row) for count in range(20, 24)]
    signature = [wf.TensorSpec([None, *row])] if is_open else None
    model = wf.function(lambda x: layer(x, weights), input_signature=signature)
    start = bytes_in_use()
    model(inputs[0])
    one_copy = bytes_in_use() - start
    with ThreadPoolExecutor(4) as threads:
        for x, y in zip(inputs * 2, threads.map(model, inputs * 2), strict=True):
            assert np.array_equal(y, layer(x, weights))
    assert bytes_in_use() - start < 1.5 * one_copy
    del model
    assert bytes_in_use() - start < one_copy / 2


def test_one_constant_in_several_layouts():
    w, x = wf.constant(whole(3, 3, 32, 32)), whole(1, 14, 14, 32)

    def model(x):
        matrix, rows = wf.reshape(w, [96, 96]), wf.reshape(x[0, :6], [28, 96])
        return [
            *[wf.nn.conv2d(x, w, stride, "SAME") for stride in (1, 2)],
            *[wf.nn.conv2d_transpose(x[:, ::n, ::n], w, x.shape, n) for n in (1, 2, 3)],
            *[wf.matmul(rows[:n], matrix, transpose_b=flip) for n in (1, 28) for flip in (0, 1)],
        ]

    for got, want in zip(wf.function(model)(x), model(x), strict=True):
        assert np.array_equal(got, want)


def test_beside_many_rows_no_copy_is_kept():
    w, x = whole(384, 384), whole(1024, 384)
    weights = wf.constant(w)
    model, start = wf.function(lambda x: x @ weights), bytes_in_use()
    assert np.array_equal(model(x), x @ w)
    assert bytes_in_use() - start < w.nbytes / 2
