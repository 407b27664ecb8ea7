from libc.stdint cimport int64_t

cdef enum:
    POLL_EVERY = 500_000  # estimated nanoseconds of work between looks at the clock


cdef struct Workspace:  # What one thread needs while it runs kernels, and how its run failed.
    int64_t budget  # estimated nanoseconds until the next poll
    int64_t deadline  # atomic; on the monotonic clock; 0 for none
    int64_t signals_checked  # when
    int threads  # fixed for the run, since kernels size scratch memory by it
    void* scratch  # owned
    size_t scratch_size
    void* exception  # owned: what a Python kernel or a signal handler raised, or NULL
    Workspace* outer  # in a plan that is one node: the scheduler's, whose deadline holds
    void* watch  # borrowed: called whenever signals are checked, and may raise; or NULL
    char message[512]  # empty unless a kernel gave one


cdef void open_workspace(Workspace* workspace, double timeout) noexcept nogil  # 0: no timeout
cdef void open_nested(Workspace* workspace, Workspace* outer) noexcept nogil
cdef void close_workspace(Workspace* workspace) noexcept nogil
cdef int poll(Workspace* workspace) noexcept nogil  # for Ctrl-C and the deadline; a wf_status
cdef int check_deadline(Workspace* workspace) noexcept nogil
cdef int hold(Workspace* workspace, object exception) noexcept  # keep it for `failure`
cdef int hold_as_is(Workspace* workspace, object exception) noexcept  # which will not reword it
cdef void forget_failure(Workspace* workspace) noexcept nogil
cdef object failure(Workspace* workspace, int status, str place)  # the exception to raise
