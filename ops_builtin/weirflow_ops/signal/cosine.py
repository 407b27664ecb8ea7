"""Discrete cosine transforms, by way of real Fourier transforms."""

from __future__ import annotations

import math
from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, ops
from weirflow_ops._sizes import as_size, size_along
from weirflow_ops.signal.fourier import complex_dtype, irfft, rfft


def _real(z: Tensor) -> Tensor:
    return ops.Real(z, Tout=z.dtype.real_dtype)


def _transform(x: Tensor, kind: int, n: Any, orthonormal: bool) -> Tensor:
    """The transform of `x`, which is cut or padded to length `n`."""
    x, size = x[..., :n], ops.Cast(n, DstT=x.dtype)
    if kind == 1:
        # Mirroring the inner samples doubles their cosine terms.
        index = ops.Range(0, size_along(x, -1), 1)
        weights = ops.Cast(ops.SelectV2((index > 0) & (index < n - 1), 2, 1), DstT=x.dtype)
        return _real(rfft(x * weights, [2 * (n - 1)]))
    if kind == 4:
        y = _transform(x, 2, 2 * n, False)[..., 1::2]
        return y * ops.Rsqrt(2 * size) if orthonormal else y

    index = ops.Range(0, n if kind == 2 else size_along(x, -1), 1)
    angle = ops.Cast(index, DstT=x.dtype) * (math.pi / 2) / size
    scale = 2.0 * ops.OnesLike(angle)
    if orthonormal:
        first = 4 if kind == 2 else 1
        scale *= ops.Rsqrt(size * ops.Cast(ops.SelectV2(index > 0, 2, first), DstT=x.dtype))
    turn = ops.Complex(scale * ops.Cos(angle), scale * ops.Sin(angle), Tout=complex_dtype(x.dtype))
    if kind == 2:
        return _real(rfft(x, [2 * n])[..., :n] * ops.Conj(turn))
    return irfft(ops.Cast(x * size, DstT=turn.dtype) * turn, [2 * n])[..., :n]


def dct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The cosine transform of type 1 to 4 along the last axis, cut or padded to length `n`."""
    x = convert_to_tensor(input)
    if type not in (1, 2, 3, 4):
        raise ValueError(f"The type must be 1, 2, 3 or 4, but is {type!r}.")
    if axis != -1 or x.dims == ():
        raise ValueError("A cosine transform works along the last axis. Transpose the input.")
    if norm not in (None, "ortho") or (norm and type == 1):
        raise ValueError(f"norm must be None or, for types 2 to 4, 'ortho', but is {norm!r}.")
    n = size_along(x, -1) if n is None else as_size(n)
    if isinstance(n, int) and n < (2 if type == 1 else 1):
        raise ValueError(f"A length of {n} is too short for a transform of type {type}.")
    return ops.Identity(_transform(x, type, n, norm is not None), name=name)


def idct(
    input: Any,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `dct`: exactly with `norm="ortho"`, and otherwise up to a factor."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """Mel-frequency cepstral coefficients along the last axis, scaled as HTK scales them."""
    y = dct(log_mel_spectrograms)
    return ops.Mul(y, ops.Rsqrt(ops.Cast(2 * size_along(y, -1), DstT=y.dtype)), name=name)
