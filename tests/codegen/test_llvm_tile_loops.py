"""Chains of element-wise ops on large tensors give the same bits as machine code."""

import gc
import weakref

import numpy as np
import pytest

import weirflow as wf
from weirflow.codegen.program import shortcuts
from weirflow.lowering.settings import override

pytest.importorskip("llvmlite")


def gates(x, y):
    kept = wf.where(x < y, wf.sigmoid(x) * y, wf.tanh(x - y) + 0.375)
    return kept, kept > 0.25, wf.cast(kept * 100, wf.int32)


def normalise(x, y):
    x = wf.sin(x * 1.5) + y
    return [x / (wf.reduce_sum(x * x, -1, keepdims=True) + 0.625) - 1]


def compiled_shortcuts():
    return {shortcut for shortcut in shortcuts.values() if shortcut.code is not None}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("program", "first", "second"),
    [
        (gates, (5001,), (5001,)),
        (gates, (5001,), ()),
        (gates, (70, 301), (70, 1)),
        (gates, (700, 7), (7,)),
        (normalise, (999, 333), (333,)),
    ],
)
def test_same_bits(program, first, second, dtype):
    random = np.random.default_rng(0)
    x, y = (wf.constant(random.normal(size=dims).astype(dtype)) for dims in (first, second))
    x = wf.where(x > 2.8, dtype(np.inf), wf.where(x < -2.8, dtype(1e30), x))
    with override(executor="jit"):
        results = wf.function(program)(x, y)
    for result, expected in zip(results, program(x, y), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_code_is_made_and_freed_with_its_function():
    before, function = compiled_shortcuts(), wf.function(lambda x: wf.tanh(x * 0.8125) - x)
    with override(executor="jit"):
        function(wf.ones([4000]))
    (made,) = map(weakref.ref, compiled_shortcuts() - before)
    del function
    gc.collect()
    assert made() is None
