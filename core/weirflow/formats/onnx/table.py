"""The table of translators: plain functions, each of which computes one operator with our ops.

A translator takes the node's inputs by position (None for an absent one) and its attributes by
keyword, and returns a value or a tuple of them. Its signature says what it supports: an attribute
that it doesn't name is refused at load, as is a value outside a `Literal` annotation. The keyword
`outputs` receives how many outputs the node has.
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from weirflow.ir.errors import UnimplementedError

OLDEST_OPSET, NEWEST_OPSET = 11, 29

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Translator:
    function: Callable[..., Any]
    until: int  # The last opset that it serves.
    lazy: bool  # Whether it takes `Permuted` inputs as they are.
    random: bool  # Whether constant inputs still give a new result each time.

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function, eval_str=True).parameters

    def check(self, name: str, value: Any) -> None:
        """Refuse an attribute that the function does not handle."""
        if name not in self.parameters:
            if any(each.kind is each.VAR_KEYWORD for each in self.parameters.values()):
                return  # It passes the rest of the schema's attributes on.
            raise UnimplementedError(f"the attribute {name!r} is not supported.")
        annotation = self.parameters[name].annotation
        if typing.get_origin(annotation) is typing.Literal:
            choices = typing.get_args(annotation)
            if value not in choices:
                raise UnimplementedError(
                    f"{name}={value!r} is not supported, only {', '.join(map(repr, choices))}."
                )


_TRANSLATORS: dict[str, list[Translator]] = {}


def operator(
    name: str, *, until: int = NEWEST_OPSET, lazy: bool = False, random: bool = False
) -> Callable[[F], F]:
    """Register the translator of an operator of the default domain."""

    def register(function: F) -> F:
        versions = _TRANSLATORS.setdefault(name, [])
        versions.append(Translator(function, until, lazy, random))
        versions.sort(key=lambda translator: translator.until)
        return function

    return register


def find_translator(name: str, opset: int) -> Translator | None:
    return next((each for each in _TRANSLATORS.get(name, ()) if opset <= each.until), None)
