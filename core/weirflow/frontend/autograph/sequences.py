"""What a graph's loop can iterate over: tensors and ranges, enumerated, zipped or reversed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from weirflow.frontend.autograph import lists, numbers
from weirflow.frontend.autograph.values import check, growing_in, refuse
from weirflow.frontend.conversion import constant, convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly
from weirflow.frontend.static_values import constant_value
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops


class Sequence:
    """`count` items. It, and an index of `item`, is a Python int or an int64 tensor.

    A count of None means that there is no end.
    """

    def __init__(self, count: Any, item: Callable[[Any], Any]) -> None:
        self.count = count
        self.item = item

    def __iter__(self) -> Iterator[Any]:
        if type(self.count) is not int:
            refuse(
                "only a `for` statement can iterate over something whose length is not known "
                "while tracing.\nUse one, with a list or a wf.TensorArray for the results."
            )
        return map(self.item, range(self.count))


def _as_int(value: Any) -> Any:
    """A Python int where the value is known, and otherwise an int64 tensor."""
    if not isinstance(value, Operand):
        return value.__index__() if hasattr(value, "__index__") else range(value)
    tensor = numbers.wide(value)
    tensor = convert_to_tensor(value) if tensor is None else tensor
    if not (tensor.dtype.is_integer and tensor.dims in ((), None)):
        raise TypeError(f"Expected an integer scalar, not {value!r}.")
    known = constant_value(tensor)
    return numbers.cast(tensor, dtypes.int64) if known is None else int(known)


def _as_number(value: Any) -> Any:
    return numbers.as_number(value) if isinstance(value, Tensor) else value


def _is(value: Any, number: int) -> bool:
    return type(value) is int and value == number


def _progression(start: Any, step: Any, index: Any) -> Any:
    offset = index if _is(step, 1) else index * step
    return offset if _is(start, 0) else start + offset


def _count_between(start: Any, stop: Any, step: Any) -> Any:
    if _is(step, 0):
        raise ValueError("The step of a range must not be zero.")
    distance = stop if _is(start, 0) else stop - start
    count = distance if _is(step, 1) else -(-distance // step)
    return max(count, 0) if type(count) is int else ops.Maximum(count, 0)


def of_range(*bounds: Any) -> Sequence:
    """Like `range`, with tensors among its arguments."""
    if not 1 <= len(bounds) <= 3:
        raise TypeError(f"range takes 1 to 3 arguments, not {len(bounds)}.")
    start, stop, step = map(_as_int, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    count = _count_between(start, stop, step)
    return Sequence(count, lambda index: _as_number(_progression(start, step, index)))


def of_counter(start: Any, step: Any) -> Sequence:
    """Like `itertools.count`, for integers."""
    return Sequence(None, lambda index: _as_number(_progression(start, step, index)))


def length_of(tensor: Tensor) -> Any:
    """The size of the first axis."""
    if tensor.dims == ():
        raise TypeError("A scalar tensor has no length, and can't be iterated over.")
    if tensor.dims is not None and tensor.dims[0] is not None:
        return tensor.dims[0]
    return ops.Shape(tensor, out_type=dtypes.int64)[0]


def _of_tensor(tensor: Tensor) -> Sequence:
    if isinstance(tensor, SymbolicTensor) and tensor.op.type == "Range" and tensor.dtype.is_integer:
        start, stop, step = map(_as_int, tensor.op.inputs)  # The range itself is never made.

        def item(index: Any) -> Tensor:
            value = _progression(start, step, index)
            if isinstance(value, Tensor):
                return numbers.cast(value, tensor.dtype)
            return constant(value, tensor.dtype)

        return Sequence(_count_between(start, stop, step), item)
    return Sequence(length_of(tensor), tensor.__getitem__)


def as_sequence(items: Any) -> Sequence | None:
    """The items as a Sequence, or None if Python can iterate over them."""
    if isinstance(items, Sequence):
        return items
    if isinstance(items, Operand) and not executing_eagerly():
        return _of_tensor(convert_to_tensor(items))
    if growing_in(items) is not None:
        array = lists.to_array(items)
        count = numbers.cast(array.size(), dtypes.int64)
        return Sequence(
            count, lambda i: array.read(numbers.cast(convert_to_tensor(i), dtypes.int32))
        )
    return None


def enumerate_(iterable: Any, start: Any = 0) -> Any:
    sequence = as_sequence(iterable)
    if sequence is None and not isinstance(start, SymbolicTensor):
        return enumerate(iterable, start)
    counter = of_counter(_as_int(start), 1)
    if sequence is None:
        return zip(map(counter.item, itertools.count()), iterable, strict=False)
    return Sequence(sequence.count, lambda i: (counter.item(i), sequence.item(i)))


def zip_(*iterables: Any, strict: bool = False) -> Any:
    found = [as_sequence(x) for x in iterables]
    if any(x is not None for x in found):
        found = [
            of_range(x.start, x.stop, x.step) if type(x) is range else sequence
            for x, sequence in zip(iterables, found, strict=True)
        ]
    sequences = [x for x in found if x is not None]
    if not sequences or len(sequences) < len(found):
        return zip(*iterables, strict=strict)
    counts = [x.count for x in sequences]
    if all(type(count) is int for count in counts):
        if strict and len(set(counts)) > 1:
            raise ValueError(f"zip() was given lengths that differ: {counts}.")
        shortest = min(counts)
    else:
        counts = [convert_to_tensor(count, dtypes.int64) for count in counts]
        for count in counts[1:] if strict else ():
            check(ops.Equal(count, counts[0]), "zip() was given lengths that differ.")
        shortest = functools.reduce(ops.Minimum, counts)
    return Sequence(shortest, lambda index: tuple(x.item(index) for x in sequences))


def reversed_(items: Any, /) -> Any:
    sequence = as_sequence(items)
    if sequence is None:
        return reversed(items)
    last = sequence.count - 1
    return Sequence(sequence.count, lambda index: sequence.item(last - index))
