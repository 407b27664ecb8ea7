"""Hashing strings into buckets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import Dims, Draw, Node, Op, Sample, Tensor, op
from weirflow_ops.strings import hashes
from weirflow_ops.strings.elements import WORDS, each


def _bucket_dims(node: Node) -> Dims:
    if node.attrs["num_buckets"] < 1:
        raise ValueError(f"num_buckets must be positive, but is {node.attrs['num_buckets']}.")
    return node.inputs[0].dims


@op("StringToHashBucket(string_tensor: string, *, num_buckets: int) -> output: int64")
def bucket_op(node: Node) -> Dims:
    """The bucket of each string, by MurmurHash."""
    return _bucket_dims(node)


@op("StringToHashBucketFast(input: string, *, num_buckets: int) -> output: int64")
def fast_bucket_op(node: Node) -> Dims:
    """The bucket of each string, by FarmHash."""
    return _bucket_dims(node)


@op("StringToHashBucketStrong(input: string, *, num_buckets: int, key: list[int]) -> output: int64")
def strong_bucket_op(node: Node) -> Dims:
    """The bucket of each string, by SipHash with a key."""
    if len(node.attrs["key"]) != 2:
        raise ValueError(f"The key must be two integers, but is {list(node.attrs['key'])}.")
    return _bucket_dims(node)


def _define(hash_op: Op, function: Callable[..., int], **attrs: Any) -> None:
    @hash_op.kernel
    def _(x: np.ndarray, num_buckets: int, key: tuple[int, ...] = ()) -> np.ndarray:
        keyed = functools.partial(function, key=key) if key else function
        return each(lambda data: keyed(data) % num_buckets, x, dtype=np.int64)

    @hash_op.samples
    def _(draw: Draw) -> Iterator[Sample]:
        yield Sample(WORDS, num_buckets=7, **attrs)
        yield Sample(WORDS, num_buckets=0, fails=True, **attrs)


_define(bucket_op, hashes.murmur)
_define(fast_bucket_op, hashes.fingerprint)
_define(strong_bucket_op, hashes.sip, key=[1, 2])


def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """A bucket below `num_buckets` for each string."""
    return bucket_op(input, num_buckets=num_buckets, name=name)


def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """A bucket below `num_buckets` for each string, by a hash that will never change."""
    return fast_bucket_op(input, num_buckets=num_buckets, name=name)


def to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Tensor:
    """A bucket below `num_buckets` for each string, hard to predict without the two-part key."""
    return strong_bucket_op(input, num_buckets=num_buckets, key=key, name=name)
