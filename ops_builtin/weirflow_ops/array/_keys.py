"""StridedSlice's vectors and bit masks, read back as the Python index that they encode."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from weirflow.extend import Dims, Tensor, format_dims
from weirflow_ops.array._static import known_entries

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_MOST_ENTRIES = 63


class Unknown(enum.Enum):
    """An entry of a key whose numbers come only when the graph runs."""

    INDEX = enum.auto()
    RANGE = enum.auto()


def masks_of(attrs: Mapping[str, Any]) -> dict[str, int]:
    return {name: attrs[name] for name in MASKS}


def _entry(place: int, begin: Any, end: Any, stride: Any, masks: Mapping[str, Any]) -> Any:
    from_start, to_end, is_ellipsis, is_new, shrinks = (masks[name] >> place & 1 for name in MASKS)
    if is_ellipsis or is_new:
        return ... if is_ellipsis else None
    if stride == 0:
        raise ValueError("The step of a slice cannot be zero.")
    if shrinks:
        if stride is not None and stride < 0:
            raise ValueError("A single index cannot have a negative stride.")
        return Unknown.INDEX if begin is None else begin
    if stride is None or (begin is None and not from_start) or (end is None and not to_end):
        return Unknown.RANGE
    return slice(None if from_start else begin, None if to_end else end, stride)


def key_of(vectors: Sequence[Sequence[Any]], masks: Mapping[str, Any]) -> list[Any]:
    if len(vectors[0]) > _MOST_ENTRIES:
        raise ValueError(f"An index has at most {_MOST_ENTRIES} entries, not {len(vectors[0])}.")
    rows = enumerate(zip(*vectors, strict=True))
    key = [_entry(place, begin, end, stride, masks) for place, (begin, end, stride) in rows]
    if key.count(...) > 1:
        raise ValueError("An index can have only one ellipsis.")
    return key if ... in key else [*key, ...]


def keyed(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A NumPy kernel from `function(first_input, key, *later_inputs)`.

    The key always holds an ellipsis, so that indexing with it gives an array.
    """

    def kernel(
        first: np.ndarray,
        *rest: np.ndarray,
        begin_mask: int,
        end_mask: int,
        ellipsis_mask: int,
        new_axis_mask: int,
        shrink_axis_mask: int,
    ) -> np.ndarray:
        masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        key = key_of([vector.tolist() for vector in rest[:3]], dict(zip(MASKS, masks, strict=True)))
        return function(first, tuple(key), *rest[3:])

    return kernel


def static_key(bounds: Sequence[Tensor], masks: Mapping[str, Any]) -> list[Any] | None:
    """The key, with one ellipsis, for begin, end and strides; None if its length is unknown."""
    length = next((x.dims[0] for x in bounds if x.dims and x.dims[0] is not None), None)
    names = ("begin", "end", "strides")
    vectors: Any = [known_entries(x, name, length) for x, name in zip(bounds, names, strict=True)]
    return None if length is None else key_of(vectors, masks)


def sliced_dims(dims: Dims, key: list[Any] | None) -> Dims:
    """The shape that a key picks out of a tensor's."""
    if dims is None or key is None:
        return None
    indexed = len(key) - key.count(None) - 1
    if indexed > len(dims):
        raise ValueError(f"Too many indices ({indexed}) for shape {format_dims(dims)}.")
    sizes: list[int | None] = []
    axis = 0
    for entry in key:
        if entry is None:
            sizes.append(1)
        elif entry is ...:
            sizes += dims[axis : axis + len(dims) - indexed]
            axis += len(dims) - indexed
        else:
            sizes += _sliced_axis(dims, axis, entry)
            axis += 1
    return tuple(sizes)


def _sliced_axis(dims: tuple[int | None, ...], axis: int, entry: Any) -> list[int | None]:
    size = dims[axis]
    if isinstance(entry, slice) and size is not None:
        return [len(range(size)[entry])]
    if isinstance(entry, slice) or entry is Unknown.RANGE:
        return [None]
    if entry is not Unknown.INDEX and size is not None and not -size <= entry < size:
        raise ValueError(
            f"Index {entry} is out of range for axis {axis} of shape {format_dims(dims)}."
        )
    return []
