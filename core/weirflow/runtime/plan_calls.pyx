"""A plan as a kernel, so that the scheduler can run it as one node, on any thread."""

cimport cython

from weirflow.runtime.abi cimport WF_OK, WF_RESOURCE_EXHAUSTED, wf_context
from weirflow.runtime.calls cimport DEAR
from weirflow.runtime.context cimport LAST_USE, Call, flags_of
from weirflow.runtime.kernel cimport Kernel
from weirflow.runtime.plan cimport (
    HOT, Machine, Plan, became_hot, interpret, machine_of, new_instance
)
from weirflow.runtime.platform cimport (
    atomic_add, atomic_get, atomic_replace, atomic_set, nanoseconds
)
from weirflow.runtime.tensor cimport Tensor, assign, clear, move
from weirflow.runtime.workspace cimport close_workspace, failure, hold, open_nested

from array import array

cdef enum:
    MOST_IDLE = 16


cdef struct Shared:  # Between all calls of one kernel.
    Pace pace  # first, so that it leads here
    void* owner  # borrowed: the PlanKernel
    int64_t idle[MOST_IDLE]  # atomic: machines' addresses, or 0. A lock might be held at a fork.
    int64_t heat  # atomic: nanoseconds spent running
    int* slots  # of the inputs, of the outputs, and those to clear after a call
    int slot_count


class PlanFailure(BaseException):
    """An error inside a plan, on its way to the scheduler, which knows the loops around it."""

    def within(self, iterations):
        """The error to raise, with these iterations before the plan's own."""
        error, place = self.args
        message = getattr(error, "message", "")
        if not iterations or not message.startswith(place):
            return error
        node, _, inner = place.partition(", in iteration ")
        path = " > ".join([*map(str, iterations), *([inner] if inner else [])])
        placed = type(error)(f"{node}, in iteration {path}{message[len(place):]}")
        placed.__cause__ = error.__cause__
        return placed


@cython.final
cdef class PlanKernel(Kernel):
    """`needs_python` keeps the plan on the thread that called the graph."""

    cdef Shared shared
    cdef Plan plan
    cdef dict instances  # They own the machines, by whose addresses they are found.
    cdef object slots

    def __init__(self, Plan plan, output_dtypes, bint needs_python):
        Kernel.__init__(self, None, None, {}, output_dtypes)
        self.plan, self.instances = plan, {}
        self.slots = array("i", [*plan.inputs, *plan.outputs, *plan.owned_outputs])
        self.shared.slots = <int*><size_t>self.slots.buffer_info()[0]
        self.shared.slot_count, self.shared.owner = len(self.slots), <void*>self
        self.shared.pace.cost, self.shared.pace.needs_python = DEAR, needs_python
        self.code.run, self.code.extra = run_plan, &self.shared


cdef Pace* pace_of(Code* code) noexcept nogil:
    return <Pace*>code.extra if code.run == run_plan else NULL


cdef Machine* new_machine(Shared* shared, Call* call) noexcept with gil:
    cdef PlanKernel kernel = <PlanKernel>shared.owner
    try:
        instance = new_instance(kernel.plan)
        kernel.instances[<size_t>machine_of(instance)] = instance
    except BaseException as error:
        hold(call.workspace, error)
        return NULL
    return machine_of(instance)


cdef int scrap(Shared* shared, Machine* machine, Call* call, int status) noexcept with gil:
    """Free a machine and all that it holds, and pass its failure on, if it had one."""
    cdef PlanKernel kernel = <PlanKernel>shared.owner
    try:
        if status:
            place = kernel.plan.describe(machine.failed, machine.arena[:kernel.plan.arena_size])
            raise PlanFailure(failure(&machine.workspace, status, place), place)
    except BaseException as error:
        hold(call.workspace, error)
    kernel.instances.pop(<size_t>machine)
    return status


cdef Machine* take_idle(Shared* shared) noexcept nogil:
    cdef int64_t address
    cdef int index
    for index in range(MOST_IDLE):
        address = atomic_get(&shared.idle[index])
        if address and atomic_replace(&shared.idle[index], address, 0):
            return <Machine*>address
    return NULL


cdef bint keep_idle(Shared* shared, Machine* machine) noexcept nogil:
    cdef int index
    for index in range(MOST_IDLE):
        if atomic_replace(&shared.idle[index], 0, <int64_t>machine):
            return True
    return False


cdef int run_plan(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef Shared* shared = <Shared*>call.code.extra
    cdef Machine* machine = take_idle(shared)
    machine = machine if machine else new_machine(shared, call)
    if not machine:
        return WF_RESOURCE_EXHAUSTED
    cdef int status = drive(shared, machine, call)
    if not status and keep_idle(shared, machine):
        return WF_OK
    return scrap(shared, machine, call, status)


cdef int drive(Shared* shared, Machine* machine, Call* call) noexcept nogil:
    cdef Tensor* slot
    cdef int index, status = WF_OK
    open_nested(&machine.workspace, call.workspace)
    machine.failed = 0
    for index in range(call.input_count):
        slot = &machine.slots[shared.slots[index]]
        if flags_of(call, index) & LAST_USE:
            status = status or move(slot, call.inputs[index])
        else:
            status = status or assign(slot, call.inputs[index])
    cdef int64_t started = nanoseconds()
    machine.started = started
    status = status or interpret(machine)
    cdef int64_t cost = nanoseconds() - started
    atomic_set(&shared.pace.cost, cost)
    if not status and HOT - cost <= atomic_add(&shared.heat, cost) < HOT:
        status = became_hot(machine)
    close_workspace(&machine.workspace)
    for index in range(call.output_count):
        slot = &machine.slots[shared.slots[call.input_count + index]]
        status = status or assign(call.outputs[index], slot)
    for index in range(call.input_count + call.output_count, shared.slot_count):
        clear(&machine.slots[shared.slots[index]])
    return status
