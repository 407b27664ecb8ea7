"""Arrays in NumPy's files. Nothing is ever pickled or unpickled."""

from __future__ import annotations

import os
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from weirflow.formats.files import replacing
from weirflow_tools.cli import CommandError

_DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError, RuntimeError)


def read(feed: str) -> dict[str, np.ndarray]:
    """The arrays that `FEEDS.npz` or `NAME=FILE.npy` stands for, by name."""
    name, path = "", feed
    if "=" in feed and not os.path.exists(feed):
        name, _, path = feed.partition("=")
    try:
        with open(path, "rb") as file:
            if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
                raise CommandError(f"{path} is not an .npy or .npz file. numpy.save writes one.")
            found = np.load(file, allow_pickle=False)
            arrays = {name: found} if isinstance(found, np.ndarray) else dict(found)
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            raise CommandError(
                f"{path} holds pickled objects, which are never loaded. "
                "Save strings with a bytes or str dtype."
            ) from None
        raise CommandError(f"{path} is damaged: {error}") from None
    if isinstance(found, np.ndarray) and not name:
        raise CommandError(f"{path} holds one array. Say what it feeds: --feed NAME={path}")
    if name and not isinstance(found, np.ndarray):
        raise CommandError(f"{path} holds named arrays. Give it alone: --feed {path}")
    if others := [key for key, value in arrays.items() if not isinstance(value, np.ndarray)]:
        raise CommandError(f"{path} holds {others[0]!r}, which is not an array.")
    return arrays


def write(path: str, results: Mapping[str, Any]) -> None:
    """Save an .npz file, whole or not at all."""
    # Not numpy.savez, whose own keywords would clash with a tensor named "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, result in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(name, result), allow_pickle=False)


def _storable(name: str, result: Any) -> np.ndarray:
    array = np.array(result, object) if isinstance(result, bytes) else np.asarray(result)
    if array.dtype == object:
        if any(item.endswith(b"\0") for item in array.flat):
            raise CommandError(
                f"A string in {name!r} ends with a zero byte, which an .npz file would lose. "
                "Fetch it from Python."
            )
        return array.astype(bytes)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
