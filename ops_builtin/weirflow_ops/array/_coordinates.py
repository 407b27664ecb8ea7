"""Indices whose last axis holds coordinates, as GatherNd and the scatter ops take them."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.extend import Dims, format_dims

POLICY = 'bad_indices_policy: {"", "DEFAULT", "ERROR", "IGNORE"} = ""'


def picked_dims(table: Dims, indices: Dims) -> Dims:
    """The shape of all the slices of a table that the indices pick."""
    if indices == ():
        raise ValueError("The indices need a last axis that holds coordinates, but are a scalar.")
    if table is None or indices is None or (depth := indices[-1]) is None:
        return None
    if depth > len(table):
        raise ValueError(
            f"The last axis of the indices must hold at most {len(table)} coordinates into shape "
            f"{format_dims(table)}, but they have shape {format_dims(indices)}."
        )
    return indices[:-1] + table[depth:]


def locate(shape: tuple[int, ...], indices: np.ndarray, policy: str) -> tuple[Any, Any]:
    """Which coordinates are in range, and a NumPy key for those.

    The key is for `table[None]`, so that it picks one slice each even where there are no
    coordinates.
    """
    is_valid = ((indices >= 0) & (indices < shape[: indices.shape[-1]])).all(axis=-1)
    if policy != "IGNORE" and not is_valid.all():
        wrong = indices[~is_valid][0].tolist()
        raise IndexError(f"Index {wrong} is out of range for shape {list(shape)}.")
    valid = indices[is_valid]
    return is_valid, (np.zeros(len(valid), np.intp), *valid.T)
