"""Cutting signals into overlapping frames, putting them back together, and their spectra."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from weirflow.extend import (
    Tensor,
    control_dependencies,
    convert_to_tensor,
    normalize_axis,
    ops,
    shape_of,
)
from weirflow_ops._sizes import as_size, larger, size_along, with_last_sizes
from weirflow_ops.signal.fourier import irfft, rfft
from weirflow_ops.signal.windows import hann_window

Window = Callable[..., Tensor]


def _positive(value: Any, what: str) -> Any:
    size = as_size(value)
    if isinstance(size, int) and size < 1:
        raise ValueError(f"{what} must be positive, but is {size}.")
    if isinstance(size, int):
        return size
    with control_dependencies([ops.Assert(size > 0, [f"{what} must be positive, but is", size])]):
        return ops.Identity(size)


def frame_indices(count: Any, length: Any, step: Any, spacing: int = 1) -> Tensor:
    """[count, length]: where in the signal each element of each frame lies."""
    return ops.Range(0, count, 1)[:, None] * step + ops.Range(0, length, 1) * spacing


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replace `axis` by two: the frames, `frame_step` apart, and their elements.

    Frames that run past the end are dropped or, with `pad_end`, filled with `pad_value`.
    """
    signal = convert_to_tensor(signal)
    length, step = _positive(frame_length, "frame_length"), _positive(frame_step, "frame_step")
    if signal.ndim is not None:
        axis = normalize_axis(axis, signal.ndim)
    size = size_along(signal, axis)
    if not pad_end:
        count = larger((size - length) // step + 1, 0)
        return ops.GatherV2(signal, frame_indices(count, length, step), axis, name=name)
    if signal.ndim is None:
        rank = ops.Rank(signal)
        chosen = ops.Cast(ops.Equal(ops.Range(0, rank, 1), axis % rank), DstT="int32")
    else:
        chosen = (np.arange(signal.ndim) == axis).astype(np.int32)
    padded = ops.PadV2(signal, chosen[:, None] * np.array([0, 1], np.int32), pad_value)
    indices = ops.Minimum(frame_indices(-(-size // step), length, step), size)
    return ops.GatherV2(padded, indices, axis, name=name)


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Sum [..., frames, frame_length] into one signal, with the frames `frame_step` apart."""
    signal, step = convert_to_tensor(signal), _positive(frame_step, "frame_step")
    signal.shape.with_rank_at_least(2)
    count, length = size_along(signal, -2), size_along(signal, -1)
    size = larger((count - 1) * step + length, 0)
    signals = ops.Reshape(signal, [ops.Prod(shape_of(signal)[:-2], 0), count, length])
    samples = ops.Transpose(signals, [1, 2, 0])
    total = ops.UnsortedSegmentSum(samples, frame_indices(count, length, step), size)
    return ops.Reshape(ops.Transpose(total, [1, 0]), with_last_sizes(signal, 2, [size]), name=name)


def _fft_length(given: Any, frame_length: Any) -> Any:
    """By default, the least power of two that holds a frame."""
    if given is not None:
        return _positive(given, "fft_length")
    if isinstance(frame_length, int):
        return 1 << (frame_length - 1).bit_length()
    powers = convert_to_tensor([1 << shift for shift in range(31)])
    return ops.Min(ops.SelectV2(powers >= frame_length, powers, 1 << 30), 0)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The short-time Fourier transform: [..., samples] to [..., frames, frequencies]."""
    length = as_size(frame_length)
    frames = frame(convert_to_tensor(signals), length, frame_step, pad_end)
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames.dtype)
    return rfft(frames, [_fft_length(fft_length, length)], name)


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Transform frames back, window and add them. With `inverse_stft_window_fn`, undo `stft`."""
    length = _positive(frame_length, "frame_length")
    size = _fft_length(fft_length, length)
    frames = irfft(stfts, [size])[..., :length]
    missing = with_last_sizes(frames, 1, [larger(length - size, 0)])
    frames = ops.ConcatV2([frames, ops.Fill(missing, convert_to_tensor(0, frames.dtype))], -1)
    if window_fn is not None:
        frames *= window_fn(length, dtype=frames.dtype)
    return overlap_and_add(frames, frame_step, name)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Window = hann_window, name: str | None = None
) -> Window:
    """The window with which `inverse_stft` undoes an `stft` that used `forward_window_fn`."""

    def window(frame_length: Any, dtype: Any) -> Tensor:
        length, step = as_size(frame_length), _positive(frame_step, "frame_step")
        forward, phase = forward_window_fn(length, dtype=dtype), ops.Range(0, length, 1) % step
        energy = ops.UnsortedSegmentSum(forward * forward, phase, step)
        return ops.RealDiv(forward, ops.GatherV2(energy, phase, 0), name=name)

    return window
