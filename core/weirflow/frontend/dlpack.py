"""`wf.experimental.dlpack`: exchanging tensors with other array libraries."""

from __future__ import annotations

import contextlib
import ctypes
from typing import Any

import numpy as np

from weirflow.frontend.conversion import constant, convert_to_tensor
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.runtime import values

_ON_A_GPU = (2, 13)  # CUDA's own memory, and its managed memory.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}  # In the struct of such a capsule.


class _Exporter:
    """A bare capsule, as the object that NumPy wants to get it from."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def _device_type(source: Any) -> int | None:
    """Where an array or a capsule has its elements, as DLPack numbers it."""
    if hasattr(source, "__dlpack_device__"):
        return int(source.__dlpack_device__()[0])
    if hasattr(source, "__cuda_array_interface__"):
        return _ON_A_GPU[0]
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for name, offset in _DEVICE_OFFSETS.items():
        with contextlib.suppress(ValueError):
            address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(source, name)
            return ctypes.c_int32.from_address(address + offset).value
    return None


def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor for a DLPack capsule, or for an array of any library that has `__dlpack__` or
    `__cuda_array_interface__`.

    Large, contiguous memory is shared and not copied, so it must not change while the tensor lives.
    """
    source = dlcapsule if hasattr(dlcapsule, "__dlpack__") else _Exporter(dlcapsule)
    try:
        if _device_type(dlcapsule) in _ON_A_GPU:
            from weirflow.devices.cuda.exchange import import_array

            return constant(import_array(dlcapsule))
        array = np.from_dlpack(source)
    except (BufferError, RuntimeError, ValueError) as error:
        raise InvalidArgumentError(
            f"from_dlpack{at(user_line())} takes an array or a DLPack capsule, on the CPU or a "
            f"CUDA GPU and of a dtype that NumPy has. A capsule can be used only once.\n{error}"
        ) from None
    return constant(values.from_numpy(array, borrow=True))


def to_dlpack(tf_tensor: Any) -> Any:
    """A DLPack capsule with a copy of the tensor, since whoever takes it may write to it.

    To share the memory, read-only, give the tensor itself to the other library's `from_dlpack`.
    """
    tensor = convert_to_tensor(tf_tensor)
    try:
        if getattr(tensor, "_remote", None) is not None:
            return tensor.__dlpack__(copy=True)  # type: ignore[attr-defined]
        return np.array(tensor).__dlpack__()
    except BufferError:
        raise InvalidArgumentError(
            f"to_dlpack{at(user_line())} cannot take a {tensor.dtype.name} tensor."
        ) from None
