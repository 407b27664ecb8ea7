"""Rewrite rules: a pattern of nodes, and a function that gives what is to replace them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.passes.options import PASSES, PHASES
from weirflow.registry import catalog
from weirflow.registry.definition import Op, Traits

Bindings = dict[str, Any]
Uses = Mapping[SymbolicTensor, int]
Function = TypeVar("Function", bound=Callable[..., Any])

_SUMS = ("Add", "AddV2")  # They commute for every dtype but strings, so they lack the trait.


class Capture:
    def __init__(self, name: str, constant: bool) -> None:
        self.name, self.constant = name, constant

    def admits(self, op: Op) -> bool:
        return not self.constant or op.name == "Const"

    def bind(
        self, tensor: SymbolicTensor, root: Operation, uses: Uses, found: Bindings
    ) -> Iterator[Bindings]:
        if self.constant and not (tensor.op.type == "Const" and tensor.dtype.is_numpy_compatible):
            return
        value = np.asarray(tensor.op.attrs["value"]) if self.constant else tensor
        if found.get(self.name, value) is value:
            yield {**found, self.name: value}


class Match:
    def __init__(
        self, op: str | Traits, operands: Sequence[Pattern], name: str | None, sole: bool
    ) -> None:
        self._names = frozenset(op.split()) if isinstance(op, str) else None
        self._traits = [] if isinstance(op, str) else [i for i, wanted in enumerate(op) if wanted]
        self._operands, self._name, self._sole = operands, name, sole

    def admits(self, op: Op) -> bool:
        if self._names is not None:
            return op.name in self._names
        return all(op.traits[index] for index in self._traits)

    def may_take(self, producers: Collection[Op]) -> bool:
        """A quick test, by the ops that make a node's inputs."""
        return all(any(map(operand.admits, producers)) for operand in self._operands)

    def bind(
        self, tensor: SymbolicTensor, root: Operation, uses: Uses, found: Bindings
    ) -> Iterator[Bindings]:
        node = tensor.op
        if not self.admits(node.definition) or node.control_inputs or node.is_stateful:
            return iter(())
        if self._sole and (uses[tensor] != 1 or node.graph is not root.graph):
            return iter(())
        return self.bind_node(node, root, uses, found)

    def bind_node(
        self, node: Operation, root: Operation, uses: Uses, found: Bindings
    ) -> Iterator[Bindings]:
        """Each way in which the node's inputs fit the operands."""
        if len(self._operands) > len(node.inputs):
            return
        found = {**found, self._name: node} if self._name else found
        for inputs in _orders(node) if self._operands else [node.inputs]:
            partial = [found]
            for operand, x in zip(self._operands, inputs, strict=False):
                partial = [more for each in partial for more in operand.bind(x, root, uses, each)]
            yield from partial


Pattern = Capture | Match


def _orders(node: Operation) -> list[list[SymbolicTensor]]:
    commutes = node.definition.traits.commutative or (
        node.type in _SUMS and node.inputs[0].dtype.is_numeric
    )
    return [node.inputs, node.inputs[::-1]] if commutes and len(node.inputs) == 2 else [node.inputs]


def capture(name: str, *, constant: bool = False) -> Capture:
    """Any tensor, which the rule gets as the argument `name`. A name that occurs twice stands
    for one tensor. With `constant` only a constant fits, and the rule gets its array."""
    return Capture(name, constant)


def match(
    op: str | Traits, *operands: Pattern, name: str | None = None, sole: bool = False
) -> Match:
    """A node whose first inputs fit the operands, in either order if the op is commutative.

    `op` is one or more names with spaces between, or the traits that the op must have. The rule
    gets the node as the argument `name`. With `sole`, nothing else may use its output.
    """
    return Match(op, operands, name, sole)


class Rule:
    def __init__(
        self, function: Callable[..., Any], patterns: Sequence[Match], phase: str, regroups: bool
    ) -> None:
        self.name, self.function = function.__name__, function
        self.patterns, self.phase, self.regroups = patterns, phase, regroups
        code = function.__code__
        self.takes_node = "node" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.place = function.__module__, code.co_firstlineno


rules: dict[str, Rule] = {}
"""By name, those whose modules have been imported."""


def rewrite(
    *patterns: Match, phase: str = "algebra", regroups: bool = False
) -> Callable[[Function], Function]:
    """Make a function a rewrite rule, of the same name, for nodes that fit any of the patterns.

    It gets what the pattern captured, and the outermost node if it has a parameter `node`. It
    calls ops and returns the node's new output (a list for several), or None to leave the node.
    A rule that `regroups` sums or products applies to integers, and to floats under `fast_math`.
    Rules of the phase "remapping" run last, and alone may make ops that TensorFlow lacks.
    """
    if phase not in PHASES:
        raise ValueError(f"A rewrite's phase is one of {', '.join(PHASES)}, not {phase!r}.")
    if not patterns or not all(isinstance(pattern, Match) for pattern in patterns):
        raise TypeError("A rewrite needs a pattern, made by `match`.")

    def register(function: Function) -> Function:
        rule = Rule(function, patterns, phase, regroups)
        owner = "the optimiser" if rule.name in PASSES else rules.get(rule.name, rule).place[0]
        if owner != rule.place[0]:
            raise catalog.ConflictError(
                f"Both {owner} and {rule.place[0]} have a rewrite {rule.name}. Rename yours."
            )
        rules[rule.name] = rule
        _rules_for.cache_clear()
        _candidates.cache_clear()
        return function

    return register


@functools.lru_cache(maxsize=1024)
def _rules_for(op: Op) -> list[tuple[Rule, Match]]:
    found = [(rule, each) for rule in rules.values() for each in rule.patterns if each.admits(op)]
    return sorted(found, key=lambda pair: (PHASES.index(pair[0].phase), pair[0].place))


@functools.lru_cache(maxsize=4096)
def _candidates(op: Op, producers: frozenset[Op]) -> list[tuple[Rule, Match]]:
    return [pair for pair in _rules_for(op) if pair[1].may_take(producers)]


def candidates_for(node: Operation) -> list[tuple[Rule, Match]]:
    """The rules that could apply to a node, in an order that loading does not affect."""
    return _candidates(node.definition, frozenset([x.op.definition for x in node.inputs]))
