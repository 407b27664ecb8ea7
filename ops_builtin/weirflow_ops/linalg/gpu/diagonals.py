"""Diagonals, bands and triangles of matrices."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.array.gpu.words import Array, divisor, divisors
from weirflow_ops.dense.gpu.products import Shape
from weirflow_ops.linalg import bands, diagonals

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_OPTIONS: Any = {"device": "GPU", "capturable": True}


@functools.lru_cache(1024)
def _band(rows: int, columns: int, low: int = 0, high: int = 0, align: str = "LEFT_LEFT") -> Shape:
    longest = min(rows + min(high, 0), columns - max(low, 0))
    pads = (side == "RIGHT" for side in align.split("_"))
    return (*divisors(rows, columns, high - low + 1, longest), high, *pads)


def _band_at(matrices: Array, k: np.ndarray, align: str) -> Shape:
    return _band(*matrices.shape[-2:], int(k.flat[0]), int(k.flat[-1]), align)


def _moved(kernel: str, out: Array, x: Array, band: Shape, others: Array | None = None) -> Array:
    """`others` fills what is not in the band: whole matrices, a scalar, or None for zeros."""
    filler = (x, -1) if others is None else (others, min(others.ndim, 1))
    _KERNELS.launch(kernel, out.size, out, out.size, x, band, *filler)
    return out


@diagonals.diag_op.kernel(**_OPTIONS)
def _(diagonal: Array) -> Array:
    return _moved("unpack", cuda.output(), diagonal, _band(diagonal.shape[-1], diagonal.shape[-1]))


@diagonals.diag_part_op.kernel(**_OPTIONS)
def _(x: Array) -> Array:
    return _moved("pack", cuda.output(), x, _band(*x.shape[-2:]))


@diagonals.set_diag_op.kernel(**_OPTIONS)
def _(x: Array, diagonal: Array) -> Array:
    return _moved("unpack", cuda.output(), diagonal, _band(*x.shape[-2:]), x)


@diagonals.tensor_diag_op.kernel(**_OPTIONS)
def _(diagonal: Array) -> Array:
    return _moved("unpack", cuda.output(), diagonal, _band(diagonal.size, diagonal.size))


@diagonals.tensor_diag_part_op.kernel(**_OPTIONS)
def _(x: Array) -> Array:
    out = cuda.output()
    return _moved("pack", out, x, _band(out.size, out.size))


@diagonals.band_part_op.kernel(**_OPTIONS, host=["num_lower", "num_upper"])
def _(x: Array, below: np.ndarray, above: np.ndarray) -> Array:
    out, sizes = cuda.output(), map(divisor, x.shape[-2:])
    _KERNELS.launch("keep_band", x.size, out, x.size, x, *sizes, int(below), int(above))
    return out


@bands.diag_op.kernel(**_OPTIONS, host=["k", "num_rows", "num_cols"])
def _(diagonal: Array, k: np.ndarray, rows: Any, columns: Any, padding: Array, align: str) -> Array:
    out = cuda.output()
    return _moved("unpack", out, diagonal, _band_at(out, k, align), padding)


@bands.diag_part_op.kernel(**_OPTIONS, host=["k"])
def _(x: Array, k: np.ndarray, padding: Array, align: str) -> Array:
    return _moved("pack", cuda.output(), x, _band_at(x, k, align), padding)


@bands.set_diag_op.kernel(**_OPTIONS, host=["k"])
def _(x: Array, diagonal: Array, k: np.ndarray, align: str) -> Array:
    return _moved("unpack", cuda.output(), diagonal, _band_at(x, k, align), x)
