"""The eager tensor whose elements are on a GPU, and moving values there and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.devices.cuda import copies
from weirflow.devices.cuda.gpu import Gpu, Pinned
from weirflow.devices.cuda.lists import GpuList
from weirflow.ir import dtypes
from weirflow.ir.dtypes import as_dtype
from weirflow.ir.specs import Kind
from weirflow.runtime import list_items, values
from weirflow.runtime.values import EagerTensor

_CUDA = 2  # As DLPack numbers it.


class GpuTensor(EagerTensor):
    """`_remote` is its array or list. Whatever needs its elements on the host gets a copy, which
    is made once."""

    __slots__ = ("_gpu", "_home", "_lent")

    _gpu: Gpu
    _home: int | None  # The GPU's index; None for a scalar that the host has as well.
    _lent: Any  # Its array as other libraries see it, once one has asked.

    @property
    def device(self) -> str:
        return f"/job:localhost/replica:0/task:0/device:GPU:{self._gpu.index}"

    @property
    def _kind(self) -> Kind:
        if not isinstance(self._remote, GpuList) or self._remote.first is None:
            return Kind(self.dtype, self.dims, self._element)
        dtype = self._remote.first[0]
        element = dtypes.variant if dtype == GpuList.dtype else as_dtype(dtype)
        return Kind(self.dtype, (), Kind(element, None))

    def _download(self) -> EagerTensor:
        with self._gpu:
            return to_host(self._gpu, self._remote)

    def __dlpack__(self, *, max_version: Any = None, copy: Any = None, **options: Any) -> Any:
        from weirflow.devices.cuda.exchange import export_dlpack

        return export_dlpack(self, max_version=max_version, copy=copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._gpu.index

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        from weirflow.devices.cuda.exchange import export_interface

        return export_interface(self)


def as_tensor(gpu: Gpu, value: Any, copy: EagerTensor | None = None) -> GpuTensor:
    """The tensor for an array or list. `copy` is the same on the host, if that is to be kept."""
    is_list = isinstance(value, GpuList)
    if is_list:
        value.is_shared = True
    dtype = dtypes.variant if is_list else as_dtype(value.dtype)
    tensor = values.from_remote(GpuTensor, value, dtype, value.shape, copy)
    tensor._gpu, tensor._home = gpu, None if copy is not None and not value.shape else gpu.index
    return tensor


def to_gpu(gpu: Gpu, tensor: EagerTensor) -> Any:
    """The tensor as an array or list of this GPU, which is current. Between GPUs it goes by way
    of the host."""
    if isinstance(tensor, GpuTensor) and tensor._gpu is gpu:
        return tensor._remote
    if tensor.dtype is not dtypes.variant:
        return copies.upload(gpu, np.asarray(tensor))
    length, present = list_items.items_of(tensor)
    items = GpuList(length)
    for index, item in present.items():
        items.put(index, to_gpu(gpu, item))
    return items


def to_host(gpu: Gpu, value: Any) -> EagerTensor:
    """The reverse. It waits for the GPU."""
    if isinstance(value, GpuList):
        present = {index: to_host(gpu, item) for index, item in value.items.items()}
        return list_items.list_of(value.length, present)
    if isinstance(value, Pinned):
        gpu.wait()
        return values.from_numpy(value.as_array())
    return values.from_numpy(gpu.download(value))
