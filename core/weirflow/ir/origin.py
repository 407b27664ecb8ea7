"""The line of the user's program that made a node."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGES = ("weirflow", "weirflow_ops", "contextlib", "numpy")  # NumPy calls back into tensors.
_COMMANDS = "weirflow_tools.cli"


class Origin(NamedTuple):
    filename: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.filename)}:{self.line}"


class GradientOrigin(Origin):
    """Of a node that is part of the gradient of what the line computes."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"{super().__str__()} (gradient)"


class _OurModules(dict[str, bool]):
    def __missing__(self, module: str) -> bool:
        ours = self[module] = module.partition(".")[0] in _PACKAGES
        return ours


_ours = _OurModules()


def is_ours(frame: FrameType) -> bool:
    """Whether this frame runs weirflow's code and not the user's."""
    return _ours[frame.f_globals.get("__name__") or ""]


def user_line() -> Origin | None:
    """The innermost call on this thread's stack that is outside weirflow. Under the `weirflow`
    command there may be none."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__package__") == _COMMANDS:
        return None
    return Origin(frame.f_code.co_filename, frame.f_lineno)


def at(origin: Origin | None) -> str:
    """` at model.py:41`, or nothing, for messages."""
    return f" at {origin}" if origin else ""
