"""Chooses the samples for each check, runs the checks and gathers the report."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.checking import batching, derivatives, gpus, kernels, tracing, traits
from weirflow.checking.report import Outcome, Report, Skip
from weirflow.checking.trial import Trial
from weirflow.ir.dtypes import DATA, DType, as_dtype, complex128, float32, float64, int32
from weirflow.registry import catalog
from weirflow.registry.definition import Op
from weirflow.registry.samples import Draw

Selection = Callable[[list[Trial]], list[Trial]]


def _everyday(trials: list[Trial]) -> list[Trial]:
    """The samples of the first dtype; for element-wise ops, which compile by dtype, int32 too."""
    return [
        trial
        for trial in trials
        if trial.dtype is trials[0].dtype or (trial.dtype is int32 and trial.op.traits.elementwise)
    ]


def _precise(trials: list[Trial]) -> list[Trial]:
    """The samples in which finite differences are most accurate."""
    return [trial for trial in trials if trial.dtype in (float64, complex128)] or _everyday(trials)


class _Check(NamedTuple):
    function: Callable[[Trial], None]
    select: Selection = list
    limit: int | None = None  # For the dearest checks: enough samples have passed.
    takes_failing: bool = False


CHECKS = {
    "runs": _Check(kernels.check_runs, takes_failing=True),
    "values": _Check(kernels.check_values),
    "shapes": _Check(kernels.check_shapes, _everyday),
    "inputs": _Check(kernels.check_inputs),
    "traits": _Check(traits.check_traits, _everyday, takes_failing=True),
    "leaks": _Check(kernels.check_leaks, _everyday, limit=1),
    "batching": _Check(batching.check_batching, _everyday),
    "traced": _Check(tracing.check_traced, _everyday, takes_failing=True),
    "optimised": _Check(tracing.check_optimised, _everyday),
    "compiled": _Check(tracing.check_compiled, _everyday, limit=2),
    "gpu": _Check(gpus.check_gpu, takes_failing=True),
    "gradient": _Check(derivatives.check_gradient, _precise),
    "second_gradient": _Check(derivatives.check_second_gradient, _precise),
    "forward_mode": _Check(derivatives.check_forward_mode, _precise),
    "traced_gradient": _Check(derivatives.check_traced_gradient, _everyday),
    "loop_gradient": _Check(derivatives.check_loop_gradient, _precise, limit=2),
}


def check_op(
    op: Op | str,
    *,
    checks: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    raise_on_failure: bool = True,
) -> Report:
    """Try an op, or the op of that name, on its samples. The built-in ops pass the same checks.

    `checks` picks some by name; the default is those in the environment variable
    WEIRFLOW_CHECKS (separated by commas), or else all. `dtypes` narrows the samples. The report
    says what passed, what failed, and what was skipped and why. A failure raises AssertionError
    with that report, unless `raise_on_failure` is false.
    """
    __tracebackhide__ = True  # For pytest: the report says it all.
    definition = catalog.lookup(op if isinstance(op, str) else op.name)
    names = chosen(checks)
    dtypes = [dtypes] if isinstance(dtypes, str | DType) else dtypes
    with np.errstate(all="ignore"):
        trials = _trials(definition, [as_dtype(t) for t in dtypes or _dtypes(definition)])
        if all(trial.sample.fails for trial in trials):
            reason = "the op has no samples that it can run; add some with @op.samples"
            outcomes = {"runs": Outcome("failed", details=(reason,))}
        else:
            outcomes = _run_all(names, trials)
    report = Report(definition.name, definition.package, outcomes)
    if report.failed and raise_on_failure:
        raise AssertionError(str(report))
    return report


def chosen(checks: Iterable[str] | None) -> list[str]:
    """The names of the checks to make, beyond the one that the op runs."""
    if checks is None:
        checks = os.environ.get("WEIRFLOW_CHECKS", "").replace(",", " ").split() or CHECKS
    wanted = {checks} if isinstance(checks, str) else set(checks)
    if unknown := sorted(wanted - set(CHECKS)):
        raise ValueError(f"There is no check {unknown[0]!r}. The checks are {', '.join(CHECKS)}.")
    return [name for name in CHECKS if name in wanted and name != "runs"]


def _dtypes(op: Op) -> Sequence[DType]:
    """Those that the op's first type attribute allows."""
    if op.signature.types:
        return [dtype for dtype in next(iter(op.signature.types.values())) if dtype in DATA]
    return DATA if any(x.type_attr for x in op.signature.inputs) else [float32]


def _trials(op: Op, dtypes: Sequence[DType]) -> list[Trial]:
    samples = op._rules.get("samples", lambda draw: ())
    return [
        Trial(op, sample, dtype, number)
        for dtype in dtypes
        for number, sample in enumerate(samples(Draw(dtype)))
    ]


def first_trials(op: Op) -> list[Trial]:
    """The samples that the op can run, in float32 or else in its first dtype."""
    dtypes = _dtypes(op)
    trials = _trials(op, [float32] if float32 in dtypes else dtypes[:1])
    return [trial for trial in trials if not trial.sample.fails]


def _run_all(names: list[str], trials: list[Trial]) -> dict[str, Outcome]:
    outcomes = {"runs": _run(CHECKS["runs"], trials)}
    for name in names:
        if outcomes["runs"].status == "failed":
            outcomes[name] = Outcome("skipped", details=("the op does not run",))
        else:
            outcomes[name] = _run(CHECKS[name], trials)
    return outcomes


def _run(check: _Check, trials: list[Trial]) -> Outcome:
    passed, failures, reasons = 0, [], {}
    for trial in check.select([t for t in trials if check.takes_failing or not t.sample.fails]):
        if passed == check.limit:
            break
        try:
            # A trial of its own, so that a kernel that damages its inputs fails only that check.
            check.function(Trial(trial.op, trial.sample, trial.dtype, trial.number))
            passed += 1
        except Skip as skip:
            reasons[str(skip)] = True
        except Exception as error:
            failures.append(f"{trial}: {_explain(error)}")
    if failures:
        return Outcome("failed", passed, tuple(failures))
    return Outcome("passed", passed) if passed else Outcome("skipped", 0, tuple(reasons))


def _explain(error: Exception) -> str:
    if type(error) is AssertionError and error.args:
        return str(error)
    places = traceback.extract_tb(error.__traceback__)[-4:]
    trail = " > ".join(f"{os.path.basename(place.filename)}:{place.lineno}" for place in places)
    return f"{type(error).__name__}: {error} ({trail})"
