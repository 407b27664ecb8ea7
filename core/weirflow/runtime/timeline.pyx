"""Times kernel calls for a profile. Each node has a probe, which adds up all its calls and writes
the first few to the timeline. `inspection.probes` puts the probes in place."""

cimport cython
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from weirflow.runtime.abi cimport WF_OK, wf_context, wf_kernel
from weirflow.runtime.context cimport Call
from weirflow.runtime.kernel cimport export
from weirflow.runtime.platform cimport nanoseconds, spin_lock, spin_unlock


cdef extern from "Python.h" nogil:
    unsigned long PyThread_get_thread_ident()


cdef extern from * nogil:
    """static __thread int64_t covered;"""
    # The time that this thread's calls have accounted for. A callback that runs ops is thereby
    # not charged for them a second time.
    int64_t covered

cdef enum:
    EVENT_WORDS = 5  # probe, thread, start, end, depth; then that many iteration numbers


cdef Start begin() noexcept nogil:
    return Start(nanoseconds(), covered)


def now():
    """What `Probe.stop` takes. Its first item is the time, in nanoseconds."""
    cdef Start start = begin()
    return start.time, start.covered


@cython.final
cdef class Timeline:
    """Keeps the first `calls_each` calls of each probe, and `most` in all."""

    def __init__(self, int64_t calls_each, int64_t most):
        self.calls_each, self.room = calls_each, most

    def __dealloc__(self):
        free(self.words)

    cdef bint reserve(self, int64_t words) noexcept nogil:
        # Not from the allocator, whose peak is being measured.
        cdef int64_t capacity = 2 * self.capacity + 4096
        cdef void* block
        if self.used + words > self.capacity:
            block = realloc(self.words, capacity * sizeof(int64_t))
            if not block:
                return False
            self.words, self.capacity = <int64_t*>block, capacity
        return True

    def close(self):
        """Ignore later calls. Returns each event's probe number, thread, start, end, iterations."""
        cdef int64_t at = 0
        cdef int64_t* event
        with nogil:
            spin_lock(&self.lock)
            self.is_closed = True
            spin_unlock(&self.lock)
        events = []
        while at < self.used:
            event = self.words + at
            iterations = tuple([event[EVENT_WORDS + index] for index in range(event[4])])
            events.append((event[0], <unsigned long>event[1], event[2], event[3], iterations))
            at += EVENT_WORDS + event[4]
        return events


@cython.final
cdef class Probe(Kernel):
    """As a plan's kernel, it takes what `START` gave, and then the index of each enclosing loop."""

    def __init__(self, Timeline timeline not None):
        self.timeline, self.number = timeline, timeline.probe_count
        timeline.probe_count += 1
        self.code.run = stop_kernel
        self.code.python = <void*>self  # Never called: it leads `stop_kernel` back here.

    def stop(self, started):
        self.record(Start(started[0], started[1]), NULL, 0)

    cdef void record(self, Start start, const int64_t* iterations, int depth) noexcept nogil:
        global covered
        cdef int64_t end = nanoseconds()
        cdef int64_t inner = covered - start.covered
        cdef int64_t* event
        covered = start.covered + end - start.time
        spin_lock(&self.timeline.lock)
        if not self.timeline.is_closed:
            self.calls += 1
            self.nanoseconds += end - start.time - inner
            if (
                self.calls <= self.timeline.calls_each
                and self.timeline.room
                and self.timeline.reserve(EVENT_WORDS + depth)
            ):
                event = self.timeline.words + self.timeline.used
                event[0], event[1] = self.number, PyThread_get_thread_ident()
                event[2], event[3], event[4] = start.time, end, depth
                if depth:
                    memcpy(event + EVENT_WORDS, iterations, depth * sizeof(int64_t))
                self.timeline.used += EVENT_WORDS + depth
                self.timeline.room -= 1
            else:
                self.timeline.dropped += 1
        spin_unlock(&self.timeline.lock)


cdef int start_kernel(wf_context* context) noexcept nogil:
    """Its input is a place in the arena, which it fills."""
    (<Start*>context.inputs[0].data)[0] = begin()
    return WF_OK


cdef int stop_kernel(wf_context* context) noexcept nogil:
    cdef int64_t iterations[MOST_LOOPS]
    cdef int index, depth = min(context.input_count - 1, MOST_LOOPS)
    for index in range(depth):
        iterations[index] = (<int64_t*>context.inputs[1 + index].data)[0]
    (<Probe>(<Call*>context).code.python).record(
        (<Start*>context.inputs[0].data)[0], iterations, depth
    )
    return WF_OK


cdef wf_kernel starter
START = Kernel(export(&starter, start_kernel), None, {}, ())
