"""Finds the installed op packages and asks each for its manifest."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import pluggy

from weirflow.registry import hooks
from weirflow.registry.hooks import Manifest

SWITCH = "WEIRFLOW_DISABLE_PACKAGES"


class Package(NamedTuple):
    """A distribution, and the `module` or `module:object` that has its hooks."""

    name: str
    target: str

    @property
    def is_built_in(self) -> bool:
        return self.name == "weirflow"


# Loaded by name, so that they are there even where weirflow has no installed metadata.
BUILT_IN = (Package("weirflow", "weirflow.intrinsics"), Package("weirflow", "weirflow_ops"))

_manifests: dict[Package, Manifest] = {}
faults: dict[str, str] = {}
"""What went wrong with each package that has been warned of."""


@functools.cache
def packages() -> tuple[Package, ...]:
    """The built-ins, and every installed package that is not turned off."""
    off = {_normalized(name) for name in os.environ.get(SWITCH, "").replace(",", " ").split()}
    installed = [] if "all" in off else sorted(_installed())
    return (*BUILT_IN, *(p for p in installed if p.name not in off and not p.is_built_in))


def _normalized(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")


def _installed() -> Iterator[Package]:
    """The entry points of the group `weirflow`. Every process looks for them, and importing
    `importlib.metadata` alone takes several times as long as reading the files does."""
    seen = set()
    for folder in sys.path:
        try:
            entries = os.listdir(folder or ".")
        except OSError:
            continue
        for entry in entries:
            if entry.endswith((".dist-info", ".egg-info")):
                name = _normalized(entry.rpartition(".")[0].partition("-")[0])
                if name not in seen:
                    seen.add(name)
                    targets = _targets(os.path.join(folder, entry, "entry_points.txt"))
                    yield from (Package(name, target) for target in targets)


def _targets(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            text = file.read().decode(errors="replace")
    except OSError:
        return []
    section = f"\n{text}".partition("\n[weirflow]")[2].partition("\n[")[0]
    lines = [line for line in map(str.strip, section.splitlines()) if line[:1] not in "#;"]
    return [line.partition("=")[2].partition("[")[0].replace(" ", "") for line in lines]


def manifests() -> dict[Package, Manifest]:
    """Each package's manifest: an empty one if it is broken, and none yet for a package whose
    own import has led here."""
    for package in packages():
        if package not in _manifests:
            try:
                manifest = _ask(package)
            except (Exception, SystemExit) as error:
                if package.is_built_in:
                    raise
                report(package, f"{type(error).__name__}: {error}")
                manifest = Manifest()
            if manifest is not None:
                _manifests[package] = manifest
    return dict(_manifests)


def _ask(package: Package) -> Manifest | None:
    module_name, _, path = package.target.partition(":")
    plugin: Any = importlib.import_module(module_name)
    if getattr(plugin.__spec__, "_initializing", False):
        return None
    for attribute in filter(None, path.split(".")):
        plugin = getattr(plugin, attribute)
    # A manager for each package, so that a misspelt hook counts against its own package only.
    manager = pluggy.PluginManager("weirflow")
    manager.add_hookspecs(hooks)
    manager.register(plugin, package.name)
    manager.check_pending()
    match manager.hook.weirflow_manifest():
        case [Manifest() as manifest]:
            _check(manifest)
            return manifest
    raise TypeError(f"{package.target} needs a @hookimpl weirflow_manifest that returns a Manifest")


def _check(manifest: Manifest) -> None:
    if manifest.api_version > hooks.API_VERSION:
        raise ImportError(
            f"it needs version {manifest.api_version} of weirflow.extend, and this is version "
            f"{hooks.API_VERSION}. Upgrade weirflow"
        )
    if isinstance(manifest.gpu_kernels, str):
        raise TypeError("the manifest's gpu_kernels must be a list of modules")
    tables = manifest.ops, manifest.extensions, manifest.rewrites
    for module, names in [entry for table in tables for entry in table.items()]:
        if isinstance(names, str) or not all(isinstance(text, str) for text in (module, *names)):
            raise TypeError(f"the manifest must list op names for {module!r}, not {names!r}")


def report(package: Package, cause: str) -> None:
    """Warn that a package is broken: once, however many of its parts fail."""
    if package.name not in faults:
        faults[package.name] = cause.rstrip(".")
        warnings.warn(
            f"The op package {package.name} failed to load ({faults[package.name]}). The rest of "
            f"weirflow works. {SWITCH}={package.name} turns the package off.",
            RuntimeWarning,
            stacklevel=2,
        )
