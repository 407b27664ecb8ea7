"""Main diagonals and triangles. `bands` has the ops for other diagonals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    PLAIN,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    constant_value,
    convert_to_tensor,
    convert_together,
    dims_of_rank,
    merge_dims,
    op,
    ops,
    zeros_like,
)
from weirflow_ops.array._static import zeros_array
from weirflow_ops.linalg import _native
from weirflow_ops.linalg.matrices import diagonal_length, matrix_dims, over_lanes, stacked


@op(
    "MatrixDiag(diagonal: T) -> output: T",
    types={"T": DATA},
    traits=Traits(rearranges=("diagonal",), total=True),
)
def diag_op(node: Node) -> Dims:
    """Makes a diagonal matrix of each vector."""
    dims = node.inputs[0].dims
    if dims == ():
        raise ValueError("The diagonal must hold vectors, but is a scalar.")
    return dims and (*dims, dims[-1])


diag_op.native(_native.diag, types={"T": PLAIN})
diag_op.batching(over_lanes)


@diag_op.kernel
def _(diagonal: np.ndarray) -> np.ndarray:
    blank = zeros_array((*diagonal.shape, diagonal.shape[-1]), diagonal.dtype)
    return _with_diagonal(blank, diagonal)


@diag_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return diag_part_op(dy)


@diag_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(*shape)) for shape in ((3,), (2, 2), (2, 0), (0, 2)))
    yield Sample(draw(), fails=True)


@op(
    "MatrixDiagPart(input: T) -> diagonal: T",
    types={"T": DATA},
    traits=Traits(rearranges=("input",), total=True),
)
def diag_part_op(node: Node) -> Dims:
    """Takes the main diagonal of each matrix."""
    batch, rows, columns = matrix_dims(node.inputs[0])
    return stacked(batch, diagonal_length(rows, columns))


diag_part_op.native(_native.diag_part, types={"T": PLAIN})
diag_part_op.batching(over_lanes)


@diag_part_op.kernel
def _(x: np.ndarray) -> np.ndarray:
    return np.diagonal(x, 0, -2, -1)


@diag_part_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    _, rows, columns = matrix_dims(node.inputs[0])
    if rows is not None and rows == columns:
        return diag_op(dy)
    return set_diag_op(zeros_like(node.inputs[0]), dy)


@diag_part_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(*shape)) for shape in ((3, 3), (2, 2, 3), (3, 2), (2, 0)))
    yield Sample(draw(2), fails=True)


@op(
    "MatrixSetDiag(input: T, diagonal: T) -> output: T",
    types={"T": DATA},
    traits=Traits(rearranges=("input", "diagonal"), total=True),
)
def set_diag_op(node: Node) -> Dims:
    """Replaces the main diagonal of each matrix."""
    x, diagonal = node.inputs
    batch, rows, columns = matrix_dims(x)
    if diagonal.dims == () or not diagonal.shape.is_compatible_with(
        stacked(batch, diagonal_length(rows, columns))
    ):
        raise ValueError(
            f"A diagonal of shape {diagonal.shape} does not fit matrices of shape {x.shape}."
        )
    return x.dims


set_diag_op.native(_native.set_diag, types={"T": PLAIN})
set_diag_op.batching(over_lanes)


@set_diag_op.kernel
def _with_diagonal(x: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    result, steps = x.copy(), np.arange(diagonal.shape[-1])
    result[..., steps, steps] = diagonal
    return result


@set_diag_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor]:
    d_diagonal = diag_part_op(dy)
    return [set_diag_op(dy, zeros_like(d_diagonal)), d_diagonal]


@set_diag_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, 2), draw(2, 2))
    yield Sample(draw(2, 3), draw(2))
    yield Sample(draw(0, 3), draw(0))
    yield Sample(draw(2, 3), draw(3), fails=True)


@op(
    "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> band: T",
    types={"T": DATA, "Tindex": INDICES},
    traits=Traits(rearranges=("input",)),
)
def band_part_op(node: Node) -> Dims:
    """Zeroes all but so many diagonals below and above the main one; negative keeps them all."""
    x, *widths = node.inputs
    for width, size in zip(widths, matrix_dims(x)[1:], strict=True):
        dims_of_rank(width.dims, 0, "Each of num_lower and num_upper")
        count = constant_value(width)
        if count is not None and size is not None and count > size:
            raise ValueError(
                f"A band of {count} diagonals on one side does not fit matrices of shape "
                f"{x.shape}. Pass -1 to keep a whole triangle."
            )
    return x.dims


band_part_op.native(_native.band_part, types={"T": PLAIN})


@band_part_op.kernel
def _(x: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    kept = ((below < 0) | (-offsets <= below)) & ((above < 0) | (offsets <= above))
    return np.where(kept, x, zeros_array((), x.dtype))


@band_part_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return band_part_op(dy, *node.inputs[1:])


@band_part_op.batching
def _(node: Node, batched: Sequence[bool]) -> Any:
    return NotImplemented if any(batched[1:]) else band_part_op(*node.inputs)


@band_part_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for band in ((-1, 0), (0, -1), (1, 0), (0, 2)):
        yield Sample(draw(2, 5, 2), *band)
        yield Sample(draw(2, 4), *band)
    yield Sample(draw(0, 3), -1, 0)
    yield Sample(draw(2, 2), 3, 0, fails=True)


@op("Diag(diagonal: T) -> output: T", types={"T": PLAIN})
def tensor_diag_op(node: Node) -> Dims:
    """Makes a tensor of twice the rank, with the input where both halves of an index agree."""
    dims = node.inputs[0].dims
    if dims == ():
        raise ValueError("The diagonal cannot be a scalar.")
    return dims and dims * 2


@tensor_diag_op.kernel
def _(x: np.ndarray) -> np.ndarray:
    return np.diag(x.ravel()).reshape(x.shape * 2)


@tensor_diag_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return tensor_diag_part_op(dy)


@tensor_diag_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(*shape)) for shape in ((3,), (2, 2), (0,)))
    yield Sample(draw(), fails=True)


@op("DiagPart(input: T) -> diagonal: T", types={"T": PLAIN})
def tensor_diag_part_op(node: Node) -> Dims:
    """Takes the elements at which both halves of the index agree."""
    dims = node.inputs[0].dims
    if dims is None:
        return None
    if not dims or len(dims) % 2:
        raise ValueError(f"The input must have an even rank, but has shape {list(dims)}.")
    return merge_dims(dims[: len(dims) // 2], dims[len(dims) // 2 :])


@tensor_diag_part_op.kernel
def _(x: np.ndarray) -> np.ndarray:
    half = x.shape[: x.ndim // 2]
    count = int(np.prod(half))
    return x.reshape(count, count).diagonal().reshape(half)


@tensor_diag_part_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return tensor_diag_op(dy)


@tensor_diag_part_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(*shape)) for shape in ((3, 3), (2, 1, 2, 1), (0, 0)))
    yield Sample(draw(2, 3), fails=True)


def _is_plain(align: str, *pairs: tuple[Any, int]) -> bool:
    """Whether each argument is its default, so that the ops for main diagonals will do."""
    return align == "RIGHT_LEFT" and all(type(a) is int and a == b for a, b in pairs)


def _padding(x: Any, value: Any) -> list[Tensor]:
    x = convert_to_tensor(x)
    if type(value) is int and value == 0:
        value = zeros_array((), x.dtype.as_numpy_dtype)
    return convert_together(x, value)


def diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with these values on diagonal `k`, or on the diagonals from `k[0]` to `k[1]`."""
    if _is_plain(align, (k, 0), (num_rows, -1), (num_cols, -1), (padding_value, 0)):
        return diag_op(diagonal, name=name)
    diagonal, padding = _padding(diagonal, padding_value)
    return ops.MatrixDiagV3(diagonal, k, num_rows, num_cols, padding, align=align, name=name)


def diag_part(
    input: Any,
    name: str | None = "diag_part",
    k: Any = 0,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix, or the diagonals from `k[1]` down to `k[0]`, padded."""
    if _is_plain(align, (k, 0)):
        return diag_part_op(input, name=name)
    input, padding = _padding(input, padding_value)
    return ops.MatrixDiagPartV3(input, k, padding, align=align, name=name)


def set_diag(
    input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """The matrices with diagonal `k`, or those from `k[0]` to `k[1]`, replaced."""
    if _is_plain(align, (k, 0)):
        return set_diag_op(input, diagonal, name=name)
    return ops.MatrixSetDiagV3(input, diagonal, k, align=align, name=name)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keep so many diagonals below and above the main one, and zero the rest; -1 keeps them all."""
    return band_part_op(input, num_lower, num_upper, name=name)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    return ops.Sum(diag_part_op(x), -1, name=name)


def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal[i]` at `[*i, *i]` and zeros elsewhere."""
    return tensor_diag_op(diagonal, name=name)


def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements `input[*i, *i]` of a tensor of even rank."""
    return tensor_diag_part_op(input, name=name)
