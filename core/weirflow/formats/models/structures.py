"""Kinds, nests of specs and Python values, and parameter lists, to and from JSON."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable
from typing import Any

from weirflow.formats.models.loaded import VariableSpec
from weirflow.frontend import nest
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import TensorShape, as_dims
from weirflow.ir.specs import Kind, TensorSpec
from weirflow.transforms.cotangents import IndexedSlices

_BY_NAME = {dtype.name: dtype for dtype in dtypes.ALL}
_PARAMETER_KINDS = {kind.name.lower(): kind for kind in inspect._ParameterKind}


class UnsavableError(ValueError):
    """Something cannot be put in a saved model."""


def read_dtype(name: str) -> DType:
    return _BY_NAME[name]


def write_kind(kind: Kind) -> list[Any]:
    return [kind.dtype.name, kind.dims, kind.element and write_kind(kind.element), kind.length]


def read_kind(saved: list[Any]) -> Kind:
    dtype, dims, element, length = saved
    length = None if length is None else int(length)
    return Kind(read_dtype(dtype), as_dims(dims), element and read_kind(element), length)


# For each type of leaf: its tag, how to write it, and how to read it.
_LEAVES: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: ("float", repr, float),
    complex: ("complex", repr, complex),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    DType: ("dtype", lambda x: x.name, read_dtype),
    TensorShape: ("shape", as_dims, TensorShape),
    TensorSpec: (
        "tensor",
        lambda x: [x.dtype.name, as_dims(x.shape), x.name],
        lambda x: TensorSpec(x[1], read_dtype(x[0]), x[2]),
    ),
    VariableSpec: (
        "variable",
        lambda x: [write_kind(x.held), x.trainable],
        lambda x: VariableSpec(read_kind(x[0]), bool(x[1])),
    ),
}
_READERS = {tag: read for tag, _, read in _LEAVES.values()}


def write_structure(value: Any) -> Any:
    """None, a bool, an int or text as it is; anything else as a tag and its contents."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) in _LEAVES:
        tag, write, _ = _LEAVES[type(value)]
        return [tag, write(value)]
    container = nest.container_of(value, expand_composites=isinstance(value, IndexedSlices))
    if container is None:
        raise UnsavableError(
            f"it takes or returns a {type(value).__name__}. Use tensors, variables, plain Python "
            "values, and nests of those"
        )
    if container is nest.MAPPINGS:
        return ["dict", [[write_structure(key), write_structure(x)] for key, x in value.items()]]
    children = [write_structure(child) for child in container.children(value)]
    if container is nest.COMPOSITES:
        return ["slices", children]
    if container is nest.SEQUENCES:
        return ["list" if isinstance(value, list) else "tuple", children]
    return ["record", [type(value).__name__, list(container.keys(value)), children]]


def read_structure(saved: Any) -> Any:
    if not isinstance(saved, list):
        return saved
    tag, contents = saved
    if tag == "dict":
        return {read_structure(key): read_structure(value) for key, value in contents}
    if tag == "record":
        name, fields, children = contents
        return record(name, fields, [read_structure(child) for child in children])
    if tag in _READERS:
        return _READERS[tag](contents)
    children = [read_structure(child) for child in contents]
    if tag == "slices":
        return IndexedSlices._compose(None, children)
    return {"list": list, "tuple": tuple}[tag](children)


def record(name: str, fields: list[str], values: list[Any]) -> Any:
    """A named tuple, in place of one whose class is not at hand."""
    name = name if name.isidentifier() else "Record"
    return collections.namedtuple(name, fields, rename=True)(*values)


def write_parameters(signature: inspect.Signature) -> list[Any]:
    """The name, kind and default of each. One whose default cannot be saved becomes required."""
    written = []
    for parameter in signature.parameters.values():
        try:
            default = [write_structure(parameter.default)]
        except UnsavableError:
            default = []
        written.append([parameter.name, parameter.kind.name.lower(), *default])
    return written


def read_parameters(saved: list[Any]) -> inspect.Signature:
    parameters, needed_later = [], False
    for name, kind, *defaults in reversed(saved):
        default = read_structure(defaults[0]) if defaults else inspect.Parameter.empty
        if kind.startswith("positional"):  # Python allows no default before a required one.
            needed_later = needed_later or not defaults
            default = inspect.Parameter.empty if needed_later else default
        parameters.append(inspect.Parameter(name, _PARAMETER_KINDS[kind], default=default))
    return inspect.Signature(parameters[::-1])
