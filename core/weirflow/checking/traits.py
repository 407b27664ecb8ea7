"""Checks that an op keeps the promises of its `Traits`."""

from __future__ import annotations

import numpy as np

from weirflow.checking.report import Skip
from weirflow.checking.trial import Trial, array_of, assert_close, is_refused, require
from weirflow.ir.shapes import is_known


def check_traits(trial: Trial) -> None:
    """Each declared trait holds, and an op that is not stateful repeats itself."""
    traits = trial.op.traits
    if trial.sample.fails:
        if not traits.total:
            raise Skip("the samples fail")
        _check_total(trial)
        return
    trial.need_repeatable()
    for again, first in zip(trial.call(), trial.outputs, strict=True):
        assert_close(again, first, "not stateful, but a second call differs", tolerance=0)
    if traits.commutative:
        trial.compare(trial.run(trial.inputs[::-1]), trial.outputs, "commutative, but swapped")
    if traits.view:
        flat = array_of(trial.outputs[0]).ravel()
        require(_same(flat, trial.arrays[0].ravel()), "a view, but the elements differ")
    if traits.elementwise:
        _check_elementwise(trial)
    if traits.shape_only:
        _check_shape_only(trial)
    if traits.rearranges:
        _check_rearranges(trial)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()


def _check_total(trial: Trial) -> None:
    def infer() -> list[bool]:
        return [is_known(kind.dims) for kind in trial.op._infer(trial.inputs, trial.attrs)]

    require(
        is_refused(infer) or not all(infer()),
        "total, but it fails on a sample that its shape function accepts",
    )


def _check_elementwise(trial: Trial) -> None:
    """Every other element, backwards, must give just those elements of the result."""
    shape = np.broadcast_shapes(*(x.shape for x in trial.arrays))
    results = [array_of(y) for y in trial.outputs]
    require(all(y.shape == shape for y in results), "elementwise, but not of the broadcast shape")
    if shape:
        some = [np.broadcast_to(x, shape).ravel()[::-2] if x.ndim else x for x in trial.arrays]
        expected = [y.ravel()[::-2] for y in results]
        trial.compare(trial.run_arrays(some), expected, "elementwise, but on some of the elements")


def _check_shape_only(trial: Trial) -> None:
    arrays = trial.arrays
    for i in trial.op.signature.positions(trial.op.traits.shape_only, trial.attrs):
        arrays[i][...] = b"" if arrays[i].dtype == object else 0
    trial.compare(trial.run_arrays(arrays), trial.outputs, "shape_only, but with other values")


def _check_rearranges(trial: Trial) -> None:
    """Number the elements, see where the numbers go, and expect the values in those places."""
    arrays = trial.arrays
    positions = trial.op.signature.positions(trial.op.traits.rearranges, trial.attrs)
    if not positions or any(arrays[i].dtype.name[-2:] not in ("32", "64") for i in positions):
        return
    values = np.concatenate(
        [np.zeros(1, arrays[positions[0]].dtype), *(arrays[i].ravel() for i in positions)]
    )
    start = 1
    for i in positions:
        arrays[i] = np.arange(start, start + arrays[i].size).reshape(arrays[i].shape)
        start += arrays[i].size
    for numbered, output in zip(trial.run_arrays(arrays), trial.outputs, strict=True):
        numbers = array_of(numbered).real
        require(np.isin(numbers, np.arange(start)).all(), "rearranges, but makes new values")
        assert_close(output, values[numbers.astype(int)], "rearranges, but with other values", 0)
