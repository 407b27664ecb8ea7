"""Finds CuPy and the GPUs, or the reason why there are none."""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple


class Found(NamedTuple):
    cupy: Any
    gpus: int
    obstacle: str = ""


@functools.cache
def find() -> Found:
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return Found(None, 0, "CuPy is not installed (the `cuda` extra)")
        return Found(None, 0, f"CuPy failed to load ({' '.join(str(error).split())})")
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return Found(cupy, 0, f"CuPy finds no GPU with a working NVIDIA driver ({error})")
    return Found(cupy, count, "" if count else "CuPy finds no GPU")
