"""`weirflow optimize`: write a smaller graph that TensorFlow still loads."""

from __future__ import annotations

import argparse
import os
from typing import Any

from weirflow_tools.cli import CommandError, models


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "optimize",
        help="simplify a graph, with standard ops only",
        description="Simplify a graph. Its placeholders and the fetched nodes keep their names.",
    )
    parser.add_argument("source", metavar="IN", help=models.HELP)
    models.add_signature_option(parser)
    parser.add_argument("target", metavar="OUT.pb", help="written as text if it ends in .pbtxt")
    parser.add_argument(
        "--fetch",
        action="append",
        default=[],
        metavar="NAME",
        help="a node or tensor to keep; repeat it for more (default: the graph's likely outputs)",
    )
    parser.set_defaults(handler=optimize)


def optimize(arguments: argparse.Namespace) -> None:
    import difflib

    from weirflow.formats.graph_files import write_graph
    from weirflow.formats.optimised_graph import optimise_graph_def
    from weirflow.formats.summary import likely_outputs

    graph_def, names = models.as_graph_def(arguments.source, arguments.signature, arguments.fetch)
    names = [name.partition(":")[0] for name in names]
    names = names or [node.name for node in likely_outputs(graph_def)]
    if not names:
        raise CommandError("The graph has no obvious output. Name one with --fetch.")
    known = [node.name for node in graph_def.node]
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "`weirflow info` lists likely ones."
            raise CommandError(f"The graph has no node {name!r}. {hint}")
    try:
        result, obstacle = optimise_graph_def(graph_def, names)
    except (TypeError, ValueError) as error:
        raise CommandError(str(error)) from None
    folder, file = os.path.split(arguments.target)
    write_graph(result, folder or ".", file, as_text=file.endswith(".pbtxt"))
    print(f"{arguments.target}: {len(result.node)} nodes, from {len(graph_def.node)}.")
    if obstacle:
        print(f"The graph was only pruned, since {obstacle}.")
