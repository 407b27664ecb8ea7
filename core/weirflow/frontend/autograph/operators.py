"""The expressions of converted code. On Python values, each does what Python does."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from weirflow.frontend.autograph import lists, numbers
from weirflow.frontend.autograph.values import (
    UNDEFINED,
    Partial,
    fixed,
    growing_in,
    load,
    refuse,
)
from weirflow.frontend.conversion import constant, convert_to_tensor, convert_together
from weirflow.frontend.scopes import executing_eagerly
from weirflow.frontend.variables import Variable
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import element_count, format_dims
from weirflow.ir.tensor import Operand
from weirflow.registry.catalog import ops

Thunk = Callable[[], Any]


def is_symbolic(value: Any) -> bool:
    """Whether it is a tensor or variable whose value is not known while tracing."""
    if type(value) is SymbolicTensor:
        return True
    return isinstance(value, Variable) and not executing_eagerly()


def as_scalar(value: Any, use: str) -> Any:
    """A symbolic value of one element as a scalar tensor."""
    tensor = convert_to_tensor(value)
    if tensor.dims is not None and any(size not in (1, None) for size in tensor.dims):
        count = element_count(tensor.dims)
        raise ValueError(
            f"The {use}{at(user_line())} needs one element, but this tensor has the shape "
            f"{format_dims(tensor.dims)}.{' Use wf.reduce_any or wf.reduce_all.' if count else ''}"
        )
    return tensor if tensor.dims == () else ops.Reshape(tensor, constant([], dtypes.int32))


def truth(value: Any) -> Any:
    """A Python bool or, for a symbolic value, a scalar bool tensor."""
    if type(value) is bool:
        return value
    if not is_symbolic(value):
        return bool(value) if growing_in(value) is None else truth(lists.length(value))
    tensor = numbers.wide(value)
    tensor = as_scalar(value, "condition") if tensor is None else tensor
    if tensor.dtype is dtypes.bool_:
        return tensor
    return ops.NotEqual(tensor, "" if tensor.dtype is dtypes.string else 0)


def not_(value: Any) -> Any:
    test = truth(value)
    return not test if type(test) is bool else numbers.as_number(ops.LogicalNot(test))


def choose(test: Any, if_true: Thunk, if_false: Thunk, *roots: Any) -> Any:
    """A conditional expression. `test` is a result of `truth`."""
    if type(test) is bool:
        return if_true() if test else if_false()
    from weirflow.frontend.autograph.branches import add_if

    return add_if(numbers.to_bool(test), (if_true, if_false), roots=roots)


def and_(first: Any, second: Thunk) -> Any:
    return choose(truth(first), second, lambda: first, second)


def or_(first: Any, second: Thunk) -> Any:
    return choose(truth(first), lambda: first, second, second)


def is_(a: Any, b: Any, expected: bool = True, text: str = "is") -> Any:
    """`a is b`, or with `expected` false `a is not b`. `text` is how the user wrote it."""
    a, b = (b, a) if a is None or type(a) is bool else (a, b)
    while type(a) is Partial and a.missing is UNDEFINED:
        a = load(Partial((a.value,), a.present, a.missing, a.label))[0]
    if type(a) is Partial and b is None:
        return not_(a.present) if expected else numbers.as_number(a.present)
    a, b = load(a), load(b)
    if a is b or b is None:
        return (a is b) == expected
    if type(b) is bool and (dtype := numbers.wide_dtype(a)) and numbers.wide(a) is not None:
        return binary("eq" if expected else "ne", a, b) if dtype is dtypes.bool_ else not expected
    if any(type(x) is SymbolicTensor and x in numbers.notes(x) for x in (a, b)):
        refuse(
            f"`{text}` tests the identity of a value that a tensor `if` or loop has made into a "
            "new tensor.\nCompare with ==, or test the value itself."
        )
    return not expected


def compares_symbolically(value: Any) -> bool:
    """Whether comparing it gives a graph tensor, as even a captured eager tensor does."""
    return is_symbolic(value) or (isinstance(value, Operand) and not executing_eagerly())


def _contains(item: Any, container: Any) -> Any:
    if compares_symbolically(container) or (
        compares_symbolically(item) and isinstance(container, Operand | np.ndarray)
    ):
        pair = convert_together(container, item)
        found = ops.Reshape(ops.Equal(*pair), [-1])
        return numbers.as_number(ops.Any(found, 0))
    is_literal = type(fixed(container)) in (list, tuple)
    if compares_symbolically(item) and type(container) is range and container.step == 1:
        return _is_in_range(item, container.start, container.stop)
    if not compares_symbolically(item) and not (
        is_literal and any(map(compares_symbolically, container))
    ):
        return item in container
    if not is_literal and not isinstance(container, range) and numbers.wide(item) is None:
        return item in container  # A graph tensor is a key by its identity.
    return any_of([x is item or truth(binary("eq", item, x)) for x in container])


def _is_in_range(item: Any, start: int, stop: int) -> Any:
    is_between = and_(binary("ge", item, start), lambda: binary("lt", item, stop))
    if not item.dtype.is_floating:
        return is_between
    return and_(is_between, lambda: binary("eq", binary("mod", item, 1), 0))


def any_of(tests: list[Any]) -> Any:
    """Whether any of these results of `truth` holds."""
    tensors = [test for test in tests if type(test) is not bool]
    if not tensors or any(test is True for test in tests):
        return any(test is True for test in tests)
    return numbers.as_number(functools.reduce(ops.LogicalOr, tensors))


class _Operators(dict[str, Callable[..., Any]]):
    def __missing__(self, name: str) -> Callable[..., Any]:
        return self.setdefault(name, getattr(operator, f"__{name}__"))


_OPERATORS = _Operators()
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "in": _contains,
    "not_in": lambda item, container: not_(_contains(item, container)),
    "is": is_,
    "is_not": functools.partial(is_, expected=False),
}


def unary(name: str, value: Any) -> Any:
    tensor = numbers.wide(value)
    if tensor is None:
        return _OPERATORS[name](value)
    if tensor.dtype is dtypes.bool_:
        tensor = numbers.cast(tensor, dtypes.int64)
    return numbers.as_number(_OPERATORS[name](tensor))


def binary(name: str, a: Any, b: Any) -> Any:
    if name in _TESTS:
        return _TESTS[name](a, b)
    if numbers.wide(a) is not None or numbers.wide(b) is not None:
        return numbers.combine(name, _OPERATORS[name], a, b)
    if name not in ("add", "iadd"):
        fixed(a), fixed(b)
    return _OPERATORS[name](a, b)


def compare(names: tuple[str, ...], a: Any, b: Any, *later: Thunk) -> Any:
    """`a < b < later[0]() ...`, with these operators."""
    first = binary(names[0], a, b)
    if not later:
        return first
    return choose(
        truth(first), lambda: compare(names[1:], b, later[0](), *later[1:]), lambda: first, *later
    )


def get_item(container: Any, key: Any) -> Any:
    if growing_in(container) is not None and type(key) is not slice:
        return lists.get_item(container, key)
    if isinstance(container, np.ndarray):
        parts = key if type(key) is tuple else (key,)
        return (constant(container) if any(map(is_symbolic, parts)) else container)[key]
    if not is_symbolic(key) or isinstance(container, Operand):
        return fixed(container)[key]
    if isinstance(container, list | tuple | range):
        return _item_at(list(container), key)
    if isinstance(container, dict) and numbers.wide(key) is not None:
        refuse("the key of this dict depends on a tensor.\nUse a list or a tensor for the table.")
    return container[key]


def _item_at(items: list[Any], index: Any) -> Any:
    """An item of a Python list, at an index that is a tensor."""
    kinds = [numbers.wide_dtype(item) for item in items]
    dtype = lists.dtype_of(items)
    if dtype is None:
        refuse(
            "the index of this list depends on a tensor, so its items must be numbers, or tensors "
            "of one dtype and shape.\nTo choose among other things, use wf.switch_case."
        )
    if all(kinds):
        dtype = max(filter(None, kinds), key=numbers.WIDE.index)
    rows = [
        numbers.to_tensor(x, dtype) if kind else x for x, kind in zip(items, kinds, strict=True)
    ]
    item = ops.Pack(rows)[index]
    return numbers.as_number(item) if all(kinds) else item


def bind(target: Any, value: Any) -> Any:
    """`name := value`, where `target` is `lambda: name`."""
    if target.__closure__:
        target.__closure__[0].cell_contents = value
    else:
        target.__globals__[target.__code__.co_names[0]] = value
    return value


def printable(value: Any) -> Any:
    """The value, unless formatting it now would not show what Python would have had."""
    if numbers.wide(value) is not None:
        refuse(
            "a number that depends on a tensor is put in a string while tracing.\n"
            "Pass it to print as an argument of its own, or use wf.strings.format."
        )
    return fixed(value)


def is_sequence(subject: Any, length: int) -> bool:
    """Whether a sequence pattern of this length can match."""
    match fixed(subject):
        case [*items]:
            return len(items) == length
    return False
