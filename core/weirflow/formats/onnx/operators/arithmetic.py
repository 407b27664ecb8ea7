"""Element-wise arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

import weirflow as wf
from weirflow.formats.onnx.layout import elementwise
from weirflow.formats.onnx.static import Tensor, scalar
from weirflow.formats.onnx.table import operator
from weirflow.formats.onnx.tensors import dtype_of
from weirflow.ir.errors import UnimplementedError
from weirflow.registry.catalog import ops

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Equal Erf Exp Expm1 Floor Greater
    Less Log Log1p Mul Neg Reciprocal Relu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh
    BitwiseAnd BitwiseOr BitwiseXor"""
_RENAMED = {
    "Add": "AddV2",
    "And": "LogicalAnd",
    "BitwiseNot": "Invert",
    "GreaterOrEqual": "GreaterEqual",
    "IsNaN": "IsNan",
    "LessOrEqual": "LessEqual",
    "Not": "LogicalNot",
    "Or": "LogicalOr",
    "Round": "Rint",
    "Where": "SelectV2",
    "Xor": "NotEqual",
}


def _direct(op: str) -> Callable[..., Tensor]:
    return lambda *inputs: elementwise(getattr(ops, op), *inputs)


def _chained(op: str) -> Callable[..., Tensor]:
    return lambda *inputs: functools.reduce(_direct(op), inputs)


for _name, _op in ({name: name for name in _SAME_NAME.split()} | _RENAMED).items():
    operator(_name, lazy=True)(_direct(_op))
for _name, _op in {"Max": "Maximum", "Min": "Minimum", "Sum": "AddV2"}.items():
    operator(_name, lazy=True)(_chained(_op))


@operator("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return functools.reduce(wf.add, inputs) / len(inputs)


@operator("Div", lazy=True)
def div(a: Tensor, b: Tensor) -> Tensor:
    return elementwise(ops.TruncateDiv if a.dtype.is_integer else ops.RealDiv, a, b)


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    return ops.TruncateMod(a, b) if fmod else ops.FloorMod(a, b)


@operator("Pow", lazy=True)
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if exponent.dims == () and wf.get_static_value(exponent) == 2:
        return elementwise(wf.square, base)
    dtype = wf.float64 if base.dtype.is_integer and exponent.dtype.is_floating else base.dtype
    return elementwise(
        lambda x, y: wf.cast(wf.pow(wf.cast(x, dtype), wf.cast(y, dtype)), x.dtype), base, exponent
    )


@operator("Clip", lazy=True)
def clip(x: Tensor, low: Tensor = None, high: Tensor = None) -> Tensor:
    if low is not None:
        x = elementwise(wf.maximum, x, scalar(low))
    return x if high is None else elementwise(wf.minimum, x, scalar(high))


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return wf.math.is_inf(x) & wf.where(x > 0, bool(detect_positive), bool(detect_negative))


@operator("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    # Our shifts clamp the count, while ONNX's shift every bit out.
    bits = 8 * x.dtype.size
    fits = (count >= 0) & (count < bits)
    if direction == "LEFT":
        return wf.where(fits, ops.LeftShift(x, count), wf.zeros_like(x))
    return wf.where(fits, ops.RightShift(x, count), ops.RightShift(ops.RightShift(x, bits - 1), 1))


# `saturate` and `round_mode` concern only 8-bit floats, which are refused at load.


@operator("Cast", lazy=True)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _converted(x, dtype_of(to))


@operator("CastLike", lazy=True)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _converted(x, like.dtype)


def _converted(x: Tensor, dtype: wf.DType) -> Tensor:
    if x.dtype is dtype:
        return x
    if dtype is wf.string:
        if not x.dtype.is_integer:
            raise UnimplementedError(f"a cast from {x.dtype.name} to string is not supported.")
        return elementwise(wf.as_string, x)
    if x.dtype is wf.string:
        wide = wf.int64 if dtype.is_integer else wf.float64
        x = elementwise(lambda text: wf.strings.to_number(text, wide), x)
    return elementwise(lambda stored: wf.cast(stored, dtype), x)


@operator("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    if dtype.size != x.dtype.size:
        raise ValueError(f"{x.dtype.name} and {dtype.name} differ in width.")
    x = wf.cast(x, wf.uint8) if x.dtype.is_bool else x
    return wf.not_equal(x, 0) if dtype.is_bool else wf.bitcast(x, dtype)


@operator("StringConcat")
def string_concat(a: Tensor, b: Tensor) -> Tensor:
    shape = wf.broadcast_dynamic_shape(wf.shape(a), wf.shape(b))
    return wf.strings.join([wf.broadcast_to(a, shape), wf.broadcast_to(b, shape)])


@operator("RegexFullMatch")
def regex_full_match(x: Tensor, *, pattern: str = "") -> Tensor:
    return wf.strings.regex_full_match(x, pattern)
