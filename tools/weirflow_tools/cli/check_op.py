"""`weirflow check-op`: run `weirflow.testing.check_op` on the ops of a module."""

from __future__ import annotations

import argparse
import importlib
import os
import runpy
import sys
from collections import Counter
from typing import Any

from weirflow_tools.cli import CommandError


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check-op",
        help="check ops as the built-in ones are checked",
        description="Try ops on their samples. The status is 1 if a check fails.",
    )
    parser.add_argument("target", metavar="MODULE", help="a package, module, .py file or op")
    parser.add_argument("--checks", help="only these, separated by commas")
    parser.set_defaults(handler=check_op)


def check_op(arguments: argparse.Namespace) -> int:
    from weirflow.checking import runner

    try:
        checks = runner.chosen(arguments.checks.split(",") if arguments.checks else None)
    except ValueError as error:
        raise CommandError(str(error)) from None
    totals: Counter[str] = Counter()
    for name in _op_names(arguments.target):
        report = runner.check_op(name, checks=checks, raise_on_failure=False)
        print(report, end="\n\n", flush=True)
        totals.update(outcome.status for outcome in report.outcomes.values())
    print(", ".join(f"{totals[status]} {status}" for status in ("passed", "failed", "skipped")))
    return 1 if totals["failed"] else 0


def _op_names(target: str) -> list[str]:
    """The ops that the target lists in its manifest, or defines when it is imported."""
    from weirflow.registry import catalog, plugins

    before = catalog.names()
    if target in before:
        return [target]
    module = target.replace("-", "_")
    listed = [
        name
        for package, manifest in plugins.manifests().items()
        for home, names in (*manifest.ops.items(), *manifest.extensions.items())
        if package.name == target or f"{home}.".startswith(f"{module}.")
        for name in names
    ]
    if not listed:
        _import(target)
    if not (found := list(dict.fromkeys(listed)) or sorted({*catalog.names()} - {*before})):
        raise CommandError(f"{target} defines no op. If it is an op package, install it first.")
    return found


def _import(target: str) -> None:
    sys.path.append(os.getcwd())
    try:
        if target.endswith(".py"):
            runpy.run_path(target, run_name=os.path.basename(target).removesuffix(".py"))
        else:
            importlib.import_module(target)
    except Exception as error:
        raise CommandError(f"Cannot import {target}: {type(error).__name__}: {error}") from None
