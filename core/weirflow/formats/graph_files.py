"""GraphDef files, binary and text."""

from __future__ import annotations

import codecs
import os
import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from weirflow.formats.errors import UnreadableFileError
from weirflow.formats.files import replacing
from weirflow.formats.messages import GraphDef

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # It starts as UTF-16's does, so it is tried first.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_TEXT_START = re.compile(r"(?:\s|#[^\n]*\n)*+(?:node|library|versions?|debug_info)\s*[{<:]")


def read_graph_def(path: str | os.PathLike[str]) -> Any:
    """The GraphDef in a file. Binary and text are told apart by content, not by name."""
    with open(path, "rb") as file:
        data = file.read()
    graph_def, problem = GraphDef(), "it is cut short, damaged, or some other kind of file"
    try:
        if (text := _as_text(data)) is None:
            graph_def.ParseFromString(data)
        else:
            text_format.Parse(text, graph_def)
        if graph_def.node and all(node.op for node in graph_def.node):
            return graph_def
        if not graph_def.node:
            problem = "it holds no nodes"
    except DecodeError:
        pass
    except RecursionError:
        problem = "it is nested too deeply"
    except UnicodeError:
        problem = "its text is not valid Unicode. Save it as UTF-8"
    except (text_format.ParseError, ValueError) as error:
        problem = f"{error!s:.300}".rstrip(".")
    if data.startswith(b"version https://git-lfs"):
        problem = "it is a Git LFS pointer. `git lfs pull` fetches the graph itself"
    raise UnreadableFileError(f"Cannot read {os.fspath(path)} as a GraphDef: {problem}.")


def _as_text(data: bytes) -> str | None:
    """The text of a text graph, with plain line ends. None if it does not start like one."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    for candidate in (encoding, "utf-16-le", "utf-16-be"):
        start = data[: 2**16].decode(candidate, errors="replace").replace("\r", "\n")
        if _TEXT_START.match(start):
            return data.decode(candidate).replace("\r\n", "\n").replace("\r", "\n")
    return None


def write_graph(
    graph_or_graph_def: Any, logdir: str | os.PathLike[str], name: str, as_text: bool = True
) -> str:
    """Write a graph to the file `name` in the folder `logdir`, and return the file's path."""
    graph_def = graph_or_graph_def
    if hasattr(graph_def, "as_graph_def"):
        graph_def = graph_def.as_graph_def()
    if as_text:
        data = text_format.MessageToString(graph_def).encode()
    else:
        data = graph_def.SerializeToString(deterministic=True)
    os.makedirs(logdir or ".", exist_ok=True)
    path = os.path.join(logdir, name)
    with replacing(path) as file:
        file.write(data)
    return path
