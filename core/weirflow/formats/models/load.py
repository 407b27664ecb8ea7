"""`saved_model.load`."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from weirflow.formats.errors import UnknownOpError
from weirflow.formats.files import inside
from weirflow.formats.models import MODEL, MODEL_FILE, TENSORFLOW_FILES
from weirflow.formats.models.graphs import Copy, GraphReader
from weirflow.formats.models.loaded import (
    Asset,
    LoadedFunction,
    ObjectBuilder,
    Signature,
    Trace,
    packed,
    specs_in,
    with_signatures,
)
from weirflow.formats.models.structures import read_parameters, read_structure
from weirflow.formats.tensor_files import read_tensor_file, reading
from weirflow.frontend.scopes import working_in
from weirflow.frontend.variables import Variable
from weirflow.ir.errors import NotFoundError
from weirflow.ir.tensor import Tensor
from weirflow.registry import catalog
from weirflow.registry.catalog import ops
from weirflow.runtime.values import from_numpy
from weirflow.runtime.variables import new_handle


class MissingModelError(NotFoundError, OSError):
    """A folder holds no saved model."""


class _Reader(ObjectBuilder):
    def __init__(self, folder: str, arrays: dict[str, np.ndarray]) -> None:
        super().__init__()
        self._folder, self._arrays = folder, arrays
        self._model = json.loads(arrays[MODEL].tobytes())
        _check_ops(self._model["ops"], folder)
        reader = GraphReader(self.captured)
        self._graphs = [reader.function(trace["graph"]) for trace in self._model["traces"]]

    def root(self) -> Any:
        signatures = {
            key: self._signature(key, **x) for key, x in self._model["signatures"].items()
        }
        root = with_signatures(self.get(0, "function"), signatures)
        self._arrays = {}
        return root

    def make(self, number: int, name: str) -> Any:
        saved = self._model["objects"][number]
        if saved["type"] == "tensor":
            return from_numpy(self._arrays[saved["value"]])
        if saved["type"] == "asset":
            return Asset(inside(self._folder, saved["file"]))
        if saved["type"] == "variable":
            spec = read_structure(saved["spec"])
            if "value" not in saved:
                return new_handle("stand-in", spec.held)
            value, (dtype, dims) = from_numpy(self._arrays[saved["value"]]), spec.held[:2]
            return Variable(
                value, spec.trainable, False, name=saved["name"], dtype=dtype, shape=dims
            )
        if saved["type"] == "function":
            traces = [self._trace(number) for number in saved["traces"]]
            parameters = read_parameters(saved["parameters"])
            if any(list(trace.arguments) != list(parameters.parameters) for trace in traces):
                raise ValueError(f"a trace of `{name}` does not have its function's parameters")
            return LoadedFunction(name, parameters, traces, saved["concrete"])
        return self.container(number, saved["type"], saved["children"])

    def _call(self, number: int, inputs: list[Tensor]) -> list[Tensor]:
        return [ops.Identity(y) for y in Copy().call(self._graphs[number], inputs)]

    def _trace(self, number: int) -> Trace:
        saved, call = self._model["traces"][number], functools.partial(self._call, number)
        arguments = {name: read_structure(value) for name, value in saved["arguments"].items()}
        results, specs = read_structure(saved["results"]), specs_in(list(arguments.values()))
        packed(results, self._graphs[number].outputs)
        if len(specs) != len(self._graphs[number].inputs):
            raise ValueError("a function's inputs are not those that it declares")
        return Trace(arguments, specs, lambda inputs: packed(results, call(inputs)))

    def _signature(self, key: str, trace: int, inputs: list[str], outputs: list[str]) -> Signature:
        specs: dict[str, Any] = dict(zip(inputs, self._trace(trace).inputs, strict=True))
        return Signature(
            key, specs, lambda xs: dict(zip(outputs, self._call(trace, xs), strict=True))
        )


def _check_ops(packages: dict[str, str], folder: str) -> None:
    missing = [f"{op} (from {package})" for op, package in packages.items() if not catalog.find(op)]
    if missing:
        raise UnknownOpError(
            f"The model in {folder} uses ops that are not installed: {', '.join(missing)}. "
            "Install or upgrade those packages."
        )


def contains_saved_model(export_dir: str | os.PathLike[str]) -> bool:
    """Whether the folder has the main file of a saved model, ours or TensorFlow's."""
    return any(os.path.exists(os.path.join(export_dir, x)) for x in (MODEL_FILE, *TENSORFLOW_FILES))


def load(
    export_dir: str | os.PathLike[str], tags: str | Iterable[str] | None = None, options: Any = None
) -> Any:
    """The model that weirflow or TensorFlow saved in this folder. No code in it is run.

    Its variables, functions and submodules are attributes under their old names, and `signatures`
    has its signatures. `tags` chooses a graph, where TensorFlow 1 saved several.
    """
    if options is not None:
        raise NotImplementedError("saved_model.load takes no options.")
    folder = os.fsdecode(export_dir)
    names = [x for x in (MODEL_FILE, *TENSORFLOW_FILES) if os.path.lexists(os.path.join(folder, x))]
    if not names:
        raise MissingModelError(
            f"{folder} is not a folder with a {MODEL_FILE} or a saved_model.pb."
        )
    if len(names) > 1 and MODEL_FILE in names:
        raise ValueError(f"{folder} holds two models, {names[0]} and {names[1]}. Delete one.")
    return load_file(inside(folder, names[0]), names[0] == MODEL_FILE, tags)


def load_file(path: str, is_ours: bool, tags: str | Iterable[str] | None = None) -> Any:
    """The model whose main file this is."""
    folder = os.path.dirname(path) or "."
    with working_in(None), reading(path, "a saved model"):
        if is_ours:
            return _Reader(folder, read_tensor_file(path, "saved_model").arrays).root()
        from weirflow.formats.models.tensorflow import load_tensorflow

        return load_tensorflow(folder, path, tags)
