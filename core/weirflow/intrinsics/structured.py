"""The ops that hold graphs. `frontend.cond`, `frontend.while_loop` and `custom_gradient` make
their nodes, with the kinds of the outputs, which the graphs determine.

`saved` lists the inner tensors that gradients have asked for. Each is one more output, at the
end. Asking changes nothing else of the node, so it still runs once, with its effects.
"""

from __future__ import annotations

from typing import NoReturn

from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.specs import Kind
from weirflow.registry.definition import Node, Traits, op
from weirflow.runtime.forwarding import FORWARD


@op("If(inputs: list[Tin], *, branches: object, saved: object, Tout: list[type]) -> y: list[Tout]")
def if_op(node: Node) -> NoReturn:
    """Runs one of `branches`. Inputs: the selector, then the branches' captures.

    A bool selects branch 0 when false. An int32 that is out of range selects the last. A saved
    tensor of a branch that did not run is an empty or zero stand-in.
    """
    raise ValueError("Use wf.cond or wf.switch_case to make this node.")


@op(
    """While(inputs: list[Tin], *, cond: object, body: object, saved: object,
             parallel_iterations: int, checkpoints: int = 0, swap_memory: bool = False,
             Tout: list[type])
       -> y: list[Tout]"""
)
def while_op(node: Node) -> NoReturn:
    """Runs `body` while `cond` holds. Both take the iteration's index and the loop variables.

    Inputs: the variables' first values, then the captures. Outputs: their last values, the number
    of iterations, and for each saved tensor of the body a list with an item for each iteration.
    Unless `checkpoints` is 0, its gradient keeps that many states and computes the rest again.
    With `swap_memory`, what it saves on a GPU waits in the host's memory.
    """
    raise ValueError("Use wf.while_loop to make this node.")


@op(
    "_CustomGradient(inputs: list[Tin], *, rule: object, Tout: list[type]) -> outputs: list[Tout]",
    traits=Traits(total=True),
)
def custom_gradient_op(node: Node) -> list[Kind]:
    """Passes its first inputs on. `rule` gives their gradient for the other inputs."""
    return [tensor._kind for tensor in node.inputs[: len(node.attrs["Tout"])]]


custom_gradient_op.native(FORWARD)


@op("_Recall(inputs: list[T]) -> outputs: list[T]", traits=Traits(total=True))
def recall_op(node: Node) -> list[Kind]:
    """Its inputs, once all are ready. Passes do not see through it, so work that is done again on
    its outputs is neither merged with the first time nor started early."""
    return [tensor._kind for tensor in node.inputs]


recall_op.native(FORWARD)
recall_op.gradient(lambda node, *gradients: gradients)
recall_op.tangent(lambda node, *tangents: tangents)
recall_op.batching(lambda node, batched: recall_op(node.inputs) if all(batched) else NotImplemented)
recall_op.takes_missing_gradients = True


def saved_output(node: Operation, inner: SymbolicTensor) -> SymbolicTensor:
    """The output that gives this tensor of the node's body or branch; it is added if need be."""
    saved: dict[SymbolicTensor, int] = node.attrs["saved"]
    if inner not in saved:
        is_loop = node.type == "While"
        output = node.add_output(Kind(dtypes.variant, (), inner._kind) if is_loop else inner._kind)
        saved[inner] = output.value_index
    return node.outputs[saved[inner]]
