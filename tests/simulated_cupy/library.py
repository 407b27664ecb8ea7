"""CuPy's numeric functions, by NumPy's and SciPy's of the same names."""

import importlib
import inspect
import types

import numpy as np

from simulated_cupy import spectra
from simulated_cupy.algebra import ROUTINES
from simulated_cupy.arrays import deferred

try:
    _REAL = {"cupy": importlib.import_module("cupy")}
except ImportError:
    _REAL = {}

# For each module: where NumPy or SciPy has them, whether they can be captured, and their names.
FUNCTIONS = [
    ("cupy.fft", np.fft, False, "fftn ifftn rfftn"),
    ("cupy.fft", spectra, False, "irfftn"),
    ("cupy.linalg", np.linalg, False, "qr eigvalsh"),
    ("cupy.linalg", spectra, False, "svd eigh eig eigvals"),
    ("cupy", np, True, "exp"),
]


def real_function(module, name):
    return getattr(importlib.import_module(module), name) if _REAL else None


def _held_to(real, simulated):
    """The simulated function, which takes only arguments that the real one's signature does."""
    try:
        signature = inspect.signature(real)
    except (TypeError, ValueError):
        return simulated

    def call(*args, **kwargs):
        signature.bind(*args, **kwargs)
        return simulated(*args, **kwargs)

    return call


def _module(modules, name):
    if name not in modules:
        modules[name] = types.ModuleType(name)
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(_module(modules, parent), last, modules[name])
    return modules[name]


def add_to(modules):
    for module, routines in ROUTINES.items():
        vars(_module(modules, module)).update(routines)
    for module, source, capturable, names in FUNCTIONS:
        for name in names.split():
            simulated = deferred(getattr(source, name), capturable=capturable)
            setattr(
                _module(modules, module), name, _held_to(real_function(module, name), simulated)
            )
