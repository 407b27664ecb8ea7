"""What tensor branches and loops share: tracing a block without letting its changes stay."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from weirflow.frontend import nest
from weirflow.frontend.autograph.api import context
from weirflow.frontend.autograph.forms import Broken, Form, Widener
from weirflow.frontend.autograph.snapshots import Opaque, Place, Snapshot
from weirflow.frontend.autograph.values import NOTHING, UNDEFINED, check, refuse
from weirflow.frontend.scopes import get_default_graph
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import Origin, at, is_ours, user_line


class Outcome(NamedTuple):
    """A block's result and changes. If it always raises `error`, the result is NOTHING."""

    result: Any
    changes: dict[Place, Any]
    error: BaseException | None = None


class Tracer:
    """Traces the blocks of one `if` or loop. Between them, the state is as it was before it."""

    def __init__(self, construct: str, roots: Iterable[Any]) -> None:
        self.graph = get_default_graph()
        self.construct = f"{construct}{at(user_line())}"
        self.snapshot = Snapshot(roots)
        self.widener = Widener(self.graph, self.snapshot, self.construct)

    def trace(self, block: Callable[[], Any]) -> Outcome:
        """Run a block in the current graph, where a `raise` becomes a check that fails."""
        made = self.graph.root.created_variables
        count = len(made)
        context.snapshots.append(self.snapshot)
        try:
            result = block()
        except BaseException as error:
            if error is not context.raised:
                context.failure = error
                raise
            self._raise_at_run_time(error)
            return Outcome(NOTHING, {}, error)
        finally:
            context.snapshots.pop()
            changes = self.snapshot.undo()
        if len(made) > count:
            self._keep_what_was_built(changes, made[count:])
        for place in changes:
            if isinstance(place, Opaque):
                refuse(
                    f"{place.label}, a {type(place.owner).__name__}, is changed inside the tensor "
                    f"{self.construct}, whose code runs only while tracing.\n"
                    "Use a tensor, a list of tensors, a wf.TensorArray or a wf.Variable."
                )
        return Outcome(result, changes)

    def _raise_at_run_time(self, error: BaseException) -> None:
        what = f"{type(error).__name__}{at(_origin(error))}"
        if any(isinstance(error, classes()) for classes in context.handlers):
            refuse(
                f"whether the {what} is raised depends on a tensor, and a graph can't catch it.\n"
                "Test the condition with `if` in place of `try`."
            )
        check(False, f"{what}: {error}")

    def _keep_what_was_built(self, changes: dict[Place, Any], variables: list[Any]) -> None:
        """Let an object that made its variables on first use stay built, whatever the path."""
        owners = {
            id(place.owner)
            for place, value in changes.items()
            if any(map(Snapshot([value]).has_seen, variables))
        }
        for place, value in list(changes.items()):
            is_count = type(value) in (int, float) and type(place.get()) in (int, float)
            has_tensors = any(isinstance(x, SymbolicTensor) for x in nest.flatten(value, True))
            if id(place.owner) in owners and not is_count and not has_tensors:
                self.snapshot.keep(place, changes.pop(place))

    def widen(self, form: Form, place: Place, value: Any) -> Form:
        """A form for one more value of a place. Only a name can wait for its use to be an error."""
        form = self.widener.widen(form, value, place.label, place.optional)
        if isinstance(form, Broken) and not place.is_name:
            if value is UNDEFINED or place.get() is UNDEFINED:
                refuse(
                    f"{place.label} is set on only some paths through the tensor {self.construct}."
                    "\nGive it a value, of the same dtype, beforehand."
                )
            refuse(form.problem)
        return form


def _origin(error: BaseException) -> Origin | None:
    """The innermost line of the user's in an exception's traceback."""
    origin, entry = None, error.__traceback__
    while entry is not None:
        if not is_ours(entry.tb_frame):
            origin = Origin(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
        entry = entry.tb_next
    return origin
