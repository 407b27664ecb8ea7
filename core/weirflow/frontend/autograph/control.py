"""The statements of converted code. Each runs as Python until it meets a tensor.

The modules that build If and While nodes are imported then, since many functions never need them.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, TracebackType
from typing import Any

from weirflow.frontend.autograph import numbers, sequences
from weirflow.frontend.autograph.api import context
from weirflow.frontend.autograph.operators import not_
from weirflow.frontend.autograph.values import NOTHING, Partial, load, refuse
from weirflow.ir.errors import InaccessibleTensorError, OperatorNotAllowedInGraphError

Block = Callable[[], None]
Names = Sequence[str]

# Once a tensor may have ended a Python loop, each further pass is an If. A range that has more
# left than the first number becomes a While if it can; the second is the limit for any iterator.
_FEW_PASSES = 32
_MOST_PASSES = 10_000


def if_(test: Any, body: Block | None, otherwise: Block | None, *dead: Names) -> None:
    """`test` is a result of `truth`. `dead` has the names that are not read after each side."""
    if type(test) is not bool:
        from weirflow.frontend.autograph.branches import add_if

        add_if(numbers.to_bool(test), (body, otherwise), dead)
    elif (side := body if test else otherwise) is not None:
        side()


def while_(test: Callable[[], Any], body: Block, bound: Names, dead: Names) -> None:
    """The loop binds the names `bound`, and no later pass or statement reads those in `dead`."""
    options, context.loop_options = context.loop_options, None
    try:
        while (going := test()) is True:
            body()
    finally:
        context.loop_options = options
    if going is not False:
        from weirflow.frontend.autograph.loops import Loop

        def step(index: Any) -> Any:
            body()
            return test()

        Loop(step, going, None, (test, body), bound, dead).add_to_graph()


class _For:
    """`leave`, in a loop with `break` or `return`, reads the flag that they set."""

    def __init__(
        self, body: Callable[[Any], None], leave: FunctionType | None, bound: Names, dead: Names
    ) -> None:
        self._body, self._leave, self._bound, self._dead = body, leave, bound, dead

    def _is_going(self) -> Any:
        return None if self._leave is None else not_(self._leave())

    def in_graph(self, sequence: sequences.Sequence) -> bool:
        """Add a While node, unless the loop is better unrolled."""
        from weirflow.frontend.autograph.loops import Loop, ShouldUnroll

        def step(index: Any) -> Any:
            self._body(sequence.item(index))
            return self._is_going()

        roots = self._body, self._leave
        loop = Loop(step, self._is_going(), sequence.count, roots, self._bound, self._dead)
        try:
            loop.add_to_graph()
        except ShouldUnroll:
            return False
        return True

    def in_python(self, items: Any) -> None:
        iterator = iter(items)
        if iterator is items:
            check_is_new(iterator)
        for done, item in enumerate(iterator, 1):
            self._body(item)
            going = self._is_going()
            if going is False:
                return
            if going is not True and going is not None:
                return self._finish(items[done:] if type(items) is range else iterator)

    def _finish(self, rest: Any) -> None:
        """Make the passes that remain once a tensor decides whether the loop goes on."""
        if type(rest) is itertools.count and type(first := next(rest)) is int:
            self.in_graph(sequences.of_counter(first, next(rest) - first))
            return
        if type(rest) is range and len(rest) > _FEW_PASSES:
            failure = context.failure
            try:
                if self.in_graph(sequences.of_range(rest.start, rest.stop, rest.step)):
                    return
            except (TypeError, ValueError, LookupError):  # The body needs a Python int.
                if len(rest) > _MOST_PASSES:
                    raise
                context.failure = failure
        assert self._leave is not None
        dead = [name for name in self._dead if name not in self._leave.__code__.co_freevars]
        for done, item in enumerate(rest):
            if done == _MOST_PASSES:
                refuse(
                    "a tensor decides when this loop ends, but it is over a Python iterator with "
                    f"more than {_MOST_PASSES} items.\nLoop over a range or tensor, or use `while`."
                )
            self._maybe_pass(item, dead)

    def _maybe_pass(self, item: Any, dead: Names) -> None:
        going = self._is_going()
        if type(going) is not bool:
            from weirflow.frontend.autograph.branches import add_if

            body = self._body
            add_if(numbers.to_bool(going), (lambda: body(item), None), (dead, dead), (body, item))
        elif going:
            self._body(item)


def for_(
    items: Any, body: Callable[[Any], None], leave: FunctionType | None, bound: Names, dead: Names
) -> None:
    loop, sequence = _For(body, leave, bound, dead), sequences.as_sequence(items)
    if sequence is not None and loop.in_graph(sequence):
        return
    options, context.loop_options = context.loop_options, None
    try:
        loop.in_python(items if sequence is None else sequence)
    finally:
        context.loop_options = options


def comprehension(items: Any, step: Callable[[list[Any], Any], Any]) -> list[Any]:
    """A list comprehension. `step` appends to the list what one item gives."""
    results: list[Any] = []
    sequence = sequences.as_sequence(items)
    loop = _For(functools.partial(step, results), None, (), ())
    if sequence is None or type(sequence.count) is int:
        loop.in_python(items if sequence is None else sequence)
    else:
        loop.in_graph(sequence)
    return results


def check_is_new(iterator: Iterator[Any]) -> None:
    """Refuse to advance an iterator from outside the tensor branch or loop that is being traced."""
    if context.snapshots and context.snapshots[-1].has_seen(iterator):
        refuse(
            "a Python iterator is advanced inside a tensor `if` or loop, whose code runs only "
            "while tracing.\nPut its items in a tensor, and index that."
        )


def result(value: Any) -> Any:
    """What a function with several `return` statements returns."""
    if type(value) is Partial:
        refuse(
            "the function returns a value on some paths through a tensor `if` or loop, and None "
            "on others.\nEnd every path with a `return` of the same kind of value."
        )
    return None if value is NOTHING else load(value)


def raising(error: Any) -> Any:
    """Note that an exception comes from a `raise`, and not from a mistake in tracing."""
    context.raised = error() if isinstance(error, type) else error
    return context.raised


class Catching:
    """The body of a `try`. `classes` gives those that its handlers catch."""

    def __init__(self, classes: Callable[[], Any]) -> None:
        self._classes = classes

    def __enter__(self) -> None:
        context.handlers.append(self._classes)

    def __exit__(
        self, cls: Any, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        context.handlers.pop()
        # Eager code would not get these, so a catch-all must not act on them.
        is_from_tracing = isinstance(
            error, OperatorNotAllowedInGraphError | InaccessibleTensorError
        )
        if is_from_tracing and issubclass(Exception, self._classes()):
            context.failure = error
