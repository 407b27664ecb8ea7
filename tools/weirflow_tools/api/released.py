"""What has been released, and whether today's API still honours it.

Each line of the record has an object's names, a colon, and its parameters if it has any.
"""

from __future__ import annotations

import argparse
import ast
import itertools
from collections.abc import Iterator

from weirflow.registry import catalog
from weirflow.registry.signature import REQUIRED
from weirflow_tools import cli
from weirflow_tools.api.names import entries, members, parameters, value_text


def record() -> str:
    """Today's Python names, built-in ops and command-line flags."""
    lines = [f"{' '.join(names)}:{signature}" for names, signature in _surface()]
    return "\n".join(sorted(lines)) + "\n"


def breaks(released: str) -> list[str]:
    """What a program that was written against that record would now trip over."""
    today = _read(record())
    return [
        f"{name}{signature} " + (f"has become {today[name]}" if name in today else "is gone")
        for name, signature in _read(released).items()
        if name not in today or not still_accepts(signature, today[name])
    ]


def still_accepts(old: str, new: str) -> bool:
    """Whether each call that fitted the old parameters means the same with the new."""
    if old in ("", new):
        return True
    (places, keywords, defaults), (new_places, new_keywords, new_defaults) = map(_parse, (old, new))
    added = {*new_places, *new_keywords} - {*places, *keywords}
    return (
        new_places[: len(places)] == places
        and keywords <= new_keywords
        and defaults.items() <= new_defaults.items()
        and added <= {*new_defaults, "*", "**"}
    )


def _parse(signature: str) -> tuple[list[str], set[str], dict[str, str]]:
    """The parameters that can be given by place, those that can by name, and the defaults."""
    (function,) = ast.parse(f"def f{signature or '()'}: pass").body
    assert isinstance(function, ast.FunctionDef)
    args = function.args
    places = [f"#{index}" for index in range(len(args.posonlyargs))] + [x.arg for x in args.args]
    keywords = {x.arg for x in args.args + args.kwonlyargs} | ({"**"} if args.kwarg else set())
    defaults = itertools.chain(
        zip(places[::-1], args.defaults[::-1], strict=False),
        zip([x.arg for x in args.kwonlyargs], args.kw_defaults, strict=True),
    )
    texts = {name: ast.unparse(value) for name, value in defaults if value}
    return places + ["*"] * bool(args.vararg), keywords, texts


def _read(text: str) -> dict[str, str]:
    lines = (line.partition(":") for line in text.splitlines())
    return {name: signature for names, _, signature in lines for name in names.split()}


def _surface() -> Iterator[tuple[list[str], str]]:
    for names, value in entries():
        yield names, parameters(value)
        for name, member in members(value).items() if isinstance(value, type) else ():
            yield [f"{names[0]}.{name}"], parameters(member)
    for name in catalog.names():
        if name[0] != "_" and catalog.package_of(name) == "weirflow":
            yield [f"raw_ops.{name}"], _op_parameters(name)
    subparsers = argparse.ArgumentParser().add_subparsers()
    cli.add_subcommands(subparsers)
    for command, parser in subparsers.choices.items():
        flags = [flag for action in parser._actions for flag in action.option_strings]
        yield [f"weirflow/{command}/{flag}" for flag in flags], ""


def _op_parameters(name: str) -> str:
    signature = catalog.lookup(name).signature
    attrs = [
        x.name if x.default is REQUIRED else f"{x.name}={value_text(x.default)}"
        for x in signature.attrs.values()
    ]
    return f"({', '.join([*(x.name for x in signature.inputs), *['*'] * bool(attrs), *attrs])})"
