"""Calls from a graph into Python code that takes and returns arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    Draw,
    DType,
    Node,
    Sample,
    Traits,
    as_dtype,
    constant,
    convert_to_tensor,
    executing_eagerly,
    op,
    string,
)

_SIGNATURE = "(input: list[Tin], *, token: object, Tout: list[type]) -> output: list[Tout]"


def _check_callable(node: Node) -> None:
    if not callable(node.attrs["token"]):
        raise ValueError("A Python callback runs only in the process that built its graph.")


@op("PyFunc" + _SIGNATURE, traits=Traits(stateful=True))
def stateful_op(node: Node) -> None:
    """Calls a Python function on arrays."""
    _check_callable(node)


@op("PyFuncStateless" + _SIGNATURE)
def stateless_op(node: Node) -> None:
    """Calls a pure Python function on arrays."""
    _check_callable(node)


@op("PyEffect(input: list[Tin], *, token: object)", traits=Traits(stateful=True))
def effect_op(node: Node) -> None:
    """Calls a Python function on arrays, for its effect alone."""
    _check_callable(node)


@effect_op.kernel
def _(input: list[np.ndarray], token: Any) -> None:
    _call(token, input, [])


effect_op.samples(lambda draw: [Sample([draw(2)], token=len)])


def _call(
    function: Callable[..., Any], arrays: Sequence[np.ndarray], dtypes: Sequence[DType]
) -> Sequence[Any]:
    """The function's results, one for each dtype. It may keep or change what it is given."""
    result = function(*(np.array(array) if array.ndim else array[()] for array in arrays))
    if not dtypes:
        return []
    is_several = isinstance(result, tuple | list) and (len(dtypes) > 1 or len(result) == 1)
    results = [] if result is None else result if is_several else [result]
    if len(results) != len(dtypes):
        raise ValueError(f"The callback gave {len(results)} results, but Tout has {len(dtypes)}.")
    return results


def _kernel(input: list[np.ndarray], token: Any, Tout: Sequence[DType]) -> list[np.ndarray]:
    results = _call(token, input, Tout)
    return [_as_array(*pair, index) for index, pair in enumerate(zip(results, Tout, strict=True))]


def _as_array(value: Any, dtype: DType, index: int) -> np.ndarray:
    """A copy, since the function may go on using what it returned."""
    if hasattr(value, "dtype") and (found := as_dtype(value.dtype)) is not dtype:
        raise ValueError(
            f"Result {index} of the callback is {found.name}, but Tout says {dtype.name}. "
            "Convert it with astype, or change Tout."
        )
    if isinstance(value, np.ndarray) and dtype is not string:
        return value.copy()
    return np.asarray(constant(value, dtype).numpy(), dtype.as_numpy_dtype)


def _samples(draw: Draw) -> Iterator[Sample]:
    dtype = draw.dtype
    yield Sample(
        [draw(2, 3), draw(0)], token=lambda x, y: (y, x.T), Tout=[dtype, dtype], gradient=False
    )
    yield Sample([draw()], token=lambda x: x, Tout=[dtype], gradient=False)
    yield Sample([draw(2)], token=lambda x: x, Tout=[dtype, dtype], fails=True)
    yield Sample([draw(2)], token="pyfunc_0", Tout=[dtype], fails=True)


for _op in (stateful_op, stateless_op):
    _op.kernel(_kernel)
    _op.samples(_samples)


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Call `func` on the values of `inp`, as arrays, each time that this runs.

    `Tout` is the dtype of its result, or a list of them. A gradient through it is an error. In a
    graph the results' shapes are unknown. Without `func` and `inp`, this is a decorator.
    """
    if Tout is None:
        raise TypeError(
            "numpy_function needs Tout: a dtype, or a list of them (which may be empty)."
        )
    if func is None:
        return functools.partial(numpy_function, Tout=Tout, stateful=stateful, name=name)
    if not callable(func):
        raise ValueError(f"numpy_function needs a function, but got {func!r}.")
    if inp is None:
        return functools.wraps(func)(lambda *xs: numpy_function(func, xs, Tout, stateful, name))
    if not isinstance(inp, list | tuple):
        raise TypeError(f"`inp` must be a list of tensors, not a {type(inp).__name__}.")
    is_list = isinstance(Tout, list | tuple)
    dtypes = [as_dtype(dtype) for dtype in (Tout if is_list else [Tout])]
    inputs = [convert_to_tensor(x) for x in inp]
    if executing_eagerly():
        arrays = [np.asarray(x.numpy(), x.dtype.as_numpy_dtype) for x in inputs]
        outputs = list(map(constant, _call(func, arrays, dtypes), dtypes))
        if outputs:  # Tapes must see where they came from, to refuse a gradient.
            results = [np.asarray(y) for y in outputs]
            outputs = stateful_op(inputs, token=lambda *_: results, Tout=dtypes)
        return (outputs or None) if is_list else outputs[0]
    definition = stateful_op if stateful else stateless_op
    # The wrapper makes any callable hashable.
    token = functools.partial(func)
    if not dtypes:
        return effect_op(inputs, token=token, name=name)
    outputs = definition(inputs, token=token, Tout=dtypes, name=name)
    return outputs if is_list else outputs[0]


def py_func(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """The older spelling of `numpy_function`."""
    return numpy_function(func, inp, Tout, stateful, name)
