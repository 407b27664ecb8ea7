"""Attention as one kernel: the spellings that are recognised, and its results beside NumPy's."""

import numpy as np
import pytest

import weirflow as wf
from optimising import optimised, ramp, run

X = ramp(2, 20, 3 * 2 * 12) / 3  # Queries, keys and values for two heads.
CAUSAL = np.tri(20, dtype=bool)
PADDING = np.float32([[0] * 20, [0] * 15 + [-1e9] * 5]).reshape(2, 1, 1, 20)


def heads(x):
    return wf.transpose(wf.reshape(x, [2, 20, 2, 12]), [0, 2, 1, 3])


def stacked(x):
    return wf.transpose(wf.reshape(x, [2, 20, 3, 2, 12]), [2, 0, 3, 1, 4])


def layer(split=lambda x: wf.unstack(stacked(x)), adjust=lambda scores: scores):
    def program(x):
        q, k, v = split(x)
        weights = wf.nn.softmax(adjust(q @ wf.transpose(k, [0, 1, 3, 2])))
        return wf.transpose(weights @ v, [0, 2, 1, 3])

    return program


@pytest.mark.parametrize(
    "split",
    [
        lambda x: wf.unstack(stacked(x)),
        lambda x: [stacked(x)[i] for i in (0, -2, 2)],
        lambda x: [wf.gather(stacked(x), i) for i in range(3)],
        lambda x: [stacked(x)[0] * 0.3, stacked(x / 3.0)[1], stacked(x)[2]],
        lambda x: map(heads, wf.split(x, 3, axis=-1)),
        lambda x: map(heads, wf.split(x, [24, -1, 24], axis=2)),
        lambda x: [heads(x[..., i::3]) for i in range(3)],
        lambda x: [heads(wf.slice(x, [0, 0, i], [-1, -1, 24])) for i in (0, 5, 48)],
        lambda x: [heads(x[:, :, :24]), x[:, None, :, 24:36], x[:1, None, :, 40:]],
    ],
)
def test_heads_are_read_where_they_lie(split):
    assert optimised(layer(split), X, tolerance=1e-5).ops == ["_Attention"]


@pytest.mark.parametrize(
    "split",
    [
        lambda x: wf.unstack(stacked(x[:, ::-1])),
        lambda x: wf.unstack(wf.gather(stacked(x), [2, 0, 1])),
        lambda x: wf.unstack(stacked(x * 0.3) * 0.7),
        lambda x: wf.unstack(wf.reshape(wf.transpose(x, [1, 0, 2]), [3, 2, 2, 20, 12])),
    ],
)
def test_what_is_no_view_is_copied_first(split):
    outcome = optimised(layer(split), X, tolerance=1e-5)
    assert len(outcome.ops) > 1 and outcome.ops[-1] == "_Attention"


@pytest.mark.parametrize(
    "adjust",
    [
        lambda s: s / 3.0,
        lambda s: PADDING + -0.3 * s,
        lambda s: s + ramp(2, 20, 20),
        lambda s: s + ramp(20, 1),
        lambda s: wf.where(CAUSAL, s / 3.0, -np.inf) + PADDING,
        lambda s: wf.where(PADDING < 0, -1e4, s + ramp(20, 20)),
        lambda s: wf.where(np.tri(20, k=-1, dtype=bool), s, -np.inf),  # The first row is NaN.
        lambda s: wf.compat.v1.where(np.broadcast_to(CAUSAL, s.shape), s, wf.fill(s.shape, -9.0)),
    ],
)
def test_scales_and_masks(adjust):
    assert optimised(layer(adjust=adjust), X, tolerance=1e-5).ops == ["_Attention"]


@pytest.mark.parametrize(
    "adjust",
    [
        lambda s: s * ramp(20),
        lambda s: s / 1e-39,  # Its reciprocal is infinite.
        lambda s: 3.0 / s,
        lambda s: s + wf.stack([s, s])[0],
        lambda s: s[:, :1] + ramp(2, 20, 20),
        lambda s: wf.where(CAUSAL, s, ramp(20)),
    ],
)
def test_near_misses_stay(adjust):
    assert not optimised(layer(adjust=adjust), X, tolerance=1e-4).count("_Attention")


@pytest.mark.parametrize(("fill", "is_fused"), [(0.0, True), (-0.0, False), (1.0, False)])
def test_queries_with_no_keys_may_get_no_weights(fill, is_fused):
    def program(x):
        q, k, v = wf.unstack(stacked(x))
        mask = np.where(np.tri(20, k=-3), 0, -np.inf).astype(np.float32)
        weights = wf.nn.softmax(wf.matmul(q, k, transpose_b=True) + mask)
        return wf.where(wf.math.is_nan(weights), fill, weights) @ v

    assert optimised(program, X, tolerance=1e-5).count("_Attention") == is_fused


@pytest.mark.parametrize("groups", [4, 1])
def test_heads_that_are_told_apart_only_for_the_mask(groups):
    def program(x):
        q, k, v = (wf.reshape(y, [4, 20, 12]) for y in wf.unstack(stacked(x)))
        scores = wf.reshape(wf.matmul(q, k[:groups], transpose_b=True), [2, 2, 20, 20]) + PADDING
        return wf.nn.softmax(wf.reshape(scores, [4, 20, 20])) @ v

    outcome = optimised(program, X, tolerance=1e-5)
    assert outcome.count("_Attention") and (groups == 1 or not outcome.count("Transpose"))


def test_a_bias_for_each_head_joins_the_projection():
    def program(x):
        return wf.reshape(x @ ramp(72, 24), [2, 20, 2, 12]) + ramp(2, 12)

    assert optimised(program, X, tolerance=1e-4).count("_MatMulAdd")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [3, 30, 60])
def test_special_values_spread_as_before(value, column):
    x = X.copy()
    x[1, 7, column] = value
    program = layer(adjust=lambda s: wf.where(CAUSAL, s, -np.inf))
    assert optimised(program, x, tolerance=1e-5).count("_Attention")


def test_the_largest_values_do_not_overflow():
    x = np.concatenate([X[..., :48] / 9, np.full((2, 20, 24), 3e38, np.float32)], -1)
    assert optimised(layer(), x, tolerance=1e-5).count("_Attention")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "sizes",
    [(8, 1, 513, 1), (15, 129, 3, 17), (33, 7, 40, 65), (64, 259, 16, 32), (131, 50, 5, 130)],
)
def test_sizes_around_the_edges_of_tiles(dtype, sizes):
    (queries, keys, depth, width), random = sizes, np.random.default_rng(0)
    shapes = (3, depth, queries), (3, depth, keys), (3, width, keys), (queries, keys)
    q, k, v, mask = arrays = [random.normal(size=dims).astype(dtype) for dims in shapes]

    def program(q, k, v, mask):
        weights = wf.nn.softmax(wf.matmul(q * 0.5, k * 0.5, transpose_a=True) * 0.4 + mask)
        return wf.matmul(weights, v, transpose_b=True)

    weights = np.exp(np.einsum("bdq,bdk->bqk", q, k, dtype=float) * dtype(0.1) + mask)
    wanted = np.einsum("bqk,bwk->bqw", weights / weights.sum(-1, keepdims=True), v)
    tolerance = 50 * np.finfo(dtype).eps
    assert optimised(program, *arrays, tolerance=tolerance).ops == ["_Attention"]
    np.testing.assert_allclose(run(program, *arrays)[0], wanted, tolerance, tolerance)


def open_layer(q, k, v, mask):
    q, k, v = (wf.transpose(x, [0, 2, 1, 3]) for x in (q * 0.5, k, v))
    weights = wf.nn.softmax(q @ wf.transpose(k, [0, 1, 3, 2]) / 3.0 + mask)
    return wf.transpose(weights @ v, [0, 2, 1, 3])


OPEN = [wf.TensorSpec([None] * 4)] * 3 + [wf.TensorSpec([None] * 2)]


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 70, 3, 8), (2, 21, 3, 8), (2, 21, 3, 5), (70, 21)],
        [(2, 1, 3, 8), (1, 21, 1, 8), (2, 21, 1, 5), (1, 21)],
        [(1, 1, 3, 8), (1, 1, 3, 8), (2, 21, 1, 5), (9, 21)],  # The mask makes more scores.
        [(2, 9, 3, 8), (2, 0, 3, 8), (2, 0, 3, 5), (1, 1)],
    ],
)
def test_open_sizes(shapes):
    inputs = [ramp(*dims) / 3 for dims in shapes]
    outcome = optimised(open_layer, *inputs, signature=OPEN, tolerance=1e-5)
    assert outcome.ops == ["_OpenAttention"]


def test_open_sizes_give_the_bits_of_known_ones():
    inputs = [*ramp(3, 2, 30, 2, 8), ramp(30, 30)]
    assert np.array_equal(run(open_layer, *inputs), run(open_layer, *inputs, signature=OPEN))


def test_sizes_beyond_the_memory_can_be_explained(capsys):
    wf.explain(open_layer, *[wf.TensorSpec([2**36, 64, 8, 64])] * 3, wf.TensorSpec([64, 64]))
    assert "Attention(" in capsys.readouterr().out


def test_a_mask_that_does_not_fit_is_refused():
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"test_attention.py.*mask.*\[9, 8\]"):
        run(open_layer, *ramp(3, 2, 9, 2, 8), ramp(9, 8), signature=OPEN)
