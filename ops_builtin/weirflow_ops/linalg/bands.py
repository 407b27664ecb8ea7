"""Diagonals off the main one, and bands of them.

`k` is one offset, or the lowest and the highest. A band is packed as rows, the highest diagonal
first. `align` says at which end of its row a short diagonal lies: above the main one, then below.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    constant_value,
    dims_of_rank,
    op,
    ops,
    zeros_like,
)
from weirflow_ops.linalg.matrices import matrix_dims, stacked

_ALIGN = "align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'"
_TYPES = {"T": DATA}


def _offsets(k: np.ndarray) -> tuple[int, int]:
    if k.ndim > 1 or k.size not in (1, 2) or k.flat[0] > k.flat[-1]:
        raise ValueError(f"k must be one offset, or the lowest and the highest, but is {k}.")
    return int(k.flat[0]), int(k.flat[-1])


def _longest(rows: int, columns: int, low: int, high: int) -> int:
    return min(rows + min(high, 0), columns - max(low, 0))


def _packed_dims(x: Tensor, k: Tensor) -> Dims:
    """The dims of those diagonals of `x`."""
    batch, rows, columns = matrix_dims(x)
    if (known := constant_value(k)) is None:
        return stacked(batch, None) if k.dims in ((), (1,)) else None
    low, high = _offsets(known)
    length = None
    if rows is not None and columns is not None:
        if any(offset and not -rows < offset < columns for offset in (low, high)):
            raise ValueError(f"Matrices of shape {x.shape} have no diagonal k={known}.")
        length = _longest(rows, columns, low, high)
    return stacked(batch, length) if low == high else stacked(batch, high - low + 1, length)


def _places(rows: int, columns: int, k: np.ndarray, align: str) -> tuple[Any, ...]:
    """A mask of the packed elements that are not padding, and their rows and columns."""
    low, high = _offsets(k)
    offsets, longest = np.arange(high, low - 1, -1)[:, None], _longest(rows, columns, low, high)
    lengths = np.minimum(rows + np.minimum(offsets, 0), columns - np.maximum(offsets, 0))
    above, below = (side == "RIGHT" for side in align.split("_"))
    steps = np.arange(longest) - np.where(offsets >= 0, above, below) * (longest - lengths)
    used = (steps >= 0) & (steps < lengths)
    row, column = steps - np.minimum(offsets, 0), steps + np.maximum(offsets, 0)
    return used[0] if low == high else used, row[used], column[used]


def _matrix_sizes(length: int, low: int, high: int, rows: int, columns: int) -> tuple[int, int]:
    """The matrix that holds such diagonals; a negative size is one that the user left open."""
    least = length - min(high, 0), length + max(low, 0)
    if rows < 0 and columns < 0:
        return max(least), max(least)
    sizes = least[0] if rows < 0 else rows, least[1] if columns < 0 else columns
    if _longest(*sizes, low, high) != length:
        raise ValueError(
            f"Diagonals {low} to {high} of a {sizes[0]} x {sizes[1]} matrix do not have "
            f"length {length}."
        )
    return sizes


def _diag_dims(node: Node) -> Dims:
    diagonal, k, *scalars = node.inputs
    for scalar in scalars:
        dims_of_rank(scalar.dims, 0, "Each of num_rows, num_cols and padding_value")
    dims, known = diagonal.dims, constant_value(k)
    if dims == ():
        raise ValueError("The diagonal must hold vectors, but is a scalar.")
    if dims is None or known is None:
        return (*dims[:-1], None, None) if dims and k.dims in ((), (1,)) else None
    low, high = _offsets(known)
    if low != high and dims[-2:-1] not in ((None,), (high - low + 1,)):
        raise ValueError(f"k={known} needs {high - low + 1} diagonals, but they are {list(dims)}.")
    batch = dims[:-1] if low == high else dims[:-2]
    rows, columns = map(constant_value, scalars[:2])
    if dims[-1] is None or rows is None or columns is None:
        return (*batch, *(None if n is None or n < 0 else int(n) for n in (rows, columns)))
    return (*batch, *_matrix_sizes(dims[-1], low, high, int(rows), int(columns)))


_DIAG = "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T"


@op(f"MatrixDiagV3({_DIAG}, *, {_ALIGN}) -> output: T", types=_TYPES)
def diag_op(node: Node) -> Dims:
    """Makes matrices from their diagonals, with `padding_value` elsewhere."""
    return _diag_dims(node)


@diag_op.kernel
def _(
    diagonal: np.ndarray, k: Any, rows: Any, columns: Any, padding: Any, align: str
) -> np.ndarray:
    low, high = _offsets(k)
    sizes = _matrix_sizes(diagonal.shape[-1], low, high, int(rows), int(columns))
    batch = diagonal.shape[: -1 if low == high else -2]
    return _with_band(np.broadcast_to(padding, (*batch, *sizes)), diagonal, k, align)


@diag_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    rest, band = _split(dy, node.inputs[1], node.attrs["align"])
    return [band, None, None, None, _total(rest) if node.needs(4) else None]


def _split(x: Tensor, k: Tensor, align: str) -> list[Tensor]:
    """`x` with a band zeroed, and that band."""
    band = diag_part_op(x, k, 0, align=align)
    return [set_diag_op(x, zeros_like(band), k, align=align), band]


def _total(x: Tensor) -> Tensor:
    return ops.Sum(ops.Reshape(x, [-1]), 0)


def _diag_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2), 1, -1, -1, draw())
    yield Sample(draw(3, 2), [-1, 1], 2, -1, draw())
    yield Sample(draw(2), -1, -1, 4, draw())
    yield Sample(draw(2), 1, 4, 4, draw(), fails=True)
    yield Sample(draw(2, 2), [-1, 1], -1, -1, draw(), fails=True)


def _diag_part_dims(node: Node) -> Dims:
    dims_of_rank(node.inputs[2].dims, 0, "padding_value")
    return _packed_dims(*node.inputs[:2])


@op(
    f"MatrixDiagPartV3(input: T, k: int32, padding_value: T, *, {_ALIGN}) -> diagonal: T",
    types=_TYPES,
)
def diag_part_op(node: Node) -> Dims:
    """Takes diagonals of each matrix, padding the short ones."""
    return _diag_part_dims(node)


@diag_part_op.kernel
def _(x: np.ndarray, k: np.ndarray, padding: np.ndarray, align: str) -> np.ndarray:
    used, rows, columns = _places(x.shape[-2], x.shape[-1], k, align)
    packed = np.broadcast_to(padding, x.shape[:-2] + used.shape).copy()
    packed[..., used] = x[..., rows, columns]
    return packed


@diag_part_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    x, k, _ = node.inputs
    zeros, align = zeros_like(x), node.attrs["align"]
    d_padding = _total(dy * diag_part_op(zeros, k, 1, align=align)) if node.needs(2) else None
    return [set_diag_op(zeros, dy, k, align=align), None, d_padding]


def _diag_part_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, 2), -1, draw())
    yield Sample(draw(3, 4), [-2, 2], draw())
    yield Sample(draw(0, 2), 0, draw())
    yield Sample(draw(2, 2), 2, draw(), fails=True)


def _set_diag_dims(node: Node) -> Dims:
    x, diagonal, k = node.inputs
    if not diagonal.shape.is_compatible_with(packed := _packed_dims(x, k)):
        raise ValueError(
            f"Those diagonals of matrices of shape {x.shape} have shape {packed}, but the new "
            f"ones have {diagonal.shape}."
        )
    return x.dims


@op(f"MatrixSetDiagV3(input: T, diagonal: T, k: int32, *, {_ALIGN}) -> output: T", types=_TYPES)
def set_diag_op(node: Node) -> Dims:
    """Replaces diagonals of each matrix."""
    return _set_diag_dims(node)


@set_diag_op.kernel
def _with_band(x: np.ndarray, diagonal: np.ndarray, k: np.ndarray, align: str) -> np.ndarray:
    used, rows, columns = _places(x.shape[-2], x.shape[-1], k, align)
    result = x.copy()
    result[..., rows, columns] = diagonal[..., used]
    return result


@set_diag_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor]:
    return _split(dy, node.inputs[2], node.attrs["align"])


def _set_diag_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, 2), draw(2, 1), 1)
    yield Sample(draw(3, 3), draw(3, 3), [-1, 1])
    yield Sample(draw(3, 3), draw(3), 1, fails=True)


@op(f"MatrixDiagV2({_DIAG}) -> output: T", types=_TYPES)
def diag_v2_op(node: Node) -> Dims:
    """MatrixDiagV3, with every diagonal aligned to the left."""
    return _diag_dims(node)


@op("MatrixDiagPartV2(input: T, k: int32, padding_value: T) -> diagonal: T", types=_TYPES)
def diag_part_v2_op(node: Node) -> Dims:
    """MatrixDiagPartV3, with every diagonal aligned to the left."""
    return _diag_part_dims(node)


@op("MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> output: T", types=_TYPES)
def set_diag_v2_op(node: Node) -> Dims:
    """MatrixSetDiagV3, with every diagonal aligned to the left."""
    return _set_diag_dims(node)


def _relate(old: Op, new: Op, samples: Any) -> None:
    old.composite(lambda node: new(*node.inputs, align="LEFT_LEFT"))
    old.samples(new.samples(samples))


_relate(diag_v2_op, diag_op, _diag_samples)
_relate(diag_part_v2_op, diag_part_op, _diag_part_samples)
_relate(set_diag_v2_op, set_diag_op, _set_diag_samples)
