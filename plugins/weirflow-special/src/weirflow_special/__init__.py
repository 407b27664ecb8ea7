"""Bessel functions and Lambert W for weirflow. SciPy is imported when one is first used."""

from __future__ import annotations

from typing import Any

from weirflow import extend


@extend.hookimpl
def weirflow_manifest() -> extend.Manifest:
    """Which module defines each op. It is imported when one of them is first used."""
    names = ["BesselJv", "BesselYv", "BesselIv", "BesselKv", "BesselIve", "BesselKve", "LambertW"]
    return extend.Manifest(ops={f"{__name__}._ops": names}, api_version=1)


def jv(order: float, x: Any, name: str | None = None) -> extend.Tensor:
    """The Bessel function of the first kind."""
    return extend.ops.BesselJv(x, order=order, name=name)


def yv(order: float, x: Any, name: str | None = None) -> extend.Tensor:
    """The Bessel function of the second kind."""
    return extend.ops.BesselYv(x, order=order, name=name)


def iv(order: float, x: Any, name: str | None = None) -> extend.Tensor:
    """The modified Bessel function of the first kind."""
    return extend.ops.BesselIv(x, order=order, name=name)


def kv(order: float, x: Any, name: str | None = None) -> extend.Tensor:
    """The modified Bessel function of the second kind."""
    return extend.ops.BesselKv(x, order=order, name=name)


def ive(order: float, x: Any, name: str | None = None) -> extend.Tensor:
    """`iv(order, x) * exp(-abs(x))`, which does not overflow."""
    return extend.ops.BesselIve(x, order=order, name=name)


def kve(order: float, x: Any, name: str | None = None) -> extend.Tensor:
    """`kv(order, x) * exp(x)`, which does not underflow."""
    return extend.ops.BesselKve(x, order=order, name=name)


def lambertw(x: Any, branch: int = 0, name: str | None = None) -> extend.Tensor:
    """The real `w` for which `w * exp(w) == x`, or NaN. Branch -1 is the one below -1."""
    return extend.ops.LambertW(x, branch=branch, name=name)
