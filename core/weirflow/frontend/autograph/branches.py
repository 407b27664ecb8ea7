"""An `if` on a tensor, as an If node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.autograph import numbers
from weirflow.frontend.autograph.api import context
from weirflow.frontend.autograph.blocks import Outcome, Tracer
from weirflow.frontend.autograph.forms import Carried, Form, Nested, Same
from weirflow.frontend.autograph.snapshots import Place, cells_of
from weirflow.frontend.autograph.values import NOTHING, refuse
from weirflow.frontend.cond import finish_if, trace_branch
from weirflow.frontend.variables import Variable, variable_of
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.origin import at
from weirflow.ir.tensor import Tensor

Side = Callable[[], Any] | None


def add_if(
    predicate: Tensor,
    sides: Sequence[Side],
    dead: Sequence[Sequence[str]] = ((), ()),
    roots: Sequence[Any] = (),
) -> Any:
    """Trace the true side and the false, and merge their results and all that they change.

    `dead` has, for each side, the names that are not read after it. Where the sides are not
    the user's own closures, `roots` are those, with any other state that the sides can reach.
    """
    roots = roots or sides
    tracer = Tracer("`if`", roots)
    outcomes: list[Outcome] = []
    graphs = [
        trace_branch(lambda: outcomes.append(tracer.trace(side or (lambda: None))))[0]
        for side in sides
    ]
    result = Place({"": None}, "", "")
    result.label = "the value of this expression"
    values: dict[Place, list[Any]] = {result: [outcome.result for outcome in outcomes]}
    unread = [cells_of(roots, names) for names in dead]
    for place in (place for outcome in outcomes for place in outcome.changes):
        before = place.get()
        pair = [
            NOTHING if outcome.error or place in ignored else outcome.changes.get(place, before)
            for outcome, ignored in zip(outcomes, unread, strict=True)
        ]
        if pair[0] is not NOTHING or pair[1] is not NOTHING:
            values[place] = pair

    forms = {place: _form(tracer, predicate, place, pair) for place, pair in values.items()}
    outputs, labels = [], []
    for number, graph in enumerate(graphs):
        with graph.as_default():
            encoded = {place: form.encode(values[place][number]) for place, form in forms.items()}
        outputs.append([tensor for tensors in encoded.values() for tensor in tensors])
        labels = [place.label for place, tensors in encoded.items() for _ in tensors]
    merged = iter(finish_if(predicate, graphs[::-1], outputs[::-1], "if", labels))
    if outcomes[0].error and outcomes[1].error:
        context.raised = outcomes[0].error
        raise outcomes[0].error
    for place, form in forms.items():
        place.set(form.decode(merged, place.label))
        if isinstance(form, Nested) and all(map(tracer.snapshot.has_seen, values[place])):
            _keep_unchanged([place.get(), *values[place]], f"the tensor {tracer.construct}")
        variables = [value for value in values[place] if isinstance(value, Variable)]
        if isinstance(form, Carried) and variables:
            _keep_current(place.get(), variables, f"the tensor {tracer.construct}")
    return result.get()


def _keep_unchanged(containers: list[Any], construct: str) -> None:
    """A choice between two containers is a copy, which would miss a change to any of the three."""
    before = nest.flatten(containers)

    def compare() -> None:
        if list(map(id, before)) != list(map(id, nest.flatten(containers))):
            refuse(
                f"{construct} chooses one of two {type(containers[0]).__name__}s, and one is "
                "changed afterwards.\nMake the change inside the branches."
            )

    context.last_checks.append(compare)


def _keep_current(value: SymbolicTensor, variables: list[Variable], construct: str) -> None:
    """A choice of a variable is its value then, which must not be used after an assignment."""

    def assigns(node: Operation) -> bool:
        if node.subgraphs:
            return any(assigns(inner) for graph in node.subgraphs for inner in graph.nodes)
        owners = [variable_of(x) for x in node.inputs if x.dtype is dtypes.resource]
        return node.type != "ReadVariableOp" and any(a is b for a in owners for b in variables)

    def compare() -> None:
        nodes, is_stale = value.graph.nodes, False
        for node in nodes[nodes.index(value.op) + 1 :]:
            if is_stale and any(x is value for x in node.inputs):
                refuse(
                    f"{construct} chooses a variable, which is then assigned before the choice is "
                    f"used{at(node.origin)}.\nChoose its read_value(), or choose after assigning."
                )
            is_stale = is_stale or assigns(node)

    context.last_checks.append(compare)


def _form(tracer: Tracer, predicate: Tensor, place: Place, pair: list[Any]) -> Form:
    if pair[0] is True and pair[1] is False:
        return Same(numbers.as_number(predicate))
    return tracer.widen(tracer.widen(Same(NOTHING), place, pair[0]), place, pair[1])
