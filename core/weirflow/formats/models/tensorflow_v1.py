"""SavedModels of TensorFlow 1: one graph, with signatures that name its tensors."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from weirflow.formats.files import inside
from weirflow.formats.graph_def_reader import import_graph_def
from weirflow.formats.messages import GraphDef
from weirflow.formats.model_messages import VariableDef, parse
from weirflow.formats.models.loaded import Asset, LoadedObject, Signature, with_signatures
from weirflow.formats.node_order import node_name
from weirflow.formats.old_ops import VARIABLES
from weirflow.formats.tensor_bundles import TensorBundle
from weirflow.formats.tensor_protos import read_dims, read_dtype
from weirflow.frontend.variables import Variable
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.runtime.values import from_numpy


def pruned(graph_def: Any, wanted: Iterable[str], replaced: Mapping[str, int]) -> Any:
    """What the wanted tensors need. The replaced nodes become placeholders of those dtypes."""
    nodes = {node.name: node for node in graph_def.node}
    needed, pending = set(), [node_name(name) for name in wanted]
    while pending:
        if (name := pending.pop()) not in needed and name not in replaced:
            needed.add(name)
            pending += [node_name(reference) for reference in nodes[name].input]
    part = GraphDef(versions=graph_def.versions, library=graph_def.library)
    for name, dtype in replaced.items():
        part.node.add(name=name, op="Placeholder").attr["dtype"].type = dtype
    part.node.extend(node for node in graph_def.node if node.name in needed)
    return part


def variable_defs(meta_graph: Any, collection: str) -> list[Any]:
    """The VariableDef messages of a collection."""
    return [parse(VariableDef, x) for x in meta_graph.collection_def[collection].bytes_list.value]


def load_session_model(folder: str, meta_graph: Any, bundle: TensorBundle | None) -> Any:
    """An object with `signatures` and `variables`."""
    trainable = {x.variable_name for x in variable_defs(meta_graph, "trainable_variables")}
    root = LoadedObject()
    given: dict[str, Variable | Tensor] = {}  # By the name of the node that each replaces.
    vars(root)["variables"] = variables = []
    for node in meta_graph.graph_def.node:
        if node.op in VARIABLES and bundle is not None and node.name in bundle:
            value = from_numpy(bundle[node.name])
            variables.append(Variable(value, f"{node.name}:0" in trainable, name=node.name))
            given[node.name] = variables[-1]
    for asset in meta_graph.asset_file_def:
        path = inside(folder, os.path.join("assets", asset.filename))
        given[node_name(asset.tensor_info.name)] = Asset(path).asset_path
    signatures = {
        key: _signature(key, signature, meta_graph, given)
        for key, signature in sorted(meta_graph.signature_def.items())
        if not key.startswith("__saved_model_")
    }
    return with_signatures(root, signatures)


def _signature(key: str, saved: Any, meta_graph: Any, given: Mapping[str, Any]) -> Signature:
    inputs, outputs = dict(sorted(saved.inputs.items())), dict(sorted(saved.outputs.items()))
    if not all(info.name for info in [*inputs.values(), *outputs.values()]):
        raise UnimplementedError(f"The signature {key!r} has sparse or ragged tensors.")
    fetches = [x.name if ":" in x.name else f"{x.name}:0" for x in outputs.values()]
    handles = {node.name for node in meta_graph.graph_def.node if node.op == "VarHandleOp"}

    def stand_in(name: str) -> Any:
        return given[name].handle if name in handles else given[name]

    replaced = {name: stand_in(name).dtype.as_datatype_enum for name in given}
    replaced |= {
        node_name(x.name): x.dtype
        for x in inputs.values()
        if x.name.removesuffix(":0") == node_name(x.name)
    }
    part = pruned(meta_graph.graph_def, fetches, replaced)
    if unsaved := [node.name for node in part.node if node.op in VARIABLES]:
        raise ValueError(f"its folder `variables` has no value for {', '.join(unsaved)}")
    used = {node_name(reference) for node in part.node for reference in node.input}
    used.update(map(node_name, fetches))
    load = functools.partial(
        import_graph_def, producer_op_list=meta_graph.meta_info_def.stripped_op_list
    )

    def call(tensors: list[Tensor]) -> dict[str, Tensor]:
        feeds = {f"{name}:0": stand_in(name) for name in given if name in used}
        feeds |= {info.name: x for info, x in zip(inputs.values(), tensors, strict=True)}
        return dict(zip(outputs, load(part, feeds, fetches) or (), strict=True))

    specs = {
        k: TensorSpec(read_dims(x.tensor_shape), read_dtype(x.dtype)) for k, x in inputs.items()
    }
    return Signature(key, specs, call)
