"""Matrix products. Small whole numbers make every order of summation exact."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import ops

FLAGS = list(itertools.product((False, True), repeat=2))
EDGES = [*range(1, 10), 12, 15, 16, 17, 23, 24, 25, 31, 33, 47, 48, 49, 63, 64, 65, 127, 129]
ACTIVATIONS = {"none": (None, np.inf), "relu": (0, None), "relu6": (0, 6)}
random = np.random.default_rng(0)
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def whole(dtype, *shape):
    return random.integers(-3, 4, shape).astype(dtype)


def flipped(x, flip):
    return x.swapaxes(-1, -2) if flip else x


@floats
def test_sizes_around_every_tile_edge(dtype):
    for (m, n), (flip_a, flip_b) in zip(itertools.product(EDGES, EDGES), itertools.cycle(FLAGS)):
        k = random.choice([1, 3, 8, 17, 40])
        a, b = whole(dtype, m, k), whole(dtype, k, n)
        got = wf.matmul(flipped(a, flip_a), flipped(b, flip_b), flip_a, flip_b)
        assert np.array_equal(got, a @ b), (m, k, n, flip_a, flip_b)


@floats
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (1, 1030, 600),  # streams b
        (3, 17000, 2),  # dot products in several blocks
        (500, 70, 1),
        (9, 5000, 17),  # slices of the sum
        (530, 600, 540),  # several blocks each way
        (40, 0, 40),
        (4, 4, 4),
    ],
)
def test_blocked_products_with_addends_and_activations(dtype, m, k, n):
    a, b = whole(dtype, m, k), whole(dtype, k, n)
    for (flip_a, flip_b), activation in zip(FLAGS, itertools.cycle(ACTIVATIONS)):
        for addend in whole(dtype, n), whole(dtype, m, n):
            got = ops._MatMulAdd(
                flipped(a, flip_a),
                flipped(b, flip_b),
                addend,
                transpose_a=flip_a,
                transpose_b=flip_b,
                activation=activation,
            )
            assert np.array_equal(got, np.clip(a @ b + addend, *ACTIVATIONS[activation]))


@floats
@pytest.mark.parametrize(("rows", "columns"), [(30, 208), (100, 208), (100, 203), (600, 208)])
def test_the_place_of_a_factor_changes_no_bit(dtype, rows, columns):
    """It is packed or read where it lies, by its size and its alignment."""
    a, b = (random.normal(size=dims).astype(dtype) for dims in [(rows, 600), (600, columns)])
    wanted, multiply = wf.matmul(a, wf.constant(b)), wf.function(wf.matmul)
    np.testing.assert_allclose(wanted, a.astype(float) @ b, atol=1e-3)
    for start in range(2):
        moved = np.empty(b.size + start, dtype)[start:].reshape(b.shape)
        moved[...] = b
        assert np.array_equal(multiply(a, moved), wanted)


@pytest.mark.parametrize("rows", [17, 19, 23, 49, 71, 300])
def test_large_constant_weights_used_by_several_products(rows):
    a, b = whole(np.float32, 2, rows, 600), whole(np.float32, 600, 900)
    weights = wf.constant(b)
    products = wf.function(lambda x: [x[0] @ weights, x[1] @ weights, x[0, 1:] @ weights])
    for got, expected in zip(products(a), [*(a @ b), a[0, 1:] @ b], strict=True):
        assert np.array_equal(got, expected)


@pytest.mark.parametrize(("m", "k", "n"), [(2, 3, 4), (1, 5, 9), (7, 40, 1), (20, 33, 18)])
def test_batches_broadcast(m, k, n):
    batches = [((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 1)), ((2, 2), (2, 2))]
    for (left, right), (flip_a, flip_b) in itertools.product(batches, FLAGS):
        a, b = whole(np.float32, *left, m, k), whole(np.float32, *right, k, n)
        got = wf.matmul(flipped(a, flip_a), flipped(b, flip_b), flip_a, flip_b)
        assert np.array_equal(got, a @ b)


@pytest.mark.parametrize(("m", "k", "n"), [(4, 4, 4), (1, 32, 8), (8, 100, 1), (5, 3, 11)])
def test_small_products_are_fused_sums_in_order(m, k, n):
    a, b = random.standard_normal((m, k)), random.standard_normal((k, n))
    want = np.zeros((m, n))
    for i, j, step in np.ndindex(m, n, k):
        want[i, j] = Fraction(a[i, step]) * Fraction(b[step, j]) + Fraction(want[i, j])
    for flip_a, flip_b in FLAGS:
        got = wf.matmul(flipped(a, flip_a), flipped(b, flip_b), flip_a, flip_b)
        assert np.array_equal(got, want)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 8, 6), (30, 8, 1), (1, 300, 70), (600, 40, 1), (9, 5000, 17), (50, 600, 90)],
)
def test_constant_factors_give_the_same_bits(m, k, n):
    for flip_a, flip_b in FLAGS:
        a = wf.constant(flipped(random.standard_normal((m, k), np.float32), flip_a))
        b = wf.constant(flipped(random.standard_normal((k, n), np.float32), flip_b))
        want = wf.matmul(a, b, flip_a, flip_b)
        assert np.array_equal(wf.function(lambda x: wf.matmul(x, b, flip_a, flip_b))(a), want)
        assert np.array_equal(wf.function(lambda y: wf.matmul(a, y, flip_a, flip_b))(b), want)


@pytest.mark.parametrize("size", [5, 70])
def test_a_factor_may_also_be_the_addend(size):
    a, b = whole(np.float32, size, size), whole(np.float32, size, size)

    @wf.function
    def residual(x):
        y = x * 2
        return ops._MatMulAdd(y, b, y)

    assert np.array_equal(residual(a), 2 * a @ b + 2 * a)


@pytest.mark.parametrize("size", [3, 40])
def test_activations_keep_nans(size):
    a = np.full((size, size), np.nan, np.float32)
    for activation in ACTIVATIONS:
        assert np.isnan(ops._MatMulAdd(a, a, a[0], activation=activation)).all()


def test_transposes_and_adjoints_of_complex_batches():
    z = (whole(np.float32, 2, 3, 3) + 1j * whole(np.float32, 2, 3, 3)).astype(np.complex64)
    for x in z, z[0]:
        assert np.array_equal(wf.matmul(x, x, transpose_a=True), flipped(x, True) @ x)
        assert np.array_equal(wf.matmul(x, x, adjoint_b=True), x @ flipped(x, True).conj())
    with pytest.raises(ValueError, match="not both"):
        wf.matmul(z, z, transpose_a=True, adjoint_a=True)


def test_output_type_widens_before_summing():
    a = np.full((1, 4), 100, np.int8)
    assert wf.matmul(a, a, transpose_b=True, output_type=wf.int32).numpy().tolist() == [[40000]]


def test_matvec_broadcasts():
    a, v = whole(np.float32, 2, 3, 4), whole(np.float32, 4)
    assert np.array_equal(wf.linalg.matvec(a, v), a @ v)
