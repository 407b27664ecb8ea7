"""Locks that a forked child never finds held by a thread which it lacks."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def new_lock() -> threading.RLock:
    """A re-entrant lock, for work that can start afresh if it is cut short."""
    _locks.add(lock := threading.RLock())
    return lock


def _after_fork() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


os.register_at_fork(after_in_child=_after_fork)
