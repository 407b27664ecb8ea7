from libc.stdint cimport int64_t

from weirflow.runtime.abi cimport wf_function
from weirflow.runtime.calls cimport Site
from weirflow.runtime.context cimport Call
from weirflow.runtime.tensor cimport Tensor
from weirflow.runtime.workspace cimport Workspace


cdef enum:
    HOT = 30_000_000  # nanoseconds of running, after which compiling is worth a try


cdef struct Machine  # One run's memory. Compiled code reads these fields by their offsets.

ctypedef int (*compiled_function)(char* arena, void* instructions, Machine*) noexcept nogil


cdef struct Instruction:
    Call call  # first, so that a kernel's `run` can stand in `execute` itself
    wf_function execute  # NULL for jumps
    int opcode
    int jump
    int64_t number  # bytes to copy, the value to compare with, or the weight of an iteration
    Tensor* target
    Tensor* source
    int* others  # slots to release after a kernel; kernels to reset when a loop is entered
    int other_count
    Site* site  # its own, or that of an earlier instruction which would prepare the same
    Site own_site


cdef struct Machine:
    Workspace workspace  # first, so that a kernel's call leads back here
    int64_t failed  # the index of the instruction that failed
    int64_t started  # on the monotonic clock, if the run is timed
    char* arena
    Tensor* slots
    Instruction* instructions
    int64_t* compiled  # atomic, the plan's: for each HEAD, an address or 0
    void* plan  # borrowed


cdef class Plan:
    cdef list slots, instructions, inputs, outputs, owned_outputs, idle
    cdef size_t arena_size
    cdef object describe, table
    cdef int64_t* compiled
    cdef readonly int64_t heat  # nanoseconds spent running
    cdef readonly int64_t runs, is_running
    cdef bint is_brief
    cdef public object on_hot, code
    cdef public bint is_compiling
    cdef object __weakref__
    cdef list call(self, object inputs, double timeout)


# For `plan_calls`. An instance owns its machine.
cdef object new_instance(Plan plan)
cdef Machine* machine_of(object instance) noexcept
cdef int interpret(Machine* machine) noexcept nogil
cdef int became_hot(Machine* machine) noexcept with gil
