"""Lazy namespaces. The `.pyi` file beside one lists its names, for type checkers and for us.

Each line of it is `from MODULE import NAME as ALIAS`, or `ALIAS = NAME` for a second spelling.
A module is imported when one of its names is first asked for.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

_IMPORT = r"(?m)^from (\S+) import \(?\s*(\w+) as (\w+)"
_SECOND_SPELLING = r"(?m)^(\w+) = (\w+)$"


def lazy(
    name: str, *, inherits: str | None = None, left_out: Mapping[str, str] | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for the module `name`.

    It also has the names of the module `inherits`. `left_out` explains names that it lacks.
    """
    module = sys.modules[name]

    @functools.cache
    def exports() -> dict[str, tuple[str, str]]:
        with open(f"{module.__file__}i", encoding="utf-8") as file:
            stub = file.read()
        table = {alias: (home, original) for home, original, alias in re.findall(_IMPORT, stub)}
        return table | {alias: table[first] for alias, first in re.findall(_SECOND_SPELLING, stub)}

    def names() -> list[str]:
        inherited = dir(importlib.import_module(inherits)) if inherits else []
        return sorted({*(alias for alias in exports() if alias[0] != "_"), *inherited})

    def resolve(attribute: str) -> Any:
        if attribute == "__all__":
            return names()
        if attribute in exports():
            home, original = exports()[attribute]
            if home == name:
                value = importlib.import_module(f"{name}.{original}")
            else:
                value = getattr(__import__(home, fromlist=[original]), original)
        elif inherits and not attribute.startswith("__"):
            value = getattr(importlib.import_module(inherits), attribute)
        else:
            reason = (left_out or {}).get(attribute, "")
            raise AttributeError(
                f"module {name!r} has no attribute {attribute!r}. {reason}".strip()
            )
        setattr(module, attribute, value)
        return value

    return resolve, names
