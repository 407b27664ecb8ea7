"""Nested structures: lists, tuples, named tuples, mappings and dataclasses of leaves.

A mapping is flattened in the order of its sorted keys, and rebuilt in its own order.

A composite, such as a TensorArray, is a leaf unless `expand_composites` is set. It has a method
`_decompose() -> (hashable context, tuple of tensors)` and a class method
`_compose(context, tensors)`.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any


class Container:
    """How to take apart, and put together again, one family of types. This one is sequences."""

    def keys(self, node: Any) -> Sequence[Any]:
        return range(len(node))

    def children(self, node: Any) -> Sequence[Any]:
        return tuple(node)

    def rebuild(self, node: Any, children: list[Any]) -> Any:
        """A container like `node` that holds other children."""
        return type(node)(children)

    def step(self, key: Any) -> str:
        """How Python spells the way to a child."""
        return f"[{key!r}]"


class _NamedTuples(Container):
    def keys(self, node: Any) -> Sequence[Any]:
        return tuple(node._fields)

    def rebuild(self, node: Any, children: list[Any]) -> Any:
        return tuple.__new__(type(node), children)

    def step(self, key: Any) -> str:
        return f".{key}"


class _Mappings(Container):
    def keys(self, node: Any) -> Sequence[Any]:
        try:
            return sorted(node)
        except TypeError:
            return sorted(node, key=lambda key: (type(key).__name__, repr(key)))

    def children(self, node: Any) -> Sequence[Any]:
        return [node[key] for key in self.keys(node)]

    def rebuild(self, node: Any, children: list[Any]) -> Any:
        items = dict.fromkeys(node)
        items.update(zip(self.keys(node), children, strict=True))
        if type(node) is dict:
            return items
        if hasattr(node, "default_factory"):
            return type(node)(node.default_factory, items)
        return type(node)(items)


class _Dataclasses(Container):
    def keys(self, node: Any) -> Sequence[Any]:
        import dataclasses  # Slow to import, and loaded already by whoever has a dataclass.

        return [field.name for field in dataclasses.fields(node) if hasattr(node, field.name)]

    def children(self, node: Any) -> Sequence[Any]:
        return [getattr(node, name) for name in self.keys(node)]

    def rebuild(self, node: Any, children: list[Any]) -> Any:
        result = copy.copy(node)  # Calling the class would run __post_init__ a second time.
        for name, child in zip(self.keys(node), children, strict=True):
            object.__setattr__(result, name, child)
        return result

    def step(self, key: Any) -> str:
        return f".{key}"


class _Composites(Container):
    def keys(self, node: Any) -> Sequence[Any]:
        return range(len(self.children(node)))

    def children(self, node: Any) -> Sequence[Any]:
        return tuple(node._decompose()[1])

    def rebuild(self, node: Any, children: list[Any]) -> Any:
        return node._compose(node._decompose()[0], tuple(children))

    def step(self, key: Any) -> str:
        return ""


SEQUENCES, NAMED_TUPLES, MAPPINGS = Container(), _NamedTuples(), _Mappings()
DATACLASSES, COMPOSITES = _Dataclasses(), _Composites()

_COMMON: dict[type, Container | None] = {list: SEQUENCES, tuple: SEQUENCES, dict: MAPPINGS}
_classified: weakref.WeakKeyDictionary[type, Container | None] = weakref.WeakKeyDictionary()


def _classify(cls: type) -> Container | None:
    if hasattr(cls, "_decompose"):
        return COMPOSITES
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return NAMED_TUPLES
    if issubclass(cls, list | tuple):
        return SEQUENCES
    if issubclass(cls, Mapping):
        return MAPPINGS
    if hasattr(cls, "__dataclass_fields__") and not hasattr(cls, "_is_module"):
        return DATACLASSES
    return None


def container_of(node: Any, expand_composites: bool = False) -> Container | None:
    """The rules for this node's type, or None for a leaf."""
    cls = type(node)
    if cls in _COMMON:
        return _COMMON[cls]
    try:
        container = _classified[cls]
    except KeyError:
        container = _classified[cls] = _classify(cls)
    return None if container is COMPOSITES and not expand_composites else container


def is_nested(seq: Any) -> bool:
    """Whether the value is a structure and not a leaf."""
    return container_of(seq) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves in order. A leaf alone gives a list of one."""
    container = container_of(structure, expand_composites)
    if container is None:
        return [structure]
    leaves = []
    for child in container.children(structure):
        leaves += flatten(child, expand_composites)
    return leaves


def flatten_with_paths(structure: Any, expand_composites: bool = False) -> list[tuple[str, Any]]:
    """The leaves in order, each with the way to it, such as `[1]['pair'].a`."""
    container = container_of(structure, expand_composites)
    if container is None:
        return [("", structure)]
    return [
        (container.step(key) + path, leaf)
        for key, child in zip(container.keys(structure), container.children(structure), strict=True)
        for path, leaf in flatten_with_paths(child, expand_composites)
    ]


def _pack(node: Any, leaves: Iterator[Any], expand: bool) -> Any:
    container = container_of(node, expand)
    if container is None:
        return next(leaves)
    return container.rebuild(node, [_pack(x, leaves, expand) for x in container.children(node)])


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A structure like the given one whose leaves are `flat_sequence`."""
    if not is_nested(flat_sequence):
        raise TypeError(f"flat_sequence must be a list or tuple, not {flat_sequence!r}.")
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"The structure {sketch(structure)} has {count} leaves, "
            f"but flat_sequence has {len(flat_sequence)}."
        )
    return _pack(structure, iter(flat_sequence), expand_composites)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """The structure of `func(a, b, ...)` for corresponding leaves of like structures."""
    if not callable(func):
        raise TypeError(f"func must be callable, not {func!r}.")
    if not structure:
        raise ValueError("map_structure needs at least one structure.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = [flatten(one, expand_composites) for one in structure]
    results = [func(*leaves) for leaves in zip(*columns, strict=True)]
    return _pack(structure[0], iter(results), expand_composites)


def _same_type(a: Any, b: Any) -> bool:
    if container_of(a) is container_of(b) is NAMED_TUPLES:
        return type(a).__name__ == type(b).__name__ and a._fields == b._fields
    return type(a) is type(b) or (isinstance(a, Mapping) and isinstance(b, Mapping))


def _difference(
    a: Any, b: Any, check_types: bool, expand: bool
) -> tuple[type[Exception], str, str] | None:
    """The first difference: the class of error for it, the path to it and a description."""
    first, second = container_of(a, expand), container_of(b, expand)
    if first is None and second is None:
        return None
    types = f"one has a {type(a).__name__} and the other a {type(b).__name__}"
    if first is None or second is None:
        return ValueError, "", types
    if (check_types or COMPOSITES in (first, second)) and not _same_type(a, b):
        return TypeError, "", types
    keys, other_keys = list(first.keys(a)), list(second.keys(b))
    if first is second is MAPPINGS and keys != other_keys:
        return ValueError, "", f"one has the keys {keys} and the other {other_keys}"
    if len(keys) != len(other_keys):
        return ValueError, "", f"one has {len(keys)} items and the other {len(other_keys)}"
    for key, x, y in zip(keys, first.children(a), second.children(b), strict=True):
        if found := _difference(x, y, check_types, expand):
            return found[0], first.step(key) + found[1], found[2]
    return None


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if the nesting differs, or TypeError if the containers' types do."""
    if found := _difference(nest1, nest2, check_types, expand_composites):
        error, path, description = found
        raise error(
            f"The structures {sketch(nest1)} and {sketch(nest2)} differ"
            f"{f' at {path}' if path else ''}: {description}."
        )


def sketch(structure: Any) -> str:
    """The structure with a dot for each leaf, for messages: `[., {'a': .}]`."""
    container = container_of(structure)
    if container is None:
        return "None" if structure is None else "."
    parts = [sketch(child) for child in container.children(structure)]
    if container is SEQUENCES:
        inside = ", ".join(parts)
        return f"[{inside}]" if isinstance(structure, list) else f"({inside})"
    pairs = zip(container.keys(structure), parts, strict=True)
    if container is MAPPINGS:
        return "{" + ", ".join(f"{key!r}: {part}" for key, part in pairs) + "}"
    return f"{type(structure).__name__}({', '.join(f'{key}={part}' for key, part in pairs)})"
