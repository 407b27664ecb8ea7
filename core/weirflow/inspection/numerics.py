"""`enable_check_numerics`: stop at the op that makes a NaN or an infinity.

A graph gets a check after each op that computes floats. The checks are effects, so every executor
keeps them in program order and reports the same one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from weirflow.frontend.scopes import get_default_graph
from weirflow.inspection.watcher import Watcher, current_watcher, switching
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import dtypes
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.origin import GradientOrigin, Origin, at
from weirflow.ir.shapes import format_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.lowering.plans import PASSING_ON
from weirflow.lowering.specialise import Specialise, State
from weirflow.registry.binding import eager_call
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node, Op, Traits, op
from weirflow.runtime.finiteness import CHECK_FINITE

_PASSIVE = {*PASSING_ON, *PRIMITIVES, "Const", "If", "While", "Select", "SelectV2", "Fill"}
_UPDATES = ("AssignAddVariableOp", "AssignSubVariableOp")


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Raise InvalidArgumentError at the first op that gives a NaN or makes an infinity.

    It holds on all threads, in eager code, functions and sessions, until `disable_check_numerics`.
    The message has one line of the program and no stack, so it is within any limits given here.
    """
    with switching:
        if not (watcher := current_watcher()).checker:
            Watcher(Checker(), watcher.recording).install()


def disable_check_numerics() -> None:
    """Undo `enable_check_numerics`, if it is on."""
    with switching:
        if (watcher := current_watcher()).checker:
            Watcher(None, watcher.recording).install()


def _computes(op: Op, inputs: Sequence[Tensor]) -> bool:
    """False for ops that only move values about, or read them from a list or a variable."""
    if op.name in _PASSIVE or op.traits.view or op.traits.rearranges:
        return False
    return all(x.dtype.is_numpy_compatible for x in inputs)


def _is_inexact(tensor: Any) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def _complaint(what: str, value: np.ndarray, sources: Sequence[np.ndarray]) -> str | None:
    """What is wrong with an op's result, given its float inputs.

    An infinity that was among those is taken to be meant, as in a mask.
    """
    if np.isfinite(value).all():
        return None
    is_nan = np.isnan(value)
    if not is_nan.any() and any(np.isinf(x).any() for x in sources):
        return None
    bad = is_nan if is_nan.any() else np.isinf(value)
    first = tuple([int(i) for i in np.unravel_index(bad.argmax(), value.shape)])
    found = "NaN" if is_nan.any() else "-Inf" if value[first].real < 0 else "+Inf"
    lines = [f"{what} gave {found}."]
    if value.ndim:
        lines[0] = (
            f"{what} gave {found} at {list(first)}; {bad.sum()} of {value.size} elements are "
            f"{'NaN' if is_nan.any() else 'infinite'}."
        )
    lines += [f"  from {_summary(x)}" for x in sources[:6]]
    if any(np.isnan(x).any() for x in sources):
        lines.append("The NaN was there already: it came from an argument, constant or variable.")
    return "\n".join(lines)


def _summary(array: np.ndarray) -> str:
    kind = f"{array.dtype.name} {format_dims(array.shape)}"
    if array.size <= 4 and array.ndim <= 1:
        return f"{kind}: {array}"
    nans = np.isnan(array)
    rest = array[~nans]
    facts = [f"{nans.sum()} NaN"] if nans.any() else []
    if rest.size and array.dtype.kind != "c":
        facts.append(f"least {float(rest.min()):.6g}, greatest {float(rest.max()):.6g}")
    return f"{kind}: {', '.join(facts)}" if facts else kind


def _subject(op: Op, origin: Origin | None) -> str:
    return f"In a gradient, {op.title}" if isinstance(origin, GradientOrigin) else op.title


class Checker:
    """The check for eager ops."""

    def before_eager_call(
        self, op: Op, inputs: Sequence[Any], origin: Origin | None
    ) -> Callable[[Sequence[Any]], None] | None:
        """A function to call with the outputs, if they need checking."""
        read: Any = None
        if op.name in _UPDATES and _is_inexact(inputs[1]):
            read = eager_call(ops.ReadVariableOp, {"dtype": inputs[1].dtype})
        elif not _computes(op, inputs):
            return None
        sources = [*read(inputs[:1]), inputs[1]] if read else inputs

        def check(outputs: Sequence[Any]) -> None:
            for y in filter(_is_inexact, read(inputs[:1]) if read else outputs):
                if np.isfinite(value := np.asarray(y)).all():
                    continue
                arrays = [np.asarray(x) for x in sources if _is_inexact(x)]
                with np.errstate(all="ignore"):
                    complaint = _complaint(_subject(op, origin), value, arrays)
                if complaint:
                    raise InvalidArgumentError(f"The numerics check{at(origin)}: {complaint}")

        return check


@op(
    "_CheckFinite(value: T, sources: list[Tin], counts: list[Tcounts], *, what: str,"
    " loops: list[str]) -> output: T",
    traits=Traits(stateful=True),
)
def check_finite(node: Node) -> Kind:
    """Passes `value` on, unless it has a NaN or a new infinity.

    `loops` describes the enclosing loops, outermost first. For each, `counts` has its index, and
    how many iterations it undoes if it is a gradient, or else 0.
    """
    return node.inputs[0]._kind


check_finite.title = "The numerics check"
check_finite.native(CHECK_FINITE, types={"T": (dtypes.float32, dtypes.float64)})


@check_finite.kernel
def _(
    value: np.ndarray, sources: list[np.ndarray], counts: list[np.ndarray], what: str, loops: Any
) -> np.ndarray:
    if (complaint := _complaint(what, value, sources)) is None:
        return value
    for loop, index, total in zip(loops, counts[::2], counts[1::2], strict=True):
        undone = f", which undoes forward iteration {total - 1 - index}" if total else ""
        complaint += f"\n  in iteration {index} of {loop}{undone}"
    raise InvalidArgumentError(complaint)


class SpecialiseChecked(Specialise):
    """Specialises a graph, and adds the checks."""

    def __init__(self, state: State, outputs: Sequence[SymbolicTensor], source: Graph) -> None:
        super().__init__(state, outputs, source)
        self._loop_of: dict[Graph, Operation] = {}  # By condition and body.
        self._loops: list[tuple[Operation, Tensor]] = []  # Those around, each with its index.

    def emit_while(self, node: Operation, inputs: list[Tensor]) -> list[Tensor]:
        self._loop_of |= dict.fromkeys(node.subgraphs, node)
        return super().emit_while(node, inputs)

    def call(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        outer = self._loops
        if graph in self._loop_of:
            self._loops = [*outer, (self._loop_of[graph], inputs[0])]
        outputs = super().call(graph, inputs)
        self._loops = outer
        return outputs

    def emit(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.type in _UPDATES and _is_inexact(inputs[1]):
            return self._update(node, inputs)
        outputs = super().emit(node, inputs)
        definition = node.definition
        if not _computes(definition, inputs) or definition._find_kernel(node.attrs) is None:
            return outputs  # A composite's parts have been checked.
        return [
            self._checked(node, y, inputs) if _is_inexact(y) and old in self._used else y
            for old, y in zip(node.outputs, outputs, strict=True)
        ]

    def _update(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        """Control edges order these where a graph has no program order."""
        graph, (handle, change) = get_default_graph(), inputs
        before = ops.ReadVariableOp(handle, dtype=change.dtype)
        with graph.control_dependencies([before]):
            super().emit(node, inputs)
        with graph.control_dependencies(graph.nodes[-1:]):
            after = ops.ReadVariableOp(handle, dtype=change.dtype)
        self._checked(node, after, [before, change])
        return []

    def _checked(self, node: Operation, value: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        return check_finite(
            value,
            list(filter(_is_inexact, inputs)),
            [count for loop, index in self._loops for count in (index, self._undone_by(loop))],
            what=_subject(node.definition, node.origin),
            loops=[f"the loop{at(loop.origin)}" for loop, _ in self._loops],
            name=f"{node.name}/check/",
        )

    def _undone_by(self, loop: Operation) -> Tensor | int:
        """A gradient loop tests its index against the forward loop's number of iterations."""
        cond = loop.attrs["cond"]
        test = cond.outputs[0].op
        is_backward = isinstance(loop.origin, GradientOrigin) and test.type == "Less"
        if is_backward and test.inputs[0] is cond.inputs[0] and test.inputs[1].graph is not cond:
            return self.value(test.inputs[1])
        return 0
