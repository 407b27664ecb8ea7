"""Dropout and embeddings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.extend import (
    Tensor,
    control_dependencies,
    convert_to_tensor,
    dims_of_rank,
    float32,
    int32,
    is_tensor,
    ops,
    random_key,
    shape_of,
)
from weirflow_ops.math.distances import clip_by_norm


def _noise_sizes(x: Tensor, noise_shape: Any) -> Any:
    """A None in `noise_shape` stands for the size of that axis of x."""
    if noise_shape is None:
        return shape_of(x)
    if is_tensor(noise_shape):
        return noise_shape
    sizes = enumerate(noise_shape, -len(noise_shape))
    return [shape_of(x)[axis] if size is None else size for axis, size in sizes]


def _checked_rate(rate: Any, x: Tensor) -> Any:
    if not is_tensor(rate):
        if not 0 <= rate < 1:
            raise ValueError(f"The rate must be at least 0 and less than 1, but is {rate}.")
        return float(rate)
    rate = convert_to_tensor(rate, x.dtype)
    dims_of_rank(rate.dims, 0, "The rate")
    message = "The rate must be at least 0 and less than 1, but is"
    with control_dependencies([ops.Assert((rate >= 0) & (rate < 1), [message, rate])]):
        return ops.Identity(rate)


def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zero each element with probability `rate`, and scale the others by 1 / (1 - rate).

    The choices have shape `noise_shape`, and are broadcast to x.
    """
    x = convert_to_tensor(x)
    if not x.dtype.is_floating:
        raise ValueError(f"Dropout scales its input, so it needs floats, not {x.dtype.name}.")
    rate = _checked_rate(rate, x)
    if not is_tensor(rate) and rate == 0:
        return ops.Identity(x, name=name)
    # 16-bit noise takes too few values to honour a small rate.
    noise = ops.StatelessRandomUniform(
        _noise_sizes(x, noise_shape), random_key(seed), dtype=float32
    )
    kept = noise >= (ops.Cast(rate, DstT=float32) if is_tensor(rate) else rate)
    result = ops.SelectV2(kept, x * (1 / (1 - rate)), 0, name=name)
    result.set_shape(x.dims)
    return result


def _gather_shards(shards: Sequence[Tensor], ids: Tensor, strategy: str) -> Tensor:
    """Rows of a table that was dealt to the shards in turn ("mod"), or cut in runs ("div")."""
    if strategy == "div":
        return ops.GatherV2(ops.ConcatV2(shards, 0), ids, 0)
    flat, count = ops.Reshape(ids, [-1]), len(shards)
    owners = ops.Cast(flat % count, DstT=int32)
    places = ops.DynamicPartition(ops.Range(0, ops.Size(flat), 1), owners, num_partitions=count)
    rows = ops.DynamicPartition(flat // count, owners, num_partitions=count)
    found = [ops.GatherV2(shard, own, 0) for shard, own in zip(shards, rows, strict=True)]
    sizes = ops.ConcatV2([shape_of(ids), shape_of(shards[0])[1:]], 0)
    return ops.Reshape(ops.DynamicStitch(places, found), sizes)


def look_up(params: Any, ids: Any, strategy: str, max_norm: Any, name: str | None) -> Tensor:
    """`embedding_lookup`, for either way of sharding."""
    if strategy not in ("mod", "div"):
        raise ValueError(f"partition_strategy must be 'mod' or 'div', but is {strategy!r}.")
    shards = params if isinstance(params, list | tuple) else [params]
    if not shards:
        raise ValueError("params must be a table, or a list of its shards, but is empty.")
    ids = convert_to_tensor(ids, dtype_hint=int32)
    if len(shards) == 1 and max_norm is None:
        return ops.GatherV2(shards[0], ids, 0, name=name)
    if len(shards) == 1:
        rows = ops.GatherV2(shards[0], ids, 0)
    else:
        rows = _gather_shards([convert_to_tensor(shard) for shard in shards], ids, strategy)
    if max_norm is None:
        return ops.Identity(rows, name=name)
    if ids.dims is None or rows.dims is None:
        return clip_by_norm(rows, max_norm, ops.Range(ops.Rank(ids), ops.Rank(rows), 1), name)
    return clip_by_norm(rows, max_norm, list(range(len(ids.dims), len(rows.dims))), name)


def embedding_lookup(
    params: Any, ids: Any, max_norm: Any = None, name: str | None = None
) -> Tensor:
    """The rows `ids` of a table, each clipped to `max_norm`. A list holds the table's shards."""
    return look_up(params, ids, "div", max_norm, name)
