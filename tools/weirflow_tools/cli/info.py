"""`weirflow info`: what a graph takes, gives and needs."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from weirflow_tools.cli import models


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "info",
        help="list a graph's likely inputs and outputs, and its ops",
        description="List a graph's likely inputs and outputs, its ops, and those that we lack.",
    )
    parser.add_argument("graph", metavar="GRAPH", help=f"{models.HELP}; or a checkpoint")
    parser.set_defaults(handler=info)


def info(arguments: argparse.Namespace) -> None:
    path = arguments.graph
    if models.format_of(path) == "checkpoint":
        _describe_checkpoint(path)
    elif (found := models.read_models(path)) is None:
        _describe_graph(path)
    else:
        print(f"{path}: {len(found)} signature{'s' * (len(found) != 1)}")
        for model in found.values():
            _describe_model(model)


def _describe_checkpoint(path: str) -> None:
    import weirflow as wf

    reader = wf.train.load_checkpoint(path)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    print(f"{reader.path}: a checkpoint")
    _print_table("Tensors", [(x, f"{dtypes[x].name} {shapes[x]}") for x in sorted(shapes)])


def _describe_model(model: models.Model) -> None:
    from collections import Counter

    from weirflow.errors import OpError
    from weirflow.formats.models.freezing import trace
    from weirflow.ir.shapes import as_dims, format_dims

    for title, specs in (("Inputs", model.inputs), ("Outputs", model.outputs)):
        rows = [(k, f"{x.dtype.name} {format_dims(as_dims(x.shape))}") for k, x in specs.items()]
        _print_table(f"{title} of the {model.title}", rows)
    try:
        graph, _ = trace(model.call, model.inputs)
    except (OpError, ValueError):
        print("\nIts ops depend on the shapes or values of its inputs.")
    else:
        counts = Counter(node.type for node in graph.walk() if node.type != "Placeholder")
        _print_table("Ops", [(op, str(count)) for op, count in counts.most_common()])


def _describe_graph(path: str) -> None:
    import weirflow as wf
    from weirflow.formats import summary
    from weirflow.formats.graph_files import read_graph_def

    graph_def = read_graph_def(path)
    missing = summary.missing_ops(graph_def)
    graph = None
    if not missing:  # Only an imported graph knows its outputs' dtypes and shapes.
        with wf.Graph().as_default() as graph:
            wf.import_graph_def(graph_def, name="")
    counts = summary.op_counts(graph_def)
    functions = len(graph_def.library.function)
    print(f"{path}: {counts.total()} nodes, {functions} functions")
    _print_table("Inputs", [_row(node, graph) for node in summary.likely_inputs(graph_def)])
    _print_table("Outputs", [_row(node, graph) for node in summary.likely_outputs(graph_def)])
    _print_table("Ops", [(op, str(count)) for op, count in counts.most_common()])
    _print_table("Missing ops", [(op, f"used by {node!r}") for op, node in missing.items()])
    if missing:
        print("An op package can add them.")


def _row(node: Any, graph: Any) -> tuple[str, ...]:
    from weirflow.formats.summary import declared_kind
    from weirflow.ir.shapes import format_dims

    if graph is None:
        kind = declared_kind(node)
    else:
        outputs = graph.get_operation_by_name(node.name).outputs
        kind = outputs[0] if outputs else None
    described = f"{kind.dtype.name} {format_dims(kind.dims)}" if kind is not None else ""
    return f"{node.name}:0", node.op, described


def _print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}:" if rows else f"\n{title}: none")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        print("  " + "  ".join(cells).rstrip())
