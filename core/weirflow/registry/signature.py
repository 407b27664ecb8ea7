"""An op's signature, parsed from the one line in which it is written.

    Split(axis: int32, value: T, *, num_split: int) -> output: num_split * T

Inputs come before the `*`, and attributes after it. An input or output is `T` (a type
attribute), `int32` (that dtype), `N * T` (N tensors of one type) or `list[T]` (tensors of any
types, listed in T). Type attributes and lengths that the inputs show need not be declared.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.shapes import as_dims

REQUIRED: Any = object()
_DTYPES = {dtype.name: dtype for dtype in dtypes.ALL}


class Argument(NamedTuple):
    """An input or an output. It has a fixed `dtype`, or takes it from `type_attr`."""

    name: str
    dtype: DType | None = None
    type_attr: str | None = None
    length_attr: str | None = None
    is_mixed: bool = False  # `type_attr` lists a dtype for each tensor.

    @property
    def is_list(self) -> bool:
        return self.is_mixed or self.length_attr is not None

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        """The dtype of each tensor that it stands for."""
        found = self.dtype or attrs[self.type_attr or ""]
        if self.is_mixed:
            return list(found)  # type: ignore[arg-type]
        return [found] * (attrs[self.length_attr] if self.length_attr else 1)


def _text(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError(f"expected text, got {value!r}")
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_) and not (type(value) is int and value in (0, 1)):
        raise TypeError(f"expected True or False, got {value!r}")
    return bool(value)


def _real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError(f"expected a number, got {value!r}")
    return float(value)


def _integer(value: Any) -> int:
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{number} does not fit in 64 bits")
    return number


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "bool": _flag,
    "int": _integer,
    "float": _real,
    "str": _text,
    "bytes": lambda value: _text(value).encode(errors="surrogateescape"),
    "type": as_dtype,
    "shape": as_dims,
    "tensor": lambda value: value,
    "object": lambda value: value,
}


class Attribute(NamedTuple):
    """`kind` is bool, int, float, str, bytes, type, shape, tensor or object."""

    name: str
    kind: str
    is_list: bool = False
    default: Any = REQUIRED
    choices: tuple[str, ...] = ()

    def convert(self, value: Any) -> Any:
        """The value in the hashable form that nodes keep: tuples, `DType`s, dims."""
        convert = _CONVERTERS[self.kind]
        value = tuple([convert(item) for item in value]) if self.is_list else convert(value)
        if self.choices and value not in self.choices:
            raise ValueError(f"expected one of {', '.join(self.choices)}, got {value!r}")
        return value


class Signature:
    """`attrs` holds the declared attributes, and `inferred` those that the inputs show."""

    def __init__(self, text: str, types: Mapping[str, Sequence[DType]]) -> None:
        self.text = " ".join(text.split())
        head, _, tail = self.text.partition("->")
        try:
            call, results = (_parse(part) for part in (head, f"_({tail})"))
            self.name: str = call.name
            self.inputs = tuple(_argument(node) for node in call.args.args)
            self.outputs = tuple(_argument(node) for node in results.args.args)
            pairs = zip(call.args.kwonlyargs, call.args.kw_defaults, strict=True)
            self.attrs = {node.arg: _attribute(node, default) for node, default in pairs}
            if call.args.defaults:
                raise ValueError("inputs have no defaults, and attributes come after a `*`")
            names = [node.arg for node in (*call.args.args, *call.args.kwonlyargs)]
            if len(set(names)) < len(names):
                raise ValueError("each input and attribute needs a name of its own")
        except (SyntaxError, TypeError, ValueError) as error:
            raise ValueError(f"Cannot read the op signature {self.text!r}: {error}") from None
        self.types = {name: tuple(map(as_dtype, allowed)) for name, allowed in types.items()}
        self.inferred = {
            name: Attribute(name, kind, is_list)
            for argument in self.inputs
            for name, kind, is_list in (
                (argument.type_attr, "type", argument.is_mixed),
                (argument.length_attr, "int", False),
            )
            if name
        }
        self.has_one_output = len(self.outputs) == 1 and not self.outputs[0].is_list
        self.has_plain_attrs = all(x.kind not in ("object", "tensor") for x in self.attrs.values())
        self.float_attrs = [name for name, x in self.attrs.items() if x.kind == "float"]
        used = {name for out in self.outputs for name in (out.type_attr, out.length_attr) if name}
        if unknown := (used | set(self.types)) - set(self.attrs) - set(self.inferred):
            raise ValueError(f"{self.text!r} does not declare the attributes {sorted(unknown)}.")

    def output_dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        if self.has_one_output:
            return [self.outputs[0].dtype or attrs[self.outputs[0].type_attr or ""]]
        return [dtype for output in self.outputs for dtype in output.dtypes(attrs)]

    def input_dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        return [dtype for argument in self.inputs for dtype in argument.dtypes(attrs)]

    def group(self, flat: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        """One entry for each declared input: a list where it is a list."""
        return _group(self.inputs, flat, attrs)

    def group_outputs(self, flat: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        return _group(self.outputs, flat, attrs)

    def positions(self, names: Sequence[str], attrs: Mapping[str, Any]) -> list[int]:
        """Where the named inputs are among a node's flat inputs."""
        owners = [argument.name for argument in self.inputs for _ in argument.dtypes(attrs)]
        return [index for index, name in enumerate(owners) if name in names]


def _group(arguments: Sequence[Argument], flat: Sequence[Any], attrs: Mapping[str, Any]) -> list:
    groups, start = [], 0
    for argument in arguments:
        count = len(argument.dtypes(attrs))
        groups.append(list(flat[start : start + count]) if argument.is_list else flat[start])
        start += count
    return groups


def _parse(text: str) -> ast.FunctionDef:
    (definition,) = ast.parse(f"def {text.strip()}: ...").body
    assert isinstance(definition, ast.FunctionDef)
    return definition


def _argument(node: ast.arg) -> Argument:
    match node.annotation:
        case ast.Subscript(ast.Name("list"), ast.Name(name)):
            return Argument(node.arg, type_attr=name, is_mixed=True)
        case ast.BinOp(ast.Name(length), ast.Mult(), ast.Name(name)):
            return Argument(node.arg, _DTYPES.get(name), None if name in _DTYPES else name, length)
        case ast.Name(name):
            return Argument(node.arg, _DTYPES.get(name), None if name in _DTYPES else name)
    raise ValueError(f"`{node.arg}` needs a type such as T, int32, N * T or list[T]")


def _attribute(node: ast.arg, default: ast.expr | None) -> Attribute:
    match node.annotation:
        case ast.Set():
            choices = tuple(sorted(ast.literal_eval(node.annotation)))
            attribute = Attribute(node.arg, "str", choices=choices)
        case ast.Subscript(ast.Name("list"), ast.Name(kind)) if kind in _CONVERTERS:
            attribute = Attribute(node.arg, kind, is_list=True)
        case ast.Name(kind) if kind in _CONVERTERS:
            attribute = Attribute(node.arg, kind)
        case _:
            raise ValueError(f"`{node.arg}` needs one of the kinds {', '.join(_CONVERTERS)}")
    if default is None:
        return attribute
    value = default.id if isinstance(default, ast.Name) else ast.literal_eval(default)
    return attribute._replace(default=attribute.convert(value))
