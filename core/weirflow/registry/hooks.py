"""The hook that an op package implements, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import pluggy

API_VERSION = 1

hookspec = pluggy.HookspecMarker("weirflow")
hookimpl = pluggy.HookimplMarker("weirflow")


class Manifest(NamedTuple):
    """What a package offers, and which module to import for it. Modules load on first use."""

    ops: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each module, the names of the ops that it defines."""
    extensions: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each module, the names of other packages' ops to which it adds kernels or rules."""
    api_version: int = 1
    """The version of `weirflow.extend` that the package needs."""
    rewrites: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each module of rewrite rules, the ops for which the optimiser should load it."""
    gpu_kernels: Sequence[str] = ()
    """Modules that add GPU kernels to ops. They are imported only once a GPU is used."""


@hookspec
def weirflow_manifest() -> Manifest:
    """List the package's ops. Import nothing heavy here: it runs in every process."""
    raise NotImplementedError
