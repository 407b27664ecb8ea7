"""Many copies in one launch. A few bytes from the host ride in its arguments."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from weirflow.devices.cuda.gpu import Array, Gpu
from weirflow.devices.cuda.launching import Module

FEW_BYTES = 32
KERNELS = Module(Path(__file__).with_suffix(".cu"))

_AT_ONCE = (2, 8, 32, 128)  # A kernel is compiled for each. Arguments may take 4 KiB.
_BYTES_IN_A_BLOCK = 256 * 16

Copy = tuple[int, int, int]
"""What `copy_many` in copies.cu takes."""


def copies_to(address: int, source: Array | np.ndarray) -> Iterator[Copy]:
    """Those that bring an array of the GPU, or `FEW_BYTES` of the host, to this address."""
    if not isinstance(source, np.ndarray):
        yield address, source.data.ptr, source.nbytes
        return
    data = source.tobytes()
    for start in range(0, len(data), 8):
        word = data[start : start + 8]
        yield address + start, int.from_bytes(word, "little", signed=True), -len(word)


def copy_all(copies: Iterable[Copy]) -> None:
    pending = iter(copies)
    while batch := list(itertools.islice(pending, _AT_ONCE[-1])):
        room = next(count for count in _AT_ONCE if count >= len(batch))
        blocks = min(max(abs(size) for _, _, size in batch) // _BYTES_IN_A_BLOCK + 1, 4096)
        numbers = (*itertools.chain.from_iterable(batch), *(0, 0, 0) * (room - len(batch)))
        KERNELS.launch("copy_many", (blocks, len(batch)), numbers)


def upload(gpu: Gpu, values: np.ndarray) -> Array:
    """A copy on the GPU, by the cheaper way."""
    if values.nbytes > FEW_BYTES:
        return gpu.upload(values)
    array = gpu.empty(values.shape, values.dtype)
    copy_all(copies_to(array.data.ptr, values))
    return array
