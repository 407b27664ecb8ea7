"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    COMPLEX,
    Dims,
    Draw,
    DType,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    complex64,
    complex128,
    convert_to_tensor,
    float32,
    float64,
    is_known,
    merge_dims,
    op,
    ops,
    shape_of,
    shape_value,
)
from weirflow_ops._sizes import larger, size_along

_TYPES = {"Treal": (float32, float64), "Tcomplex": COMPLEX}


def complex_dtype(real: DType) -> DType:
    """The complex dtype whose parts have this one."""
    return complex128 if real is float64 else complex64


def _name(kind: str, rank: int) -> str:
    return kind if rank == 1 else f"{kind}{rank}D"


def _transform(kind: str, rank: int, x: Tensor, *lengths: Any, name: str | None = None) -> Tensor:
    outputs = {
        "RFFT": {"Tcomplex": complex_dtype(x.dtype)},
        "IRFFT": {"Treal": x.dtype.real_dtype},
    }
    return getattr(ops, _name(kind, rank))(x, *lengths, name=name, **outputs.get(kind, {}))


def _checked_dims(x: Tensor, rank: int) -> Dims:
    if x.dims is not None and len(x.dims) < rank:
        raise ValueError(f"The input needs at least {rank} axes, but has shape {x.shape}.")
    return x.dims


def _define(signature: str, doc: str, shapes: Callable[[Node], Dims], **options: Any) -> Op:
    shapes.__doc__ = doc
    definition = op(signature, **options)(shapes)

    @definition.batching
    def _(node: Node, batched: Sequence[bool]) -> Any:
        if any(batched[1:]):
            return NotImplemented
        attrs = {name: node.attrs[name] for name in definition.signature.attrs}
        return definition(*node.inputs, **attrs)

    return definition


def _count(sizes: Sequence[Any], dtype: DType) -> Tensor:
    """The product of the sizes, or 1 where there is nothing to scale."""
    return ops.Cast(larger(functools.reduce(operator.mul, sizes), 1), DstT=dtype)


def _define_complex(rank: int, inverse: bool) -> None:
    transform = _define(
        f"{_name('IFFT' if inverse else 'FFT', rank)}(input: Tcomplex) -> output: Tcomplex",
        f"The {'inverse ' * inverse}Fourier transform in {rank}D, over the last axes.",
        lambda node: _checked_dims(node.inputs[0], rank),
        types={"Tcomplex": COMPLEX},
        traits=Traits(total=True),
    )

    @transform.kernel
    def _(x: np.ndarray) -> np.ndarray:
        function = np.fft.ifftn if inverse else np.fft.fftn
        return function(x, axes=range(-rank, 0)) if x.size else x

    @transform.gradient
    def _(node: Node, dy: Tensor) -> Tensor:
        count = _count([size_along(dy, axis) for axis in range(-rank, 0)], dy.dtype)
        return (
            _transform("FFT", rank, dy) / count if inverse else _transform("IFFT", rank, dy) * count
        )

    @transform.samples
    def _(draw: Draw) -> Iterator[Sample]:
        yield Sample(draw(*(2, 1, 2, 3)[-rank - 1 :]))
        yield Sample(draw(2, 1, 0))
        yield Sample(draw(*(2,) * (rank - 1)), fails=True)


def _real_output(shape: Sequence[Any], lengths: Sequence[Any], inverse: bool) -> tuple[Any, ...]:
    *outer, last = lengths
    return (*shape[: -len(lengths)], *outer, last if inverse or not last else last // 2 + 1)


def _fitted(x: Tensor, like: Tensor) -> Tensor:
    """`x`, cut or padded with zeros at the end of each axis, to the shape of `like`."""
    if is_known(like.dims) and is_known(x.dims):
        if x.dims == like.dims:
            return x
        wanted, common = (
            np.array(like.dims, np.int32),
            np.minimum(like.dims, x.dims, dtype=np.int32),
        )
        paddings: Any = np.stack([0 * common, wanted - common], 1)
    else:
        common = ops.Minimum(shape_of(like), shape_of(x))
        paddings = ops.Pack([0 * common, shape_of(like) - common], axis=1)
    return ops.Pad(ops.Slice(x, 0 * common, common), paddings)


def _multiplicity(spectrum: Tensor, length: Any) -> Tensor:
    """How many bins of the whole spectrum each bin of a real signal's half stands for."""
    bins = ops.Range(0, size_along(spectrum, -1), 1)
    return ops.Cast(ops.SelectV2((bins > 0) & (2 * bins < length), 2, 1), DstT=spectrum.dtype)


def _define_real(rank: int, inverse: bool) -> None:
    def shapes(node: Node) -> Dims:
        x, fft_length = node.inputs
        merge_dims(fft_length.dims, (rank,))
        if complex_dtype(node.attrs["Treal"]) is not node.attrs["Tcomplex"]:
            raise ValueError("Treal and Tcomplex must have the same precision.")
        dims, lengths = _checked_dims(x, rank), shape_value(fft_length) or (None,) * rank
        return dims and _real_output(dims, lengths, inverse)

    source, target = ("Tcomplex", "Treal") if inverse else ("Treal", "Tcomplex")
    transform = _define(
        f"""{_name("IRFFT" if inverse else "RFFT", rank)}(input: {source}, fft_length: int32, *,
            {target}: type = {"float32" if inverse else "complex64"}) -> output: {target}""",
        f"The {'inverse ' * inverse}Fourier transform of real signals in {rank}D, cut or padded.",
        shapes,
        types={source: _TYPES[source], target: _TYPES[target]},
    )

    @transform.kernel
    def _(x: np.ndarray, fft_length: np.ndarray, Treal: DType, Tcomplex: DType) -> np.ndarray:
        lengths, dtype = fft_length.tolist(), (Treal if inverse else Tcomplex).as_numpy_dtype
        if not x.size or not math.prod(lengths):
            return np.zeros(_real_output(x.shape, lengths, inverse), dtype)
        function: Any = np.fft.irfftn if inverse else np.fft.rfftn
        return function(x, lengths, range(-rank, 0)).astype(dtype, copy=False)

    @transform.gradient
    def _(node: Node, dy: Tensor) -> Tensor:
        x, fft_length = node.inputs
        known = shape_value(fft_length)
        lengths: Any = known if is_known(known) else ops.Unpack(fft_length, num=rank)
        if inverse:
            spectrum = _transform("RFFT", rank, dy, fft_length)
            scale = _multiplicity(spectrum, lengths[-1]) / _count(lengths, x.dtype)
            return _fitted(spectrum * scale, x)
        scale = _count(lengths, dy.dtype) / _multiplicity(dy, lengths[-1])
        return _fitted(_transform("IRFFT", rank, dy * scale, fft_length), x)

    @transform.samples
    def _(draw: Draw) -> Iterator[Sample]:
        attrs: Any = {target: draw.dtype.real_dtype if inverse else complex_dtype(draw.dtype)}
        for lengths in ([2, 2, 4], [1, 3, 7], [2, 1, 2], [2, 2, 0]):
            yield Sample(draw(*(1, 2, 2, 4)[-rank - 1 :]), lengths[-rank:], **attrs)
        yield Sample(draw(2, 2, 2), [-1] * rank, fails=True, **attrs)


for _rank in (1, 2, 3):
    for _inverse in (False, True):
        _define_complex(_rank, _inverse)
        _define_real(_rank, _inverse)


def _as_signal(x: Any, usual: DType) -> Tensor:
    """Python numbers take the usual dtype, and arrays keep theirs."""
    return convert_to_tensor(x, dtype_hint=None if hasattr(x, "dtype") else usual)


def _complex(kind: str, rank: int, x: Any, name: str | None) -> Tensor:
    return _transform(kind, rank, _as_signal(x, complex64), name=name)


def _real(kind: str, rank: int, x: Any, fft_length: Any, name: str | None) -> Tensor:
    x = _as_signal(x, float32 if kind == "RFFT" else complex64)
    if fft_length is None:
        _checked_dims(x, rank)
        fft_length = [size_along(x, axis) for axis in range(-rank, 0)]
        if kind == "IRFFT":
            fft_length[-1] = larger(2 * (fft_length[-1] - 1), 0)
    return _transform(kind, rank, x, fft_length, name=name)


def fft(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform along the last axis."""
    return _complex("FFT", 1, input, name)


def fft2d(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform over the last two axes."""
    return _complex("FFT", 2, input, name)


def fft3d(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform over the last three axes."""
    return _complex("FFT", 3, input, name)


def ifft(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _complex("IFFT", 1, input, name)


def ifft2d(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft2d`."""
    return _complex("IFFT", 2, input, name)


def ifft3d(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft3d`."""
    return _complex("IFFT", 3, input, name)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The non-negative frequencies of a real signal, cut or padded to `fft_length`, a list."""
    return _real("RFFT", 1, input_tensor, fft_length, name)


def rfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`rfft` over the last two axes, of which the last is halved."""
    return _real("RFFT", 2, input_tensor, fft_length, name)


def rfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`rfft` over the last three axes, of which the last is halved."""
    return _real("RFFT", 3, input_tensor, fft_length, name)


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft`. A signal of odd length needs `fft_length`."""
    return _real("IRFFT", 1, input_tensor, fft_length, name)


def irfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft2d`."""
    return _real("IRFFT", 2, input_tensor, fft_length, name)


def irfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft3d`."""
    return _real("IRFFT", 3, input_tensor, fft_length, name)


def _shift(x: Any, axes: Any, sign: int, name: str | None) -> Tensor:
    x = convert_to_tensor(x)
    axes = ops.Range(0, ops.Rank(x), 1) if axes is None else ops.Reshape(axes, [-1])
    sizes = ops.GatherV2(shape_of(x), axes % ops.Cast(ops.Rank(x), DstT=axes.dtype), 0)
    return ops.Roll(x, sign * (sizes // 2), axes, name=name)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle of these axes, or of all."""
    return _shift(x, axes, 1, name)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shift(x, axes, -1, name)
