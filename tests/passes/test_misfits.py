"""Shapes and values that the optimiser learns, and that turn out not to fit a node."""

import importlib.util

import numpy as np
import pytest

import weirflow as wf
from optimising import ramp, repeat, run

EXECUTORS = ["frames", "plan", *["jit"] * bool(importlib.util.find_spec("llvmlite"))]


def late(value, other):
    """The value, but only the optimiser finds that out."""
    return wf.cond(wf.reduce_sum(wf.exp(wf.ones(2))) > 0, lambda: value, lambda: other)


MISFITS = {
    "reshape": lambda x: wf.reshape(x, [2, 2]) + 1,
    "broadcast": lambda x: (x + wf.ones(4)) * 2,
    "product": lambda x: x[None] @ wf.ones([4, 2]) + wf.ones(2),
    "stack": lambda x: wf.stack([x, wf.ones(4)])[0],
    "comparison": lambda x: wf.cast(~wf.equal(x, wf.ones(4)), x.dtype),
    "axis": lambda x: wf.reverse(x, [late(5, 0)]),
}


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("misfit", MISFITS.values(), ids=MISFITS)
def test_a_misfit_fails_if_it_is_reached_and_only_then(misfit, executor):
    def program(x, count):
        x = late(x, wf.concat([x, x], 0))
        return repeat(count, lambda _, total: total + wf.reduce_sum(misfit(x)), 0.0)

    assert run(program, ramp(3), 0, executor=executor, optimize=True) == [np.float32(0)]
    with pytest.raises(wf.errors.InvalidArgumentError):
        run(program, ramp(3), 1, executor=executor, optimize=True)
