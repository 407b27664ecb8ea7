"""Uniform and normal draws on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import DType, cuda
from weirflow_ops.array.gpu.words import Array
from weirflow_ops.random import basic

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_BLOCK_BYTES = 16
drawing: dict[str, Any] = {"device": "GPU", "widen": True, "host": ["shape"], "capturable": True}


def _fill(name: str, shape: np.ndarray, seed: Array, *more: Any, yields: int = _BLOCK_BYTES) -> Any:
    """A thread `yields` so many bytes from its block of random words."""
    y = cuda.output()
    _KERNELS.launch(name, -(-y.nbytes // yields), y, y.size, seed, *more)
    return y


for _op, _name in (
    (basic.normal_op, "normal"),
    (basic.truncated_normal_op, "truncated_normal"),
    (basic.full_int_op, "full_int"),
):
    _op.kernel(**drawing)(functools.partial(_fill, _name))


@basic.uniform_op.kernel(**drawing)
def _(shape: np.ndarray, seed: Array, *, dtype: DType) -> Array:
    mask = 2**32 - (2**32 >> min(basic.DIGITS[dtype.name], 32))
    return _fill("uniform", shape, seed, np.uint32(mask))


@basic.uniform_int_op.kernel(**drawing)
def _(shape: np.ndarray, seed: Array, minval: Array, maxval: Array) -> Array:
    fault = cuda.fault("minval must be less than maxval, but they are {} and {}.")
    return _fill("uniform_int", shape, seed, minval, maxval, fault, yields=_BLOCK_BYTES // 2)
