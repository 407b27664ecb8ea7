"""The built-in ops: a folder for each family, which imports only `weirflow.extend`."""

import importlib

from weirflow.extend import Manifest, hookimpl

FAMILIES = (
    "array",
    "dense",
    "effects",
    "image",
    "linalg",
    "math",
    "nn",
    "random",
    "reductions",
    "signal",
    "strings",
)


@hookimpl
def weirflow_manifest() -> Manifest:
    """Each family's `OPS` gives, for each of its modules, the names of the ops in it."""
    return Manifest(
        ops={
            f"{__name__}.{family}.{module}": names.split()
            for family in FAMILIES
            for module, names in importlib.import_module(f"{__name__}.{family}").OPS.items()
        }
    )
