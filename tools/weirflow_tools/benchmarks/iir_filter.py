"""weirflow-signal's `lfilter` beside SciPy's. The status is 1 if it is slower in any case."""

from __future__ import annotations

import importlib
import itertools
import sys

import numpy as np

import weirflow as wf
from weirflow_tools.benchmarks.timing import fastest

SHAPES = [(100,), (200_000,), (64, 4000)]
ORDERS = [2, 8, 16]


def main() -> int:
    try:
        ours, theirs = map(importlib.import_module, ("weirflow_signal", "scipy.signal"))
    except ImportError as error:
        sys.exit(f"{error}. Install SciPy and plugins/weirflow-signal.")
    random, ratios = np.random.default_rng(0), []
    print(f"{'dtype':8} {'signal':12} {'order':>5} {'weirflow':>11} {'SciPy':>11} {'speed-up':>9}")
    for dtype, shape, order in itertools.product(("float32", "float64"), SHAPES, ORDERS):
        b, a = theirs.butter(order, 0.5)
        arrays = [array.astype(dtype) for array in (b, a, random.normal(size=shape))]
        tensors = [wf.constant(array) for array in arrays]
        np.testing.assert_allclose(ours.lfilter(*tensors), theirs.lfilter(*arrays), atol=1e-3)
        mine, other = fastest(lambda: ours.lfilter(*tensors), lambda: theirs.lfilter(*arrays))
        ratios.append(other / mine)
        times = f"{mine * 1e6:8.1f} us {other * 1e6:8.1f} us"
        print(f"{dtype:8} {list(shape)!s:12} {order:5} {times} {ratios[-1]:9.2f}")
    return int(min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
