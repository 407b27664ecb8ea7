"""The element-wise ops on complex numbers, on a GPU. Expressions have no such dtypes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from weirflow.extend import COMPLEX, DType, complex64, cuda, ops, scalar
from weirflow.extend.scalar import Scalar
from weirflow_ops.array.gpu.words import Array
from weirflow_ops.math import arithmetic, complex_numbers, conversion
from weirflow_ops.math.gpu.broadcasting import apply

_apply = functools.partial(apply, cuda.Module(Path(__file__).with_suffix(".cu")))
_NAMES = """Real Imag Angle ComplexAbs Conj Add AddV2 Sub Mul Div RealDiv OnesLike Neg Square Sign
    Reciprocal Inv SquaredDifference Equal NotEqual SelectV2 Exp Expm1 Log Log1p Sqrt Rsqrt Pow
    Sigmoid SigmoidGrad TanhGrad DivNoNan MulNoNan Xdivy Xlogy Xlog1py Sinh Cosh Tanh Sin Cos Tan
    Asin Acos Atan Asinh Acosh Atanh"""

for _name in _NAMES.split():
    _register = getattr(ops, _name).kernel(device="GPU", types={"T": COMPLEX}, capturable=True)
    _register(functools.partial(_apply, _name))


@complex_numbers.complex_op.kernel(device="GPU", capturable=True)
def _(real: Array, imag: Array) -> Array:
    return _apply("FromParts", real, imag)


@arithmetic.add_n_op.kernel(device="GPU", types={"T": COMPLEX}, capturable=True)
def _(inputs: list[Array]) -> Array:
    return functools.reduce(functools.partial(_apply, "AddV2"), inputs)


@conversion.zeros_like_op.kernel(device="GPU", types={"T": COMPLEX}, capturable=True)
def _(x: Array) -> Array:
    return cuda.zeros(x.shape, x.dtype)


@functools.cache
def _cast_to(dtype: DType) -> Callable[[Scalar], Scalar]:
    return lambda x: scalar.cast(x, dtype)


@conversion.cast_op.kernel(
    device="GPU",
    when=lambda attrs: attrs["SrcT"].is_complex or attrs["DstT"].is_complex,
    widen=True,
    capturable=True,
)
def _(x: Array, *, SrcT: DType, DstT: DType) -> Array:
    if DstT.is_complex:
        return _apply(f"ToComplex<{'float' if DstT is complex64 else 'double'}>", x)
    if not DstT.is_integer:
        return _apply("IsNonzero" if DstT.is_bool else "Real", x)
    real = _apply("Real", x, y=cuda.empty(x.shape, SrcT.real_dtype))
    return cuda.elementwise(_cast_to(DstT), real)
