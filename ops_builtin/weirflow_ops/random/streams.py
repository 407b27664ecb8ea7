"""The random streams in NumPy: the kernels for rare dtypes, and the native ones' reference."""

from __future__ import annotations

import itertools
import math

import numpy as np

_LOW = np.uint64(0xFFFFFFFF)


def philox(seed: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """A row of four 32-bit words, held in uint64, for each block number."""
    key, stream = (int(part) % 2**64 for part in seed)
    blocks = blocks.astype(np.uint64)
    a, b = blocks & _LOW, blocks >> 32
    c, d = np.full_like(a, stream % 2**32), np.full_like(a, stream >> 32)
    for step in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        low, high = (key + step * 0x9E3779B9) % 2**32, ((key >> 32) + step * 0xBB67AE85) % 2**32
        a, b, c, d = (q >> 32) ^ b ^ low, q & _LOW, (p >> 32) ^ d ^ high, p & _LOW
    return np.stack([a, b, c, d], axis=1)


def words(seed: np.ndarray, count: int) -> np.ndarray:
    """The stream's first 32-bit words, in whole blocks: at least `count`."""
    return philox(seed, np.arange((count + 3) // 4)).ravel()


def _joined(halves: np.ndarray) -> np.ndarray:
    return halves[0::2] | halves[1::2] << 32


def long_words(seed: np.ndarray, count: int) -> np.ndarray:
    """The stream's first 64-bit words."""
    return _joined(words(seed, 2 * count))[:count]


def uniform(seed: np.ndarray, count: int, digits: int) -> np.ndarray:
    """Multiples of 2 ** -digits in [0, 1)."""
    if digits > 32:
        return (long_words(seed, count) >> (64 - digits)) / 2**digits
    return (words(seed, count)[:count] >> (32 - digits)) / 2**digits


def _box_muller(bits: np.ndarray, wide: bool) -> np.ndarray:
    if wide:
        units = (_joined(bits) >> 11) / 2**53
        radius, angle = np.sqrt(-2 * np.log(1 - units[0::2])), 2 * math.pi * units[1::2]
        return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).ravel()
    first, second = bits[0::2], bits[1::2]
    unit = ((first >> 1).astype(np.float32) + 0.5).astype(np.float64) / 2**31
    radius = np.sqrt(-2 * np.log(unit)) * np.where(second & 2, -1, 1)
    angle = ((second >> 8) / 2**24 - 0.5) * math.pi / 2
    pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return np.where(second[:, None] & 1, pairs[:, ::-1], pairs).ravel()


def normal(seed: np.ndarray, count: int, wide: bool) -> np.ndarray:
    """Standard normal values, from 64 bits each if `wide` and otherwise from 32."""
    return _box_muller(words(seed, count * (1 + wide)), wide)[:count]


def truncated_normal(seed: np.ndarray, count: int, wide: bool) -> np.ndarray:
    values = normal(seed, count, wide)
    for attempt in itertools.count(1):
        if not (outside := np.flatnonzero(np.abs(values) >= 2)).size:
            break
        fresh = _box_muller(philox(seed, (attempt << 48) + outside).ravel(), wide)
        values[outside] = fresh.reshape(outside.size, -1)[:, 0]
    return values
