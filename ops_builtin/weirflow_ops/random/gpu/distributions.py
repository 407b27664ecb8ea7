"""Distributions with parameters, on a GPU."""

from __future__ import annotations

import functools
import math
from pathlib import Path

import numpy as np

from weirflow.extend import DType, cuda, float16, int32, int64
from weirflow_ops.array.gpu.words import Array
from weirflow_ops.math.gpu.broadcasting import apply, layout_of
from weirflow_ops.random import distributions
from weirflow_ops.random.gpu.basic import drawing

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_MOST = {float16: 65504.0, int32: 2.0**31 - 1, int64: math.nextafter(2.0**63, 0)}


def _sample(
    name: str, refusal: str, shape: np.ndarray, seed: Array, *parameters: Array, dtype: DType
) -> Array:
    y, most = cuda.output(), math.inf if name == "gamma" else _MOST.get(dtype, math.inf)
    faults = cuda.fault(refusal), cuda.fault(f"A count does not fit in {dtype.name}.")
    given = layout_of(y, parameters), seed, most, *faults, *parameters
    _KERNELS.launch(f"sample<draw_{name}>", y.size, y, y.size, *given)
    return y


for _op, _name, _refusal in (
    (distributions.gamma_op, "gamma", "alpha cannot be negative."),
    (distributions.poisson_op, "poisson", "lam must be between 0 and 2 ** 62."),
    (
        distributions.binomial_op,
        "binomial",
        "counts must be whole numbers that are not negative, and probs between 0 and 1.",
    ),
):
    _op.kernel(**drawing)(functools.partial(_sample, _name, _refusal))


@distributions.bounded_normal_op.kernel(**drawing)
def _(shape: np.ndarray, seed: Array, *parameters: Array) -> Array:
    y = cuda.output()
    fault = cuda.fault("means must be finite, stddevs positive, and minvals less than maxvals.")
    given = layout_of(y, parameters), seed, fault, *parameters
    _KERNELS.launch("bounded_normal", y.size, y, y.size, *given)
    return y


distributions.gamma_grad_op.kernel(device="GPU", widen=True, capturable=True)(
    functools.partial(apply, _KERNELS, "GammaGrad")
)
