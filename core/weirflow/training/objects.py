"""The objects that can be saved, and the ways from one to another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from weirflow.frontend import nest
from weirflow.frontend.module import Module
from weirflow.frontend.variables import Variable

_PLAIN = frozenset([type(None), bool, int, float, str, bytes])


class Found(NamedTuple):
    """An object, the shortest path to it, and the numbers of its children."""

    value: Any
    path: str
    children: dict[str, int]


def children_of(value: Any) -> dict[str, Any]:
    """A module's attributes, or a container's items, by name."""
    if isinstance(value, Module):
        return value._saved_children()
    container = nest.container_of(value)
    if container is None:
        return {}
    keys = [str(key) for key in container.keys(value)]
    children = dict(zip(keys, container.children(value), strict=True))
    if len(children) < len(keys) and any(type(x) not in _PLAIN for x in container.children(value)):
        raise ValueError(f"The keys {list(container.keys(value))} cannot be told apart as text.")
    return children


def child_path(path: str, name: str) -> str:
    """Slashes and dots in a name are escaped, so that no two objects have one path."""
    name = name.replace(".", "..").replace("/", ".S") or ".E"
    return f"{path}/{name}" if path else name


def find_objects(
    root: Any,
    is_wanted: Callable[[Any], bool] = lambda value: isinstance(value, Variable),
    children: Callable[[Any], dict[str, Any]] = children_of,
) -> list[Found]:
    """The root, the wanted objects that it reaches, and those on the way, breadth first."""
    found, numbers = [Found(root, "", {})], {id(root): 0}
    parents: list[list[int]] = [[]]
    for number, parent in enumerate(found):
        for name, value in children(parent.value).items():
            if type(value) not in _PLAIN:
                if id(value) not in numbers:
                    numbers[id(value)] = len(found)
                    found.append(Found(value, child_path(parent.path, name), {}))
                    parents.append([])
                parent.children[name] = numbers[id(value)]
                parents[numbers[id(value)]].append(number)
    kept = ancestry([0, *(n for n, x in enumerate(found) if is_wanted(x.value))], parents)
    renumbered = {old: new for new, old in enumerate(sorted(kept))}
    return [
        found[old]._replace(
            children={name: renumbered[n] for name, n in found[old].children.items() if n in kept}
        )
        for old in renumbered
    ]


def ancestry(numbers: list[int], parents: list[list[int]]) -> set[int]:
    """These objects, and all from which one of them is reached."""
    reached, pending = set(), list(numbers)
    while pending:
        if (number := pending.pop()) not in reached:
            reached.add(number)
            pending += parents[number]
    return reached
