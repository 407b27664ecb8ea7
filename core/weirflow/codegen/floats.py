"""The layout of floating-point numbers, and casts, those of float16 and bfloat16 included."""

from __future__ import annotations

from typing import NamedTuple

from weirflow.codegen.expression import NATIVE, Scalar, bitcast, function, make, minimum, select
from weirflow.ir.dtypes import DType, bfloat16, float16, float32, float64, uint16, uint32, uint64

HALVES = (float16, bfloat16)


class Format(NamedTuple):
    """An IEEE 754 format: the integer of its width, its fraction bits and its exponent bias."""

    word: DType
    fraction: int
    bias: int

    @property
    def sign(self) -> int:
        return 1 << (8 * self.word.size - 1)


FORMATS = {float32: Format(uint32, 23, 127), float64: Format(uint64, 52, 1023)}


def bits(x: Scalar) -> Scalar:
    return bitcast(x, FORMATS[x.dtype].word)


def sign_bit(x: Scalar) -> Scalar:
    return bits(x) & FORMATS[x.dtype].sign


def copysign(magnitude: Scalar, sign: Scalar) -> Scalar:
    """The size of the first with the sign of the second."""
    return select(sign_bit(sign) == 0, abs(magnitude), -abs(magnitude))


def cast(x: Scalar, dtype: DType) -> Scalar:
    """Convert. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    if x.dtype is dtype:
        return x
    if x.dtype in HALVES:
        return cast(widen(x), dtype)
    if dtype in HALVES:
        return (to_float16 if dtype is float16 else to_bfloat16)(cast(x, float32))
    if dtype not in NATIVE:
        raise TypeError(f"An element-wise expression cannot compute with {dtype.name}.")
    return make("cast", dtype, [x])


@function(*HALVES, gives=float32)
def widen(x: Scalar) -> Scalar:
    """The float32 of the same value."""
    word = cast(bitcast(x, uint16), uint32)
    if x.dtype is bfloat16:
        return bitcast(word << 16, float32)
    size = (word & 0x7FFF) << 13
    normal = size + ((127 - 15) << 23)
    subnormal = bits(bitcast(normal + (1 << 23), float32) - 2.0**-14)
    finite = select(size < (1 << 23), subnormal, normal)
    size = select(size >= (31 << 23), size | (255 << 23), finite)
    return bitcast(size | ((word & 0x8000) << 16), float32)


def _round_off(word: Scalar, count: int) -> Scalar:
    """Drop the low bits, rounding to nearest with ties to even."""
    return (word + ((1 << (count - 1)) - 1) + ((word >> count) & 1)) >> count


@function(float32, gives=float16)
def to_float16(x: Scalar) -> Scalar:
    """The nearest float16."""
    normal = minimum(_round_off(bits(abs(x)) - ((127 - 15) << 23), 13), 0x7C00)
    subnormal = bits(abs(x) + 0.5) & 0x7FF  # At 0.5, float32 has the spacing of these.
    size = select(x != x, 0x7E00, select(abs(x) < 2.0**-14, subnormal, normal))
    return bitcast(cast(size | (sign_bit(x) >> 16), uint16), float16)


@function(float32, gives=bfloat16)
def to_bfloat16(x: Scalar) -> Scalar:
    """The nearest bfloat16."""
    return bitcast(cast(select(x != x, 0x7FC0, _round_off(bits(x), 16)), uint16), bfloat16)
