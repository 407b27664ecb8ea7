"""`ForwardAccumulator`: forward mode, eager and traced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import working_in
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.cotangents import PartialGradient, cotangent_kind, dense, zeros_like
from weirflow.transforms.endpoints import UnconnectedGradients, as_source, is_v1_op
from weirflow.transforms.graph_gradients import gradients
from weirflow.transforms.reverse import checked
from weirflow.transforms.tangents import Tangents, raised


class ForwardAccumulator(Tangents):
    """Inside its `with` block, each op also computes its derivative in the direction `tangents`.

    `primals` are tensors or variables, in any nest, and `tangents` has the same structure and
    shapes. Nothing is kept for later, so a long loop takes no more memory than a short one.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        super().__init__()
        self._graph = current().graph
        self._primals: list[tuple[Tensor, Tensor]] = []
        self._meets_v1_ops = False
        what = f"ForwardAccumulator{at(user_line())}"
        sources = [as_source(x, "ForwardAccumulator") for x in nest.flatten(primals)]
        directions = nest.flatten(tangents) if nest.is_nested(primals) else [tangents]
        if len(directions) != len(sources):
            raise ValueError(f"{what} has {len(directions)} tangents for {len(sources)} primals.")
        if len(set(map(id, sources))) < len(sources):
            raise ValueError(f"{what} has the same primal twice.\nAdd up its tangents instead.")
        for x, direction in zip(sources, directions, strict=True):
            tangent = convert_to_tensor(direction, dtype_hint=cotangent_kind(x).dtype)
            if carries_gradient(x):
                self._primals.append((x, checked(tangent, x, "A tangent", user_line())))
                self._set(*self._primals[-1])

    def __enter__(self) -> ForwardAccumulator:
        state = current()
        if self in state.recorders:
            raise ValueError(f"This accumulator{at(user_line())} is open already.")
        self._graph, state.recorders = state.graph, (*state.recorders, self)
        for x, tangent in self._primals:  # A graph knows an eager tensor by a constant.
            self._set(as_source(x, "ForwardAccumulator"), tangent)
        return self

    def __exit__(self, *_: object) -> None:
        state = current()
        state.recorders = tuple([recorder for recorder in state.recorders if recorder is not self])

    def record(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, outputs: Sequence[Tensor]
    ) -> None:
        self._meets_v1_ops |= is_v1_op(op.name)
        super().record(op, inputs, attrs, outputs)

    def _by_transposing(self, y: Tensor) -> Tensor | None:
        """The tangent as the gradient of a gradient. It is for a loop of primitives, which is not
        whole until after its nodes were made."""
        with working_in(self._graph, self._before()):
            unknown = ops.Identity(zeros_like(y))
            slopes = gradients(
                y, [x for x, _ in self._primals], unknown, unconnected_gradients="zero"
            )
            return dense(gradients(slopes, unknown, [t for _, t in self._primals])[0])

    def jvp(self, primals: Any, unconnected_gradients: Any = UnconnectedGradients.NONE) -> Any:
        """The tangents of these tensors; None or zeros for those that depend on no primal."""
        wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO

        def tangent_of(value: Any) -> Any:
            if isinstance(value, PartialGradient):
                with working_in(current().graph, (*self._before(), self)):
                    value = value.to_dense()
            with working_in(self._graph):
                x = as_source(value, "ForwardAccumulator.jvp")
            tangent = None
            if carries_gradient(x) and self._primals:
                is_v1 = self._meets_v1_ops and self._graph is not None
                tangent = self._by_transposing(x) if is_v1 else raised(self._get(x))
            if tangent is None:
                return zeros_like(x) if wants_zeros else None
            tangent.set_shape(cotangent_kind(x).dims)
            return tangent

        return nest.map_structure(tangent_of, primals)
