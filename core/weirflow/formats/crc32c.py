"""CRC-32C, which TensorFlow's checkpoints use and the standard library lacks."""

from __future__ import annotations

import functools

import numpy as np

_POLYNOMIAL, _ALL = 0x82F63B78, 0xFFFFFFFF
_LANE = 1024  # Bytes.
_BLOCK = 4096 * _LANE


def _after_zeros(states: np.ndarray, count: int) -> np.ndarray:
    for _ in range(8 * count):
        states = (states >> 1) ^ (states & 1) * np.uint32(_POLYNOMIAL)
    return states


_BYTE = _after_zeros(np.arange(256, dtype=np.uint32), 1).tolist()


@functools.cache
def _word_tables() -> tuple[np.ndarray, np.ndarray]:
    """What the low and the high half of a state become after four bytes."""
    low, high = (_after_zeros(np.arange(65536, dtype=np.uint32) << shift, 4) for shift in (0, 16))
    return low, high


def _run_lanes(states: np.ndarray, columns: np.ndarray) -> np.ndarray:
    low, high = _word_tables()
    for column in columns:
        states = states ^ column
        states = low.take(states & 0xFFFF) ^ high.take(states >> 16)
    return states


@functools.cache
def _lane_tables() -> list[list[int]]:
    """What each byte of a state becomes after a lane of zeros."""
    states = np.arange(256, dtype=np.uint32) << np.array([[0], [8], [16], [24]], np.uint32)
    return _run_lanes(states, np.zeros(_LANE // 4, np.uint32)).tolist()


def masked_crc32c(data: bytes | memoryview) -> int:
    """The checksum in the rotated form that is stored.

    A CRC is linear, so long data is cut into lanes that NumPy runs side by side.
    """
    state = _ALL
    whole = len(data) - len(data) % _LANE if len(data) > 32 * _LANE else 0  # The bytes in lanes.
    for start in range(0, whole, _BLOCK):
        a, b, c, d = _lane_tables()
        words = np.frombuffer(data[start : min(start + _BLOCK, whole)], "<u4")
        lanes = words.reshape(-1, _LANE // 4)
        for own in _run_lanes(np.zeros(len(lanes), np.uint32), lanes.T.copy()).tolist():
            state = (
                a[state & 255] ^ b[state >> 8 & 255] ^ c[state >> 16 & 255] ^ d[state >> 24] ^ own
            )
    for byte in data[whole:]:
        state = _BYTE[(state ^ byte) & 255] ^ state >> 8
    state ^= _ALL
    return ((state >> 15 | state << 17) + 0xA282EAD8) & _ALL
