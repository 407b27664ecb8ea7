"""Windows, and the triangular filters of the mel scale."""

from __future__ import annotations

import math
from typing import Any

from weirflow.extend import DType, Tensor, as_dtype, convert_to_tensor, float32, ops
from weirflow_ops._sizes import as_size, larger


def _steps(count: Any, dtype: DType) -> Tensor:
    """0, 1, ..., count - 1."""
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"The dtype must be floating-point, but is {as_dtype(dtype).name}.")
    return ops.Cast(ops.Range(0, count, 1), DstT=dtype)


def _raised_cosine(length: Any, periodic: Any, dtype: DType, mean: float, name: Any) -> Tensor:
    length = as_size(length)
    # As in TensorFlow, a window of odd length is symmetric even where `periodic` is set.
    period = larger(length - 1 + ops.Cast(periodic, DstT="int32") * (1 - length % 2), 1)
    wave = ops.Cos(2 * math.pi * _steps(length, dtype) / ops.Cast(period, DstT=dtype))
    return ops.SelectV2(
        ops.Equal(length, 1), ops.OnesLike(wave), mean - (1 - mean) * wave, name=name
    )


def hann_window(
    window_length: Any, periodic: Any = True, dtype: DType = float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0."""
    return _raised_cosine(window_length, periodic, dtype, 0.5, name)


def hamming_window(
    window_length: Any, periodic: Any = True, dtype: DType = float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54, name)


def vorbis_window(window_length: Any, dtype: DType = float32, name: str | None = None) -> Tensor:
    """The window of the Vorbis codec, whose square sums to 1 at half overlap."""
    length = as_size(window_length)
    sine = ops.Sin(math.pi * (_steps(length, dtype) + 0.5) / ops.Cast(length, DstT=dtype))
    return ops.Sin(math.pi / 2 * sine * sine, name=name)


def kaiser_window(
    window_length: Any, beta: Any = 12.0, dtype: DType = float32, name: str | None = None
) -> Tensor:
    """A symmetric window that narrows, with weaker side lobes, as `beta` grows."""
    length, beta = (
        as_size(window_length),
        ops.Cast(convert_to_tensor(beta, dtype_hint=dtype), DstT=dtype),
    )
    from_middle = 2 * _steps(length, dtype) - ops.Cast(length - 1, DstT=dtype)
    x = beta * ops.Sqrt(1 - ops.Square(from_middle / ops.Cast(larger(length - 1, 1), DstT=dtype)))
    return ops.Mul(ops.Exp(x - beta), ops.BesselI0e(x) / ops.BesselI0e(beta), name=name)


def kaiser_bessel_derived_window(
    window_length: Any, beta: Any = 12.0, dtype: DType = float32, name: str | None = None
) -> Tensor:
    """A window of even length whose square sums to 1 at half overlap."""
    sums = ops.Cumsum(kaiser_window(as_size(window_length) // 2 + 1, beta, dtype), 0)
    half = ops.Sqrt(sums[:-1] / sums[-1])
    return ops.ConcatV2([half, half[::-1]], 0, name=name)


def _mel(hertz: Tensor) -> Tensor:
    return 1127.0 * ops.Log(1.0 + hertz / 700.0)


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: DType = float32,
    name: str | None = None,
) -> Tensor:
    """The [spectrogram bins, mel bins] matrix that takes a spectrogram to the mel scale."""
    mel_count, count = as_size(num_mel_bins), as_size(num_spectrogram_bins)
    highest = sample_rate / 2 if isinstance(sample_rate, int | float) else math.inf
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= highest:
        raise ValueError(
            f"The edges, {lower_edge_hertz} and {upper_edge_hertz} Hz, must rise between 0 and "
            "half the sample rate."
        )
    if isinstance(mel_count, int) and mel_count < 1:
        raise ValueError(f"num_mel_bins must be positive, but is {mel_count}.")
    bin_width = ops.Cast(sample_rate, DstT=dtype) / ops.Cast(2 * larger(count - 1, 1), DstT=dtype)
    mels = _mel(_steps(count, dtype) * bin_width)[:, None]
    low, high = (_mel(convert_to_tensor(e, dtype)) for e in (lower_edge_hertz, upper_edge_hertz))
    spacing = (high - low) / ops.Cast(mel_count + 1, DstT=dtype)
    distance = ops.Abs((mels - low) / spacing - (_steps(mel_count, dtype) + 1))
    return ops.Maximum(1 - distance, 0, name=name)
