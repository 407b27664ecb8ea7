"""The array functions whose arguments TensorFlow 1 named or ordered differently."""

from __future__ import annotations

from typing import Any

from weirflow.extend import Tensor, convert_to_tensor, ops
from weirflow_ops._spellings import either
from weirflow_ops.array import gathering, masks, padding, reshaping, reversing, shapes, transposing


def shape(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The size of each axis, as a vector."""
    return shapes.shape(input, out_type, name)


def size(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The number of elements."""
    return shapes.size(input, out_type, name)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Inserts an axis of size 1."""
    if (axis := either(axis=axis, dim=dim)) is None:
        raise ValueError("expand_dims needs an `axis`.")
    return reshaping.expand_dims(input, axis, name)


def squeeze(
    input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    """Removes the given axes, which must have size 1, or else every such axis."""
    return reshaping.squeeze(input, either(axis=axis, squeeze_dims=squeeze_dims), name)


def transpose(
    a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """Axis i of the result is axis `perm[i]` of `a`. Without `perm`, the axes are reversed."""
    return transposing.transpose(a, perm, conjugate, name)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    """Adds `paddings[i]` elements before and after axis i."""
    return padding.pad(tensor, paddings, mode, constant_values, name)


def gather(
    params: Any,
    indices: Any,
    validate_indices: bool | None = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """Picks slices along one axis."""
    return gathering.gather(params, indices, validate_indices, axis, batch_dims, name)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """Gathers with all but the last axis of the indices as batch axes."""
    indices = convert_to_tensor(indices)
    return gathering.gather(params, indices, batch_dims=len(indices.shape) - 1, name=name)


def gather_nd(
    params: Any,
    indices: Any,
    name: str | None = None,
    batch_dims: int = 0,
    bad_indices_policy: str = "",
) -> Tensor:
    """Picks the slices whose coordinates lie along the last axis of `indices`."""
    return gathering.gather_nd(params, indices, batch_dims, name, bad_indices_policy)


def boolean_mask(
    tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None
) -> Tensor:
    """The slices of `tensor` where the mask is true."""
    return masks.boolean_mask(tensor, mask, axis, name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """As `where_v2`, but without broadcasting: a vector of conditions picks whole rows."""
    if x is None or y is None:
        return masks.where(condition, x, y, name)
    return ops.Select(condition, x, y, name=name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """For each index i along `batch_axis`, reverses the first `seq_lengths[i]` along `seq_axis`."""
    seq_axis = either(seq_axis=seq_axis, seq_dim=seq_dim)
    batch_axis = either(batch_axis=batch_axis, batch_dim=batch_dim)
    return reversing.reverse_sequence(input, seq_lengths, seq_axis, batch_axis, name)


def space_to_depth(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Moves each square block of pixels into the channels of one."""
    return ops.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Spreads the channels of each pixel over a square block."""
    return ops.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def space_to_batch(
    input: Any,
    paddings: Any,
    block_size: int | None = None,
    name: str | None = None,
    block_shape: int | None = None,
) -> Tensor:
    """Pads an image, and makes a batch entry of each place within a square block."""
    block_size = either(block_shape=block_shape, block_size=block_size)
    return ops.SpaceToBatch(input, paddings, block_size=block_size, name=name)


def batch_to_space(
    input: Any,
    crops: Any,
    block_size: int | None = None,
    name: str | None = None,
    block_shape: int | None = None,
) -> Tensor:
    """Undoes `space_to_batch`."""
    block_size = either(block_shape=block_shape, block_size=block_size)
    return ops.BatchToSpace(input, crops, block_size=block_size, name=name)
