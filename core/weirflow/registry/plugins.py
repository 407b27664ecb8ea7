"""Finds the installed op packages and asks each for its manifest."""

from __future__ import annotations

import importlib
import importlib.metadata

import pluggy

from weirflow.registry import hooks
from weirflow.registry.hooks import Manifest

# Loaded by name, so that they are there even where weirflow has no installed metadata.
BUILT_IN = {"weirflow.intrinsics": "weirflow.intrinsics", "weirflow": "weirflow_ops"}


def manifests() -> dict[str, Manifest]:
    """Each package's manifest, by the name of its entry point."""
    manager = pluggy.PluginManager("weirflow")
    manager.add_hookspecs(hooks)
    for name, module in BUILT_IN.items():
        manager.register(importlib.import_module(module), name)
    for entry in importlib.metadata.entry_points(group="weirflow"):
        if not manager.has_plugin(entry.name):
            manager.register(entry.load(), entry.name)
    manager.check_pending()
    return {
        hook.plugin_name: hook.function()  # type: ignore[misc]
        for hook in manager.hook.weirflow_manifest.get_hookimpls()
    }
