"""Matrix products: large ones by cuBLAS, and the others by kernels that a CUDA graph can replay."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weirflow.extend import DType, Op, cuda, float32, scalar
from weirflow_ops.array.gpu.words import divisors
from weirflow_ops.dense.gpu import sums
from weirflow_ops.dense.gpu.sums import Array
from weirflow_ops.dense.products import batch_matmul_op, equal_batch_matmul_op, matmul_op

Shape = tuple[int, ...]

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
# Numbers of multiplications: from which tiles pay, and above which cuBLAS does.
_LEAST_TILED, MOST_TILED, _MOST_UNTILED = 1 << 18, 1 << 28, 1 << 25
# A dtype's cudaDataType, and the cublasComputeType_t of full precision, which rules out TF32.
_CUBLAS_TYPES = {
    "float16": (2, 68),
    "bfloat16": (14, 68),
    "float32": (0, 68),
    "float64": (1, 70),
    "complex64": (4, 68),
    "complex128": (5, 70),
}
_WIDE_PARTIAL_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION.
AS_IT_IS, TRANSPOSED, ADJOINT = range(3)  # Of cublasOperation_t.


class Factor(NamedTuple):
    """Row-major matrices, with rows `pitch` apart, and a step for each axis of the batch."""

    pitch: int
    steps: Shape
    flip: int = AS_IT_IS


class Product(NamedTuple):
    """A batch of products. Their results' rows are `pitch` apart, and the results `step`."""

    batch: Shape
    rows: int
    columns: int
    depth: int
    left: Factor
    right: Factor
    pitch: int
    step: int

    @property
    def work(self) -> int:
        return math.prod(self.batch) * self.rows * self.columns * self.depth

    @property
    def is_tiled(self) -> bool:
        is_broad = min(self.rows, self.columns) >= 8 and self.rows * self.columns >= 256
        return is_broad and self.work >= _LEAST_TILED

    @property
    def fits_cublas(self) -> bool:
        sizes = *self.batch, self.rows, self.depth, self.left.pitch, self.right.pitch, self.pitch
        return max(*sizes, self.columns) < 2**31


@functools.lru_cache(1024)
def wants_cublas(p: Product) -> bool:
    """Whether it is the faster for floats. One call of it covers only the batch's last axis."""
    if min(p.rows, p.columns) == 1 or p.rows * p.columns < 256 or not p.fits_cublas:
        return False
    calls = math.prod(p.batch[:-1])
    return p.work > (MOST_TILED if p.is_tiled else _MOST_UNTILED) * max(calls // 4, 1)


def by_cublas(p: Product, out: Array, a: Array, b: Array, adds: bool = False) -> None:
    """cuBLAS reads columns where we have rows, so it is asked for the transposed product.

    `cupy.matmul` would copy transposed batches, and follow CUPY_TF32.
    """
    import cupy

    handle, (kind, precision) = cupy.cuda.get_cublas_handle(), _CUBLAS_TYPES[out.dtype.name]
    scales, size = np.array([1, adds], out.dtype if out.itemsize > 2 else np.float32), out.itemsize
    alpha, beta = scales.ctypes.data, scales.ctypes.data + scales.itemsize
    flips = (
        min(x.flip, ADJOINT if out.dtype.kind == "c" else TRANSPOSED) for x in (p.right, p.left)
    )
    shape = *flips, p.columns, p.rows, p.depth
    for number, index in enumerate(itertools.product(*map(range, p.batch[:-1]))):
        left, right = (
            (x.data.ptr + size * sum(map(operator.mul, index, steps)), kind, pitch, steps[-1])
            for x, (pitch, steps, _) in ((a, p.left), (b, p.right))
        )
        result = out.data.ptr + size * number * p.batch[-1] * p.step, kind, p.pitch, p.step
        cupy.cuda.cublas.gemmStridedBatchedEx(
            handle, *shape, alpha, *right, *left, beta, *result, p.batch[-1], precision, -1
        )


@functools.lru_cache(1024)
def _launch_of(p: Product) -> tuple[sums.Spread, str, Shape]:
    fields = (*divisors(p.rows, p.columns, *p.batch), p.pitch, p.step)
    are_deep = p.left.flip == AS_IT_IS, p.right.flip != AS_IT_IS
    for (pitch, steps, flip), is_deep in zip((p.left, p.right), are_deep, strict=True):
        fields += (*((pitch, 1) if is_deep else (1, pitch)), flip == ADJOINT, *steps)
    count = math.prod(p.batch)
    if p.is_tiled:
        return (
            sums.tiled(count, p.rows, p.columns, p.depth, p.pitch, p.step),
            "by_tiles<{}>",
            fields,
        )
    is_deep = are_deep[0] or p.rows == 1 if p.columns < 8 else are_deep[1]
    return sums.shared(count * p.rows * p.columns, p.depth, is_deep), "by_sums<{}>", fields


def multiply(p: Product, out: Array, a: Array, b: Array, may_call_cublas: bool = True) -> Array:
    """Fill `out`, which has no other elements than the products'."""
    if may_call_cublas and out.dtype.kind in "fc" and wants_cublas(p):
        by_cublas(p, out, a, b)
    else:
        spread, name, fields = _launch_of(p)
        spread.run(_KERNELS, name, out, a, b, fields)
    return out


def broadcast_steps(a: Shape, b: Shape) -> tuple[Shape, Shape, Shape]:
    """The batch of two stacks of matrices in the fewest axes, and each one's steps along them."""
    axes: list[tuple[int, int, int]] = []
    step_a, step_b = math.prod(a[-2:]), math.prod(b[-2:])
    for size_a, size_b in itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1):
        size, steps = max(size_a, size_b), (step_a * (size_a > 1), step_b * (size_b > 1))
        if axes and steps == (axes[0][0] * axes[0][1], axes[0][0] * axes[0][2]):
            axes[0] = (axes[0][0] * size, *axes[0][1:])
        elif size > 1:
            axes.insert(0, (size, *steps))
        step_a, step_b = step_a * size_a, step_b * size_b
    batch, steps_a, steps_b = zip(*axes or [(1, 0, 0)], strict=True)
    return batch, steps_a, steps_b


@functools.lru_cache(1024)
def product_of(a: Shape, b: Shape, flip_a: int = AS_IT_IS, flip_b: int = AS_IT_IS) -> Product:
    """The product of arrays with these shapes."""
    batch, steps_a, steps_b = broadcast_steps(a, b)
    rows, depth = a[-2:][:: -1 if flip_a else 1]
    columns = b[-2 if flip_b else -1]
    if steps_b == (0,) and not flip_a:  # A layer's weights: one tall product.
        batch, rows = (1,), batch[0] * rows
    left, right = Factor(a[-1], steps_a, flip_a), Factor(b[-1], steps_b, flip_b)
    return Product(batch, rows, columns, depth, left, right, columns, rows * columns)


@functools.cache
def _cast_to(dtype: DType) -> Any:
    return lambda x: scalar.cast(x, dtype)


def _multiply_halves(p: Product, a: Array, b: Array, dtype: DType) -> Array:
    """The sums are in float32, and are rounded once, on the tensor cores too."""
    import cupy

    if not wants_cublas(p) or int(cupy.cuda.Device().compute_capability) < 80:
        a, b = (cuda.elementwise(_cast_to(float32), x) for x in (a, b))
        wide = multiply(p, cuda.empty(cuda.output().shape, float32), a, b)
        return cuda.elementwise(_cast_to(dtype), wide)
    handle, out = cupy.cuda.get_cublas_handle(), cuda.output()
    mode = cupy.cuda.cublas.getMathMode(handle)
    cupy.cuda.cublas.setMathMode(handle, mode | _WIDE_PARTIAL_SUMS)
    try:
        by_cublas(p, out, a, b)
    finally:
        cupy.cuda.cublas.setMathMode(handle, mode)
    return out


def _add_kernel(definition: Op, flag_a: str, flag_b: str, flip: int) -> None:
    def is_our_own(a: Shape, b: Shape, T: DType, **attrs: Any) -> bool:
        p = product_of(tuple(a), tuple(b), flip * attrs[flag_a], flip * attrs[flag_b])
        return T.is_integer or not wants_cublas(p)

    @definition.kernel(device="GPU", capturable=is_our_own)
    def _(a: Array, b: Array, T: DType, **attrs: Any) -> Array:
        p = product_of(a.shape, b.shape, flip * attrs[flag_a], flip * attrs[flag_b])
        if a.itemsize == 2 and T.is_floating:
            return _multiply_halves(p, a, b, T)
        return multiply(p, cuda.output(), a, b)


_add_kernel(matmul_op, "transpose_a", "transpose_b", TRANSPOSED)
_add_kernel(batch_matmul_op, "adj_x", "adj_y", ADJOINT)
_add_kernel(equal_batch_matmul_op, "adj_x", "adj_y", ADJOINT)
