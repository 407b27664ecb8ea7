"""One sample bound to an op, and the comparison of results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.checking.report import Skip
from weirflow.frontend.apply import apply, bind
from weirflow.ir.dtypes import DType
from weirflow.ir.errors import InternalError, OpError, UnknownError
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import Op
from weirflow.registry.samples import Sample

# Relative and absolute, by the name of the real dtype.
_TOLERANCES = {"bfloat16": 4e-2, "float16": 6e-3, "float32": 2e-5, "float64": 1e-10}


class Trial:
    """A sample as flat eager `inputs` and complete `attrs`, with the eager `outputs`."""

    def __init__(self, op: Op, sample: Sample, dtype: DType, number: int) -> None:
        self.op, self.sample, self.dtype, self.number = op, sample, dtype, number

    @functools.cached_property
    def _bound(self) -> tuple[Any, Any]:
        return bind(self.op, self.sample.inputs, dict(self.sample.attrs))

    @property
    def inputs(self) -> list[Tensor]:
        return list(self._bound[0])

    @property
    def attrs(self) -> dict[str, Any]:
        return self._bound[1]

    @property
    def arrays(self) -> list[np.ndarray]:
        """A fresh copy of each input."""
        return [array_of(x).copy() for x in self.inputs]

    @functools.cached_property
    def outputs(self) -> list[Tensor]:
        return self.call()

    def call(self) -> list[Tensor]:
        """Call the op on the sample as a user would."""
        return flatten(self.op(*self.sample.inputs, **self.sample.attrs))

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Apply the op, with the sample's attributes, to other inputs."""
        return list(apply(self.op, list(inputs), dict(self.attrs)))

    def run_arrays(self, arrays: Sequence[np.ndarray]) -> list[Tensor]:
        return self.run(tensors_like(arrays, self.inputs))

    def replacing(self, positions: Sequence[int], values: Sequence[Tensor]) -> list[Tensor]:
        """The inputs, with those at these positions replaced."""
        others = dict(zip(positions, values, strict=True))
        return [others.get(i, x) for i, x in enumerate(self.inputs)]

    def need_repeatable(self) -> None:
        if self.op.traits.stateful:
            raise Skip("the op is stateful")

    def compare(self, actual: Sequence[Any], expected: Sequence[Any], what: str) -> None:
        """Raise AssertionError unless the two agree within rounding. `what` names the pair."""
        require(len(actual) == len(expected), f"{what}: {len(actual)} results for {len(expected)}")
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, f"{what}, result {index}", self.sample.tolerance)

    def __str__(self) -> str:
        parts = [_describe(value) for value in self.sample.inputs]
        parts += [f"{name}={value!r:.40}" for name, value in self.sample.attrs.items()]
        return f"{self.dtype.name} sample {self.number} ({', '.join(parts)})"


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value[:8]))}]"
    return f"{value!r:.40}"


def require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def is_refused(action: Callable[[], object]) -> bool:
    """Whether the action raises an error that blames its input rather than the op."""
    try:
        action()
    except (InternalError, UnknownError):
        raise
    except (OpError, ValueError, TypeError):
        return True
    return False


def is_inexact(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def flatten(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in flatten(part)]
    return [] if result is None else [result]


def array_of(tensor: Tensor) -> np.ndarray:
    return np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)


def tensors_like(arrays: Sequence[Any], models: Sequence[Tensor]) -> list[Tensor]:
    return [
        wf.constant(np.asarray(array, model.dtype.as_numpy_dtype), model.dtype)
        for array, model in zip(arrays, models, strict=True)
    ]


def assert_close(actual: Tensor, expected: Any, what: str, tolerance: float = 1.0) -> None:
    """`expected` is a tensor, whose dtype must match, or an array, which is cast."""
    if isinstance(expected, Tensor):
        require(
            actual.dtype is expected.dtype,
            f"{what}: dtype {actual.dtype.name} instead of {expected.dtype.name}",
        )
        expected = array_of(expected)
    got = array_of(actual)
    wanted = np.asarray(expected, object if got.dtype == object else None).astype(got.dtype)
    require(
        got.shape == wanted.shape,
        f"{what}: shape {list(got.shape)} instead of {list(wanted.shape)}",
    )
    if is_inexact(actual):
        if got.tobytes() == wanted.tobytes():
            return
        wide = np.complex128 if actual.dtype.is_complex else np.float64
        limit = tolerance * _TOLERANCES[actual.dtype.real_dtype.name]
        agree = np.isclose(got.astype(wide), wanted.astype(wide), limit, limit, equal_nan=True)
    else:
        agree = got == wanted
    if not np.all(agree):
        first = tuple(map(int, np.unravel_index(np.argmin(agree), got.shape)))
        raise AssertionError(
            f"{what}: {got[first]!r} instead of {wanted[first]!r} at {list(first)} "
            f"({got.size - np.count_nonzero(agree)} of {got.size} elements differ)"
        )
