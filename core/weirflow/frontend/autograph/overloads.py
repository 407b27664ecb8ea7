"""Python's builtins, for graph tensors too."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import weirflow
from weirflow.frontend import nest
from weirflow.frontend.autograph import lists, numbers, operators, sequences
from weirflow.frontend.autograph.api import context
from weirflow.frontend.autograph.control import check_is_new
from weirflow.frontend.autograph.operators import any_of, binary, is_symbolic, not_, truth
from weirflow.frontend.autograph.values import fixed, growing_in, refuse
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops


def _len(value: Any, /) -> Any:
    if growing_in(value) is not None:
        return lists.length(value)
    if isinstance(value, sequences.Sequence):
        count = value.count
    elif is_symbolic(value):
        count = sequences.length_of(convert_to_tensor(value))
    else:
        return len(value)
    return numbers.as_number(count) if isinstance(count, Tensor) else count


def _range(*bounds: Any) -> Any:
    return sequences.of_range(*bounds) if any(map(is_symbolic, bounds)) else range(*bounds)


def _converter(cls: type, dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs or not is_symbolic(args[0]):
            return cls(*args, **kwargs)
        tensor = numbers.wide(args[0])
        tensor = operators.as_scalar(args[0], f"{cls.__name__}()") if tensor is None else tensor
        if tensor.dtype is dtypes.string:
            tensor = ops.StringToNumber(tensor, out_type=dtype)
        return numbers.as_number(tensor, dtype)

    return convert


def _bool(value: Any = False, /) -> Any:
    test = truth(value)
    return test if type(test) is bool else numbers.as_number(test)


def _extreme(builtin: Callable[..., Any], beats: str) -> Callable[..., Any]:
    def extreme(*args: Any, **options: Any) -> Any:
        items = list(fixed(args[0])) if len(args) == 1 else list(args)
        key = options.get("key")
        if not items or (key is None and not any(map(operators.compares_symbolically, items))):
            return builtin(items, **options) if args else builtin()
        best, *others = [(item, key(item) if key else item) for item in items]
        for other in others:
            wins = truth(binary(beats, other[1], best[1]))
            best = operators.choose(wins, lambda: other, lambda: best)
        return best[0]

    return extreme


def _sum(items: Any, /, start: Any = 0) -> Any:
    if growing_in(items) is not None:
        return binary("add", start, lists.add_up(items))
    if is_symbolic(items):
        return binary("add", start, ops.Sum(items, 0))
    items = list(items)
    if not any(map(is_symbolic, [start, *items])):
        return sum(items, start)
    return functools.reduce(functools.partial(binary, "add"), items, start)


def _finds(items: Any, test: Callable[[Any], Any]) -> Any:
    """Whether the test holds of any item. It stops early only at one that Python can decide."""
    tests = []
    for item in fixed(items):
        tests.append(truth(test(item)))
        if tests[-1] is True:
            break
    return any_of(tests)


def _isinstance(value: Any, classes: Any, /) -> bool:
    tensor = numbers.wide(value)
    if tensor is None:
        return isinstance(value, classes)
    return issubclass(numbers.PYTHON_TYPES[tensor.dtype], classes)


def _type(*args: Any, **kwargs: Any) -> Any:
    tensor = numbers.wide(args[0]) if len(args) == 1 else None
    return type(*args, **kwargs) if tensor is None else numbers.PYTHON_TYPES[tensor.dtype]


def _divmod(a: Any, b: Any, /) -> Any:
    if is_symbolic(a) or is_symbolic(b):
        return binary("floordiv", a, b), binary("mod", a, b)
    return divmod(a, b)


def _round(number: Any, ndigits: int | None = None) -> Any:
    tensor = numbers.wide(number)
    if tensor is None or ndigits is not None:
        return round(number, ndigits)
    return numbers.as_number(
        ops.Round(tensor) if tensor.dtype.is_floating else tensor, dtypes.int64
    )


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    """A vector gives a vector, whose length need not be known."""
    if is_symbolic(items) and items.ndim == 1 and key is None:
        return weirflow.sort(items, direction="DESCENDING" if reverse else "ASCENDING")
    return _needing_values(sorted)(items, key=key, reverse=reverse)


def _next(iterator: Any, /, *default: Any) -> Any:
    check_is_new(iterator)
    return next(iterator, *default)


def _print(*values: Any, **options: Any) -> None:
    """Inside a tensor branch or loop, print when the graph runs."""
    leaves = nest.flatten([fixed(value) for value in values])
    are_numbers = [numbers.wide(leaf) is not None for leaf in leaves]
    if executing_eagerly() or not (context.snapshots or any(are_numbers)):
        return print(*values, **options)
    positions = [number for number, leaf in enumerate(leaves) if is_symbolic(leaf)]
    tensors = [numbers.wide(leaves[n]) if are_numbers[n] else leaves[n] for n in positions]
    layout = nest.pack_sequence_as(values, leaves)  # A copy, which later changes don't reach.

    def show(*results: Any) -> None:
        shown = list(leaves)
        for number, result in zip(positions, results, strict=True):
            shown[number] = result.numpy().item() if are_numbers[number] else result
        print(*nest.pack_sequence_as(layout, shown), **options)

    weirflow.py_function(show, tensors, [])


def _needing_values(builtin: Callable[..., Any]) -> Callable[..., Any]:
    """A builtin that would accept a stand-in for a number, and give the wrong answer."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(type(x) is SymbolicTensor and numbers.wide(x) is not None for x in args[:1]):
            refuse(
                f"{builtin.__name__}() is given a number that depends on a tensor, and is not "
                "known while tracing.\nUse tensor operations."
            )
        return builtin(*map(fixed, args), **kwargs)

    return checked


OVERLOADS: dict[Any, Callable[..., Any]] = {
    abs: functools.partial(operators.unary, "abs"),
    all: lambda items, /: not_(_finds(items, not_)),
    any: lambda items, /: _finds(items, truth),
    bool: _bool,
    divmod: _divmod,
    enumerate: sequences.enumerate_,
    float: _converter(float, dtypes.float64),
    int: _converter(int, dtypes.int64),
    isinstance: _isinstance,
    len: _len,
    max: _extreme(max, "gt"),
    min: _extreme(min, "lt"),
    next: _next,
    print: _print,
    range: _range,
    reversed: sequences.reversed_,
    round: _round,
    sorted: _sorted,
    sum: _sum,
    type: _type,
    zip: sequences.zip_,
}
_NEEDING_VALUES: tuple[Any, ...] = (str, repr, format, hash, set, map, filter, iter)
OVERLOADS.update({builtin: _needing_values(builtin) for builtin in _NEEDING_VALUES})


def method_of_container(method: Any) -> Any:
    """A built-in method of a list, dict or set, checked for values that it would misread."""
    owner, name = method.__self__, method.__name__
    if type(owner) is list:
        if name not in ("append", "extend", "copy", "clear"):
            fixed(owner)
        return method
    return _needing_values(method) if isinstance(owner, dict | set | str) else method
