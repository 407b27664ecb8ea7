"""The kinds of GPU kernel that an op can have, each as a step."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from weirflow.codegen.expression import Expression
from weirflow.codegen.floats import HALVES
from weirflow.devices.cuda import copies, expressions, launching
from weirflow.devices.cuda.gpu import Array, current_gpu, lane
from weirflow.devices.cuda.steps import COPY_OF, VIEW_OF, KernelStep, Layout, Operands, Shape, Step
from weirflow.ir.dtypes import DType, float32, float64, int32, int64
from weirflow.ir.errors import InternalError, InvalidArgumentError
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.registry.binding import eager_call, flat_results, named_attributes
from weirflow.registry.definition import Op
from weirflow.registry.kernels import Attrs, KernelDefinition
from weirflow.runtime.dispatch import current
from weirflow.runtime.kernel import Kernel
from weirflow.runtime.values import from_numpy


class ExpressionStep(KernelStep):
    """An element-wise op or a fused chain."""

    def __init__(self, op: Op, attrs: Attrs, expression: Expression) -> None:
        super().__init__(op, attrs)
        self._expression = expression

    def compute(self, args: list[Any], layout: Layout) -> Sequence[Any]:
        return expressions.evaluate(self._expression, args)


class _RegisteredStep(KernelStep):
    def __init__(self, op: Op, attrs: Attrs, kernel: KernelDefinition) -> None:
        names = [y.name for y in op.signature.outputs for _ in y.dtypes(attrs)]
        host_outputs = [index for index, name in enumerate(names) if name in kernel.host]
        super().__init__(op, attrs, op.signature.positions(kernel.host, attrs), host_outputs)
        self._kernel = kernel

    def can_capture(self, shapes: Sequence[Shape] | None) -> bool:
        promise = self._kernel.capturable
        if callable(promise) and shapes is not None:
            grouped = self.op.signature.group(shapes, self.attrs)
            promise = promise(*grouped, **named_attributes(promise, self.attrs))
        return bool(promise) and super().can_capture(shapes)


class CupyStep(_RegisteredStep):
    """A Python function of CuPy arrays, held to what the shape function says."""

    @functools.cached_property
    def _keywords(self) -> dict[str, Any]:
        return named_attributes(self._kernel.code, self.attrs)

    @functools.cached_property
    def _widened(self) -> tuple[list[int], dict[int, DType]]:
        """The inputs and the outputs that the kernel sees as float32."""
        signature, halves = self.op.signature, HALVES if self._kernel.widen else ()
        return (
            [i for i, dtype in enumerate(signature.input_dtypes(self.attrs)) if dtype in halves],
            {i: t for i, t in enumerate(signature.output_dtypes(self.attrs)) if t in halves},
        )

    def compute(self, args: list[Any], layout: Layout) -> Sequence[Any]:
        wide_inputs, wide_outputs = self._widened
        if wide_inputs or wide_outputs:
            args, wide = list(args), np.dtype(np.float32)
            for index in wide_inputs:
                is_host = index in self.host_inputs
                x = args[index]
                args[index] = x.astype(wide) if is_host else expressions.converted(x, float32)
            lane.outputs = [
                (dims, wide if index in wide_outputs else dtype)
                for index, (dims, dtype) in enumerate(layout.outputs)
            ]
        state = current()  # A kernel that calls ops does so eagerly, and unobserved.
        outer, state.graph, state.recorders = (state.graph, state.recorders), None, ()
        try:
            results = self._kernel.code(
                *self.op.signature.group(args, self.attrs), **self._keywords
            )
        except ValueError as error:  # The CPU's native kernels give the bare message.
            raise InvalidArgumentError(str(error)) from error
        finally:
            state.graph, state.recorders = outer
        flat = flat_results(self.op, results)
        if len(flat) != len(layout.outputs):
            raise self._fault(f"{len(flat)} outputs, but the op has {len(layout.outputs)}")
        checked = [self._checked(y, index) for index, y in enumerate(flat)]
        for index, dtype in wide_outputs.items():
            checked[index] = expressions.converted(checked[index], dtype)
        return checked

    def _checked(self, result: Any, index: int) -> Any:
        cupy, (dims, dtype) = current_gpu().cupy, lane.outputs[index]
        if index in self.host_outputs:
            result = np.asarray(result)
        elif not isinstance(result, cupy.ndarray):
            raise self._fault(f"{type(result).__name__} as output {index}, not a CuPy array")
        elif not result.flags.c_contiguous:
            result = cupy.ascontiguousarray(result)
        if result.dtype != dtype:
            raise self._fault(f"{result.dtype} as output {index}, not {dtype}")
        if result.shape != dims and not are_compatible(result.shape, dims):
            raise self._fault(
                f"shape {format_dims(result.shape)} as output {index}, but the shape function "
                f"said {format_dims(dims)}"
            )
        return result

    def _fault(self, what: str) -> InternalError:
        return InternalError(f"The GPU kernel from {self._kernel.package} returned {what}.")


class _NativeOperands(Operands):
    def __init__(self, args: Sequence[Any], outputs: list[Array], layout: Layout) -> None:
        super().__init__(args)
        self._outputs, self._layout, self._gpu = outputs, layout, current_gpu()
        self.stream: int = self._gpu.cupy.cuda.get_current_stream().ptr

    def allocate(self, index: int, dims: Shape) -> int:
        self._outputs[index] = self._gpu.empty(dims, self._layout.outputs[index][1])
        return self._outputs[index].data.ptr or 1  # NULL would mean that there is no memory.

    def scratch(self, size: int) -> int:
        self._scratch = self._gpu.empty((max(size, 1),), np.dtype(np.uint8))
        return self._scratch.data.ptr


class NativeStep(_RegisteredStep):
    """A kernel behind the C ABI, whose tensors' `data` is the GPU's memory."""

    @functools.cached_property
    def _checker(self) -> Kernel:
        attrs, configure = self.attrs, self._kernel.configure
        configured = {**attrs, **configure(attrs)} if configure else attrs
        return Kernel(self._kernel.code, None, configured, self.op.signature.output_dtypes(attrs))

    def compute(self, args: list[Any], layout: Layout) -> Sequence[Any]:
        gpu, preparation = current_gpu(), layout.preparation
        if preparation is None or preparation.outputs is None:
            raise InternalError(f"The GPU kernel from {self._kernel.package} has no `prepare`.")
        outputs: list[Array] = []
        for (dims, how, source, offset), (_, dtype) in zip(
            preparation.outputs, layout.outputs, strict=True
        ):
            if dims is None or how == VIEW_OF:
                outputs.append(
                    None if dims is None else gpu.view(args[source], dims, dtype, offset)
                )
                continue
            outputs.append(y := gpu.empty(dims, dtype))
            if how == COPY_OF:
                y.data.copy_from_device_async(args[source].data, y.nbytes)
        addresses = [
            0 if x is None else x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr or 1
            for x in (*args, *outputs)
        ]
        shapes = preparation.run(addresses, _NativeOperands(args, outputs, layout))
        for index, (y, dims) in enumerate(zip(outputs, shapes, strict=True)):
            if y is None and 0 not in dims:
                raise InternalError(f"The GPU kernel set no output {index}.")
            outputs[index] = gpu.empty(dims, layout.outputs[index][1]) if y is None else y
        return outputs


def numbering_attrs(op: Op, attrs: Attrs) -> Attrs | None:
    """The attributes for running an op that only rearranges on its elements' numbers."""
    names = {x.type_attr for x in op.signature.inputs if x.name in op.traits.rearranges}
    others = {x.type_attr for x in op.signature.inputs if x.name not in op.traits.rearranges}
    if len(names) != 1 or names & others or {y.type_attr for y in op.signature.outputs} != names:
        return None
    (name,) = names
    allowed = op.signature.types.get(name or "", [int64])
    dtype = next((each for each in (int64, float64) if each in allowed), None)
    return {**attrs, name: dtype} if name and dtype else None


class RearrangingStep(KernelStep):
    """An op that only moves elements and has no GPU kernel of its own. Its CPU kernel is run once
    on numbered elements, which shows where each goes."""

    def __init__(self, op: Op, attrs: Attrs, numbering: Attrs) -> None:
        self._moved = op.signature.positions(op.traits.rearranges, attrs)
        count = len(op.signature.input_dtypes(attrs))
        super().__init__(op, attrs, [index for index in range(count) if index not in self._moved])
        self._numbering = numbering

    def compute(self, args: list[Any], layout: Layout) -> Sequence[Any]:
        results, key = [], self.key_of(args)
        for index, (_, dtype) in enumerate(layout.outputs):
            numbers = launching.table(self._numbers, key, index)
            results.append(y := current_gpu().empty(numbers.shape, dtype))
            first = 1
            for x in [args[position] for position in self._moved]:
                copies.KERNELS.launch("pick", y.size, y, numbers, y.size, x, first, x.size)
                first += x.size
        return results

    def _numbers(self, key: tuple[Any, ...], index: int) -> np.ndarray:
        types = self.op.signature.input_dtypes(self._numbering)
        given = dict(zip(self.host_inputs, key[len(types) :], strict=True))
        inputs, first = [], 1
        for position, (dtype, shape) in enumerate(zip(types, key, strict=False)):
            if position in given:
                values = np.frombuffer(given[position], dtype.as_numpy_dtype)
            else:
                values = np.arange(first, first + math.prod(shape), dtype=dtype.as_numpy_dtype)
                first += values.size
            inputs.append(from_numpy(values.reshape(shape), borrow=True))
        call = eager_call(self.op, self._numbering)
        assert call is not None
        return np.asarray(call(inputs)[index], (int64 if first >> 31 else int32).as_numpy_dtype)


def _row(args: list[Any]) -> list[Array]:
    rows, index = args[0], args[1].item()
    if not rows.shape or not 0 <= index < rows.shape[0]:
        shape = format_dims(rows.shape)
        raise InvalidArgumentError(f"Index {index} is out of range for axis 0 of shape {shape}.")
    size = rows.nbytes // rows.shape[0]
    return [current_gpu().view(rows, rows.shape[1:], rows.dtype, index * size)]


ROW = Step(_row, host_inputs=(1, 2))
"""GatherV2 along the first axis by one index that the host has: a view, checked at once."""
