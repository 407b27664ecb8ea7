"""A differentiable IIR filter for weirflow. Every process imports this file, so it stays light."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any

from weirflow import extend


@extend.hookimpl
def weirflow_manifest() -> extend.Manifest:
    """Which module defines each op. It is imported when one of them is first used."""
    ops = {f"{__name__}._ops": ["LinearFilter", "LaggedProducts"]}
    return extend.Manifest(ops=ops, api_version=1)


def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """Filter `x` along an axis, as `scipy.signal.lfilter` does:

        a[0] y[t] = b[0] x[t] + b[1] x[t - 1] + ... - a[1] y[t - 1] - ...

    `b` and `a` are each a vector, or have the other axes of `x` followed by the coefficients,
    for a filter to each signal. With the initial state `zi`, it returns `y` and the final state.
    """
    return _ops_module().lfilter(b, a, x, axis, zi)


@functools.cache
def _ops_module() -> ModuleType:
    return importlib.import_module(f"{__name__}._ops")
