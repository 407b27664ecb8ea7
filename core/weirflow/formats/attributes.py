"""A node's attributes, to and from AttrValue messages."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from weirflow.formats import tensor_protos
from weirflow.formats.errors import InvalidGraphError
from weirflow.registry.signature import REQUIRED, Attribute, Signature

# The field of AttrValue, and of its list, that holds each kind of attribute.
_FIELDS = {
    "bool": "b",
    "int": "i",
    "float": "f",
    "str": "s",
    "bytes": "s",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "function": "func",
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "type": tensor_protos.read_dtype,
    "shape": tensor_protos.read_dims,
    "tensor": tensor_protos.read_array,
}


def read_attrs(messages: Mapping[str, Any], signature: Signature) -> dict[str, Any]:
    """The attributes that a node states, with the defaults of those that it leaves out.
    Names that start with an underscore are TensorFlow's notes to itself, and are skipped."""
    attrs = {}
    for name in messages:
        if attribute := signature.attrs.get(name) or signature.inferred.get(name):
            value = read_attr(messages, name, attribute.kind, attribute.is_list)
            try:
                attrs[name] = attribute.convert(value)
            except ValueError as error:
                raise InvalidGraphError(f"The attribute {name!r} is wrong: {error}.") from None
        elif not name.startswith("_"):
            raise InvalidGraphError(f"weirflow's {signature.name} has no attribute {name!r}.")
    for name, attribute in signature.attrs.items():
        if name not in attrs and name not in signature.inferred:
            if attribute.default is REQUIRED:
                raise InvalidGraphError(f"The attribute {name!r} is missing.")
            attrs[name] = attribute.default
    return attrs


def read_attr(messages: Mapping[str, Any], name: str, kind: str, is_list: bool = False) -> Any:
    """One attribute, which must be there and of this kind."""
    if name not in messages:
        raise InvalidGraphError(f"The attribute {name!r} is missing.")
    message, field, read = messages[name], _FIELDS.get(kind), _READERS.get(kind)
    found = message.WhichOneof("value")
    if not is_list and field and found == field:
        value = getattr(message, field)
        return read(value) if read else value
    if is_list and field and found in ("list", None):
        values = getattr(message.list, field)
        if len(message.list.ListFields()) == bool(values):
            return [read(value) for value in values] if read else list(values)
    expected = f"list of {kind}" if is_list else kind
    raise InvalidGraphError(f"The attribute {name!r} must hold a value of the kind {expected}.")


def write_attr(value: Any, attribute: Attribute, message: Any) -> None:
    """Fill an empty AttrValue. A tensor is given as an array, and a function by its name."""
    field = _FIELDS[attribute.kind]
    if attribute.is_list:
        message.list.SetInParent()
    for item in value if attribute.is_list else [value]:
        if field in ("shape", "tensor", "func"):
            part = (
                getattr(message.list, field).add() if attribute.is_list else getattr(message, field)
            )
            if field == "shape":
                tensor_protos.write_dims(item, part)
            elif field == "tensor":
                tensor_protos.write_array(item, part)
            else:
                part.name = item
            continue
        if field == "type":
            item = item.as_datatype_enum
        elif isinstance(item, str):
            item = item.encode(errors="surrogateescape")
        if attribute.is_list:
            getattr(message.list, field).append(item)
        else:
            setattr(message, field, item)
