from libc.stdint cimport int64_t, uint8_t

from weirflow.runtime.calls cimport Site
from weirflow.runtime.kernel cimport Code
from weirflow.runtime.tensor cimport Tensor

cpdef enum Role:
    KERNEL
    FORWARD  # Identity, LoopCond, NoOp, a constant, a feed
    TRIGGER  # runs even if its inputs are dead
    SWITCH
    MERGE
    ENTER
    EXIT
    NEXT_ITERATION
    FETCH
    SEND  # `rendezvous` runs these two
    RECV

cdef enum:
    CONTROL = -1  # in place of an output's index


# ---- The graph: the same for every run ----

cdef struct Node

cdef struct Edge:
    Node* target
    int output  # or CONTROL
    int input
    bint is_last  # of its output's edges, so the value can be moved


cdef struct FrameKind:  # One loop of the graph, or the root.
    Node** nodes
    int node_count
    int slot_count  # inputs of all its nodes
    int enter_count
    int width  # parallel_iterations
    Node** boundary  # its constant Enters, then its Exits
    int constant_count
    int exit_count
    void* spare  # retired Iterations, kept until the run ends


cdef struct Node:
    Role role
    int index  # in the graph
    int position  # in its frame
    int first_slot
    int input_count
    int pending  # edges that it waits for; for a Merge, only control edges
    int arrivals[2]  # Merge: data edges that arrive in the first iteration, and in later ones
    int number  # a constant Enter or an Exit: its place in `boundary`; a fetch: which; else -1
    int peer  # Send and Recv, whose `number` is their key: the other half's task, or -1 if here
    FrameKind* child  # Enter
    Edge* edges
    int edge_count
    Tensor** fixed  # for each input: a constant or feed that comes by no edge, or NULL
    uint8_t* flags  # for each input
    Code* code
    void* probe  # borrowed: a Probe while the graph is profiled, or NULL
    Site site


# ---- One run. Only the calling thread touches any of it, so there are no locks. ----

cdef struct Iteration

cdef struct Activation:  # One node in one iteration.
    Activation* next  # in a Queue
    Iteration* iteration
    Node* node
    int pending
    int dead  # how many of its inputs were
    int chosen  # Merge: its first live input, or -1
    bint has_fired


cdef struct Queue:
    Activation* first
    Activation* last


cdef struct Frame

cdef struct Iteration:
    Frame* frame
    Iteration* next  # the one after it
    Frame* children
    int64_t number
    int outstanding  # activations that are ready or running, and child frames
    bint is_held  # beyond the frame's width: what becomes ready waits in `held`
    Queue held
    Activation* activations
    Tensor* slots


cdef struct Frame:
    FrameKind* kind
    Iteration* parent  # NULL for the root
    Frame* sibling
    Iteration* oldest
    Iteration* newest
    int open_count
    int enters_left
    uint8_t* seen  # for each of `boundary`: 0, or how it arrived or left
    Tensor* constants


cdef struct Run:
    Queue ready
    Frame* root
    int widest  # the most iterations of one frame that were under way at once
    int status  # the first failure to allocate


cdef void start(Run* run, FrameKind* root) noexcept nogil
cdef void route(Run* run, Activation* activation, Tensor* outputs) noexcept nogil  # NULL if dead
cdef int step_control(Run* run, Activation* activation, const char** fault) noexcept nogil
cdef void complete(Run* run, Activation* activation) noexcept nogil
cdef void discard(Frame* frame) noexcept nogil
cdef void free_spare(FrameKind* kind) noexcept nogil


cdef inline void push(Queue* queue, Activation* activation) noexcept nogil:
    activation.next = NULL
    if queue.first:
        queue.last.next = activation
    else:
        queue.first = activation
    queue.last = activation


cdef inline Activation* pop(Queue* queue) noexcept nogil:
    cdef Activation* activation = queue.first
    queue.first = activation.next
    return activation


cdef inline tuple path_of(Iteration* iteration):
    """The number of each enclosing iteration, from the outermost in."""
    cdef tuple path = ()
    while iteration.frame.parent:
        path, iteration = (iteration.number,) + path, iteration.frame.parent
    return path


cdef inline Tensor* input_of(Activation* activation, int index) noexcept nogil:
    cdef Tensor* fixed = activation.node.fixed[index]
    return fixed if fixed else &activation.iteration.slots[activation.node.first_slot + index]
