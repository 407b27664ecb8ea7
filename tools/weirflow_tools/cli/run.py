"""`weirflow run`: run a graph on arrays from files."""

from __future__ import annotations

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from weirflow_tools.cli import CommandError, models

if TYPE_CHECKING:
    import numpy as np

    from weirflow.ir.dtypes import DType
    from weirflow.ir.graph import SymbolicTensor


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run a graph on arrays from files",
        description="Run a graph. A NAME is a tensor (`dense/Relu:0`) or its node (`dense/Relu`); "
        "of a saved model or an ONNX model, an input or an output.",
    )
    add_graph_arguments(parser)
    parser.add_argument(
        "--out", metavar="OUT.npz", help="save the results here, by NAME (default: print them)"
    )
    parser.add_argument(
        "--profile", action="store_true", help="print the time by op and by node, and peak memory"
    )
    parser.add_argument(
        "--trace", metavar="TRACE.json", help="profile the run, and save a timeline for Perfetto"
    )
    parser.set_defaults(handler=run)


def add_graph_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH", help=models.HELP)
    models.add_signature_option(parser)
    parser.add_argument(
        "--feed",
        action="append",
        default=[],
        metavar="FEEDS.npz|NAME=FILE.npy",
        help="arrays by tensor name, or one array; repeat it for more, and later ones win",
    )
    parser.add_argument(
        "--fetch",
        action="append",
        default=[],
        metavar="NAME",
        help="a tensor to compute; repeat it for more (default: the graph's likely outputs)",
    )


def run(arguments: argparse.Namespace) -> None:
    import weirflow as wf
    from weirflow_tools.cli import arrays

    profile = wf.profile() if arguments.profile or arguments.trace else None
    if (model := models.read_model(arguments.graph, arguments.signature)) is None:
        results = compute(*load(arguments), arguments.feed, profile)
    else:
        results = _call(model, arguments, profile)
    if arguments.out:
        arrays.write(arguments.out, results)
    else:
        for name, result in results.items():
            dtype = wf.as_dtype(getattr(result, "dtype", "string"))
            print(f"{name}: {dtype.name} {list(getattr(result, 'shape', ()))}")
            print(result)
    if profile:
        print(profile.table(by=("op", "node")))
    if profile and arguments.trace:
        profile.save_trace(arguments.trace)
        print(f"\nWrote {arguments.trace}, which leaves out {profile.dropped_calls:,} calls.")


def _call(model: models.Model, arguments: argparse.Namespace, profile: Any) -> dict[str, Any]:
    """A model is called as it is, since not every one can be frozen into a graph."""
    inputs, outputs = list(model.inputs), list(model.outputs)
    fetches = {x: models.find_name(x, outputs, "output") for x in arguments.fetch or outputs}
    given = {models.find_name(k, inputs, "input"): x for k, x in _read(arguments.feed).items()}
    if missing := [name for name in inputs if name not in given]:
        raise CommandError(f"A value must be fed for {', '.join(missing)}. Use --feed.")
    feeds = {name: _checked(x, name, model.inputs[name].dtype) for name, x in given.items()}
    try:
        with profile or contextlib.nullcontext():
            results = model.call(feeds)
    except (TypeError, ValueError) as error:
        raise CommandError(str(error)) from None
    return {name: results[output].numpy() for name, output in fetches.items()}


def _read(files: list[str]) -> dict[str, np.ndarray]:
    from weirflow_tools.cli import arrays

    return {name: value for file in files for name, value in arrays.read(file).items()}


def load(arguments: argparse.Namespace, keep_devices: bool = False) -> tuple[Any, dict[str, Any]]:
    """The graph, and the tensors to fetch by name."""
    import weirflow as wf
    from weirflow.formats.summary import likely_outputs

    graph_def, names = models.as_graph_def(arguments.graph, arguments.signature, arguments.fetch)
    names = names or [node.name for node in likely_outputs(graph_def)]
    for node in () if keep_devices else graph_def.node:
        node.ClearField("device")  # It is one of the machine that wrote the graph.
    with wf.Graph().as_default() as graph:
        wf.import_graph_def(graph_def, name="")
    return graph, {name: _find_tensor(graph, name) for name in names}


def compute(graph: Any, fetches: dict[str, Any], files: list[str], profile: Any) -> dict[str, Any]:
    """Run the graph on the feeds in these files, inside the profile if there is one."""
    import weirflow as wf

    if not fetches:
        raise CommandError("The graph has no obvious output. Name one with --fetch.")
    feeds = {}
    for name, value in _read(files).items():
        tensor = _find_tensor(graph, name)
        feeds[tensor] = _checked(value, tensor.name, tensor.dtype)
    try:
        with wf.compat.v1.Session(graph=graph) as session, profile or contextlib.nullcontext():
            return session.run(fetches, feeds)
    except (TypeError, ValueError) as error:
        raise CommandError(str(error)) from None


def _find_tensor(graph: Any, name: str) -> SymbolicTensor:
    import difflib

    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (KeyError, ValueError):
        known = [tensor.name for node in graph.nodes for tensor in node.outputs]
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "`weirflow info` lists the likely ones."
        raise CommandError(f"The graph has no tensor {name!r}. {hint}") from None


def _checked(value: np.ndarray, name: str, dtype: DType) -> np.ndarray:
    """The array in the tensor's dtype. Floats may be rounded; no other value may change."""
    import numpy as np

    mismatch = f"{name!r} takes {dtype.name}, but its file holds {value.dtype.name}"
    if not dtype.is_numpy_compatible or (dtype.name == "string") != (value.dtype.kind in "SU"):
        raise CommandError(f"{mismatch}.")
    if dtype.name == "string":
        return value
    if value.dtype.kind not in ("biufc" if dtype.is_complex else "biuf"):
        raise CommandError(f"{mismatch}.")
    with np.errstate(all="ignore"):
        converted = value.astype(dtype.as_numpy_dtype, copy=False)
    if (dtype.is_integer or dtype.is_bool) and not np.array_equal(converted, value):
        raise CommandError(f"{mismatch} values that {dtype.name} cannot hold.")
    return converted
