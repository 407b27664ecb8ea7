"""Local files as `tf.io.gfile` spells them. Failures are `wf.errors` classes, as there."""

from __future__ import annotations

import builtins
import contextlib
import errno
import glob as globbing
import os
import shutil
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

from weirflow.ir import errors

Path: TypeAlias = "str | os.PathLike[str]"

_ERRORS = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
}


@contextlib.contextmanager
def _local(*paths: Path) -> Iterator[None]:
    for path in paths:
        if "://" in os.fsdecode(path):
            raise errors.UnimplementedError(f"{path} is not a local path. Download it first.")
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(error.errno or 0, errors.FailedPreconditionError)
        raise kind(f"{error.filename or paths[0]}: {error.strerror or error}.") from error


class GFile:
    """An open file. Text is UTF-8, and its line ends are left as they are."""

    def __init__(self, name: Path, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(f"The mode must be r, w or a, but is {mode!r}.")
        self.name, self.mode = os.fspath(name), mode
        text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": "\n"}
        with _local(name):
            self._file: IO[Any] = builtins.open(name, mode, **text)  # noqa: SIM115

    def read(self, n: int = -1) -> Any:
        """The next `n` bytes or characters; all the rest by default."""
        return self._file.read(n)

    def write(self, file_content: str | bytes) -> None:
        """Write text or bytes, whichever the mode."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        with _local(self.name):
            if self.mode in ("r+", "w+"):  # Text is read ahead, which leaves the bytes further on.
                self._file.seek(self._file.tell())
            getattr(self._file, "buffer", self._file).write(data)

    def size(self) -> int:
        """The file's length in bytes."""
        self._file.flush()
        return os.fstat(self._file.fileno()).st_size

    def __getattr__(self, name: str) -> Any:
        """readline, readlines, seek, tell, flush and close are those of Python's files."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._file, name)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if not (line := self._file.readline()):  # The file's own iterator would disable `tell`.
            raise StopIteration
        return line

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: object) -> None:
        with _local(self.name):
            self._file.close()


def exists(path: Path) -> bool:
    """Whether there is such a file or folder."""
    with _local(path):
        return os.path.exists(path)


def isdir(path: Path) -> bool:
    """Whether there is such a folder."""
    with _local(path):
        return os.path.isdir(path)


def listdir(path: Path) -> list[str]:
    """The names in a folder."""
    with _local(path):
        return os.listdir(path)


def glob(pattern: Path | list[Path]) -> list[str]:
    """The paths that match a pattern, or any of several."""
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    with _local(*patterns):
        return [path for each in patterns for path in sorted(globbing.glob(os.fspath(each)))]


def join(path: Path, *paths: Path) -> str:
    """The parts as one path."""
    return os.path.join(path, *paths)


def makedirs(path: Path) -> None:
    """Make a folder and those above it, unless they exist."""
    with _local(path):
        os.makedirs(path, exist_ok=True)


def remove(path: Path) -> None:
    """Delete a file."""
    with _local(path):
        os.remove(path)


def rmtree(path: Path) -> None:
    """Delete a folder and all that is in it."""
    with _local(path):
        shutil.rmtree(path)


def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Copy a file's contents."""
    with _local(src, dst):
        _check_free(dst, overwrite)
        shutil.copyfile(src, dst)


def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    """Move a file or folder."""
    with _local(src, dst):
        _check_free(dst, overwrite)
        os.replace(src, dst)


def _check_free(path: Path, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        raise errors.AlreadyExistsError(f"{path} exists. Pass overwrite=True to replace it.")
