"""The steps of the ops on variables.

A variable's value is on the host, on a GPU or on both, and each side fetches it when it must (see
`runtime/variables.pxd`). An update makes a new array, and is made again if another thread has
changed the variable meanwhile.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from weirflow.devices.cuda import copies
from weirflow.devices.cuda.gpu import Array, current_gpu, lane
from weirflow.devices.cuda.steps import Step
from weirflow.devices.cuda.tensors import as_tensor, to_gpu
from weirflow.ir.dtypes import DType
from weirflow.ir.errors import FailedPreconditionError, InvalidArgumentError
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Op
from weirflow.registry.kernels import Attrs
from weirflow.runtime import variables
from weirflow.runtime.values import EagerTensor


def _read(handle: EagerTensor, dtype: DType) -> tuple[int, Array]:
    gpu, (version, value) = current_gpu(), variables.snapshot(handle)
    if value is None:
        raise FailedPreconditionError(
            f"The variable '{variables.name_of(handle)}' is not initialised. Run its initializer "
            "first."
        )
    if value.dtype is not dtype:
        raise InvalidArgumentError(f"'{variables.name_of(handle)}' has another dtype.")
    array = to_gpu(gpu, value)
    if array is not value._remote:
        variables.publish(handle, as_tensor(gpu, array), version, False)
    return version, array


def _may_have_failed() -> bool:
    return any(flag.is_armed for flag in lane.flags.values())


def _unless_failed(new: Array, old: Array | None) -> Array:
    """The old value if an earlier kernel has met a bad one, since the CPU would have stopped
    there. The GPU decides that where it can, so that the host need not wait."""
    gpu = current_gpu()
    is_alike = old is not None and (old.shape, old.dtype) == (new.shape, new.dtype)
    for other, flag in list(lane.flags.items()):
        if flag.is_armed and not (other is gpu and is_alike):
            with other:
                other.wait()
    if not _may_have_failed():
        return new
    result = gpu.empty(new.shape, new.dtype)
    copies.KERNELS.launch("unless_failed", new.size, result, new, old, gpu.flag.array, new.size)
    return result


def _assign(args: list[Any]) -> list[Any]:
    gpu, (handle, given) = current_gpu(), args
    while True:
        version, value = None, given
        if _may_have_failed():
            version, held = variables.snapshot(handle)
            value = _unless_failed(given, None if held is None else to_gpu(gpu, held))
        if variables.publish(handle, as_tensor(gpu, value), version, True):
            return []


def _updating(op: Op, attrs: Attrs, dtype: DType, whole: bool) -> Step | None:
    """The step that gives a variable `op(value, *inputs)`."""
    from weirflow.devices.cuda.binding import step_for

    if (inner := step_for(op, attrs)) is None:
        return None

    def update(args: list[Any]) -> list[Any]:
        handle, *inputs = args
        while True:
            version, old = _read(handle, dtype)
            if whole and inputs[0].shape != old.shape:
                raise InvalidArgumentError(
                    f"The variable '{variables.name_of(handle)}' has shape {list(old.shape)}, "
                    f"which does not fit {list(inputs[0].shape)}."
                )
            new = _unless_failed(inner.run([old, *inputs])[0], old)
            if variables.publish(handle, as_tensor(current_gpu(), new), version, True):
                return []

    return Step(update, [0, *inner.host_inputs])


def _scatter(attrs: Attrs) -> Step | None:
    op = getattr(ops, f"TensorScatter{attrs['mode'].title()}")
    defaults = {name: attribute.default for name, attribute in op.signature.attrs.items()}
    types = {"T": attrs["dtype"], "Tindices": attrs["Tindices"]}
    return _updating(op, defaults | types, attrs["dtype"], whole=False)


STEPS: dict[str, Callable[[Attrs], Step | None]] = {
    "ReadVariableOp": lambda a: Step(lambda args: [_read(args[0], a["dtype"])[1]], [0]),
    "AssignVariableOp": lambda _: Step(_assign, [0]),
    "AssignAddVariableOp": lambda a: _updating(ops.AddV2, {"T": a["dtype"]}, a["dtype"], True),
    "AssignSubVariableOp": lambda a: _updating(ops.Sub, {"T": a["dtype"]}, a["dtype"], True),
    "_ScatterVariable": _scatter,
}
