"""Questions that programs ask about the installation, and switches that have one position."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.tensor import Tensor

VERSION: str = vars(wf)["__version__"]


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether this is the output of a graph's node, and not a value."""
    return isinstance(tensor, SymbolicTensor)


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since the epoch at the moment that this runs, as a float64 scalar."""
    now = wf.numpy_function(lambda: np.float64(time.time()), [], wf.float64)
    return wf.ensure_shape(now, [], name=name)


def gpu_device_name() -> str:
    """The name of the first GPU, or "" if there is none."""
    return next((device.name for device in wf.config.list_logical_devices("GPU")), "")


def is_gpu_available() -> bool:
    """Whether ops can be put on a GPU."""
    return bool(gpu_device_name())


def enable_op_determinism() -> None:
    """Changes nothing, since a graph gives the same bits on every run."""


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Changes nothing, since AutoGraph writes no log."""
