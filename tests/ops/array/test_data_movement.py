"""The native copies against NumPy, at sizes that span several tiles and every item size."""

import itertools

import numpy as np
import pytest

import weirflow as wf

DTYPES = ["uint8", "int16", "float32", "int64", "complex128"]
SHAPES = [(3, 17, 33, 70), (5000, 3), (3, 5000), (130, 67), (2, 9000, 2), (40, 3, 41, 5), (70000,)]


@pytest.fixture(params=DTYPES)
def numbered(request):
    random = np.random.default_rng(0)
    return lambda *shape: random.integers(0, 250, shape).astype(request.param)


def same(got, want):
    np.testing.assert_array_equal(got.numpy(), want, strict=True)


def test_transpose(numbered):
    for shape in SHAPES:
        x = numbered(*shape)
        for perm in itertools.permutations(range(x.ndim)):
            same(wf.transpose(x, perm), x.transpose(perm))


def test_reverse_and_roll(numbered):
    for shape in SHAPES:
        x = numbered(*shape)
        for axes in [0], [-1], list(range(x.ndim)):
            same(wf.reverse(x, axes), np.flip(x, axes))
            same(wf.roll(x, [7] * len(axes), axes), np.roll(x, 7, axes))


def test_tile_and_broadcast(numbered):
    for shape, times in [((3,), [9000]), ((50, 1), [3, 300]), ((7, 5, 3), [4, 30, 11])]:
        x = numbered(*shape)
        same(wf.tile(x, times), np.tile(x, times))
    for shape in (), (40,), (300, 1), (6, 1, 1), (6, 1, 40):
        x = numbered(*shape)
        same(wf.broadcast_to(x, [6, 300, 40]), np.broadcast_to(x, [6, 300, 40]))


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric"])
def test_pad(numbered, mode):
    for shape in SHAPES:
        x = numbered(*shape)
        widths = [[size // 2, min(size - 1, axis)] for axis, size in enumerate(shape)]
        same(wf.pad(x, widths, mode), np.pad(x, widths, mode))


def test_split_and_concat(numbered):
    for shape in SHAPES:
        x = numbered(*shape)
        for axis, size in enumerate(shape):
            sizes = [1, 0, size // 2, size - 1 - size // 2]
            parts = wf.split(x, sizes, axis)
            for got, want in zip(parts, np.split(x, np.cumsum(sizes)[:-1], axis), strict=True):
                same(got, want)
            same(wf.concat(parts, axis), x)
            if size < 100:
                same(wf.stack(wf.unstack(x, axis=axis), axis), x)


def test_gather(numbered):
    random = np.random.default_rng(1)
    for shape in SHAPES:
        x = numbered(*shape)
        for axis, size in enumerate(shape):
            indices = random.integers(0, size, (2, size))
            same(wf.gather(x, indices, axis=axis), np.take(x, indices, axis))
    x, indices = numbered(7, 30, 50), random.integers(0, 50, (7, 90))
    same(wf.gather(x, indices, axis=2, batch_dims=1), np.take_along_axis(x, indices[:, None], 2))


def test_scatter_of_wide_rows_keeps_the_order_of_repeats(numbered):
    table, rows = numbered(5, 3000), np.array([4, 0, 4, 2, 0, 4])
    updates = numbered(6, 3000)
    replaced, summed = table.copy(), table.copy()
    replaced[rows] = updates
    np.add.at(summed, rows, updates)
    same(wf.tensor_scatter_nd_update(table, rows[:, None], updates), replaced)
    same(wf.tensor_scatter_nd_add(table, rows[:, None], updates), summed)
    same(wf.gather_nd(table, rows[:, None]), table[rows])


def test_updates_leave_views_of_their_input_alone():
    x = wf.range(1000.0)
    half = x[:500]
    same(wf.tensor_scatter_nd_update(half, [[0]], [7.0])[:2], np.float32([7, 1]))
    same(x, np.arange(1000, dtype=np.float32))
