"""Linear algebra against NumPy and SciPy, at the sizes where the kernels change their ways."""

import numpy as np
import pytest
import scipy.linalg

import weirflow as wf

SIZES = [1, 2, 3, 4, 5, 16, 17, 50, 200]
RANDOM = np.random.default_rng(0)


def assert_close(got, want, tolerance=1e-9):
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(np.abs(want).max(), 1e-300))


def orthogonal(*shape):
    return np.linalg.qr(RANDOM.normal(size=shape))[0]


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-10)])
def test_square_kernels_agree_with_lapack(n, dtype, tolerance):
    a = (orthogonal(3, n, n) * RANDOM.uniform(0.7, 1.4, n)).astype(dtype)
    gram = a @ a.swapaxes(1, 2)
    assert_close(wf.linalg.inv(a), np.linalg.inv(a), tolerance)
    assert_close(wf.linalg.det(a), np.linalg.det(a), tolerance)
    assert_close(wf.linalg.cholesky(gram), np.linalg.cholesky(gram), tolerance)
    for width in (1, 3, 75):
        b = RANDOM.normal(size=(3, n, width)).astype(dtype)
        assert_close(wf.linalg.solve(a[0], b[0], True), np.linalg.solve(a[0].T, b[0]), tolerance)
        solved = wf.linalg.cholesky_solve(wf.linalg.cholesky(gram), b)
        assert_close(solved, np.linalg.solve(gram, b), tolerance)


def test_one_singular_matrix_fails_a_large_batch():
    batch = np.tile(np.eye(3), (5000, 1, 1))
    batch[4321, 1] = 0
    with pytest.raises(wf.errors.InvalidArgumentError, match="not invertible"):
        wf.linalg.inv(batch)


def test_determinants_survive_partial_products_out_of_range():
    assert_close(wf.linalg.det(np.diag([1e200, 1e200, 1e-150, -1e-250])), -1.0)
    sign, logarithm = wf.linalg.slogdet(np.diag([-1e300] * 5))
    assert sign == -1
    assert_close(logarithm, 1500 * np.log(10))


def test_cholesky_gives_nans_only_for_the_matrix_at_fault():
    factors = wf.linalg.cholesky([[[1.0, 2], [2, 1]], [[4, 0], [0, 9]]])
    np.testing.assert_array_equal(factors, [[[np.nan, 0], [np.nan, np.nan]], [[2, 0], [0, 3]]])


def test_the_gradient_of_cholesky_is_symmetric():
    x = RANDOM.normal(size=(3, 3))
    gram = wf.constant(x @ x.T + np.eye(3))
    with wf.GradientTape() as tape:
        tape.watch(gram)
        volume = wf.linalg.logdet(gram)
    assert_close(tape.gradient(volume, gram), np.linalg.inv(gram))


@pytest.mark.parametrize("name", ["expm", "sqrtm", "logm"])
@pytest.mark.parametrize("defective", [False, True])
def test_matrix_functions_agree_with_scipy(name, defective):
    q = orthogonal(5, 5)
    a = 2 * np.eye(5) + (q @ np.eye(5, k=1) @ q.T if defective else q)
    assert_close(getattr(wf.linalg, name)(a), getattr(scipy.linalg, name)(a))


def test_square_roots_of_singular_and_negative_matrices():
    assert_close(wf.linalg.sqrtm(np.ones((4, 4))), np.full((4, 4), 0.5))
    assert np.isnan(wf.linalg.sqrtm(np.diag([-1.0, 4]))).all()
    assert_close(wf.linalg.sqrtm(np.diag([-1.0, 4 + 0j])), np.diag([1j, 2]))


def test_factors_multiply_back():
    a = RANDOM.normal(size=(2, 4, 4)) + 1j * RANDOM.normal(size=(2, 4, 4))
    s, u, v = wf.linalg.svd(a)
    assert_close(u.numpy() * s.numpy()[:, None] @ wf.linalg.adjoint(v).numpy(), a)
    values, vectors = (part.numpy() for part in wf.linalg.eig(a))
    assert_close(vectors * values[:, None], a @ vectors)
    assert_close(wf.linalg.lu_reconstruct(*wf.linalg.lu(a)), a)
    assert_close(wf.linalg.lu_solve(*wf.linalg.lu(a), a @ a), a)
    assert_close(wf.linalg.lu_matrix_inverse(*wf.linalg.lu(a)), np.linalg.inv(a))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_least_squares(shape):
    a, b = RANDOM.normal(size=shape), RANDOM.normal(size=(shape[0], 2))
    for fast in (False, True):
        assert_close(wf.linalg.lstsq(a, b, fast=fast), np.linalg.lstsq(a, b)[0])
    flat = np.outer(a[:, 0], a[0])
    assert wf.linalg.matrix_rank(flat) == 1
    assert_close(wf.linalg.pinv(flat), np.linalg.pinv(flat, 1e-10))


def test_tridiagonal_formats_agree_with_the_whole_matrix():
    above, main, below, b = (RANDOM.normal(size=size) for size in (4, 5, 4, (5, 2)))
    main[0] = 0  # Needs a pivot.
    whole = np.diag(above, 1) + np.diag(main) + np.diag(below, -1)
    for diagonals, form in ((whole, "matrix"), ((above, main, below), "sequence")):
        assert_close(wf.linalg.tridiagonal_solve(diagonals, b, form), np.linalg.solve(whole, b))
        assert_close(wf.linalg.tridiagonal_matmul(diagonals, b, form), whole @ b)


def test_bands_are_packed_as_align_says():
    x = np.arange(1, 10).reshape(3, 3)
    packed = wf.linalg.diag_part(x, k=(-1, 1), padding_value=-1)
    np.testing.assert_array_equal(packed, [[-1, 2, 6], [1, 5, 9], [4, 8, -1]])
    np.testing.assert_array_equal(wf.linalg.diag(packed, k=(-1, 1)), wf.linalg.band_part(x, 1, 1))
    packed = wf.linalg.diag_part(x, k=(-1, 1), align="LEFT_RIGHT")
    np.testing.assert_array_equal(packed, [[2, 6, 0], [1, 5, 9], [0, 4, 8]])
