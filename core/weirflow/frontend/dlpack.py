"""`wf.experimental.dlpack`: exchanging tensors with other array libraries."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.frontend.conversion import constant, convert_to_tensor
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.runtime import values


class _Exporter:
    """A bare capsule, as the object that NumPy wants to get it from."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor for a DLPack capsule, or for an array of any library that has `__dlpack__`.

    Large, contiguous memory is shared and not copied, so it must not change while the tensor lives.
    """
    source = dlcapsule if hasattr(dlcapsule, "__dlpack__") else _Exporter(dlcapsule)
    try:
        array = np.from_dlpack(source)
    except (BufferError, RuntimeError, ValueError) as error:
        raise InvalidArgumentError(
            f"from_dlpack{at(user_line())} takes an array or a DLPack capsule, on the CPU and of "
            f"a dtype that NumPy has. A capsule can be used only once.\n{error}"
        ) from None
    return constant(values.from_numpy(array, borrow=True))


def to_dlpack(tf_tensor: Any) -> Any:
    """A DLPack capsule with a copy of the tensor, since whoever takes it may write to it.

    To share the memory, read-only, give the tensor itself to the other library's `from_dlpack`.
    """
    tensor = convert_to_tensor(tf_tensor)
    try:
        return np.array(tensor).__dlpack__()
    except BufferError:
        raise InvalidArgumentError(
            f"to_dlpack{at(user_line())} cannot take a {tensor.dtype.name} tensor."
        ) from None
