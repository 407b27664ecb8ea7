"""Writing slices into a tensor at coordinates that are on the GPU."""

from __future__ import annotations

import math

import numpy as np

from weirflow.extend import Op, cuda, ops
from weirflow_ops.array.gpu.gathering import index_faults
from weirflow_ops.array.gpu.grouping import Groups
from weirflow_ops.array.gpu.regions import copy_of
from weirflow_ops.array.gpu.words import Array


def _groups(table: Array, indices: Array, policy: str) -> Groups:
    *leading, depth = indices.shape
    return Groups(indices, math.prod(leading), table.shape[:depth], *index_faults(policy))


@ops.ScatterNd.kernel(device="GPU", host=["shape"], capturable=True, widen=True)
def _(indices: Array, updates: Array, shape: np.ndarray, bad_indices_policy: str) -> Array:
    table = cuda.zeros(shape.ravel().tolist(), updates.dtype)
    return _groups(table, indices, bad_indices_policy).combine(table, updates, "Add")


@ops.TensorScatterUpdate.kernel(device="GPU", capturable=True)
def _(tensor: Array, indices: Array, updates: Array, bad_indices_policy: str) -> Array:
    return _groups(tensor, indices, bad_indices_policy).replace(copy_of(tensor), updates)


def _combining(scatter: Op, how: str) -> None:
    @scatter.kernel(device="GPU", capturable=True, widen=True)
    def _(tensor: Array, indices: Array, updates: Array, bad_indices_policy: str) -> Array:
        return _groups(tensor, indices, bad_indices_policy).combine(copy_of(tensor), updates, how)


_combining(ops.TensorScatterAdd, "Add")
_combining(ops.TensorScatterSub, "Sub")
_combining(ops.TensorScatterMin, "Min")
_combining(ops.TensorScatterMax, "Max")
_combining(ops._TensorScatterMul, "Mul")
_combining(ops._TensorScatterDiv, "Div")
