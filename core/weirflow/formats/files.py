"""Writing a file so that a failure leaves the old one whole, and opening one with care."""

from __future__ import annotations

import contextlib
import io
import os
import re
import stat
import time
from collections.abc import Iterator
from typing import BinaryIO

from weirflow.formats.errors import UnreadableFileError

_STALE_SECONDS = 3600


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the path's place, synced, when the block ends without an error."""
    mode = os.stat(path).st_mode if os.path.exists(path) else None
    if mode is not None and not stat.S_ISREG(mode):  # A pipe or a device is not ours to replace.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    scratch = os.path.join(os.path.dirname(target), f".weirflow-{os.urandom(8).hex()}.tmp")
    try:
        with open(scratch, "xb") as file:
            if mode is not None:
                os.chmod(scratch, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
        _sync_folder(os.path.dirname(target))
    except OSError as error:
        if error.filename in (scratch, None):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)


def _sync_folder(folder: str) -> None:
    """Put its list of names on the disk, where the file system can do that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: str) -> None:
    """Make a folder and those above it, so that they outlast a crash."""
    folder = os.path.abspath(folder)
    if not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        _sync_folder(os.path.dirname(folder))


def remove_stale_scratch(folder: str) -> None:
    """Delete what `replacing` left in processes that were killed long ago."""
    for name in os.listdir(folder or "."):
        if re.fullmatch(r"\.weirflow-[0-9a-f]{16}\.tmp", name):
            path = os.path.join(folder, name)
            with contextlib.suppress(OSError):
                if time.time() - os.path.getmtime(path) > _STALE_SECONDS:
                    os.unlink(path)


def open_regular(path: str) -> io.BufferedReader:
    """Open a file for reading, unless it is a pipe or a device, which might never end."""
    if not os.path.isfile(path):
        problem = "it is not a regular file" if os.path.exists(path) else "it is missing"
        raise UnreadableFileError(f"Cannot read {path}: {problem}.")
    return open(path, "rb")


def inside(folder: str, name: str) -> str:
    """The path of a file that a model names. No name or link may lead out of the model's folder."""
    path, root = os.path.join(folder, name), os.path.realpath(folder)
    if os.path.commonpath([root, os.path.realpath(path)]) != root:
        raise UnreadableFileError(
            f"{name!r} leads out of the model's folder, {folder}. Copy the file into it."
        )
    return path
