"""The QR factorisation."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from weirflow.extend import cuda
from weirflow_ops.dense.gpu.sums import Array
from weirflow_ops.linalg.factors import qr_op
from weirflow_ops.linalg.gpu import teams

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


@qr_op.kernel(device="GPU", widen=True, capturable=teams.suits_teams)
def _(x: Array, full_matrices: bool) -> Any:
    import cupy

    if not teams.suits_teams(x.shape):
        return cupy.linalg.qr(x, "complete" if full_matrices else "reduced")
    q, r, count, (m, n) = cuda.output(0), cuda.output(1), teams.count_of(x.shape), x.shape[-2:]
    work = cuda.empty((count, min(m, n)), x.dtype), teams.spare_for(x)
    teams.launch(_KERNELS, "qr", max(m, n), count, q, r, *work, x, m, n, q.shape[-1])
    return q, r
