"""The fused batch normalisation of GraphDefs, as plain ops that the optimiser can fuse or fold.

The first two reserve spaces carry the mean and variance that were used to the gradient op.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    constant,
    convert_to_tensor,
    dims_of_rank,
    element_count,
    float32,
    float64,
    format_dims,
    merge_dims,
    op,
    ops,
    shape_of,
)

_OPTIONS = (
    "epsilon: float = 0.0001, data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC', "
    "is_training: bool = True"
)


class _Layout:
    """A node's images, and its vectors, which have an element for each channel.

    The arithmetic has the channels last, as the convolutions around it do.
    """

    def __init__(self, node: Node) -> None:
        self.rank = len(node.attrs["data_format"])
        self.axis = node.attrs["data_format"].index("C")
        self.others = list(range(self.rank - 1))

    def checked_dims(self, x: Tensor, vectors: Sequence[Tensor]) -> tuple[Dims, Dims]:
        """The shape of the images, and that of the vectors."""
        dims = list(dims_of_rank(x.dims, self.rank))
        for vector in vectors:
            (size,) = dims_of_rank(vector.dims, 1, "Each of scale, offset, mean and variance")
            if size is not None and dims[self.axis] not in (None, size):
                raise ValueError(
                    f"The input, of shape {format_dims(x.dims)}, has {dims[self.axis]} channels, "
                    f"but a scale, offset, mean or variance has {size} elements."
                )
            dims[self.axis] = dims[self.axis] if size is None else size
        return tuple(dims), (dims[self.axis],)

    def image(self, x: Tensor, like: Tensor) -> Tensor:
        """x, with its rank checked and its channels last, in the dtype of the vector `like`."""
        if x.dims is None:
            x = ops.EnsureShape(x, shape=[None] * self.rank)
        x = _cast_like(x, like)
        return ops.Transpose(x, [0, *range(2, self.rank), 1]) if self.axis == 1 else x

    def restored(self, y: Tensor, like: Tensor) -> Tensor:
        """A result in the layout and the dtype of the input `like`."""
        y = _cast_like(y, like)
        return ops.Transpose(y, [0, self.rank - 1, *self.others[1:]]) if self.axis == 1 else y

    def vector(self, vector: Tensor, x: Tensor) -> Tensor:
        """The vector, with its length checked: broadcasting must not hide a wrong one."""
        if x.dims is not None and (size := x.dims[-1]) is not None:
            return vector if vector.dims == (size,) else ops.EnsureShape(vector, shape=[size])
        return ops.Reshape(vector, shape_of(x)[-1:])

    def count(self, x: Tensor) -> Tensor:
        """The number of elements in each channel."""
        known = None if x.dims is None else element_count(tuple(x.dims[i] for i in self.others))
        if known is not None:
            return constant(known, x.dtype)
        return ops.Prod(ops.Cast(ops.GatherV2(shape_of(x), self.others, 0), DstT=x.dtype), 0)


def _cast_like(x: Tensor, like: Tensor) -> Tensor:
    return x if x.dtype is like.dtype else ops.Cast(x, DstT=like.dtype)


def _forward_dims(node: Node) -> list[Dims]:
    """Normalises each channel by the batch's moments in training, or else by the given ones."""
    x, *vectors = node.inputs
    reads_moments = not node.attrs["is_training"] or node.attrs["exponential_avg_factor"] != 1
    images, vector = _Layout(node).checked_dims(x, vectors if reads_moments else vectors[:2])
    return [images, *[vector] * 4, *[(0,)] * node.type.endswith("V3")]


def _forward(node: Node) -> list[Tensor]:
    layout, (given, scale, offset, *running) = _Layout(node), node.inputs
    x = layout.image(given, scale)
    scale, offset = layout.vector(scale, x), layout.vector(offset, x)
    if node.attrs["is_training"]:
        mean = ops.Mean(x, layout.others)
        centred = x - mean
        variance = ops.Mean(ops.Square(centred), layout.others)
        count, rate = layout.count(x), node.attrs["exponential_avg_factor"]
        reported = [mean, variance * (count / ops.Maximum(count - 1, 1))]
        if rate != 1:
            pairs = zip(running, reported, strict=True)
            reported = [(1 - rate) * layout.vector(old, x) + rate * new for old, new in pairs]
    else:
        mean, variance = reported = [layout.vector(moment, x) for moment in running]
        centred = x - mean
    factor = scale * ops.Rsqrt(variance + node.attrs["epsilon"])
    y = layout.restored(centred * factor + offset, given)
    unused = [constant([], scale.dtype)] if node.type.endswith("V3") else []
    return [y, *reported, mean, variance, *unused]


def _backward_dims(node: Node) -> list[Dims]:
    """The gradients of a fused batch normalisation's input, scale and offset."""
    dy, x, *vectors = node.inputs
    _Layout(node).checked_dims(dy, vectors[:3])
    images, vector = _Layout(node).checked_dims(x, vectors[:3])
    return [merge_dims(images, dy.dims), vector, vector, (0,), (0,)]


def _backward(node: Node) -> list[Tensor]:
    layout, (dy, given, scale, mean, variance, *_) = _Layout(node), node.inputs
    dy, x = layout.image(dy, mean), layout.image(given, mean)
    scale = _cast_like(scale, mean)
    scale, mean, variance = (layout.vector(vector, x) for vector in (scale, mean, variance))
    inverse = ops.Rsqrt(variance + node.attrs["epsilon"])
    normal = (x - mean) * inverse
    d_scale, d_offset = ops.Sum(dy * normal, layout.others), ops.Sum(dy, layout.others)
    if node.attrs["is_training"]:
        count = layout.count(x)
        dy = dy - d_offset / count - normal * (d_scale / count)
    dx = layout.restored(dy * (scale * inverse), given)
    return [dx, d_scale, d_offset, *[constant([], mean.dtype)] * 2]


def _cases(draw: Draw, version: str) -> Iterator[tuple[Any, list[Any], dict[str, Any]]]:
    """Images, three vectors and a variance, and attributes."""
    dtype = np.float32 if version and draw.dtype.size == 2 else draw.dtype.as_numpy_dtype
    for data_format, shape in (("NHWC", (2, 1, 3, 2)), ("NCHW", (2, 2, 3, 1))):
        for is_training in (True, False):
            vectors = [draw(2).astype(dtype) for _ in range(3)] + [draw(2, low=0.5).astype(dtype)]
            yield draw(*shape), vectors, {"data_format": data_format, "is_training": is_training}


def _forward_samples(version: str, draw: Draw) -> Iterator[Sample]:
    for x, vectors, attrs in _cases(draw, version):
        yield Sample(x, *vectors, **attrs)
    yield Sample(x, *vectors, data_format="NCHW", exponential_avg_factor=0.25)
    yield Sample(x, *vectors[:2], vectors[2][:0], vectors[3][:0], data_format="NCHW")
    yield Sample(x, vectors[0][:1], *vectors[1:], fails=True, **attrs)
    yield Sample(x[0], *vectors, fails=True, **attrs)


def _backward_samples(version: str, draw: Draw) -> Iterator[Sample]:
    for x, vectors, attrs in _cases(draw, version):
        unused = [vectors[0][:0]] if version == "V3" else []
        yield Sample(draw(*x.shape), x, *vectors[1:], *unused, **attrs)
    yield Sample(x, x, vectors[1][:1], *vectors[2:], *unused, fails=True, **attrs)


def _define(version: str) -> None:
    """From V2 on, the vectors have a dtype of their own; V3 adds a reserve space."""
    kind = "U" if version else "T"
    types = {"T": FLOATS, "U": (float32, float64)} if version else {"T": FLOATS}
    spaces = 3 if version == "V3" else 2

    def vectors(*names: str) -> str:
        return ", ".join(f"{name}: {kind}" for name in names)

    def reserved(first: int, count: int) -> list[str]:
        return [f"reserve_space_{number}" for number in range(first, first + count)]

    forward = op(
        f"FusedBatchNorm{version}(x: T, {vectors('scale', 'offset', 'mean', 'variance')}, *, "
        f"exponential_avg_factor: float = 1.0, {_OPTIONS})"
        f" -> y: T, {vectors('batch_mean', 'batch_variance', *reserved(1, spaces))}",
        types=types,
    )(_forward_dims)
    forward.composite(_forward)
    forward.samples(functools.partial(_forward_samples, version))
    backward = op(
        f"FusedBatchNormGrad{version}(y_backprop: T, x: T, "
        f"{vectors('scale', *reserved(1, spaces))}, *, {_OPTIONS}) -> x_backprop: T, "
        f"{vectors('scale_backprop', 'offset_backprop', *reserved(spaces + 1, 2))}",
        types=types,
    )(_backward_dims)
    backward.composite(_backward)
    backward.samples(functools.partial(_backward_samples, version))


for _version in ("", "V2", "V3"):
    _define(_version)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised images, and the running mean and variance.

    In training, those are the batch's own (the variance unbiased), mixed into the given ones by
    `exponential_avg_factor`.
    """
    if (mean is None or variance is None) and (not is_training or exponential_avg_factor != 1):
        raise ValueError("Give mean and variance, unless training with exponential_avg_factor=1.")
    x = convert_to_tensor(x)
    scale = convert_to_tensor(scale, dtype_hint=float64 if x.dtype is float64 else float32)
    moments = [constant([], scale.dtype) if given is None else given for given in (mean, variance)]
    outputs = ops.FusedBatchNormV3(
        x,
        scale,
        offset,
        *moments,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
        name=name,
    )
    return outputs[0], outputs[1], outputs[2]
