"""Eager ops inside `wf.device("/gpu:0")`, or on tensors that a GPU holds."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from weirflow.devices import inventory
from weirflow.devices.cuda import binding, lists
from weirflow.devices.cuda.gpu import Gpu, gpu_at, lane, settle
from weirflow.devices.cuda.steps import KernelStep, Step
from weirflow.devices.cuda.tensors import GpuTensor, as_tensor, to_gpu
from weirflow.frontend.apply import raise_as_in_a_graph
from weirflow.frontend.devices import current_device
from weirflow.ir import dtypes
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import is_known
from weirflow.registry.definition import Op
from weirflow.registry.kernels import Attrs
from weirflow.runtime.dispatch import current
from weirflow.runtime.tensor import SMALL
from weirflow.runtime.values import EagerTensor, from_numpy
from weirflow.runtime.workspace import with_place

_MOST_COUNTERS = 64

Call = Callable[[Sequence[EagerTensor]], list[EagerTensor]]


def is_counter(kind: Any) -> bool:
    """Whether a tensor is a few integers or booleans: a counter, a shape or a predicate."""
    is_integral = kind.dtype.is_integer or kind.dtype.is_bool
    return is_integral and is_known(kind.dims) and math.prod(kind.dims) <= _MOST_COUNTERS


def gpu_for(inputs: Sequence[Any]) -> Gpu | None:
    """The one that is asked for, or else, unless a CPU is, the first that holds an input."""
    if (index := current().gpu) is not None:
        return gpu_at(index)
    if "CPU" in current_device():
        return None
    return next((x._gpu for x in inputs if isinstance(x, GpuTensor)), None)


def _stays_on_host(op: Op, attrs: Attrs, inputs: Sequence[EagerTensor]) -> bool:
    if any(x._remote is not None for x in inputs):
        return False
    if op.name in lists.READERS:
        return True
    if not all(is_counter(x) for x in inputs if x.dtype.is_numpy_compatible):
        return False
    try:
        kinds = op._infer(inputs, attrs)
    except ValueError:
        return True
    return all(is_counter(kind) or kind.dtype is dtypes.variant for kind in kinds)


def placed(tensor: EagerTensor) -> EagerTensor:
    """A new constant, on the GPU that is asked for. A small one keeps its copy on the host."""
    if tensor._remote is not None or is_counter(tensor) or not binding.fits_a_gpu(tensor.dtype):
        return tensor
    is_small = math.prod(tensor.dims) * tensor.dtype.size <= SMALL
    try:
        with gpu_at(current().gpu or 0) as gpu:
            return as_tensor(gpu, to_gpu(gpu, tensor), tensor if is_small else None)
    except Exception as error:
        raise _with_line(error, "A constant") from None


def _with_line(error: Exception, title: str) -> BaseException:
    return with_place(error, f"{title}{at(user_line())}")


def chosen_call(
    op: Op, attrs: Attrs, inputs: Sequence[EagerTensor], on_host: Call | None
) -> Call | None:
    """What runs the op: a GPU's kernel, or the host's, or None for its composite."""
    if (gpu := gpu_for(inputs)) is None or _stays_on_host(op, attrs, inputs):
        return on_host
    if op.name in binding.PASSING_ON:
        count = len(op.signature.output_dtypes(attrs))
        if all(binding.fits_a_gpu(x.dtype) or x._remote is not None for x in inputs):
            return functools.partial(run, gpu, op, Step(lambda args: args[:count]))
    if (step := binding.step_for(op, attrs)) is not None:
        return functools.partial(run, gpu, op, step)
    if binding.has_composite(op, attrs):
        return None
    if (
        not inventory.may_fall_back()
        and current().gpu is not None
        and binding.is_numeric(op, attrs)
    ):
        raise no_kernel(f"{op.title}{at(user_line())}")
    return on_host


def no_kernel(place: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{place}: there is no GPU kernel for it with these dtypes, and soft placement has been "
        "turned off.\nPut it on /cpu:0, or call wf.config.set_soft_device_placement(True)."
    )


def run(gpu: Gpu, op: Op, step: Step, inputs: Sequence[EagerTensor]) -> list[EagerTensor]:
    """One step. It waits only if its kernel could meet a bad value."""
    outer, lane.label = lane.label, ""
    try:
        with gpu:
            args = [
                to_gpu(gpu, x) if index not in step.host_inputs
                else x if x.dtype is dtypes.resource
                else np.asarray(x)
                for index, x in enumerate(inputs)
            ]  # fmt: skip
            try:
                results = step.run(args)
            finally:
                settle()
    except Exception as error:
        placed = _with_line(error, op.title)
        if isinstance(placed, InvalidArgumentError) and isinstance(step, KernelStep):
            raise_as_in_a_graph(placed, op, inputs, step.attrs)
        raise placed from placed.__cause__
    finally:
        lane.label = outer
    return [
        from_numpy(y) if index in step.host_outputs else as_tensor(gpu, y)
        for index, y in enumerate(results)
    ]
