"""CuPy's decompositions and transforms, where they promise less than NumPy's."""

import numpy as np


def _turned(vectors):
    """cuSOLVER's signs and phases are not LAPACK's."""
    return vectors * (1j if np.iscomplexobj(vectors) else -1) ** np.arange(vectors.shape[-1])


def _finite(a):
    assert np.isfinite(a).all(), "cuSOLVER may never end on this"
    return a


def svd(a, full_matrices=True, compute_uv=True):
    if not compute_uv:
        return np.linalg.svd(_finite(a), compute_uv=False)
    u, s, vh = np.linalg.svd(_finite(a), full_matrices)
    v = _turned(vh.swapaxes(-1, -2).conj())
    return _turned(u).astype(a.dtype), s, v.swapaxes(-1, -2).conj().astype(a.dtype)


def eigh(a):
    values, vectors = np.linalg.eigh(_finite(a))
    return values, _turned(vectors).astype(a.dtype)


def eig(a):
    values, vectors = np.linalg.eig(_finite(a))
    dtype = np.promote_types(a.dtype, np.complex64)
    return values.astype(dtype), _turned(vectors).astype(dtype)


def eigvals(a):
    return eig(a)[0]


def irfftn(a, s=None, axes=None):
    """cuFFT's result is undefined unless the spectrum is Hermitian."""
    signal = np.fft.irfftn(a, s, axes)
    error = np.abs(np.fft.rfftn(signal, axes=axes) - a).max()
    return signal * np.nan if error > 1e-4 * np.abs(a).max() else signal
