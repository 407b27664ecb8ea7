"""Every op by name. A family's module is imported when one of its ops is first asked for."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, NamedTuple

from weirflow.ir.errors import AlreadyExistsError, NotFoundError

if TYPE_CHECKING:
    from weirflow.registry.definition import Op


class ConflictError(AlreadyExistsError):
    """Two packages claim one op, kernel or rule."""


class _Index(NamedTuple):
    """For each op's name, the modules that define it and those that add to it."""

    definers: dict[str, list[str]]
    extenders: dict[str, list[str]]


_defined: dict[str, Op] = {}
_complete: dict[str, Op] = {}  # Those whose extensions have been loaded too.


@functools.cache
def _index() -> _Index:
    from weirflow.registry import plugins

    index = _Index({}, {})
    for manifest in plugins.manifests().values():
        for table, offered in zip(index, (manifest.ops, manifest.extensions), strict=True):
            for module, offered_names in offered.items():
                for name in offered_names:
                    table.setdefault(name, []).append(module)
    return index


def add(definition: Op) -> None:
    """Register an op. A module may define its own again, as a notebook cell does."""
    name = definition.name
    owners = {*_index().definers.get(name, ()), _defined.get(name, definition)._module}
    if others := sorted(owners - {definition._module}):
        raise ConflictError(f"Both {others[0]} and {definition._module} define the op {name}.")
    _defined[name] = definition
    _complete.pop(name, None)


def find(name: str) -> Op | None:
    """The op of that name, or None if no package has one."""
    if (definition := _complete.get(name)) is not None:
        return definition
    if name not in _defined:
        for module in _index().definers.get(name, ()):
            importlib.import_module(module)
    if (definition := _defined.get(name)) is not None:
        for module in _index().extenders.get(name, ()):
            importlib.import_module(module)
        _complete[name] = definition
    return definition


def lookup(name: str) -> Op:
    if (definition := find(name)) is None:
        raise NotFoundError(f"There is no op {name}. An op package can add it.")
    return definition


def names() -> list[str]:
    """The name of every op, without loading any."""
    return sorted({*_index().definers, *_defined})


class _ByName:
    """`ops.MatMul` is the op of that name."""

    def __getattr__(self, name: str) -> Op:
        if name.startswith("__") or (definition := find(name)) is None:
            raise AttributeError(f"There is no op {name}. An op package can add it.")
        if name in _index().definers:  # One defined in a script may yet be replaced.
            setattr(self, name, definition)
        return definition

    def __dir__(self) -> list[str]:
        return names()


ops = _ByName()
