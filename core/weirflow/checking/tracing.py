"""Checks that graphs, in each execution tier, agree with eager execution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import weirflow as wf
from weirflow.checking.report import Skip
from weirflow.checking.trial import Trial, is_inexact, is_refused, require
from weirflow.ir.shapes import Dims
from weirflow.ir.tensor import Tensor
from weirflow.lowering import settings

Function = Callable[[Sequence[Tensor]], list[Tensor]]


def known(x: Tensor) -> Dims:
    return x.dims


def sizes_unknown(x: Tensor) -> Dims:
    return (None,) * len(x.shape)


def run_traced(
    function: Function, inputs: Sequence[Tensor], dims: Callable[[Tensor], Dims], **options: Any
) -> list[Tensor]:
    """Trace the function, knowing only `dims` of each input, and run it under these settings."""
    specs = [wf.TensorSpec(dims(x), x.dtype) for x in inputs]
    with settings.override(**options):
        traced = wf.function(lambda *xs: function(xs), input_signature=specs, autograph=False)
        return traced(*inputs)


def _compare(trial: Trial, results: list[Tensor], how: str) -> None:
    if trial.op.traits.stateful:
        shapes = [y.dims for y in results]
        require(shapes == [y.dims for y in trial.outputs], f"{how}: the shapes are {shapes}")
    else:
        trial.compare(results, trial.outputs, f"{how} against eager")


def check_traced(trial: Trial) -> None:
    """A graph that knows no sizes and no values leaves every check to the kernel."""

    def run() -> list[Tensor]:
        return run_traced(trial.run, trial.inputs, sizes_unknown, optimize=False, executor="frames")

    if trial.sample.fails:
        require(is_refused(run), "a graph accepted a sample that must fail")
    else:
        _compare(trial, run(), "traced")


def _run_with_constants(trial: Trial, executor: str) -> list[Tensor]:
    """As programs do: data are arguments of known shape, and axes and the like are constants."""
    fed = [i for i, x in enumerate(trial.inputs) if x.dtype is trial.dtype or is_inexact(x)]
    return run_traced(
        lambda xs: trial.run(trial.replacing(fed, xs)),
        [trial.inputs[i] for i in fed],
        known,
        executor=executor,
    )


def check_optimised(trial: Trial) -> None:
    """An optimised plan gives the same results."""
    _compare(trial, _run_with_constants(trial, "plan"), "optimised")


def check_compiled(trial: Trial) -> None:
    """A plan compiled to machine code gives the same results."""
    try:
        import llvmlite  # noqa: F401
    except ImportError:
        raise Skip("the jit extra is not installed") from None
    _compare(trial, _run_with_constants(trial, "jit"), "compiled")
