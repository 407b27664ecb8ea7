"""The ops that lowering makes: plans, GPU launches, and transfers between devices.

Only `_Exchange` is there before a graph is compiled.
"""

from __future__ import annotations

from operator import itemgetter
from typing import NoReturn

import numpy as np

from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.shapes import Dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import Node, Traits, op
from weirflow.registry.kernels import KernelDefinition
from weirflow.runtime.forwarding import FORWARD

_STATEFUL = Traits(stateful=True)


@op("_Plan(inputs: list[Tin], *, region: object, Tout: list[type]) -> outputs: list[Tout]")
def plan(node: Node) -> NoReturn:
    """Runs a region of the graph as one node."""
    raise ValueError("Only `lowering.regions` makes this node.")


@op(
    "_StatefulPlan(inputs: list[Tin], *, region: object, Tout: list[type]) -> outputs: list[Tout]",
    traits=_STATEFUL,
)
def stateful_plan(node: Node) -> NoReturn:
    """Runs a region of the graph that has effects as one node."""
    raise ValueError("Only `lowering.regions` makes this node.")


@op("_Launch(inputs: list[Tin], *, launch: object, Tout: list[type]) -> outputs: list[Tout]")
def launch(node: Node) -> NoReturn:
    """Launches kernels on a GPU, or copies a tensor to or from it."""
    raise ValueError("Only `lowering.launches` makes this node.")


@op(
    """_StatefulLaunch(inputs: list[Tin], *, launch: object, Tout: list[type])
       -> outputs: list[Tout]""",
    traits=_STATEFUL,
)
def stateful_launch(node: Node) -> NoReturn:
    """Reads or updates a variable on a GPU."""
    raise ValueError("Only `lowering.launches` makes this node.")


for _op in (launch, stateful_launch):
    _op._add(
        KernelDefinition(itemgetter("launch"), False, "CPU", "weirflow", {}, makes_function=True)
    )


@op("_Send(tensor: T, *, key: int, peer: int)", traits=_STATEFUL)
def send(node: Node) -> None:
    """Hands a tensor or dead token to the _Recv with this key, on task `peer` or, for -1, here."""


@op("_Recv(*, key: int, peer: int, T: type) -> tensor: T", traits=_STATEFUL)
def recv(node: Node) -> None:
    """What the _Send with this key was given in the same iteration."""


@op("_Exchange(inputs: N * T, *, shape: shape) -> outputs: N * T", traits=_STATEFUL)
def exchange(node: Node) -> list[Dims]:
    """Gives input k to task k. Output k is what task k gave this one, and has `shape`."""
    return [node.attrs["shape"]] * len(node.inputs)


exchange.native(FORWARD)  # Partitioning crosses the edges that leave it.


@exchange.gradient
def _(node: Node, *incoming: Tensor) -> list[Tensor]:
    return exchange(incoming, shape=node.inputs[0].dims)


@exchange.tangent
def _(node: Node, *tangents: Tensor) -> list[Tensor]:
    return exchange(tangents, shape=node.attrs["shape"])


@op("_Agree(ours: T, theirs: T)")
def agree(node: Node) -> None:
    """Fails unless this task has the same predicate as the last task."""


@agree.kernel
def _(ours: np.ndarray, theirs: np.ndarray) -> None:
    if ours != theirs:
        raise InvalidArgumentError(
            "This loop or branch spans tasks, which must all take the same way through it, but "
            f"the predicate is {ours} on one and {theirs} on another.\nCompute it on one task, or "
            "from values that all share."
        )
