"""A GPU draws the CPU's numbers, and a CUDA graph draws fresh ones at each replay."""

import numpy as np
import pytest

import weirflow as wf
from gpu.agreement import agrees, is_refused, on_gpu, sprinkled

SEED = np.array([-(2**62) - 5, 2**40 + 1])
on_a_gpu = pytest.mark.usefixtures("cupy")


@on_a_gpu
@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [
        *[("RandomUniform", dtype, 0) for dtype in ("float32", "float64", "float16", "bfloat16")],
        ("RandomNormal", "float32", 0),
        ("RandomNormal", "float64", 1e-14),
        ("RandomNormal", "float16", 1e-3),
        ("TruncatedNormal", "float32", 0),
        ("TruncatedNormal", "float64", 1e-14),
        ("RandomUniformFullInt", "int32", 0),
        ("RandomUniformFullInt", "uint64", 0),
    ],
)
def test_plain_draws(name, dtype, tolerance):
    for count in 65, 66, 1024, 5003:
        agrees(f"Stateless{name}", [count], SEED, dtype=dtype, tolerance=tolerance, margin=1e-14)


@on_a_gpu
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(dtype):
    limits, seed = np.iinfo(dtype), np.int32([-1, -7])
    for low, high in (-3, 4), (limits.min, limits.max), (limits.max - 1, limits.max):
        agrees("StatelessRandomUniformInt", [3, 667], seed, dtype(low), dtype(high))
    is_refused("are 5 and -5", "StatelessRandomUniformInt", [9], seed, dtype(5), dtype(-5))


@on_a_gpu
@pytest.mark.parametrize("length", [65, 257, 30_001])
def test_permutations(length):
    agrees("StatelessRandomPermutation", length, SEED)


@on_a_gpu
@pytest.mark.parametrize("shape", [(300, 1), (70, 8), (3, 1023), (1, 20_000)], ids=str)
def test_categories(shape):
    logits = np.random.default_rng(0).normal(100, 3, shape)
    logits[:, 1::3] = -np.inf
    agrees("StatelessMultinomial", logits, 31, SEED)
    agrees("StatelessMultinomial", np.zeros(shape), 3, SEED)
    for bad in np.nan, np.inf:
        is_refused("finite maximum", "StatelessMultinomial", sprinkled(logits, bad), 2, SEED)


@on_a_gpu
def test_gamma():
    alpha = np.array([0, 0.01, 0.5, 1, 3, 1e3, 1e6, np.inf, np.nan])
    agrees("StatelessRandomGammaV2", [300, 9], SEED, alpha, tolerance=1e-11, margin=0)
    (sample,) = on_gpu("StatelessRandomGammaV2", [300, 9], SEED, alpha)
    sample[0] += 50
    agrees("RandomGammaGrad", alpha, sample, tolerance=1e-7, margin=0)
    is_refused("negative", "StatelessRandomGammaV2", [300, 9], SEED, -alpha)


@on_a_gpu
@pytest.mark.parametrize("dtype", ["int32", "float16"])
def test_poisson(dtype):
    means = np.float32([0, 0.1, 9.9, 10, 300, 6e4])
    agrees("StatelessRandomPoisson", [400, 6], SEED, means, dtype=dtype)
    for message, factor in ("lam must", -1), ("lam must", np.nan), (f"fit in {dtype}", 1e6):
        is_refused(message, "StatelessRandomPoisson", [4, 6], SEED, means * factor, dtype=dtype)


@on_a_gpu
def test_binomial():
    counts, probs = np.array([[0.0], [7], [90], [1e6]]), np.array([0, 0.01, 0.5, 0.7, 1])
    agrees("StatelessRandomBinomial", [100, 4, 5], SEED, counts, probs)
    for bad in (counts + 0.5, probs), (counts, probs + 0.5):
        is_refused("whole numbers", "StatelessRandomBinomial", [100, 4, 5], SEED, *bad)


@on_a_gpu
def test_normal_between_bounds():
    name = "StatelessParameterizedTruncatedNormal"
    low, high = np.array([(-np.inf, np.inf), (-1, 2), (9, np.inf), (-100, -99), (80, 90)]).T
    agrees(name, [99, 5], SEED, np.float64(1), np.float64(2), low, high, tolerance=1e-10)
    is_refused("minvals less", name, [99, 5], SEED, np.float64(1), np.float64(2), high, low)


def draws_in_a_loop(count):
    rows = wf.TensorArray(wf.float32, count)
    for i in wf.range(count):
        noise = wf.random.normal([70, 64]) * wf.random.uniform([70, 64])
        rows = rows.write(i, wf.random.shuffle(noise + wf.random.truncated_normal([70, 64])))
    return rows.stack()


def two_runs(device):
    wf.random.set_seed(3)
    with wf.device(device):
        traced = wf.function(draws_in_a_loop)
        return np.concatenate([traced(wf.constant(12)).numpy() for _ in range(2)])


@on_a_gpu
def test_each_iteration_and_each_run_draws_afresh():
    found = two_runs("/gpu:0")
    assert len({row.tobytes() for row in found}) == 24
    np.testing.assert_array_equal(found, two_runs("/cpu:0"))


def test_a_loop_that_draws_is_replayed(counts):
    two_runs("/gpu:0")
    assert counts["replays"] >= 20 and counts["captures"] == 1 and "uploads" not in counts
    assert counts["launches"] < 4 * counts["replays"]  # So the draws are in the graph.
