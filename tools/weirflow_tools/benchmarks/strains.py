"""Ways to put the runtime under strain. `soak` measures them at length, and the tests in short."""

from __future__ import annotations

import contextvars
import itertools
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.checking.runner import first_trials
from weirflow.checking.trial import Trial
from weirflow.frontend.apply import expand
from weirflow.registry import catalog
from weirflow.registry.binding import bind_kernel
from weirflow.runtime import allocator
from weirflow.runtime.dispatch import EagerCall

Call = Callable[[], Sequence[Any]]


def tangle(x: Any, state: wf.Variable) -> Sequence[Any]:
    """Loops, branches, lists, a variable, strings, many axes, a Python kernel and a gradient."""

    def body(i: Any, y: Any, rows: Any, items: Any) -> Any:
        y = wf.cond(i % 2 == 0, lambda: wf.tanh(y @ x), lambda: y + wf.gather(x, i))
        state.assign_add(wf.stop_gradient(y))
        return i + 1, y, wf.concat([rows, y[:1]], 0), items.write(i, y)

    with wf.GradientTape() as tape:
        tape.watch(x)
        state.assign(x)
        start = 0, x, x[:0], wf.TensorArray(x.dtype, 3)
        *_, rows, items = wf.while_loop(lambda i, *_: i < 3, body, start)
        loss = wf.reduce_sum(items.stack()) + wf.reduce_sum(wf.reshape(rows, [1] * 7 + [-1]) ** 2)
    names = wf.tile(wf.as_string(loss)[None], [3])
    return tape.gradient(loss, x), wf.numpy_function(np.sum, [state], x.dtype), names


def fail_at_each_allocation(make_call: Callable[[], Call]) -> int:
    """Refuse the first allocation, then the second, and so on, until none is left to refuse.

    The call must raise ResourceExhaustedError and then work, or cope. Returns how often it raised.
    """
    wanted, failures = make_call()(), 0
    for grants in itertools.count():
        call = make_call()
        allocator.refuse_after(grants)
        try:
            found = call()
        except wf.errors.ResourceExhaustedError:
            failures += 1
            found = call()
        finally:
            was_refused = allocator.refuse_after(-1) < 0
        for pair in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(*pair)
        if not was_refused:
            break
    return failures


def fail_inside_kernel(name: str) -> int:
    """`fail_at_each_allocation` for an op's kernel, prepared afresh for each of its samples."""

    def fresh_call(trial: Trial) -> Call:
        if (kernel := bind_kernel(op, trial.attrs)) is None:
            return lambda: expand(op, trial.inputs, trial.attrs)
        call = EagerCall(op, kernel, trial.attrs, [x.dtype for x in trial.inputs])
        return lambda: [y for y in call(trial.inputs) if y.dtype.is_numpy_compatible]

    op = catalog.lookup(name)
    trials = [] if op.traits.stateful else first_trials(op)
    with np.errstate(all="ignore"):
        return sum(fail_at_each_allocation(lambda: fresh_call(trial)) for trial in trials)


def on_threads(count: int, work: Callable[[int], Any]) -> list[Any]:
    """`work(0)`, `work(1)`, ... all at once, under the caller's settings."""
    with ThreadPoolExecutor(count) as threads:
        jobs = [threads.submit(contextvars.copy_context().run, work, k) for k in range(count)]
    return [job.result() for job in jobs]


_IN_FLIGHT = """
import sys, threading, time, numpy as np, weirflow as wf

steps = [
    (0.5, wf.cos),
    (np.eye(150), lambda x: (x @ x + x @ wf.transpose(x)) / 2.0),
    (np.ones(600), lambda x: wf.numpy_function(np.cos, [x], x.dtype)),
    (b"text", lambda x: wf.as_string(wf.strings.length(x))),
]
for start, step in steps:
    has_started = wf.Variable(False)

    def forever(x, step=step, has_started=has_started):
        body = lambda x: [has_started.assign(True), [step(x)]][1]
        return wf.while_loop(lambda _: True, body, [x])

    function = wf.function(forever, autograph=False)
    threading.Thread(target=function, args=[wf.constant(start)], daemon=True).start()
    while not has_started:
        time.sleep(0.001)
time.sleep(float(sys.argv[1]))
"""


def exit_with_work_in_flight(executor: str, delay: float) -> tuple[int, str]:
    """The status and the errors of a process that ends `delay` seconds after its threads have
    entered endless loops: of scalars, of kernels on the pool, of Python kernels and of strings."""
    done = subprocess.run(
        [sys.executable, "-Xfaulthandler", "-c", _IN_FLIGHT, str(delay)],
        env={**os.environ, "WEIRFLOW_EXECUTOR": executor, "WEIRFLOW_NUM_THREADS": "3"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    return done.returncode, done.stderr
