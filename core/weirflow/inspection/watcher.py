"""Runs ops and graphs while a profile or a check of numerics is on; see `frontend.watching`."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from weirflow.frontend import watching
from weirflow.ir.graph import Graph
from weirflow.ir.origin import GradientOrigin, Origin, user_line
from weirflow.ir.specs import Kind
from weirflow.lowering.settings import override
from weirflow.registry.definition import Op
from weirflow.runtime.dispatch import EagerCall
from weirflow.runtime.timeline import now
from weirflow.transforms import reverse

if TYPE_CHECKING:
    from weirflow.inspection.numerics import Checker
    from weirflow.inspection.probes import Recording

Compile: TypeAlias = Callable[[Sequence[Kind] | None], Any]

_MOST_SPECIALISED = 8
switching = threading.RLock()  # Held from reading `current_watcher` until `install`.


class Watcher:
    """It never changes what it does: a new one takes its place."""

    def __init__(self, checker: Checker | None, recording: Recording | None) -> None:
        self.checker, self.recording = checker, recording
        # For each function or session run, by the kinds of the inputs; None is for any.
        self._executables: weakref.WeakKeyDictionary[Any, dict[Any, Any]]
        self._executables = weakref.WeakKeyDictionary()
        # Eager tensors' lines, by id. A tape keeps its tensors alive, so theirs are never stale.
        self._origins: dict[int, Origin | None] = {}

    def install(self) -> None:
        watching.install(self if self.checker or self.recording else None)

    def call_op(self, op: Op, call: EagerCall, inputs: Sequence[Any]) -> list[Any]:
        """One eager call."""
        origin = self._origin()
        check = self.checker and self.checker.before_eager_call(op, inputs, origin)
        if self.recording:
            probe, started = self.recording.eager_probe(op.name, origin), now()
            outputs = call(inputs)
            probe.stop(started)
        else:
            outputs = call(inputs)
        for y in outputs:
            self._origins[id(y)] = origin
        if check:
            check(outputs)
        return outputs

    def _origin(self) -> Origin | None:
        """The user's line; in an eager gradient, the line whose gradient it is."""
        frame: Any = sys._getframe()
        while frame is not None and frame.f_code is not reverse.sweep.__code__:
            frame = frame.f_back
        if frame is None:
            return user_line()
        origin = self._origins.get(id(frame.f_locals["step"].outputs[0])) or user_line()
        return origin and GradientOrigin(*origin)

    def run(
        self, owner: Any, source: Graph, compile: Compile, inputs: Sequence[Any], timeout: float = 0
    ) -> list[Any]:
        """One run of the `source` graph, or of the part of it that `compile` compiles."""
        executables = self._executables.setdefault(owner, {})
        kinds = tuple([x._kind for x in inputs])
        if kinds not in executables and len(executables) < _MOST_SPECIALISED:
            try:
                executables[kinds] = self._compiled(source, compile, kinds)
            except (ValueError, TypeError):  # These shapes break a branch that may never run.
                executables[kinds] = None
        executable = executables.get(kinds) or executables.get(None)
        if executable is None:
            executable = executables[None] = self._compiled(source, compile, None)
        return executable(inputs, timeout)

    def _compiled(self, source: Graph, compile: Compile, kinds: Sequence[Kind] | None) -> Any:
        probes = self.recording and self.recording.probes_for(source)
        with override(checks_numerics=self.checker is not None, probes=probes):
            executable = compile(kinds)
        return probes.timed(executable) if probes else executable


def current_watcher() -> Watcher:
    return watching.watcher or Watcher(None, None)
