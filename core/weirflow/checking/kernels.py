"""Checks of an op's kernels and shape function, made eagerly."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weirflow.checking.report import Skip
from weirflow.checking.trial import Trial, assert_close, flatten, is_refused, require
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation
from weirflow.ir.shapes import Dims, are_compatible, format_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry import catalog
from weirflow.registry.binding import named_attributes
from weirflow.registry.definition import Node
from weirflow.runtime import allocator

_HALVES = (dtypes.float16, dtypes.bfloat16)


def check_runs(trial: Trial) -> None:
    """The op runs on the sample, or refuses it if the sample says that it must."""
    if trial.sample.fails:
        require(is_refused(trial.call), "the op accepted a sample that must fail")
    else:
        expected = trial.op.signature.output_dtypes(trial.attrs)
        require([y.dtype for y in trial.outputs] == expected, "the outputs have the wrong dtypes")


def check_values(trial: Trial) -> None:
    """The kernel agrees with the reference, with the NumPy kernel and with the composite."""
    trial.need_repeatable()
    op, answers = trial.op, {}
    used = op._find_kernel(trial.attrs)
    if reference := op._rules.get("reference"):
        answers["the reference"] = _call_on_arrays(trial, reference, widen=False)
    for kernel in op._kernels:
        if kernel is not used and not kernel.is_native and kernel.applies("CPU", trial.attrs):
            answers["the NumPy kernel"] = _call_on_arrays(trial, kernel.code, kernel.widen)
    if used and (composite := op._rules.get("composite")):
        answers["the composite"] = flatten(composite(Node(op.name, trial.inputs, trial.attrs)))
    if not answers:
        raise Skip("the op has no reference, and no second kernel to compare with")
    for source, answer in answers.items():
        trial.compare(trial.outputs, answer, f"against {source}")


def _call_on_arrays(trial: Trial, function: Callable[..., Any], widen: bool) -> list[Any]:
    signature = trial.op.signature
    arrays = [
        array.astype(np.float32) if widen and x.dtype in _HALVES else array
        for array, x in zip(trial.arrays, trial.inputs, strict=True)
    ]
    keywords = named_attributes(function, trial.attrs)
    result = function(*signature.group(arrays, trial.attrs), **keywords)
    if signature.has_one_output:
        return [result]
    return list(result) if isinstance(result, np.ndarray) else flatten(result)


def check_shapes(trial: Trial) -> None:
    """However little the shape function is told, what it says is true of the results."""
    for inputs in _partly_known(trial.inputs):
        given = ", ".join(format_dims(x.dims) for x in inputs)
        try:
            kinds = trial.op._infer(inputs, trial.attrs)
        except Exception as error:
            raise AssertionError(f"the shape function raised {error!r} for {given}") from error
        for index, (kind, output) in enumerate(zip(kinds, trial.outputs, strict=True)):
            require(
                are_compatible(kind.dims, output.dims),
                f"for {given}, the shape function says that output {index} is "
                f"{format_dims(kind.dims)}, but it is {format_dims(output.dims)}",
            )


def _partly_known(inputs: list[Tensor]) -> Iterator[list[Tensor]]:
    """The inputs with values, sizes or ranks hidden: all at once, and then one at a time."""
    yield inputs
    yield [_placeholder(x, x.dims) for x in inputs]
    yield [_placeholder(x, (None,) * len(x.shape)) for x in inputs]
    yield [_placeholder(x, None) for x in inputs]
    for index, x in enumerate(inputs):
        sizes = tuple(x.shape)
        one_hidden = [(*sizes[:axis], None, *sizes[axis + 1 :]) for axis in range(len(sizes))]
        for dims in dict.fromkeys([sizes, *one_hidden, (None,) * len(sizes), None]):
            yield [*inputs[:index], _placeholder(x, dims), *inputs[index + 1 :]]


def _placeholder(model: Tensor, dims: Dims) -> Tensor:
    attrs = {"dtype": model.dtype, "shape": dims}
    node = Operation(Graph(), catalog.lookup("Placeholder"), [], attrs, "input")
    return node.add_output(Kind(model.dtype, dims))


def check_inputs(trial: Trial) -> None:
    """Running the op leaves its inputs as they were."""
    before = trial.arrays
    inputs = trial.inputs
    trial.run(inputs)
    for index, (x, array) in enumerate(zip(inputs, before, strict=True)):
        assert_close(x, array, f"the op changed its input {index}", tolerance=0)


def check_leaks(trial: Trial) -> None:
    """Memory in use does not keep growing from call to call."""
    growing = dict(_meters())
    for calls in (4, 8, 16, 64, 256):  # Caches fill in the first rounds; a leak grows in all.
        with _own_garbage_only():
            before = {name: read() for name, read in growing.items()}
            for _ in range(calls):
                trial.run_arrays(trial.arrays)
            gc.collect()
            growth = {name: read() - before[name] for name, read in growing.items()}
        growing = {name: read for name, read in growing.items() if growth[name] >= calls * 0.75}
        if not growing:
            return
    raise AssertionError(f"each call leaks {' and '.join(growing)}")


@contextlib.contextmanager
def _own_garbage_only() -> Iterator[None]:
    """Hide older objects from the collector: freeing them would mask a leak, and walking them is
    slow. Collections must still be full ones, since only those empty Python's free lists."""
    gc.freeze()
    try:
        gc.collect()
        yield
    finally:
        gc.unfreeze()


class _MallocInfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


@functools.cache
def _meters() -> dict[str, Callable[[], int]]:
    meters = {"tensor memory": allocator.live_blocks, "Python objects": sys.getallocatedblocks}
    if sys.platform == "linux" and (info := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        info.restype = _MallocInfo
        meters["memory from malloc"] = lambda: info().used // 16
    return meters
