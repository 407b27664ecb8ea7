"""Functions that are written in CUDA C++, applied to arrays that broadcast."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from weirflow.extend import cuda
from weirflow_ops.array.gpu.words import Array, Shape, divisor


@functools.lru_cache(maxsize=1024)
def _layout(shape: Shape, *shapes: Shape) -> Shape:
    axes: list[tuple[int, list[int]]] = []
    steps = [1] * len(shapes)
    for axis, size in enumerate(reversed(shape), 1):
        sizes = [each[-axis] if axis <= len(each) else 1 for each in shapes]
        strides = [step * (own > 1) for step, own in zip(steps, sizes, strict=True)]
        steps = [step * own for step, own in zip(steps, sizes, strict=True)]
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1]]:
            axes[-1] = (axes[-1][0] * size, axes[-1][1])
        elif size > 1:
            axes.append((size, strides))
    *inner, (_, outermost) = axes or [(1, steps)]
    return (*[x for size, strides in inner for x in (*strides, *divisor(size))], *outermost)


def layout_of(y: Array, inputs: Sequence[Array]) -> Shape:
    """For the fewest axes that describe the broadcast, from the innermost: each input's stride,
    and then, but for the outermost, the size as a `Divisor`."""
    return _layout(y.shape, *[x.shape for x in inputs])


def apply(module: cuda.Module, function: str, *inputs: Array, y: Array = None) -> Array:
    """The op's output, or y, filled by a function object of a module that has broadcasting.cuh."""
    y = cuda.output() if y is None else y
    module.launch(f"apply<{function}>", y.size, y, y.size, layout_of(y, inputs), *inputs)
    return y
