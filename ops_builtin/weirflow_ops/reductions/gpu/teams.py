"""How threads share the lines along the middle axis of an array of shape [outer, length, inner].

A team is `lanes` by `columns` threads of one block. It takes one part of `columns` neighbouring
lines, so that a warp reads neighbouring elements whether the lines are rows or columns. Lines are
cut into parts when there are too few to fill a GPU, and to keep each thread's running sum short.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

BLOCK, WARP, ABREAST = 256, 32, 4  # As in teams.cuh.
_BUSY = 1 << 18  # Threads that fill a large GPU. It is fixed, so that every GPU adds in one order.
# Elements for each thread: the fewest in a part, too few to be worth a second launch, and the most.
_SHORTEST_RUN, _UNCUT_RUN, _LONGEST_RUN = 16, 64, 256


class Teams(NamedTuple):
    """A kernel takes this as `Ints<7>`, and makes a `Lane` of it."""

    outer: int
    length: int
    inner: int
    part_length: int
    parts: int
    column_bits: int
    lane_bits: int

    @property
    def grid(self) -> tuple[int]:
        columns = -(-self.inner >> self.column_bits) << self.column_bits
        return (-(-(self.outer * self.parts * columns << self.lane_bits) // BLOCK),)


def around(shape: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    """The sizes before, along and after an axis."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@functools.lru_cache(maxsize=1024)
def teams_for(outer: int, length: int, inner: int, in_order: bool = False) -> Teams:
    """With `in_order`, each line has one thread."""
    column_bits = (min(inner, WARP) - 1).bit_length()
    if in_order:
        return Teams(outer, length, inner, length, 1, column_bits, 0)
    lanes, columns, lines = 1, 1 << column_bits, outer * inner
    while lanes * columns < BLOCK and length > lanes * ABREAST:
        has_enough = lanes * columns >= WARP and lanes * lines >= _BUSY
        if has_enough and length <= lanes * _UNCUT_RUN:
            break
        lanes *= 2
    run = min(max(lines * length // _BUSY, _SHORTEST_RUN), _LONGEST_RUN) // ABREAST * ABREAST
    part_length = length if length <= lanes * _UNCUT_RUN else min(lanes * run, length)
    parts = -(-length // part_length) if length else 1
    return Teams(outer, length, inner, part_length, parts, column_bits, lanes.bit_length() - 1)
