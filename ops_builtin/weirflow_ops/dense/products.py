"""Matrix products."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    NUMBERS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    as_dtype,
    broadcast_dims,
    convert_to_tensor,
    convert_together,
    dims_of_rank,
    float32,
    float64,
    format_dims,
    int8,
    int32,
    merge_dims,
    op,
    ops,
    sum_to_shape,
    uint8,
)
from weirflow_ops.dense import _native
from weirflow_ops.dense.sizes import product, reshape, sizes_of

NATIVE = {"T": (float32, float64)}
ACTIVATION = "activation: {'none', 'relu', 'relu6'} = 'none'"

_TRANSPOSES = "transpose_a: bool = False, transpose_b: bool = False"
_ADJOINTS = "adj_x: bool = False, adj_y: bool = False, grad_x: bool = False, grad_y: bool = False"
_FLAGS = list(itertools.product((False, True), repeat=2))


def _matrix_dims(a: Dims, b: Dims, flip_a: bool, flip_b: bool) -> tuple[int | None, int | None]:
    """The rows and columns of the product of the last two axes."""
    if any(dims is not None and len(dims) < 2 for dims in (a, b)):
        raise ValueError(
            f"Both factors must have rank 2 or more, but their shapes are {format_dims(a)} and "
            f"{format_dims(b)}. For a vector, use linalg.matvec."
        )
    rows, left = (a or (None, None))[-2:][:: -1 if flip_a else 1]
    right, columns = (b or (None, None))[-2:][:: -1 if flip_b else 1]
    if left is not None and right is not None and left != right:
        raise ValueError(
            f"Cannot multiply shapes {format_dims(a)}{' (transposed)' * flip_a} and "
            f"{format_dims(b)}{' (transposed)' * flip_b}: the inner sizes {left} and {right} "
            "differ."
        )
    return rows, columns


def _conjugate(x: Tensor) -> Tensor:
    return ops.Conj(x) if x.dtype.is_complex else x


def _factor_gradients(
    node: Node,
    a: Tensor,
    b: Tensor,
    dy: Tensor,
    flips: tuple[bool, bool],
    multiply: Callable[[Tensor, Tensor, bool, bool], Tensor],
) -> list[Tensor | None]:
    """The gradients of `multiply(a, b, *flips)`, before any broadcasting is undone."""
    flip_a, flip_b = flips
    for_a = (b, dy, flip_b, True) if flip_a else (dy, b, False, not flip_b)
    for_b = (dy, a, True, flip_a) if flip_b else (a, dy, not flip_a, False)
    return [multiply(*term) if node.needs(i) else None for i, term in enumerate((for_a, for_b))]


# ---- Two matrices ----


@op(
    f"MatMul(a: T, b: T, *, {_TRANSPOSES}, grad_a: bool = False, grad_b: bool = False)"
    "-> product: T",
    types={"T": NUMBERS},
    traits=Traits(total=True),
)
def matmul_op(node: Node) -> Dims:
    """Multiplies two matrices, either of which may be transposed first."""
    a, b = (dims_of_rank(x.dims, 2, "Each factor") for x in node.inputs[:2])
    return _matrix_dims(a, b, *_transposes(node))


def _transposes(node: Node) -> tuple[bool, bool]:
    return node.attrs["transpose_a"], node.attrs["transpose_b"]


def _multiply(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> Tensor:
    return matmul_op(a, b, transpose_a=flip_a, transpose_b=flip_b)


matmul_op.native(_native.matmul, types=NATIVE)


@matmul_op.kernel(widen=True)
def _(a: np.ndarray, b: np.ndarray, transpose_a: bool, transpose_b: bool) -> np.ndarray:
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


@matmul_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    a, b = map(_conjugate, node.inputs)
    return _factor_gradients(node, a, b, dy, _transposes(node), _multiply)


@matmul_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    (a, b), (flip_a, flip_b) = node.inputs, _transposes(node)
    return matmul(a, b, flip_a, flip_b)


@matmul_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for flip_a, flip_b in _FLAGS:
        a, b = draw(2, 3), draw(3, 4)
        a, b = a.T if flip_a else a, b.T if flip_b else b
        yield Sample(a, b, transpose_a=flip_a, transpose_b=flip_b)
    for m, k, n in (1, 3, 1), (3, 2, 1), (2, 0, 3), (0, 2, 3):
        yield Sample(draw(m, k), draw(k, n))
    yield Sample(draw(13, 9, low=0), draw(9, 19, low=0), gradient=False)
    if draw.dtype.is_floating:
        yield Sample(draw.array([[0, 1]]), draw.array([[np.inf, 1], [1, 1]]), gradient=False)
    yield Sample(draw(2, 3), draw(2, 3), fails=True)
    yield Sample(draw(3), draw(3, 2), fails=True)


@op(
    f"_MatMulAdd(a: T, b: T, addend: T, *, {_TRANSPOSES}, {ACTIVATION}) -> output: T",
    types={"T": FLOATS},
    traits=Traits(total=True, updates="addend"),
)
def matmul_add_op(node: Node) -> Dims:
    """activation(a @ b + addend). The addend is a bias for each column, or a whole matrix."""
    a, b = (dims_of_rank(x.dims, 2, "Each factor") for x in node.inputs[:2])
    addend = node.inputs[2].dims
    if addend is not None and len(addend) == 1:
        addend = (None, *addend)
    return merge_dims(_matrix_dims(a, b, *_transposes(node)), addend)


def activate(x: Tensor, activation: str) -> Tensor:
    """What the `activation` attribute of a fused op stands for."""
    return x if activation == "none" else ops.Relu(x) if activation == "relu" else ops.Relu6(x)


matmul_add_op.native(_native.matmul, types=NATIVE)


@matmul_add_op.composite
def _(node: Node) -> Tensor:
    a, b, addend = node.inputs
    return activate(_multiply(a, b, *_transposes(node)) + addend, node.attrs["activation"])


@matmul_add_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for activation in "none", "relu", "relu6":
        yield Sample(draw(2, 3), draw(3, 4), draw(4), activation=activation)
    yield Sample(draw(3, 2), draw(4, 3), draw(2, 4), transpose_a=True, transpose_b=True)
    yield Sample(draw(2, 0), draw(0, 3), draw(3))
    yield Sample(draw(2, 3), draw(3, 4), draw(2), fails=True)


# ---- Batches of matrices ----


def _adjoints(node: Node) -> tuple[bool, bool]:
    return node.attrs["adj_x"], node.attrs["adj_y"]


def _batch_dims(node: Node, combine: Callable[[Dims, Dims], Dims]) -> Dims:
    x, y = (tensor.dims for tensor in node.inputs)
    matrix = _matrix_dims(x, y, *_adjoints(node))
    batch = combine(x and x[:-2], y and y[:-2])
    return None if batch is None else batch + matrix


@op(
    f"BatchMatMulV2(x: T, y: T, *, {_ADJOINTS}) -> output: T",
    types={"T": NUMBERS},
    traits=Traits(total=True),
)
def batch_matmul_op(node: Node) -> Dims:
    """Multiplies the matrices in the last two axes, or their adjoints. The others broadcast."""
    return _batch_dims(node, broadcast_dims)


@op(
    f"BatchMatMul(x: T, y: T, *, {_ADJOINTS}) -> output: T",
    types={"T": NUMBERS},
    traits=Traits(total=True),
)
def equal_batch_matmul_op(node: Node) -> Dims:
    """Multiplies the matrices in the last two axes, or their adjoints. The others must match."""
    return _batch_dims(node, merge_dims)


def _multiply_batches(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
    return batch_matmul_op(x, y, adj_x=flip_x, adj_y=flip_y)


def _batch_kernel(x: np.ndarray, y: np.ndarray, adj_x: bool, adj_y: bool) -> np.ndarray:
    x = x.conj().swapaxes(-1, -2) if adj_x else x
    return x @ (y.conj().swapaxes(-1, -2) if adj_y else y)


def _as_rows(x: Tensor, rank: int) -> Tensor:
    *leading, columns = sizes_of(x, rank)
    return reshape(x, [product(leading), columns])


def _batch_gradient(node: Node, dz: Tensor) -> list[Tensor | None]:
    (x, y), flips = node.inputs, _adjoints(node)
    if x.dims and y.dims and len(x.dims) > len(y.dims) == 2 and not flips[0]:
        # A layer's weights: one tall product, not one for each matrix and then their sum.
        rank = len(x.dims)
        rows = _as_rows(x, rank) if node.needs(1) else x
        dx, dy = _factor_gradients(node, rows, y, _as_rows(dz, rank), flips, _multiply_batches)
        return [None if dx is None else reshape(dx, sizes_of(x, rank)), dy]
    dx, dy = _factor_gradients(node, x, y, dz, flips, _multiply_batches)
    return [None if d is None else sum_to_shape(d, factor) for d, factor in ((dx, x), (dy, y))]


def _batch_batching(node: Node, batched: Sequence[bool]) -> Tensor:
    x, y = node.inputs
    if x.dims is None or y.dims is None:
        return NotImplemented
    ranks = len(x.dims) - batched[0], len(y.dims) - batched[1]
    for _ in range(ranks[1] - ranks[0] if batched[0] else 0):
        x = ops.ExpandDims(x, 1)
    for _ in range(ranks[0] - ranks[1] if batched[1] else 0):
        y = ops.ExpandDims(y, 1)
    return _multiply_batches(x, y, *_adjoints(node))


def _batch_samples(draw: Draw) -> Iterator[Sample]:
    for flip_x, flip_y in _FLAGS:
        yield Sample(draw(2, 2, 2), draw(2, 2, 2), adj_x=flip_x, adj_y=flip_y)
    yield Sample(draw(0, 2, 3), draw(0, 3, 1))
    yield Sample(draw(2, 2, 3), draw(3, 3, 2), fails=True)
    yield Sample(draw(3), draw(3, 2), fails=True)


batch_matmul_op.native(_native.batch_matmul, types=NATIVE)
equal_batch_matmul_op.native(_native.equal_batch_matmul, types=NATIVE)
for _op in batch_matmul_op, equal_batch_matmul_op:
    _op.kernel(widen=True)(_batch_kernel)
    _op.gradient(_batch_gradient)
    _op.batching(_batch_batching)


@batch_matmul_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from _batch_samples(draw)
    yield Sample(draw(2, 1, 1, 2), draw(3, 2, 2))
    yield Sample(draw(2, 2, 3), draw(3, 2))
    yield Sample(draw(2, 2, 3), draw(1, 3), adj_y=True)


@equal_batch_matmul_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from _batch_samples(draw)
    yield Sample(draw(1, 2, 2), draw(3, 2, 2), fails=True)


@op(
    f"BatchMatMulV3(x: Ta, y: Tb, *, Tout: type, {_ADJOINTS}) -> output: Tout",
    types={"Ta": NUMBERS, "Tb": NUMBERS, "Tout": NUMBERS},
    traits=Traits(total=True),
)
def mixed_batch_matmul_op(node: Node) -> Dims:
    """BatchMatMulV2 of factors that are first cast to the result's dtype."""
    return _batch_dims(node, broadcast_dims)


mixed_batch_matmul_op.native(
    _native.byte_matmul,
    types={"Ta": [uint8], "Tb": [int8], "Tout": [int32]},
    when=lambda attrs: not attrs["adj_x"] and not attrs["adj_y"],
)


@mixed_batch_matmul_op.composite
def _(node: Node) -> Tensor:
    dtype = node.attrs["Tout"]
    x, y = (x if x.dtype is dtype else ops.Cast(x, DstT=dtype) for x in node.inputs)
    return _multiply_batches(x, y, *_adjoints(node))


@mixed_batch_matmul_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 2, 3), draw(3, 2), Tout=draw.dtype)
    yield Sample(draw(2, 2), np.array([[1, 2], [3, 4]], np.int8), Tout=draw.dtype, adj_y=True)
    yield Sample(draw(2, 3), draw(2, 3), Tout=draw.dtype, fails=True)


# ---- Public functions ----


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of the matrices in the last two axes; the other axes broadcast.

    `a_is_sparse`, `b_is_sparse`, `grad_a` and `grad_b` are hints that never change the result.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("A factor can be transposed or adjoint, but not both.")
    if output_type is None:
        a, b = convert_together(a, b)
    else:
        output_type = as_dtype(output_type)
        a, b = convert_to_tensor(a), convert_to_tensor(b)
    flip_a, flip_b = transpose_a or adjoint_a, transpose_b or adjoint_b
    is_mixed = output_type is not None and not (a.dtype is b.dtype is output_type)
    # MatMul flips to the transpose, and BatchMatMul to the adjoint.
    if len(a.dims or ()) == len(b.dims or ()) == 2 and not is_mixed:
        a, b = _conjugate(a) if adjoint_a else a, _conjugate(b) if adjoint_b else b
        return matmul_op(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)
    a, b = _conjugate(a) if transpose_a else a, _conjugate(b) if transpose_b else b
    if is_mixed:
        return mixed_batch_matmul_op(a, b, Tout=output_type, adj_x=flip_a, adj_y=flip_b, name=name)
    return batch_matmul_op(a, b, adj_x=flip_a, adj_y=flip_b, name=name)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices `a` with vectors `b`; their leading axes broadcast."""
    a, b = convert_together(a, b)
    columns = matmul(a, ops.ExpandDims(b, -1), transpose_a=transpose_a, adjoint_a=adjoint_a)
    return ops.Squeeze(columns, squeeze_dims=[-1], name=name)
