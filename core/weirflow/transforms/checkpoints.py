"""Loops whose gradient takes bounded memory: `while_loop(..., checkpoints=N)`.

The loop itself saves nothing. Its gradient, which knows the number of iterations, cuts them into
segments of N and undoes one at a time, from the last: it runs the segment again, saving as an
ordinary loop does, and then backwards. A stack of at most N states holds where segments start.

With no more than N segments, each has its place on the stack. With more, the places are reused by
Griewank's binomial schedule, and an iteration is repeated as seldom as that memory allows.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly
from weirflow.frontend.while_loop import add_while
from weirflow.intrinsics.lists import shape_argument
from weirflow.intrinsics.structured import saved_output
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.activity import Activity
from weirflow.transforms.repeating import Repeating, reading_first
from weirflow.transforms.reverse import Totals, sweep
from weirflow.transforms.scripts import is_taped, scripted


def checked_count(checkpoints: Any) -> int:
    if isinstance(checkpoints, bool) or not isinstance(checkpoints, numbers.Integral):
        raise TypeError(
            f"while_loop{at(user_line())}: `checkpoints` must be a Python int, not {checkpoints!r}."
        )
    if not 1 <= int(checkpoints) < 2**31:
        raise ValueError(
            f"while_loop{at(user_line())}: `checkpoints` must be a positive 32-bit number, or None "
            f"to save every iteration, but is {checkpoints}."
        )
    return int(checkpoints)


def checkpointed_while(
    checkpoints: int, cond: Callable[..., Any], body: Callable[..., Any], *rest: Any, **options: Any
) -> tuple[list[Tensor], Tensor]:
    """`add_while`, for a loop with checkpoints."""

    def add_loop() -> list[Tensor]:
        final, trips = add_while(cond, body, *rest, checkpoints=checkpoints, **options)
        return [*final, trips]

    def staged(*state: Tensor) -> Any:
        script.next_stage()
        return body(*state)

    if not executing_eagerly():
        *final, trips = reading_first(add_loop)()
        return final, trips
    if not is_taped():
        return add_while(cond, body, *rest, **options)
    with scripted(checkpoints) as script:
        return add_while(cond, staged, *rest, **options)


def _stride(segments: Tensor, places: Tensor) -> Tensor:
    """How many of these segments to pass before keeping a state, with this many places for states.

    With p places and r repeats, C(p + r, r) segments can be undone. This finds the least r that
    will do, and leaves as many segments ahead as one place fewer can then manage.
    """
    wanted, others = (ops.Cast(n, DstT=dtypes.float64) for n in (segments, places - 1))

    def repeat_more(index: Tensor, reach: Tensor, ahead: Tensor) -> list[Tensor]:
        repeats = ops.Cast(index + 1, DstT=dtypes.float64)
        ahead = ahead * (others + repeats) / repeats
        return [reach + ahead, ahead]

    one = convert_to_tensor(1.0, dtypes.float64)
    (_, ahead), _ = add_while(lambda _, reach, ahead: reach < wanted, repeat_more, [one, one])
    return ops.Maximum(segments - ops.Cast(ahead, DstT=dtypes.int64), 1)


class _Undoing:
    """The gradient of one loop. A `stack` is lists: one of segments, and one for each variable."""

    def __init__(self, node: Operation, activity: Activity) -> None:
        self._node, self._body = node, node.attrs["body"]
        self._size: int = node.attrs["checkpoints"]
        self._variables = self._body.inputs[1:]
        self._trips = node.outputs[len(self._variables)]
        self.carried = [j for j, variable in enumerate(self._variables) if variable in activity]
        self.captures = [x for x in self._body.captures if x in activity]

    def _run(
        self, state: Sequence[Tensor], start: Tensor, length: Tensor, captures: Any = None
    ) -> list[Tensor]:
        """The state after `length` more iterations, of which the first has the index `start`."""

        def step(count: Tensor, *now: Tensor) -> list[Tensor]:
            index = start + count

            def recall(tensor: SymbolicTensor) -> Tensor:
                history, shape = saved_output(self._node, tensor), shape_argument(tensor.dims)
                return ops._ListTake(history, index, shape, element_dtype=tensor.dtype)

            return Repeating(self._body, captures or {}, recall).call(self._body, [index, *now])

        name, width = f"{self._node.name}_again", self._node.attrs["parallel_iterations"]
        return add_while(
            lambda count, *_: count < length, step, state, parallel_iterations=width, name=name
        )[0]

    def _put(self, stack: Sequence[Tensor], place: Tensor, items: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(stack, items, strict=True)
        return [ops._ListWrite(column, place, item, grow=True) for column, item in pairs]

    def _get(self, stack: Sequence[Tensor], place: Tensor) -> list[Tensor]:
        return [
            ops._ListTake(column, place, shape_argument(x.dims), element_dtype=x.dtype)
            for column, x in zip(stack, self._body.inputs, strict=True)
        ]

    def _reach(self, segment: Tensor, top: Tensor, stack: Sequence[Tensor]) -> list[Tensor]:
        """The top place and the stack, once the segment's first state is there."""

        def advance(_: Tensor, now: Tensor, top: Tensor, *stack: Tensor) -> list[Tensor]:
            stride = _stride(segment + 1 - now, self._size - top)
            state = self._run(self._get(stack, top)[1:], now * self._size, stride * self._size)
            return [now + stride, top + 1, *self._put(stack, top + 1, [now + stride, *state])]

        first = [self._get(stack, top)[0], top, *stack]
        return add_while(lambda _, now, *rest: now < segment, advance, first, name="advance")[0][1:]

    def _undo(
        self, segment: Tensor, state: Sequence[Tensor], later: Sequence[Tensor]
    ) -> list[Tensor]:
        """The cotangents before the segment, and the captures' totals, from those after it."""
        captures = {x: ops.Identity(x) for x in self.captures}
        start = segment * self._size
        final = self._run(state, start, ops.Minimum(self._trips - start, self._size), captures)
        targets = [final[j] for j in self.carried]
        sources = [*[state[j] for j in self.carried], *captures.values()]
        steps, totals = [targets[0].op], Totals()  # type: ignore[attr-defined]
        for tensor, gradient in zip([*targets, *captures.values()], later, strict=True):
            totals.add(tensor, gradient)
        sweep(steps, totals, Activity(steps, sources, targets))
        return [totals.take_or_zeros(x) for x in sources]

    def build(self, cotangents: Sequence[Tensor]) -> list[Tensor]:
        """The cotangents of the carried variables and the captures, before the loop."""
        count = len(cotangents)
        segments = (self._trips + (self._size - 1)) // self._size

        def step(done: Tensor, top: Tensor, *rest: Tensor) -> list[Tensor]:
            segment = segments - 1 - done
            top, *stack = self._reach(segment, top, rest[count:])
            earlier = self._undo(segment, self._get(stack, top)[1:], rest[:count])
            return [top - 1, *earlier, *[ops._ListErase(column, top) for column in stack]]

        zero = convert_to_tensor(0, dtypes.int64)
        first = [zero, *self._node.inputs[: len(self._variables)]]
        stack = self._put([ops.TensorListZeros() for _ in first], zero, first)
        name = f"{self._node.name}_grad"
        final, _ = add_while(
            lambda done, *_: done < segments,
            step,
            [zero, *cotangents, *stack],
            parallel_iterations=1,
            name=name,
        )
        return final[1 : count + 1]


def loop_with_checkpoints(node: Operation, totals: Totals, activity: Activity) -> None:
    """Carry the cotangents of such a While's outputs to its first values and its captures."""
    undoing = _Undoing(node, activity)
    last = [*[node.outputs[j] for j in undoing.carried], *undoing.captures]
    first = [*[node.inputs[j] for j in undoing.carried], *undoing.captures]
    found = undoing.build([totals.take_or_zeros(tensor) for tensor in last])
    for x, gradient in zip(first, found, strict=True):
        if x in activity:
            totals.add(x, gradient)
