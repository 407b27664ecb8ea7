"""Gamma, Poisson and binomial draws follow their distributions, on both sides of each switch."""

import math

import numpy as np
import pytest

import weirflow as wf

DRAWS, SEED = 100_000, [3, 4]


def assert_follows(draws, log_chance):
    """Kolmogorov's test at about one in ten thousand."""
    found = np.bincount(np.asarray(draws)).cumsum() / DRAWS
    wanted = np.exp([log_chance(k) for k in range(len(found))]).cumsum()
    assert np.abs(found - wanted).max() < 2.2 / math.sqrt(DRAWS)


@pytest.mark.parametrize("mean", [0.1, 9.9, 10.0, 33.3, 5000.0])
def test_poisson(mean):
    draws = wf.random.stateless_poisson([DRAWS], SEED, mean)
    assert_follows(draws, lambda k: k * math.log(mean) - mean - math.lgamma(k + 1))


@pytest.mark.parametrize(("n", "p"), [(1, 0.3), (19, 0.5), (20, 0.5), (90, 0.8), (5000, 0.01)])
def test_binomial(n, p):
    draws = wf.random.stateless_binomial([DRAWS], SEED, float(n), p)
    assert_follows(
        draws, lambda k: math.log(math.comb(n, k)) + k * math.log(p) + (n - k) * math.log1p(-p)
    )


@pytest.mark.parametrize("alpha", [0.2, 1.0, 2.5, 400.0])
def test_gamma(alpha):
    draws = np.sort(wf.random.stateless_gamma([DRAWS], SEED, alpha, dtype=wf.float64))[::100]
    levels = np.asarray(wf.math.igamma(np.float64(alpha), draws))
    assert np.abs(levels - np.arange(0, DRAWS, 100) / DRAWS).max() < 2.2 / math.sqrt(DRAWS)


def test_parameters_broadcast_and_certain_outcomes_are_exact():
    counts, probs = np.float32([0, 7, 50]), np.float32([[[0]], [[1]]])
    found = wf.random.stateless_binomial([2, 4, 3], SEED, counts, probs)
    np.testing.assert_array_equal(found, np.broadcast_to(counts * probs, (2, 4, 3)))
    assert wf.random.stateless_poisson([], SEED, 0.0) == 0
