"""Tells the formats apart by content, and gives every model that is not a GraphDef one shape."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from weirflow_tools.cli import CommandError

HELP = "a GraphDef (binary or text), a saved model's folder, or an ONNX file"


class Model(NamedTuple):
    """A function from a dict of arrays to a dict of tensors. Specs are TensorSpecs."""

    title: str
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    call: Callable[[dict[str, Any]], Mapping[str, Any]]


def add_signature_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--signature",
        metavar="KEY",
        help="which of a saved model's signatures (default: the only one, or serving_default)",
    )


def format_of(path: str) -> str:
    """One of "saved_model", "tensorflow_model", "checkpoint", "onnx" and "graph_def"."""
    from weirflow.formats.models import MODEL_FILE, TENSORFLOW_FILES
    from weirflow.formats.onnx.files import is_onnx_file
    from weirflow.formats.tensor_files import kind_of_file
    from weirflow.training.state_file import checkpoint_exists, latest_checkpoint

    if os.path.isdir(path):
        if os.path.exists(os.path.join(path, MODEL_FILE)):
            return "saved_model"
        has_model = any(os.path.exists(os.path.join(path, name)) for name in TENSORFLOW_FILES)
        return "checkpoint" if not has_model and latest_checkpoint(path) else "tensorflow_model"
    if checkpoint_exists(path.removesuffix(".index")):
        return "checkpoint"
    if not os.path.isfile(path):  # It is missing, or a pipe, which can be read only once.
        return "graph_def"
    with open(path, "rb") as file:
        start = file.read(100)
    if start.startswith(b"\x08\x01\x12"):  # Schema version 1, and then a MetaGraphDef.
        return "tensorflow_model"
    return kind_of_file(start) or ("onnx" if is_onnx_file(path) else "graph_def")


def read_models(path: str) -> dict[str, Model] | None:
    """What can be called in a file or folder, by signature. None for a GraphDef."""
    found = format_of(path)
    if found == "graph_def":
        return None
    if found not in ("onnx", "saved_model", "tensorflow_model"):
        raise CommandError(
            f"{path} is a {found}, with no graph. `weirflow info` lists its tensors."
        )
    try:
        return _onnx(path) if found == "onnx" else _saved_model(path, found == "saved_model")
    except (ImportError, ValueError) as error:
        raise CommandError(str(error)) from None


def read_model(path: str, signature: str | None) -> Model | None:
    """The chosen signature. None for a GraphDef."""
    if (models := read_models(path)) is None:
        if signature is not None:
            raise CommandError(f"{path} is a GraphDef, which has no signatures.")
        return None
    if not models:
        raise CommandError(f"{path} has no signatures. Save it with `signatures=`.")
    key = signature or (next(iter(models)) if len(models) == 1 else "serving_default")
    if key not in models:
        raise CommandError(f"{path} has no {key!r}. Choose with --signature: {', '.join(models)}.")
    return models[key]


def as_graph_def(path: str, signature: str | None, fetches: list[str]) -> tuple[Any, list[str]]:
    """Any format as a GraphDef, with constants for variables, and the fetches as it names them."""
    from weirflow.formats.graph_files import read_graph_def

    if (model := read_model(path, signature)) is None:
        return read_graph_def(path), fetches
    from weirflow.formats.models.freezing import freeze

    try:
        graph_def, nodes = freeze(model.call, model.inputs)
    except (TypeError, ValueError) as error:
        raise CommandError(str(error)) from None
    return graph_def, [nodes[find_name(name, list(nodes), "output")] for name in fetches or nodes]


def find_name(name: str, known: Sequence[str], what: str) -> str:
    """The input or output of that name, with or without `:0`."""
    for spelling in (name, name.removesuffix(":0"), f"{name}:0"):
        if spelling in known:
            return spelling
    raise CommandError(f"The model has no {what} {name!r}. It has: {', '.join(known) or 'none'}.")


def _saved_model(path: str, is_ours: bool) -> dict[str, Model]:
    from weirflow.formats.models.load import load, load_file

    root = load(path) if os.path.isdir(path) else load_file(path, is_ours)

    def model(key: str, signature: Any) -> Model:
        inputs, outputs = signature.structured_input_signature[1], signature.structured_outputs
        return Model(f"signature {key!r}", inputs, outputs, lambda feeds: signature(**feeds))

    return {key: model(key, signature) for key, signature in root.signatures.items()}


def _onnx(path: str) -> dict[str, Model]:
    import weirflow as wf

    model = wf.onnx.load(path)
    if lists := [port.name for port in [*model.inputs, *model.outputs] if port.is_sequence]:
        raise CommandError(f"{lists[0]!r} is a sequence. Call this model from Python.")
    inputs, outputs = (
        {port.name: wf.TensorSpec(port.dims, port.dtype or wf.float32) for port in ports}
        for ports in (model.inputs, model.outputs)
    )

    def call(feeds: dict[str, Any]) -> dict[str, Any]:
        results = model(feeds)
        return dict(zip(outputs, [results] if len(model.outputs) == 1 else results, strict=True))

    return {"serving_default": Model("ONNX model", inputs, outputs, call)}
