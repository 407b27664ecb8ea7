"""The geometry that convolutions and pools share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Literal

import weirflow as wf
from weirflow.formats.onnx.static import Ints, Tensor, known_dims, sliced

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Widths = list[tuple[int, int]]


class Window:
    """A window that slides over the middle axes of images whose channels are last."""

    def __init__(
        self, kernel: Ints, strides: Ints | None, dilations: Ints | None, pads: Ints | None
    ) -> None:
        count = len(kernel)
        self.kernel = list(kernel)
        self.strides = list(strides or [1] * count)
        self.dilations = list(dilations or [1] * count)
        pads = pads or [0] * 2 * count
        if {len(self.strides), len(self.dilations), len(pads) / 2} != {count}:
            raise ValueError(f"its strides, dilations and pads must be for {count} axes.")
        if min(*self.kernel, *self.strides, *self.dilations) < 1 or min(pads) < 0:
            raise ValueError(
                "its kernel, strides and dilations must be positive, and no pad negative."
            )
        self.pads = list(zip(pads[:count], pads[count:], strict=True))
        self.spans = [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]
        self.axes = range(1, count + 1)

    def padding(self, x: Tensor, auto_pad: AutoPad) -> Widths:
        """How much goes before and after each of the window's axes."""
        if len(x.dims) != len(self.kernel) + 2:
            raise ValueError(f"a window of {self.kernel} doesn't fit rank {len(x.dims)}.")
        if auto_pad in ("NOTSET", "VALID"):
            return self.pads if auto_pad == "NOTSET" else [(0, 0)] * len(self.pads)
        totals = [
            span - 1 - (0 if stride == 1 else (known_dims(x, [axis])[0] - 1) % stride)
            for axis, span, stride in zip(self.axes, self.spans, self.strides, strict=True)
        ]
        return [halves(max(total, 0), auto_pad) for total in totals]

    def overhang(self, x: Tensor, padding: Widths) -> list[int]:
        """How far past the padding the last window reaches, when sizes are rounded up."""
        extra = []
        for size, (before, after), span, stride in zip(
            known_dims(x, self.axes), padding, self.spans, self.strides, strict=True
        ):
            room = before + size + after - span
            last = -(-room // stride) * stride
            extra.append(max(last - room, 0) if last < before + size else 0)
        return extra

    def taps(self, x: Tensor) -> Iterator[Tensor]:
        """For each place in the window, what lies there at every position of the window."""
        choices = [
            [slice(start, start + 1 - span or None, stride) for start in range(0, span, dilation)]
            for span, stride, dilation in zip(self.spans, self.strides, self.dilations, strict=True)
        ]
        for slices in itertools.product(*choices):
            yield sliced(x, dict(zip(self.axes, slices, strict=True)))


def halves(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    """A padding split in two. Only SAME_UPPER puts the odd one at the end."""
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def all_axes(widths: Widths) -> Widths:
    """The widths, with none for the batch and the channels."""
    return [(0, 0), *widths, (0, 0)]


def planar(values: Ints) -> list[int]:
    """An attribute for our 2-D and 3-D ops. Signals count as images of one row."""
    return [1] * (2 if len(values) == 1 else 1) + [*values, 1]


def explicit(widths: Widths) -> list[int]:
    """The `explicit_paddings` of our 2-D ops."""
    return [0, 0] * (3 - len(widths)) + [width for pair in widths for width in pair] + [0, 0]


def as_images(x: Tensor, axis: int = 1) -> Tensor:
    return wf.expand_dims(x, axis) if len(x.dims) == 3 else x


def from_images(y: Tensor, window: Window) -> Tensor:
    return wf.squeeze(y, [1]) if len(window.kernel) == 1 else y
