"""`wf.test.compute_gradient`: a function's Jacobians, by its gradient and by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly
from weirflow.frontend.session import Session, get_default_session
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.cotangents import dense
from weirflow.transforms.tape import GradientTape

OnArrays = Callable[..., list[np.ndarray]]


def _reals(array: np.ndarray) -> np.ndarray:
    """The elements as a vector, with a complex one as its two parts."""
    flat = np.array(array).reshape(-1)
    return flat.view(flat.real.dtype)


def _directions(like: np.ndarray) -> Iterator[np.ndarray]:
    """The arrays of this shape and dtype in which one real number is 1, and the rest are 0."""
    for index in range(len(_reals(like))):
        reals = np.zeros_like(_reals(like))
        reals[index] = 1
        yield reals.view(like.dtype).reshape(like.shape)


def _fetch(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    if not executing_eagerly():
        tensors = (get_default_session() or Session()).run(list(tensors))
    return [np.asarray(tensor) for tensor in tensors]


def _on_arrays(function: Callable[..., list[Tensor]], examples: Sequence[Any]) -> OnArrays:
    """The function for arrays like these. In a graph, its nodes are made once."""
    if executing_eagerly():
        return lambda *arrays: _fetch(function(*map(convert_to_tensor, arrays)))
    inputs = [ops.Placeholder(dtype=convert_to_tensor(x).dtype, shape=x.shape) for x in examples]
    outputs = function(*inputs)
    session = get_default_session() or Session()
    return lambda *arrays: list(
        map(np.asarray, session.run(outputs, dict(zip(inputs, arrays, strict=True))))
    )


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """The Jacobians of `f(*x)` for each of `x`: from its gradient, and by central differences.

    Each has a row for each element of the result and a column for each of the argument, or two
    for a complex element. `delta` is the step, 1/1024 by default.
    """
    if not isinstance(x, list | tuple):
        raise ValueError(
            f"compute_gradient{at(user_line())}: `x` must be a list with a value for each argument "
            f"of `f`, not a {type(x).__name__}."
        )
    tensors = [convert_to_tensor(value) for value in x]
    if not all(map(carries_gradient, tensors)):
        raise TypeError(f"compute_gradient{at(user_line())} needs floating-point or complex `x`.")
    if delta == 0:
        raise ValueError("`delta` cannot be 0.")
    step, points = 1 / 1024 if delta is None else delta, _fetch(tensors)

    def pull_back(seed: Tensor, *inputs: Tensor) -> list[Tensor]:
        with GradientTape() as tape:
            tape.watch(inputs)
            y = convert_to_tensor(f(*inputs))
        return list(map(dense, tape.gradient(y, inputs, seed, "zero")))

    forward = _on_arrays(lambda *inputs: [convert_to_tensor(f(*inputs))], points)
    (y,) = forward(*points)
    backward = _on_arrays(pull_back, [y, *points])
    rows = [backward(seed, *points) for seed in _directions(y)]
    theoretical, numerical = [], []
    for number, point in enumerate(points):
        shape, dtype = (len(rows), len(_reals(point))), _reals(point).dtype
        theoretical.append(np.array([_reals(row[number]) for row in rows], dtype).reshape(shape))
        numerical.append(np.zeros(shape, dtype))
        for column, direction in enumerate(_directions(point)):
            moved = [(point + sign * step * direction).astype(point.dtype) for sign in (1, -1)]
            above, below = (forward(*points[:number], p, *points[number + 1 :])[0] for p in moved)
            numerical[-1][:, column] = (_reals(above) - _reals(below)) / (2 * step)
    return tuple(theoretical), tuple(numerical)
