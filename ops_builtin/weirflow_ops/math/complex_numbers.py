"""Complex numbers and their parts.

The gradient for a complex z is d/d(real) + i d/d(imag).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weirflow import extend
from weirflow.extend import COMPLEX, Dims, Draw, Node, Op, Sample, Tensor, Traits, op, ops
from weirflow_ops.math._define import Name

_PARTS = (extend.float32, extend.float64)
_TRAITS = Traits(elementwise=True, total=True)
_OF_PARTS = {extend.float32: extend.complex64, extend.float64: extend.complex128}


def _same_precision(node: Node) -> Dims:
    given, wanted = node.attrs["T"], node.attrs["Tout"]
    if given.real_dtype is not wanted.real_dtype:
        raise ValueError(f"Tout is {wanted.name}, which lacks the precision of {given.name}.")
    return extend.broadcast_dims(node.inputs[0].dims, node.inputs[-1].dims)


@op(
    "Complex(real: T, imag: T, *, Tout: type = complex64) -> out: Tout",
    types={"T": _PARTS, "Tout": COMPLEX},
    traits=_TRAITS,
)
def complex_op(node: Node) -> Dims:
    """real + imag * i."""
    return _same_precision(node)


@complex_op.kernel
def _(real: np.ndarray, imag: np.ndarray, *, Tout: extend.DType) -> np.ndarray:
    out = np.empty(np.broadcast_shapes(real.shape, imag.shape), Tout.as_numpy_dtype)
    out.real, out.imag = real, imag
    return out


@complex_op.gradient
def _(node: Node, dz: Tensor) -> list[Tensor]:
    x, y = node.inputs
    return [extend.sum_to_shape(real(dz), x), extend.sum_to_shape(imag(dz), y)]


@complex_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for dims in ((2, 3), (3,), ()):
        yield Sample(draw(2, 3), draw(*dims), Tout=_OF_PARTS[draw.dtype])
    yield Sample(draw(2), draw(3), Tout=_OF_PARTS[draw.dtype], fails=True)


def _part(name: str, argument: str, doc: str, kernel: Callable[..., np.ndarray]) -> Op:
    """An op from a complex number to a real one."""
    result = "y" if argument == "x" else "output"
    signature = f"{name}({argument}: T, *, Tout: type = float32) -> {result}: Tout"
    made = op(signature, types={"T": COMPLEX, "Tout": _PARTS}, traits=_TRAITS)(_same_precision)
    made.__doc__ = doc
    made.kernel(kernel)
    made.batching(lambda node, batched: made(*node.inputs, Tout=node.attrs["Tout"]))
    made.samples(
        lambda draw: (
            Sample(draw(*dims), Tout=draw.dtype.real_dtype) for dims in ((2, 3), (), (0,))
        )
    )
    return made


real_op = _part("Real", "input", "The real part.", lambda z: z.real)
imag_op = _part("Imag", "input", "The imaginary part.", lambda z: z.imag)
angle_op = _part("Angle", "input", "The argument, between -pi and pi.", lambda z: np.angle(z))
modulus_op = _part("ComplexAbs", "x", "The modulus.", lambda z: np.abs(z))

real_op.gradient(lambda node, d: complex(d, 0))
imag_op.gradient(lambda node, d: complex(0, d))
angle_op.gradient(lambda node, d: complex(0, d) / conj(node.inputs[0]))
modulus_op.gradient(lambda node, d: complex(ops.DivNoNan(d, node.outputs[0]), 0) * node.inputs[0])


@op("Conj(input: T) -> output: T", types={"T": COMPLEX}, traits=_TRAITS)
def conj_op(node: Node) -> Dims:
    """The complex conjugate."""
    return node.inputs[0].dims


conj_op.kernel(lambda z: np.conj(z))
conj_op.gradient(lambda node, d: conj_op(d))
conj_op.batching(lambda node, batched: conj_op(*node.inputs))
conj_op.samples(lambda draw: (Sample(draw(*dims)) for dims in ((2, 3), (), (0,))))


def complex(real: Any, imag: Any, name: Name = None) -> Tensor:
    """real + imag * i, from float32 or float64 parts."""
    x, y = extend.convert_together(real, imag)
    if x.dtype is not y.dtype or x.dtype not in _PARTS:
        raise TypeError(
            f"The parts are {x.dtype.name} and {y.dtype.name}. Make both float32 or both float64."
        )
    return complex_op(x, y, Tout=_OF_PARTS[x.dtype], name=name)


def real(input: Any, name: Name = None) -> Tensor:
    """The real part; a real tensor as it is."""
    z = _numeric(input)
    return real_op(z, Tout=z.dtype.real_dtype, name=name) if z.dtype.is_complex else z


def imag(input: Any, name: Name = None) -> Tensor:
    """The imaginary part; zeros for a real tensor."""
    z = _numeric(input)
    if z.dtype.is_complex:
        return imag_op(z, Tout=z.dtype.real_dtype, name=name)
    return ops.ZerosLike(z, name=name)


def angle(input: Any, name: Name = None) -> Tensor:
    """The argument, between -pi and pi."""
    z = _numeric(input)
    if z.dtype.is_complex:
        return angle_op(z, Tout=z.dtype.real_dtype, name=name)
    return ops.SelectV2(z < 0, extend.constant(np.pi, z.dtype), 0, name=name)


def conj(x: Any, name: Name = None) -> Tensor:
    """The complex conjugate; a real tensor as it is."""
    z = _numeric(x)
    return conj_op(z, name=name) if z.dtype.is_complex else z


def _numeric(value: Any) -> Tensor:
    z = extend.convert_to_tensor(value)
    if not z.dtype.is_numeric:
        raise TypeError(f"Expected numbers, but the tensor is {z.dtype.name}.")
    return z
