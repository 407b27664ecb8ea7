"""Ops that old GraphDefs hold and TensorFlow has since replaced, in terms of today's."""

from __future__ import annotations

from typing import Any

from weirflow.frontend.static_values import constant_value
from weirflow.intrinsics import list_composites, lists
from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims, dims_of_rank, merge_dims
from weirflow.ir.specs import Kind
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


@op("TileGrad(input: T, multiples: int32) -> output: T", types={"T": dtypes.NUMBERS})
def tile_gradient(node: Node) -> Dims:
    """The sum of the tiles of a tensor."""
    dims, counts = node.inputs[0].dims, constant_value(node.inputs[1])
    if dims is None or counts is None:
        return dims and (None,) * len(dims)
    if counts.shape != (len(dims),) or not all(counts > 0):
        raise ValueError(f"`multiples` needs {len(dims)} positive counts, but is {counts}.")
    return tuple(size and size // int(count) for size, count in zip(dims, counts, strict=True))


@tile_gradient.composite
def _(node: Node) -> Tensor:
    x, counts = node.inputs
    pairs = ops.Reshape(ops.Pack([counts, ops.Shape(x) // counts], axis=1), [-1])
    return ops.Sum(ops.Reshape(x, pairs), ops.Range(0, ops.Size(pairs), 2))


_WINDOW = """ksize: int32, strides: int32, *, padding: {'SAME', 'VALID'},
             data_format: {'NHWC', 'NCHW'} = 'NHWC'"""


def _window(node: Node) -> dict[str, Any]:
    """The attributes of MaxPool, from a node that takes two of them as its last inputs."""
    ksize, strides = map(constant_value, node.inputs[-2:])
    if ksize is None or strides is None:
        raise ValueError("`ksize` and `strides` must be constants.")
    given = {name: node.attrs[name] for name in ("padding", "data_format")}
    return {"ksize": tuple(ksize.tolist()), "strides": tuple(strides.tolist()), **given}


@op(f"MaxPoolV2(input: T, {_WINDOW}) -> output: T", types={"T": dtypes.REALS})
def max_pool(node: Node) -> Kind:
    """MaxPool, with the window as constant inputs."""
    attrs = {**_window(node), "T": node.attrs["T"], "explicit_paddings": ()}
    return ops.MaxPool._infer(node.inputs[:1], attrs)[0]


max_pool.composite(lambda node: ops.MaxPool(node.inputs[0], **_window(node)))


@op(
    f"MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, {_WINDOW}) -> output: T",
    types={"T": dtypes.REALS},
)
def max_pool_gradient(node: Node) -> Dims:
    """MaxPoolGrad, with the window as constant inputs."""
    _window(node)
    return node.inputs[0].dims


max_pool_gradient.composite(lambda node: ops.MaxPoolGrad(*node.inputs[:3], **_window(node)))


@op(
    """TensorListScatter(tensor: element_dtype, indices: int32, element_shape: shape_type)
       -> output_handle: variant""",
    types={"shape_type": dtypes.INDICES},
)
def list_scatter(node: Node) -> Kind:
    """TensorListScatterV2, into a list that is just long enough."""
    return list_composites.list_scatter._infer(node.inputs, node.attrs)[0]


list_scatter.composite(lambda node: list_composites.list_scatter(*node.inputs, -1))


@op(
    """TensorListConcat(input_handle: variant, *, element_dtype: type, element_shape: shape = None)
       -> tensor: element_dtype, lengths: int64"""
)
def list_concat(node: Node) -> list[Any]:
    """TensorListConcatV2, with `element_shape` as an attribute."""
    element = node.inputs[0]._kind.element
    dims = element.dims if element and element.dims else node.attrs["element_shape"]
    return [Kind(node.attrs["element_dtype"], (None, *dims[1:]) if dims else None), (None,)]


@list_concat.composite
def _(node: Node) -> Any:
    shape, dtype = lists.shape_argument(node.attrs["element_shape"]), node.attrs["element_dtype"]
    return list_composites.list_concat(node.inputs[0], shape, [], element_dtype=dtype)
