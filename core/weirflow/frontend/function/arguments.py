"""The type of a call's arguments, which decides whether a trace can serve the call.

Tensors and variables count by dtype and shape, containers by their structure, and any other
Python value by equality.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.variables import Variable
from weirflow.ir.shapes import are_compatible, as_dims, format_dims
from weirflow.ir.specs import Kind, TensorSpec, common_kind
from weirflow.ir.tensor import Tensor

LITERALS = frozenset({type(None), bool, int, float, complex, str, bytes})


class Constant(NamedTuple):
    """A Python value that counts by equality. Its type is there because 1 == 1.0 == True."""

    type: type
    value: Hashable


class Identity:
    """A Python object that counts by identity. It is not kept alive if that can be helped."""

    __slots__ = ("_id", "target")

    def __init__(self, target: Any) -> None:
        self._id = id(target)
        try:
            self.target: Any = weakref.ref(target)
        except TypeError:
            self.target = lambda: target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.target() is other.target() is not None

    def __hash__(self) -> int:
        return self._id


class VariableType(NamedTuple):
    """A variable. `first` is the number of the first leaf that is this same variable."""

    handle: Kind
    trainable: bool
    first: int


LeafType = Kind | VariableType | Constant | Identity


class CallType(NamedTuple):
    """The nesting of the arguments, and the type of each leaf."""

    layout: Hashable
    leaves: tuple[LeafType, ...]

    def fits(self, general: CallType, *, maybe: bool = False) -> bool:
        """Whether a trace of `general` serves this call; with `maybe`, for some unknown sizes."""
        return self.layout == general.layout and all(
            leaf_fits(a, b, maybe) for a, b in zip(self.leaves, general.leaves, strict=True)
        )

    def relaxed(self, other: CallType) -> CallType:
        """The narrowest type for both calls if they differ only in shapes, or else this one."""
        if self.layout != other.layout:
            return self
        leaves: list[LeafType] = []
        for a, b in zip(self.leaves, other.leaves, strict=True):
            if isinstance(a, Kind) and isinstance(b, Kind) and _dtypes(a) == _dtypes(b):
                leaves.append(common_kind(a, b))
            elif a == b:
                leaves.append(a)
            else:
                return self
        return CallType(self.layout, tuple(leaves))

    @property
    def is_obsolete(self) -> bool:
        """Whether one of its objects is gone, so that no call can have this type again."""
        return any(isinstance(x, Identity) and x.target() is None for x in self.leaves)


def _dtypes(kind: Kind) -> tuple[Any, ...]:
    return kind.dtype, kind.element and kind.element.dtype


def leaf_fits(leaf: LeafType, general: LeafType, maybe: bool = False) -> bool:
    """Whether a leaf of the first type may stand where the second was traced."""
    if not (isinstance(leaf, Kind) and isinstance(general, Kind)):
        return leaf == general
    if _dtypes(leaf) != _dtypes(general):
        return False
    if maybe and leaf.element is None:
        return are_compatible(leaf.dims, general.dims)
    return common_kind(leaf, general) == general


def describe(leaf: LeafType) -> str:
    """The type in words, for messages."""
    if isinstance(leaf, Kind):
        return f"a {leaf.dtype.name} tensor of shape {format_dims(leaf.dims)}"
    if isinstance(leaf, VariableType):
        return f"a variable that holds {describe(leaf.handle.element or leaf.handle)}"
    if isinstance(leaf, Identity):
        return f"the object {leaf.target()!r:.80}"
    text = leaf.value if leaf.type in (float, complex) else repr(leaf.value)
    return f"the Python value {text!s:.80}"


def _layout(node: Any, leaves: list[Any]) -> Any:
    container = nest.container_of(node, expand_composites=True)
    if container is None:
        leaves.append(node)
        return None
    context = node._decompose()[0] if container is nest.COMPOSITES else tuple(container.keys(node))
    return type(node), context, tuple([_layout(x, leaves) for x in container.children(node)])


def _python_type(value: Any) -> Constant | Identity:
    cls = type(value)
    if cls is float or cls is complex:
        return Constant(cls, repr(value))  # NaN differs from itself, and -0.0 equals 0.0.
    if cls is set:
        return Constant(cls, frozenset(value))
    if cls in LITERALS or (cls.__eq__ is not object.__eq__ and _is_hashable(value)):
        return Constant(cls, value)
    return Identity(value)


def _is_array(value: Any) -> bool:
    """Whether an argument becomes a tensor. Other libraries' arrays do, on a GPU too."""
    if isinstance(value, Tensor):
        return True
    return hasattr(type(value), "__array__") or hasattr(type(value), "__cuda_array_interface__")


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class Arguments:
    """The arguments of one call, by parameter name, taken apart.

    `tensors` has an entry for each input of the graph. With `specs`, a TensorSpec stands for a
    tensor and has no such entry.
    """

    __slots__ = ("by_name", "leaves", "tensors", "type")

    def __init__(self, by_name: dict[str, Any], *, specs: bool = False) -> None:
        self.by_name = by_name
        self.leaves: list[Any] = []
        self.tensors: list[Tensor] = []
        layout = tuple([_layout(value, self.leaves) for value in by_name.values()])
        types: list[LeafType] = []
        variables: dict[int, int] = {}
        for number, leaf in enumerate(self.leaves):
            if isinstance(leaf, Variable):
                first = variables.setdefault(id(leaf), number)
                types.append(VariableType(leaf.handle._kind, leaf.trainable, first))
                if first == number:
                    self.tensors.append(leaf.handle)
            elif _is_array(leaf):
                self.tensors.append(convert_to_tensor(leaf))
                types.append(self.tensors[-1]._kind)
            elif specs and isinstance(leaf, TensorSpec):
                types.append(Kind(leaf.dtype, as_dims(leaf.shape)))
            else:
                types.append(_python_type(leaf))
        self.type = CallType(layout, tuple(types))

    def paths(self) -> list[str]:
        """How the user would spell each leaf, such as `batch['labels']`."""
        return [
            name + path
            for name, value in self.by_name.items()
            for path, _ in nest.flatten_with_paths(value, expand_composites=True)
        ]

    def spec_names(self) -> set[tuple[int, str]]:
        """The position and name of each leaf that is a named TensorSpec."""
        leaves = enumerate(self.leaves)
        return {(i, leaf.name) for i, leaf in leaves if isinstance(leaf, TensorSpec) and leaf.name}

    def replace_leaves(self, leaves: list[Any]) -> dict[str, Any]:
        """Like `by_name`, with other leaves."""
        values = nest.pack_sequence_as(list(self.by_name.values()), leaves, expand_composites=True)
        return dict(zip(self.by_name, values, strict=True))

    def difference(self, other: CallType) -> str:
        """What keeps a trace of the other type from serving this call."""
        layouts: Any = self.type.layout, other.layout
        for (name, value), now, before in zip(self.by_name.items(), *layouts, strict=True):
            if now != before:
                return f"`{name}` has another structure, {nest.sketch(value):.200}"
        return "; ".join(
            f"`{path}` is {describe(now)}, and was traced as {describe(before)}"
            for path, now, before in zip(self.paths(), self.type.leaves, other.leaves, strict=True)
            if not leaf_fits(now, before)
        )


def conform(value: Any, spec: Any, path: str) -> Any:
    """The value converted to the tensors that a nest of TensorSpecs asks for."""
    container = nest.container_of(spec)
    if container is not None:
        given = nest.container_of(value)
        keys = list(container.keys(spec))
        if given is None or len(given.keys(value)) != len(keys):
            raise TypeError(f"`{path}` must look like {nest.sketch(spec)}: {nest.sketch(value)}.")
        if nest.MAPPINGS in (container, given) and list(given.keys(value)) != keys:
            raise TypeError(f"`{path}` must have the keys {keys}: {nest.sketch(value)}.")
        parts = zip(given.children(value), container.children(spec), keys, strict=True)
        return container.rebuild(
            spec, [conform(x, s, path + container.step(k)) for x, s, k in parts]
        )
    if not isinstance(spec, TensorSpec):
        return value
    if not isinstance(value, Tensor | TensorSpec):
        try:
            value = convert_to_tensor(value, spec.dtype)
        except (TypeError, ValueError) as error:
            raise TypeError(f"`{path}` does not convert to {spec}: {error}") from None
    if not spec.is_compatible_with(value):
        kind = Kind(value.dtype, as_dims(value.shape))
        raise TypeError(f"`{path}` is {describe(kind)}, but the signature asks for {spec}.")
    return value
