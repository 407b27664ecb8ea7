"""Arithmetic and logic. Unless a rule `regroups`, it keeps NaN, infinities and signs of zero."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from weirflow.ir.dtypes import DType, float32, float64
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import broadcast_dims, element_count, is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import broadcasts_into, uniform_value
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.registry.catalog import ops

ADD = "Add AddV2"
_X, _Y, _Z = capture("x"), capture("y"), capture("z")
_C = capture("c", constant=True)
_OPPOSITES = {"Equal": "NotEqual", "Less": "GreaterEqual", "Greater": "LessEqual"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


def _number(c: np.ndarray, x: SymbolicTensor) -> float | None:
    """The one real number in `c`, if `c` leaves the shape of `x` as it is."""
    is_real = x.dtype.is_floating or x.dtype.is_integer or x.dtype.is_bool
    value = uniform_value(c) if is_real and broadcasts_into(c.shape, x.dims) else None
    return None if value is None else float(value)


@rewrite(match("Mul RealDiv Div Pow LogicalAnd", _X, _C))
def drop_one(x: SymbolicTensor, c: np.ndarray) -> Tensor | None:
    """x * 1 -> x."""
    return x if _number(c, x) == 1 else None


@rewrite(match(f"{ADD} Sub LogicalOr", _X, _C))
def drop_zero(node: Operation, x: SymbolicTensor, c: np.ndarray) -> Tensor | None:
    """x + 0 -> x. Of floats, only x + -0.0 and x - 0.0 leave -0.0 as it is."""
    if (zero := _number(c, x)) != 0:
        return None
    return x if not x.dtype.is_floating or np.signbit(zero) != (node.type == "Sub") else None


@rewrite(
    match("Neg", match("Neg", _X)),
    match("LogicalNot", match("LogicalNot", _X)),
    match("Invert", match("Invert", _X)),
    match("Conj", match("Conj", _X)),
)
def cancel_involution(x: SymbolicTensor) -> Tensor:
    """-(-x) -> x. Exact for every dtype, the most negative integer included."""
    return x


@rewrite(match("LogicalNot", match(" ".join(_OPPOSITES), _X, _Y, name="test", sole=True)))
def negate_comparison(test: Operation, x: SymbolicTensor, y: SymbolicTensor) -> Tensor | None:
    """not (x < y) -> x >= y, unless there may be a NaN, with which both are false."""
    is_order = test.type not in ("Equal", "NotEqual")
    if (is_order and not x.dtype.is_integer) or not test.attrs.get("incompatible_shape_error", 1):
        return None
    return getattr(ops, _OPPOSITES[test.type])(x, y)


@rewrite(match("SelectV2", _C, _X, _Y))
def select_known(c: np.ndarray, x: SymbolicTensor, y: SymbolicTensor) -> Tensor | None:
    """where(True, x, y) -> x."""
    if (choice := uniform_value(c)) is None:
        return None
    taken, other = (x, y) if choice else (y, x)
    fits = broadcasts_into(c.shape, taken.dims) and broadcasts_into(other.dims, taken.dims)
    return taken if fits else None


@rewrite(match("SelectV2", capture("condition"), _X, _X))
def select_same(condition: SymbolicTensor, x: SymbolicTensor) -> Tensor | None:
    """where(condition, x, x) -> x."""
    return x if broadcasts_into(condition.dims, x.dims) else None


@rewrite(match("Cast", _X))
def drop_cast(node: Operation, x: SymbolicTensor) -> Tensor | None:
    """A cast to the dtype that a tensor has."""
    return x if node.outputs[0].dtype is x.dtype else None


def _holds_all(wide: DType, narrow: DType) -> bool:
    if wide.is_integer and narrow.is_integer:
        return wide.min <= narrow.min and narrow.max <= wide.max
    return wide.is_floating and narrow.is_floating and wide.size > narrow.size


@rewrite(match("Cast", match("Cast", _X, name="first")))
def cancel_casts(node: Operation, first: Operation, x: SymbolicTensor) -> Tensor | None:
    """There and back again, through a dtype that loses nothing."""
    is_round_trip = node.outputs[0].dtype is x.dtype
    return x if is_round_trip and _holds_all(first.outputs[0].dtype, x.dtype) else None


@rewrite(match("RealDiv", _X, _C))
def divide_by_power_of_two(x: SymbolicTensor, c: np.ndarray) -> Tensor | None:
    """x / 8 -> x * 0.125, which is the same number."""
    if x.dtype not in (float32, float64) or (divisor := _number(c, x)) is None:
        return None
    fraction, exponent = np.frexp(divisor)
    return x * (1 / divisor) if abs(fraction) == 0.5 and abs(exponent) < 100 else None


def _root(x: Tensor) -> Tensor:
    """x ** 0.5, which unlike a square root is positive at -0.0 and at -inf."""
    return ops.Sqrt(ops.SelectV2(ops.Equal(x, -np.inf), -x, x + 0.0))


# No step overflows or underflows unless the result does.
_POWERS: dict[float | None, Callable[[Tensor], Tensor]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: ops.Square(x * x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / x / x,
    -3: lambda x: 1 / x / x / x,
    0.5: _root,
    1.5: lambda x: _root(x) * abs(x),
    -0.5: lambda x: 1 / _root(x),
    -1.5: lambda x: 1 / _root(x) / abs(x),
    -2.5: lambda x: 1 / _root(x) / x / x,
}


@rewrite(match("Pow", _X, _C))
def expand_small_power(x: SymbolicTensor, c: np.ndarray) -> Tensor | None:
    """x ** 2 -> x * x, and other small whole and half powers by products and square roots."""
    expand = _POWERS.get(_number(c, x)) if x.dtype in (float32, float64) else None
    return expand(x) if expand else None


@rewrite(match("RealDiv", _X, _C), regroups=True)
def divide_by_constant(x: SymbolicTensor, c: np.ndarray) -> Tensor | None:
    """x / c -> x * (1 / c)."""
    return x * ops.Reciprocal(c) if x.dtype.is_floating else None


def _are_numbers(*tensors: SymbolicTensor) -> bool:
    """Whether they are numbers of known shapes, so that no order of operands can fail."""
    return all(x.dtype.is_numeric and is_known(x.dims) for x in tensors)


def _count(x: SymbolicTensor, y: SymbolicTensor) -> int:
    return element_count(broadcast_dims(x.dims, y.dims)) or 0


@rewrite(
    match(f"{ADD} Sub", match("Mul", _X, _Y, sole=True), match("Mul", _X, _Z, sole=True)),
    regroups=True,
)
def hoist_common_factor(
    node: Operation, x: SymbolicTensor, y: SymbolicTensor, z: SymbolicTensor
) -> Tensor | None:
    """x * y + x * z -> x * (y + z)."""
    return x * node.definition(y, z) if _are_numbers(x, y, z) else None


@rewrite(
    match(ADD, match(ADD, _X, _Y, sole=True), _Z),
    match("Mul", match("Mul", _X, _Y, sole=True), _Z),
    regroups=True,
)
def combine_small_operands(
    node: Operation, x: SymbolicTensor, y: SymbolicTensor, z: SymbolicTensor
) -> Tensor | None:
    """(x + y) + z -> x + (y + z), where that is a smaller sum, or one of constants."""
    if not _are_numbers(x, y, z) or x.op.type == "Const":
        return None
    is_better = _count(y, z) < _count(x, y) or y.op.type == z.op.type == "Const"
    return node.definition(x, node.definition(y, z)) if is_better else None


@rewrite(match(ADD, match(f"{ADD} AddN", name="inner", sole=True), _X), regroups=True)
def flatten_sum(inner: Operation, x: SymbolicTensor) -> Tensor | None:
    """(a + b) + x -> AddN(a, b, x). Its terms are all in memory at once, so they are few."""
    terms = [*inner.inputs, x]
    if len(terms) > 8 or not _are_numbers(*terms) or any(y.dims != x.dims for y in terms):
        return None
    return ops.AddN(terms) if x.dims else None


@rewrite(match("AddN", _X))
def drop_sum_of_one(node: Operation, x: SymbolicTensor) -> Tensor | None:
    """AddN(x) -> x."""
    return x if len(node.inputs) == 1 else None
