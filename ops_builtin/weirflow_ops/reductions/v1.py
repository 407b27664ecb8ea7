"""The signatures that `compat.v1` has for this family's functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, int32, int64, ops
from weirflow_ops._spellings import either
from weirflow_ops.math.distances import clip_by_norm
from weirflow_ops.reductions import argmax as extremes
from weirflow_ops.reductions import counting, norms, reduce, searching, statistics


def _named_after(current: Callable[..., Tensor], old: Callable[..., Tensor]) -> Any:
    old.__name__ = old.__qualname__ = current.__name__
    old.__doc__ = current.__doc__
    return old


def _old_reduction(current: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def old(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either(axis=axis, reduction_indices=reduction_indices)
        return current(input_tensor, axis, either(keepdims=keepdims, keep_dims=keep_dims), name)

    return _named_after(current, old)


def _old_position(current: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def old(
        input: Any,
        axis: Any = None,
        name: str | None = None,
        dimension: Any = None,
        output_type: Any = int64,
    ) -> Tensor:
        return current(input, either(axis=axis, dimension=dimension), output_type, name)

    return _named_after(current, old)


reduce_sum = _old_reduction(reduce.reduce_sum)
reduce_mean = _old_reduction(reduce.reduce_mean)
reduce_prod = _old_reduction(reduce.reduce_prod)
reduce_max = _old_reduction(reduce.reduce_max)
reduce_min = _old_reduction(reduce.reduce_min)
reduce_all = _old_reduction(reduce.reduce_all)
reduce_any = _old_reduction(reduce.reduce_any)
reduce_logsumexp = _old_reduction(statistics.reduce_logsumexp)
argmax = _old_position(extremes.argmax)
argmin = _old_position(extremes.argmin)


def arg_max(
    input: Any, dimension: Any, output_type: Any = int64, name: str | None = None
) -> Tensor:
    """`argmax` along `dimension`."""
    return extremes.argmax(input, dimension, output_type, name)


def arg_min(
    input: Any, dimension: Any, output_type: Any = int64, name: str | None = None
) -> Tensor:
    """`argmin` along `dimension`."""
    return extremes.argmin(input, dimension, output_type, name)


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    """How many elements along `axis` are not zero, false or the empty string."""
    return statistics.count_nonzero(
        either(input_tensor=input_tensor, input=input),
        either(axis=axis, reduction_indices=reduction_indices),
        either(keepdims=keepdims, keep_dims=keep_dims),
        dtype,
        name,
    )


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The norm of all the elements, of the vectors along an axis, or of matrices along a pair."""
    return norms.norm(tensor, ord, axis, either(keepdims=keepdims, keep_dims=keep_dims), name)


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """Scale t down, where need be, so that its norm divided by its size is `clip_norm`."""
    t = convert_to_tensor(t)
    return clip_by_norm(t, ops.Cast(ops.Size(t), DstT=t.dtype) * clip_norm, name=name)


def bincount(
    arr: Any, weights: Any = None, minlength: Any = None, maxlength: Any = None, dtype: Any = int32
) -> Tensor:
    """How often 0, 1, 2, ... occur, or the sums of their weights."""
    return counting.bincount(arr, weights, minlength, maxlength, dtype)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """Element [i, j] counts the examples with label i and prediction j, or sums their weights."""
    return counting.confusion_matrix(labels, predictions, num_classes, weights, dtype, name)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each row's target is among its k highest predictions."""
    return searching.in_top_k(targets, predictions, k, name)
