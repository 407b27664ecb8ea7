"""Launching the kernels that include teams.cuh, and which matrices are too large for them."""

from __future__ import annotations

import math
from typing import Any

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.products import Shape
from weirflow_ops.dense.gpu.sums import Array

ROOM_BYTES = 32768
_LARGEST_ALONE, _LARGEST_IN_BATCH, _BATCH = 128, 512, 16


def count_of(shape: Shape) -> int:
    """How many matrices there are."""
    return math.prod(shape[:-2])


def suits_teams(matrix: Shape, rhs: Shape = ()) -> bool:
    """Whether a team for each matrix is better than a library's call for each."""
    is_batch = max(count_of(matrix), count_of(rhs)) >= _BATCH
    return max(matrix[-2:]) <= (_LARGEST_IN_BATCH if is_batch else _LARGEST_ALONE)


def team_size(n: int) -> int:
    """The threads for a matrix whose longer side is `n`."""
    return 1 if n <= 4 else 32 if n <= 16 else 256


def spare_for(x: Array) -> Array:
    """Memory for working on these matrices, if one may not fit a team's room."""
    fits = math.prod(x.shape[-2:]) * x.itemsize <= ROOM_BYTES
    return x if fits else cuda.empty(x.shape, x.dtype)


def launch(module: cuda.Module, name: str, n: int, count: int, *args: Any) -> None:
    """Start `count` teams. The kernel takes that number first."""
    size = team_size(n)
    grid, block = ((count,), size) if size > 1 else ((-(-count // 64),), 64)
    module.launch(f"{name}<{size}>", grid, count, *args, block=block)
