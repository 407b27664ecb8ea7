"""The geometry of a convolution, and NumPy kernels for any dtype and number of spatial axes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.extend import Dims, dims_of_rank, format_dims

Sizes = tuple[int | None, ...]


def has_channels_last(attrs: Mapping[str, Any]) -> bool:
    return bool(attrs["data_format"].endswith("C"))


def channels_last(values: Sequence[Any]) -> tuple[Any, ...]:
    """One value for each axis, reordered from NCHW to NHWC."""
    return (values[0], *values[2:], values[1])


def channels_first(values: Sequence[Any]) -> tuple[Any, ...]:
    """One value for each axis, reordered from NHWC to NCHW."""
    return (values[0], values[-1], *values[1:-1])


class Axis(NamedTuple):
    """How the filter moves along one spatial axis. `padding` is None for SAME."""

    stride: int
    dilation: int
    padding: tuple[int, int] | None

    def span(self, taps: int) -> int:
        return (taps - 1) * self.dilation + 1

    def output_size(self, size: int | None, taps: int | None) -> int | None:
        """Negative if the filter is too large."""
        if size is not None and self.padding is None:
            return -(-size // self.stride)
        if size is None or taps is None or self.padding is None:
            return None
        return (size + sum(self.padding) - self.span(taps)) // self.stride + 1

    def border(self, size: int, taps: int) -> tuple[int, int]:
        """The zeros before and after the input."""
        total = max(0, (size - 1) // self.stride * self.stride + self.span(taps) - size)
        return self.padding or (total // 2, total - total // 2)


class Window:
    """A convolution's attributes, checked. Arrays have their channels last."""

    def __init__(self, attrs: Mapping[str, Any], is_depthwise: bool) -> None:
        self.is_depthwise = is_depthwise
        self.rank = len(attrs["data_format"])
        self.has_channels_last = has_channels_last(attrs)
        steps = self._steps("strides", attrs), self._steps("dilations", attrs)
        self.axes = [Axis(*axis) for axis in zip(*steps, self._paddings(attrs), strict=True)]

    def _ordered(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values) if self.has_channels_last else channels_last(values)

    def _steps(self, name: str, attrs: Mapping[str, Any]) -> Sequence[int]:
        if len(given := attrs[name]) == self.rank and all(0 < step < 2**31 for step in given):
            batch, *steps, channels = self._ordered(given)
            if batch == channels == 1:
                return steps
        raise ValueError(
            f"`{name}` must be {self.rank} positive numbers, with 1 for the batch and the "
            f"channels, but is {list(given)}."
        )

    def _paddings(self, attrs: Mapping[str, Any]) -> Sequence[tuple[int, int] | None]:
        given = attrs.get("explicit_paddings", ())
        if attrs["padding"] != "EXPLICIT":
            if given:
                raise ValueError("`explicit_paddings` needs padding='EXPLICIT'.")
            return [None if attrs["padding"] == "SAME" else (0, 0)] * (self.rank - 2)
        if len(given) == 2 * self.rank and all(0 <= size < 2**31 for size in given):
            batch, *pairs, channels = self._ordered(list(zip(given[::2], given[1::2], strict=True)))
            if batch == channels == (0, 0):
                return pairs
        raise ValueError(
            f"`explicit_paddings` must be {self.rank} pairs of sizes, with zeros for the batch "
            f"and the channels, but is {list(given)}."
        )

    def output_dims(self, input: Dims, filter: Dims) -> Sizes:
        """The result's dims, in the node's data format like the input's."""
        batch, *sizes, channels = self._ordered(dims_of_rank(input, self.rank))
        *taps, depth, count = dims_of_rank(filter, self.rank, "The filter")
        shapes = f"filter of shape {format_dims(filter)}", f"input of shape {format_dims(input)}"
        if not self._channels_fit(channels, depth, count):
            raise ValueError(f"The channels of an {shapes[1]} do not fit a {shapes[0]}.")
        if 0 in taps:
            raise ValueError(f"Cannot slide a {shapes[0]} over an {shapes[1]}.")
        sizes = [
            axis.output_size(*pair) for axis, *pair in zip(self.axes, sizes, taps, strict=True)
        ]
        if any(size is not None and size < 0 for size in sizes):
            raise ValueError(
                f"A {shapes[0]} is too large for an {shapes[1]}. "
                "Pad the input, or use padding='SAME'."
            )
        if self.is_depthwise:
            depth = channels if depth is None else depth
            count = None if depth is None or count is None else depth * count
        dims = (batch, *sizes, count)
        return dims if self.has_channels_last else channels_first(dims)

    def _channels_fit(self, channels: int | None, depth: int | None, count: int | None) -> bool:
        if channels is None or depth is None or channels == depth:
            return True
        if self.is_depthwise or not 0 < depth < channels or channels % depth:
            return False
        return count is None or count % (channels // depth) == 0

    # ---- NumPy kernels. Channels are split in two axes: the group, and the place within it. ----

    def _groups(self, input: Sequence[int], filter: Sequence[int]) -> int:
        return max(1, input[-1] // (1 if self.is_depthwise else filter[-2] or 1))

    def _split_filter(self, filter: np.ndarray, groups: int) -> np.ndarray:
        *taps, depth, count = filter.shape
        if self.is_depthwise and depth:
            depth, count = 1, depth * count
        return filter.reshape(*taps, depth, groups, count // groups)

    def _borders(self, input: Sequence[int], filter: Sequence[int]) -> list[tuple[int, int]]:
        axes = zip(self.axes, input[1:], filter, strict=False)
        return [(0, 0), *(axis.border(size, taps) for axis, size, taps in axes), (0, 0)]

    def _taps(self, filter: Sequence[int], output: Sequence[int]) -> Iterator[tuple[Any, Any]]:
        """Each tap's index in the filter, and the slice of the padded input that it meets."""
        for tap in itertools.product(*map(range, filter[:-2])):
            met = [
                slice(at * axis.dilation, at * axis.dilation + size * axis.stride, axis.stride)
                for axis, at, size in zip(self.axes, tap, output[1:], strict=False)
            ]
            yield tap, (slice(None), *met)

    def convolve(self, input: np.ndarray, filter: np.ndarray) -> np.ndarray:
        groups = self._groups(input.shape, filter.shape)
        shape: Any = self.output_dims(input.shape, filter.shape)
        output = np.zeros(shape, input.dtype)
        if input.size:
            x = _split(np.pad(input, self._borders(input.shape, filter.shape)), groups)
            w, y = self._split_filter(filter, groups), _split(output, groups)
            for tap, met in self._taps(filter.shape, output.shape):
                y += np.einsum("...gi,igo->...go", x[met], w[tap], optimize=groups == 1)
        return output

    def input_gradient(
        self, shape: Sequence[int], filter: np.ndarray, dy: np.ndarray
    ) -> np.ndarray:
        groups, borders = self._groups(shape, filter.shape), self._borders(shape, filter.shape)
        padded = np.pad(np.zeros(shape, dy.dtype), borders)
        if padded.size:
            dx, w = _split(padded, groups), self._split_filter(filter, groups)
            for tap, met in self._taps(filter.shape, dy.shape):
                dx[met] += np.einsum("...go,igo->...gi", _split(dy, groups), w[tap])
        inside = zip(borders, shape, strict=True)
        return padded[tuple(slice(before, before + size) for (before, _), size in inside)]

    def filter_gradient(
        self, input: np.ndarray, shape: Sequence[int], dy: np.ndarray
    ) -> np.ndarray:
        groups, filter = self._groups(input.shape, shape), np.zeros(shape, dy.dtype)
        if input.size:
            x = _split(np.pad(input, self._borders(input.shape, shape)), groups)
            dw, pixels = self._split_filter(filter, groups), "nxyz"[: self.rank - 1]
            for tap, met in self._taps(shape, dy.shape):
                dw[tap] = np.einsum(f"{pixels}gi,{pixels}go->igo", x[met], _split(dy, groups))
        return filter


def _split(x: np.ndarray, groups: int) -> np.ndarray:
    return x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups)
