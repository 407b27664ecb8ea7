"""Catches a Ctrl-C that lands in a finaliser during a run.

Python raises KeyboardInterrupt in whatever code comes next, and the collector may run a `__del__`
or a weak reference's callback in the middle of any Python kernel. What those raise goes to
`sys.unraisablehook` and no further, so an endless loop would go on. While the main thread is in a
run, the hook is ours.
"""

from cpython.pythread cimport PyThread_get_thread_ident

import os
import sys

cdef dict system = vars(sys)
cdef size_t main_thread = 0  # Found by the first run: eager programs need not import `threading`.
cdef object outer_hook = None, caught = None


def _hook(unraisable):
    """It runs no bytecode, so no signal interrupts it in turn."""
    global caught
    if is_main_thread() and isinstance(unraisable.exc_value, (KeyboardInterrupt, SystemExit)):
        caught = unraisable.exc_value
    else:
        (outer_hook or sys.__unraisablehook__)(unraisable)


cdef object hook = _hook


def _after_fork():
    global main_thread
    if not is_main_thread():  # The run that may be under way is not in this process.
        stop_catching(True)
        main_thread = PyThread_get_thread_ident()


os.register_at_fork(after_in_child=_after_fork)


cdef inline bint is_main_thread() noexcept:
    return <size_t>PyThread_get_thread_ident() == main_thread


cdef bint start_catching() except -1:
    global outer_hook, caught, main_thread
    if not main_thread:
        from threading import main_thread as find

        main_thread = find().ident
    current = system.get("unraisablehook")
    if current is hook or not is_main_thread():
        return False
    outer_hook, caught, system["unraisablehook"] = current, None, hook
    return True


cdef void stop_catching(bint has_started) noexcept:
    if has_started and system.get("unraisablehook") is hook:
        system["unraisablehook"] = outer_hook


cdef int raise_caught() except -1:
    global caught
    if caught is None or not is_main_thread():
        return 0
    error, caught = caught, None
    raise error
