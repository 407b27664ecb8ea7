"""Runs a plan: a list of kernel calls and jumps over slots. `lowering.plans` lays it out.

A slot is a tensor. Small ones of known shape have their place in the arena for good. A kernel
call starts out general, and replaces itself with something shorter once it knows that its shapes
cannot change: in the end, with the kernel's own `run`. A steady loop over small tensors then
allocates nothing, counts no reference and takes no lock.

Each concurrent run has an `Instance` of its own, which later runs reuse.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from weirflow.runtime.abi cimport WF_OK, WF_RESOURCE_EXHAUSTED, wf_context
from weirflow.runtime.allocator cimport allocate_zeroed, release
from weirflow.runtime.calls cimport cost_of, forget, place_outputs, prepare, run
from weirflow.runtime.context cimport CONSTANT, INVARIANT, LAST_USE, Prepared, open_call
from weirflow.runtime.interrupts cimport raise_caught, start_catching, stop_catching
from weirflow.runtime.kernel cimport Kernel
from weirflow.runtime.lists cimport List
from weirflow.runtime.platform cimport atomic_get, atomic_set, nanoseconds
from weirflow.runtime.tensor cimport (
    Buffer, assign, clear, finalize, initialize, move, retain
)
from weirflow.runtime.values cimport Value, check, new_value, on_host, set_dims
from weirflow.runtime.workspace cimport (
    close_workspace, failure, hold_as_is, open_workspace, poll
)

cpdef enum Opcode:
    KERNEL  # call, then release `others`
    COPY  # `number` bytes within the arena
    ASSIGN
    MOVE
    RELEASE
    ENTER_LOOP  # zero the index in `target`, and reset the kernels that packed its invariants
    HEAD  # of the plan or a loop: if that has been compiled, call it and jump past it
    REPEAT  # step the index in `target`, poll, and jump
    JUMP
    JUMP_UNLESS  # the bool in `source` is true
    JUMP_UNLESS_EQUAL  # the int32 in `source` is `number`
    RETURN

FLAGS = {"last_use": LAST_USE, "invariant": INVARIANT, "constant": CONSTANT}

cdef wf_function ACTIONS[6]

cdef enum:
    DIRECT_COST = 1_000  # Dearer kernels stay on a path that counts their cost, and polls.
    SAMPLE_EVERY = 16  # brief runs between looks at the clock


cdef inline int finish(Instruction* step, int status) noexcept nogil:
    cdef Machine* machine = <Machine*>step.call.workspace
    cdef int index
    for index in range(step.other_count):
        clear(&machine.slots[step.others[index]])
    return status or (poll_machine(machine) if machine.workspace.budget < 0 else WF_OK)


cdef int call_general(wf_context* context) noexcept nogil:
    cdef Instruction* step = <Instruction*>context
    cdef int status = prepare(step.site, &step.call) or call_prepared(context)
    if not status and step.call.prepared:
        step.execute = shortest_path(step)
    return status


cdef int call_prepared(wf_context* context) noexcept nogil:
    cdef Instruction* step = <Instruction*>context
    step.call.workspace.budget -= <int64_t>cost_of(&step.call)
    return finish(step, place_outputs(&step.call) or run(&step.call))


cdef int call_intrinsic(wf_context* context) noexcept nogil:
    """The runtime's own kernels, which have no `prepare`."""
    cdef Instruction* step = <Instruction*>context
    cdef Call* call = &step.call
    if call.input_count:
        call.workspace.budget -= call.inputs[call.input_count - 1].count >> 2
    return finish(step, call.code.run(context))


cdef wf_function shortest_path(Instruction* step) noexcept nogil:
    cdef Call* call = &step.call
    cdef Prepared* prepared = call.prepared
    cdef int index
    if prepared.reads_variables or prepared.needs_python:
        return call_general
    for index in range(call.input_count):
        if not call.inputs[index].has_fixed_shape:
            return call_general
    for index in range(call.output_count):
        if not call.outputs[index].has_fixed_data or not prepared.outputs[index].dims:
            return call_prepared
        if prepared.outputs[index].sharing and not call.is_in_place:
            return call_prepared
    if step.other_count or not prepared.run or prepared.cost > DIRECT_COST:
        return call_prepared
    return prepared.run


cdef int copy_bytes(wf_context* context) noexcept nogil:
    cdef Instruction* step = <Instruction*>context
    if step.number == 8:
        memcpy(step.target.data, step.source.data, 8)
    elif step.number == 4:
        memcpy(step.target.data, step.source.data, 4)
    else:
        memcpy(step.target.data, step.source.data, step.number)
    return WF_OK


cdef int assign_slot(wf_context* context) noexcept nogil:
    return assign((<Instruction*>context).target, (<Instruction*>context).source)


cdef int move_slot(wf_context* context) noexcept nogil:
    return move((<Instruction*>context).target, (<Instruction*>context).source)


cdef int release_slot(wf_context* context) noexcept nogil:
    clear((<Instruction*>context).target)
    return WF_OK


cdef int enter_loop(wf_context* context) noexcept nogil:
    cdef Instruction* step = <Instruction*>context
    cdef Instruction* inner
    cdef int index
    (<int64_t*>step.target.data)[0] = 0
    for index in range(step.other_count):
        inner = (<Machine*>step.call.workspace).instructions + step.others[index]
        if inner.site.packs_invariants:
            forget(inner.site)
            inner.execute, inner.call.prepared = call_general, NULL
    return WF_OK


cdef int poll_machine(Machine* machine) noexcept nogil:
    if machine.started and nanoseconds() - machine.started > HOT:
        machine.started = 0
        return became_hot(machine)
    return poll(&machine.workspace)


cdef int became_hot(Machine* machine) noexcept with gil:
    cdef Plan plan = <Plan>machine.plan
    notify, plan.on_hot = plan.on_hot, None
    try:
        if notify is not None:
            notify(plan)
    except BaseException as error:
        return hold_as_is(&machine.workspace, error)
    return WF_OK


cdef int interpret(Machine* machine) noexcept nogil:
    cdef Instruction* first = machine.instructions
    cdef Instruction* step = first
    cdef compiled_function compiled
    cdef int status = WF_OK
    while not status:
        if step.execute:
            status = step.execute(<wf_context*>step)
            if not status:
                step += 1
        elif step.opcode == JUMP_UNLESS:
            step = step + 1 if (<uint8_t*>step.source.data)[0] else first + step.jump
        elif step.opcode == JUMP_UNLESS_EQUAL:
            step = step + 1 if (<int32_t*>step.source.data)[0] == step.number else first + step.jump
        elif step.opcode == JUMP:
            step = first + step.jump
        elif step.opcode == REPEAT:
            (<int64_t*>step.target.data)[0] += 1
            machine.workspace.budget -= step.number
            if machine.workspace.budget < 0:
                status = poll_machine(machine)
            if not status:
                step = first + step.jump
        elif step.opcode == HEAD:
            compiled = <compiled_function>atomic_get(&machine.compiled[step.number])
            if not compiled:
                step += 1
                continue
            status = compiled(machine.arena, first, machine)
            if status:
                return status
            step = first + step.jump
        else:
            return WF_OK
    machine.failed = step - first
    return status


cdef tuple sharing_key(spec):
    """All that its `prepare` can see, if that includes a large constant and never changes."""
    cdef int flags
    cdef bint has_weights = False
    key = [spec.kernel]
    for slot, flags in zip(spec.inputs, spec.flags):
        if slot.dims is None or flags & (INVARIANT | CONSTANT) == INVARIANT:
            return None
        key.append((slot.dims, slot.storage if flags & CONSTANT else None))
        has_weights = has_weights or (flags & CONSTANT and slot.count > 256)
    return tuple(key) if has_weights else None


@cython.final
@cython.internal
cdef class Instance:
    cdef Machine machine
    cdef void* block  # owns the arena, slots, instructions and their operands
    cdef size_t size
    cdef Py_ssize_t slot_count, instruction_count

    def __cinit__(self, Plan plan):
        # Each operand takes a pointer and a flag, and each of `others` an int: 16 bytes cover it.
        cdef size_t words = sum(
            [len(step.inputs) + len(step.outputs) + len(step.others) for step in plan.instructions]
        )
        cdef size_t slots_size = len(plan.slots) * sizeof(Tensor)
        cdef size_t code_size = len(plan.instructions) * sizeof(Instruction)
        self.size = plan.arena_size + slots_size + code_size + 16 * words
        self.block = allocate_zeroed(self.size)
        if not self.block:
            check(WF_RESOURCE_EXHAUSTED)
        self.machine.arena = <char*>self.block
        self.machine.slots = <Tensor*>(self.machine.arena + plan.arena_size)
        self.machine.instructions = <Instruction*>(<char*>self.machine.slots + slots_size)
        self.machine.compiled, self.machine.plan = plan.compiled, <void*>plan
        for slot in plan.slots:
            self.add_slot(slot)
        cdef char* operands = <char*>self.machine.instructions + code_size
        for instruction in plan.instructions:
            operands = self.add_instruction(instruction, operands)
        self.share_sites(plan)

    cdef int share_sites(self, Plan plan) except -1:
        """Weights that many steps use alike, as in an unrolled loop, are packed only once."""
        cdef Instruction* steps = self.machine.instructions
        cdef Py_ssize_t index, first
        firsts = {}
        for index, spec in enumerate(plan.instructions):
            key = sharing_key(spec) if steps[index].opcode == KERNEL else None
            first = index if key is None else firsts.setdefault(key, index)
            steps[index].site = &steps[first].own_site
        return 0

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.instruction_count):
            forget(&self.machine.instructions[index].own_site)
        for index in range(self.slot_count):
            finalize(&self.machine.slots[index])
        release(self.block, self.size)

    cdef int add_slot(self, slot) except -1:
        cdef Tensor* tensor = &self.machine.slots[self.slot_count]
        initialize(tensor)
        self.slot_count += 1
        if slot.dims is not None:
            set_dims(tensor, slot.dtype.as_datatype_enum, tuple(slot.dims))
            tensor.has_fixed_shape = True
        if slot.offset is not None:
            tensor.data, tensor.has_fixed_data = self.machine.arena + <size_t>slot.offset, True
        if slot.constant is not None:
            check(assign(tensor, on_host(<Value?>slot.constant)))
        return 0

    cdef char* add_instruction(self, spec, char* operands) except NULL:
        cdef Instruction* step = &self.machine.instructions[self.instruction_count]
        cdef Tensor* slots = self.machine.slots
        cdef Py_ssize_t index, count = len(spec.inputs) + len(spec.outputs)
        self.instruction_count += 1
        step.opcode, step.jump, step.number = spec.opcode, spec.jump, spec.number
        step.call.workspace = &self.machine.workspace
        step.others, step.other_count = <int*>(operands + 12 * count), len(spec.others)
        for index in range(step.other_count):
            step.others[index] = spec.others[index]
        if step.opcode != KERNEL:
            step.source = slots + <Py_ssize_t>spec.inputs[0].index if spec.inputs else NULL
            step.target = slots + <Py_ssize_t>spec.outputs[0].index if spec.outputs else NULL
            step.execute = ACTIONS[step.opcode] if step.opcode <= ENTER_LOOP else NULL
            return operands + 16 * (count + step.other_count)
        open_call(&step.call, &(<Kernel?>spec.kernel).code, &self.machine.workspace)
        step.call.input_count = len(spec.inputs)
        step.call.inputs = <Tensor**>operands
        step.call.outputs = step.call.inputs + step.call.input_count
        step.call.input_flags = <uint8_t*>(operands + 8 * count)
        for index, slot in enumerate([*spec.inputs, *spec.outputs]):
            step.call.inputs[index] = slots + <Py_ssize_t>slot.index
        for index in range(step.call.input_count):
            step.call.input_flags[index] = spec.flags[index]
        step.call.is_in_place = len(spec.outputs) == 1 and spec.outputs[0] in spec.inputs
        is_intrinsic = step.call.code.run != NULL and step.call.code.prepare == NULL
        step.execute = call_intrinsic if is_intrinsic else call_general
        return operands + 16 * (count + step.other_count)


cdef object new_instance(Plan plan):
    return Instance(plan)


cdef Machine* machine_of(object instance) noexcept:
    return &(<Instance>instance).machine


ACTIONS[<int>COPY], ACTIONS[<int>ASSIGN], ACTIONS[<int>MOVE] = copy_bytes, assign_slot, move_slot
ACTIONS[<int>RELEASE], ACTIONS[<int>ENTER_LOOP] = release_slot, enter_loop


@cython.final
cdef class Plan:
    """A function from a list of eager tensors to a list of them.

    `describe(instruction_index, arena_bytes)` says where an error happened. A plan that
    `is_brief` keeps the GIL. `on_hot(plan)` is called once, when the plan has run for long.
    """

    def __init__(self, slots, instructions, arena_size, inputs, outputs, describe, is_brief):
        self.slots, self.instructions, self.describe = slots, instructions, describe
        self.arena_size = (arena_size + 63) // 64 * 64
        self.inputs, self.outputs = [s.index for s in inputs], [s.index for s in outputs]
        self.owned_outputs = [s.index for s in outputs if s.offset is None and s.constant is None]
        self.is_brief, self.idle = is_brief, []
        self.table = bytearray(8 * (1 + sum([i.opcode == HEAD for i in instructions])))
        self.compiled = <int64_t*><char*>self.table

    def __call__(self, inputs, double timeout=0):
        return self.call(inputs, timeout)

    def install(self, Py_ssize_t head, int64_t address):
        """Have runs, those under way too, call this code for the HEAD of that number."""
        if not 0 <= head < len(self.table) // 8:
            raise IndexError(head)
        atomic_set(&self.compiled[head], address)

    cdef list call(self, object inputs, double timeout):
        cdef Instance instance = self.idle.pop() if self.idle else Instance(self)
        cdef Machine* machine = &instance.machine
        cdef Value value
        cdef Py_ssize_t index
        cdef int status
        cdef bint is_catching = False
        cdef list results = []
        if len(inputs) != len(self.inputs):
            raise TypeError(f"The graph takes {len(self.inputs)} tensors, not {len(inputs)}.")
        for index in range(len(self.inputs)):
            value = <Value?>inputs[index]
            check(assign(&machine.slots[<Py_ssize_t>self.inputs[index]], on_host(value)))
        open_workspace(&machine.workspace, timeout)
        self.runs += 1
        cdef bint is_sampled = not self.is_brief or self.runs % SAMPLE_EVERY == 0
        cdef bint is_timed = is_sampled and self.on_hot is not None
        cdef int64_t started = nanoseconds() if is_timed else 0
        machine.started = started
        if self.is_brief and not self.is_compiling:
            status = interpret(machine)
        else:
            self.is_running += 1
            is_catching = start_catching()
            with nogil:
                status = interpret(machine)
            stop_catching(is_catching)
            self.is_running -= 1
        close_workspace(&machine.workspace)
        if started and not status:
            self.heat += (nanoseconds() - started) * (SAMPLE_EVERY if self.is_brief else 1)
            if self.heat > HOT and self.runs > 1:
                status = became_hot(machine)
        if status:  # The instance is dropped, and all that it holds with it.
            place = self.describe(machine.failed, machine.arena[:self.arena_size])
            raise failure(&machine.workspace, status, place)
        if is_catching:
            raise_caught()
        for slot in self.outputs:
            value = new_value()
            check(retain(&value.tensor, &machine.slots[<Py_ssize_t>slot]))
            results.append(value)
        for slot in self.owned_outputs:
            clear(&machine.slots[<Py_ssize_t>slot])
        self.idle.append(instance)
        return results


# For compiled code.
LAYOUT = {
    "instruction_size": sizeof(Instruction),
    "execute": <size_t>&(<Instruction*>NULL).execute,
    "budget": <size_t>&(<Machine*>NULL).workspace.budget,
    "failed": <size_t>&(<Machine*>NULL).failed,
    "slots": <size_t>&(<Machine*>NULL).slots,
    "tensor_size": sizeof(Tensor),
    "data": <size_t>&(<Tensor*>NULL).data,
    "buffer": <size_t>&(<Tensor*>NULL).buffer,
    "owner": <size_t>&(<Buffer*>NULL).owner,
    "length": <size_t>&(<List*>NULL).length,
    "capacity": <size_t>&(<List*>NULL).capacity,
    "is_boxed": <size_t>&(<List*>NULL).is_boxed,
    "item_bytes": <size_t>&(<List*>NULL).item_bytes,
    "block": <size_t>&(<List*>NULL).block,
    "present": <size_t>&(<List*>NULL).present,
    "poll": <size_t>poll_machine,
}
