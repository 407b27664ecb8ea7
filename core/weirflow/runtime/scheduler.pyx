"""Runs any graph, by a ready queue. `lowering.frame_layout` describes the graph to it.

The calling thread keeps all the books, and runs cheap nodes and Python kernels itself. It takes
cheap nodes first, which opens later iterations and other branches. Dear nodes then go to idle
workers, and the last one it runs itself. While it waits, it helps with the workers' inner loops.

The partitions of all the devices of one process are one graph to it, with frames of their own.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint8_t
from libc.stdio cimport snprintf
from posix.unistd cimport usleep

from weirflow.runtime cimport frames
from weirflow.runtime.abi cimport (
    WF_DEADLINE_EXCEEDED, WF_INVALID_ARGUMENT, WF_OK, WF_RESOURCE_EXHAUSTED
)
from weirflow.runtime.allocator cimport allocate, release
from weirflow.runtime.calls cimport (
    DEAR, cost_of, drop_prepared, forget, needs_python, place_outputs, prepare, run
)
from weirflow.runtime.context cimport CONSTANT, LAST_USE, Call, open_call
from weirflow.runtime.frames cimport (
    Activation, Edge, FrameKind, Iteration, Node, Queue, Run, input_of, path_of, pop, push
)
from weirflow.runtime.interrupts cimport raise_caught, start_catching, stop_catching
from weirflow.runtime.kernel cimport Kernel
from weirflow.runtime.plan_calls cimport Pace, pace_of
from weirflow.runtime.platform cimport atomic_get, atomic_set, relax
from weirflow.runtime.pool cimport Task, help_out, try_submit
from weirflow.runtime.rendezvous cimport Rendezvous
from weirflow.runtime.tensor cimport Tensor, assign, clear, finalize, initialize, move, retain
from weirflow.runtime.timeline cimport MOST_LOOPS, Probe, Start, begin
from weirflow.runtime.values cimport Value, check, new_value, on_host
from weirflow.runtime.workspace cimport (
    Workspace, close_workspace, failure, forget_failure, open_workspace, poll
)

from weirflow.runtime.plan_calls import PlanFailure


cdef struct Table:  # Its entries follow. The collector would empty a list before `__dealloc__`.
    Table* next


cdef struct Job:  # A kernel call with room for its operands.
    Task task
    Job* next  # among those that workers have
    Activation* activation
    int status
    Call call
    Workspace workspace  # used only on a worker
    Workspace* callers  # the scheduler's own
    Tensor* results


cdef void run_job(Task* task) noexcept nogil:
    cdef Job* job = <Job*>task
    job.status = run_kernel(job)
    if job.status:
        cancel(job.callers)


cdef inline int run_kernel(Job* job) noexcept nogil:
    return run_timed(job) if job.activation.node.probe else run(&job.call)


cdef int run_timed(Job* job) noexcept nogil:
    """A worker may read these numbers: an iteration outlives its running nodes."""
    cdef int64_t numbers[MOST_LOOPS]
    cdef int first = MOST_LOOPS
    cdef Iteration* iteration = job.activation.iteration
    while iteration.frame.parent and first:
        first -= 1
        numbers[first] = iteration.number
        iteration = iteration.frame.parent
    cdef Start start = begin()
    cdef int status = run(&job.call)
    (<Probe>job.activation.node.probe).record(start, numbers + first, MOST_LOOPS - first)
    return status


cdef inline void cancel(Workspace* workspace) noexcept nogil:
    """Stop its thread at the next poll, even inside a plan's loop."""
    atomic_set(&workspace.deadline, 1)


cdef inline int64_t weight(Call* call) noexcept nogil:
    cdef Pace* pace = pace_of(call.code) if call.code.extra else NULL
    return atomic_get(&pace.cost) if pace else <int64_t>cost_of(call)


cdef inline bint stays_here(Call* call) noexcept nogil:
    cdef Pace* pace = pace_of(call.code) if call.code.extra else NULL
    return pace.needs_python if pace else needs_python(call)


@cython.final
cdef class Scheduler:
    """One graph, for one run at a time."""

    cdef object layout  # keeps kernels and constants alive
    cdef Table* tables  # owned: the nodes, the frame kinds, and what they point to
    cdef Node* nodes
    cdef FrameKind* kinds
    cdef Tensor* ports  # the feeds, then the fetches
    cdef int node_count, kind_count, feed_count, port_count, most_inputs, most_outputs
    cdef Run state
    cdef Queue dear
    cdef Job* own_job
    cdef Job* running
    cdef Workspace workspace
    cdef Rendezvous rendezvous
    cdef Activation* failed
    cdef readonly int most_iterations  # of one frame at once, in the last run
    cdef readonly int most_kernels  # running at once, in the last run

    def __init__(self, layout):
        cdef int index
        self.layout = layout
        self.feed_count, self.rendezvous = layout.feed_count, Rendezvous(layout.key_count)
        self.ports = <Tensor*>self.table(layout.feed_count + layout.fetch_count, sizeof(Tensor))
        for index in range(layout.feed_count + layout.fetch_count):
            initialize(&self.ports[index])
            self.port_count += 1
        self.nodes = <Node*>self.table(len(layout.nodes), sizeof(Node))
        self.kinds = <FrameKind*>self.table(len(layout.frames), sizeof(FrameKind))
        self.node_count, self.kind_count = len(layout.nodes), len(layout.frames)
        for index in range(self.node_count):
            self.add_node(&self.nodes[index], layout.nodes[index])
        for index in range(self.kind_count):
            self.add_frame(&self.kinds[index], layout.frames[index])

    def __dealloc__(self):
        cdef Table* table
        cdef int index
        for index in range(self.node_count):
            forget(&self.nodes[index].site)
        for index in range(self.port_count):
            finalize(&self.ports[index])
        while self.tables:
            table, self.tables = self.tables, self.tables.next
            PyMem_Free(table)

    cdef void* table(self, size_t count, size_t size) except NULL:
        cdef Table* table = <Table*>PyMem_Calloc(1, sizeof(Table) + count * size)
        if not table:
            raise MemoryError
        table.next, self.tables = self.tables, table
        return table + 1

    cdef int add_node(self, Node* node, spec) except -1:
        cdef Edge* edge
        node.role, node.index, node.number = spec.role, spec.index, spec.number
        node.pending, node.peer, node.input_count = spec.pending, spec.peer, len(spec.fixed)
        node.arrivals[0], node.arrivals[1] = spec.arrivals
        node.child = NULL if spec.child is None else &self.kinds[<int>spec.child.index]
        node.edge_count = len(spec.edges)
        node.edges = edge = <Edge*>self.table(node.edge_count, sizeof(Edge))
        last = {output: index for index, (_, output, _) in enumerate(spec.edges)}
        for index, (target, output, position) in enumerate(spec.edges):
            edge.target, edge.output, edge.input = &self.nodes[<int>target.index], output, position
            edge.is_last = last[output] == index
            edge += 1
        node.fixed = <Tensor**>self.table(node.input_count, sizeof(Tensor*) + 1)
        node.flags = <uint8_t*>(node.fixed + node.input_count)
        for index, fixed in enumerate(spec.fixed):
            if fixed is None:
                node.flags[index] = LAST_USE
            elif isinstance(fixed, int):
                node.fixed[index] = &self.ports[<int>fixed]
            else:
                node.fixed[index], node.flags[index] = on_host(<Value?>fixed), CONSTANT
        if spec.kernel is not None:
            node.code = &(<Kernel?>spec.kernel).code
            node.probe = NULL if spec.probe is None else <void*><Probe?>spec.probe
            self.most_inputs = max(self.most_inputs, node.input_count)
            self.most_outputs = max(self.most_outputs, node.code.output_count)
        return 0

    cdef int add_frame(self, FrameKind* kind, spec) except -1:
        cdef Node* node
        kind.width, kind.enter_count = spec.width, spec.enter_count
        kind.constant_count, kind.exit_count = len(spec.constants), len(spec.exits)
        kind.nodes = <Node**>self.table(len(spec.nodes), sizeof(Node*))
        for member in spec.nodes:
            node = kind.nodes[kind.node_count] = &self.nodes[<int>member.index]
            node.position, node.first_slot = kind.node_count, kind.slot_count
            kind.node_count += 1
            kind.slot_count += node.input_count
        kind.boundary = <Node**>self.table(kind.constant_count + kind.exit_count, sizeof(Node*))
        for index, member in enumerate(spec.constants + spec.exits):
            kind.boundary[index] = &self.nodes[<int>member.index]
            kind.boundary[index].number = index
        return 0

    def __call__(self, feeds, double timeout=0, transport=None):
        cdef int index, status = WF_OK
        cdef Value value
        cdef bint is_catching = start_catching()
        try:
            for index in range(self.feed_count):
                check(assign(&self.ports[index], on_host(<Value?>feeds[index])))
            open_workspace(&self.workspace, timeout)
            self.rendezvous.open(transport)
            if transport is not None:
                watch = transport.check
                self.workspace.watch = <void*>watch
            with nogil:
                status = self.run_all()
            if status:
                raise self.error(status)
            raise_caught()
            results = []
            for index in range(self.feed_count, self.port_count):
                if not self.ports[index].dtype or self.state.root.oldest.outstanding:
                    raise self.layout.stuck(index - self.feed_count)
                value = new_value()
                check(retain(&value.tensor, &self.ports[index]))
                results.append(value)
            if self.state.root.oldest.outstanding:
                raise self.layout.stuck(None)
            return results
        finally:
            stop_catching(is_catching)
            self.clean_up()

    cdef object error(self, int status):
        path = path_of(self.failed.iteration) if self.failed else ()
        place = self.layout.describe(self.failed.node.index if self.failed else None, path)
        error = failure(&self.workspace, status, place)
        return error.within(path) if isinstance(error, PlanFailure) else error

    cdef void clean_up(self) noexcept:
        cdef int index
        if self.state.root:
            frames.discard(self.state.root)
            self.state.root = NULL
        for index in range(self.kind_count):
            frames.free_spare(&self.kinds[index])
        for index in range(self.port_count):
            clear(&self.ports[index])
            self.ports[index].dtype = 0
        close_workspace(&self.workspace)

    cdef int run_all(self) noexcept nogil:
        cdef int status = WF_OK
        cdef int64_t attempt = 0
        self.failed, self.running, self.dear.first, self.most_kernels = NULL, NULL, NULL, 1
        self.own_job = self.new_job()
        if not self.own_job:
            return WF_RESOURCE_EXHAUSTED
        frames.start(&self.state, &self.kinds[0])
        while not status and not self.state.status:
            if self.workspace.budget < 0:  # Also keeps an endless cheap loop from starving others.
                status = poll(&self.workspace) or self.collect() or self.listen(False)
                status = status or self.step_dear()
            elif self.state.ready.first:
                status = self.step(pop(&self.state.ready))
            elif self.running and self.has_finished_job():
                status, attempt = self.collect(), 0
            elif self.dear.first:
                status = self.step_dear()
            elif self.running:
                status, attempt = self.listen(False), self.wait(attempt)
            elif self.rendezvous.awaited:
                status = self.listen(True)
            else:
                break
        if self.running:
            status = self.wind_down(status)
        self.free_job(self.own_job)
        self.most_iterations = self.state.widest
        return status or (WF_RESOURCE_EXHAUSTED if self.state.status else WF_OK)

    cdef int wind_down(self, int status) noexcept nogil:
        """After a failure, stop the workers and wait, since their inputs must outlive them."""
        cdef Job* job = self.running
        cdef int64_t attempt = 0
        while job:
            cancel(&job.workspace)
            job = job.next
        while self.running:
            attempt, job = self.wait(attempt), self.take_finished_job()
            if job and job.status not in (WF_OK, WF_DEADLINE_EXCEEDED):
                if status == WF_DEADLINE_EXCEEDED:  # It is this job that stopped us.
                    status = self.adopt_failure(job)
            if job:
                forget_failure(&job.workspace)
                self.free_job(job)
        return status

    cdef inline int listen(self, bint is_idle) noexcept nogil:
        self.workspace.budget -= 50_000 * is_idle
        return self.rendezvous.collect(&self.state, &self.workspace, is_idle)

    cdef int64_t wait(self, int64_t attempt) noexcept nogil:
        self.workspace.budget -= 1000
        if help_out():
            return 0
        if attempt > 5000:
            usleep(50)
        relax(attempt)
        return attempt + 1

    cdef inline int step(self, Activation* activation) noexcept nogil:
        cdef Node* node = activation.node
        cdef const char* fault = ""
        cdef int status = WF_OK
        self.workspace.budget -= 50
        if node.role == frames.KERNEL and not activation.dead:
            status = self.set_up(self.own_job, activation)
            if not status and (
                weight(&self.own_job.call) >= DEAR or stays_here(&self.own_job.call)
            ):
                push(&self.dear, activation)
                return WF_OK
            return self.finish(self.own_job, status or self.run_here())
        if node.role == frames.SEND or node.role == frames.RECV:
            return self.rendezvous.arrive(&self.state, activation, &self.workspace)
        if node.role == frames.KERNEL:
            frames.route(&self.state, activation, NULL)
        elif node.role != frames.FETCH:
            status = frames.step_control(&self.state, activation, &fault)
        elif activation.dead:
            status, fault = WF_INVALID_ARGUMENT, "It is dead: its branch was not taken."
        else:
            status = move(&self.ports[self.feed_count + node.number], input_of(activation, 0))
        if status:
            snprintf(self.workspace.message, sizeof(self.workspace.message), "%s", fault)
            self.failed = activation
            return status
        frames.complete(&self.state, activation)
        return WF_OK

    cdef int step_dear(self) noexcept nogil:
        """Hand the next dear node to a worker if another waits behind it, or else run it."""
        if not self.dear.first:
            return WF_OK
        cdef Activation* activation = pop(&self.dear)
        cdef int status = self.set_up(self.own_job, activation)
        cdef Job* job = self.own_job
        cdef int count = 1
        if status or stays_here(&job.call) or not self.dear.first or self.workspace.threads < 2:
            return self.finish(job, status or self.run_here())
        cdef Job* spare = self.new_job()
        status = place_outputs(&job.call) if spare else WF_RESOURCE_EXHAUSTED
        open_workspace(&job.workspace, 0)
        job.call.workspace, job.callers = &job.workspace, &self.workspace
        if status or not try_submit(&job.task):
            self.free_job(spare)
            job.call.workspace = &self.workspace
            self.workspace.budget -= weight(&job.call)
            return self.finish(job, status or run_kernel(job))
        if job.call.prepared:
            job.call.prepared.references += 1
        job.next, self.running, self.own_job = self.running, job, spare
        while job:
            job, count = job.next, count + 1
        self.most_kernels = max(self.most_kernels, count)
        return WF_OK

    cdef inline int set_up(self, Job* job, Activation* activation) noexcept nogil:
        cdef Node* node = activation.node
        cdef int index
        job.activation = activation
        open_call(&job.call, node.code, &self.workspace)
        job.call.input_count, job.call.input_flags = node.input_count, node.flags
        for index in range(node.input_count):
            job.call.inputs[index] = input_of(activation, index)
        return prepare(&node.site, &job.call)

    cdef inline int run_here(self) noexcept nogil:
        self.workspace.budget -= weight(&self.own_job.call)
        return place_outputs(&self.own_job.call) or run_kernel(self.own_job)

    cdef inline int finish(self, Job* job, int status) noexcept nogil:
        cdef int index
        if status:
            self.failed = job.activation
            return status
        frames.route(&self.state, job.activation, job.results)
        for index in range(job.call.output_count):
            clear(&job.results[index])
        frames.complete(&self.state, job.activation)
        return WF_OK

    cdef Job** has_finished_job(self) noexcept nogil:
        cdef Job** link = &self.running
        while link[0] and not atomic_get(&link[0].task.done):
            link = &link[0].next
        return link if link[0] else NULL

    cdef Job* take_finished_job(self) noexcept nogil:
        cdef Job** link = self.has_finished_job()
        if not link:
            return NULL
        cdef Job* job = link[0]
        link[0] = job.next
        drop_prepared(job.call.prepared)
        close_workspace(&job.workspace)
        return job

    cdef int collect(self) noexcept nogil:
        cdef Job* job = self.take_finished_job()
        if not job:
            return WF_OK
        cdef int status = self.adopt_failure(job) if job.status else self.finish(job, WF_OK)
        self.free_job(job)
        return status

    cdef int adopt_failure(self, Job* job) noexcept nogil:
        forget_failure(&self.workspace)
        self.failed, self.workspace.message = job.activation, job.workspace.message
        self.workspace.exception, job.workspace.exception = job.workspace.exception, NULL
        return job.status

    cdef inline size_t job_size(self) noexcept nogil:
        cdef size_t pointers = self.most_inputs + self.most_outputs
        return sizeof(Job) + self.most_outputs * sizeof(Tensor) + pointers * sizeof(Tensor*)

    cdef Job* new_job(self) noexcept nogil:
        cdef Job* job = <Job*>allocate(self.job_size())
        cdef int index
        if job:
            job.task.function, job.results = run_job, <Tensor*>(job + 1)
            job.call.outputs = <Tensor**>(job.results + self.most_outputs)
            job.call.inputs = job.call.outputs + self.most_outputs
            for index in range(self.most_outputs):
                initialize(&job.results[index])
                job.call.outputs[index] = &job.results[index]
        return job

    cdef void free_job(self, Job* job) noexcept nogil:
        cdef int index
        for index in range(self.most_outputs if job else 0):
            finalize(&job.results[index])
        release(job, self.job_size())
