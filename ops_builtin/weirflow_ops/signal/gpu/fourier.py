"""Fourier transforms by cuFFT, whose plans CuPy keeps."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda, ops

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def _fitted(kernel: str, x: Any, sizes: tuple[int, ...], *more: int) -> Any:
    """`x` with these as its last sizes."""
    rank = len(sizes)
    out, ones = cuda.empty(x.shape[:-rank] + sizes, x.dtype), (1,) * (3 - rank)
    _KERNELS.launch(kernel, out.size, out, out.size, ones + sizes, x, ones + x.shape[-rank:], *more)
    return out


def _add_kernels(suffix: str, rank: int) -> None:
    axes = tuple(range(-rank, 0))

    @getattr(ops, f"FFT{suffix}").kernel(device="GPU")
    def _(x: Any) -> Any:
        import cupy

        return cupy.fft.fftn(x, axes=axes)

    @getattr(ops, f"IFFT{suffix}").kernel(device="GPU")
    def _(x: Any) -> Any:
        import cupy

        return cupy.fft.ifftn(x, axes=axes)

    @getattr(ops, f"RFFT{suffix}").kernel(device="GPU", host=["fft_length"])
    def _(x: Any, fft_length: np.ndarray) -> Any:
        import cupy

        lengths = tuple(fft_length.tolist())
        # cuFFT reads real numbers in pairs, and a view may start between two.
        if x.shape[-rank:] != lengths or x.data.ptr % (2 * x.itemsize):
            x = _fitted("fit_signal", x, lengths)
        return cupy.fft.rfftn(x, axes=axes)

    @getattr(ops, f"IRFFT{suffix}").kernel(device="GPU", host=["fft_length"])
    def _(x: Any, fft_length: np.ndarray) -> Any:
        import cupy

        *outer, last = fft_length.tolist()
        spectrum = _fitted("fit_spectrum", x, (*outer, last // 2 + 1), last)
        return cupy.fft.irfftn(spectrum, (*outer, last), axes)


_add_kernels("", 1)
_add_kernels("2D", 2)
_add_kernels("3D", 3)
