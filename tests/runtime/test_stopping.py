"""Ctrl-C and timeouts stop any loop, free its memory, and leave everything usable."""

import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import weirflow as wf

v1 = wf.compat.v1
SOON = v1.RunOptions(timeout_in_ms=5)


def nested(x):
    return wf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, wf.sin(y)), (0, x))[1]


def on_two_devices(x):
    with wf.device("/task:1"):
        x = wf.cos(x)
    with wf.device("/task:0"):
        return wf.sin(x)


STEPS = {
    "nothing": (lambda: wf.constant(0.0), lambda x: x),
    "scalar": (lambda: wf.constant(0.0), wf.cos),
    "nested": (lambda: wf.constant(1.0), nested),
    "devices": (lambda: wf.constant(1.0), on_two_devices),
    "products": (lambda: wf.eye(200), lambda x: (x @ x + x @ wf.transpose(x)) / 2.0),
    "python": (lambda: wf.zeros([600]), lambda x: wf.numpy_function(np.cos, [x], wf.float32)),
    "list": (lambda: wf.TensorArray(wf.float32, 1), lambda x: x.write(0, wf.ones([600]))),
}


def count_to(limit, start, step, each=lambda: None):
    def body(i, x):
        each()
        return i + 1, step(x)

    count, last = wf.while_loop(lambda i, _: i != limit, body, (np.int64(0), start()))
    return count, last.size() if isinstance(last, wf.TensorArray) else last


@pytest.mark.parametrize("kind", STEPS)
def test_a_timeout_stops_an_endless_loop(executor, assert_no_leak, kind):
    with v1.Session(graph=wf.Graph()) as session:
        limit = v1.placeholder(wf.int64, [])
        results = count_to(limit, *STEPS[kind])

        def time_out():
            with pytest.raises(wf.errors.DeadlineExceededError, match="timeout"):
                session.run(results, {limit: -1}, SOON)

        assert_no_leak(time_out)
        assert session.run(results, {limit: 3})[0] == 3


def test_a_session_can_set_a_timeout_for_all_its_runs(executor):
    config = v1.ConfigProto(operation_timeout_in_ms=5)
    with v1.Session(graph=wf.Graph(), config=config) as session:
        endless = count_to(v1.placeholder_with_default(np.int64(-1), []), *STEPS["scalar"])
        with pytest.raises(wf.errors.DeadlineExceededError):
            session.run(endless)


def test_a_timeout_is_noticed_after_each_slow_callback(executor):
    calls = []

    def slow(x):
        calls.append(time.sleep(0.05))
        return x

    with v1.Session(graph=wf.Graph()) as session:
        results = count_to(100, lambda: 0.0, lambda x: wf.numpy_function(slow, [x], wf.float32))
        with pytest.raises(wf.errors.DeadlineExceededError):
            session.run(results, options=SOON)
    assert len(calls) <= 1


def interrupt_once(has_started):
    def watch():
        while not has_started():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


@pytest.fixture
def on_interrupt():
    """Sets the handler. A process that a shell started in the background has none."""
    before = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("kind", STEPS)
def test_ctrl_c_stops_an_endless_loop(executor, on_interrupt, kind):
    on_interrupt(signal.default_int_handler)
    progress = wf.Variable(0)
    run = wf.function(lambda limit: count_to(limit, *STEPS[kind], lambda: progress.assign(1)))
    interrupt_once(lambda: progress.numpy())
    with pytest.raises(KeyboardInterrupt):
        run(wf.constant(-1, wf.int64))
    assert run(wf.constant(3, wf.int64))[0] == 3


class Finalised:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


def loop_with_a_finaliser(trips, action):
    """Counts its iterations, in the first of which a finaliser does this."""
    waiting = [Finalised(action)]

    def step(x):
        return wf.numpy_function(lambda x: waiting.clear() or x, [x], wf.float32)

    return wf.function(lambda: count_to(trips, lambda: 0.0, step)[0], autograph=False)()


@pytest.mark.parametrize("trips", [1, -1])
def test_ctrl_c_is_not_lost_in_a_finaliser(executor, on_interrupt, trips):
    on_interrupt(signal.default_int_handler)
    hook = sys.unraisablehook
    with pytest.raises(KeyboardInterrupt):
        loop_with_a_finaliser(trips, lambda: signal.raise_signal(signal.SIGINT))
    assert sys.unraisablehook is hook
    assert loop_with_a_finaliser(2, lambda: None) == 2


def test_other_errors_of_finalisers_go_where_they_always_do(executor, monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: seen.append(event.exc_type))
    assert loop_with_a_finaliser(2, lambda: 1 / 0) == 2
    assert seen == [ZeroDivisionError]


def test_what_a_signal_handler_raises_arrives_unchanged(executor, on_interrupt):
    def handler(*_):
        raise LookupError("from the handler")

    on_interrupt(handler)
    progress = wf.Variable(0)
    run = wf.function(lambda limit: count_to(limit, *STEPS["scalar"], lambda: progress.assign(1)))
    interrupt_once(lambda: progress.numpy())
    with pytest.raises(LookupError, match=r"^from the handler$"):
        run(wf.constant(-1, wf.int64))


def test_a_loop_sees_what_a_signal_handler_assigns(executor, on_interrupt):
    progress, is_stopped = wf.Variable(0), wf.Variable(False)
    on_interrupt(lambda *_: is_stopped.assign(True))

    @wf.function
    def run():
        while not is_stopped:
            progress.assign(1)
        return is_stopped.read_value()

    interrupt_once(lambda: progress.numpy())
    assert run()
