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
    """Each family's `OPS` gives, for each of its modules, the names of the ops in it. Its
    `GPU_KERNELS`, if it has any, lists the modules of those."""
    families = {family: importlib.import_module(f"{__name__}.{family}") for family in FAMILIES}
    return Manifest(
        ops={
            f"{__name__}.{family}.{module}": names.split()
            for family, package in families.items()
            for module, names in package.OPS.items()
        },
        gpu_kernels=[
            f"{__name__}.{family}.{module}"
            for family, package in families.items()
            for module in getattr(package, "GPU_KERNELS", ())
        ],
    )
