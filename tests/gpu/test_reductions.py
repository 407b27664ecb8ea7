"""Reductions, scans, sorting and segments on a GPU, at sizes that reach each of their paths."""

import itertools

import numpy as np
import pytest

from gpu.agreement import agrees, any_integers, is_refused, on_gpu, sprinkled, whole_numbers
from weirflow_ops.reductions.gpu import reduce, teams

pytestmark = pytest.mark.usefixtures("cupy")

# Along axis 1: a thread, part of a warp, a warp, warps and blocks for a line, in rows and columns.
LINES = [
    *[(300, 3, 1), (70, 13, 1), (9, 127, 1), (3, 300, 1), (2, 1500, 1), (2, 16500, 1)],
    *[(5, 2, 70), (3, 19, 3), (2, 70, 33), (1, 4200, 3), (2, 520, 17)],
]
SPECIAL = (np.nan, np.inf, -np.inf, -0.0)


@pytest.fixture
def short_parts(monkeypatch):
    """Small inputs are then cut as huge ones are, and the parts' totals are cut again."""
    for name in ("_SHORTEST_RUN", "_UNCUT_RUN", "_LONGEST_RUN"):
        monkeypatch.setattr(teams, name, teams.ABREAST)
    for cached in (teams.teams_for, reduce._passes):
        cached.cache_clear()
    assert len(reduce._passes((1100, 17), (0,))) == 3
    yield
    for cached in (teams.teams_for, reduce._passes):
        cached.cache_clear()


@pytest.mark.parametrize("shape", LINES, ids=str)
def test_lines(shape):
    x = whole_numbers(shape, low=-300, high=300)
    agrees("Sum", x, 1)
    agrees("Max", sprinkled(x, *SPECIAL), 1)
    agrees("ArgMin", sprinkled(x, np.nan), 1)
    agrees("Cumsum", x, 1)
    agrees("Cumsum", x, 1, exclusive=True, reverse=True)


@pytest.mark.usefixtures("short_parts")
def test_parts_of_parts():
    x = whole_numbers((1100, 17), high=500)
    agrees("Mean", x, 0, tolerance=1e-6)
    x[:900, :5] = x[:, 6] = np.nan
    x[900:, 0] = np.inf
    agrees("ArgMin", x, 0)
    agrees("Cumsum", x, 0, exclusive=True)
    agrees("Cumsum", x, 0, reverse=True)


def test_every_choice_of_axes():
    x = whole_numbers((3, 5, 1, 2, 7))
    for count in range(1, 6):
        for axes in itertools.combinations((0, 1, 2, -2, -1), count):
            agrees("Mean", x, axes, keep_dims=count == 2, tolerance=1e-6)
    for name in ("Sum", "Mean", "Max"):
        agrees(name, np.zeros((0, 40, 3), np.float32), [0, 2])


def test_long_sums_are_accurate():
    x = np.full(200_000, 0.1, np.float32)
    np.testing.assert_allclose(on_gpu("Sum", x, 0)[0], 200_000 * np.float64(x[0]), 3e-7)
    exact = np.cumsum(x[:30_000], dtype=np.float64)
    np.testing.assert_allclose(on_gpu("Cumsum", x[:30_000], 0)[0], exact, 1e-6)


def test_a_sum_of_negative_zeros_is_negative():
    x = np.full(300, -0.0, np.float32)
    assert np.signbit(on_gpu("Sum", x, 0)[0]) and np.signbit(on_gpu("Cumsum", x, 0)[0]).all()


def test_integers_wrap_but_their_means_are_exact():
    x = any_integers((5, 300), "int64")
    agrees("Sum", x, 1)
    agrees("Prod", x | 1, 1)
    agrees("Cumprod", x | 1, 1)
    for dtype in ("int64", "uint64", "int8"):
        agrees("Mean", any_integers((40, 3, 50), dtype), [0, -1])


def test_other_dtypes():
    agrees("Mean", whole_numbers((3, 300), "complex128"), 1, tolerance=1e-14)
    agrees("Min", any_integers((300, 5), "int8"), 0)
    agrees("ArgMax", whole_numbers((90, 5), "uint8", 0, 30), 0, output_type="int16")
    agrees("All", sprinkled(np.ones((9, 200), bool), False), 1)
    agrees("Any", sprinkled(np.zeros((9, 200), bool), True), 1)


def test_a_running_product_stays_zero_where_later_factors_overflow():
    agrees("Cumprod", np.arange(300, dtype=np.float32), 0)


def test_running_logarithms():
    x = whole_numbers((4, 700), low=-200, high=200)
    x[0, :300], x[1, [100, 400]], x[2, 350] = -np.inf, np.inf, np.nan
    agrees("CumulativeLogsumexp", x, 1, exclusive=True, tolerance=1e-5)


@pytest.mark.parametrize("shape", [(5, 256), (3, 257), (2, 1100), (1, 70_000)], ids=str)
def test_top_k(shape):
    x = sprinkled(whole_numbers(shape, low=-200, high=200), *SPECIAL)
    for k in (1, 5, 33, shape[1] - 1, shape[1])[:: 2 if x.size > 10_000 else 1]:
        agrees("TopKV2", x, k)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float64"])
def test_the_order_of_each_kind_of_key(dtype):
    x = any_integers((200,), "int64" if dtype == "float64" else dtype).astype(dtype)
    agrees("TopKV2", sprinkled(x, *SPECIAL) if dtype == "float64" else x, 200)


def test_bounds():
    rows, values = (sprinkled(whole_numbers((3, n), high=40), *SPECIAL) for n in (77, 200))
    agrees("LowerBound", np.sort(rows), values)
    agrees("UpperBound", np.sort(rows), values)


@pytest.mark.parametrize("classes", [0, 3, 100, 17_000])
def test_in_top_k(classes):
    scores = whole_numbers((8, classes), high=50)
    scores[1, -1:], scores[2, :1] = np.nan, -np.inf
    targets = np.array([0, 1, 1, -1, classes, 2, classes - 1, classes // 2], np.int32)
    agrees("InTopKV2", scores, targets, classes // 2)


def test_distinct_values():
    x = sprinkled(whole_numbers((1500,), high=400), *SPECIAL)
    agrees("UniqueWithCounts", x)
    for others in (x[::3], x[:0], x):
        agrees("ListDiff", x, others)


@pytest.mark.parametrize("kind", ["Sum", "Max"])
def test_segments(kind):
    data, ids = whole_numbers((900, 5)), whole_numbers((900,), "int32", -1, 20)
    ids[200:700], data[ids == 3] = 25, -np.inf
    agrees(f"UnsortedSegment{kind}", sprinkled(data, *SPECIAL), ids, 30)
    is_refused("id 25 is out of range for 25", f"UnsortedSegment{kind}", data, ids, 25)
    agrees(f"UnsortedSegment{kind}", data[:0], ids[:0], 30)
    order = np.argsort(ids)
    agrees(f"Segment{kind}", data[order], ids[order] + 2)
    is_refused("must be sorted", f"Segment{kind}", data, ids + 1)


def test_a_segments_mean_does_not_wrap():
    ids = np.sort(whole_numbers((200,), "int32", 0, 9)) * 2
    agrees("SegmentMean", any_integers((200, 3), "int8"), ids)


@pytest.mark.parametrize("shape", [(9000,), (3, 4000), (40, 7)], ids=str)
def test_counting_in_bins(shape):
    values, weights = whole_numbers(shape, "int32", 0, 12), whole_numbers(shape)
    for given in (weights, np.zeros(0, np.float32)):
        agrees("Bincount", values, 10, given)
        agrees("DenseBincount", values, 10, given)
        agrees("DenseBincount", values, 14, given, binary_output=True)
        is_refused("negative value -3", "Bincount", sprinkled(values, -3), 10, given)


def test_counts_may_be_complex():
    agrees("Bincount", whole_numbers((90,), "int32", 0, 12), 10, np.zeros(0, np.complex64))
