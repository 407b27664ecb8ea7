"""Runs element-wise expressions, and so fused chains, on arrays of the GPU."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.codegen import cuda_source
from weirflow.codegen.cuda_source import FLAT, SINGLE, STRIDED
from weirflow.codegen.expression import Expression, argument
from weirflow.codegen.floats import cast
from weirflow.devices.cuda.gpu import Array, current_gpu
from weirflow.devices.cuda.launching import Module, fault
from weirflow.ir.dtypes import DType, as_dtype

_BLOCK = 256
_MANY = 1 << 20  # Elements, from which on there are enough to give each thread four.
_ARGUMENT_BYTES = 4096

Shape = tuple[int, ...]


class _Launch(NamedTuple):
    module: Module
    name: str
    blocks: tuple[int]
    shape: Shape
    dims: Shape
    strides: list[Shape]
    dtypes: list[np.dtype]
    messages: list[str]


def _merged_axes(shape: Shape, shapes: Sequence[Shape]) -> tuple[list[int], list[list[bool]]]:
    """As few axes as can describe the broadcast, and for each which inputs run along it."""
    padded = [(1,) * (len(shape) - len(each)) + each for each in shapes]
    dims: list[int] = []
    present: list[list[bool]] = []
    for axis, size in enumerate(shape):
        along = [each[axis] != 1 for each in padded]
        if present and along == present[-1]:
            dims[-1] *= size
        elif size != 1:
            dims.append(size)
            present.append(along)
    return dims, present


@functools.lru_cache(maxsize=4096)
def _launch_for(expression: Expression, shapes: tuple[Shape, ...]) -> _Launch:
    rank = max(map(len, shapes))
    columns = zip(*[(1,) * (rank - len(each)) + each for each in shapes], strict=True)
    shape = tuple(0 if 0 in sizes else max(sizes) for sizes in columns)
    dims, present = _merged_axes(shape, shapes)
    layouts, strides = [], []
    for index in range(len(shapes)):
        along = [each[index] for each in present]
        layouts.append(FLAT if all(along) else STRIDED if any(along) else SINGLE)
        sizes = [size if runs else 1 for size, runs in zip(dims, along, strict=True)]
        if layouts[-1] == STRIDED:
            strides.append(tuple(math.prod(sizes[k + 1 :]) * along[k] for k in range(len(dims))))
    count, dims = math.prod(shape), dims if strides else []
    each = 4 if count >= _MANY else 1
    return _Launch(
        Module(_source(expression, tuple(layouts), len(dims))),
        f"elementwise<{'int64_t' if count >> 32 else 'uint32_t'}, {each}>",
        (-(-count // (_BLOCK * each)),),
        shape,
        tuple(dims),
        strides,
        [np.dtype(y.dtype.as_numpy_dtype) for y in expression.outputs],
        cuda_source.messages(expression),
    )


_source = functools.lru_cache(maxsize=1024)(cuda_source.kernel_source)


def fits_a_launch(expression: Expression) -> bool:
    """Whether its kernel's arguments are few enough, with broadcasts of up to four axes."""
    return 40 * len(expression.inputs) + 8 * len(expression.outputs) + 256 < _ARGUMENT_BYTES


def evaluate(expression: Expression, arrays: Sequence[Array]) -> list[Array]:
    """Its outputs, for arrays whose shapes broadcast."""
    gpu, launch = current_gpu(), _launch_for(expression, tuple([x.shape for x in arrays]))
    results = [gpu.empty(launch.shape, dtype) for dtype in launch.dtypes]
    faults = [fault(message) for message in launch.messages]
    operands = (launch.dims, *results, *arrays, *launch.strides, *faults)
    launch.module.launch(launch.name, launch.blocks, results[0].size, *operands, block=_BLOCK)
    return results


@functools.lru_cache(maxsize=1024)
def _traced(function: Callable[..., Any], dtypes: tuple[np.dtype, ...]) -> Expression:
    inputs = [argument(index, as_dtype(dtype)) for index, dtype in enumerate(dtypes)]
    return Expression(inputs, [function(*inputs)])


def elementwise(function: Callable[..., Any], *arrays: Array) -> Array:
    """A function over scalars, as in `weirflow.extend.scalar`, applied to arrays that broadcast."""
    np.broadcast_shapes(*[x.shape for x in arrays])
    return evaluate(_traced(function, tuple([x.dtype for x in arrays])), arrays)[0]


@functools.cache
def _cast_to(dtype: DType) -> Callable[..., Any]:
    return lambda x: cast(x, dtype)


def converted(array: Array, dtype: DType) -> Array:
    return evaluate(_traced(_cast_to(dtype), (array.dtype,)), [array])[0]
