"""If, Loop and Scan."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import weirflow as wf
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.onnx.interpreter import Subgraph
from weirflow.formats.onnx.layout import permuted
from weirflow.formats.onnx.static import (
    Ints,
    NotStaticError,
    Size,
    Tensor,
    axis_in,
    frozen,
    known,
    known_int,
    rank,
    scalar,
    size_of,
    vector,
)
from weirflow.formats.onnx.table import operator
from weirflow.registry.catalog import ops

# From the iteration's number and the states: whether to go on, the new states, and rows to stack.
Step = Callable[[Tensor, list[Any]], tuple[Any, list[Any], list[Tensor]]]


@contextlib.contextmanager
def _may_not_run() -> Iterator[None]:
    """A graph that doesn't fit these inputs is no error unless it runs, so leave it to the run."""
    try:
        yield
    except (InvalidGraphError, TypeError, ValueError) as error:
        raise NotStaticError(f"its graphs can't be traced for these inputs. {error}") from error


@operator("If")
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    if (value := wf.get_static_value(condition)) is not None:
        return tuple(then_branch() if value.item() else else_branch())
    misfits: dict[bool, str] = {}

    def trace(side: bool) -> list[Any]:
        try:
            return then_branch() if side else else_branch()
        except InvalidGraphError as error:
            misfits[side] = error.message
            raise

    try:
        with _may_not_run():
            return tuple(wf.cond(condition, lambda: trace(True), lambda: trace(False)))
    except NotStaticError:
        if not misfits:
            raise
    # A decoder's first step is given an empty cache, which the branch for later steps can't take.
    side, message = misfits.popitem()
    wf.Assert(wf.not_equal(scalar(condition), side), [message])
    return tuple(trace(not side))


def repeat(
    step: Step, limit: Size, going: Any, states: list[Any], rows: Sequence[Any]
) -> tuple[list[Any], list[Tensor]]:
    """The last states, and the stacked rows. `rows` have the dtypes and dims to use for none."""
    if wf.executing_eagerly() or not all(map(wf.is_tensor, states)):
        return _repeat_in_python(step, limit, going, states, rows)
    ends_early = wf.get_static_value(going) != True  # noqa: E712  (It may be an array, or None.)
    traced: list[Tensor] = []

    def body(index: Tensor, going: Tensor, states: list[Any], stacks: list[Tensor]) -> Any:
        nonlocal ends_early
        going, states, traced[:] = step(index, states)
        ends_early |= wf.get_static_value(going) != True  # noqa: E712
        pushed = [ops.TensorListPushBack(*pair) for pair in zip(stacks, traced, strict=True)]
        return index + 1, going, states, pushed

    def goes_on(index: Tensor, going: Tensor, *_: Any) -> Tensor:
        within = True if limit is None else index < limit
        return going & within if ends_early else within

    start = wf.constant(0, wf.int64), going, states, [ops.TensorListZeros() for _ in rows]
    with _may_not_run():
        _, _, states, stacks = wf.while_loop(goes_on, body, start)
    count = None if ends_early or limit is None else wf.get_static_value(limit)
    return list(states), [_stacked(*pair, count) for pair in zip(stacks, traced, strict=True)]


def _stacked(stack: Tensor, row: Tensor, count: Any) -> Tensor:
    if row.dims is None:
        raise NotStaticError("the ranks of its outputs must be known when the model is traced.")
    shape = wf.constant([-1 if size is None else size for size in row.dims], wf.int32)
    stacked = ops.TensorListStack(stack, shape, element_dtype=row.dtype)
    return wf.ensure_shape(stacked, [None if count is None else max(int(count), 0), *row.dims])


def _repeat_in_python(
    step: Step, limit: Size, going: Any, states: list[Any], rows: Sequence[Any]
) -> tuple[list[Any], list[Tensor]]:
    """Run the loop, or unroll it: the length of a sequence can't change within a graph."""
    if limit is None and not wf.executing_eagerly():
        raise NotStaticError("a loop over sequences needs a number of iterations to be traced.")
    collected = []
    for index in itertools.count() if limit is None else range(known_int(limit, "its limit")):
        if not known(going, "the condition of a loop over sequences"):
            break
        going, states, found = step(frozen(index, wf.int64), states)
        collected.append(found)
    if collected:
        return states, [wf.stack(column) for column in zip(*collected, strict=True)]
    shapes = [[0, *[size or 0 for size in row.dims or ()]] for row in rows]
    return states, [
        wf.zeros(s, row.dtype or wf.float32) for s, row in zip(shapes, rows, strict=True)
    ]


@operator("Loop")
def loop(
    limit: Tensor = None, condition: Tensor = None, *initial: Any, body: Subgraph
) -> tuple[Any, ...]:
    count = len(initial)

    def step(index: Tensor, states: list[Any]) -> tuple[Any, list[Any], list[Tensor]]:
        going, *results = body(index, frozen(True), *states)
        return scalar(going), results[:count], results[count:]

    limit = None if limit is None else scalar(limit)
    going = True if condition is None else scalar(condition)
    states, stacks = repeat(step, limit, going, list(initial), body.outputs[1 + count :])
    return *states, *stacks


@operator("Scan")
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Tensor, ...]:
    if not 0 < num_scan_inputs <= len(inputs):
        raise ValueError(f"it can't scan {num_scan_inputs} of {len(inputs)} inputs.")
    count = len(inputs) - num_scan_inputs
    scanned = list(_with_settings(inputs[count:], scan_input_axes, scan_input_directions))
    length = size_of(*scanned[0][:2])
    for x, axis, _ in scanned[1:]:
        wf.debugging.assert_equal(
            vector([size_of(x, axis)]), vector([length]), "Scan's inputs differ in length."
        )

    def step(index: Tensor, states: list[Any]) -> tuple[Any, list[Any], list[Tensor]]:
        items = [
            wf.gather(x, length - 1 - index if backwards else index, axis=axis)
            for x, axis, backwards in scanned
        ]
        results = body(*states, *items)
        return True, results[:count], results[count:]

    states, stacks = repeat(step, length, True, list(inputs[:count]), body.outputs[count:])
    outputs = [
        permuted(
            wf.reverse(y, [0]) if backwards else y,
            [*range(1, axis + 1), 0, *range(axis + 1, rank(y))],
        )
        for y, axis, backwards in _with_settings(stacks, scan_output_axes, scan_output_directions)
    ]
    return *states, *outputs


def _with_settings(
    tensors: Sequence[Tensor], axes: Ints, directions: Ints
) -> Iterator[tuple[Tensor, int, int]]:
    zeros = [0] * len(tensors)
    for x, axis, direction in zip(tensors, axes or zeros, directions or zeros, strict=True):
        yield x, axis_in(axis, rank(x)), direction
