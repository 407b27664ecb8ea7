"""Max and average pooling with their gradients, on a GPU."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weirflow.extend import cuda, ops
from weirflow_ops.nn.windows import Window
from weirflow_ops.reductions.gpu.reduce import reduce_into

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_WINDOW = ("ksize", "strides", "padding", "explicit_paddings", "data_format")
_STILL_AXIS = (1, 1, 1, 1, 0)


class _Pooling(NamedTuple):
    layout: tuple[int, ...]  # The fields of three `Axis`es, then the size of what follows them.
    index: Any  # A NumPy integer type that holds every index.
    whole_axes: tuple[int, ...]  # The pooled axes, if one window holds all their elements.

    def launch(self, name: str, y: Any, *arguments: Any) -> Any:
        _KERNELS.launch(name, y.size, y, *arguments, self.layout, self.index(y.size))
        return y


@functools.lru_cache(maxsize=1024)
def _laid_out(shape: tuple[int, ...], *attrs: Any) -> _Pooling:
    window = Window({key: x for key, x in zip(_WINDOW, attrs, strict=True) if x is not None})
    pooled, axes = window.pooled(shape), range(window.moving[0], window.moving[-1] + 1)
    layout, is_whole = _STILL_AXIS * (3 - len(axes)), True
    for axis in axes:
        size, count = shape[axis], pooled[axis]
        width, stride = window.sizes[axis], window.strides[axis]
        overhang = max((count - 1) * stride + width - size, 0)
        padding = overhang // 2 if window.same else window.pads[2 * axis]
        layout += (size, count, width, stride, padding)
        is_whole &= count == 1 and width - padding >= size
    is_small = max(math.prod(shape), math.prod(pooled), *layout) < 1 << 29  # Sums of three fit.
    layout += (math.prod(shape[axes.stop :]),)
    return _Pooling(layout, np.int32 if is_small else np.int64, tuple(axes) if is_whole else ())


def _pooling(shape: tuple[int, ...], attrs: dict[str, Any]) -> _Pooling:
    return _laid_out(shape, *map(attrs.get, _WINDOW))


def _max(x: Any, **attrs: Any) -> Any:
    y, pooling = cuda.output(), _pooling(x.shape, attrs)
    if pooling.whole_axes:
        return reduce_into("Max", y, x, pooling.whole_axes)
    return pooling.launch("at_winners", y, x, x)


def _max_gradient(x: Any, y: Any, dy: Any, **attrs: Any) -> Any:
    pooling = _pooling(x.shape, attrs)
    winners = pooling.launch("find_winners", cuda.empty(dy.shape, pooling.index), x)
    return pooling.launch("max_gradient", cuda.output(), dy, winners)


def _at_max(x: Any, y: Any, values: Any, **attrs: Any) -> Any:
    return _pooling(x.shape, attrs).launch("at_winners", cuda.output(), x, values)


def _average(x: Any, **attrs: Any) -> Any:
    y, pooling = cuda.output(), _pooling(x.shape, attrs)
    if pooling.whole_axes:
        return reduce_into("Sum", y, x, pooling.whole_axes, x.size // y.size)
    return pooling.launch("average", y, x)


def _average_gradient(sizes: np.ndarray, dy: Any, **attrs: Any) -> Any:
    dx = cuda.output()
    return _pooling(dx.shape, attrs).launch("average_gradient", dx, dy)


for _name, _kernel, _host in (
    ("MaxPool{}", _max, ()),
    ("MaxPool{}Grad", _max_gradient, ()),
    ("MaxPool{}GradGrad", _at_max, ()),
    ("AvgPool{}", _average, ()),
    ("AvgPool{}Grad", _average_gradient, ("orig_input_shape",)),
):
    for _suffix in ("", "3D"):
        _op = getattr(ops, _name.format(_suffix))
        _op.kernel(device="GPU", widen=True, host=_host, capturable=True)(_kernel)


@ops.MaxPoolWithArgmax.kernel(device="GPU", widen=True, capturable=True)
def _(x: Any, *, include_batch_in_index: bool, **attrs: Any) -> tuple[Any, Any]:
    y, positions = cuda.output(0), cuda.output(1)
    period = x.size if include_batch_in_index else x.size // len(x)
    fault = cuda.fault("The position {} does not fit in int32. Use int64.")
    _pooling(x.shape, attrs).launch("with_positions", y, positions, x, period, fault)
    return y, positions
