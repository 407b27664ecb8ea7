"""Linear systems, determinants, and the LU and Cholesky factors."""

from __future__ import annotations

import functools
import operator
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.products import ADJOINT, AS_IT_IS, TRANSPOSED, broadcast_steps
from weirflow_ops.dense.gpu.sums import Array, power_above
from weirflow_ops.linalg.determinants import determinant_op, log_determinant_op
from weirflow_ops.linalg.factors import lu_op
from weirflow_ops.linalg.gpu import libraries, teams
from weirflow_ops.linalg.gpu.teams import count_of, suits_teams
from weirflow_ops.linalg.matrices import NOT_INVERTIBLE
from weirflow_ops.linalg.solvers import cholesky_op, inverse_op, solve_op, triangular_solve_op

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_OPTIONS: Any = {"device": "GPU", "widen": True, "capturable": suits_teams}
_INT32 = np.dtype(np.int32)
_broadcast_steps = functools.lru_cache(1024)(broadcast_steps)


def _stack(x: Array) -> Array:
    return x.reshape(-1, *x.shape[-2:])


def _columns_of(x: Array, adjoint: bool = False) -> Array:
    """A column-major copy of the matrices, or of their adjoints."""
    n = x.shape[-1]
    columns = cuda.empty((count_of(x.shape), n, n), x.dtype)
    _KERNELS.launch("to_columns", x.size, columns, x.size, x, n, adjoint)
    return columns


def _factorised(x: Array, adjoint: bool = False) -> tuple[Array, Array]:
    """The LU factors, and the swaps of rows that they needed."""
    count, n = count_of(x.shape), x.shape[-1]
    swaps = cuda.empty((count, n), _INT32)
    if suits_teams(x.shape):
        lu = cuda.empty((count, n, n), x.dtype)
        teams.launch(_KERNELS, "eliminate", n, count, lu, swaps, x, n, adjoint)
        return lu, swaps
    lu = _columns_of(x, adjoint)
    for index in range(count):
        libraries.eliminate_in_place(lu[index], swaps[index])
    return lu, swaps


def _solve_in_panels(name: str, out: Array, *args: Any) -> None:
    n, width = out.shape[-2:]
    widest = {1: 1, 32: 16, 256: min(teams.ROOM_BYTES // (power_above(n) * out.itemsize), 32)}
    panel = min(power_above(width), widest[teams.team_size(n)])
    count = count_of(out.shape) * -(-width // panel)
    teams.launch(_KERNELS, name, n, count, out, n, width, panel.bit_length() - 1, *args)


def _solved(matrix: Array, rhs: Array | None, adjoint: bool) -> Array:
    """Without a right-hand side, the inverse."""
    out, (lu, swaps), inverts = cuda.output(), _factorised(matrix, adjoint), rhs is None
    args = lu, swaps, matrix if inverts else rhs, inverts, cuda.fault(NOT_INVERTIBLE)
    if suits_teams(matrix.shape):
        _solve_in_panels("solve_factored", out, *args)
        return out
    _KERNELS.launch("order_rows", 32 * swaps.size, out, swaps.size, *out.shape[-2:], *args)
    for index in range(len(lu)):
        for is_lower in True, False:
            x = _stack(out)[index]
            libraries.substitute_in_place(lu[index], x, TRANSPOSED, is_lower, is_unit=is_lower)
    return out


@inverse_op.kernel(**_OPTIONS)
def _(x: Array, adjoint: bool) -> Array:
    return _solved(x, None, adjoint)


@solve_op.kernel(**_OPTIONS)
def _(matrix: Array, rhs: Array, adjoint: bool) -> Array:
    return _solved(matrix, rhs, adjoint)


@triangular_solve_op.kernel(**_OPTIONS)
def _(matrix: Array, rhs: Array, lower: bool, adjoint: bool) -> Array:
    out, (batch, *steps) = cuda.output(), _broadcast_steps(matrix.shape, rhs.shape)
    if suits_teams(matrix.shape, rhs.shape):
        _solve_in_panels("solve_triangle", out, matrix, rhs, batch, *steps, lower, adjoint)
        return out
    flip = AS_IT_IS if not adjoint else ADJOINT if out.dtype.kind == "c" else TRANSPOSED
    for number, index in enumerate(np.ndindex(batch)):
        a, b = (
            x[sum(map(operator.mul, index, each)) // (x.size // len(x))]
            for x, each in zip((_stack(matrix), _stack(rhs)), steps, strict=True)
        )
        solution = _stack(out)[number]
        solution.data.copy_from_device_async(b.data, b.nbytes)
        # Read as columns, the matrix is its transpose, with the other triangle.
        libraries.substitute_in_place(a, solution, flip, is_lower=not lower, is_unit=False)
    return out


@lu_op.kernel(**_OPTIONS)
def _(x: Array) -> tuple[Array, Array]:
    out, order, singular = cuda.output(0), cuda.output(1), cuda.fault(NOT_INVERTIBLE)
    _KERNELS.launch("unpack", x.size, out, order, x.size, *_factorised(x), x.shape[-1], singular)
    return out, order


def _determinants(x: Array, *outputs: Array) -> tuple[Array, ...]:
    name = f"determinants<{'Complex<double>' if x.dtype.kind == 'c' else 'double'}>"
    count, results = outputs[0].size, (outputs[0], outputs[-1], len(outputs) > 1)
    _KERNELS.launch(name, count, *results, count, *_factorised(x), x.shape[-1])
    return outputs


@determinant_op.kernel(**_OPTIONS)
def _(x: Array) -> Array:
    return _determinants(x, cuda.output())[0]


@log_determinant_op.kernel(**_OPTIONS)
def _(x: Array) -> tuple[Array, ...]:
    return _determinants(x, cuda.output(0), cuda.output(1))


@cholesky_op.kernel(**_OPTIONS)
def _(x: Array) -> Array:
    out, count, n = cuda.output(), count_of(x.shape), x.shape[-1]
    if suits_teams(x.shape):
        teams.launch(_KERNELS, "cholesky", n, count, out, teams.spare_for(x), x, n)
        return out
    columns, failures = _columns_of(x), cuda.empty((count,), _INT32)
    for index in range(count):
        libraries.cholesky_in_place(columns[index], failures[index : index + 1])
    _KERNELS.launch("finish_cholesky", out.size, out, out.size, columns, failures, n)
    return out
