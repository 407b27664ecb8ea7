"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO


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
    except OSError as error:
        if error.filename in (scratch, None):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
