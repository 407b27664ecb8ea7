from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from weirflow.runtime.abi cimport wf_api, wf_function
from weirflow.runtime.kernel cimport Code
from weirflow.runtime.packs cimport Pack
from weirflow.runtime.tensor cimport Tensor
from weirflow.runtime.workspace cimport Workspace

cdef enum:  # What the executor knows about an input.
    LAST_USE = 1  # its memory may be taken, if nobody else holds it
    INVARIANT = 2  # it stays as it is until the executor forgets what was prepared
    CONSTANT = 4  # it never changes


cdef struct Block:  # The header of one allocation of a Prepared.
    Block* next
    size_t size
    Pack* pack  # one reference, or NULL


cdef struct Output:
    int64_t* dims  # NULL where prepare left the size to run
    int rank
    int sharing  # a wf_sharing, or 0
    int source  # for WF_VIEW_OF and WF_COPY_OF
    int64_t offset
    uint64_t overwritable  # for WF_MAY_OVERWRITE: a bit for each of the first 64 inputs


cdef struct Prepared:  # What a kernel's prepare decided. Read-only afterwards.
    int64_t references  # only the thread that owns the site counts them
    Block* blocks  # owns `key`, the outputs' dims and the kernel's state
    wf_function run
    void* state
    double cost
    int64_t* key  # for each input: its rank, its dims, and its bytes if they were read
    uint8_t* was_read  # for each input
    Output* outputs
    bint reads_variables  # it read an input that is not constant
    bint packs_invariants  # it was given an invariant that is not constant
    bint needs_python


cdef struct Call:  # Starts as wf_context does.
    size_t size
    const wf_api* api
    Tensor** inputs
    Tensor** outputs
    int32_t input_count
    int32_t output_count
    const void* state
    Code* code
    Prepared* prepared
    Workspace* workspace
    uint8_t* input_flags  # NULL if none is set
    int late_sizes  # how often `run` has sized an output
    bint is_preparing
    bint is_in_place  # the one output is the very tensor of an input


cdef void open_call(Call* call, Code* code, Workspace* workspace) noexcept nogil
cdef void* add_block(Prepared* prepared, size_t size) noexcept nogil  # zeroed, or NULL


cdef inline int flags_of(Call* call, int index) noexcept nogil:
    return call.input_flags[index] if call.input_flags else 0
