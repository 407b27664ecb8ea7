"""The small inputs on which an op is tested."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.ir.dtypes import DType


class Sample:
    """Inputs and attributes for one call of an op.

    `fails=True` says that the call must be refused. `gradient=False` keeps it out of the
    comparison with finite differences (NaNs, kinks, ties). `tolerance` widens the comparisons.
    """

    def __init__(
        self,
        *inputs: Any,
        fails: bool = False,
        gradient: bool = True,
        tolerance: float = 1.0,
        **attrs: Any,
    ) -> None:
        self.inputs, self.attrs = inputs, attrs
        self.fails, self.gradient, self.tolerance = fails, gradient, tolerance


class Draw:
    """Seeded arrays of the dtype under test: each that the op's first type attribute allows."""

    def __init__(self, dtype: DType, seed: int = 0) -> None:
        self.dtype = dtype
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape: int, low: float = -2.0, high: float = 2.0) -> np.ndarray:
        """Values between `low` and `high`; integers spread four times as far."""
        values: Any = self.random.uniform(low, high, shape)
        if self.dtype.is_complex:
            values = values + 1j * self.random.uniform(low, high, shape)
        elif self.dtype.is_integer:
            values = np.ceil(4 * (np.abs(values) if self.dtype.is_unsigned else values))
        elif self.dtype.is_bool:
            values = values > (low + high) / 2
        elif not self.dtype.is_floating:
            values = np.frompyfunc(lambda value: b"%.2f" % value, 1, 1)(values)
        return self.array(values)

    def array(self, values: Any) -> np.ndarray:
        """These values, in the dtype under test."""
        return np.array(values, self.dtype.as_numpy_dtype)
