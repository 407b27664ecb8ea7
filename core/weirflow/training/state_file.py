"""The text file `checkpoint`, which lists a folder's checkpoints as TensorFlow's does.

It is replaced after a new checkpoint is whole and before an old one is deleted, so at every
moment it names only checkpoints that exist.
"""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from weirflow.formats.errors import UnreadableFileError
from weirflow.formats.files import open_regular, remove_stale_scratch, replacing

SUFFIX = ".safetensors"
Path = str | os.PathLike[str]

_LINE = re.compile(rb'\s*(\w+)\s*:\s*(?:"((?:[^"\\]|\\[0-7]{3}|\\["\'\\nrt])*)"|([-+.\deE]+))\s*')


class CheckpointState(NamedTuple):
    """The latest checkpoint of a folder, and all that are kept, oldest first."""

    model_checkpoint_path: str
    all_model_checkpoint_paths: list[str]
    last_preserved_timestamp: float | None = None


def checkpoint_exists(checkpoint_prefix: Path) -> bool:
    """Whether there is a checkpoint, ours or TensorFlow's, at this path."""
    return any(os.path.isfile(os.fsdecode(checkpoint_prefix) + end) for end in (SUFFIX, ".index"))


def get_checkpoint_state(
    checkpoint_dir: Path, latest_filename: str | None = None
) -> CheckpointState | None:
    """What the folder's list says, or None if it has none."""
    folder = os.fsdecode(checkpoint_dir)
    path = os.path.join(folder, latest_filename or "checkpoint")
    if not os.path.isfile(path):
        return None
    with open_regular(path) as file:
        lines = file.read().removeprefix(codecs.BOM_UTF8).splitlines()
    fields: dict[bytes, list[bytes]] = {}
    try:
        for line in filter(bytes.strip, lines):
            key, text, number = _LINE.fullmatch(line).groups()  # type: ignore[union-attr]
            fields.setdefault(key, []).append(number or codecs.escape_decode(text)[0])
        names = [
            fields[b"model_checkpoint_path"][0],
            *fields.get(b"all_model_checkpoint_paths", ()),
        ]
        preserved = [float(x) for x in fields.get(b"last_preserved_timestamp", ())]
    except (AttributeError, KeyError, ValueError):
        raise UnreadableFileError(
            f"The list of checkpoints, {path}, is damaged. Delete it, and restore one by its path."
        ) from None
    # Only the last part of a name counts: the folder may have moved, and no path may lead out.
    latest, *kept = [os.path.join(folder, os.fsdecode(re.split(rb"[/\\]", x)[-1])) for x in names]
    return CheckpointState(latest, kept or [latest], *preserved[:1])


def latest_checkpoint(checkpoint_dir: Path, latest_filename: str | None = None) -> str | None:
    """The path of the checkpoint that was last saved in the folder, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    paths = [*state.all_model_checkpoint_paths, state.model_checkpoint_path] if state else []
    return next(filter(checkpoint_exists, reversed(paths)), None)


def write_state(
    paths: Sequence[str], latest_filename: str | None = None, preserved: float | None = None
) -> None:
    """List those of these checkpoints that are in the folder of the last, which is the latest."""
    folder = os.path.dirname(paths[-1])
    names = [_quoted(os.path.basename(x)) for x in paths if os.path.dirname(x) == folder]
    lines = [f"model_checkpoint_path: {names[-1]}"]
    lines += [f"all_model_checkpoint_paths: {name}" for name in names]
    if preserved is not None:
        lines.append(f"last_preserved_timestamp: {preserved!r}")
    with replacing(os.path.join(folder, latest_filename or "checkpoint")) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
    remove_stale_scratch(folder)


def _quoted(name: str) -> str:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], os.fsencode(name))
    return f'"{escaped.decode()}"'


class Retention:
    """Keeps the last `most` checkpoints, and one of the older ones for each period of `hours`."""

    def __init__(
        self, most: int | None, hours: float | None, state: CheckpointState | None = None
    ) -> None:
        self._most, self._hours = most, hours
        self.paths = list(
            filter(checkpoint_exists, state.all_model_checkpoint_paths if state else ())
        )
        self._preserved = (state and state.last_preserved_timestamp) or time.time()

    def add(self, path: str, latest_filename: str | None = None) -> None:
        """List a new checkpoint, and then delete those that it displaces."""
        paths = [*[x for x in self.paths if os.path.realpath(x) != os.path.realpath(path)], path]
        count = max(len(paths) - self._most, 0) if self._most else 0
        doomed = [old for old in paths[:count] if not self._preserves(old)]
        write_state(paths[count:], latest_filename, self._preserved if self._hours else None)
        self.paths = paths[count:]
        for old in filter(lambda old: os.path.exists(old + SUFFIX), doomed):  # Not TensorFlow's.
            for ending in (SUFFIX, ".meta"):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(old + ending)

    def _preserves(self, path: str) -> bool:
        if not self._hours or not os.path.exists(path + SUFFIX):
            return False
        saved = os.path.getmtime(path + SUFFIX)
        if is_due := saved - self._preserved >= self._hours * 3600:
            self._preserved = saved
        return is_due
