"""Running totals on a GPU. The parts of a long line start from a scan of the parts' totals."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from weirflow.extend import cuda
from weirflow_ops.reductions import scans
from weirflow_ops.reductions.gpu.reduce import for_parts, reduce_parts
from weirflow_ops.reductions.gpu.teams import around, teams_for

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def scan(how: str, x: Any, axis: Any, *, exclusive: bool = False, reverse: bool = False) -> Any:
    """The running totals of x, which is not empty. `how` names one of combiners.cuh."""
    # A product of later factors may overflow where no running product does, as after a zero.
    in_order = how == "Prod" and x.dtype.kind in "fc"
    teams = teams_for(*around(x.shape, int(axis)), in_order)
    y, carries = cuda.empty(x.shape, x.dtype), x
    if teams.parts > 1:
        totals = reduce_parts(how, for_parts(teams, x.dtype), x, teams)
        carries = scan(how, totals, 1, reverse=reverse)
    _KERNELS.launch(f"scan<{how}>", teams.grid, y, x, carries, teams, exclusive, reverse)
    return y


for _op, _how in (
    (scans.cumsum_op, "Sum"),
    (scans.cumprod_op, "Prod"),
    (scans.cumulative_logsumexp_op, "LogSumExp"),
):
    _register = _op.kernel(device="GPU", widen=True, host=["axis"], capturable=True)
    _register(functools.partial(scan, _how))
