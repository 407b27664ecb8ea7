"""The string functions whose parameters differ in `compat.v1`."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, float32
from weirflow_ops._spellings import either
from weirflow_ops.strings import editing, hashing, joining, numbers


def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    """The length of each string, in bytes or, with `unit="UTF8_CHAR"`, in characters."""
    return editing.length(input, unit, name)


def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    """At most `len` units of each string, from `pos` on."""
    return editing.substr(input, pos, len, unit, name)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str | bytes = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    """Join strings along `axis`, or all of them."""
    axis = either(axis=axis, reduction_indices=reduction_indices)
    keep = either(keepdims=keepdims, keep_dims=keep_dims)
    return joining.reduce_join(inputs, axis, keep, separator, name)


def to_number(
    string_tensor: Any = None, out_type: Any = float32, name: str | None = None, input: Any = None
) -> Tensor:
    """The number that each string spells."""
    return numbers.to_number(either(input=input, string_tensor=string_tensor), out_type, name)


def to_hash_bucket(
    string_tensor: Any = None, num_buckets: Any = None, name: str | None = None, input: Any = None
) -> Tensor:
    """A bucket below `num_buckets` for each string."""
    strings = either(input=input, string_tensor=string_tensor)
    return hashing.to_hash_bucket(strings, num_buckets, name)
