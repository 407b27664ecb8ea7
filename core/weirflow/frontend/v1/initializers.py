"""TensorFlow 1's initializers. They take a dtype, and some have other defaults."""

from __future__ import annotations

import math
from typing import Any

import weirflow as wf
from weirflow.frontend import initializers
from weirflow.frontend.initializers import Initializer
from weirflow.ir.dtypes import DType, float32
from weirflow.ir.tensor import Tensor

_TRUNCATED_STDDEV = 0.87962566103423978  # Of a unit normal that is cut off at -2 and 2.


class Zeros(initializers.Zeros):
    """All zeros."""

    def __init__(self, dtype: Any = float32) -> None:
        self.dtype = dtype


class Ones(initializers.Ones):
    """All ones."""

    def __init__(self, dtype: Any = float32) -> None:
        self.dtype = dtype


class Constant(initializers.Constant):
    """One value everywhere, or as many values as the shape has elements."""

    def __init__(self, value: Any = 0, dtype: Any = float32, verify_shape: bool = False) -> None:
        super().__init__(value)
        self.dtype, self.verify_shape = dtype, verify_shape

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        if self.verify_shape and wf.constant(self.value, dtype).shape != shape:
            raise TypeError(f"The initial value does not have the shape {shape}.")
        return super()._make(shape, dtype)


class RandomNormal(initializers.RandomNormal):
    """Normal values."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = float32
    ) -> None:
        super().__init__(mean, stddev, seed)
        self.dtype = dtype


class TruncatedNormal(RandomNormal):
    """Normal values within two deviations of the mean."""

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return wf.random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class RandomUniform(initializers.RandomUniform):
    """Uniform values in [minval, maxval)."""

    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = float32
    ) -> None:
        super().__init__(minval, maxval, seed)
        self.dtype = dtype


class VarianceScaling(Initializer):
    """Values of variance `scale` over the number of inputs, of outputs, or the mean of the two."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = float32,
    ) -> None:
        if scale <= 0:
            raise ValueError(f"`scale` must be positive, not {scale}.")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"`mode` must be 'fan_in', 'fan_out' or 'fan_avg', not {mode!r}.")
        distribution = distribution.lower()
        if distribution not in ("normal", "truncated_normal", "untruncated_normal", "uniform"):
            raise ValueError(
                "`distribution` must be 'truncated_normal', 'untruncated_normal' or 'uniform', "
                f"not {distribution!r}."
            )
        self.scale, self.mode, self.distribution = scale, mode, distribution
        self.seed, self.dtype = seed, dtype

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        dims = list(shape) or [1]
        window = math.prod(dims[:-2])
        fan_in, fan_out = dims[-2:][0] * window, dims[-1] * window
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            limit = math.sqrt(3) * stddev
            return wf.random.uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return wf.random.normal(shape, 0.0, stddev, dtype, self.seed)
        return wf.random.truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    """Uniform values of variance 2 / (inputs + outputs)."""

    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    """Truncated normal values of variance 2 / (inputs + outputs)."""

    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


def he_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal values of variance 2 / inputs."""
    return VarianceScaling(2.0, seed=seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform values of variance 2 / inputs."""
    return VarianceScaling(2.0, distribution="uniform", seed=seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal values of variance 1 / inputs."""
    return VarianceScaling(seed=seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform values of variance 1 / inputs."""
    return VarianceScaling(distribution="uniform", seed=seed)


class Orthogonal(Initializer):
    """A random matrix with orthogonal rows or columns. All axes but the last count as its rows."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        self.gain, self.seed, self.dtype = gain, seed, dtype

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"An orthogonal value needs at least two axes, not the shape {shape}.")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        tall = [max(rows, columns), min(rows, columns)]
        q, r = wf.linalg.qr(wf.random.normal(tall, dtype=dtype, seed=self.seed))
        q *= wf.sign(wf.linalg.diag_part(r))  # So that every such matrix is equally likely.
        return self.gain * wf.reshape(wf.transpose(q) if rows < columns else q, shape)
