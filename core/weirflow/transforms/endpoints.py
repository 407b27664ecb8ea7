"""The targets and sources of a gradient, as users give them and get them back."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.variables import Variable
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.cotangents import zeros_like
from weirflow.transforms.reverse import seed_for


class UnconnectedGradients(enum.Enum):
    """What stands for the gradient of a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class NotATensorError(TypeError, ValueError):
    """A gradient's source is not a tensor. TensorFlow raises either class for it."""


def as_source(value: Any, what: str) -> Tensor:
    """The tensor by which gradients know a tensor or variable, here."""
    tensor = value.handle if isinstance(value, Variable) else value
    if not isinstance(tensor, Tensor):
        raise NotATensorError(
            f"{what}{at(user_line())} takes tensors and variables, not {type(value).__name__}.\n"
            "Convert it with wf.constant first, and use that tensor in the computation."
        )
    graph = current().graph
    return tensor if graph is None else graph.take(tensor)


def seeds_of(targets: Sequence[Any], given: Sequence[Any] | None) -> list[tuple[Tensor, Tensor]]:
    """Each target that can have a gradient, with the given one, or ones."""
    if given is not None and len(given) != len(targets):
        raise ValueError(
            f"There are {len(given)} output gradients{at(user_line())} for {len(targets)} targets."
        )
    seeds = []
    for target, seed in zip(targets, given or [None] * len(targets), strict=True):
        if target is None:
            raise TypeError(f"A target of the gradient{at(user_line())} is None.")
        key = as_source(target if isinstance(target, Variable) else convert_to_tensor(target), "")
        if carries_gradient(key):
            seeds.append((key, seed_for(convert_to_tensor(target), seed, "An output gradient")))
    return seeds


def filled_in(found: Sequence[Any], sources: Sequence[Tensor], unconnected: Any) -> list[Any]:
    """The gradients with their sources' shapes, and with zeros for None if that is asked for."""
    wants_zeros = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
    for gradient, x in zip(found, sources, strict=True):
        if isinstance(gradient, SymbolicTensor) and x.dtype is not dtypes.variant:
            gradient.set_shape((x._kind.element or x._kind).dims)
    return [
        zeros_like(x) if g is None and wants_zeros else g
        for g, x in zip(found, sources, strict=True)
    ]


def is_v1_op(name: str) -> bool:
    """Whether ops of this name must be raised to If, While and lists to be differentiated."""
    return name in PRIMITIVES or name.startswith("TensorArray")
