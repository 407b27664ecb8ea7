"""The pages under docs/api, from signatures and docstrings."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from weirflow_tools.api.names import Entry, entries, is_ours, members, parameters, value_text

_MADE_BY = "`python -m weirflow_tools.api` writes this page from the docstrings."
_PREFACES = {
    "weirflow.md": "# API reference\n\nWith `import weirflow as wf`. Other pages have "
    "[`extend`](extend.md), [`compat`](compat.md) and [`raw_ops`](../ops.md).",
    "extend.md": "# API reference: `extend`\n\nAll that an op package may import. "
    "[Writing ops](../writing-ops.md) shows it in use.",
    "compat.md": "# API reference: `compat`\n\n`compat.v1` and `compat.v2` also have the names of "
    "[`weirflow`](weirflow.md) that are not listed here.",
}
_HEADINGS = {"": "`wf`", "returned": "Objects that functions return"}


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    sections: dict[str, list[Entry]] = {}
    for entry in entries():
        if not isinstance(entry.value, ModuleType):
            sections.setdefault(entry.names[0].rpartition(".")[0], []).append(entry)
    lines = {page: [preface, _MADE_BY] for page, preface in _PREFACES.items()}
    for namespace in sorted(sections, key=lambda name: (name == "returned", name)):
        page = lines.get(f"{namespace.partition('.')[0]}.md", lines["weirflow.md"])
        page += ["", f"## {_HEADINGS.get(namespace, f'`wf.{namespace}`')}", ""]
        for entry in sorted(sections[namespace], key=lambda entry: entry.names[0].lower()):
            page += _entry(entry)
    return {page: "\n".join(text) + "\n" for page, text in lines.items()}


def undocumented() -> list[str]:
    """The public functions, classes, methods and properties that have no docstring."""
    named = {entry.names[0]: entry.value for entry in entries()}
    for name, cls in list(named.items()):
        if isinstance(cls, type):
            named |= {f"{name}.{key}": member for key, member in _own_members(cls).items()}
    return [name for name, value in named.items() if _has_code(value) and not _docstring(value)]


def _has_code(value: Any) -> bool:
    return callable(value) or isinstance(value, property)


def _docstring(value: Any) -> str:
    if inspect.ismethod(value) and not is_ours(value):
        return f"`{value.__module__}.{value.__qualname__}`."
    if isinstance(value, type):
        return inspect.cleandoc(value.__doc__ or "")
    if callable(value) and not is_ours(value):
        return f"A `{type(value).__module__.partition('.')[0]}.{type(value).__name__}`."
    return inspect.getdoc(value) or "" if _has_code(value) else ""


def _public_base(cls: type) -> Entry | None:
    bases = (entry for base in cls.__mro__[1:] for entry in entries() if entry.value is base)
    return next(bases, None)


def _own_members(cls: type) -> dict[str, Any]:
    """Those that are not listed under its public base."""
    base = _public_base(cls)
    inherited = members(base.value) if base else {}
    own = {name: member for name, member in members(cls).items() if name not in inherited}
    if not (inspect.isfunction(call := own.get("__call__")) and call.__doc__):
        own.pop("__call__", None)  # The class's docstring says what calling it does.
    return own


def _entry(entry: Entry) -> Iterator[str]:
    (home, *others), value = entry.names, entry.value
    inherited = {f"compat.{version}.{name}" for name in entry.names for version in ("v1", "v2")}
    notes = []
    if isinstance(value, type) and (base := _public_base(value)):
        notes.append(f"Extends `{base.names[0]}`.")
    if aliases := [f"`{name}`" for name in others if name not in inherited]:
        notes.append(f"Also {', '.join(aliases)}.")
    yield _item(home.rpartition(".")[2], value, notes, "")
    if isinstance(value, type):
        own = _own_members(value)
        yield from (_item(name, x, [], "  ") for name, x in own.items() if _has_code(x))
        if attributes := [f"`{name}`" for name, x in own.items() if not _has_code(x)]:
            yield f"  - Attributes: {', '.join(attributes)}."


def _item(name: str, value: Any, notes: list[str], indent: str) -> str:
    head = f"**`{name}`**"
    if signature := parameters(value):
        head += f"`{signature}`"
    elif not _has_code(value) and (text := value_text(value)) not in ("...", f"wf.{name}"):
        head += f" = `{text}`"
    blocks = [_block(text) for text in re.split(r"\n\n+", _docstring(value))]
    text = " ".join(filter(None, [head, blocks[0], *notes]))
    return (
        indent
        + "- "
        + f"\n\n{indent}  ".join(
            block.replace("\n", f"\n{indent}  ") for block in [text, *blocks[1:]]
        )
    )


def _block(text: str) -> str:
    """Prose on one line; code and lists as they are."""
    return text if text.startswith((" ", "- ")) else " ".join(text.split())
