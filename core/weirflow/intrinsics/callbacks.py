"""`py_function`: eager code inside a graph, with a gradient.

Each call leaves a record of the ops that it ran, as one more output. The gradient is another such
call, which walks that record backwards. So the function runs once, each iteration of a loop has
its own record, and a record is freed like any other value.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Traits, op
from weirflow.runtime.boxes import box, unbox
from weirflow.runtime.values import from_numpy
from weirflow.transforms.activity import Step, carries_gradient
from weirflow.transforms.cotangents import dense, zeros_like
from weirflow.transforms.reverse import Recorder, backpropagate


class _Record(NamedTuple):
    """One call: `inputs` and `outputs` are the eager tensors that stood for the node's."""

    steps: list[Step]
    inputs: list[Tensor]
    outputs: list[Tensor]


@op(
    "EagerPyFunc(input: list[Tin], *, token: object, Tout: list[type])"
    " -> output: list[Tout], record: string",
    traits=Traits(stateful=True),
)
def callback_op(node: Node) -> list[Any]:
    """Calls a Python function on eager tensors."""
    if not callable(node.attrs["token"]):
        raise ValueError("A Python callback runs only in the process that built its graph.")
    return [*[None] * len(node.attrs["Tout"]), ()]


@callback_op.kernel
def _(input: list[np.ndarray], token: Callable[..., _Record]) -> list[Any]:
    record = token(input)
    return [record.outputs, box(record)]


def _tensors(arrays: Sequence[Any]) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else from_numpy(x) for x in arrays]


def _forward(function: Callable[..., Any], dtypes: list[DType], arrays: Sequence[Any]) -> _Record:
    inputs, recorder = _tensors(arrays), Recorder()
    if not any(map(carries_gradient, inputs)):
        return _Record([], inputs, _call(function, inputs, dtypes))
    with recorder.recording():
        return _Record(recorder.steps, inputs, _call(function, inputs, dtypes))


def _backward(arrays: Sequence[Any]) -> _Record:
    """Takes a record, its call's inputs, and the cotangents of its differentiable outputs."""
    carrier = arrays[0].base
    steps, inputs, outputs = unbox(carrier)
    cotangents, recorder = _tensors(arrays[1 + len(inputs) :]), Recorder()
    sources = list(filter(carries_gradient, inputs))
    with recorder.recording():
        seeds = zip(filter(carries_gradient, outputs), cotangents, strict=True)
        pairs = zip(backpropagate(steps, seeds, sources), sources, strict=True)
        found = [zeros_like(x) if gradient is None else dense(gradient) for gradient, x in pairs]
    return _Record(steps + recorder.steps, [carrier, *inputs, *cotangents], found)


@callback_op.gradient
def _(node: Node, *incoming: Tensor | None) -> list[Tensor | None]:
    cotangents = [dy for dy, y in zip(incoming, node.outputs, strict=True) if carries_gradient(y)]
    dtypes = [x.dtype for x in node.inputs if carries_gradient(x)]
    arguments = [node.outputs[-1], *node.inputs, *cotangents]
    found = iter(callback_op(arguments, token=_backward, Tout=dtypes).output)
    return [next(found) if carries_gradient(x) else None for x in node.inputs]


def _call(function: Callable[..., Any], inputs: list[Tensor], dtypes: list[DType]) -> list[Tensor]:
    result = function(*inputs)
    if not dtypes:
        return []
    is_several = isinstance(result, tuple | list) and (len(dtypes) > 1 or len(result) == 1)
    results = [] if result is None else result if is_several else [result]
    if len(results) != len(dtypes):
        raise ValueError(f"The callback gave {len(results)} results, but Tout has {len(dtypes)}.")
    return list(map(convert_to_tensor, results, dtypes))


def py_function(
    func: Callable[..., Any] | None = None,
    inp: Any = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """Call `func` eagerly on the values of `inp`, each time that this runs.

    `Tout` is the dtype or `TensorSpec` of its result, or a list of them. Gradients flow to `inp`
    through the ops that it runs. Without `func` and `inp`, this is a decorator.
    """
    if Tout is None:
        raise TypeError("py_function needs Tout: a dtype, or a list of them (which may be empty).")
    if func is None:
        return functools.partial(py_function, Tout=Tout, name=name)
    if not callable(func):
        raise ValueError(f"py_function needs a function, but got {func!r}.")
    if inp is None:
        return functools.wraps(func)(lambda *xs: py_function(func, xs, Tout, name))
    if not isinstance(inp, list | tuple):
        raise TypeError(f"`inp` must be a list of tensors, not a {type(inp).__name__}.")
    is_list = isinstance(Tout, list | tuple)
    specs = Tout if is_list else [Tout]
    dtypes = [as_dtype(spec.dtype if isinstance(spec, TensorSpec) else spec) for spec in specs]
    inputs = [convert_to_tensor(x) for x in inp]
    if executing_eagerly():
        outputs = _call(func, inputs, dtypes)
    else:
        token = functools.partial(_forward, func, dtypes)
        outputs, record = callback_op(inputs, token=token, Tout=dtypes, name=name)
        if not dtypes:
            return record.op
    for index, spec in enumerate(specs):
        if isinstance(spec, TensorSpec):
            outputs[index] = ops.EnsureShape(outputs[index], shape=spec.shape)
    return outputs if is_list else outputs[0]
