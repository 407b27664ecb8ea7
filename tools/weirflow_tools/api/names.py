"""Every public name, found by walking the namespaces."""

from __future__ import annotations

import enum
import functools
import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import weirflow

# No namespace has these classes, but public functions return them.
_RETURNED = [
    "weirflow.frontend.function.concrete:ConcreteFunction",
    "weirflow.frontend.function.polymorphic:Function",
    "weirflow.inspection.pages:Page",
    "weirflow.inspection.profiles:Profile",
    "weirflow.ir.graph:SymbolicTensor",
    "weirflow.runtime.values:EagerTensor",
    "weirflow.training.restoration:LoadStatus",
]
# Members that serve other parts of weirflow, and are not promised to users.
_INTERNAL = {
    "Graph": "add_constant add_input add_node append attributed_to can_see finish outermost take"
    " use walk",
    "Operation": "add_output definition is_stateful label origin subgraphs",
    "EagerTensor": "assign",
    "SymbolicTensor": "assign",
    "GradientTape": "record watches",
    "ForwardAccumulator": "record watches",
}


class Entry(NamedTuple):
    """An object with all its names, less `weirflow.`. The first is its home."""

    names: list[str]
    value: Any


def _names_and_values() -> Iterator[tuple[str, Any]]:
    """Shallow names first, and those of `compat` last."""
    pending: list[tuple[str, ModuleType]] = [("", weirflow)]
    while pending:
        prefix, module = pending.pop(0)
        for name in module.__all__:
            value = getattr(module, name)
            if isinstance(value, ModuleType) and value.__name__ == f"weirflow.{prefix}{name}":
                pending.append((f"{prefix}{name}.", value))
            else:
                yield prefix + name, value
        pending.sort(key=lambda item: item[0].startswith("compat."))


@functools.cache
def entries() -> list[Entry]:
    """Among them is a namespace only where another one has it too, as `compat.v1.nest` does."""
    found: dict[Any, Entry] = {}
    for name, value in _names_and_values():
        # Equal constants are often one object, without meaning the same.
        key = id(value), isinstance(value, int | str | None) and name.rpartition(".")[2]
        found.setdefault(key, Entry([], value)).names.append(name)
    returned = map(pkgutil.resolve_name, _RETURNED)
    return [*found.values(), *[Entry([f"returned.{cls.__name__}"], cls) for cls in returned]]


def is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").startswith("weirflow")


def members(cls: type) -> dict[str, Any]:
    """The public methods, properties and attributes that weirflow gives a class."""
    if hasattr(cls, "DESCRIPTOR"):  # Protobuf makes its members.
        return {}
    if issubclass(cls, enum.Enum):
        return dict(cls.__members__)
    bases = [base for base in cls.__mro__ if is_ours(base)]
    hidden = {name for base in bases for name in _INTERNAL.get(base.__name__, "").split()}
    names = {name for base in bases for name in vars(base)} - hidden
    public = [name for name in names if name[0] != "_" or name == "__call__"]
    return {name: getattr(cls, name) for name in sorted(public)}


class _Text(str):
    __repr__ = str.__str__


def value_text(value: Any) -> str:
    """A constant as a Python expression, or `...` where it has no short one."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if type(value) is tuple:
        return repr(tuple(_Text(value_text(item)) for item in value))
    is_plain = isinstance(value, int | float | str | bytes | list | weirflow.DType | None)
    return repr(value) if is_plain else "..."


def _has_public_constructor(cls: type) -> bool:
    if f"{cls.__module__}:{cls.__name__}" in _RETURNED or hasattr(cls, "DESCRIPTOR"):
        return False
    return not issubclass(cls, weirflow.Operation | weirflow.extend.Op | enum.Enum)


def parameters(value: Any) -> str:
    """`(x, axis=None)`, with no `self` and no annotations; empty for what is not ours to call."""
    if not callable(value) or not is_ours(value):
        return ""
    if isinstance(value, type) and not _has_public_constructor(value):
        return ""
    try:
        found = inspect.signature(getattr(value, "body", value)).parameters.values()
    except ValueError:  # A class whose constructor is compiled.
        return ""
    bare = [
        x.replace(
            annotation=x.empty,
            default=x.empty if x.default is x.empty else _Text(value_text(x.default)),
        )
        for x in found
        if x.name != "self" and x.name[0] != "_"
    ]
    return str(inspect.Signature(bare))
