"""Where the windows of a pooling op lie, and how NumPy walks over them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from weirflow.extend import dims_of_rank

_LIMIT = 2**31


class Window:
    """A pooling op's attributes, checked. Each tuple has an entry for every axis of the input."""

    def __init__(self, attrs: Mapping[str, Any]) -> None:
        self.rank = rank = len(attrs.get("data_format", "NHWC"))
        self.sizes, self.strides = tuple(attrs["ksize"]), tuple(attrs["strides"])
        self.same = attrs["padding"] == "SAME"
        for what, values in (("ksize", self.sizes), ("strides", self.strides)):
            if len(values) != rank or not all(0 < value < _LIMIT for value in values):
                raise ValueError(f"{what} must be {rank} positive numbers, but is {list(values)}.")
        pads = tuple(attrs.get("explicit_paddings", ()))
        if len(pads) != (2 * rank if attrs["padding"] == "EXPLICIT" else 0):
            raise ValueError(
                f"explicit_paddings must hold {2 * rank} numbers if the padding is EXPLICIT, and "
                f"none otherwise, but is {list(pads)}."
            )
        self.pads = pads or (0,) * (2 * rank)
        if not all(0 <= pad < self.sizes[i // 2] for i, pad in enumerate(self.pads)):
            raise ValueError(
                f"Paddings {list(pads)} must be at least 0, and smaller than the window "
                f"{list(self.sizes)}."
            )
        self.moving = [i for i in range(rank) if self.sizes[i] > 1 or self.strides[i] > 1] or [1]
        if self.moving[0] == 0 or self.moving[-1] - self.moving[0] > 2:
            raise ValueError(
                f"Cannot pool over the batch, or over more than three axes, but ksize is "
                f"{list(self.sizes)} and strides is {list(self.strides)}."
            )

    def for_kernel(self) -> dict[str, Any]:
        """The attributes that the native kernels read."""
        first, last = self.moving[0], self.moving[-1]
        return {"pads": self.pads, "same": self.same, "first_axis": first, "last_axis": last}

    def pooled(self, dims: Any) -> tuple[Any, ...]:
        """The shape that pooling gives."""
        sizes = enumerate(dims_of_rank(dims, self.rank))
        return tuple([None if size is None else self._count(axis, size) for axis, size in sizes])

    def _count(self, axis: int, size: int) -> int:
        window, stride = self.sizes[axis], self.strides[axis]
        if self.same:
            return -(-size // stride)
        room = size + sum(self.pads[2 * axis : 2 * axis + 2]) - window + stride
        if room < 0:
            raise ValueError(f"A window of {window} does not fit in axis {axis}, of size {size}.")
        return room // stride if size else 0

    def offsets(self, shape: tuple[int, ...]) -> Iterator[tuple[Any, Any]]:
        """For each position within a window, in order: a slice of the windows in which it is not
        padding, and a slice of the input elements that it is there."""
        along_axes = [list(self._offsets_along(axis, size)) for axis, size in enumerate(shape)]
        for pairs in itertools.product(*along_axes):
            windows, elements = zip(*pairs, strict=True)
            yield windows, elements

    def _offsets_along(self, axis: int, size: int) -> Iterator[tuple[slice, slice]]:
        window, stride, count = self.sizes[axis], self.strides[axis], self._count(axis, size)
        reach = (count - 1) * stride
        before = max(reach + window - size, 0) // 2 if self.same else self.pads[2 * axis]
        for offset in range(max(-before, -reach), min(window - before, size)):
            first, end = max(0, -(offset // stride)), min(count, -((offset - size) // stride))
            if first < end:
                last = offset + (end - 1) * stride
                yield slice(first, end), slice(offset + first * stride, last + 1, stride)

    def winners(self, x: np.ndarray) -> np.ndarray:
        """For each window, the flat index in x of its first maximum or NaN."""
        indices = np.arange(x.size).reshape(x.shape)
        found = np.full(self.pooled(x.shape), -1)
        for windows, elements in self.offsets(x.shape):
            best, values = x.reshape(-1)[found[windows]], x[elements]
            wins = (found[windows] < 0) | (values > best) | (np.isnan(values) & ~np.isnan(best))
            np.copyto(found[windows], indices[elements], where=wins)
        return found

    def sums(self, x: np.ndarray) -> np.ndarray:
        """The sum of each window, in float64."""
        totals = np.zeros(self.pooled(x.shape))
        for windows, elements in self.offsets(x.shape):
            totals[windows] += x[elements]
        return totals
