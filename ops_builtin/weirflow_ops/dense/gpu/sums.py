"""Spreading sums of products over a GPU's threads, for the kernels that include sums.cuh."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from weirflow.extend import cuda

Array: TypeAlias = Any
"""A `cupy.ndarray`."""

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cuh"))
_ENOUGH_BLOCKS = 264  # Two for each multiprocessor of a large GPU.
_ENOUGH_THREADS = 1 << 17


def power_above(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


class Spread(NamedTuple):
    """A launch of `share_sums` or of `multiply_tiles`."""

    template: str
    blocks: int
    parts: int
    threads: int
    fields: tuple[int, ...]

    def run(self, module: cuda.Module, name: str, out: Array, *args: Any) -> None:
        """Fill all of `out` by the kernel `name`, in which {} stands for `template`."""
        parts = out if self.parts == 1 else cuda.empty((self.parts, out.size), out.dtype)
        name, grid = name.format(self.template), (self.blocks, self.parts)
        module.launch(name, grid, parts, self.fields, *args, block=self.threads)
        if self.parts > 1:
            adding = shared(out.size, self.parts, is_deep=False, may_split=False)
            adding.run(_KERNELS, "add_parts<{}>", out, parts)


@functools.lru_cache(1024)
def shared(size: int, depth: int, is_deep: bool, may_split: bool = True) -> Spread:
    """For `size` sums of `depth` terms. `is_deep` says that a sum's terms are neighbours."""
    wanted = max(_ENOUGH_THREADS // size, 32 if is_deep else 1)
    most = 256 if is_deep else 256 // min(power_above(size), 8)
    bits = max(min(wanted, most, depth // 8), 1).bit_length() - 1
    parts = max(min(wanted >> bits, (depth >> bits) // 32, 1024), 1) if may_split else 1
    threads = min(max(power_above(size << bits), 32), 256)
    fields = size, depth, -(-depth // parts), bits, is_deep
    return Spread(
        "true" if bits else "false", -(-size // (threads >> bits)), parts, threads, fields
    )


@functools.lru_cache(1024)
def tiled(count: int, rows: int, columns: int, depth: int, pitch: int, step: int) -> Spread:
    """For `count` matrix products. Their results' rows are `pitch` apart, and they `step`."""
    down, across = (2 if size <= 32 else 4 for size in (rows, columns))
    blocks = count * -(-rows // (16 * down)) * -(-columns // (16 * across))
    parts = max(min(_ENOUGH_BLOCKS // blocks, depth // 32), 1) if depth > 128 else 1
    span = 16 * max(-(-depth // (16 * parts)), 1)
    fields = count * rows * columns, depth, span, rows, columns, pitch, step
    return Spread(f"{down}, {across}", blocks, max(-(-depth // span), 1), 256, fields)
