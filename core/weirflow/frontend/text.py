"""Conversions between text and bytes, for `wf.compat`."""

from __future__ import annotations

import os
from typing import Any


def as_bytes(bytes_or_text: bytes | bytearray | str, encoding: str = "utf-8") -> bytes:
    """Bytes as they are, and text encoded."""
    if isinstance(bytes_or_text, bytes | bytearray):
        return bytes(bytes_or_text)
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    raise TypeError(f"Expected bytes or text, but got {bytes_or_text!r}.")


def as_text(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    """Text as it is, and bytes decoded."""
    if isinstance(bytes_or_text, str):
        return bytes_or_text
    return as_bytes(bytes_or_text).decode(encoding)


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """`str(value)`, but bytes are decoded."""
    return as_text(value, encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """A path object as text; anything else as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path
