"""Checks that an op gives on a GPU what it gives on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import weirflow as wf
from weirflow.checking.report import Skip
from weirflow.checking.trial import Trial, array_of, is_refused, require
from weirflow.devices.cuda import driver
from weirflow.ir.tensor import Tensor

if TYPE_CHECKING:
    from weirflow.devices.cuda.steps import Step

_WITH_FREE_PHASES = ("Svd", "SelfAdjointEigV2", "Eig")


def check_gpu(trial: Trial) -> None:
    """The GPU's kernel agrees with the CPU's and refuses the same samples. It leaves its inputs
    alone, and if it is `capturable`, a CUDA graph of it gives the same results."""
    if not driver.find().gpus:
        raise Skip(driver.find().obstacle)
    from weirflow.devices.cuda import binding

    if trial.sample.fails and is_refused(lambda: trial.inputs):
        raise Skip("the sample is refused before any kernel sees it")
    trial.need_repeatable()
    step = binding.step_for(trial.op, trial.attrs)
    if step is None and not binding.has_composite(trial.op, trial.attrs):
        raise Skip("the op has no GPU kernel for these dtypes")
    run = _in_parts if step is None else lambda trial: _by_kernel(trial, step)
    if trial.sample.fails:
        require(is_refused(lambda: run(trial)), "the GPU accepted a sample that must fail")
    else:
        found = run(trial)
        trial.compare(found, _expected(trial, found), "the GPU against the CPU")


def _expected(trial: Trial, found: Sequence[Any]) -> list[Any]:
    """The CPU's outputs, with the GPU's choice of sign or phase for each vector that has one."""
    expected: list[Any] = list(trial.outputs)
    for index in range(1, len(expected)) if trial.op.name in _WITH_FREE_PHASES else ():
        ours, theirs = array_of(found[index]), array_of(expected[index])
        if ours.shape == theirs.shape and ours.size:
            overlaps = (ours * theirs.conj()).sum(-2, keepdims=True)
            expected[index] = wf.constant(theirs * np.sign(overlaps))
    return expected


def _in_parts(trial: Trial) -> list[Tensor]:
    inputs = trial.inputs
    with wf.device("/gpu:0"):
        return trial.run([wf.identity(x) for x in inputs])


def _by_kernel(trial: Trial, step: Step) -> list[Any]:
    from weirflow.devices.cuda import eager
    from weirflow.devices.cuda.gpu import gpu_at
    from weirflow.devices.cuda.tensors import as_tensor, to_gpu

    gpu, inputs = gpu_at(0), trial.inputs
    with gpu:
        args = [
            np.asarray(x) if index in step.host_inputs else to_gpu(gpu, x)  # type: ignore[arg-type]
            for index, x in enumerate(inputs)
        ]
    tensors: list[Any] = [
        x if index in step.host_inputs else as_tensor(gpu, args[index])
        for index, x in enumerate(inputs)
    ]
    outputs = eager.run(gpu, trial.op, step, tensors)
    for x, original in zip(tensors, inputs, strict=True):
        is_same = array_of(x).tobytes() == array_of(original).tobytes()
        require(is_same, "the GPU's kernel changed an input")
    if not trial.sample.fails and step.can_capture([x.shape for x in args]):
        results: list[Any] = []
        with gpu:
            graph, _reserved = gpu.capture(lambda: results.extend(step.run(args)))
            graph.launch(gpu.stream)
            gpu.wait()
        trial.compare([as_tensor(gpu, y) for y in results], outputs, "a CUDA graph of the kernel")
    return outputs
