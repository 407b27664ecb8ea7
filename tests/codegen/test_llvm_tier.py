"""When plans become machine code, and that nothing but their speed changes with it."""

import gc
import os
import threading
import weakref

import numpy as np
import pytest

import weirflow as wf
from weirflow.lowering import tiers
from weirflow.lowering.settings import override

engine = pytest.importorskip("weirflow.codegen.llvm.engine", reason="llvmlite is not installed")


@pytest.fixture(autouse=True)
def automatic():
    with override(executor="auto"):
        yield


def wait_for_the_compiler():
    for thread in threading.enumerate():
        if thread.name == "weirflow compiler":
            thread.join()


class Orbit:
    """A chaotic loop, in which one wrong bit shows. It goes on until `steps` is assigned, and then
    for that many more iterations."""

    def __init__(self):
        self.steps = wf.Variable(np.int64(-1))
        self.function = wf.function(self.run)

    def run(self):
        count, extra, x = np.int64(0), np.int64(0), wf.constant([0.3, 0.6])
        while extra != self.steps:
            x = 3.9 * wf.tanh(x) * (1.0 - x) if count % 3 == 0 else 3.9 * x * (1.0 - x)
            count, extra = count + 1, extra + wf.cast(self.steps >= 0, wf.int64)
        return count, x

    def stop(self):
        self.steps.assign(1000)

    @staticmethod
    def interpreted(count):
        orbit = Orbit()
        orbit.steps.assign(count)
        with override(executor="plan"):
            return orbit.function()[1].numpy()


def after_compiling(monkeypatch, action):
    """Have the compiler's thread call `action` when it is done, however it went."""
    original = tiers._compile

    def compile_then_act(plan, *args):
        try:
            original(plan, *args)
        finally:
            action(plan)

    monkeypatch.setattr(tiers, "_compile", compile_then_act)


def test_a_running_loop_switches_over_and_gives_the_same_bits(monkeypatch):
    orbit, seen = Orbit(), []

    def finish(plan):
        seen.append((plan.code is not None, plan.is_running, threading.current_thread().name))
        orbit.stop()

    after_compiling(monkeypatch, finish)
    count, x = orbit.function()
    wait_for_the_compiler()
    assert seen[0] == (True, 1, "weirflow compiler")
    np.testing.assert_array_equal(x, Orbit.interpreted(count))


def test_the_plan_goes_on_if_the_compiler_fails(monkeypatch):
    orbit, seen = Orbit(), []
    monkeypatch.setattr(engine, "Code", lambda *_: 1 / 0)
    after_compiling(monkeypatch, lambda plan: seen.append(plan.code) or orbit.stop())
    count, x = orbit.function()
    wait_for_the_compiler()
    assert seen == [None]
    np.testing.assert_array_equal(x, Orbit.interpreted(count))


def test_no_call_waits_for_the_compiler(monkeypatch):
    entered, released, original = threading.Event(), threading.Event(), engine.Code

    def held_up(*args):
        entered.set()
        released.wait()
        return original(*args)

    monkeypatch.setattr(engine, "Code", held_up)
    step, x = wf.function(lambda x: wf.sin(x) * 2.0 + wf.exp(x)), wf.constant([0.5, 1.5])
    wanted = step(x).numpy()
    try:
        while not entered.is_set():  # Many short calls make a plan hot too.
            step(x)
        np.testing.assert_array_equal(step(x), wanted)
    finally:
        released.set()
        wait_for_the_compiler()
    np.testing.assert_array_equal(step(x), wanted)


def test_code_is_freed_with_its_function(monkeypatch):
    made, original = [], engine.Code

    def watched(*args):
        made.append(weakref.ref(code := original(*args)))
        return code

    monkeypatch.setattr(engine, "Code", watched)
    function = wf.function(lambda x: wf.while_loop(lambda y: y < 9, lambda y: y * 2, x))
    with override(executor="jit"):
        assert function(wf.constant(1)) == 16
    assert made[0]() is not None
    del function
    gc.collect()
    assert made[0]() is None


def test_the_passes_are_freed_once(monkeypatch):
    freed, base = [], engine.llvm.newpassmanagers.NewPassManager
    original = base._dispose
    monkeypatch.setattr(base, "_dispose", lambda passes: freed.append(original(passes)))
    engine.Code([])
    gc.collect()
    assert len(freed) == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_context_outlives_its_code_though_ctrl_c_cuts_the_finaliser_short(monkeypatch):
    def interrupted(code):
        del code  # Or the traceback, which pytest keeps, would hold it.
        raise KeyboardInterrupt

    def close(resource):
        closed.append(type(resource))
        original(resource)

    cycle = [wf.function(lambda x: wf.while_loop(lambda y: y < 9, lambda y: y * 2, x))]
    with override(executor="jit"):
        assert cycle[0](wf.constant(1)) == 16
    gc.collect()
    closed, original = [], engine.llvm.ffi.ObjectRef.close
    monkeypatch.setattr(engine.llvm.ffi.ObjectRef, "close", close)
    monkeypatch.setattr(engine.Code, "__del__", interrupted)
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert engine.llvm.ExecutionEngine in closed
    assert engine.llvm.ContextRef not in closed


def test_without_llvmlite_only_forcing_it_is_an_error(monkeypatch):
    monkeypatch.setattr(tiers, "has_compiler", lambda: False)

    def count(n):
        return wf.while_loop(lambda i: i < n, lambda i: i + 1, 0)

    assert wf.function(count)(wf.constant(5_000_000)) == 5_000_000
    with override(executor="jit"), pytest.raises(wf.errors.UnavailableError, match="`jit` extra"):
        wf.function(count)(wf.constant(1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_compiling_leaves_the_child_a_compiler(monkeypatch):
    orbit, original = Orbit(), engine.Code
    monkeypatch.setattr(engine, "Code", lambda *args: (orbit.stop(), original(*args))[1])
    orbit.function()  # It ends just as LLVM starts.
    if (child := os.fork()) == 0:
        is_right = False
        try:
            with override(executor="jit"):
                compiled = wf.function(orbit.run)()[1].numpy()
            is_right = (compiled == orbit.function()[1].numpy()).all()
        finally:
            os._exit(0 if is_right else 1)
    wait_for_the_compiler()
    assert os.waitpid(child, 0)[1] == 0


def test_a_model_with_large_weights_is_spared_the_compiler(monkeypatch):
    verdicts, original = [], tiers._would_gain
    monkeypatch.setattr(tiers, "_would_gain", lambda *args: verdicts.append(original(*args)))
    weights, x = wf.ones([2100, 2100]), wf.ones([1, 2100])
    model = wf.function(lambda x: wf.tanh(x @ weights * 0.5 + 1))
    while not verdicts:
        model(x)
    assert verdicts == [False]
