"""Products of unsigned and signed bytes, as quantised models have them."""

import itertools

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import ops

random = np.random.default_rng(0)


def multiply(a, b):
    return ops.BatchMatMulV3(a, b, Tout=wf.int32)


def check(left, right):
    a, b = random.integers(0, 256, left, np.uint8), random.integers(-128, 128, right, np.int8)
    want = a.astype(np.int32) @ b.astype(np.int32)
    np.testing.assert_array_equal(multiply(a, b), want, strict=True)
    return a, b, want


def test_sizes_around_every_tile_edge():
    rows, columns = [0, 1, 2, 3, 4, 5, 6, 7, 11, 143, 145], [0, 1, 7, 8, 9, 16, 17, 63, 64, 65, 130]
    for m, k, n in itertools.product(rows, [0, 1, 3, 4, 6, 33], columns):
        check((m, k), (k, n))


@pytest.mark.parametrize(
    "batches", [((2, 3), ()), ((), (2,)), ((2, 1), (3,)), ((3,), (2, 1)), ((2,), (1, 1))]
)
@pytest.mark.parametrize("depth", [0, 70])
def test_batches_broadcast_with_constant_factors_too(batches, depth):
    a, b, want = check((*batches[0], 9, depth), (*batches[1], depth, 70))
    np.testing.assert_array_equal(wf.function(lambda a: multiply(a, b))(a), want, strict=True)


def test_extremes_do_not_saturate():
    a, b = np.full((7, 3000), 255, np.uint8), np.tile(np.int8([-128, 127]), (3000, 1))
    assert multiply(a, b).numpy().tolist() == [[-128 * 255 * 3000, 127 * 255 * 3000]] * 7


@pytest.mark.parametrize("shapes", [((2, 3), (2, 3)), ((3,), (3, 2)), ((2, 2, 3), (3, 3, 2))])
def test_misfits_are_refused_where_shapes_are_known_late(shapes):
    signature = [wf.TensorSpec(None, wf.uint8), wf.TensorSpec(None, wf.int8)]
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"shape|rank"):
        wf.function(multiply, signature)(np.ones(shapes[0], np.uint8), np.ones(shapes[1], np.int8))
