"""Numbers and strings that lie end to end in bytes. What does not fit raises ValueError."""

from __future__ import annotations

import numpy as np


def read_varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    """So many numbers of seven bits to a byte, and the position after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if position >= len(data) or shift > 63:
            raise ValueError("it is cut short or damaged")
        byte = data[position]
        position, number, shift = position + 1, number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number)
            number = shift = 0
    return numbers, position


def split_strings(data: bytes, lengths: list[int]) -> np.ndarray:
    """A vector of the strings of these lengths, which must use up the data."""
    if sum(lengths) != len(data):
        raise ValueError("the lengths of some strings do not match the bytes that are stored")
    strings, position = np.empty(len(lengths), object), 0
    for index, length in enumerate(lengths):
        strings[index] = data[position : position + length]
        position += length
    return strings
