"""Reverse mode: one backward walk, for tapes, `gradients`, and the insides of loops."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from weirflow.frontend.apply import expand
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import working_in
from weirflow.ir import dtypes
from weirflow.ir.errors import InvalidArgumentError, NotFoundError
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import GradientOrigin, Origin, at, user_line
from weirflow.ir.shapes import are_compatible, format_dims
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import VARIABLE_READS
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Node
from weirflow.runtime.dispatch import current
from weirflow.transforms.activity import Activity, Entry, Step, carries_gradient
from weirflow.transforms.cotangents import (
    IndexedSlices,
    PartialGradient,
    cotangent_kind,
    dense,
    zeros_like,
)

_ANYWHERE = contextlib.nullcontext()


class NoGradient(NotFoundError, LookupError):
    """A gradient was asked for through an op that has none."""


class BadGradient(InvalidArgumentError, ValueError):
    """A gradient rule returned something that does not fit the op's inputs."""


class Totals:
    """The cotangent of each tensor so far: a dense sum, and parts yet to be added to it."""

    def __init__(self) -> None:
        self._dense: dict[int, Tensor] = {}
        self._parts: dict[int, list[PartialGradient]] = {}

    def __contains__(self, tensor: Tensor) -> bool:
        return id(tensor) in self._dense or id(tensor) in self._parts

    def add(self, tensor: Tensor, gradient: Any) -> None:
        key = id(tensor)
        if isinstance(gradient, PartialGradient):
            self._parts.setdefault(key, []).append(gradient)
        elif gradient is not None:
            if (total := self._dense.get(key)) is not None:
                add = ops.TensorListAdd if total.dtype is dtypes.variant else ops.AddV2
                with _beside(tensor):
                    gradient = add(total, gradient)
            self._dense[key] = gradient

    def take(self, tensor: Tensor) -> Tensor | None:
        """The whole cotangent as a tensor, which is then forgotten here."""
        total = self._dense.pop(id(tensor), None)
        for part in self._parts.pop(id(tensor), ()):
            total = part.to_dense() if total is None else part.add_to(total)
        return total

    def take_or_zeros(self, tensor: Tensor) -> Tensor:
        total = self.take(tensor)
        return zeros_like(tensor) if total is None else total

    def pass_on(self, tensor: Tensor, to: Tensor) -> None:
        """Give one tensor's cotangent to another, parts as parts."""
        self.add(to, self._dense.pop(id(tensor), None))
        for part in self._parts.pop(id(tensor), ()):
            self.add(to, part)

    def peek(self, tensor: Tensor) -> Any:
        """The cotangent as users get it: `IndexedSlices` if it comes from gathers alone."""
        parts: list[Any] = self._parts.get(id(tensor), [])
        if parts and id(tensor) not in self._dense and all(type(p) is IndexedSlices for p in parts):
            return parts[0] if len(parts) == 1 else _joined(parts)
        self.add(tensor, total := self.take(tensor))
        return total


def _beside(tensor: Tensor) -> contextlib.AbstractContextManager[Any]:
    """Cotangents are summed where their tensor was made, which is where the sum is needed."""
    graph = current().graph
    if graph and isinstance(tensor, SymbolicTensor) and tensor.op.device:
        return graph._setting("_device", tensor.op.device)
    return _ANYWHERE


def _joined(parts: Sequence[IndexedSlices]) -> IndexedSlices:
    indices = [part.indices for part in parts]
    if len({tensor.dtype for tensor in indices}) > 1:
        indices = [ops.Cast(tensor, DstT=dtypes.int64) for tensor in indices]
    values = ops.ConcatV2([part.values for part in parts], 0)
    return IndexedSlices(values, ops.ConcatV2(indices, 0), parts[0].dense_shape)


def backpropagate(
    steps: Sequence[Step],
    seeds: Iterable[tuple[Tensor, Any]],
    sources: Sequence[Tensor],
    stops: Sequence[Tensor] = (),
) -> list[Any]:
    """The gradient for each source, or None, given a cotangent for each of some tensors."""
    seeds = list(seeds)
    activity = Activity(steps, sources, [target for target, _ in seeds], stops)
    totals = Totals()
    for target, seed in seeds:
        if target in activity:
            totals.add(target, seed)
    wanted = dict.fromkeys(map(id, sources))
    sweep(steps, totals, activity, wanted)
    return [totals.peek(x) if wanted[id(x)] is None else wanted[id(x)] for x in sources]


def sweep(
    steps: Sequence[Step], totals: Totals, activity: Activity, wanted: dict[int, Any] | None = None
) -> None:
    """Carry cotangents from the steps' outputs to their inputs. Those of tensors whose id is in
    `wanted` are left there on the way."""
    graph = current().graph
    with contextlib.ExitStack() as scopes:
        if graph:
            scopes.enter_context(graph.attributed_to(None))
            around = scopes.enter_context(graph._setting("_device", graph._device))
        for step in reversed(steps):
            if not any(y in totals for y in step.outputs):
                continue
            if graph:
                origin = _origin(step) or user_line()
                graph._origin = origin and GradientOrigin(*origin)
                graph._device = _device(step) or around
            if wanted:
                for y in step.outputs:
                    if id(y) in wanted:
                        wanted[id(y)] = totals.peek(y)
                    if activity.is_stopped(y):
                        totals.take(y)
            if any(x in activity for x in step.inputs) and any(y in totals for y in step.outputs):
                _step_back(step, totals, activity)


def _origin(step: Step) -> Origin | None:
    first = step.outputs[0]
    return first.op.origin if isinstance(first, SymbolicTensor) else step.origin


def _device(step: Step) -> str:
    """A node's gradient is computed on that node's device."""
    first = step.outputs[0]
    return first.op.device if isinstance(first, SymbolicTensor) else ""


def _step_back(step: Step, totals: Totals, activity: Activity) -> None:
    op = step.definition
    if op.name in ("If", "While"):
        from weirflow.transforms import control_flow

        node = step.outputs[0].op  # type: ignore[attr-defined]
        carry_back = control_flow.branch if op.name == "If" else control_flow.loop
        return carry_back(node, totals, activity)
    if op.name in ("ReadVariableOp", "Identity"):
        return totals.pass_on(step.outputs[0], step.inputs[0])
    incoming = [totals.take(y) for y in step.outputs]
    found = pull_back(step, incoming, [x in activity for x in step.inputs])
    for x, gradient in zip(step.inputs, found, strict=True):
        totals.add(x, gradient)


def pull_back(step: Step, incoming: Sequence[Any], needed: Sequence[bool]) -> list[Any]:
    """For an ordinary op: each needed input's gradient, or None, given each output's or None."""
    op, origin = step.definition, _origin(step)
    if not op.takes_missing_gradients:
        incoming = [
            zeros_like(y) if gradient is None and carries_gradient(y) else gradient
            for y, gradient in zip(step.outputs, incoming, strict=True)
        ]
    node = Node(op.name, step.inputs, step.attrs, step.outputs, needed)
    if (rule := op._rules.get("gradient")) is not None:
        try:
            found = rule(node, *incoming)
        except Exception as error:
            error.add_note(f"It was raised by the gradient of {op.title}{at(origin)}.")
            raise
    elif "composite" in op._rules:
        found = _through_composite(op, node, incoming)
    else:
        reason = step.attrs.get("message") if op.name == "PreventGradient" else None
        raise NoGradient(
            f"{op.title}{at(origin)} has no gradient, and one is needed through it.\n"
            + (reason or "Wrap it in wf.stop_gradient or wf.custom_gradient, or give the op one.")
        )
    found = found if isinstance(found, list | tuple) else [found]
    if len(found) > len(step.inputs):
        raise BadGradient(
            f"The gradient of {op.title}{at(origin)} gave {len(found)} values for "
            f"{len(step.inputs)} inputs."
        )
    what = f"The gradient of {op.title}"
    return [
        checked(gradient, x, what, origin) if is_needed and gradient is not None else None
        for x, gradient, is_needed in itertools.zip_longest(step.inputs, found, needed)
    ]


def checked(gradient: Any, x: Tensor, what: str, origin: Origin | None) -> Any:
    """The gradient, if it has the dtype and shape of what it is for."""
    if isinstance(gradient, PartialGradient) and not isinstance(gradient, IndexedSlices):
        return gradient
    dtype, dims = cotangent_kind(x)[:2] if x.dtype is dtypes.resource else (x.dtype, x.dims)
    if not isinstance(gradient, Tensor | IndexedSlices):
        gradient = convert_to_tensor(gradient, dtype_hint=dtype)
    if gradient.dtype is not dtype or not are_compatible(gradient.dims, dims):
        raise BadGradient(
            f"{what}{at(origin)} is {gradient.dtype.name} of shape {format_dims(gradient.dims)}, "
            f"for an input that is {dtype.name} of shape {format_dims(dims)}."
        )
    return gradient


class Recorder:
    """Notes every op that is applied while it is open."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def record(self, op: Any, inputs: Any, attrs: Any, outputs: Any) -> None:
        self.steps.append(Entry(op, inputs, attrs, outputs))

    def watches(self, tensor: Tensor) -> bool:
        return carries_gradient(tensor)

    def recording(self) -> contextlib.AbstractContextManager[None]:
        state = current()
        return working_in(state.graph, (self, *state.recorders))


def is_draw(op: Any) -> bool:
    """Of an op with a composite: whether expanding it again would give other values."""
    return op.traits.stateful and op.name not in VARIABLE_READS


def _through_composite(op: Any, node: Node, incoming: Sequence[Tensor | None]) -> list[Any]:
    """Differentiate the op's definition in other ops. The optimiser merges the repeated work."""
    if is_draw(op):
        return []
    # Each position gets its own gradient, even if one tensor is in two.
    inputs = [ops.Identity(x) if node.needs(index) else x for index, x in enumerate(node.inputs)]
    recorder = Recorder()
    with recorder.recording():
        outputs = expand(op, inputs, node.attrs)
    seeds = [pair for pair in zip(outputs, incoming, strict=True) if pair[1] is not None]
    sources = [x for index, x in enumerate(inputs) if node.needs(index)]
    found = iter(backpropagate(recorder.steps, seeds, sources))
    return [next(found) if node.needs(index) else None for index in range(len(inputs))]


def seed_for(target: Tensor, given: Any, what: str) -> Tensor:
    """The cotangent that a target starts with: ones, unless the user gave one."""
    if given is None:
        return ops.OnesLike(target)
    seed = (
        dense(given)
        if isinstance(given, PartialGradient)
        else convert_to_tensor(given, target.dtype)
    )
    if seed.dims == () and target.dims != ():
        return ops.OnesLike(target) * seed
    return checked(seed, target, what, None)
