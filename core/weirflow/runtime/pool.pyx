"""The one thread pool. It serves kernels' inner loops and whole nodes.

A worker spins for a short while after its last work, so that the next op finds it awake, and
then sleeps. Nobody ever waits for a worker to wake: whoever opens a loop starts on it at once,
and takes over the shares of those who have not come.

It does wait for a worker that has begun, and on a busy machine that one may have lost its core.
So the pool keeps an account of the time that sharing saves and wastes. When that is overdrawn,
loops stay on their own threads for a while.
"""

from posix.signal cimport SIG_SETMASK, sigfillset, sigset_t

from weirflow.runtime.platform cimport (
    atomic_add, atomic_get, atomic_replace, atomic_set, nanoseconds, pthread_atfork,
    pthread_cond_broadcast, pthread_cond_init, pthread_cond_t, pthread_cond_wait, pthread_create,
    pthread_detach, pthread_mutex_init, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
    pthread_t, relax
)

from weirflow.runtime.cpus import default_threads


cdef extern from "<signal.h>" nogil:
    int pthread_sigmask(int, const sigset_t*, sigset_t*)


cdef enum:
    MOST_THREADS = 256
    SPIN_NANOSECONDS = 300_000
    WORTH_SHARING = 2_500  # The least work, in nanoseconds, that pays for one more thread.
    CHUNKS_PER_SHARE = 8
    # In nanoseconds. A thread that has lost its core is away for a few milliseconds.
    MOST_CREDIT = 10_000_000
    FRESH_CREDIT = 1_000_000
    TIME_ALONE = 100_000_000
    ALWAYS_SHARED = 20_000_000


cdef struct Share:  # One cache line each.
    int64_t next  # atomic: the first item that nobody has taken
    int64_t end
    int64_t is_claimed  # atomic: some thread goes by this share's number
    int64_t padding[5]


cdef struct Loop:
    int64_t is_owned  # atomic; the owner writes the fields below only while nobody is inside
    int64_t is_open  # atomic
    int64_t inside  # atomic: helpers that may be reading the fields below
    int64_t helped, helpers_time  # atomic: the items that they did, and how long that took
    wf_range_function function
    void* argument
    int64_t chunk
    int share_count
    int64_t credit, alone_until  # for the owner only


cdef Loop loop
cdef Share shares[MOST_THREADS]
cdef int64_t mailboxes[MOST_THREADS]  # atomic: the address of each worker's task, or 0
cdef int64_t news = 0  # atomic: changes whenever there is something to do
cdef int64_t sleepers = 0  # atomic
cdef int64_t wanted = min(default_threads(), MOST_THREADS)  # atomic
cdef int64_t started = 1  # atomic, written under the mutex; number 0 is the caller
cdef pthread_mutex_t mutex
cdef pthread_cond_t bell


cdef void reset() noexcept nogil:
    """Start with no workers, which is also what a forked child has."""
    global started, sleepers
    cdef int worker
    pthread_mutex_init(&mutex, NULL)
    pthread_cond_init(&bell, NULL)
    started, sleepers = 1, 0
    loop.is_owned = loop.is_open = loop.inside = 0
    loop.credit, loop.alone_until = MOST_CREDIT, 0
    for worker in range(MOST_THREADS):
        mailboxes[worker] = 0


reset()
pthread_atfork(NULL, NULL, reset)


cdef int thread_count() noexcept nogil:
    return <int>atomic_get(&wanted)


cdef void start_workers() noexcept nogil:
    cdef pthread_t thread
    cdef sigset_t everything, before
    if atomic_get(&started) >= thread_count():
        return
    pthread_mutex_lock(&mutex)
    sigfillset(&everything)  # Signals are for Python's threads.
    pthread_sigmask(SIG_SETMASK, &everything, &before)
    while started < thread_count():
        if pthread_create(&thread, NULL, work, <void*><size_t>started):
            atomic_set(&wanted, started)
            break
        pthread_detach(thread)
        atomic_add(&started, 1)
    pthread_sigmask(SIG_SETMASK, &before, NULL)
    pthread_mutex_unlock(&mutex)


cdef void* work(void* argument) noexcept nogil:
    cdef int worker = <int><size_t>argument
    cdef int64_t seen
    cdef Task* task
    while True:
        seen = atomic_get(&news)
        task = <Task*>atomic_get(&mailboxes[worker])
        if task:
            task.function(task)
            atomic_set(&mailboxes[worker], 0)
            atomic_set(&task.done, 1)
        if worker < thread_count():
            join(worker)
            spin(seen)
        sleep(seen)


cdef void spin(int64_t seen) noexcept nogil:
    cdef int64_t attempt = 0, until = nanoseconds() + SPIN_NANOSECONDS
    while atomic_get(&news) == seen and (attempt & 63 or nanoseconds() < until):
        attempt += 1
        relax(attempt)


cdef void sleep(int64_t seen) noexcept nogil:
    if atomic_get(&news) != seen:
        return
    pthread_mutex_lock(&mutex)
    atomic_add(&sleepers, 1)
    while atomic_get(&news) == seen:
        pthread_cond_wait(&bell, &mutex)
    atomic_add(&sleepers, -1)
    pthread_mutex_unlock(&mutex)


cdef void announce() noexcept nogil:
    atomic_add(&news, 1)
    if atomic_get(&sleepers):
        pthread_mutex_lock(&mutex)
        pthread_cond_broadcast(&bell)
        pthread_mutex_unlock(&mutex)


cdef int64_t drain(int worker) noexcept nogil:
    """Work through one's own share, and then what is left of the others. Counts the items."""
    cdef Share* share
    cdef int64_t begin, end, done = 0
    cdef int offset
    for offset in range(loop.share_count):
        share = &shares[(worker + offset) % loop.share_count]
        while atomic_get(&share.next) < share.end:
            begin = atomic_add(&share.next, loop.chunk)
            if begin < share.end:
                end = min(begin + loop.chunk, share.end)
                loop.function(loop.argument, begin, end, worker)
                done += end - begin
    return done


cdef bint join(int preferred) noexcept nogil:
    cdef int offset, worker
    cdef int64_t began
    cdef bint joined = False
    if not atomic_get(&loop.is_open):
        return False
    atomic_add(&loop.inside, 1)
    if atomic_get(&loop.is_open):
        for offset in range(loop.share_count):
            worker = (preferred + offset) % loop.share_count
            joined = atomic_replace(&shares[worker].is_claimed, 0, 1)
            if joined:
                began = nanoseconds()
                atomic_add(&loop.helped, drain(worker))
                atomic_add(&loop.helpers_time, nanoseconds() - began)
                break
    atomic_add(&loop.inside, -1)
    return joined


cdef bint help_out() noexcept nogil:
    return join(1)


cdef bint take_loop(double work) noexcept nogil:
    """Become the owner, if there is none and sharing this much work is likely to pay."""
    if not atomic_replace(&loop.is_owned, 0, 1):
        return False
    if loop.alone_until and nanoseconds() >= loop.alone_until:
        loop.alone_until = 0
    if loop.alone_until and work < ALWAYS_SHARED:
        atomic_set(&loop.is_owned, 0)
        return False
    return True


cdef void settle(int64_t own_items, int64_t own_time, int64_t wasted) noexcept nogil:
    """Enter a finished loop in the account. The faster side is the one that kept its core."""
    cdef double saved = loop.helpers_time if loop.helped else 0
    if own_items:
        saved = min(saved, <double>own_time * loop.helped / own_items)
    loop.credit = min(loop.credit + <int64_t>saved - wasted, MOST_CREDIT)
    if loop.credit < 0:
        loop.credit, loop.alone_until = FRESH_CREDIT, nanoseconds() + TIME_ALONE


cdef void parallel_for(
    int threads, int64_t count, double each, wf_range_function function, void* argument
) noexcept nogil:
    cdef int64_t attempt = 0
    cdef int worker
    cdef double worth = min(count * each / WORTH_SHARING, <double>count)
    threads = <int>min(<double>threads, worth) if worth > 0 else 0
    if threads < 2 or not take_loop(count * each):
        if count > 0:
            function(argument, 0, count, 0)
        return
    start_workers()
    cdef int64_t share = (count + threads - 1) // threads
    cdef int64_t chunks = <int64_t>max(1.0, min(<double>CHUNKS_PER_SHARE, worth / threads / 4))
    loop.function, loop.argument, loop.share_count = function, argument, threads
    loop.chunk = (share + chunks - 1) // chunks
    for worker in range(threads):
        shares[worker].next = count * worker // threads
        shares[worker].end = count * (worker + 1) // threads
        shares[worker].is_claimed = worker == 0
    loop.helped = loop.helpers_time = 0
    cdef int64_t opened = nanoseconds()
    atomic_set(&loop.is_open, 1)
    announce()
    cdef int64_t began = nanoseconds()
    cdef int64_t own_items = drain(0)
    cdef int64_t ended = nanoseconds()
    atomic_set(&loop.is_open, 0)
    while atomic_get(&loop.inside):
        attempt += 1
        relax(attempt)
    settle(own_items, ended - began, began - opened + (nanoseconds() - ended if attempt else 0))
    atomic_set(&loop.is_owned, 0)


cdef bint try_submit(Task* task) noexcept nogil:
    cdef int worker
    start_workers()
    task.done = 0
    for worker in range(1, min(thread_count(), atomic_get(&started))):
        if atomic_replace(&mailboxes[worker], 0, <int64_t>task):
            announce()
            return True
    return False


def get_threads():
    """How many threads work on a run, the caller included."""
    return thread_count()


def set_threads(int count):
    """0 goes back to the default."""
    atomic_set(&wanted, min(count if count > 0 else default_threads(), MOST_THREADS))
