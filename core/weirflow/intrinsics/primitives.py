"""The five control-flow primitives and their two helpers. `runtime.frames` gives them meaning."""

from __future__ import annotations

import functools

from weirflow.ir import dtypes
from weirflow.ir.shapes import dims_of_rank
from weirflow.ir.specs import Kind, common_kind
from weirflow.registry.definition import Node, op

PRIMITIVES = frozenset(
    ["Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "ControlTrigger"]
)


@op("Switch(data: T, pred: bool) -> output_false: T, output_true: T")
def switch(node: Node) -> list[Kind]:
    """Sends `data` down the side that `pred` names, and a dead token down the other."""
    data, pred = node.inputs
    dims_of_rank(pred.dims, 0, "The predicate")
    return [data._kind, data._kind]


@op("Merge(inputs: N * T) -> output: T, value_index: int32")
def merge(node: Node) -> list[Kind]:
    """Forwards its first live input, with that input's index."""
    kinds = [tensor._kind for tensor in node.inputs]
    return [functools.reduce(common_kind, kinds), Kind(dtypes.int32, ())]


@op(
    """Enter(data: T, *, frame_name: str, is_constant: bool = False,
             parallel_iterations: int = 10) -> output: T"""
)
def enter(node: Node) -> Kind:
    """Takes a value into the first iteration of a child frame, or, if constant, into all."""
    if node.attrs["parallel_iterations"] < 1:
        raise ValueError("parallel_iterations must be at least 1.")
    data = node.inputs[0]._kind
    # A loop variable's shape may change, and the back edge that would show it comes later.
    return data if node.attrs["is_constant"] else loosened(data)


def loosened(kind: Kind) -> Kind:
    """The kind with nothing known of its shape. Lists and handles are always scalars."""
    if kind.dtype is dtypes.resource:
        return kind
    if kind.dtype is dtypes.variant:
        return Kind(kind.dtype, (), loosened(kind.element or Kind(dtypes.float32, None)))
    return Kind(kind.dtype, None)


@op("Exit(data: T) -> output: T")
def exit_op(node: Node) -> Kind:
    """Takes a value out of its frame."""
    return node.inputs[0]._kind


@op("NextIteration(data: T) -> output: T")
def next_iteration(node: Node) -> Kind:
    """Takes a value into the next iteration of its frame."""
    return node.inputs[0]._kind


@op("LoopCond(input: bool) -> output: bool")
def loop_cond(node: Node) -> tuple[()]:
    """Marks the predicate of a loop."""
    dims_of_rank(node.inputs[0].dims, 0, "The predicate")
    return ()


@op("ControlTrigger()")
def control_trigger(node: Node) -> None:
    """Runs when its control inputs have arrived, dead or alive."""
