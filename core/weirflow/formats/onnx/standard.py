"""The two parts of the `onnx` package that reading needs: its messages and its operators' schemas.

`import onnx` also loads ml_dtypes, which can take longer than to load and run a small model. So
where the program has not imported the package, these two modules are loaded without it. What only
some models need still comes from `import onnx`, where it is used.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _Loaded:
    """Hands a module to a later `import onnx`, as an extension can be initialised only once."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == self._module.__name__ else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        """It has been run already."""


def _part(name: str) -> Any:
    if "onnx" in sys.modules:
        return importlib.import_module(name)
    package = importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return importlib.import_module(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.meta_path.insert(0, _Loaded(module))
    return module


try:
    messages = _part("onnx.onnx_ml_pb2")
    schemas = _part("onnx.onnx_cpp2py_export").defs
except ImportError as error:
    raise ImportError("Reading ONNX needs `pip install weirflow[onnx]`.") from error
