"""Initializers: objects that make a variable's first value when called with a shape and dtype."""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.ir import dtypes
from weirflow.ir.tensor import Tensor


class Initializer:
    """Subclasses keep each argument in an attribute of its name, and define `_make`."""

    dtype: Any = dtypes.float32

    def __call__(self, shape: Any, dtype: Any = None, partition_info: None = None) -> Tensor:
        return self._make(shape, dtypes.as_dtype(dtype or self.dtype))

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """The arguments that make an equal initializer."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Initializer:
        """An initializer from what `get_config` gave."""
        return cls(**config)


class Zeros(Initializer):
    """All zeros."""

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return wf.zeros(shape, dtype)


class Ones(Initializer):
    """All ones."""

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return wf.ones(shape, dtype)


class Constant(Initializer):
    """One value everywhere, or as many values as the shape has elements."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(f"The value must be a number, a list or a NumPy array, not {value!r}.")
        self.value, self.support_partition = value, support_partition

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        shape = wf.TensorShape(shape).as_list()
        if np.size(self.value) not in (1, math.prod(shape)):
            raise TypeError(f"{np.size(self.value)} values cannot fill the shape {shape}.")
        return wf.constant(self.value, dtype, shape)


class RandomNormal(Initializer):
    """Normal values."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return wf.random.normal(shape, self.mean, self.stddev, dtype, self.seed)


class RandomUniform(Initializer):
    """Uniform values in [minval, maxval)."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return wf.random.uniform(shape, self.minval, self.maxval, dtype, self.seed)
