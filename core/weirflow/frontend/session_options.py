"""The options of a session and of a run, under the names of TensorFlow's messages."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any

from weirflow.frontend import config


class RunOptions:
    """`timeout_in_ms`: how long the run may take before `DeadlineExceededError`; 0 for no limit."""

    __slots__ = ("timeout_in_ms",)

    def __init__(self, *, timeout_in_ms: int = 0) -> None:
        self.timeout_in_ms = timeout_in_ms


class ConfigProto:
    """A session's options. The thread counts set the one pool that the whole process shares.

    `device_count={"CPU": n}` gives it n logical devices. With `allow_soft_placement`, a node that
    asks for a device that does not exist runs on one that does.
    `gpu_options` can be set, and has nothing to act on.
    """

    __slots__ = (
        "allow_soft_placement",
        "device_count",
        "gpu_options",
        "inter_op_parallelism_threads",
        "intra_op_parallelism_threads",
        "log_device_placement",
        "operation_timeout_in_ms",
    )

    def __init__(
        self,
        *,
        device_count: Mapping[str, int] | None = None,
        intra_op_parallelism_threads: int = 0,
        inter_op_parallelism_threads: int = 0,
        allow_soft_placement: bool = False,
        log_device_placement: bool = False,
        operation_timeout_in_ms: int = 0,
        gpu_options: Any = None,
    ) -> None:
        self.device_count = dict(device_count or {})
        self.intra_op_parallelism_threads = intra_op_parallelism_threads
        self.inter_op_parallelism_threads = inter_op_parallelism_threads
        self.allow_soft_placement = allow_soft_placement
        self.log_device_placement = log_device_placement
        self.operation_timeout_in_ms = operation_timeout_in_ms
        self.gpu_options = gpu_options or types.SimpleNamespace()

    def _apply(self) -> None:
        if self.device_count.get("CPU", 1) < 1:
            raise ValueError("A session needs a CPU device, so device_count cannot ask for none.")
        if self.intra_op_parallelism_threads:
            config.set_intra_op_parallelism_threads(self.intra_op_parallelism_threads)
        if self.inter_op_parallelism_threads:
            config.set_inter_op_parallelism_threads(self.inter_op_parallelism_threads)
