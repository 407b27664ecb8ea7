"""Ops that old GraphDefs hold and TensorFlow has since replaced, in terms of today's."""

from __future__ import annotations

from typing import Any

from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims, dims_of_rank, merge_dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, op


@op(
    "TopK(input: T, *, k: int, sorted: bool = True) -> values: T, indices: int32",
    types={"T": dtypes.REALS},
)
def top_k(node: Node) -> list[Dims]:
    """TopKV2, with `k` as an attribute."""
    dims = node.inputs[0].dims
    if dims == ():
        raise ValueError("The input must have at least one axis, but is a scalar.")
    return [dims and (*dims[:-1], node.attrs["k"])] * 2


@top_k.composite
def _(node: Node) -> Any:
    return ops.TopKV2(node.inputs[0], node.attrs["k"], sorted=node.attrs["sorted"])


@op(
    """BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T, *,
                                        variance_epsilon: float, scale_after_normalization: bool)
       -> result: T""",
    types={"T": dtypes.FLOATS},
)
def batch_norm(node: Node) -> Dims:
    """Batch normalisation of NHWC images with a given mean and variance."""
    images, *vectors = node.inputs
    dims = dims_of_rank(images.dims, 4, "The images")
    for vector in vectors:
        merge_dims(dims[3:], vector.dims)
    return dims


@batch_norm.composite
def _(node: Node) -> Tensor:
    images, mean, variance, offset, scale = node.inputs
    factor = ops.Rsqrt(variance + node.attrs["variance_epsilon"])
    if node.attrs["scale_after_normalization"]:
        factor *= scale
    return (images - mean) * factor + offset
