"""Bias, normalisation, dropout and embeddings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weirflow as wf
import weirflow.compat.v1 as v1

X = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
SCALE, OFFSET = np.linspace(0.5, 2, 5), np.linspace(-1, 1, 5)
REFUSED = (ValueError, wf.errors.InvalidArgumentError)


@pytest.mark.parametrize(("data_format", "axis"), [("NHWC", 3), ("NCHW", 1)])
def test_a_bias_is_checked_even_where_no_shape_is_known(data_format, axis):
    add = wf.function(
        lambda x, bias: wf.nn.bias_add(x, bias, data_format),
        input_signature=[wf.TensorSpec(None, wf.float64)] * 2,
    )
    bias = SCALE[: X.shape[axis]]
    assert_allclose(add(X, bias), X + bias.reshape(-1, *[1] * (3 - axis)))
    with pytest.raises(REFUSED):
        add(X, bias[:1])


def test_moments():
    weights = np.array([1.0, 0, 2])[:, None, None]
    repeated = X[:, [0, 2, 2]]
    count, sums, squares, shift = wf.nn.sufficient_statistics(repeated, [0, 1], 0.5)
    for mean, variance in (
        wf.nn.moments(repeated, [0, 1]),
        wf.nn.weighted_moments(X, [0, 1], weights),
        wf.nn.normalize_moments(count, sums, squares, shift),
    ):
        assert_allclose(mean, repeated.mean((0, 1)), strict=True)
        assert_allclose(variance, repeated.var((0, 1)), strict=True)


def test_batch_norm_in_training():
    mean, variance = X.mean((0, 1, 2)), X.var((0, 1, 2))
    expected = (X - mean) / np.sqrt(variance + 1e-3) * SCALE + OFFSET
    y, new_mean, new_variance = v1.nn.fused_batch_norm(
        X, SCALE, OFFSET, OFFSET, SCALE, exponential_avg_factor=0.25
    )
    assert_allclose(y, expected)
    assert_allclose(new_mean, 0.75 * OFFSET + 0.25 * mean)
    assert_allclose(new_variance, 0.75 * SCALE + 0.25 * X.var((0, 1, 2), ddof=1))
    assert_allclose(wf.nn.batch_normalization(X, mean, variance, OFFSET, SCALE, 1e-3), expected)


@pytest.mark.parametrize("is_training", [True, False])
def test_the_batch_norm_gradient_op_agrees_with_the_tape(is_training):
    inputs, dy = [wf.constant(value) for value in (X, SCALE, OFFSET)], wf.constant(np.cos(X))
    with wf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = wf.extend.ops.FusedBatchNormV3(*inputs, OFFSET, SCALE, is_training=is_training)
    found = wf.extend.ops.FusedBatchNormGradV3(
        dy, *inputs[:2], *outputs[3:], is_training=is_training
    )
    for ours, expected in zip(found[:3], tape.gradient(outputs[0], inputs, dy), strict=True):
        assert_allclose(ours, expected, atol=1e-12)


def test_local_response_normalization_and_its_gradient_op():
    options = {"depth_radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 0.75}
    sums = np.stack([(X[..., max(c - 1, 0) : c + 2] ** 2).sum(-1) for c in range(5)], -1)
    x, dy = wf.constant(X), wf.constant(np.cos(X))
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = wf.nn.lrn(x, **options)
    assert_allclose(y, X / (2 + 0.5 * sums) ** 0.75)
    assert_allclose(wf.extend.ops.LRNGrad(dy, x, y, **options), tape.gradient(y, x, dy))


@pytest.mark.parametrize("as_rate", [float, wf.constant])
def test_dropout(as_rate):
    y = wf.nn.dropout(wf.ones([4000, 3]), as_rate(0.75), [None, 1], seed=1).numpy()
    assert set(y.flat) == {0, 4} and (y == y[:, :1]).all()
    assert abs(y.mean() - 1) < 0.15
    assert_array_equal(v1.nn.dropout([1.0, 2.0], as_rate(1.0)), [1, 2])
    with pytest.raises(REFUSED, match="less than 1"):
        wf.nn.dropout([1.0], as_rate(1.0))


def test_embeddings_from_shards():
    table, ids = X.reshape(-1, 5)[:7], np.int64([[6, 0], [3, 3]])
    assert_array_equal(wf.nn.embedding_lookup([table[:4], table[4:]], ids), table[ids])
    assert_array_equal(v1.nn.embedding_lookup([table[::2], table[1::2]], ids), table[ids])
    clipped = wf.nn.embedding_lookup(table, ids, max_norm=0.1)
    assert_allclose(np.linalg.norm(clipped, axis=-1), 0.1)
