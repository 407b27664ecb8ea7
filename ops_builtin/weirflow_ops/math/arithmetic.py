"""Sums, products, quotients and extremes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import (
    INEXACT,
    NUMBERS,
    REALS,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    elementwise,
    ops,
    scalar,
)
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import POSITIVE, Name, binary, unary

_MOST_ADDENDS = 512  # Of one AddN kernel; more are added in groups.


@binary("AddV2", (*NUMBERS, extend.string))
def add_op(x: Scalar, y: Scalar) -> Scalar:
    """x + y. Strings are joined."""
    return x + y


@binary("Add", (*NUMBERS, extend.string))
def old_add_op(x: Scalar, y: Scalar) -> Scalar:
    """AddV2, as older graphs call it."""
    return x + y


for _op in (add_op, old_add_op):
    _op.kernel(lambda x, y: np.asarray(x + y, x.dtype))
    _op.partials(lambda d, x, y, z: d, lambda d, x, y, z: d)


@binary("Sub", NUMBERS)
def sub_op(x: Scalar, y: Scalar) -> Scalar:
    """x - y."""
    return x - y


sub_op.kernel(lambda x, y: x - y)
sub_op.partials(lambda d, x, y, z: d, lambda d, x, y, z: -d)


@binary("Mul", NUMBERS, commutative=True)
def mul_op(x: Scalar, y: Scalar) -> Scalar:
    """x * y."""
    return x * y


mul_op.kernel(lambda x, y: x * y)
mul_op.partials(lambda d, x, y, z: d * y, lambda d, x, y, z: d * x)


@binary("RealDiv", INEXACT, POSITIVE)
def real_div_op(x: Scalar, y: Scalar) -> Scalar:
    """x / y."""
    return x / y


real_div_op.kernel(lambda x, y: x / y)
real_div_op.partials(lambda d, x, y, z: d / y, lambda d, x, y, z: d * (-z / y))


@unary("Neg", NUMBERS)
def neg_op(x: Scalar) -> Scalar:
    """-x."""
    return -x


neg_op.kernel(lambda x: -x)
neg_op.partials(lambda d, x, y: -d)


@unary("Square", NUMBERS)
def square_op(x: Scalar) -> Scalar:
    """x * x."""
    return x * x


square_op.kernel(lambda x: x * x)
square_op.partials(lambda d, x, y: d * (x + x))


@unary("Abs", REALS)
def abs_op(x: Scalar) -> Scalar:
    """|x|. The most negative integer stays as it is."""
    return abs(x)


abs_op.reference(lambda x: np.abs(x))


@binary("Maximum", REALS)
def maximum_op(x: Scalar, y: Scalar) -> Scalar:
    """The greater; NaN if either is. In a tie, x gets the gradient."""
    return scalar.maximum(x, y)


@binary("Minimum", REALS)
def minimum_op(x: Scalar, y: Scalar) -> Scalar:
    """The lesser; NaN if either is. In a tie, x gets the gradient."""
    return scalar.minimum(x, y)


maximum_op.reference(lambda x, y: np.maximum(x, y))
minimum_op.reference(lambda x, y: np.minimum(x, y))


@elementwise(
    "AddN(inputs: N * T) -> sum: T",
    types={"T": (*NUMBERS, extend.variant)},
    traits=Traits(total=True),
    broadcasts=False,
)
def add_n_op(inputs: list[Scalar]) -> Scalar:
    """The sum of tensors of one shape, from left to right."""
    return functools.reduce(operator.add, inputs)


add_n_op.kernel(types={"T": NUMBERS})(lambda inputs: functools.reduce(operator.add, inputs))


@add_n_op.composite
def _(node: Node) -> Tensor:
    is_list = node.attrs["T"] is extend.variant
    return functools.reduce(ops.TensorListAdd if is_list else add_op, node.inputs)


@add_n_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor]:
    return [dy] * len(node.inputs)


@add_n_op.tangent
def _(node: Node, *tangents: Tensor | None) -> Tensor:
    return add_n([t for t in tangents if t is not None])


@add_n_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    if draw.dtype is not extend.variant:
        yield from (Sample([draw(2, 3) for _ in range(count)]) for count in (1, 2, 5))
        yield Sample([draw(0), draw(0)])
        yield Sample([draw(2, 3), draw(3)], fails=True)


def add(x: Any, y: Any, name: Name = None) -> Tensor:
    """x + y. Strings are joined."""
    return add_op(x, y, name=name or "Add")


def subtract(x: Any, y: Any, name: Name = None) -> Tensor:
    """x - y."""
    return sub_op(x, y, name=name)


def multiply(x: Any, y: Any, name: Name = None) -> Tensor:
    """x * y."""
    return mul_op(x, y, name=name)


def realdiv(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y, for floats and complex numbers."""
    return real_div_op(x, y, name=name)


def for_true_division(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """The operands as tensors, with a pair of integers made floats."""
    x, y = extend.convert_together(x, y)
    if not x.dtype.is_integer or x.dtype is not y.dtype:
        return x, y
    dtype = extend.float32 if x.dtype.size <= 2 else extend.float64
    return ops.Cast(x, DstT=dtype), ops.Cast(y, DstT=dtype)


def divide(x: Any, y: Any, name: Name = None) -> Tensor:
    """x / y. Integers of up to 16 bits give float32, and wider ones float64."""
    return real_div_op(*for_true_division(x, y), name=name)


def negative(x: Any, name: Name = None) -> Tensor:
    """-x."""
    return neg_op(x, name=name)


def square(x: Any, name: Name = None) -> Tensor:
    """x * x."""
    return square_op(x, name=name)


def absolute(x: Any, name: Name = None) -> Tensor:
    """|x|; real for a complex x."""
    x = extend.convert_to_tensor(x)
    if x.dtype.is_complex:
        return ops.ComplexAbs(x, Tout=x.dtype.real_dtype, name=name)
    return abs_op(x, name=name)


def maximum(x: Any, y: Any, name: Name = None) -> Tensor:
    """The greater of x and y; NaN if either is."""
    return maximum_op(x, y, name=name)


def minimum(x: Any, y: Any, name: Name = None) -> Tensor:
    """The lesser of x and y; NaN if either is."""
    return minimum_op(x, y, name=name)


def add_n(inputs: Sequence[Any], name: Name = None) -> Tensor:
    """The sum of a list of tensors of one shape and dtype."""
    if extend.is_tensor(inputs) or not (terms := list(inputs)):
        raise ValueError("add_n needs a list of at least one tensor.")
    while len(terms) > _MOST_ADDENDS:
        terms[:_MOST_ADDENDS] = [add_n_op(terms[:_MOST_ADDENDS])]
    return add_n_op(terms, name=name)


def accumulate_n(
    inputs: Sequence[Any], shape: Any = None, tensor_dtype: Any = None, name: Name = None
) -> Tensor:
    """`add_n`, checked against a shape and a dtype."""
    total = add_n(inputs, name)
    extend.merge_dims(total.dims, extend.as_dims(shape))
    if tensor_dtype is not None and total.dtype != tensor_dtype:
        raise TypeError(f"The inputs are {total.dtype.name}, but tensor_dtype is {tensor_dtype}.")
    return total


def scalar_mul(scalar: Any, x: Any, name: Name = None) -> Any:
    """A scalar times a tensor or `IndexedSlices`."""
    is_sparse = isinstance(x, extend.IndexedSlices)
    factor, values = extend.convert_together(scalar, x.values if is_sparse else x)
    extend.dims_of_rank(factor.dims, 0, "The scalar")
    product = mul_op(factor, values, name=name)
    return extend.IndexedSlices(product, x.indices, x.dense_shape) if is_sparse else product


def polyval(coeffs: Sequence[Any], x: Any, name: Name = None) -> Tensor:
    """The polynomial with these coefficients, highest power first, at x."""
    if not isinstance(coeffs, list):
        raise ValueError(f"coeffs must be a list, not {type(coeffs).__name__}.")
    x = extend.convert_to_tensor(x)
    if not coeffs:
        return ops.ZerosLike(x, name=name)
    terms = [extend.convert_to_tensor(c, dtype_hint=x.dtype) for c in coeffs]
    return ops.Identity(functools.reduce(lambda total, c: c + total * x, terms), name=name)
