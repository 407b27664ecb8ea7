"""Zeta, polygamma, incomplete gamma and beta, and Bessel functions, on a GPU."""

from __future__ import annotations

import functools
from pathlib import Path

from weirflow.extend import cuda
from weirflow_ops.math import higher
from weirflow_ops.math.gpu.broadcasting import apply

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))

for _op in (
    higher.zeta_op,
    higher.polygamma_op,
    higher.igamma_op,
    higher.igammac_op,
    higher.igamma_by_a_op,
    higher.betainc_op,
    higher.i0e_op,
    higher.i1e_op,
):
    _op.kernel(device="GPU", capturable=True)(functools.partial(apply, _KERNELS, _op.name))
