"""Resizing with the CPU's filters, whose taps are uploaded once for each size.

A gradient has the same taps, listed by the pixel that they read, so it needs no atomics.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import Op, cuda, float64, ops
from weirflow.extend.scalar import cast
from weirflow_ops.array.gpu.words import Array, divisor, movers, word_width
from weirflow_ops.image.filtering import area_taps, cubic_taps, filter_taps
from weirflow_ops.image.resampling import Taps
from weirflow_ops.image.resizing import linear_taps, nearest_pixels

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_MOST_TAPS_AT_ONCE = 16  # With more for each pixel, a pass along each axis does less work.

Filter = tuple[Any, ...]
"""A function `taps(before, after, *options)`, and its options."""


def _table(
    before: int, after: int, is_transposed: bool, taps: Callable[..., Taps], *options: Hashable
) -> np.ndarray:
    """Where in the table each pixel's taps start, and where the last end. Then the taps."""
    sizes = (after, before) if is_transposed else (before, after)
    indices, weights = (part.T for part in taps(*sizes, *options))
    weights = weights.astype(np.float32)
    used = weights != 0  # Keeps a NaN from spreading beyond the filter.
    sources, pixels = indices[used], np.nonzero(used)[1]
    if is_transposed:
        sources, pixels = pixels, sources
    order = np.argsort(pixels, kind="stable")
    starts = after + 1 + 2 * np.searchsorted(pixels[order], np.arange(after + 1))
    if starts[-1] >> 31:
        raise MemoryError(f"The filter from {before} to {after} pixels is too large.")
    pairs = np.stack([sources[order], weights[used][order].view(np.int32)], 1)
    return np.concatenate([starts, pairs.ravel()]).astype(np.int32)


def _nearest_taps(before: int, after: int, corners: bool, centers: bool) -> Taps:
    return nearest_pixels(before, after, corners, centers)[:, None], np.ones((after, 1))


def _unchanged(before: int, after: int) -> Taps:
    return np.arange(after)[:, None], np.ones((after, 1))


def _blend(y: Array, x: Array, rows: Array, columns: Array) -> Array:
    _KERNELS.launch(
        "blend", y.size, y, y.size, x, x.shape[1:3], *map(divisor, y.shape[1:]), rows, columns
    )
    return y


def _filtered(y: Array, x: Array, filters: Sequence[Filter], is_transposed: bool = False) -> Array:
    """Fill `y` from `x`, through a filter for the rows and one for the columns."""
    (batch, height, width, channels), (_, before, breadth, _) = y.shape, x.shape
    rows = cuda.table(_table, before, height, is_transposed, *filters[0])
    columns = cuda.table(_table, breadth, width, is_transposed, *filters[1])
    taps = (rows.size - height - 1) * (columns.size - width - 1) // 4
    if taps > _MOST_TAPS_AT_ONCE * height * width:
        halfway = cuda.empty((batch, height, breadth, channels), y.dtype)
        x = _blend(halfway, x, rows, cuda.table(_table, breadth, breadth, False, _unchanged))
        rows = cuda.table(_table, height, height, False, _unchanged)
    return _blend(y, x, rows, columns)


def _to_float64(x: Any) -> Any:
    return cast(x, float64)


def from_float32(y: Array, dtype: Any) -> Array:
    """A gradient in the images' dtype. `widen` sees to those that are shorter."""
    return cuda.elementwise(_to_float64, y) if dtype is float64 else y


def _pair_up(resize: Op, transpose: Op, taps: Callable[..., Taps]) -> None:
    @resize.kernel(device="GPU", host=["size"], capturable=True, widen=True)
    def _(
        images: Array, size: np.ndarray, align_corners: bool, half_pixel_centers: bool = False
    ) -> Array:
        return _filtered(cuda.output(), images, [(taps, align_corners, half_pixel_centers)] * 2)

    @transpose.kernel(device="GPU", capturable=True, widen=True)
    def _(
        grads: Array, images: Array, T: Any, align_corners: bool, half_pixel_centers: bool = False
    ) -> Array:
        y, filters = (
            cuda.empty(images.shape, "float32"),
            [(taps, align_corners, half_pixel_centers)] * 2,
        )
        return from_float32(_filtered(y, grads, filters, is_transposed=True), T)


_pair_up(ops.ResizeBilinear, ops.ResizeBilinearGrad, linear_taps)
_pair_up(ops.ResizeBicubic, ops.ResizeBicubicGrad, cubic_taps)
_pair_up(ops.ResizeArea, ops.ResizeAreaGrad, area_taps)


@ops.ResizeNearestNeighbor.kernel(device="GPU", host=["size"], capturable=True)
def _(images: Array, size: np.ndarray, align_corners: bool, half_pixel_centers: bool) -> Array:
    y, before, pixel = cuda.output(), images.shape[1:3], images.shape[3] * images.itemsize
    tables = [
        cuda.table(nearest_pixels, *sizes, align_corners, half_pixel_centers)
        for sizes in zip(before, y.shape[1:3], strict=True)
    ]
    to, of = y.data.ptr, images.data.ptr
    width = word_width(to, of, pixel)
    count, after = y.nbytes // width, map(divisor, (*y.shape[1:3], pixel // width))
    _KERNELS.launch("take_nearest", movers(count), to, count, width, of, before, *after, *tables)
    return y


@ops.ResizeNearestNeighborGrad.kernel(device="GPU", host=["size"], capturable=True, widen=True)
def _(grads: Array, size: np.ndarray, align_corners: bool, half_pixel_centers: bool) -> Array:
    filters = [(_nearest_taps, align_corners, half_pixel_centers)] * 2
    return _filtered(cuda.output(), grads, filters, is_transposed=True)


def _placed_taps(before: int, after: int, axis: int, placement: bytes, *options: Any) -> Taps:
    scale, translation = np.frombuffer(placement, np.float32).reshape(2, 2)
    kernel_type, antialias = options
    return filter_taps(scale, translation, kernel_type, antialias, axis, before, after)


def _placed(scale: np.ndarray, translation: np.ndarray, *options: Hashable) -> list[Filter]:
    placement = scale.tobytes() + translation.tobytes()
    return [(_placed_taps, axis, placement, *options) for axis in (0, 1)]


_PLACEMENT = ["scale", "translation"]


@ops.ScaleAndTranslate.kernel(device="GPU", host=["size", *_PLACEMENT], capturable=True, widen=True)
def _(images: Array, size: Any, scale: Any, shift: Any, kernel_type: str, antialias: bool) -> Array:
    return _filtered(cuda.output(), images, _placed(scale, shift, kernel_type, antialias))


@ops.ScaleAndTranslateGrad.kernel(device="GPU", host=_PLACEMENT, capturable=True)
def _(grads: Array, _: Array, scale: Any, shift: Any, kernel_type: str, antialias: bool) -> Array:
    filters = _placed(scale, shift, kernel_type, antialias)
    return _filtered(cuda.output(), grads, filters, is_transposed=True)
