"""Scratch memory, polling and errors: the state of one thread's part in one run."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_DECREF, Py_INCREF

from weirflow.runtime.abi cimport (
    WF_DEADLINE_EXCEEDED, WF_INTERNAL, WF_INVALID_ARGUMENT, WF_OK, WF_RESOURCE_EXHAUSTED,
    WF_UNKNOWN
)
from weirflow.runtime.allocator cimport release
from weirflow.runtime.interrupts cimport raise_caught
from weirflow.runtime.platform cimport atomic_get, nanoseconds
from weirflow.runtime.pool cimport thread_count

from weirflow.ir import errors

cdef enum:
    SIGNALS_EVERY = 20_000_000  # nanoseconds; looking needs the GIL

# For failures of the functions in tensor.pxd, which give no message.
cdef dict CAUSES = {
    WF_DEADLINE_EXCEEDED: "The run took longer than its timeout.",
    WF_RESOURCE_EXHAUSTED: "There is not enough memory.",
    WF_INVALID_ARGUMENT: "A result would have a negative size or too many axes.",
    WF_INTERNAL: "A result does not have the shape that the op's shape function gave.",
}


cdef void open_workspace(Workspace* workspace, double timeout) noexcept nogil:
    workspace.budget = POLL_EVERY
    workspace.deadline = nanoseconds() + <int64_t>(min(timeout, 1e9) * 1e9) if timeout > 0 else 0
    workspace.signals_checked = 0
    workspace.threads = thread_count()
    workspace.scratch, workspace.scratch_size = NULL, 0
    workspace.exception, workspace.outer, workspace.watch = NULL, NULL, NULL
    workspace.message[0] = 0


cdef void open_nested(Workspace* workspace, Workspace* outer) noexcept nogil:
    open_workspace(workspace, 0)
    workspace.outer, workspace.watch, workspace.threads = outer, outer.watch, outer.threads


cdef void close_workspace(Workspace* workspace) noexcept nogil:
    if workspace.scratch:
        release(workspace.scratch, workspace.scratch_size)
        workspace.scratch, workspace.scratch_size = NULL, 0


cdef int poll(Workspace* workspace) noexcept nogil:
    cdef int64_t now = nanoseconds()
    workspace.budget = POLL_EVERY
    if check_deadline(workspace):
        return WF_DEADLINE_EXCEEDED
    if not workspace.signals_checked:
        workspace.signals_checked = now
    elif now - workspace.signals_checked > SIGNALS_EVERY:
        workspace.signals_checked = now
        return check_signals(workspace)
    return WF_OK


cdef int check_deadline(Workspace* workspace) noexcept nogil:
    cdef Workspace* governing = workspace.outer if workspace.outer else workspace
    cdef int64_t deadline = atomic_get(&governing.deadline)
    if deadline and nanoseconds() > deadline:
        return WF_DEADLINE_EXCEEDED
    return WF_OK


cdef int check_signals(Workspace* workspace) noexcept with gil:
    try:
        PyErr_CheckSignals()
        raise_caught()
        if workspace.watch:
            (<object>workspace.watch)()
    except BaseException as error:
        return hold_as_is(workspace, error)
    return WF_OK


cdef int hold_as_is(Workspace* workspace, object exception) noexcept:
    exception._is_final = True
    return hold(workspace, exception)


cdef int hold(Workspace* workspace, object exception) noexcept:
    if not workspace.exception:
        Py_INCREF(exception)
        workspace.exception = <void*>exception
    return WF_UNKNOWN


cdef void forget_failure(Workspace* workspace) noexcept nogil:
    if workspace.exception:
        with gil:
            Py_DECREF(<object>workspace.exception)
        workspace.exception = NULL


cdef object failure(Workspace* workspace, int status, str place):
    if not workspace.exception:
        cause = (<bytes>workspace.message).decode(errors="replace") or CAUSES.get(status, "Failed.")
        return errors.BY_CODE.get(status, errors.UnknownError)(f"{place}: {cause}")
    error = <object>workspace.exception
    Py_DECREF(error)
    workspace.exception = NULL
    return with_place(error, place)


def with_place(error, str place):
    """What a Python kernel raised, as the user sees it. One that stands for several nodes names
    the culprit in the error's `_label`."""
    if not isinstance(error, Exception) or hasattr(error, "_is_final"):
        return error
    if hasattr(error, "_label"):
        place = "".join([error._label, *place.partition(", in iteration ")[1:]])
    if isinstance(error, errors.OpError):
        kind, cause = errors.BY_CODE.get(error.error_code, errors.UnknownError), error.message
    elif isinstance(error, MemoryError):
        kind, cause = errors.ResourceExhaustedError, str(error) or CAUSES[WF_RESOURCE_EXHAUSTED]
    else:
        invalid = isinstance(error, (ValueError, TypeError, IndexError))
        kind = errors.InvalidArgumentError if invalid else errors.UnknownError
        cause = f"{type(error).__name__}: {error}"
    placed = kind(f"{place}: {cause}")
    placed.__cause__ = error.__cause__ if isinstance(error, errors.OpError) else error
    return placed
