"""The activation functions of neural networks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from weirflow import extend
from weirflow.extend import FLOATS, REALS, DType, Tensor, elementwise, ops, scalar
from weirflow.extend.scalar import Scalar, select
from weirflow_ops.math._define import TOTAL, Definer, Name

_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473768


def _activation(name: str, types: Sequence[DType] = FLOATS, attrs: str = "") -> Definer:
    signature = f"{name}(features: T{attrs}) -> activations: T"
    return elementwise(signature, types={"T": types}, traits=TOTAL)


def _flat(d: Tensor, *_: Tensor) -> Tensor:
    """The second derivative of a function made of lines: zeros, so that programs get no None."""
    return ops.ZerosLike(d)


def _gradient_op(name: str, of: str, types: Sequence[DType] = FLOATS, attrs: str = "") -> Definer:
    signature = f"{name}(gradients: T, {of}: T{attrs}) -> backprops: T"
    return elementwise(signature, types={"T": types}, traits=TOTAL)


@_activation("Relu", REALS)
def relu_op(x: Scalar) -> Scalar:
    """max(x, 0)."""
    return scalar.maximum(x, 0)


@_gradient_op("ReluGrad", "features", REALS)
def relu_grad_op(d: Scalar, x: Scalar) -> Scalar:
    """The gradient of Relu, from its input or its output."""
    return select(x > 0, d, 0)


relu_op.partials(lambda d, x, y: relu_grad_op(d, y))
relu_grad_op.partials(lambda d, _, x, z: relu_grad_op(d, x), _flat)


@_activation("Relu6", REALS)
def relu6_op(x: Scalar) -> Scalar:
    """x, kept between 0 and 6."""
    return scalar.minimum(scalar.maximum(x, 0), 6)


@_gradient_op("Relu6Grad", "features", REALS)
def relu6_grad_op(d: Scalar, x: Scalar) -> Scalar:
    """The gradient of Relu6, from its input or its output."""
    return select((x > 0) & (x < 6), d, 0)


relu6_op.partials(lambda d, x, y: relu6_grad_op(d, y))
relu6_grad_op.partials(lambda d, _, x, z: relu6_grad_op(d, x), _flat)


@_activation("LeakyRelu", attrs=", *, alpha: float = 0.2")
def leaky_relu_op(x: Scalar, *, alpha: float) -> Scalar:
    """x where it is positive, otherwise alpha * x."""
    return select(x > 0, x, x * _as_single(alpha))


@_gradient_op("LeakyReluGrad", "features", attrs=", *, alpha: float = 0.2")
def leaky_relu_grad_op(d: Scalar, x: Scalar, *, alpha: float) -> Scalar:
    """The gradient of LeakyRelu."""
    return select(x > 0, d, d * _as_single(alpha))


def _as_single(value: float) -> float:
    """A GraphDef keeps float attributes as float32, and a graph must mean the same once saved."""
    return float(extend.float32.as_numpy_dtype(value))


leaky_relu_op.partials(lambda d, x, y, *, alpha: leaky_relu_grad_op(d, x, alpha=alpha))
leaky_relu_grad_op.partials(
    lambda d, _, x, z, *, alpha: leaky_relu_grad_op(d, x, alpha=alpha), _flat
)


@_activation("Elu")
def elu_op(x: Scalar) -> Scalar:
    """x where it is positive, otherwise e**x - 1."""
    return select(x < 0, scalar.expm1(x), x)


@_gradient_op("EluGrad", "outputs")
def elu_grad_op(d: Scalar, y: Scalar) -> Scalar:
    """The gradient of Elu."""
    return select(y >= 0, d, d * (y + 1))


elu_op.partials(lambda d, x, y: elu_grad_op(d, y))


@_activation("Selu")
def selu_op(x: Scalar) -> Scalar:
    """Elu, scaled so that a unit normal input gives mean 0 and variance 1."""
    return select(x < 0, _SELU_FLOOR * scalar.expm1(x), _SELU_SCALE * x)


@_gradient_op("SeluGrad", "outputs")
def selu_grad_op(d: Scalar, y: Scalar) -> Scalar:
    """The gradient of Selu."""
    return d * select(y >= 0, _SELU_SCALE, y + _SELU_FLOOR)


selu_op.partials(lambda d, x, y: selu_grad_op(d, y))


@_activation("Softplus")
def softplus_op(x: Scalar) -> Scalar:
    """log(1 + e**x), without overflow."""
    return scalar.maximum(x, 0) + scalar.log1p(scalar.exp(-abs(x)))


@_gradient_op("SoftplusGrad", "features")
def softplus_grad_op(d: Scalar, x: Scalar) -> Scalar:
    """The gradient of Softplus."""
    return d * scalar.sigmoid(x)


softplus_op.partials(lambda d, x, y: softplus_grad_op(d, x))  # The derived one is wrong at 0.


@_activation("Softsign")
def softsign_op(x: Scalar) -> Scalar:
    """x / (1 + |x|)."""
    return x / (1 + abs(x))


@_gradient_op("SoftsignGrad", "features")
def softsign_grad_op(d: Scalar, x: Scalar) -> Scalar:
    """The gradient of Softsign."""
    return d / (1 + abs(x)) ** 2


softsign_op.partials(lambda d, x, y: softsign_grad_op(d, x))


def relu(features: Any, name: Name = None) -> Tensor:
    """max(features, 0)."""
    return relu_op(features, name=name)


def relu6(features: Any, name: Name = None) -> Tensor:
    """The features, kept between 0 and 6."""
    return relu6_op(features, name=name)


def leaky_relu(features: Any, alpha: Any = 0.2, name: Name = None) -> Tensor:
    """The features where they are positive, otherwise alpha times them. Integers give float32."""
    x = extend.convert_to_tensor(features)
    if x.dtype.is_integer:
        x = ops.Cast(x, DstT=extend.float32)
    if extend.is_tensor(alpha):
        return ops.SelectV2(x > 0, x, x * ops.Cast(alpha, DstT=x.dtype), name=name)
    return leaky_relu_op(x, alpha=alpha, name=name)


def elu(features: Any, name: Name = None) -> Tensor:
    """The features where they are positive, otherwise e**features - 1."""
    return elu_op(features, name=name)


def selu(features: Any, name: Name = None) -> Tensor:
    """`elu`, scaled so that a unit normal input gives mean 0 and variance 1."""
    return selu_op(features, name=name)


def softplus(features: Any, name: Name = None) -> Tensor:
    """log(1 + e**features), without overflow."""
    return softplus_op(features, name=name)


def softsign(features: Any, name: Name = None) -> Tensor:
    """features / (1 + |features|)."""
    return softsign_op(features, name=name)


def log_sigmoid(x: Any, name: Name = None) -> Tensor:
    """log(sigmoid(x)), without underflow."""
    return ops.Neg(softplus_op(ops.Neg(x)), name=name)


def gelu(features: Any, approximate: bool = False, name: Name = None) -> Tensor:
    """x times the normal distribution function at x, or its approximation by tanh."""
    x = extend.convert_to_tensor(features)
    if not x.dtype.is_floating:
        raise ValueError(f"gelu needs floats, but the features are {x.dtype.name}. Cast them.")
    if approximate:
        doubled = 1 + ops.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)))
    else:
        doubled = ops.Erfc(x * -math.sqrt(0.5))
    return ops.Mul(0.5 * x, doubled, name=name)


def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """features * sigmoid(beta * features), also called swish."""
    x = extend.convert_to_tensor(features)
    if extend.is_tensor(beta):
        beta = ops.Cast(beta, DstT=x.dtype)
    return x * ops.Sigmoid(x if isinstance(beta, int | float) and beta == 1 else x * beta)


def crelu(features: Any, axis: int = -1, name: Name = None) -> Tensor:
    """`relu` of the features and of their negation, joined along an axis."""
    x = extend.convert_to_tensor(features)
    return relu_op(ops.ConcatV2([x, -x], axis), name=name)


def crelu_v1(features: Any, name: Name = None, axis: int = -1) -> Tensor:
    """`crelu`, with the older order of arguments."""
    return crelu(features, axis, name)
