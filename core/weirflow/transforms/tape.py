"""`GradientTape`, eager and traced."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import get_default_graph, working_in
from weirflow.frontend.variables import Variable, variable_of
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import ancestors
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import Step
from weirflow.transforms.endpoints import (
    UnconnectedGradients,
    as_source,
    filled_in,
    is_v1_op,
    seeds_of,
)
from weirflow.transforms.reverse import Recorder, backpropagate
from weirflow.transforms.taping import Taping


class Recording(NamedTuple):
    """Steps to differentiate, for those of the `sources` that were `watched`."""

    graph: Any
    steps: Sequence[Step]
    sources: list[Tensor]
    watched: list[Tensor]

    def scope(self) -> contextlib.AbstractContextManager[None]:
        """Where the gradient's ops go."""
        return working_in(current().graph or self.graph, current().recorders)

    def up_to(self, targets: list[Any]) -> tuple[Recording, list[Any]]:
        """The recording and targets to use. Ops that make a target a tensor, as `IndexedSlices`
        need, come after the tape has closed, so they are recorded here."""
        recorder = Recorder()
        with recorder.recording():
            targets = [
                y if y is None or isinstance(y, Tensor | Variable) else convert_to_tensor(y)
                for y in targets
            ]
        return self._replace(steps=[*self.steps, *recorder.steps])._raised(targets)

    def _raised(self, targets: list[Any]) -> tuple[Recording, list[Any]]:
        """The same, with If and While. A loop of primitives has an edge that points back,
        which no tape sees, so its steps are taken from the graph."""
        if self.graph is None or not any(is_v1_op(step.definition.name) for step in self.steps):
            return self, targets
        from weirflow.transforms.raising import differentiable_view

        targets = differentiable_view(
            [self.graph.take(convert_to_tensor(y)) for y in targets], self.watched
        )
        sources, watched = (
            [self.graph._substitutes.get(x, x) for x in each]
            for each in (self.sources, self.watched)
        )
        return Recording(self.graph, ancestors(targets), sources, watched), targets

    def pull_back(self, seeds: Sequence[tuple[Tensor, Tensor]]) -> list[Any]:
        """Each source's gradient, or None, given a cotangent for each of some tensors."""
        if self.graph is None:  # The gradient may be traced, though the steps ran eagerly.
            seeds = [(_eager_key(key), seed) for key, seed in seeds]
        gradients = backpropagate(self.steps, seeds, self.watched)
        found = dict(zip(map(id, self.watched), gradients, strict=True))
        return [found.get(id(source)) for source in self.sources]


class GradientTape(Taping):
    """Records the ops inside its `with` block, to differentiate them in reverse.

    It watches the trainable variables that are read there, and what it is told to `watch`. Unless
    it is `persistent`, it gives one gradient and then lets go of what it recorded.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._graph: Any = None
        self.reset()

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        self._steps = []
        self._tracked = {}
        self._variables: dict[int, Variable] = {}

    def __enter__(self) -> GradientTape:
        state = current()
        if self in state.recorders:
            raise ValueError(f"This tape{at(user_line())} is recording already.")
        if self._steps is None:
            self.reset()
        self._graph, state.recorders = state.graph, (self, *state.recorders)
        return self

    def __exit__(self, *_: object) -> None:
        state = current()
        state.recorders = tuple([recorder for recorder in state.recorders if recorder is not self])

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hide the ops inside from this tape."""
        state = current()
        with working_in(state.graph, [other for other in state.recorders if other is not self]):
            yield

    def watch(self, tensor: Any) -> None:
        """Watch these tensors or variables, in any nest."""
        for value in nest.flatten(tensor, expand_composites=True):
            source = as_source(value, "GradientTape.watch")
            self._tracked[id(source)] = source
            if isinstance(value, Variable):
                self._variables[id(source)] = value

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables that are watched, in the order of their first use."""
        return tuple(self._variables.values())

    def _starts_watching(self, tensor: Tensor) -> bool:
        if tensor.dtype is dtypes.resource:
            variable = variable_of(tensor) if self._watches_variables else None
            if variable is not None and variable.trainable:
                self._tracked[id(tensor)], self._variables[id(tensor)] = tensor, variable
                return True
        # An If or While gains outputs when it is differentiated, after it was recorded.
        return isinstance(tensor, SymbolicTensor) and id(tensor.op.outputs[0]) in self._tracked

    def _use(self, what: str, sources: Sequence[Any]) -> Recording:
        """What was recorded, for these sources. Unless the tape is persistent, that uses it up."""
        if self._steps is None:
            raise RuntimeError(
                f"{what}{at(user_line())}: this tape has given its one gradient.\n"
                "For more, make it with GradientTape(persistent=True)."
            )
        graph = self._graph
        if graph is not None and graph.building_function and not get_default_graph().can_see(graph):
            raise RuntimeError(
                f"{what}{at(user_line())}: this tape recorded in a function, branch or loop "
                "body.\nAsk for the gradient in there, and return it."
            )
        with working_in(graph):
            keys = [as_source(source, f"GradientTape.{what}") for source in sources]
        recording = Recording(graph, list(self._steps), keys, list(filter(self.watches, keys)))
        if not self._persistent:
            self._steps, self._tracked = None, {}
        return recording

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of the targets' elements for each source, in their structure.

        `output_gradients` weights the elements. A source that was not watched, or that the
        targets do not depend on, gets None or zeros.
        """
        recording = self._use("gradient", nest.flatten(sources))
        given = None if output_gradients is None else nest.flatten(output_gradients)
        with recording.scope():
            recording, targets = recording.up_to(nest.flatten(target))
            found = recording.pull_back(seeds_of(targets, given))
            results = filled_in(found, recording.sources, unconnected_gradients)
        return nest.pack_sequence_as(sources, results)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """For each source, all the derivatives: the target's axes, and then the source's."""
        from weirflow.transforms.jacobians import tape_jacobian

        return tape_jacobian(
            self, target, sources, unconnected_gradients, parallel_iterations, experimental_use_pfor
        )

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of the target for the same row of the source."""
        from weirflow.transforms.jacobians import tape_batch_jacobian

        return tape_batch_jacobian(
            self, target, source, unconnected_gradients, parallel_iterations, experimental_use_pfor
        )


def _eager_key(key: Tensor) -> Tensor:
    is_captured = isinstance(key, SymbolicTensor) and key.op.type == "Const"
    return key.op.attrs["value"] if is_captured else key  # type: ignore[attr-defined]
