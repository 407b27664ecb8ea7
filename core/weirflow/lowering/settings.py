"""Which optimiser and which executor a graph gets when it is compiled."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from weirflow.passes.options import Options, chosen

EXECUTORS = ("auto", "frames", "plan", "jit")


class Settings(NamedTuple):
    optimize: bool
    executor: str
    options: Options
    checks_numerics: bool = False
    probes: Any = None  # An `inspection.probes.Probes`, to time each kernel.


def _from_environment() -> Settings:
    executor = os.environ.get("WEIRFLOW_EXECUTOR", "").strip().lower() or "auto"
    if executor not in EXECUTORS:
        raise ValueError(f"WEIRFLOW_EXECUTOR must be frames, plan or jit, not {executor!r}.")
    optimize = os.environ.get("WEIRFLOW_OPTIMIZE", "").strip().lower() or "1"
    if optimize not in ("0", "1", "false", "true", "off", "on"):
        raise ValueError(f"WEIRFLOW_OPTIMIZE must be 0 or 1, not {optimize!r}.")
    return Settings(optimize in ("1", "true", "on") and chosen().enabled, executor, chosen())


_overridden: contextvars.ContextVar[Settings] = contextvars.ContextVar("weirflow.settings")


def current_settings() -> Settings:
    return _overridden.get(None) or _from_environment()


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Other settings for the graphs that first run inside."""
    token = _overridden.set(current_settings()._replace(**changes))
    try:
        yield
    finally:
        _overridden.reset(token)
