"""`saved_model.save`."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from weirflow.formats.files import make_folder, remove_stale_scratch, replacing
from weirflow.formats.models import MODEL, MODEL_FILE, TENSORFLOW_FILES
from weirflow.formats.models.graphs import GraphWriter
from weirflow.formats.models.loaded import Asset, LoadedFunction, Signature, VariableSpec
from weirflow.formats.models.structures import UnsavableError, write_parameters, write_structure
from weirflow.formats.tensor_files import TensorFile, write_tensor_file
from weirflow.frontend import nest
from weirflow.frontend.function.arguments import Identity, VariableType
from weirflow.frontend.function.concrete import ConcreteFunction
from weirflow.frontend.function.polymorphic import BoundFunction, Function
from weirflow.frontend.module import Module
from weirflow.frontend.scopes import working_in
from weirflow.frontend.variables import Variable, variable_of
from weirflow.ir import dtypes
from weirflow.ir.specs import Kind, TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.registry import catalog
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import EagerTensor
from weirflow.training.objects import Found, children_of, find_objects
from weirflow.training.values import read

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
SERVING = "serve"
_SAVED = (Variable, EagerTensor, Asset, Function, ConcreteFunction)


def _unbound(value: Any) -> Any:
    if isinstance(value, Signature):
        return value._concrete
    return value._function if isinstance(value, BoundFunction) else value


def _children(value: Any) -> dict[str, Any]:
    """What a checkpoint sees, and a module's traced methods."""
    children = children_of(value)
    if isinstance(value, Module):
        members = {k: x for cls in reversed(type(value).__mro__) for k, x in vars(cls).items()}
        methods = [name for name, member in members.items() if isinstance(member, Function)]
        children = {name: getattr(value, name) for name in methods} | children
        if all(isinstance(x, Signature) for x in nest.flatten(children.get("signatures"))):
            children.pop("signatures", None)
    return {name: _unbound(child) for name, child in children.items()}


def _saved_objects(root: Any) -> list[Found]:
    return find_objects(root, lambda value: isinstance(value, _SAVED), _children)


def _traces(function: Function | ConcreteFunction) -> list[ConcreteFunction]:
    if isinstance(function, ConcreteFunction):
        return [function]
    if isinstance(function, LoadedFunction):
        return function.concrete_functions
    if function.input_signature is not None:
        return [function.get_concrete_function()]
    return [trace for key, trace in function._traces.items() if not key.is_obsolete]


def _spec(tensor: Any) -> Any:
    return TensorSpec.from_tensor(tensor) if isinstance(tensor, Tensor) else tensor


def _arguments(concrete: ConcreteFunction) -> dict[str, Any]:
    """The trace's arguments by parameter, with a spec for each tensor and variable."""
    kinds = list(enumerate(concrete._type.leaves))[::-1]

    def spec(leaf: Any) -> Any:
        number, kind = kinds.pop()
        if isinstance(kind, VariableType) and kind.first == number and kind.handle.element:
            return VariableSpec(kind.handle.element, kind.trainable)
        has_right_spec = isinstance(kind, Kind) == isinstance(leaf, TensorSpec)
        if isinstance(kind, VariableType | Identity) or not has_right_spec:
            raise UnsavableError(
                f"its argument `{concrete._paths[number]}` is not a tensor, a variable of its own, "
                "a plain Python value or a nest of those"
            )
        return leaf

    return {name: nest.map_structure(spec, value) for name, value in concrete._specs.items()}


class _Writer:
    """Gathers the description of a model, its arrays and its assets."""

    def __init__(self, found: list[Found]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.assets: dict[str, str] = {}  # From names in the model to the files' paths.
        self._found = found  # It grows by what functions capture and no attribute holds.
        self._numbers = {id(_tensor_of(x.value)): number for number, x in enumerate(found)}
        self._graphs = GraphWriter(self._number_of)
        self._traces: dict[ConcreteFunction, dict[str, Any]] = {}

    def model(self, signatures: Mapping[str, Any]) -> dict[str, Any]:
        written = {key: self._signature(key, function) for key, function in signatures.items()}
        objects = [self._object(found) for found in self._found]
        packages = {op: catalog.package_of(op) for op in sorted(self._graphs.ops)}
        traces = list(self._traces.values())
        return {"ops": packages, "objects": objects, "traces": traces, "signatures": written}

    def _number_of(self, tensor: EagerTensor) -> int:
        if tensor.dtype is dtypes.variant:
            raise UnsavableError("it uses a TensorArray that was made outside it. Stack that first")
        if id(tensor) not in self._numbers:
            variable = variable_of(tensor) if tensor.dtype is dtypes.resource else None
            number = self._numbers[id(tensor)] = len(self._found)
            self._found.append(
                Found(tensor if variable is None else variable, f".captured/{number}", {})
            )
        return self._numbers[id(tensor)]

    def _object(self, found: Found) -> dict[str, Any]:
        value, path, children = found
        if isinstance(value, Function | ConcreteFunction):
            return {
                "type": "function",
                "parameters": write_parameters(value._signature),
                "traces": [
                    self._trace(concrete, path or value.name) for concrete in _traces(value)
                ],
                "concrete": isinstance(value, ConcreteFunction),
            }
        if isinstance(value, Asset):
            return {"type": "asset", "file": self._asset(os.fsdecode(value.asset_path.numpy()))}
        if isinstance(value, Variable) or (
            isinstance(value, EagerTensor) and value.dtype is dtypes.resource
        ):
            return self._variable(value, path)
        if isinstance(value, EagerTensor):
            self.arrays[path] = np.asarray(value)
            return {"type": "tensor", "value": path}
        container = nest.container_of(value)
        form = "dict" if container is nest.MAPPINGS else "object"
        if container is nest.SEQUENCES:
            form = "list" if isinstance(value, list) else "tuple"
        return {"type": form, "children": children}

    def _variable(self, value: Any, path: str) -> dict[str, Any]:
        """A handle alone is that of a variable which is gone, or a stand-in that is never read."""
        is_whole, handle = isinstance(value, Variable), _tensor_of(value)
        if not isinstance(handle, EagerTensor):
            raise UnsavableError(f"Cannot save `{path}`, which is in a graph. Use a train.Saver.")
        held = value._held if is_whole else handle._kind.element or Kind(dtypes.float32, ())
        written = {
            "type": "variable",
            "spec": write_structure(VariableSpec(held, is_whole and value.trainable)),
        }
        if ops.VarIsInitializedOp(handle):
            self.arrays[path] = read(handle, held.dtype)
            return written | {
                "value": path,
                "name": value.name.removesuffix(":0") if is_whole else None,
            }
        if is_whole:
            raise UnsavableError(
                f"Cannot save the variable {value.name!r}, which has no value yet. Call the "
                "function that makes it first."
            )
        return written

    def _asset(self, path: str) -> str:
        """Its folder is named after its contents, so that a failed save spoils no earlier one."""
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        name = f"assets/{digest}/{os.path.basename(path)}"
        self.assets[name] = path
        return name

    def _trace(self, concrete: ConcreteFunction, name: str) -> int:
        if concrete not in self._traces:
            try:
                if concrete.graph.captures:
                    raise UnsavableError("it uses a tensor of the function that it was called in")
                outputs = concrete.structured_outputs
                if not any(x.dtype is dtypes.variant for x in concrete.outputs):
                    outputs = nest.map_structure(_spec, outputs, expand_composites=True)
                self._traces[concrete] = {
                    "arguments": {k: write_structure(x) for k, x in _arguments(concrete).items()},
                    "results": write_structure(outputs),
                    "graph": self._graphs.function(concrete.graph),
                }
            except UnsavableError as error:
                raise UnsavableError(f"Cannot save the function `{name}`: {error}.") from None
        return list(self._traces).index(concrete)

    def _signature(self, key: str, function: Any) -> dict[str, Any]:
        traces = _traces(_unbound(function))
        if len(traces) != 1 or any(x.dtype is dtypes.resource for x in traces[0].inputs):
            raise UnsavableError(
                f"The signature {key!r} must have one trace, which takes only tensors. Give the "
                "function an input_signature, or pass one of its concrete functions."
            )
        (concrete,) = traces
        results = concrete.structured_outputs
        if not isinstance(results, Mapping):
            results = {
                f"output_{i}": y for i, y in enumerate(nest.flatten(results)) if y is not None
            }
            outputs = list(results)
        else:
            outputs = sorted(results)
        if not all(isinstance(name, str) and isinstance(y, Tensor) for name, y in results.items()):
            raise UnsavableError(
                f"The signature {key!r} must return tensors, or a flat dict of them."
            )
        inputs = [tensor.op.name for tensor in concrete.graph.inputs]
        if isinstance(function, Signature):
            inputs = list(function.structured_input_signature[1])
        return {"trace": self._trace(concrete, concrete.name), "inputs": inputs, "outputs": outputs}


def _tensor_of(value: Any) -> Any:
    """The tensor by which graphs use a variable or an asset; anything else as it is."""
    if isinstance(value, Variable):
        return value.handle
    return value.asset_path if isinstance(value, Asset) else value


def _default_signatures(root: Any) -> Any:
    """Those that it was loaded with, or its only function with an input_signature, if that gives
    nothing but tensors."""
    if isinstance(loaded := getattr(root, "signatures", None), Mapping):
        return loaded
    members = [root, *_children(root).values()]
    declared = [x for x in members if isinstance(x, Function) and x.input_signature is not None]
    if len(declared) != 1:
        return {}
    results = declared[0].get_concrete_function().structured_outputs
    flat = results.values() if isinstance(results, Mapping) else nest.flatten(results)
    return declared[0] if all(isinstance(y, Tensor) for y in flat) else {}


def _signatures(root: Any, given: Any) -> Mapping[str, Any]:
    given = _default_signatures(root) if given is None else given
    signatures = given if isinstance(given, Mapping) else {DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    for key, function in signatures.items():
        if not isinstance(key, str) or not isinstance(
            _unbound(function), Function | ConcreteFunction
        ):
            raise UnsavableError(f"The signature {key!r} must be a wf.function, not {function!r}.")
    return signatures


def _warn_of_untraced(found: list[Found]) -> None:
    functions = [x for x in found if isinstance(x.value, Function) and not _traces(x.value)]
    if names := ", ".join(f"`{x.path or x.value.name}`" for x in functions):
        warnings.warn(
            f"The saved model cannot run {names}, of which there is no trace. Before saving, call "
            "each function or give it an input_signature.",
            RuntimeWarning,
            stacklevel=3,
        )


def save(
    obj: Any, export_dir: str | os.PathLike[str], signatures: Any = None, options: Any = None
) -> None:
    """Save a module or a wf.function in a folder, with its variables and all traces made so far.

    `signatures` is a function with one trace, or a dict of them, for `weirflow run` and the like
    to call by name. A save that fails or is killed leaves an earlier one in that folder whole.
    """
    root, folder = _unbound(obj), os.fsdecode(export_dir)
    if options is not None:
        raise NotImplementedError("saved_model.save takes no options.")
    if not isinstance(root, Module | Function | ConcreteFunction):
        raise UnsavableError(f"Only a wf.Module or a wf.function can be saved, not {obj!r:.200}.")
    if (graph := current().graph) is not None and graph.building_function:
        raise AssertionError("saved_model.save cannot be used in a traced function.")
    if any(os.path.exists(os.path.join(folder, name)) for name in TENSORFLOW_FILES):
        raise FileExistsError(f"{folder} holds a TensorFlow SavedModel. Save in another folder.")
    with working_in(None):
        chosen = _signatures(root, signatures)
        for function in [*[x.value for x in _saved_objects(root)], *map(_unbound, chosen.values())]:
            if isinstance(function, Function):
                _traces(function)  # Tracing may make variables, so it comes before the search.
        found = _saved_objects(root)
        _warn_of_untraced(found)
        writer = _Writer(found)
        description = json.dumps(writer.model(chosen), separators=(",", ":")).encode()
    make_folder(folder)
    for name, source in writer.assets.items():
        make_folder(os.path.dirname(path := os.path.join(folder, name)))
        with open(source, "rb") as original, replacing(path) as file:
            shutil.copyfileobj(original, file)
    arrays = writer.arrays | {MODEL: np.frombuffer(description, np.uint8)}
    write_tensor_file(os.path.join(folder, MODEL_FILE), "saved_model", TensorFile(arrays, {}))
    remove_stale_scratch(folder)
