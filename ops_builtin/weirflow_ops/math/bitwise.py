"""Operations on the bits of integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import INTEGERS, Tensor, scalar
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import Name, binary, unary


@binary("BitwiseAnd", INTEGERS, commutative=True)
def and_op(x: Scalar, y: Scalar) -> Scalar:
    """x & y."""
    return x & y


@binary("BitwiseOr", INTEGERS, commutative=True)
def or_op(x: Scalar, y: Scalar) -> Scalar:
    """x | y."""
    return x | y


@binary("BitwiseXor", INTEGERS, commutative=True)
def xor_op(x: Scalar, y: Scalar) -> Scalar:
    """x ^ y."""
    return x ^ y


@unary("Invert", INTEGERS)
def invert_op(x: Scalar) -> Scalar:
    """~x."""
    return ~x


def _within_width(count: Scalar) -> Scalar:
    return scalar.minimum(scalar.maximum(count, 0), 8 * count.dtype.size - 1)


@binary("LeftShift", INTEGERS)
def left_shift_op(x: Scalar, y: Scalar) -> Scalar:
    """x << y, with y kept between 0 and the last bit."""
    return x << _within_width(y)


@binary("RightShift", INTEGERS)
def right_shift_op(x: Scalar, y: Scalar) -> Scalar:
    """x >> y, with y kept between 0 and the last bit. A signed x keeps its sign."""
    return x >> _within_width(y)


@unary("PopulationCount", INTEGERS, gives="uint8")
def population_count_op(x: Scalar) -> Scalar:
    """How many bits are set."""
    word = scalar.cast(x, extend.uint64) & (2 ** (8 * x.dtype.size) - 1)
    pairs = word - ((word >> 1) & 0x5555555555555555)
    nibbles = (pairs & 0x3333333333333333) + ((pairs >> 2) & 0x3333333333333333)
    octets = (nibbles + (nibbles >> 4)) & 0x0F0F0F0F0F0F0F0F
    return scalar.cast((octets * 0x0101010101010101) >> 56, extend.uint8)


population_count_op.reference(lambda x: np.bitwise_count(x.astype(f"u{x.itemsize}")))


def bitwise_and(x: Any, y: Any, name: Name = None) -> Tensor:
    """x & y."""
    return and_op(x, y, name=name)


def bitwise_or(x: Any, y: Any, name: Name = None) -> Tensor:
    """x | y."""
    return or_op(x, y, name=name)


def bitwise_xor(x: Any, y: Any, name: Name = None) -> Tensor:
    """x ^ y."""
    return xor_op(x, y, name=name)


def invert(x: Any, name: Name = None) -> Tensor:
    """~x."""
    return invert_op(x, name=name)


def left_shift(x: Any, y: Any, name: Name = None) -> Tensor:
    """x << y, with y kept between 0 and the last bit."""
    return left_shift_op(x, y, name=name)


def right_shift(x: Any, y: Any, name: Name = None) -> Tensor:
    """x >> y, with y kept between 0 and the last bit."""
    return right_shift_op(x, y, name=name)
