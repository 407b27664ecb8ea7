"""Tracebacks that show the user's code and not ours."""

from __future__ import annotations

from types import TracebackType

from weirflow.ir.origin import is_ours

_filtering = True


def enable_traceback_filtering() -> None:
    """Leave weirflow's own frames out of the tracebacks from wf.function. This is the default."""
    global _filtering
    _filtering = True


def disable_traceback_filtering() -> None:
    """Show weirflow's own frames in tracebacks, for debugging weirflow or an op package."""
    global _filtering
    _filtering = False


def is_traceback_filtering_enabled() -> bool:
    """Whether weirflow's own frames are left out of tracebacks."""
    return _filtering


def hide_our_frames(error: BaseException) -> None:
    """Take our frames out of the traceback. A bare `raise` afterwards adds none."""
    if not _filtering:
        return
    entries = []
    entry = error.__traceback__
    while entry is not None:
        if not is_ours(entry.tb_frame):
            entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    error.__traceback__ = entry
