"""Reductions that are made of others."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, float32, int64, ops, shape_of, string
from weirflow_ops.reductions.reduce import reduce_max, reduce_mean, reduce_sum


def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """log(sum(exp(x))) along `axis`, without overflow."""
    x = convert_to_tensor(input_tensor)
    peak = ops.StopGradient(reduce_max(x, axis, keepdims=True))
    peak = ops.SelectV2(ops.IsFinite(peak), peak, 0)
    logs = ops.Log(reduce_sum(ops.Exp(x - peak), axis, keepdims))
    return ops.AddV2(logs, peak if keepdims else ops.Reshape(peak, shape_of(logs)), name=name)


def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean squared distance from the mean along `axis`. That of complex numbers is real."""
    x = convert_to_tensor(input_tensor)
    if not (x.dtype.is_floating or x.dtype.is_complex):
        raise TypeError(f"A variance needs floats or complex numbers, not {x.dtype.name}.")
    gaps = x - reduce_mean(x, axis, keepdims=True)
    return reduce_mean(squared_magnitude(gaps), axis, keepdims, name)


def squared_magnitude(x: Tensor) -> Tensor:
    """|x|^2, which is real even where x is complex."""
    if x.dtype.is_complex:
        return ops.Real(x * ops.Conj(x), Tout=x.dtype.real_dtype)
    return ops.Square(x)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`."""
    return ops.Sqrt(reduce_variance(input_tensor, axis, keepdims), name=name)


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = int64,
    name: str | None = None,
) -> Tensor:
    """How many elements along `axis` are not zero, false or the empty string."""
    x = convert_to_tensor(input)
    nonzero = x if x.dtype.is_bool else ops.NotEqual(x, b"" if x.dtype is string else 0)
    counts = reduce_sum(ops.Cast(nonzero, DstT=int64), axis, bool(keepdims))
    return ops.Cast(counts, DstT=dtype, name=name)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are zero, as float32; NaN if there are none."""
    x = convert_to_tensor(value)
    size = ops.Size(x, out_type=int64)
    return ops.Cast((size - count_nonzero(x)) / size, DstT=float32, name=name)
