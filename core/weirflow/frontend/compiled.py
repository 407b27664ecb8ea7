"""A graph's executables: one for all inputs that fit it, and a few for exact shapes."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING

from weirflow.frontend.graphs import Graph
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor

if TYPE_CHECKING:
    from weirflow.lowering.pipeline import Executable

MOST_SPECIALISED = 8


class Compiled(abc.ABC):
    """What functions and a session's runs share. Each counts for itself which shapes repeat."""

    graph: Graph
    _general: Executable | None = None
    _specialised_count = 0

    @abc.abstractmethod
    def _compile(self, kinds: Sequence[Kind] | None) -> Executable:
        """For inputs of these kinds, or with None, of those that the graph declares."""

    def executable(self) -> Executable:
        """The graph, compiled for all inputs that fit it."""
        self._general = self._general or self._compile(None)
        return self._general

    def executable_for(self, inputs: Sequence[Tensor]) -> Executable:
        """The graph compiled for just these shapes, where that tells more than it knew."""
        kinds = [tensor._kind for tensor in inputs]
        is_known = kinds == [tensor._kind for tensor in self.graph.inputs]
        if is_known or self._specialised_count >= MOST_SPECIALISED:
            return self.executable()
        self._specialised_count += 1
        try:
            return self._compile(kinds)
        except (ValueError, TypeError):  # These shapes break a branch that may never run.
            return self.executable()
