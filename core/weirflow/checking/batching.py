"""Checks an op's batching rule against a loop over the lanes."""

from __future__ import annotations

import numpy as np

from weirflow.checking.report import Skip
from weirflow.checking.trial import Trial, array_of, flatten, is_inexact, tensors_like
from weirflow.ir.errors import OpError
from weirflow.registry.definition import Node

_LANES = 3


def check_batching(trial: Trial) -> None:
    """With any one input batched, and with all of them, the rule gives what a loop gives."""
    trial.need_repeatable()
    if (rule := trial.op._rules.get("batching")) is None:
        raise Skip("the op has no batching rule, so lanes run one by one")
    count, checked = len(trial.inputs), False
    singles = [tuple(i == j for j in range(count)) for i in range(count)]
    for batched in dict.fromkeys([*singles, (True,) * count] if count else []):
        try:
            arrays, expected = _loop(trial, batched, vary=True)
        except (OpError, ValueError):  # Such inputs as shapes cannot differ between lanes.
            arrays, expected = _loop(trial, batched, vary=False)
        node = Node(trial.op.name, tensors_like(arrays, trial.inputs), trial.attrs)
        if (result := rule(node, list(batched))) is not NotImplemented:
            trial.compare(flatten(result), expected, f"batched={list(batched)} against a loop")
            checked = True
    if not checked:
        raise Skip("the batching rule declined")


def _loop(
    trial: Trial, batched: tuple[bool, ...], vary: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The batched inputs, and the stacked results of running each lane."""
    lanes = [trial.arrays for _ in range(_LANES)]
    for number, lane in enumerate(lanes if vary else []):
        for i in np.flatnonzero(batched):
            x = lane[i]
            varied = x * (1 - number / 16) if is_inexact(trial.inputs[i]) else np.roll(x, number)
            lane[i] = np.asarray(varied, x.dtype)
    results = [[array_of(y) for y in trial.run_arrays(lane)] for lane in lanes]
    columns = zip(zip(*lanes, strict=True), batched, strict=True)
    inputs = [np.stack(column) if flag else column[0] for column, flag in columns]
    return inputs, [np.stack(column) for column in zip(*results, strict=True)]
