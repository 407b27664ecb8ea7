"""How many threads to use when nobody has said."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator


def default_threads() -> int:
    """WEIRFLOW_NUM_THREADS, or the cores that this process may use, within its quota."""
    if setting := os.environ.get("WEIRFLOW_NUM_THREADS", "").strip():
        if not setting.isdecimal():
            raise ValueError(f"WEIRFLOW_NUM_THREADS must be a whole number, not {setting!r}.")
        if int(setting):
            return int(setting)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([cores, *quotas()])


def quotas(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> Iterator[int]:
    """The CPU quota, in cores, of each control group (v1 or v2) that holds this process."""
    folders = {""}
    for line in _read(membership).splitlines():
        parts = line.split(":", 2)[-1].rstrip("/").split("/")
        folders |= {"/".join(parts[:depth]) for depth in range(1, len(parts) + 1)}
    for folder in folders:
        old = f"{root}/cpu{folder}/cpu.cfs_"
        limit = _read(f"{root}{folder}/cpu.max")
        limit = limit or _read(f"{old}quota_us") + _read(f"{old}period_us")
        match limit.split():
            case [quota, period] if quota.isdecimal() and period.isdecimal() and int(period):
                yield max(1, math.ceil(int(quota) / int(period)))


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
