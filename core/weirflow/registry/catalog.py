"""Every op by name. A family's module is imported when one of its ops is first asked for."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from weirflow.ir.errors import AlreadyExistsError, NotFoundError
from weirflow.registry import plugins
from weirflow.registry.plugins import Package

if TYPE_CHECKING:
    from weirflow.registry.definition import Op


class ConflictError(AlreadyExistsError):
    """Two packages claim one op, kernel or rule."""


class _Source(NamedTuple):
    package: Package
    module: str

    def __str__(self) -> str:
        return f"{self.package.name} ({self.module})"


class _Index(NamedTuple):
    """For each op's name, the modules that define it, add to it, and have rewrites for it."""

    definers: dict[str, list[_Source]]
    extenders: dict[str, list[_Source]]
    rewriters: dict[str, list[_Source]]


_whole_index: _Index | None = None
_defined: dict[str, Op] = {}
_complete: dict[str, Op] = {}  # Those whose extensions have been loaded too.
_broken: set[str] = set()  # Modules that failed to load.


def _index() -> _Index:
    global _whole_index
    if _whole_index is not None:
        return _whole_index
    index, manifests = _Index({}, {}, {}), plugins.manifests()
    for package, manifest in manifests.items():
        offers = manifest.ops, manifest.extensions, manifest.rewrites
        for table, offered in zip(index, offers, strict=True):
            for module, offered_names in offered.items():
                sources = [_Source(package, module)]
                for name in offered_names:
                    table[name] = table[name] + sources if name in table else sources
    if len(manifests) == len(plugins.packages()):
        _whole_index = index
    return index


def add(definition: Op) -> None:
    """Register an op. A module may define its own again, as a notebook cell does.

    Where two manifests claim the name, asking for it fails, and their other ops still work.
    """
    name, module = definition.name, definition._module
    sources = _index().definers.get(name, [])
    if not any(source.module.partition(".")[0] == definition.package for source in sources):
        earlier = _defined.get(name, definition)._module
        if sources or earlier != module:
            owner = sources[0] if sources else earlier
            raise ConflictError(f"Both {owner} and {module} define the op {name}. Rename yours.")
    _defined[name] = definition
    _complete.pop(name, None)


def find(name: str) -> Op | None:
    """The op of that name, or None if no package has one."""
    if (definition := _complete.get(name)) is not None:
        return definition
    sources = _index().definers.get(name, [])
    if len(sources) > 1:
        raise ConflictError(
            f"Both {sources[0]} and {sources[1]} define the op {name}. Uninstall one, or name it "
            f"in {plugins.SWITCH}."
        )
    # Loading waits for a thread that has defined the op, but not yet its kernels and rules.
    if sources and (name not in _defined or sources[0].module in sys.modules):
        _load(sources[0])
    if (definition := _defined.get(name)) is not None:
        load_extensions(name)
        if _whole_index is not None:
            _complete[name] = definition
    return definition


def load_extensions(name: str) -> None:
    """Import what other packages add to this op."""
    for source in _index().extenders.get(name, ()):
        _load(source)


def load_rewrites(op_names: Iterable[str] | None = None) -> None:
    """Import the rewrite rules for graphs with these ops; by default, all of them."""
    table = _index().rewriters
    for name in table if op_names is None else sorted(table.keys() & op_names):
        for source in table[name]:
            _load(source)


@functools.cache
def load_gpu_kernels() -> None:
    """Import every package's GPU kernels."""
    for package, manifest in plugins.manifests().items():
        for module in manifest.gpu_kernels:
            _load(_Source(package, module))


def _load(source: _Source) -> None:
    if source.module in _broken:
        return
    try:
        importlib.import_module(source.module)
    except (Exception, SystemExit) as error:
        if source.package.is_built_in or isinstance(error, ConflictError):
            raise
        _broken.add(source.module)
        for name in [name for name, op in _defined.items() if op._module == source.module]:
            del _defined[name]  # It may lack its kernels or rules.
            _complete.pop(name, None)
        plugins.report(source.package, f"{type(error).__name__}: {error}")


def _why_missing(name: str) -> str:
    for source in _index().definers.get(name, ()):
        if source.module in _broken:
            cause = plugins.faults[source.package.name]
            return f"The op {name} is from {source}, which failed to load ({cause})."
        return f"The manifest of {source} lists the op {name}, but that module does not define it."
    broken = f" These failed to load: {', '.join(plugins.faults)}." if plugins.faults else ""
    return f"There is no op {name}. An op package can add it.{broken}"


def lookup(name: str) -> Op:
    if (definition := find(name)) is None:
        raise NotFoundError(_why_missing(name))
    return definition


def names() -> list[str]:
    """The name of every op, without loading any."""
    return sorted({*_index().definers, *_defined})


def package_of(name: str) -> str:
    """The distribution that offers an op; for one without a manifest, its top-level module."""
    sources = _index().definers.get(name)
    return sources[0].package.name if sources else lookup(name).package


class _ByName:
    """`ops.MatMul` is the op of that name."""

    def __getattr__(self, name: str) -> Op:
        if name.startswith("__"):
            raise AttributeError(name)
        if (definition := find(name)) is None:
            raise AttributeError(_why_missing(name))
        if name in _index().definers:  # One defined in a script may yet be replaced.
            setattr(self, name, definition)
        return definition

    def __dir__(self) -> list[str]:
        return [name for name in names() if not name.startswith("_")]


ops = _ByName()
