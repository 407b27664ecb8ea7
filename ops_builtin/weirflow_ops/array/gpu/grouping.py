"""Scattering without atomics: updates are sorted by their row, and each row takes its own in order.

So the result is the same in every run. It has the CPU's bits too, but that a row with very many
updates sums them in chunks, for which it would otherwise keep the whole GPU waiting.
"""

from __future__ import annotations

import math
from pathlib import Path

from weirflow.extend import cuda
from weirflow_ops.array.gpu.words import Array, Shape, divisor, movers, word_width
from weirflow_ops.reductions.gpu.sorting import sort_rows

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))
_FOLDS = {"Add": "Add", "Sub": "Add", "Min": "Min", "Max": "Max"}
_LEAST_CHUNK_BITS, _NO_CHUNKS = 6, 62


class Groups:
    """`count` updates, in the order of the rows that they go to.

    `indices` has, for each, its coordinates into `dims`. An update with one out of range is
    dropped and reported to the fault, if one is given; with `drops_negative`, only if it is too
    large. Nothing here waits, but `last_row` and `starts`.
    """

    def __init__(
        self, indices: Array, count: int, dims: Shape, *faults: object, drops_negative: bool = False
    ) -> None:
        self.count, self._rows = count, math.prod(dims)
        found = cuda.empty((count,), "uint64")  # Such a number is its own key.
        arguments = count, self._rows, indices, dims, drops_negative, *faults
        _KERNELS.launch("find_rows", count, found, *arguments)
        self._sorted_rows, self._updates = sort_rows(found, count, "int64")
        self._argument = self._sorted_rows.data.ptr, self._updates.data.ptr, count, self._rows

    def combine(self, table: Array, updates: Array, how: str) -> Array:
        """Apply the updates to the table by "Add", "Sub", "Mul", "Div", "Min" or "Max". Returns
        the table, which is changed."""
        if not updates.size:
            return table
        columns, faults = divisor(updates.size // self.count), []
        if how == "Div" and table.dtype.kind in "iu":
            how, faults = "IntegerDiv", [cuda.fault("Integer division by zero.")]
        bits = max((self.count - 1).bit_length() // 2 - 1, _LEAST_CHUNK_BITS)
        bits = bits if how in _FOLDS else _NO_CHUNKS
        folded = cuda.empty((self.count >> bits, columns[0]), table.dtype)
        common = columns, updates, self._argument
        if size := folded.size:
            _KERNELS.launch(f"fold_chunks<{_FOLDS[how]}>", size, folded, size, *common, bits)
        _KERNELS.launch(f"combine<{how}>", updates.size, table, *common, folded, bits, *faults)
        return table

    def replace(self, table: Array, updates: Array) -> Array:
        """Give each row of the table its last update. Returns the table, which is changed."""
        return self._move("replace", table, updates)

    def arranged(self, updates: Array, row_shape: Shape) -> Array:
        """The updates in this order."""
        return self._move("arrange", cuda.empty((self.count, *row_shape), updates.dtype), updates)

    def _move(self, name: str, y: Array, updates: Array) -> Array:
        if updates.size:
            size, to, of = updates.nbytes // self.count, y.data.ptr, updates.data.ptr
            width = word_width(size, to, of)
            threads, words = movers(updates.nbytes // width), divisor(size // width)
            _KERNELS.launch(name, threads, to, of, width, words, self._argument)
        return y

    def last_row(self) -> int:
        """The highest that has an update: -1 if none has, and one too high if any was dropped."""
        return int(self._sorted_rows[-1:].get()[0]) if self.count else -1

    def starts(self) -> list[int]:
        """Where the updates of each row start in this order, and then the dropped ones."""
        starts = cuda.empty((self._rows + 1,), "int64")
        _KERNELS.launch("find_starts", starts.size, starts, self._argument)
        return starts.get().tolist()
