"""MetaGraphs: a session's graph with its collections, as TensorFlow 1 saved it."""

from __future__ import annotations

import collections
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from weirflow.formats.files import open_regular, replacing
from weirflow.formats.graph_def_reader import import_graph_def
from weirflow.formats.messages import GraphDef, is_message
from weirflow.formats.model_messages import MetaGraphDef, VariableDef, parse
from weirflow.formats.node_order import node_name
from weirflow.formats.summary import missing_ops
from weirflow.formats.tensor_files import reading
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import executing_eagerly, get_default_graph
from weirflow.frontend.variable_creation import GLOBAL_VARIABLES, TRAINABLE_VARIABLES
from weirflow.frontend.variables import Variable
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.training.saver import Saver

_SAVER_OPS = {"SaveV2", "RestoreV2", "MergeV2Checkpoints", "ShardedFilename"}


def write_meta_graph(graph: Graph, path: str) -> None:
    """Write the graph, with those of its collections that hold only variables or only nodes."""
    meta_graph = MetaGraphDef(graph_def=graph.as_graph_def())
    for key in graph.get_all_collection_keys():
        items = graph.get_collection(key) if isinstance(key, str) else []
        if items and all(isinstance(x, Variable) and x.initializer is not None for x in items):
            meta_graph.collection_def[key].bytes_list.value.extend(
                VariableDef(
                    variable_name=x.name, initializer_name=x.initializer.name
                ).SerializeToString()
                for x in items
            )
        elif items and all(isinstance(x, Operation | SymbolicTensor) for x in items):
            meta_graph.collection_def[key].node_list.value.extend(x.name for x in items)
    with replacing(path) as file:
        file.write(meta_graph.SerializeToString())


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
) -> Saver | None:
    """Add a `.meta` file's nodes and collections to the default graph.

    Returns a Saver for its variables, if it has any. Nodes that need an op which weirflow lacks,
    such as TensorFlow's training and summary ops, are left out with a warning.
    """
    if executing_eagerly():
        raise RuntimeError(
            "import_meta_graph needs a graph. Use it in a Graph's or Session's block."
        )
    is_given = is_message(meta_graph_or_file, "MetaGraphDef")
    path = "the message" if is_given else os.fsdecode(meta_graph_or_file)
    with reading(path, "a MetaGraph"):
        if is_given:
            meta_graph = parse(MetaGraphDef, meta_graph_or_file.SerializeToString())
        else:
            with open_regular(path) as file:
                meta_graph = parse(MetaGraphDef, file.read())
        if not meta_graph.graph_def.node:
            raise ValueError("it holds no nodes")
        graph, graph_def = get_default_graph(), _supported(meta_graph.graph_def)
        for node in graph_def.node:
            if clear_devices:
                node.ClearField("device")
            if import_scope and "shared_name" in node.attr:  # Each import has its own variables.
                node.attr["shared_name"].s = f"{graph._scope}{import_scope}/{node.name}".encode()
        names, op_list = [x.name for x in graph_def.node], meta_graph.meta_info_def.stripped_op_list
        added = import_graph_def(graph_def, input_map, names, import_scope or "", None, op_list)
        variables = _add_collections(meta_graph, dict(zip(names, added or (), strict=True)))
    return Saver(variables) if variables else None


def _supported(graph_def: Any) -> Any:
    """The graph without the nodes that need a missing op."""
    missing, users = missing_ops(graph_def), collections.defaultdict(list)
    if unexpected := sorted(missing.keys() - _SAVER_OPS):
        warnings.warn(
            f"The nodes that need {', '.join(unexpected)} are left out: weirflow lacks those ops.",
            RuntimeWarning,
            stacklevel=3,
        )
    for node in graph_def.node:
        for reference in node.input:
            users[node_name(reference)].append(node.name)
    dropped, pending = set(), [node.name for node in graph_def.node if node.op in missing]
    while pending:
        if (name := pending.pop()) not in dropped:
            dropped.add(name)
            pending += users[name]
    kept = [node for node in graph_def.node if node.name not in dropped]
    return GraphDef(node=kept, versions=graph_def.versions, library=graph_def.library)


def _add_collections(meta_graph: Any, nodes: Mapping[str, Operation]) -> dict[str, Variable]:
    """Returns the global variables, by the names that they were saved under."""
    graph, saved = get_default_graph(), meta_graph.collection_def

    def variable_defs(key: str) -> dict[str, Any]:
        found = [parse(VariableDef, data) for data in saved[key].bytes_list.value]
        return {node_name(each.variable_name): each for each in found}

    trainable, variables = variable_defs(TRAINABLE_VARIABLES), {}
    for key in [key for key in saved if key.endswith("variables") or key == "global_step"]:
        for name, each in variable_defs(key).items():
            if name not in variables:
                (tensor,) = nodes[name].outputs  # Of an older variable, it is a read of the handle.
                handle = tensor if tensor.dtype is dtypes.resource else tensor.op.inputs[0]
                initializer = nodes.get(node_name(each.initializer_name))
                variables[name] = Variable._of_nodes(
                    tensor.name, handle, initializer, name in trainable
                )
            graph.add_to_collection(key, variables[name])
    for key, collection in saved.items():
        for name in collection.node_list.value:
            if (node := nodes.get(node_name(name))) is not None:
                item = node.outputs[int(name.rpartition(":")[2])] if ":" in name else node
                graph.add_to_collection(key, variables.get(node_name(name), item))
    return {name: variables[name] for name in variable_defs(GLOBAL_VARIABLES)}


def load_into_session(
    sess: Any,
    tags: Iterable[str],
    export_dir: str | os.PathLike[str],
    import_scope: str | None = None,
    clear_devices: bool = True,
) -> Any:
    """Load a SavedModel of TensorFlow 1 into a session. Returns its MetaGraphDef, whose
    `signature_def` names the tensors to feed and fetch."""
    from weirflow.formats.models.tensorflow import open_tensorflow

    folder = os.fsdecode(export_dir)
    with reading(folder, "a SavedModel"):
        meta_graph, _ = open_tensorflow(folder, os.path.join(folder, "saved_model.pb"), tags)
        if meta_graph.object_graph_def.nodes or meta_graph.asset_file_def:
            raise ValueError("it has objects or assets, so it needs wf.saved_model.load")
    with sess.graph.as_default():
        saver = import_meta_graph(meta_graph, clear_devices, import_scope)
    if saver is not None:
        saver.restore(sess, os.path.join(folder, "variables", "variables"))
    return meta_graph
