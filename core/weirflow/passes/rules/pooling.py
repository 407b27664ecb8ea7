"""The gradient of a max pool that follows a Relu."""

from __future__ import annotations

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.passes.rules.factors import settings_of
from weirflow.registry.catalog import ops

_X = capture("x")
_POOLED = match("MaxPool", _X, name="pool")
_SPREAD = match("MaxPoolGrad", _X, _POOLED, capture("dy"), name="spread", sole=True)


@rewrite(match("ReluGrad", _SPREAD, _X), phase="layout")
def mask_before_spreading(
    pool: Operation, spread: Operation, x: SymbolicTensor, dy: SymbolicTensor
) -> Tensor | None:
    """Only maxima get a gradient, so the smaller, pooled tensor can say which ones Relu passes."""
    (y,), settings = pool.outputs, settings_of(spread)
    if settings != settings_of(pool) or not is_known(y.dims) or dy.dims != y.dims:
        return None
    return ops.MaxPoolGrad(x, y, ops.ReluGrad(dy, y), **settings)
