"""Cross products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    REALS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    merge_dims,
    op,
)
from weirflow_ops.linalg import _native
from weirflow_ops.linalg.matrices import NATIVE, over_lanes


@op("Cross(a: T, b: T) -> product: T", types={"T": REALS})
def cross_op(node: Node) -> Dims:
    """The cross products of vectors along the last axis."""
    dims = merge_dims(node.inputs[0].dims, node.inputs[1].dims)
    if dims is not None and dims[-1:] not in ((None,), (3,)):
        raise ValueError(f"A cross product needs vectors of length 3, but has {list(dims)}.")
    return dims and (*dims[:-1], 3)


@cross_op.kernel
def _(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    after, before = [1, 2, 0], [2, 0, 1]
    return a[..., after] * b[..., before] - a[..., before] * b[..., after]


cross_op.native(_native.cross, types=NATIVE)
cross_op.batching(over_lanes)


@cross_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor]:
    a, b = node.inputs
    return [cross_op(b, dy), cross_op(dy, a)]


@cross_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((3,), (2, 3), (0, 3)):
        yield Sample(draw(*shape), draw(*shape))
    yield Sample(draw(2), draw(2), fails=True)
    yield Sample(draw(2, 3), draw(3), fails=True)


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross products of vectors of length 3, along the last axis."""
    return cross_op(a, b, name=name)
