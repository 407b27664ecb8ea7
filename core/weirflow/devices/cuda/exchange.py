"""Sharing a GPU's memory with other libraries, by DLPack and `__cuda_array_interface__`.

Their streams are unknown to us, and ours to their allocators. So when the last holder of shared
memory lets go, it is set aside until the whole device has been waited for.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.devices.cuda import driver
from weirflow.devices.cuda.gpu import Array, Gpu, gpu_at
from weirflow.devices.cuda.lists import GpuList
from weirflow.devices.cuda.tensors import GpuTensor, as_tensor
from weirflow.ir.dtypes import bfloat16

_HOST = (1, 0)  # As DLPack numbers it.


class _Lease:
    def __init__(self, gpu: Gpu, array: Array) -> None:
        self._gpu, self._array = gpu, array

    def __del__(self) -> None:
        self._gpu.shared.append(self._array)


def _leased(gpu: Gpu, array: Array) -> Array:
    cuda = gpu.cupy.cuda
    memory = cuda.UnownedMemory(array.data.ptr, array.nbytes, _Lease(gpu, array), gpu.index)
    return gpu.cupy.ndarray(array.shape, array.dtype, cuda.MemoryPointer(memory, 0))


def _shared_array(tensor: GpuTensor) -> Array:
    if isinstance(tensor._remote, GpuList):
        raise BufferError("A tensor array is not one array. Stack it first.")
    if getattr(tensor, "_lent", None) is None:
        tensor._lent = _leased(tensor._gpu, tensor._remote)
    return tensor._lent


def export_dlpack(tensor: GpuTensor, copy: bool | None = None, **options: Any) -> Any:
    """CuPy makes the consumer's stream wait for ours."""
    if options.get("dl_device") == _HOST:
        if copy is False:
            raise BufferError("A GPU's tensor cannot come to the CPU without a copy.")
        return np.array(tensor).__dlpack__(max_version=options.get("max_version"))
    with tensor._gpu as gpu:
        array = _shared_array(tensor)
        array = _leased(gpu, gpu.copy(array)) if copy else array
        return array.__dlpack__(**options)


def export_interface(tensor: GpuTensor) -> dict[str, Any]:
    """It names our stream, for the consumer to wait on."""
    if tensor.dtype is bfloat16:
        raise AttributeError("__cuda_array_interface__ has no name for bfloat16. Use DLPack.")
    with tensor._gpu:
        return _shared_array(tensor).__cuda_array_interface__


def import_array(source: Any) -> GpuTensor:
    """A tensor over the memory of another library's array, or of a DLPack capsule. Our stream
    waits for whatever fills it."""
    found = driver.find()
    if not found.gpus:
        raise BufferError(f"It is on a GPU, but {found.obstacle}.")
    cupy = found.cupy
    # The producer makes CuPy's current stream wait, and ours waits for that. Were ours current,
    # a producer that is itself made of CuPy would take it for its own.
    if isinstance(source, cupy.ndarray):
        array = source  # `asarray` would copy it to the current device.
    elif hasattr(source, "__dlpack_device__") or not hasattr(source, "__cuda_array_interface__"):
        array = cupy.from_dlpack(source)
    else:
        array = cupy.asarray(source)
    gpu = gpu_at(array.data.device_id)
    with gpu.device:
        gpu.stream.wait_event(cupy.cuda.get_current_stream().record())
    with gpu:
        if array.flags.c_contiguous:
            return as_tensor(gpu, _leased(gpu, array))
        dense = cupy.ascontiguousarray(array)
        gpu.shared.append(array)
        return as_tensor(gpu, dense)


def import_copy(source: Any) -> GpuTensor:
    """A tensor with a copy of such an array, which its owner may change once this returns."""
    shared = import_array(source)
    with shared._gpu as gpu:
        copy = gpu.copy(shared._remote)
        gpu.wait()
    return as_tensor(gpu, copy)
