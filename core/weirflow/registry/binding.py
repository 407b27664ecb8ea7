"""From an op and a node's attributes to something that the runtime can call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.errors import InternalError, InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.ir.specs import Kind
from weirflow.registry.definition import BUILT_IN, Op
from weirflow.registry.kernels import Attrs, KernelDefinition
from weirflow.runtime import values
from weirflow.runtime.dispatch import EagerCall, current
from weirflow.runtime.kernel import Kernel
from weirflow.runtime.values import EagerTensor

Made = TypeVar("Made")
_MOST_CACHED = 256


def remembered(make: Callable[[Op, Attrs], Made]) -> Callable[[Op, Attrs], Made]:
    """Keep the results on the op, unless an attribute could keep something large alive."""

    @functools.wraps(make)
    def find(op: Op, attrs: Attrs) -> Made:
        if not op.signature.has_plain_attrs:
            return make(op, attrs)
        # 0.0 and -0.0 are equal, so the key holds the text of floats too.
        key = (make, *attrs.items(), *[repr(attrs[name]) for name in op.signature.float_attrs])
        if (made := op._bound.get(key)) is None:
            made = make(op, attrs)
            if len(op._bound) >= _MOST_CACHED:
                op._bound.clear()
            op._bound[key] = made
        return made

    return find


@remembered
def bind_kernel(op: Op, attrs: Attrs) -> Kernel | None:
    """The op's best CPU kernel for these attributes, if it has one."""
    best = op._find_kernel(attrs)
    if best is None:
        return None
    outputs = op.signature.output_dtypes(attrs)
    if best.makes_function:
        return Kernel(None, best.code(attrs), {}, outputs)
    if not best.is_native:
        return Kernel(None, ArrayKernel(op, best, attrs), {}, outputs)
    spare = [k for k in op._kernels if not k.is_native and k.applies("CPU", attrs)]
    fallback = ArrayKernel(op, spare[-1], attrs) if spare else None
    configured = {**attrs, **best.configure(attrs)} if best.configure else attrs
    return Kernel(best.code, fallback, configured, outputs)


@remembered
def eager_call(op: Op, attrs: Attrs) -> EagerCall | None:
    """The op with these attributes as a function of eager tensors, if it has a kernel."""
    if (kernel := bind_kernel(op, attrs)) is None:
        return None
    best, verify = op._find_kernel(attrs), None
    if best and best.is_native and best.package not in BUILT_IN and op._expression is None:
        verify = functools.partial(_verify_shapes, op, attrs, best.package)
    return EagerCall(op, kernel, dict(attrs), op.signature.input_dtypes(attrs), verify)


def _verify_shapes(
    op: Op, attrs: Attrs, package: str, inputs: list[EagerTensor], outputs: list[EagerTensor]
) -> None:
    """Hold a package's native kernel to the shape function eagerly, as a plan does."""
    place = f"{op.title}{at(user_line())}"
    try:
        kinds = op._infer(inputs, attrs)
    except ValueError as error:
        raise InvalidArgumentError(f"{place}: {error}") from None
    for index, (output, kind) in enumerate(zip(outputs, kinds, strict=True)):
        if not are_compatible(output.dims, kind.dims):
            fault = _wrong_shape(output, kind, index)
            raise InternalError(f"{place}: The kernel from {package} returned {fault}.")


def _wrong_shape(output: EagerTensor, kind: Kind, index: int) -> str:
    return (
        f"shape {format_dims(output.dims)} as output {index}, but the shape function said "
        f"{format_dims(kind.dims)}"
    )


def named_attributes(function: Callable[..., Any], attrs: Attrs) -> dict[str, Any]:
    """Those attributes that the function has parameters for; all, if it takes `**`."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return dict(attrs)
    return {p.name: attrs[p.name] for p in parameters if p.name in attrs}


def flat_results(op: Op, results: Any) -> Sequence[Any]:
    """What a Python kernel returned, as one item for each output tensor."""
    outputs = op.signature.outputs
    if op.signature.has_one_output:
        return results if type(results) is tuple and len(results) != 1 else (results,)
    if not outputs or results is None:
        return ()
    if not isinstance(results, list | tuple):
        return (results,)
    if len(outputs) == 1 or len(results) != len(outputs):
        return results
    pairs = zip(outputs, results, strict=True)
    return [item for output, result in pairs for item in (result if output.is_list else [result])]


def _is_short_float(dtype: DType) -> bool:
    return dtype is dtypes.float16 or dtype is dtypes.bfloat16


class ArrayKernel:
    """A NumPy kernel as a function of tensors, held to what the shape function says."""

    def __init__(self, op: Op, kernel: KernelDefinition, attrs: Attrs) -> None:
        self._op, self._kernel, self._attrs = op, kernel, attrs
        self._keywords: dict[str, Any] | None = None

    def __call__(self, inputs: list[EagerTensor]) -> list[EagerTensor]:
        op, attrs = self._op, self._attrs
        try:
            kinds = op._infer(inputs, attrs)
        except ValueError as error:
            raise InvalidArgumentError(str(error)) from None
        if self._keywords is None:
            self._keywords = named_attributes(self._kernel.code, attrs)
        arrays = op.signature.group([self._array(tensor) for tensor in inputs], attrs)
        state = current()  # A kernel that calls ops does so eagerly, and unobserved.
        outer, state.graph, state.recorders = (state.graph, state.recorders), None, ()
        try:
            with np.errstate(all="ignore"):
                results = self._kernel.code(*arrays, **self._keywords)
        finally:
            state.graph, state.recorders = outer
        flat = flat_results(op, results)
        if len(flat) != len(kinds):
            raise self._fault(f"{len(flat)} outputs, but the op has {len(kinds)}")
        return [
            self._tensor(*pair, index) for index, pair in enumerate(zip(flat, kinds, strict=True))
        ]

    def _array(self, tensor: EagerTensor) -> Any:
        if not tensor.dtype.is_numpy_compatible:
            return tensor
        array = np.asarray(tensor)
        widen = self._kernel.widen and _is_short_float(tensor.dtype)
        return array.astype(np.float32) if widen else array

    def _tensor(self, result: Any, kind: Kind, index: int) -> EagerTensor:
        if not isinstance(result, EagerTensor):
            is_text = kind.dtype is dtypes.string and not isinstance(result, np.ndarray)
            array = np.array(result, object) if is_text else np.asarray(result)
            if self._kernel.widen and _is_short_float(kind.dtype) and array.dtype.kind == "f":
                with np.errstate(over="ignore"):
                    array = array.astype(kind.dtype.as_numpy_dtype)
            try:
                result = values.from_numpy(array)
            except TypeError:
                raise self._fault(f"{type(result).__name__} as output {index}") from None
        if result.dtype is not kind.dtype:
            raise self._fault(f"{result.dtype.name} as output {index}, not {kind.dtype.name}")
        if not are_compatible(result.dims, kind.dims):
            raise self._fault(_wrong_shape(result, kind, index))
        return result

    def _fault(self, what: str) -> InternalError:
        return InternalError(f"The kernel from {self._kernel.package} returned {what}.")
