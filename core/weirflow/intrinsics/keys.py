"""The stateful end of random numbers. See `frontend.random_keys`."""

from __future__ import annotations

from weirflow.frontend.random_keys import random_key
from weirflow.frontend.static_values import shape_value
from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Traits, op
from weirflow.runtime import variables


@op("_RunKey(*, seed: list[int]) -> key: int64", traits=Traits(stateful=True))
def run_key(node: Node) -> Dims:
    """The key of one run of its graph. Compiling the graph ties it to a stream."""
    return (2,)


@op("_AdvanceKey(stream: resource) -> key: int64", traits=Traits(stateful=True))
def advance_key(node: Node) -> Dims:
    """The next key of a stream."""
    return (2,)


advance_key.native(variables.ADVANCE_KEY)


@op("_AddAndRead(resource: resource, step: int64) -> sum: int64", traits=Traits(stateful=True))
def add_and_read(node: Node) -> Dims:
    """Steps a Generator's state and reads it, with no other thread's step in between."""
    return node.inputs[1].dims


add_and_read.native(variables.ADD_AND_READ)


@op(
    """RandomUniformInt(shape: T, minval: Tout, maxval: Tout, *, seed: int = 0,
                        seed2: int = 0) -> output: Tout""",
    types={"T": dtypes.INDICES, "Tout": dtypes.INDICES},
    traits=Traits(stateful=True),
)
def random_uniform_int(node: Node) -> Dims:
    """Uniform integers from `minval` up to, but not including, `maxval`."""
    return shape_value(node.inputs[0])


@random_uniform_int.composite
def _(node: Node) -> Tensor:
    shape, low, high = node.inputs
    seeds = node.attrs["seed"], node.attrs["seed2"]
    return ops.StatelessRandomUniformInt(
        shape, random_key(seeds if any(seeds) else None), low, high
    )
