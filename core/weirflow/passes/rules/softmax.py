"""Softmaxes that are spelled out, or taken along another axis than the last."""

from __future__ import annotations

import math

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import value_of
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.passes.rules.factors import NATIVE
from weirflow.passes.rules.layout import is_permutation
from weirflow.registry.catalog import ops

_X = capture("x")
_FEWEST_ELEMENTS = 1024  # Compiled plans keep smaller ones in registers.
_FEWEST_COLUMNS = 16  # They fill a vector.


def _is_large(x: SymbolicTensor) -> bool:
    return x.dtype in NATIVE and is_known(x.dims) and math.prod(x.dims) >= _FEWEST_ELEMENTS


def _reduces_rows(node: Operation, x: SymbolicTensor) -> bool:
    axes, last = value_of(node.inputs[1]), len(x.dims or ()) - 1
    is_last = axes is not None and axes.ravel().tolist() in ([-1], [last])
    return is_last and node.attrs["keep_dims"] and node.inputs[0] is x


@rewrite(
    match(
        "RealDiv Div",
        match("Exp", match("Sub", _X, match("Max", name="peak"), sole=True), name="powers"),
        match("Sum", name="total", sole=True),
    ),
    regroups=True,  # Softmax gives zero for what would be subnormal.
)
def recognise_softmax(
    x: SymbolicTensor, peak: Operation, powers: Operation, total: Operation
) -> Tensor | None:
    """exp(x - max(x)) / sum(exp(x - max(x))) -> softmax(x), which attention can take in."""
    fits = _is_large(x) and _reduces_rows(peak, x) and _reduces_rows(total, powers.outputs[0])
    return ops.Softmax(x) if fits else None


_TURNED = match("Transpose", _X, capture("first", constant=True))


@rewrite(
    match("Transpose", match("Softmax", _TURNED, sole=True), capture("back", constant=True)),
    phase="remapping",
)
def softmax_in_place(x: SymbolicTensor, first: np.ndarray, back: np.ndarray) -> Tensor | None:
    """A softmax along an earlier axis needs no transposes."""
    if not (_is_large(x) and is_permutation(first, x) and np.array_equal(back, first.argsort())):
        return None
    axis = int(first[-1])
    is_wide = math.prod(x.dims[axis + 1 :]) >= _FEWEST_COLUMNS  # type: ignore[index, arg-type]
    return ops._SoftmaxAlong(x, axis=axis) if is_wide else None
