"""`weirflow info`: what a graph takes, gives and needs."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "info",
        help="list a graph's likely inputs and outputs, and its ops",
        description="List a graph's likely inputs and outputs, its ops, and those that we lack.",
    )
    parser.add_argument("graph", metavar="GRAPH", help="a GraphDef, binary or text")
    parser.set_defaults(handler=info)


def info(arguments: argparse.Namespace) -> None:
    import weirflow as wf
    from weirflow.formats import summary
    from weirflow.formats.graph_files import read_graph_def

    graph_def = read_graph_def(arguments.graph)
    missing = summary.missing_ops(graph_def)
    graph = None
    if not missing:  # Only an imported graph knows its outputs' dtypes and shapes.
        with wf.Graph().as_default() as graph:
            wf.import_graph_def(graph_def, name="")
    counts = summary.op_counts(graph_def)
    functions = len(graph_def.library.function)
    print(f"{arguments.graph}: {counts.total()} nodes, {functions} functions")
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
