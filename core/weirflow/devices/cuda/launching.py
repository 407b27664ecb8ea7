"""Launching kernels that are written in CUDA C++: what `weirflow.extend.cuda` offers."""

from __future__ import annotations

import collections
import os
import re
import threading
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.devices.cuda import compiler
from weirflow.devices.cuda.gpu import Array, current_gpu, lane, site_number
from weirflow.ir.dtypes import as_dtype

_MOST_BLOCKS = 1 << 20
_ANY_KERNELS_BLOCK = 256  # Threads for which a multiprocessor has registers, whatever each needs.
_MOST_TABLE_BYTES = 128 << 20
_INCLUDE = re.compile(r'(?m)^#include "(.+)"$')
_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "bool": "bool",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


class _Fault(tuple[int, int]):
    """The flag's address and the site's number."""


def as_struct(numbers: Sequence[int]) -> np.void:
    """CuPy passes a NumPy scalar's bytes by value, however many they are."""
    return np.void(np.array(numbers or (0,), np.int64).tobytes())


def _parameter_type(kind: Any) -> str:
    if isinstance(kind, str):
        return kind
    if isinstance(kind, int):
        return f"Ints<{kind}>"
    return f"{_TYPES[kind.name]} *" if isinstance(kind, np.dtype) else _TYPES[kind.__name__]


def _text_of(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig")
    return _INCLUDE.sub(lambda match: _text_of(path.parent / match[1]), text)


class Module:
    """CUDA C++ source: the text itself, or a `pathlib.Path`, whose `#include "file"`s are read too.

    A kernel is a `WF_DEVICE void` function, usually a template. It is compiled when it is first
    launched with arguments of some types, from which C++ deduces the template's.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._given = source

    def launch(self, name: str, size: int | Sequence[int], *args: Any, block: int = 256) -> None:
        """Start the kernel `name`, which may end in template arguments, on the current stream.

        `size` is how many items its `WF_EACH` has, or a tuple with the number of blocks on each
        axis. `block` is the number of threads in a block. Nothing is launched for a size of 0.

        An array arrives as a pointer, an int as int64_t, a float as double, a bool or a NumPy
        scalar as itself, a tuple of N ints as `Ints<N>`, and a `fault` as `Fault`.
        """
        is_count = isinstance(size, (int, np.integer))
        grid = (min(-(-int(size) // block), _MOST_BLOCKS),) if is_count else tuple(size)  # type: ignore[arg-type]
        if 0 in grid:
            return
        gpu = current_gpu()
        kinds: list[Any] = []
        values: list[Any] = []
        for value in args:
            kind: Any = type(value)
            if kind is gpu.cupy.ndarray:
                kind = value.dtype
            elif kind is int or kind is float or kind is bool:
                kind = np.int64 if kind is int else np.float64 if kind is float else np.bool_
                value = kind(value)
            elif isinstance(value, tuple):
                kind = "Fault" if kind is _Fault else len(value)
                value = as_struct(value)
            elif not isinstance(value, np.generic):
                raise TypeError(f"The CUDA kernel {name} cannot take a {kind.__name__}.")
            kinds.append(kind)
            values.append(value)
        bound = block if block > _ANY_KERNELS_BLOCK else 0
        key = (self._given, name, bound, *map(type, kinds), *kinds)  # A dtype equals its type.
        if (function := gpu.functions.get(key)) is None:
            function = compiler.load(gpu.cupy, self._source(name, kinds, bound))
            # Replacing another thread's would unload code that a stream or a graph may still run.
            function = gpu.functions.setdefault(key, function)
        function(grid, (block,), values)

    def _source(self, name: str, kinds: Sequence[Any], most_threads: int) -> str:
        text = self._given if isinstance(self._given, str) else _text_of(Path(self._given))
        parameters = ", ".join(f"{_parameter_type(kind)} a{i}" for i, kind in enumerate(kinds))
        call = f"{name}({', '.join(f'a{i}' for i in range(len(kinds)))})"
        bounds = f"__launch_bounds__({most_threads}) " if most_threads else ""
        entry = f'extern "C" __global__ void {bounds}{compiler.ENTRY}({parameters}) {{ {call}; }}'
        return f"{_text_of(Path(__file__).with_name('prelude.cuh'))}\n#line 1\n{text}\n{entry}\n"


def _numpy_dtype(dtype: Any) -> np.dtype:
    return dtype if isinstance(dtype, np.dtype) else np.dtype(as_dtype(dtype).as_numpy_dtype)


def empty(shape: Sequence[int], dtype: Any) -> Array:
    """A new array on the GPU, uninitialised."""
    return current_gpu().empty(tuple(shape), _numpy_dtype(dtype))


def zeros(shape: Sequence[int], dtype: Any) -> Array:
    """A new array of zeros on the GPU."""
    return current_gpu().zeros(tuple(shape), _numpy_dtype(dtype))


def output(index: int = 0) -> Array:
    """A new, uninitialised array with the shape and dtype that this output of the op must have."""
    gpu = current_gpu()
    dims, dtype = lane.outputs[index]
    if dims is None or None in dims:
        raise NotImplementedError(f"The op's shape function does not size output {index}.")
    return gpu.empty(dims, dtype)


def fault(message: str) -> object:
    """An argument through which a kernel refuses a bad value: `fault.report(first, second)`.

    The user gets InvalidArgumentError with this message, each `{}` in it replaced by a number.
    """
    return fault_between(*message.split("{}", 2))


def fault_between(*texts: str) -> object:
    """A `fault` whose message is these texts as they are, with a number between each two."""
    flag = current_gpu().flag
    flag.is_armed = True
    return _Fault((flag.array.data.ptr, site_number(texts)))


_tables: collections.OrderedDict[Hashable, Array] = collections.OrderedDict()
_tables_lock = threading.Lock()


def table(make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
    """The NumPy array `make(*arguments)` on the GPU. Recent ones are kept, so do not change it."""
    gpu = current_gpu()
    key = (gpu, make, *arguments)
    with _tables_lock:
        if (array := _tables.get(key)) is not None:
            _tables.move_to_end(key)
    if array is None:
        array = gpu.upload(np.asarray(make(*arguments)))
        with _tables_lock:
            _tables[key] = array
            while len(_tables) > 256 or sum(x.nbytes for x in _tables.values()) > _MOST_TABLE_BYTES:
                _tables.popitem(last=False)
    if lane.reserved is not None:
        lane.reserved.append(array)
    return array
