"""The signatures that `compat.v1.nn` has for this family's functions."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, int64, ops
from weirflow_ops._spellings import either
from weirflow_ops.nn import layers, losses, max_positions, pools, statistics
from weirflow_ops.nn import softmax as softmaxes


def softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Probabilities in proportion to exp(logits), along `axis` (the last if None)."""
    return softmaxes.softmax(logits, either(axis=axis, dim=dim), name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """The logarithm of `softmax`."""
    return softmaxes.log_softmax(logits, either(axis=axis, dim=dim), name)


def softmax_cross_entropy_with_logits(
    labels: Any = None,
    logits: Any = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """The cross-entropy of softmax(logits) against `labels`, which get no gradient."""
    logits = convert_to_tensor(logits)
    labels = ops.StopGradient(convert_to_tensor(labels, dtype_hint=logits.dtype))
    axis = either(axis=axis, dim=None if dim == -1 else dim)
    return losses.softmax_cross_entropy_with_logits(labels, logits, axis, name)


def softmax_cross_entropy_with_logits_v2(
    labels: Any,
    logits: Any,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    """The cross-entropy of softmax(logits) against the probabilities `labels`."""
    return losses.softmax_cross_entropy_with_logits(
        labels, logits, either(axis=axis, dim=dim), name
    )


def weighted_cross_entropy_with_logits(
    labels: Any = None,
    logits: Any = None,
    pos_weight: Any = None,
    name: str | None = None,
    targets: Any = None,
) -> Tensor:
    """The sigmoid cross-entropy, with the positive class weighted by `pos_weight`."""
    labels = either(labels=labels, targets=targets)
    return losses.weighted_cross_entropy_with_logits(labels, logits, pos_weight, name)


def max_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The largest element of each window, for a batch of images."""
    images = either(value=value, input=input)
    return pools.max_pool2d(images, ksize, strides, padding, data_format, name)


def avg_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The mean of each window, for a batch of images."""
    images = either(value=value, input=input)
    return pools.avg_pool2d(images, ksize, strides, padding, data_format, name)


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> Any:
    """The `output` of `max_pool`, and in `argmax` the flat index of each maximum."""
    dtype = either(Targmax=Targmax, output_dtype=output_dtype) or int64
    return max_positions.max_pool_with_argmax(
        input, ksize, strides, padding, data_format, dtype, include_batch_in_index, name
    )


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Pool by "MAX" or "AVG", over windows whose elements may be `dilations` apart."""
    gaps = either(dilation_rate=dilation_rate, dilations=dilations)
    return pools.pool(input, window_shape, pooling_type, strides, padding, data_format, gaps, name)


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and variance along `axes`."""
    return statistics.moments(x, axes, shift, either(keepdims=keepdims, keep_dims=keep_dims), name)


def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`moments`, with each element counted as often as its weight says."""
    keep = either(keepdims=keepdims, keep_dims=keep_dims)
    return statistics.weighted_moments(x, axes, frequency_weights, keep, name)


def sufficient_statistics(
    x: Any,
    axes: Any,
    shift: Any = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of x - shift along `axes`, and the shift."""
    keep = either(keepdims=keepdims, keep_dims=keep_dims)
    return statistics.sufficient_statistics(x, axes, shift, keep, name)


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Keep each element with probability `keep_prob`, or 1 - rate, and scale it up to match."""
    if either(keep_prob=keep_prob, rate=rate) is None:
        raise ValueError("Give rate or keep_prob.")
    if rate is None:
        rate = 1 - keep_prob
    return layers.dropout(x, rate, noise_shape, seed, name)


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """The rows `ids` of a table or its shards. The ids are always validated."""
    return layers.look_up(params, ids, partition_strategy, max_norm, name)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """x @ weights + biases."""
    return ops.BiasAdd(ops.MatMul(x, weights), biases, name=name)


def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """relu(x @ weights + biases)."""
    return ops.Relu(xw_plus_b(x, weights, biases), name=name)
