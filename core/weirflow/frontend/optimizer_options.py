"""`wf.config.optimizer`."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Mapping
from typing import Any

from weirflow.passes import pipeline  # noqa: F401 (It registers the rules that always load.)
from weirflow.passes.options import PASSES, Options, choose
from weirflow.passes.patterns import rules
from weirflow.registry import catalog

# TensorFlow's names for passes.
_ALIASES = {
    "shape_optimization": "shapes",
    "arithmetic_optimization": "algebra",
    "layout_optimizer": "layout",
    "dependency_optimization": "control_edges",
    "loop_optimization": "loops",
}
# TensorFlow's options for what we always do, or never do.
_FIXED = {
    "function_optimization": True,
    "auto_mixed_precision": False,
    "auto_parallel": False,
    "debug_stripper": False,
    "implementation_selector": False,
    "pin_to_host_optimization": False,
    "scoped_allocator_optimization": False,
    "use_plugin_optimizers": False,
}
_OTHERS = ("fast_math", "memory_budget", "disable_meta_optimizer", "disable_model_pruning")

_given: dict[str, Any] = {}


def set_experimental_options(options: Mapping[str, Any]) -> None:
    """Change options for the graphs that first run from now on. None restores a default.

    The name of a pass or of a rule turns it on or off. `fast_math` allows rewrites that regroup
    floating-point arithmetic. `memory_budget` is the bytes that a graph's intermediate values
    should fit in. `disable_meta_optimizer` turns the optimiser off.
    """
    catalog.load_rewrites()
    given = dict(_given)
    for name, value in options.items():
        _check(name, value)
        given.pop(name, None)
        given |= {} if value is None else {name: value}
    choose(_as_options(given))
    _given.clear()
    _given.update(given)


def get_experimental_options() -> dict[str, Any]:
    """The options that have been set."""
    return {"disable_model_pruning": False, "disable_meta_optimizer": False, **_given}


def _check(name: str, value: Any) -> None:
    names = [*PASSES, *rules, *_ALIASES, *_FIXED, *_OTHERS]
    if name not in names:
        close = difflib.get_close_matches(str(name), names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The passes are {', '.join(PASSES)}."
        raise ValueError(f"The optimiser has no option {name!r}. {hint}")
    if value is None:
        return
    if name == "memory_budget":
        if isinstance(value, bool) or operator.index(value) < 0:
            raise ValueError(f"`memory_budget` must be a number of bytes, not {value!r}.")
    elif value not in (True, False):
        raise TypeError(f"The option `{name}` must be True or False, not {value!r}.")
    elif _FIXED.get(name, value) != value:
        raise NotImplementedError(f"The option `{name}` can only be {_FIXED[name]}.")


def _as_options(given: Mapping[str, Any]) -> Options:
    switches = {_ALIASES.get(name, name): on for name, on in given.items() if name not in _OTHERS}
    if given.get("disable_model_pruning"):
        switches["pruning"] = False
    return Options(
        enabled=not given.get("disable_meta_optimizer"),
        disabled=frozenset(name for name, on in switches.items() if not on),
        fast_math=bool(given.get("fast_math")),
        memory_budget=given.get("memory_budget"),
    )
