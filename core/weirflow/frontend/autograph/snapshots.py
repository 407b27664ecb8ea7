"""Finds, and undoes, what a block of Python code changes.

A snapshot copies all the state that the block's closures can reach: cells, the globals that they
name, attributes of the user's objects and classes, and containers. So it sees a change however it
is made, and it does not see the objects that the block makes for itself. It does not look inside
a library's objects.
"""

from __future__ import annotations

import functools
import operator
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from weirflow.frontend import nest
from weirflow.frontend.autograph.api import is_library, nested_code
from weirflow.frontend.autograph.syntax import RESULT, RUNTIME
from weirflow.frontend.autograph.values import UNDEFINED, StandIn
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Operand

_ATOMS = frozenset({type(None), bool, int, float, str, bytes, SymbolicTensor, type(UNDEFINED)})
_OUR_LABELS = {RESULT: "the return value"}
_LARGEST_ARRAY = 1 << 20  # In bytes. A larger NumPy array is taken to be constant.
_LARGEST_CONTAINER = 2000  # In items. What a larger one holds is taken to be constant.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class Place:
    """Somewhere that holds a value. This one is a key of a dict."""

    is_name = False  # Whether converted code checks what it reads here.
    optional: tuple[Any, ...] = ()  # What it may hold on some paths, and a tensor on others.

    def __init__(self, owner: Any, key: Any, label: str) -> None:
        self.owner = owner
        self.key = key
        is_ours = label.startswith(RUNTIME) or label[:1] in "["
        self.label = _OUR_LABELS.get(label, "a temporary value") if is_ours else f"`{label}`"

    def get(self) -> Any:
        return dict.get(self.owner, self.key, UNDEFINED)

    def set(self, value: Any) -> None:
        if value is UNDEFINED:
            self.owner.pop(self.key, None)
        else:
            self.owner[self.key] = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.owner is other.owner and self.key == other.key

    def __hash__(self) -> int:
        return hash((id(self.owner), self.key))


class _Attribute(Place):
    """A key of the `__dict__` of an object or module."""

    optional = (UNDEFINED,)


class _Slot(Place):
    """An attribute of a class, or of an object with `__slots__`."""

    optional = (UNDEFINED,)

    def get(self) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.key, UNDEFINED)
        return getattr(self.owner, self.key, UNDEFINED)

    def set(self, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        if value is not UNDEFINED:
            base.__setattr__(self.owner, self.key, value)
        elif self.get() is not UNDEFINED:
            base.__delattr__(self.owner, self.key)


class Cell(Place):
    """A local or nonlocal name."""

    is_name = True
    optional = (UNDEFINED, None)

    def __init__(self, cell: types.CellType, name: str) -> None:
        super().__init__(cell, None, name)

    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNDEFINED

    def set(self, value: Any) -> None:
        if value is UNDEFINED:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = value


class Contents(Place):
    """All the items of a list."""

    def get(self) -> Any:
        return list(self.owner)

    def set(self, value: Any) -> None:
        self.owner[:] = value


class Opaque(Place):
    """All of a set, deque or NumPy array. A graph can't stand in for one that changes."""

    def get(self) -> Any:
        return self.owner.tobytes() if isinstance(self.owner, np.ndarray) else list(self.owner)

    def set(self, value: Any) -> None:
        owner = self.owner
        if isinstance(owner, np.ndarray):
            owner[...] = np.frombuffer(value, owner.dtype).reshape(owner.shape)
        else:
            owner.clear()
            (owner.update if isinstance(owner, set) else owner.extend)(value)


def cells_of(functions: Iterable[Any], names: Iterable[str]) -> set[Place]:
    """The cells that these closures have under these names."""
    wanted = set(names)
    return {
        Cell(cell, name)
        for function in functions
        if getattr(function, "__closure__", None)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True)
        if name in wanted
    }


_names: weakref.WeakKeyDictionary[types.CodeType, list[str]] = weakref.WeakKeyDictionary()


def _names_in(code: types.CodeType) -> list[str]:
    if code not in _names:
        _names[code] = sorted({name for part in nested_code(code) for name in part.co_names})
    return _names[code]


def _is_worth_entering(items: Any) -> bool:
    return len(items) <= _LARGEST_CONTAINER and not _ATOMS.issuperset(map(type, items))


def _are_identical(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _differs(place: Place, before: Any, now: Any) -> bool:
    if isinstance(place, Contents | Opaque) and isinstance(now, list):
        return not _are_identical(before, now)
    return bool(before != now) if isinstance(place, Opaque) else before is not now


class Snapshot:
    """The state that some objects can reach, as it is now."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._seen: dict[int, Any] = {}  # It keeps them alive, so that ids stay unique.
        self._values: dict[Place, Any] = {}
        self._tables: list[tuple[Any, dict[Any, Any], type[Place], str]] = []
        pending = deque((root, "") for root in roots)
        while pending:  # Breadth first, which finds the shortest label.
            value, label = pending.popleft()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                pending += self._visit(value, label)

    def has_seen(self, value: Any) -> bool:
        """Whether the object is older than the snapshot, as far as it can tell."""
        return id(value) in self._seen

    def _watch(self, place: Place) -> Any:
        return self._values.setdefault(place, place.get())

    def _visit(self, value: Any, label: str) -> Iterator[tuple[Any, str]]:
        """Record an object's state, and give the objects that it refers to."""
        cls = type(value)
        if cls is types.FunctionType:
            yield from self._visit_function(value, label)
        elif cls in _WRAPPERS:
            yield from ((getattr(value, name), label) for name in _WRAPPERS[cls])
        elif issubclass(cls, list | tuple):
            if issubclass(cls, list):
                self._watch(Contents(value, None, label))
            if _is_worth_entering(value):
                yield from ((item, f"{label}[{i}]") for i, item in enumerate(value))
        elif issubclass(cls, dict):
            yield from self._visit_table(value, value, Place, label)
        elif issubclass(cls, set | deque | bytearray):
            self._watch(Opaque(value, None, label))
        elif cls is np.ndarray:
            if value.nbytes <= _LARGEST_ARRAY and not value.dtype.hasobject:
                self._watch(Opaque(value, None, label))
        elif issubclass(cls, type):
            if not is_library(value):
                yield from self._visit_table(value, vars(value), _Slot, value.__name__)
                yield from ((base, label) for base in value.__bases__)
        elif not issubclass(cls, Operand | StandIn):
            yield from self._visit_object(value, label)

    def _visit_table(
        self, owner: Any, table: Any, kind: type[Place], label: str
    ) -> Iterator[tuple[Any, str]]:
        self._tables.append((owner, dict(table), kind, label))
        if _is_worth_entering(table.values()):
            for key, item in table.items():
                if kind is not _Slot or key in ("__call__", "__init__") or key[:2] != "__":
                    yield item, _step(label, kind, key)

    def _visit_object(self, value: Any, label: str) -> Iterator[tuple[Any, str]]:
        cls = type(value)
        is_record = cls.__name__ in ("SimpleNamespace", "Namespace") or hasattr(cls, "_is_module")
        if (is_library(cls) and not is_record) or hasattr(cls, "_builds_itself"):
            return
        if hasattr(value, "__dict__"):
            yield from self._visit_table(vars(value), vars(value), _Attribute, label)
        for base in cls.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType):
                    path = f"{label}.{name}"
                    yield self._watch(_Slot(value, name, path)), path
        yield cls, label

    def _visit_function(self, function: Any, label: str) -> Iterator[tuple[Any, str]]:
        if is_library(function):
            yield getattr(function, "__wrapped__", None), label
            return
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            yield self._watch(Cell(cell, name)), name
        names = _names_in(function.__code__)
        for name in names:
            yield self._watch(_Attribute(function.__globals__, name, name)), name
        used = [function.__globals__.get(name) for name in names]
        used += [Cell(cell, "").get() for cell in function.__closure__ or ()]
        for module in used:
            if type(module) is types.ModuleType and not is_library(module):
                for name in names:
                    path = f"{module.__name__}.{name}"
                    yield self._watch(_Attribute(vars(module), name, path)), path
        yield from self._visit_table(vars(function), vars(function), _Attribute, function.__name__)
        yield (function.__defaults__, function.__kwdefaults__), label

    def undo(self) -> dict[Place, Any]:
        """Put everything back as it was, and give the places that had changed with their values."""
        changed = {
            place: (before, now)
            for place, before in self._values.items()
            if _differs(place, before, now := place.get())
        }
        reordered = []
        for owner, copy, kind, label in self._tables:
            table = vars(owner) if kind is _Slot else owner
            if _are_identical(table, copy) and _are_identical(table.values(), copy.values()):
                continue
            for key in [*copy, *(key for key in table if key not in copy)]:
                before, now = copy.get(key, UNDEFINED), table.get(key, UNDEFINED)
                if before is not now:
                    changed[kind(owner, key, _step(label, kind, key))] = before, now
            if kind is Place:
                reordered.append((owner, copy))
        owners = {id(place.owner) for place in changed}
        changes = {place: _detached(now, owners) for place, (_, now) in changed.items()}
        for place, (before, _) in changed.items():
            place.set(before)
        for owner, copy in reordered:
            owner.clear()
            for key, value in copy.items():
                owner[key] = value
        return changes

    def keep(self, place: Place, value: Any) -> None:
        """Make a change for good, as if it had been made before the snapshot."""
        place.set(value)
        if place in self._values:
            self._values[place] = place.get()
        for owner, copy, _, _ in self._tables:
            if owner is place.owner:
                copy[place.key] = value


def _step(label: str, kind: type[Place], key: Any) -> str:
    return f"{label}[{key!r}]" if kind is Place else f"{label}.{key}"


def _detached(value: Any, changed: set[int]) -> Any:
    """The value, with copies of those containers in it that are about to be put back."""
    container = nest.container_of(value)
    if container is None:
        return value
    children = container.children(value)
    copies = [_detached(child, changed) for child in children]
    is_changed = id(value) in changed or id(getattr(value, "__dict__", None)) in changed
    if is_changed or not _are_identical(children, copies):
        return container.rebuild(value, copies)
    return value
