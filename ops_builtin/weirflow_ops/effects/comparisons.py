"""Assertions about values: `assert_equal`, `assert_positive` and their kin.

Each raises `InvalidArgumentError` at once where the values are known, and otherwise when the
graph runs. In a graph it returns the node; the `_v1` forms take `data` to show instead.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from weirflow.extend import (
    Tensor,
    constant_value,
    convert_together,
    errors,
    executing_eagerly,
    ops,
)
from weirflow_ops.effects.assertions import Assert

_Test = Callable[..., Any]


def _check(
    test: _Test,
    claim: str,
    operands: dict[str, Any],
    data: Any,
    summarize: int | None,
    message: Any,
    name: str | None,
) -> Any:
    """`test` takes the operands, as tensors or as arrays, and says where the claim holds."""
    tensors = dict(zip(operands, convert_together(*operands.values()), strict=True))
    holds: Tensor = test(*tensors.values())
    values = [constant_value(tensor) for tensor in tensors.values()]
    heading = f"Condition {claim} did not hold element-wise:"
    if all(value is not None for value in values):
        with np.errstate(all="ignore"):
            verdicts = np.asarray(holds if executing_eagerly() else test(*values))
        if not verdicts.all():
            known = dict(zip(tensors, values, strict=True))
            lines = _explain(heading, verdicts, known, summarize) if data is None else _texts(data)
            prefix = [] if message is None else _texts([message])
            raise errors.InvalidArgumentError("\n".join([*prefix, *lines]))
        if executing_eagerly():
            return None
    if data is None:
        data = [heading, *(part for label, x in tensors.items() for part in (f"{label} =", x))]
    if holds.dims != ():
        holds = ops.All(ops.Reshape(holds, [-1]), 0)
    return Assert(holds, [*([] if message is None else [message]), *data], summarize, name)


def _texts(items: Any) -> list[str]:
    values = [item if (value := constant_value(item)) is None else value.tolist() for item in items]
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in values]


def _explain(
    heading: str, verdicts: np.ndarray, values: dict[str, Any], summarize: int | None
) -> list[str]:
    count = 3 if summarize is None else verdicts.size if summarize < 0 else summarize
    places = np.flatnonzero(~verdicts)[:count]
    lines = [heading]
    if verdicts.ndim:
        lines.append(f"It fails first at {np.argwhere(~verdicts)[:count].tolist()}, where")
    for label, value in values.items():
        lines.append(f"{label} = {np.broadcast_to(value, verdicts.shape).flat[places]}")
    return lines


def _named(name: str, claim: str, *functions: Any) -> None:
    for function in functions:
        function.__name__ = function.__qualname__ = name
        function.__doc__ = f"Assert that `{claim}` holds for every element."


def _binary(title: str, test: _Test, symbol: str) -> tuple[_Test, _Test]:
    def v1(
        x: Any,
        y: Any,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: str | None = None,
    ) -> Any:
        return _check(test, f"x {symbol} y", {"x": x, "y": y}, data, summarize, message, name)

    def v2(
        x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> Any:
        return v1(x, y, None, summarize, message, name)

    _named(title, f"x {symbol} y", v1, v2)
    return v2, v1


def _against_zero(title: str, test: _Test, symbol: str) -> tuple[_Test, _Test]:
    def v1(
        x: Any,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: str | None = None,
    ) -> Any:
        claim = f"x {symbol} 0"
        return _check(lambda x: test(x, 0), claim, {"x": x}, data, summarize, message, name)

    def v2(
        x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> Any:
        return v1(x, None, summarize, message, name)

    _named(title, f"x {symbol} 0", v1, v2)
    return v2, v1


def _equal(x: Any, y: Any) -> Any:
    return ops.Equal(x, y) if isinstance(x, Tensor) else x == y


def _not_equal(x: Any, y: Any) -> Any:
    return ops.NotEqual(x, y) if isinstance(x, Tensor) else x != y


assert_equal, assert_equal_v1 = _binary("assert_equal", _equal, "==")
_, assert_none_equal_v1 = _binary("assert_none_equal", _not_equal, "!=")
assert_less, assert_less_v1 = _binary("assert_less", operator.lt, "<")
assert_less_equal, assert_less_equal_v1 = _binary("assert_less_equal", operator.le, "<=")
assert_greater, assert_greater_v1 = _binary("assert_greater", operator.gt, ">")
assert_greater_equal, assert_greater_equal_v1 = _binary("assert_greater_equal", operator.ge, ">=")
assert_positive, assert_positive_v1 = _against_zero("assert_positive", operator.gt, ">")
assert_negative, assert_negative_v1 = _against_zero("assert_negative", operator.lt, "<")
assert_non_negative, assert_non_negative_v1 = _against_zero(
    "assert_non_negative", operator.ge, ">="
)
assert_non_positive, assert_non_positive_v1 = _against_zero(
    "assert_non_positive", operator.le, "<="
)


def assert_none_equal(
    x: Any, y: Any, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Any:
    """Assert that `x != y` holds for every element."""
    return assert_none_equal_v1(x, y, None, summarize, message, name)


def assert_near_v1(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Any:
    """Assert that `|x - y| <= atol + rtol * |y|`. The tolerances default to ten epsilons."""
    x, y = convert_together(x, y)
    if not (x.dtype.is_floating or x.dtype.is_complex):
        raise TypeError(f"assert_near compares floats, not {x.dtype.name}. Use assert_equal.")
    real = x.dtype.real_dtype
    default = 10 * (2.0**-7 if real.name == "bfloat16" else float(np.finfo(real.name).eps))
    rtol, atol = (default if tolerance is None else tolerance for tolerance in (rtol, atol))
    operands = {"|x - y|": abs(x - y), "atol + rtol * |y|": abs(y) * rtol + atol}
    return _check(operator.le, " <= ".join(operands), operands, data, summarize, message, name)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Any:
    """Assert that `|x - y| <= atol + rtol * |y|`. The tolerances default to ten epsilons."""
    return assert_near_v1(x, y, rtol, atol, None, summarize, message, name)
