"""`weirflow show`: draw a graph as a web page."""

from __future__ import annotations

import argparse
import os
from typing import Any

from weirflow_tools.cli import CommandError, run


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "show",
        help="draw a graph as a web page",
        description="Write one page, which needs no network, that draws the graph before and "
        "after optimisation.",
    )
    run.add_graph_arguments(parser)
    parser.add_argument(
        "--out", metavar="PAGE.html", default="graph.html", help="(default: graph.html)"
    )
    parser.add_argument(
        "--profile", action="store_true", help="run it on the feeds, and show each node's time"
    )
    parser.set_defaults(handler=show)


def show(arguments: argparse.Namespace) -> None:
    import weirflow as wf
    from weirflow.inspection.pages import page_of

    if arguments.feed and not arguments.profile:
        raise CommandError("--feed is for --profile. Without that, the graph is not run.")
    graph, fetches = run.load(arguments, keep_devices=not arguments.profile)
    profile = wf.profile(trace_calls=0) if arguments.profile else None
    if profile:
        run.compute(graph, fetches, arguments.feed, profile)
    title = os.path.basename(os.path.abspath(arguments.graph))
    page_of(title, graph, profile, list(fetches.values())).save(arguments.out)
    print(f"Wrote {arguments.out}")
