"""Runs element-wise expressions, and so fused chains, on arrays of the GPU."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.codegen import cuda_source
from weirflow.codegen.expression import Expression, Scalar, argument
from weirflow.codegen.floats import cast
from weirflow.devices.cuda.gpu import Array, current_gpu
from weirflow.devices.cuda.launching import Module, fault_between
from weirflow.ir.dtypes import DType, as_dtype

_BLOCK = 256
_MANY = 1 << 20  # Elements, from which on there are enough to give each thread four.
_BEYOND_32_BITS = 1 << 32
# Of a kernel's arguments, beside the count, the dims and the constants.
_MOST_WORDS = 4096 // 8 - 33 - cuda_source.MOST_PASSED

Shape = tuple[int, ...]


class _Launch(NamedTuple):
    module: Module
    name: str
    blocks: tuple[int]
    shape: Shape
    words: tuple[int, ...]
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


def _bits(constant: Scalar) -> int:
    number = np.array(constant.detail, constant.dtype.as_numpy_dtype)
    return number.view(f"i{number.itemsize}").item()


@functools.lru_cache(maxsize=4096)
def _launch_for(expression: Expression, shapes: tuple[Shape, ...]) -> _Launch:
    rank = max(map(len, shapes))
    columns = zip(*[(1,) * (rank - len(each)) + each for each in shapes], strict=True)
    shape = tuple(0 if 0 in sizes else max(sizes) for sizes in columns)
    dims, present = _merged_axes(shape, shapes)
    layouts = tuple(zip(*present or [[True] * len(shapes)], strict=True))
    count = math.prod(shape)
    each = 4 if count >= _MANY else 1
    return _Launch(
        Module(_source(expression, layouts)),
        f"elementwise<{'uint32_t' if count < _BEYOND_32_BITS else 'uint64_t'}, {each}>",
        (-(-count // (_BLOCK * each)),),
        shape,
        (*(dims or [1]), *map(_bits, cuda_source.passed_constants(expression))),
        [np.dtype(y.dtype.as_numpy_dtype) for y in expression.outputs],
        cuda_source.messages(expression),
    )


_source = functools.lru_cache(maxsize=1024)(cuda_source.kernel_source)


def fits_a_launch(expression: Expression) -> bool:
    """Whether its kernel's arguments are few enough."""
    arrays = len(expression.inputs) + len(expression.outputs)
    return arrays + 2 * len(cuda_source.messages(expression)) <= _MOST_WORDS


def evaluate(expression: Expression, arrays: Sequence[Array]) -> list[Array]:
    """Its outputs, for arrays whose shapes broadcast."""
    gpu, launch = current_gpu(), _launch_for(expression, tuple([x.shape for x in arrays]))
    results = [gpu.empty(launch.shape, dtype) for dtype in launch.dtypes]
    faults = [fault_between(message) for message in launch.messages]
    operands = (launch.words, *results, *arrays, *faults)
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
