"""Linear algebra on a GPU: by a thread, a warp or a block for each matrix, and by the libraries."""

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import ops
from weirflow_ops.linalg.gpu import teams

# A matrix's batch and size, its dtype, and whether it counts as large.
WAYS = [
    ((70,), 3, "float32", False),
    ((2,), 13, "float64", False),
    ((2,), 47, "complex128", False),
    ((2,), 7, "float32", True),
    ((), 9, "complex128", True),
]


def noise(shape, dtype):
    real, imag = np.random.default_rng(sum(shape)).standard_normal((2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(x):
    return x.swapaxes(-1, -2).conj()


def on(device, op, *inputs, **attrs):
    with wf.device(f"/{device}:0"):
        results = wf.nest.flatten(op(*inputs, **attrs))
    assert all(device.upper() in y.device for y in results)
    return [y.numpy() for y in results]


def assert_close(found, expected):
    limit = 2000 * np.finfo(found.dtype).eps if found.dtype.kind in "fc" else 0
    np.testing.assert_allclose(found, expected, limit, limit)


def assert_as_on_the_cpu(op, *inputs, **attrs):
    pairs = zip(on("gpu", op, *inputs, **attrs), on("cpu", op, *inputs, **attrs), strict=True)
    for found, expected in pairs:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_close(found, expected)


@pytest.fixture(params=WAYS, ids=str)
def matrices(request, cupy, monkeypatch):
    """They are far from singular, with large elements on the diagonal."""
    batch, n, dtype, is_large = request.param
    if is_large:
        monkeypatch.setattr(teams, "_LARGEST_ALONE", 4)
    return noise((*batch, n, n), dtype) / (2 * n) + np.eye(n, dtype=dtype)


def shuffled(x):
    return x[..., np.random.default_rng(1).permutation(x.shape[-1]), :]


def test_elimination(matrices):
    x = shuffled(matrices)
    for op in ops.MatrixInverse, ops.Lu, ops.MatrixDeterminant, ops.LogMatrixDeterminant:
        assert_as_on_the_cpu(op, x)
    for width, flip in (1, False), (35, True):
        rhs = noise((*x.shape[:-1], width), x.dtype)
        assert_as_on_the_cpu(ops.MatrixSolve, x, rhs, adjoint=flip)


def test_a_singular_matrix_is_refused(matrices):
    matrices.reshape(-1, *matrices.shape[-2:])[-1, :, 1] = 0
    for op, inputs in (ops.MatrixInverse, 1), (ops.MatrixSolve, 2), (ops.Lu, 1):
        with pytest.raises(wf.errors.InvalidArgumentError, match="not invertible"):
            on("gpu", op, *[matrices] * inputs)
    assert_as_on_the_cpu(ops.LogMatrixDeterminant, matrices)


def test_triangles(matrices):
    rhs = noise((2, 1, matrices.shape[-1], 3), matrices.dtype)
    for lower, flip in np.ndindex(2, 2):
        attrs = {"lower": bool(lower), "adjoint": bool(flip)}
        assert_as_on_the_cpu(ops.MatrixTriangularSolve, matrices, rhs, **attrs)


@pytest.mark.parametrize("flaw", [0, -9, np.nan])
def test_cholesky(matrices, flaw):
    x = np.tril(matrices @ adjoint(matrices))
    x.reshape(-1, *x.shape[-2:])[-1, 1, 1] += flaw
    (found,) = on("gpu", ops.Cholesky, x)
    if np.isnan(flaw):
        assert np.isnan(found.reshape(-1, *x.shape[-2:])[-1, :, 0]).all()
    else:
        assert_close(found, *on("cpu", ops.Cholesky, x))


def test_determinants_do_not_overflow_on_the_way(cupy):
    x = np.diag([1e300, -1e250, 1e-280, 1e-270, 3.0])
    assert_as_on_the_cpu(ops.MatrixDeterminant, x)
    assert_as_on_the_cpu(ops.LogMatrixDeterminant, np.stack([x * 1e5, np.eye(5)]))


def test_qr(matrices):
    for x, is_full in (matrices, False), (matrices[..., :-1], True), (matrices[..., 1:, :], False):
        q, r = on("gpu", ops.Qr, x, full_matrices=is_full)
        assert_close(q @ r, x)
        assert_close(adjoint(q) @ q - np.eye(q.shape[-1], dtype=q.dtype), 0)
        assert not np.tril(r, -1).any()
        if teams.suits_teams(x.shape):
            assert_as_on_the_cpu(ops.Qr, x, full_matrices=is_full)


@pytest.mark.parametrize(("n", "dtype"), [(5, "float32"), (34, "complex128")])
def test_spectra(cupy, n, dtype):
    x = noise((3, n, n), dtype)
    x[0, -1, 0] = np.inf
    for shape, is_full in ((n, 3), True), ((4, n), False):
        part = x[1:, : shape[0], : shape[1]]
        s, u, v = on("gpu", ops.Svd, part, full_matrices=is_full)
        assert_close(u[..., : min(shape)] * s[:, None] @ adjoint(v), part)
        assert_as_on_the_cpu(ops.MatrixPseudoInverse, part, np.array([1e-4, 0.9]))
    assert_as_on_the_cpu(ops.Svd, x, compute_uv=False)
    assert_as_on_the_cpu(ops.SelfAdjointEigV2, x, compute_v=False)
    values, v = on("gpu", ops.SelfAdjointEigV2, x)
    assert_close(np.tril((v[1:] * values[1:, None]) @ adjoint(v[1:]), -1), np.tril(x[1:], -1))
    assert np.isnan(v[0]).all()
    wide = wf.as_dtype(np.promote_types(dtype, "F"))
    assert_as_on_the_cpu(ops.Eig, x, compute_v=False, Tout=wide)
    values, v = on("gpu", ops.Eig, x[1:], Tout=wide)
    assert_close(x[1:] @ v, v * values[:, None])


def test_each_exponential_is_squared_as_often_as_it_needs(cupy):
    x = noise((4, 6, 6), "float32") * np.float32([0.01, 1, np.inf, 5])[:, None, None]
    assert_as_on_the_cpu(ops.MatrixExponential, x)


def test_tridiagonal_systems(cupy):
    diagonals = noise((30, 3, 11), "float64")
    diagonals[0, :, 4] = 0
    assert_as_on_the_cpu(ops.TridiagonalSolve, diagonals, noise((30, 11, 3), "float64"))


@pytest.mark.parametrize("align", ["LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize("k", [[-3, 5], [2, 4], [-6, -5], [1]])
def test_bands(cupy, align, k):
    x, padding = noise((5, 7, 9), "float32"), np.float32(-1)
    assert_as_on_the_cpu(ops.MatrixDiagPartV3, x, k, padding, align=align)
    (packed,) = on("cpu", ops.MatrixDiagPartV3, 2 * x, k, padding, align=align)
    assert_as_on_the_cpu(ops.MatrixSetDiagV3, x, packed, k, align=align)
    assert_as_on_the_cpu(ops.MatrixDiagV3, packed, k, 7, 9, padding, align=align)


@pytest.mark.parametrize("lengths", [[6, 8], [3, 5], [4, 1], [4, 7]])
def test_real_transforms_cut_and_pad(cupy, lengths):
    assert_as_on_the_cpu(ops.RFFT2D, noise((2, 4, 7), "float32"), lengths)
    assert_as_on_the_cpu(ops.IRFFT2D, noise((2, 4, 7), "complex64"), lengths)


def test_a_loop_of_small_products_and_solves_is_replayed(counts):
    def iterate(x, weights, steps):
        for _ in wf.range(steps):
            gram = wf.matmul(x, x, transpose_b=True) / 300 + wf.eye(4)
            x = wf.linalg.solve(gram, wf.linalg.cholesky_solve(wf.linalg.cholesky(gram), x))
            x = wf.tanh(x @ weights @ wf.transpose(weights) / 30)
        return x

    inputs = noise((4, 300), "float32"), noise((300, 2), "float32"), np.int32(6)
    assert_as_on_the_cpu(
        lambda *args: wf.function(iterate)(*map(wf.convert_to_tensor, args)), *inputs
    )
    assert counts["replays"] >= 3
    assert not counts["library calls"]
