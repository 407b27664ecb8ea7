"""Convolutions with channels last. The ops' composites transpose any others.

Narrow groups are summed directly. Large, wide ones are patches times cuBLAS, a chunk at a time.
The rest are tiles that read their patches where they lie, so a CUDA graph can replay them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import Op, cuda
from weirflow_ops.array.gpu.words import divisors
from weirflow_ops.dense import convolutions as ops
from weirflow_ops.dense.convolutions import _GEOMETRY, Attrs
from weirflow_ops.dense.gpu import products, sums
from weirflow_ops.dense.gpu.products import (
    TRANSPOSED,
    Factor,
    Product,
    Shape,
    by_cublas,
    multiply,
    wants_cublas,
)
from weirflow_ops.dense.gpu.sums import Array
from weirflow_ops.dense.windows import Window, has_channels_last

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_MOST_PATCHES = 1 << 26  # Elements in a chunk.
_LEAST_UNFOLDED_WIDTH = 96  # In narrower groups, writing the patches costs more than cuBLAS saves.
_SHORT_INDICES = 1 << 30


class _Convolution:
    """The geometry of one, for inputs that are not empty, and its three kernels."""

    def __init__(self, window: Window, x: Shape, filter: Shape) -> None:
        y: Any = window.output_dims(x, filter)
        self.x, self.y, self.pixels = x, y, math.prod(y[:-1])
        self.depth = 1 if window.is_depthwise else filter[-2]
        self.groups = x[-1] // self.depth
        self.width, self.patch = y[-1] // self.groups, math.prod(filter[:-2]) * self.depth
        self.chunk = min(max(_MOST_PATCHES // (self.groups * self.patch), 1), self.pixels)
        self.fields = divisors(self.groups, self.depth, self.width, self.patch)
        extents = [*map(math.prod, (x, filter, y)), self.chunk * self.groups * self.patch]
        self.is_pointwise = self.patch == self.depth and x[:-1] == y[:-1]
        for axis, size, taps, output in zip(window.axes, x[1:], filter, y[1:], strict=False):
            before, after = axis.border(size, taps)
            self.fields += (*divisors(size, taps, output, axis.stride), axis.dilation, before)
            extents += [before + size + after, axis.span(taps), axis.stride, axis.dilation]
            self.is_pointwise &= axis.stride == 1
        self.index = "int32_t" if max(extents) < _SHORT_INDICES else "int64_t"
        first = window.axes[0]
        self._rows = first.stride, first.border(x[1], filter[0])[0], first.span(filter[0])

    def _chunks(self, like: Array) -> Iterator[tuple[int, int, Array]]:
        """The first output pixel of each, how many it has, and room for their patches."""
        room = cuda.empty((self.chunk, self.groups * self.patch), like.dtype)
        for first in range(0, self.pixels, self.chunk):
            count = min(self.chunk, self.pixels - first)
            yield first, count, room[:count]

    def _unfolded(self, x: Array) -> Iterator[tuple[int, int, Array]]:
        for first, count, patches in self._chunks(x):
            arguments = patches, patches.size, x, first, self.fields
            _KERNELS.launch(f"unfold<{self.index}>", patches.size, *arguments)
            yield first, count, patches

    def _part(self, y: Array, first: int, count: int) -> Array:
        return y.reshape(self.pixels, -1)[first : first + count]

    def _factor(self, size: int, flip: int = 0) -> Factor:
        """Matrices side by side, one for each group, with `size` columns each."""
        return Factor(self.groups * size, (size,), flip)

    def _product(self, rows: int, columns: int, depth: int, left: Factor, right: Factor) -> Product:
        pitch = self.groups * columns
        return Product((self.groups,), rows, columns, depth, left, right, pitch, columns)

    def _is_narrow(self, channels: int) -> bool:
        return self.groups > 1 and channels < 16

    def _unfolds_for(self, p: Product) -> bool:
        return self.width >= _LEAST_UNFOLDED_WIDTH and wants_cublas(p)

    def _by_tiles(self, p: Product, is_forward: bool, out: Array, x: Array, other: Array) -> None:
        name = f"by_tiles<{int(is_forward)}, {{}}, {self.index}>"
        spread = sums.tiled(self.groups, p.rows, p.columns, p.depth, p.pitch, p.step)
        spread.run(_KERNELS, name, out, x, other, self.fields)

    # ---- The output ----

    def _forward(self, pixels: int) -> Product:
        factors = self._factor(self.patch), self._factor(self.width)
        return self._product(pixels, self.width, self.patch, *factors)

    def output(self, x: Array, filter: Array, is_large: bool) -> Array:
        y = cuda.output()
        is_thin = self.width < 8 and y.size >= 1 << 15 and not self.is_pointwise
        if self._is_narrow(self.width) or self.patch <= 16 or is_thin:
            _KERNELS.launch(f"convolve<{self.index}>", y.size, y, y.size, x, filter, self.fields)
        elif self.is_pointwise:
            multiply(self._forward(self.pixels), y, x, filter, is_large)
        elif is_large and self._unfolds_for(self._forward(self.pixels)):
            for first, count, patches in self._unfolded(x):
                by_cublas(self._forward(count), self._part(y, first, count), patches, filter)
        else:
            self._by_tiles(self._forward(self.pixels), True, y, x, filter)
        return y

    # ---- The input's gradient: the patches' gradient, folded ----

    def _backward(self, pixels: int) -> Product:
        factors = self._factor(self.width), self._factor(self.width, TRANSPOSED)
        return self._product(pixels, self.patch, self.width, *factors)

    def _rows_under(self, first: int, last: int) -> tuple[int, int]:
        """A range of the input's elements that holds the patches of these output pixels."""
        (stride, padding, span), height, bounds = self._rows, self.x[1], []
        for pixel, reach in (first, 0), (last, span):
            image, row = divmod(pixel // math.prod(self.y[2:-1]), self.y[1])
            bounds.append(image * height + min(max(row * stride - padding + reach, 0), height))
        return bounds[0] * math.prod(self.x[2:]), bounds[1] * math.prod(self.x[2:])

    def input_gradient(self, filter: Array, dy: Array, is_large: bool) -> Array:
        is_direct = self._is_narrow(self.depth) or self.width <= 2
        adds = not (is_direct or self.is_pointwise) and self.chunk < self.pixels
        dx = cuda.zeros(self.x, dy.dtype) if adds else cuda.output()
        if is_direct:
            name = f"input_gradient<{self.index}>"
            _KERNELS.launch(name, dx.size, dx, dx.size, dy, filter, self.fields)
        elif self.is_pointwise:
            multiply(self._backward(self.pixels), dx, dy, filter, is_large)
        else:
            for first, count, patches in self._chunks(dy):
                part = self._part(dy, first, count)
                multiply(self._backward(count), patches, part, filter, is_large)
                start, end = self._rows_under(first, first + count - 1) if adds else (0, dx.size)
                arguments = dx, start, end - start, patches, first, first + count, adds, self.fields
                _KERNELS.launch(f"fold<{self.index}>", end - start, *arguments)
        return dx

    # ---- The filter's gradient ----

    def filter_gradient(self, x: Array, dy: Array, is_large: bool) -> Array:
        def product(pixels: int) -> Product:
            factors = self._factor(self.patch, TRANSPOSED), self._factor(self.width)
            return self._product(self.patch, self.width, pixels, *factors)

        dw = cuda.output()
        if self._is_narrow(self.width) or self.patch * self.width < 256:
            name = f"filter_gradient<{{}}, {self.index}>"
            sums.shared(dw.size, self.pixels, False).run(_KERNELS, name, dw, x, dy, self.fields)
        elif self.is_pointwise:
            multiply(product(self.pixels), dw, x, dy, is_large)
        elif is_large and self._unfolds_for(product(self.pixels)):
            for first, count, patches in self._unfolded(x):
                by_cublas(product(count), dw, patches, self._part(dy, first, count), first > 0)
        else:
            self._by_tiles(product(self.pixels), False, dw, x, dy)
        return dw


@functools.lru_cache(1024)
def _planned(is_depthwise: bool, x: Shape, filter: Shape, *values: Any) -> _Convolution:
    return _Convolution(Window(dict(zip(_GEOMETRY, values, strict=True)), is_depthwise), x, filter)


def _add_kernels(forward: Op, of_input: Op, of_filter: Op, is_depthwise: bool = False) -> None:
    """Only what is large may call cuBLAS. The shapes of its inputs alone must tell that, so a
    gradient's work is an estimate."""

    def plan(x: Shape, filter: Shape, attrs: Attrs) -> _Convolution:
        return _planned(is_depthwise, x, filter, *[attrs.get(name, ()) for name in _GEOMETRY])

    def is_large(work: int, attrs: Attrs) -> bool:
        return work > products.MOST_TILED and attrs["T"].is_floating and not is_depthwise

    def has_large_output(x: Shape, filter: Shape, attrs: Attrs) -> bool:
        work = math.prod(x[:-1]) * math.prod(filter) // math.prod(attrs["strides"])
        return filter[-1] >= _LEAST_UNFOLDED_WIDTH and is_large(work, attrs)

    def has_large_input(filter: Shape, dy: Shape, attrs: Attrs) -> bool:
        return is_large(math.prod(dy) * math.prod(filter[:-1]), attrs)

    def has_large_filter(x: Shape, dy: Shape, attrs: Attrs) -> bool:
        work = math.prod(dy) * x[-1] * 3 ** (len(x) - 2)
        return dy[-1] >= _LEAST_UNFOLDED_WIDTH and is_large(work, attrs)

    options: Any = {"device": "GPU", "when": has_channels_last, "widen": True}

    @forward.kernel(**options, capturable=lambda x, w, **attrs: not has_large_output(x, w, attrs))
    def _(x: Array, filter: Array, **attrs: Any) -> Array:
        if not x.size:
            return cuda.zeros(cuda.output().shape, x.dtype)
        large = has_large_output(x.shape, filter.shape, attrs)
        return plan(x.shape, filter.shape, attrs).output(x, filter, large)

    @of_input.kernel(
        **options,
        host=["input_sizes"],
        capturable=lambda _, w, dy, **attrs: not has_large_input(w, dy, attrs),
    )
    def _(sizes: np.ndarray, filter: Array, dy: Array, **attrs: Any) -> Array:
        x = (len(dy), *sizes.tolist(), filter.shape[2]) if len(sizes) == 2 else (*sizes.tolist(),)
        if not dy.size:
            return cuda.zeros(x, dy.dtype)
        large = has_large_input(filter.shape, dy.shape, attrs)
        return plan(x, filter.shape, attrs).input_gradient(filter, dy, large)

    @of_filter.kernel(
        **options,
        host=["filter_sizes"],
        capturable=lambda x, _, dy, **attrs: not has_large_filter(x, dy, attrs),
    )
    def _(x: Array, sizes: np.ndarray, dy: Array, **attrs: Any) -> Array:
        if not (x.size and dy.size):
            return cuda.zeros(sizes.tolist(), x.dtype)
        large = has_large_filter(x.shape, dy.shape, attrs)
        return plan(x.shape, tuple(sizes.tolist()), attrs).filter_gradient(x, dy, large)


_add_kernels(ops.conv2d_op, ops.conv2d_input_op, ops.conv2d_filter_op)
_add_kernels(ops.conv3d_op, ops.conv3d_input_op, ops.conv3d_filter_op)
_add_kernels(ops.depthwise_op, ops.depthwise_input_op, ops.depthwise_filter_op, is_depthwise=True)
