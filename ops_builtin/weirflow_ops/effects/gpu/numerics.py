"""CheckNumerics, as a fault, so that the host need not wait for it."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda, ops

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


@functools.cache
def _infinity_bits(dtype: np.dtype) -> Any:
    return np.array(np.inf, dtype).view(f"uint{8 * dtype.itemsize}")[()]


@ops.CheckNumerics.kernel(device="GPU", capturable=True)
def _(tensor: Any, message: str) -> Any:
    found, text = cuda.zeros((2,), "int32"), message.replace("{}", "{ }")  # Faults fill those in.
    faults = [
        cuda.fault(f"{text} : Tensor had {kind} values") for kind in ("Inf", "NaN", "Inf and NaN")
    ]
    infinity = _infinity_bits(tensor.dtype)
    _KERNELS.launch("find_specials", -(-tensor.size // 4), found, tensor, tensor.size, infinity)
    _KERNELS.launch("report_specials", (1,), found, *faults, block=1)
    return tensor
