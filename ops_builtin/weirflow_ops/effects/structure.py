"""Assertions about ranks, shapes and dtypes.

What static shapes show to be wrong raises ValueError at once. The rest is checked when the
graph runs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DType,
    Tensor,
    as_dtype,
    constant_value,
    control_dependencies,
    convert_to_tensor,
    executing_eagerly,
    float32,
    format_dims,
    int32,
    is_tensor,
    ops,
)
from weirflow_ops.effects.assertions import Assert


def _prefix(message: Any) -> str:
    return f"{message} " if message else ""


def _done(checks: Sequence[Any], name: str | None) -> Any:
    """One node that stands for all the checks."""
    if executing_eagerly():
        return None
    with control_dependencies(checks):
        return ops.NoOp(name=name)


def _check_rank(
    test: Callable[[Any, Any], Any],
    claim: str,
    x: Any,
    ranks: Iterable[Any],
    data: Any,
    summarize: int | None,
    message: Any,
    name: str | None,
) -> Any:
    x = convert_to_tensor(x)
    ranks = [convert_to_tensor(rank, int32) for rank in ranks]
    if any(rank.dims for rank in ranks):
        raise ValueError("A rank must be a scalar.")
    values = [constant_value(rank) for rank in ranks]
    if x.dims is not None and all(value is not None for value in values):
        if not any(test(len(x.dims), value) for value in values):
            raise ValueError(
                f"{_prefix(message)}The tensor must have rank {claim}"
                f"{' or '.join(map(str, values))}, but has shape {format_dims(x.dims)}."
            )
        return _done([], name)
    holds = ops.Any(test(ops.Rank(x), ops.Pack(ranks)), 0)
    if data is None:
        data = [f"The tensor must have rank {claim}", *ranks, "but has shape", ops.Shape(x)]
    return Assert(holds, [*([message] if message else []), *data], summarize, name)


def assert_rank_v1(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Assert that `x` has this rank."""
    return _check_rank(operator.eq, "", x, [rank], data, summarize, message, name)


def assert_rank_at_least_v1(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Assert that `x` has at least this rank."""
    return _check_rank(operator.ge, "at least ", x, [rank], data, summarize, message, name)


def assert_rank_in_v1(
    x: Any,
    ranks: Iterable[Any],
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Assert that `x` has one of these ranks."""
    return _check_rank(operator.eq, "", x, ranks, data, summarize, message, name)


def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    """Assert that `x` has this rank."""
    return assert_rank_v1(x, rank, message=message, name=name)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    """Assert that `x` has at least this rank."""
    return assert_rank_at_least_v1(x, rank, message=message, name=name)


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: str | None = None) -> Any:
    """Assert that `x` has one of these ranks."""
    return assert_rank_in_v1(x, ranks, message=message, name=name)


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    """Raise ValueError unless the tensor is known to be a scalar."""
    if (dims := convert_to_tensor(tensor).dims) != ():
        raise ValueError(
            f"{_prefix(message)}Expected a scalar, but the shape is {format_dims(dims)}."
        )


def assert_shapes(
    shapes: Any,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Assert shapes, given as pairs such as `(x, ("N", 3))`.

    An integer is that size, None or "." is any size, and anything else is a symbol for one size
    throughout. A leading `...` or "*" stands for any outer axes. A scalar counts as shape [1].
    """
    symbols: dict[Any, Any] = {}
    checks = []

    def expect(holds: Any, *facts: Any) -> None:
        if is_tensor(holds):
            shown = facts if data is None else data
            checks.append(Assert(holds, [*([message] if message else []), *shown], summarize))
        elif not holds:
            raise ValueError(_prefix(message) + " ".join(map(str, facts)) + ".")

    for number, (x, pattern) in enumerate(shapes.items() if isinstance(shapes, dict) else shapes):
        if pattern is None:
            continue
        x, (is_open, sizes) = convert_to_tensor(x), _read_pattern(pattern)
        rank, actual = _rank_and_sizes(x, len(sizes))
        fits = rank >= len(sizes) if is_open else rank == len(sizes)
        if len(sizes) <= 1 and not (is_open and not sizes):
            fits = fits | (rank <= 1 if sizes else (rank == 1) & (actual[-1] == 1))
        expect(fits, f"Tensor {number} must have shape {pattern}, but its rank is", rank)
        for axis in range(-len(sizes), 0):
            if (size := sizes[axis]) is None or size == ".":
                continue
            is_literal = isinstance(size, int | np.integer) or str(size).isdigit()
            wanted = int(size) if is_literal else symbols.setdefault(size, actual[axis])
            if wanted is not actual[axis]:
                place = f"Axis {axis} of tensor {number} must have size {size!r} ="
                expect(actual[axis] == wanted, place, wanted, "but has size", actual[axis])
    return _done(checks, name)


def _read_pattern(pattern: Any) -> tuple[bool, list[Any]]:
    """Whether it allows more outer axes, and its sizes."""
    if is_tensor(pattern):
        if (known := constant_value(convert_to_tensor(pattern))) is None:
            raise TypeError("A shape in assert_shapes must be known before the graph runs.")
        pattern = known.tolist()
    if not isinstance(pattern, Iterable):
        raise ValueError(f"A shape must be a sequence of sizes and symbols, not {pattern!r}.")
    sizes = list(pattern)
    is_open = bool(sizes) and sizes[0] in (..., "*")
    if any(size in (..., "*") for size in sizes[1:]):
        raise ValueError(f"Only the first entry of a shape may be `...`, unlike in {pattern!r}.")
    return is_open, sizes[is_open:]


def _rank_and_sizes(x: Tensor, count: int) -> tuple[Any, list[Any]]:
    """The rank, and the last `count` sizes (at least one) of the shape padded with ones."""
    count = max(count, 1)
    if x.dims is None:
        padded = ops.ConcatV2([[1] * count, ops.Shape(x)], 0)
        return ops.Rank(x), [padded[axis] for axis in range(-count, 0)]
    dims = ((1,) * count + x.dims)[-count:]
    pairs = enumerate(dims, -count)
    return len(x.dims), [ops.Shape(x)[axis] if size is None else size for axis, size in pairs]


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Any:
    """Raise TypeError unless the tensor has this dtype."""
    found, wanted = convert_to_tensor(tensor).dtype, as_dtype(tf_type)
    if found is not wanted:
        raise TypeError(f"{_prefix(message)}The tensor must be {wanted.name}, but is {found.name}.")
    return _done([], name)


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Any:
    """Raise TypeError unless `x` has an integer dtype."""
    if not (found := convert_to_tensor(x).dtype).is_integer:
        raise TypeError(f"{_prefix(message)}The tensor must hold integers, but is {found.name}.")
    return _done([], name)


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> DType:
    """The one float dtype of the tensors and of `dtype`; float32 if nothing is given."""
    found = {as_dtype(x.dtype) for x in tensors or () if x is not None}
    found |= set() if dtype is None else {as_dtype(dtype)}
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"Expected one float dtype, but got {sorted(t.name for t in found)}.")
    return found.pop() if found else float32


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless this is an iterable other than a tensor, an array or a string."""
    if isinstance(values, Tensor | np.ndarray | str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"Expected an iterable such as a list, but got {type(values).__name__}.")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric
