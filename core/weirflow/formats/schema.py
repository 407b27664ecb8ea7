"""Protobuf message classes from a compact schema, with no compiler and no generated code.

    enum Colour { RED=0 GREEN=1 }
    message Pen { string name=1; Colour[] inks=2; map<string,Pen> spares=3; float width=4 in size }
    message Pen.Cap { bool fits=1 }

`[]` marks a repeated field, and `in NAME` a member of that oneof. A dotted name nests a message
in one defined before it, and is written in full wherever it is used.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_PACKAGE = "tensorflow"
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in _Field.Type.items()}
_DEFINITION = re.compile(r"(enum|message) ([\w.]+) \{([^}]*)\}")
_FIELD = re.compile(r"(?:map<(\w+),([\w.]+)>|([\w.]+)(\[\])?) (\w+)=(\d+)(?: in (\w+))?")

# In the default pool these names would clash with TensorFlow's own, should it be imported too.
_pool = descriptor_pool.DescriptorPool()


def add_schema(name: str, text: str, uses: Sequence[str] = ()) -> None:
    """Define the text's messages. `uses` names the earlier schemas that it refers to."""
    file = descriptor_pb2.FileDescriptorProto(
        name=name, package=_PACKAGE, syntax="proto3", dependency=uses
    )
    messages: dict[str, Any] = {}
    for keyword, full_name, body in _DEFINITION.findall(text):
        outer, _, own_name = full_name.rpartition(".")
        if keyword == "enum":
            enum = (messages[outer] if outer else file).enum_type.add(name=own_name)
            for label, number in re.findall(r"(\w+)=(\d+)", body):
                enum.value.add(name=label, number=int(number))
        else:
            siblings = messages[outer].nested_type if outer else file.message_type
            messages[full_name] = siblings.add(name=own_name)
            _add_fields(messages[full_name], full_name, body)
    _pool.AddSerializedFile(file.SerializeToString())


def message_class(name: str, module: str) -> Any:
    """The class of a message. `module` must keep it under that name, for pickle to find."""
    found = message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"{_PACKAGE}.{name}"))
    found.__module__, found.__doc__ = module, f"TensorFlow's protobuf message `{name}`."
    return found


def _add_fields(message: Any, full_name: str, body: str) -> None:
    oneofs: list[str] = []
    for key, value, kind, repeated, name, number, oneof in _FIELD.findall(body):
        if key:
            entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
            entry.options.map_entry = True
            _add_field(entry, key, "key", 1)
            _add_field(entry, value, "value", 2)
            kind = f"{full_name}.{entry.name}"
        field = _add_field(message, kind, name, int(number), bool(key or repeated))
        if oneof:
            if oneof not in oneofs:
                oneofs.append(oneof)
                message.oneof_decl.add(name=oneof)
            field.oneof_index = oneofs.index(oneof)


def _add_field(message: Any, kind: str, name: str, number: int, repeated: bool = False) -> Any:
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    if kind in _SCALARS:
        return message.field.add(name=name, number=number, label=label, type=_SCALARS[kind])
    return message.field.add(name=name, number=number, label=label, type_name=f".{_PACKAGE}.{kind}")
