"""The switch by which a profile or a check of numerics sees every run, on every thread.

While there is a watcher, eager ops go through it, and graphs run executables that it compiles and
keeps. The ordinary ones stay as they are, so all is as fast as before once it has gone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from weirflow.runtime import dispatch, shortcuts

if TYPE_CHECKING:
    from weirflow.inspection.watcher import Watcher

watcher: Watcher | None = None


def install(new: Watcher | None) -> None:
    global watcher
    watcher = new
    dispatch.watch(new.call_op if new else None)
    shortcuts.watch(new is not None)
