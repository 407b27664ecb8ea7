"""Many copies in one launch. A few bytes from the host ride in its arguments."""

from __future__ import annotations

import bisect
from pathlib import Path

import numpy as np

from weirflow.devices.cuda.gpu import Array, Gpu
from weirflow.devices.cuda.launching import Module

FEW_BYTES = 32
KERNELS = Module(Path(__file__).with_suffix(".cu"))

_AT_ONCE = (2, 8, 32, 128)  # A kernel is compiled for each. Arguments may take 4 KiB.
_BYTES_IN_A_BLOCK = 256 * 16


def copies_to(address: int, source: Array | np.ndarray) -> list[int]:
    """Those that bring an array of the GPU, or `FEW_BYTES` of the host, to this address."""
    if not isinstance(source, np.ndarray):
        return [address, source.data.ptr, source.nbytes]
    data = source.tobytes()
    numbers: list[int] = []
    for start in range(0, len(data), 8):
        word = data[start : start + 8]
        numbers += (address + start, int.from_bytes(word, "little", signed=True), -len(word))
    return numbers


def copy_all(numbers: list[int]) -> None:
    """Three numbers for each copy, as `copy_many` in copies.cu takes them."""
    for start in range(0, len(numbers), 3 * _AT_ONCE[-1]):
        batch = numbers[start : start + 3 * _AT_ONCE[-1]]
        count = len(batch) // 3
        room = _AT_ONCE[bisect.bisect_left(_AT_ONCE, count)]
        blocks = min(max(0, *batch[2::3]) // _BYTES_IN_A_BLOCK + 1, 4096)
        KERNELS.launch("copy_many", (blocks, count), (*batch, *(0, 0, 0) * (room - count)))


def upload(gpu: Gpu, values: np.ndarray) -> Array:
    """A copy on the GPU, by the cheaper way."""
    if values.nbytes > FEW_BYTES:
        return gpu.upload(values)
    array = gpu.empty(values.shape, values.dtype)
    copy_all(copies_to(array.data.ptr, values))
    return array
