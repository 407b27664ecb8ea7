"""The op that the optimiser puts in place of reductions and the element-wise work beside them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from weirflow.ir.dtypes import float32, int32
from weirflow.ir.shapes import merge_dims
from weirflow.ir.specs import Kind
from weirflow.registry.binding import bind_kernel
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Op, Traits, op
from weirflow.registry.kernels import Attrs
from weirflow.registry.samples import Draw, Sample
from weirflow.runtime import rows

MOST_OPERANDS = rows.OPERANDS
_BLOCK_BYTES = 1 << 14  # Of the widest value in one block.


class Stage(NamedTuple):
    """An op with a native kernel that treats each row by itself, and its values by number."""

    op: Op
    attrs: Attrs
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@op(
    """_RowBlocks(inputs: list[Tin], *, stages: object, kinds: object, leading: object,
                  whole: object, Tout: list[type]) -> outputs: list[Tout]""",
    traits=Traits(total=True),
)
def row_blocks(node: Node) -> list[Kind]:
    """Runs `stages` in turn on each block of rows. `kinds` are those of the inputs, the outputs
    and the values in between. All start with the dims `leading`, whose entries are the rows,
    but for the inputs whose numbers are in `whole`."""
    kinds = _checked(node.attrs)
    for x, kind in zip(node.inputs, kinds, strict=False):
        merge_dims(x.dims, kind.dims)
    return list(kinds[len(node.inputs) :][: len(node.attrs["Tout"])])


def _checked(attrs: Attrs) -> tuple[Kind, ...]:
    stages, kinds, ends = attrs["stages"], attrs["kinds"], (*attrs["Tin"], *attrs["Tout"])
    is_ours = isinstance(stages, tuple) and stages and all(type(s) is Stage for s in stages)
    if not is_ours or tuple(kind.dtype for kind in kinds[: len(ends)]) != ends:
        raise ValueError("_RowBlocks is made by the optimiser, from other nodes.")
    return kinds


def _configure(attrs: Attrs) -> Attrs:
    """The attributes that `runtime.rows` reads."""
    kinds, stages = _checked(attrs), attrs["stages"]
    leading, rows_in_all = attrs["leading"], math.prod(attrs["leading"])
    shapes: list[Any] = [() if n in attrs["whole"] else k.dims for n, k in enumerate(kinds)]
    largest = max(math.prod(dims) * k.dtype.size for dims, k in zip(shapes, kinds, strict=True))
    kernels = [bind_kernel(stage.op, stage.attrs) for stage in stages]
    return {
        "block": min(max(1, _BLOCK_BYTES * rows_in_all // largest), rows_in_all),
        "ranks": [len(dims) for dims in shapes],
        "trailing": [size for dims in shapes for size in dims[len(leading) :]],
        "dtypes": [kind.dtype for kind in kinds],
        "codes": [rows.address_of(kernel) for kernel in kernels],
        "arities": [len(stage.inputs) for stage in stages],
        "operands": [number for stage in stages for number in (*stage.inputs, *stage.outputs)],
        "kernels": kernels,  # It keeps `codes` valid.
    }


row_blocks.native(rows.RUN_IN_BLOCKS, configure=_configure)
row_blocks.no_gradient()  # Gradients are taken before anything is fused.


@row_blocks.samples
def _(draw: Draw) -> Iterator[Sample]:
    typed, x = {"T": float32}, Draw(float32)(70, 100)
    stages = (
        Stage(ops.Max, {**typed, "Tidx": int32, "keep_dims": True}, (0, 1), (3,)),
        Stage(ops.Sub, typed, (0, 3), (2,)),
    )
    matrix = Kind(float32, x.shape)
    kinds = matrix, Kind(int32, ()), matrix, Kind(float32, (70, 1))
    attrs: Attrs = {
        "stages": stages,
        "kinds": kinds,
        "leading": (70,),
        "whole": (1,),
        "Tout": [float32],
    }
    yield Sample([x, np.int32(1)], **attrs, gradient=False)
    yield Sample([x[1:], np.int32(1)], **attrs, fails=True)
