"""Casts, and tensors that take only their shape from another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import (
    DATA,
    PLAIN,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    Traits,
    elementwise,
    errors,
    ops,
    scalar,
)
from weirflow.extend.scalar import Scalar
from weirflow_ops.math._define import TOTAL, Name


@elementwise(
    "Cast(x: SrcT, *, DstT: type, Truncate: bool = False) -> y: DstT",
    types={"SrcT": PLAIN, "DstT": PLAIN},
    traits=TOTAL,
)
def cast_op(x: Scalar, *, DstT: DType, Truncate: bool) -> Scalar:
    """Converts. Integers wrap. Floats become integers by truncating and saturating; NaN gives 0."""
    if Truncate and x.dtype.is_floating and DstT.is_floating and DstT.size < x.dtype.size:
        raise errors.UnimplementedError("Cast rounds floats to nearest: set Truncate to False.")
    return scalar.cast(x, DstT)


@cast_op.kernel(when=lambda attrs: attrs["SrcT"].is_complex or attrs["DstT"].is_complex)
def _(x: np.ndarray, *, DstT: DType) -> np.ndarray:
    if DstT.is_bool:
        return x != 0
    if DstT.is_integer:  # NumPy does not saturate.
        return np.asarray(cast_op(x.real, DstT=DstT))
    return (x if DstT.is_complex else x.real).astype(DstT.as_numpy_dtype)


def _is_inexact(x: Tensor) -> bool:
    return x.dtype.is_floating or x.dtype.is_complex


@cast_op.gradient
def _(node: Node, dy: Tensor) -> Tensor | None:
    (x,), (y,) = node.inputs, node.outputs
    return cast(dy, x.dtype) if _is_inexact(x) and _is_inexact(y) else None


@cast_op.tangent
def _(node: Node, tangent: Tensor) -> Tensor | None:
    return cast(tangent, node.attrs["DstT"]) if _is_inexact(node.outputs[0]) else None


@cast_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for dtype in PLAIN:
        yield Sample(draw(2, 3, low=0), DstT=dtype, gradient=dtype is extend.float64)
    yield Sample(draw(0), DstT=extend.float64)
    yield Sample(draw(2), DstT=extend.string, fails=True)


_BLIND = Traits(total=True, shape_only=("x",))


@elementwise("ZerosLike(x: T) -> y: T", types={"T": (*DATA, extend.variant)}, traits=_BLIND)
def zeros_like_op(x: Scalar) -> float:
    """Zeros (or empty strings) with the shape and dtype of x."""
    return 0


@elementwise("OnesLike(x: T) -> y: T", types={"T": PLAIN}, traits=_BLIND)
def ones_like_op(x: Scalar) -> float:
    """Ones with the shape and dtype of x."""
    return 1


@zeros_like_op.kernel(types={"T": DATA})
def _(x: np.ndarray, *, T: DType) -> np.ndarray:
    return np.full(x.shape, b"" if T is extend.string else 0, x.dtype)


@zeros_like_op.composite
def _(node: Node) -> Tensor:
    (x,) = node.inputs
    return ops.TensorListZeros() if x.dtype is extend.variant else _filled(x, 0, x.dtype)


zeros_like_op.no_gradient()
ones_like_op.kernel(lambda x: np.ones_like(x))
ones_like_op.no_gradient()


def cast(x: Any, dtype: Any, name: Name = None) -> Any:
    """Convert to another dtype.

    Integers wrap. A float becomes an integer by truncating and saturating, and NaN becomes 0. A
    complex number loses its imaginary part.
    """
    dtype = extend.as_dtype(dtype)
    if not isinstance(x, Tensor):
        if isinstance(x, extend.IndexedSlices):
            return extend.IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
        # A Python float keeps all its digits where the target can hold them.
        is_double = dtype.real_dtype is extend.float64 and type(x) is float
        x = extend.convert_to_tensor(x, extend.float64 if is_double else None)
    return x if x.dtype is dtype else cast_op(x, DstT=dtype, name=name)


def saturate_cast(value: Any, dtype: Any, name: Name = None) -> Tensor:
    """`cast`, with values that the dtype cannot hold moved to the nearest that it can."""
    x, dtype = extend.convert_to_tensor(value), extend.as_dtype(dtype)
    if x.dtype.is_complex:
        real = saturate_cast(ops.Real(x, Tout=x.dtype.real_dtype), dtype.real_dtype)
        if not dtype.is_complex:
            return real
        imag = saturate_cast(ops.Imag(x, Tout=x.dtype.real_dtype), dtype.real_dtype)
        return ops.Complex(real, imag, Tout=dtype, name=name)
    if x.dtype.is_numeric and dtype.is_numeric and not (x.dtype.is_floating and dtype.is_integer):
        number = int if x.dtype.is_integer else float
        low, high = number(dtype.real_dtype.min), number(dtype.real_dtype.max)
        if low > number(x.dtype.min):
            x = ops.Maximum(x, low)
        if high < number(x.dtype.max):
            x = ops.Minimum(x, high)
    return cast(x, dtype, name)


def _like(value: int, input: Any, dtype: Any, name: Name, layout: Any) -> Tensor:
    if layout is not None:
        raise NotImplementedError("weirflow has no DTensor layouts. Leave `layout` out.")
    x = extend.convert_to_tensor(input)
    if dtype is None or (dtype := extend.as_dtype(dtype)) is x.dtype:
        return (ones_like_op if value else zeros_like_op)(x, name=name)
    return _filled(x, value, dtype, name)


def _filled(x: Tensor, value: int, dtype: DType, name: Name = None) -> Tensor:
    item = b"" if dtype is extend.string and not value else np.array(value, dtype.as_numpy_dtype)
    return ops.Fill(extend.shape_of(x), extend.constant(item, dtype), name=name)


def zeros_like(input: Any, dtype: Any = None, name: Name = None, layout: Any = None) -> Tensor:
    """Zeros with the shape of the input, and its dtype unless another is given."""
    return _like(0, input, dtype, name, layout)


def ones_like(input: Any, dtype: Any = None, name: Name = None, layout: Any = None) -> Tensor:
    """Ones with the shape of the input, and its dtype unless another is given."""
    return _like(1, input, dtype, name, layout)


def zeros_like_v1(
    tensor: Any, dtype: Any = None, name: Name = None, optimize: bool = True
) -> Tensor:
    """`zeros_like`. The result is the same with and without `optimize`."""
    return zeros_like(tensor, dtype, name)


def ones_like_v1(
    tensor: Any, dtype: Any = None, name: Name = None, optimize: bool = True
) -> Tensor:
    """`ones_like`. The result is the same with and without `optimize`."""
    return ones_like(tensor, dtype, name)


def to_float(x: Any, name: Name = "ToFloat") -> Tensor:
    """Cast to float32."""
    return cast(x, extend.float32, name)


def to_double(x: Any, name: Name = "ToDouble") -> Tensor:
    """Cast to float64."""
    return cast(x, extend.float64, name)


def to_int32(x: Any, name: Name = "ToInt32") -> Tensor:
    """Cast to int32."""
    return cast(x, extend.int32, name)


def to_int64(x: Any, name: Name = "ToInt64") -> Tensor:
    """Cast to int64."""
    return cast(x, extend.int64, name)
