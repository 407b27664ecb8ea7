"""What the kernels that take strings one by one share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

WORDS = np.array([[b" Ab\0", b""], ["Grüße".encode(), b"\xff 12\n"]], object)
"""Awkward strings, for samples."""


def each(function: Callable[..., Any], *arrays: np.ndarray, dtype: Any = object) -> np.ndarray:
    """`function` of each element of the broadcast arrays."""
    spread = np.broadcast_arrays(*arrays)
    results = map(function, *(array.ravel().tolist() for array in spread))
    return np.fromiter(results, dtype, spread[0].size).reshape(spread[0].shape)


def decode(data: bytes) -> str:
    """UTF-8 as text, in which each invalid byte is one character that `encode` restores."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    """The inverse of `decode`."""
    return text.encode(errors="surrogateescape")
