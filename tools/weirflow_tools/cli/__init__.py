"""The `weirflow` command.

Each subcommand is a module here. Its `add_parser(subparsers)` adds a parser whose default
`handler` takes the parsed arguments and returns an exit status, or None for success. Modules
import weirflow inside their handlers, so that `--help` is instant.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

SUBCOMMANDS = [
    "info",
    "run",
    "optimize",
    "show",
    "ops",
    "new_op",
    "check_op",
]


class CommandError(Exception):
    """The command cannot do as asked. The message is all that the user sees."""


def add_subcommands(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    for name in SUBCOMMANDS:
        importlib.import_module(f"{__name__}.{name}").add_parser(subparsers)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. Bad input gives one message on standard error, and status 1."""
    parser = argparse.ArgumentParser(prog="weirflow", description="Run graphs, and write ops.")
    add_subcommands(parser.add_subparsers(title="commands", dest="command", required=True))
    arguments = parser.parse_args(argv)

    from weirflow.errors import OpError

    try:
        status = arguments.handler(arguments) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CommandError, OpError, OSError, MemoryError) as error:
        print(f"weirflow {arguments.command}: {_describe(error)}", file=sys.stderr)
        return 1
    return status


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "There is not enough memory."
