"""What the kernels that only move elements share.

They take addresses, and move words: the most bytes, up to 16, that the addresses and strides allow.
So one compiled kernel serves every dtype.
"""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A contiguous `cupy.ndarray`."""

Shape: TypeAlias = tuple[int, ...]

_AT_ONCE = 4  # As in words.cuh.


def word_width(*offsets: int) -> int:
    """The bytes in the widest word that divides all these addresses and sizes."""
    bits = 16
    for offset in offsets:
        bits |= offset
    return bits & -bits


def movers(count: int) -> int:
    """How many threads `move_words` needs for so many words."""
    return -(-count // _AT_ONCE)


@functools.lru_cache(maxsize=1024)
def divisor(value: int) -> tuple[int, int, int]:
    """A `Divisor`. A GPU has no instruction that divides integers, so kernels multiply instead
    (Granlund and Montgomery, 1994). It is exact for every dividend below 2 ** 63."""
    if not value:  # The size of an empty axis, by which nothing is divided.
        return 0, 0, 0
    shift = (value - 1).bit_length()
    multiplier = (((1 << shift) - value) << 64) // value + 1
    return value, multiplier - (multiplier >> 63 << 64), shift


def divisors(*values: int) -> tuple[int, ...]:
    """Their `Divisor`s, one after another."""
    return tuple([number for value in values for number in divisor(value)])
