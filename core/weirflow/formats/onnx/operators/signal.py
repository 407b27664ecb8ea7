"""Fourier transforms. ONNX keeps real and imaginary parts on a last axis of size 2."""

from __future__ import annotations

import numpy as np

import weirflow as wf
from weirflow.formats.onnx.layout import inverse as inverse_order
from weirflow.formats.onnx.layout import permuted, plain
from weirflow.formats.onnx.operators.shapes import padded
from weirflow.formats.onnx.static import (
    Tensor,
    axis_in,
    frozen,
    known,
    known_dims,
    known_int,
    rank,
    scalar,
    size_of,
)
from weirflow.formats.onnx.table import operator
from weirflow.formats.onnx.tensors import dtype_of


@operator("DFT")
def dft(
    x: Tensor, length: Tensor = None, axis: Tensor = None, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    axis = axis_in(-2 if axis is None else known_int(axis, "`axis`"), rank(x))
    order = [*range(axis), *range(axis + 1, rank(x) - 1), axis, rank(x) - 1]
    wide = wf.cast(plain(permuted(x, order)), wf.float64 if x.dtype is wf.float64 else wf.float32)
    real, *imaginary = wf.unstack(wide, known_dims(x, [-1])[0], -1)
    size = size_of(real, -1)
    if length is None:
        length = 2 * (size - 1) if inverse and onesided else size
    else:
        length = known_int(length, "`dft_length`")
    lengths = wf.cast(wf.stack([length]), wf.int32)
    if onesided and not inverse and not imaginary:
        y = wf.signal.rfft(real, lengths)
    else:
        y = wf.complex(real, imaginary[0] if imaginary else wf.zeros_like(real))
        if onesided and inverse:
            y = wf.signal.irfft(y, lengths)
        else:
            y = padded(y, [(0, 0)] * (rank(y) - 1) + [(0, length - size)])
            y = wf.signal.ifft(y) if inverse else wf.signal.fft(y)
            y = y[..., : length // 2 + 1] if onesided else y
    pair = wf.stack([wf.math.real(y), wf.math.imag(y)] if y.dtype.is_complex else [y], -1)
    return permuted(wf.cast(pair, x.dtype), inverse_order(order))


@operator("DFT", until=19)
def dft_with_axis_attribute(
    x: Tensor, length: Tensor = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@operator("STFT")
def stft(
    signal: Tensor, step: Tensor, window: Tensor = None, length: Tensor = None, *, onesided: int = 1
) -> Tensor:
    signal = wf.expand_dims(signal, -1) if rank(signal) == 2 else signal
    if length is None:
        length = known_dims(signal, [1])[0] if window is None else known_dims(window)[0]
    step = wf.cast(scalar(step), wf.int32)
    frames = wf.signal.frame(signal, known_int(length, "`frame_length`"), step, axis=1)
    return dft(frames if window is None else frames * window[:, None], onesided=onesided)


@operator("MelWeightMatrix")
def mel_weight_matrix(*settings: Tensor, output_datatype: int = 1) -> Tensor:
    bands, length, rate, low, high = (known(x, "each input").item() for x in settings)
    low, high = (2595 * np.log10(1 + hertz / 700) for hertz in (low, high))
    hertz = 700 * (10 ** (np.linspace(low, high, bands + 2, endpoint=False) / 2595) - 1)
    edges, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, peak, right = edges[:-2], edges[1:-1], edges[2:]
    rising = (bins - left) / np.maximum(peak - left, 1)
    falling = (right - bins) / np.maximum(right - peak, 1)
    weights = np.where(bins == peak, 1, np.maximum(np.where(bins < peak, rising, falling), 0))
    return wf.cast(frozen(weights), dtype_of(output_datatype))
