"""The routines of cuBLAS and cuSOLVER that CuPy hands on as they are: column-major, by address."""

import ml_dtypes
import numpy as np

from simulated_cupy import cuda

_CUBLAS, _CUSOLVER = 0xB1A5, 0x501E  # Handles.
_WORK = 24
_DTYPES = {"s": "f", "d": "d", "c": "F", "z": "D", 0: "f", 1: "d", 4: "F", 5: "D"}
_HALVES = {2: np.float16, 14: ml_dtypes.bfloat16}
_math_modes = {_CUBLAS: 0}


def _matrix(address, dtype, rows, columns, pitch):
    size = np.dtype(dtype).itemsize
    assert 0 < rows <= pitch < 2**31 and 0 < columns < 2**31 and address % size == 0
    memory = cuda.raw(address, ((columns - 1) * pitch + rows) * size)
    return np.ndarray((rows, columns), dtype, memory, 0, (size, pitch * size))


def _vector(address, dtype, size):
    return _matrix(address, dtype, size, 1, size)[:, 0]


def _flipped(x, operation):
    return {0: x, 1: x.T, 2: x.T.conj()}[operation]


def _launch(work):
    stream = cuda.get_current_stream()
    stream.refuse_capture("this library")
    cuda.counts["launches"] += 1
    cuda.counts["library calls"] += 1
    stream.enqueue(np.errstate(all="ignore")(work))


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB,
    beta, C, Ctype, ldc, strideC, batchCount, computeType, algo,
):  # fmt: skip
    dtype = np.dtype((_DTYPES | _HALVES)[Ctype])
    wide = np.dtype(_DTYPES.get(Ctype, "f"))
    assert (handle, Atype, Btype, algo) == (_CUBLAS, Ctype, Ctype, -1)
    assert computeType == (68 if wide.char in "fF" else 70), "that is not full precision"
    assert _math_modes[handle] == 16 * (Ctype in _HALVES), "partial sums may be rounded"
    alpha, beta = (_vector(scale, wide, 1)[0] for scale in (alpha, beta))

    def work():
        for step in range(0, batchCount * dtype.itemsize, dtype.itemsize):
            a = _matrix(A + step * strideA, dtype, *((k, m) if transa else (m, k)), lda).astype(
                wide
            )
            b = _matrix(B + step * strideB, dtype, *((n, k) if transb else (k, n)), ldb).astype(
                wide
            )
            c = _matrix(C + step * strideC, dtype, m, n, ldc)
            c[...] = alpha * (_flipped(a, transa) @ _flipped(b, transb)) + (beta * c if beta else 0)

    _launch(work)


def _typed(letter):
    """The routines of cuBLAS and of cuSOLVER for one dtype, by their names without its letter."""
    dtype = _DTYPES[letter]

    def lapack(name):
        from scipy.linalg import lapack

        return getattr(lapack, letter + name)

    def trsm(handle, side, uplo, trans, diag, m, n, alpha, Aarray, lda, Barray, ldb):
        from scipy.linalg import blas

        assert handle == _CUBLAS
        alpha, solve = _vector(alpha, dtype, 1)[0], getattr(blas, f"{letter}trsm")
        a = _matrix(Aarray, dtype, *[n if side else m] * 2, lda)
        b = _matrix(Barray, dtype, m, n, ldb)
        options = {"side": side, "lower": uplo == 0, "trans_a": trans, "diag": diag}
        _launch(lambda: np.copyto(b, solve(alpha, a, b, **options)))

    def potrf_bufferSize(handle, uplo, n, A, lda):
        return _WORK

    def potrf(handle, uplo, n, A, lda, work, lwork, devInfo):
        assert (handle, lwork) == (_CUSOLVER, _WORK)
        a, info = _matrix(A, dtype, n, n, lda), _vector(devInfo, np.int32, 1)

        def factorise():
            _vector(work, dtype, lwork)[...] = np.nan
            a[...], info[0] = lapack("potrf")(a, lower=uplo == 0, clean=False)

        _launch(factorise)

    def getrf_bufferSize(handle, m, n, A, lda):
        return _WORK

    def getrf(handle, m, n, A, lda, work, devIpiv, devInfo):
        assert handle == _CUSOLVER
        a, info = _matrix(A, dtype, m, n, lda), _vector(devInfo, np.int32, 1)

        def factorise():
            _vector(work, dtype, _WORK)[...] = np.nan
            a[...], swaps, info[0] = lapack("getrf")(a)
            _vector(devIpiv, np.int32, min(m, n))[...] = swaps + 1

        _launch(factorise)

    return {"cublas": [trsm], "cusolver": [potrf_bufferSize, potrf, getrf_bufferSize, getrf]}


# For each module of CuPy, its functions by name.
ROUTINES = {
    "cupy.cuda": {"get_cublas_handle": lambda: _CUBLAS},
    "cupy.cuda.device": {"get_cusolver_handle": lambda: _CUSOLVER},
    "cupy.cuda.cublas": {
        "gemmStridedBatchedEx": gemmStridedBatchedEx,
        "getMathMode": lambda handle: _math_modes[handle],
        "setMathMode": lambda handle, mode: _math_modes.update({handle: mode}),
    },
    "cupy.cuda.cusolver": {},
    "cupyx.cusolver": {"check_availability": lambda name: name == "geev"},
}
for _letter in "sdcz":
    for _library, _routines in _typed(_letter).items():
        ROUTINES[f"cupy.cuda.{_library}"] |= {_letter + each.__name__: each for each in _routines}
