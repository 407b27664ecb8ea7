"""What the optimiser may do."""

from __future__ import annotations

from typing import NamedTuple

PHASES = ("shapes", "algebra", "layout", "loops", "remapping")
"""The passes that rules belong to."""

PASSES = (
    "pruning",
    "constant_folding",
    "common_subexpressions",
    "control_edges",
    "branches",
    *PHASES,
    "elementwise_fusion",
    "row_fusion",
    "memory",
)


class Options(NamedTuple):
    enabled: bool = True
    disabled: frozenset[str] = frozenset()
    """Names of passes and of rules."""
    fast_math: bool = False
    memory_budget: int | None = None
    """In bytes."""
    opaque_ops: frozenset[str] = frozenset(["Placeholder"])
    """Ops whose nodes are never shared or replaced, as those that may be fed."""


_chosen = Options()


def chosen() -> Options:
    """The options for graphs that are compiled from now on."""
    return _chosen


def choose(options: Options) -> None:
    global _chosen
    _chosen = options
