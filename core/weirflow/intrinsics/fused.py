"""The op that the optimiser puts in place of a chain of element-wise ops."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from weirflow.codegen import _native
from weirflow.codegen.expression import Expression, argument, maximum
from weirflow.codegen.program import tile_attributes
from weirflow.ir.dtypes import bool_, float32, int32
from weirflow.ir.shapes import Dims, broadcast_dims
from weirflow.registry.definition import Node, Traits, op
from weirflow.registry.kernels import Attrs
from weirflow.registry.samples import Draw, Sample


@op(
    "_Fused(inputs: list[Tin], *, expression: object, Tout: list[type]) -> outputs: list[Tout]",
    traits=Traits(elementwise=True),
)
def fused(node: Node) -> list[Dims]:
    """Computes an `Expression` in one pass. Each output has the shape of all inputs broadcast."""
    expression = _checked(node.attrs)
    dims = functools.reduce(broadcast_dims, [x.dims for x in node.inputs])
    return [dims] * len(expression.outputs)


def _checked(attrs: Attrs) -> Expression:
    expression = attrs["expression"]
    if not isinstance(expression, Expression) or not (expression.inputs and expression.outputs):
        raise ValueError("_Fused is made by the optimiser, from an expression.")
    for name, scalars in (("Tin", expression.inputs), ("Tout", expression.outputs)):
        if tuple(x.dtype for x in scalars) != tuple(attrs[name]):
            raise ValueError(f"{name} is {attrs[name]}, which does not fit {expression}.")
    return expression


fused.native(_native.tile_program, configure=lambda attrs: tile_attributes(_checked(attrs)))
fused.no_gradient()  # Gradients are taken before anything is fused.
fused._expression = lambda attrs: attrs["expression"]


@fused.samples
def _(draw: Draw) -> Iterator[Sample]:
    x, y = argument(0, float32), argument(1, float32)
    expression = Expression([x, y], [maximum(x * y + 1, 0), x < y])
    a, b = (Draw(float32)(*dims) for dims in ((2, 3), (3,)))
    yield Sample([a, b], expression=expression, Tout=[float32, bool_], gradient=False)
    yield Sample([a, b], expression=expression, Tout=[float32, int32], fails=True)
    yield Sample([a, b[:2]], expression=expression, Tout=[float32, bool_], fails=True)
