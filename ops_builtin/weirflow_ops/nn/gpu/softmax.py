"""Softmax, its logarithm and the cross-entropy, on a GPU. Each reads its logits twice."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from weirflow.extend import cuda
from weirflow_ops.nn.losses import sparse_cross_entropy_op
from weirflow_ops.nn.softmax import log_softmax_op, softmax_along_op, softmax_op
from weirflow_ops.reductions.gpu.teams import Teams, around, teams_for

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def _shared_out(logits: Any, axis: int = -1) -> tuple[Any, Teams]:
    """The sums of the lines' parts, or a stand-in if the lines are not cut, and the teams."""
    teams = teams_for(*around(logits.shape, axis))
    if teams.parts == 1:
        return logits, teams
    parts = cuda.empty((teams.outer, teams.parts, teams.inner, 2), logits.dtype)
    _KERNELS.launch("sum_parts", teams.grid, parts, logits, teams)
    return parts, teams


def _softmax(is_log: bool, logits: Any, *, axis: int = -1) -> Any:
    y, (parts, teams) = cuda.output(), _shared_out(logits, axis)
    _KERNELS.launch("softmax", teams.grid, y, logits, parts, teams, is_log)
    return y


for _op, _is_log in ((softmax_op, False), (softmax_along_op, False), (log_softmax_op, True)):
    _op.kernel(device="GPU", widen=True, capturable=True)(functools.partial(_softmax, _is_log))


@sparse_cross_entropy_op.kernel(device="GPU", widen=True, capturable=True)
def _(logits: Any, labels: Any) -> tuple[Any, Any]:
    outputs, (parts, teams) = (cuda.output(0), cuda.output(1)), _shared_out(logits)
    fault = cuda.fault("Label {} is out of range for {} classes.")
    _KERNELS.launch("cross_entropy", teams.grid, *outputs, logits, labels, parts, teams, fault)
    return outputs
