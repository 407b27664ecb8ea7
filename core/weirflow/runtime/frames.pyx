"""Frames, iterations and dead tokens: where a node's outputs go. `scheduler` runs the nodes.

- A node is ready when all its edges have arrived. If any was dead, it passes dead tokens on.
- A Merge is ready at its first live input, once its control edges have arrived, dead or not. It
  is dead when all the inputs that can arrive in this iteration are.
- Enter opens a child frame, once for each iteration of the parent. Every iteration sees the
  constant Enters, however late they come: iterations retire in order, and the first waits for
  all the frame's Enters.
- A live NextIteration opens the next iteration. Beyond the frame's width that one is held: it
  receives tokens, and runs nothing.
- An iteration retires when nothing in it is outstanding and the one before has retired. When the
  last has, the frame ends, and each Exit that was never live sends one dead token.
"""

from libc.stdint cimport int32_t

from weirflow.runtime.abi cimport WF_INT32, WF_INVALID_ARGUMENT, WF_OK, WF_RESOURCE_EXHAUSTED
from weirflow.runtime.allocator cimport allocate, allocate_zeroed, release
from weirflow.runtime.tensor cimport assign, clear, finalize, initialize, move

cdef enum:
    LIVE = 1
    DEAD = 2


cdef inline size_t iteration_size(FrameKind* kind) noexcept nogil:
    cdef size_t slots = kind.slot_count * sizeof(Tensor)
    return sizeof(Iteration) + kind.node_count * sizeof(Activation) + slots


cdef inline size_t frame_size(FrameKind* kind) noexcept nogil:
    return sizeof(Frame) + kind.constant_count * (sizeof(Tensor) + 1) + kind.exit_count


cdef Iteration* blank_iteration(FrameKind* kind) noexcept nogil:
    cdef Iteration* iteration = <Iteration*>kind.spare
    cdef int index
    if iteration:
        kind.spare = iteration.next
        return iteration
    iteration = <Iteration*>allocate(iteration_size(kind))
    if iteration:
        iteration.activations = <Activation*>(iteration + 1)
        iteration.slots = <Tensor*>(iteration.activations + kind.node_count)
        for index in range(kind.slot_count):
            initialize(&iteration.slots[index])
        for index in range(kind.node_count):
            iteration.activations[index].node = kind.nodes[index]
            iteration.activations[index].iteration = iteration
    return iteration


cdef Iteration* open_iteration(Run* run, Frame* frame) noexcept nogil:
    cdef FrameKind* kind = frame.kind
    cdef Iteration* iteration = blank_iteration(kind)
    cdef Activation* activation
    cdef int index
    if not iteration:
        run.status = WF_RESOURCE_EXHAUSTED
        return NULL
    for index in range(kind.node_count):
        activation = &iteration.activations[index]
        activation.pending, activation.dead = activation.node.pending, 0
        activation.chosen, activation.has_fired = -1, False
    iteration.frame, iteration.next, iteration.children = frame, NULL, NULL
    iteration.outstanding, iteration.held.first = 0, NULL
    iteration.number = frame.newest.number + 1 if frame.newest else 0
    iteration.is_held = frame.open_count >= kind.width
    if frame.newest:
        frame.newest.next = iteration
    else:
        frame.oldest = iteration
    frame.newest = iteration
    frame.open_count += 1
    run.widest = max(run.widest, frame.open_count - iteration.is_held)
    for index in range(kind.constant_count):
        if frame.seen[index]:
            show_constant(run, iteration, index)
    return iteration


cdef inline void show_constant(Run* run, Iteration* iteration, int index) noexcept nogil:
    cdef Frame* frame = iteration.frame
    cdef Tensor* value = &frame.constants[index] if frame.seen[index] == LIVE else NULL
    send(run, frame.kind.boundary[index], iteration, value, value, False)


cdef Frame* open_frame(Run* run, FrameKind* kind, Iteration* parent) noexcept nogil:
    cdef Frame* frame = <Frame*>allocate_zeroed(frame_size(kind))
    cdef int index
    if not frame:
        run.status = WF_RESOURCE_EXHAUSTED
        return NULL
    frame.kind, frame.parent, frame.enters_left = kind, parent, kind.enter_count
    frame.constants = <Tensor*>(frame + 1)
    frame.seen = <uint8_t*>(frame.constants + kind.constant_count)
    for index in range(kind.constant_count):
        initialize(&frame.constants[index])
    if parent:
        frame.sibling, parent.children = parent.children, frame
        parent.outstanding += 1
    else:
        run.root = frame
    return frame if open_iteration(run, frame) else NULL


cdef void start(Run* run, FrameKind* root) noexcept nogil:
    cdef Activation* activation
    cdef int index
    run.ready.first, run.root, run.widest, run.status = NULL, NULL, 0, WF_OK
    if open_frame(run, root, NULL):
        for index in range(root.node_count):
            activation = &run.root.oldest.activations[index]
            if not activation.pending and activation.node.role != MERGE:
                make_ready(run, activation)


cdef inline void make_ready(Run* run, Activation* activation) noexcept nogil:
    cdef Iteration* iteration = activation.iteration
    activation.has_fired = True
    iteration.outstanding += 1
    push(&iteration.held if iteration.is_held else &run.ready, activation)


cdef inline void deliver(
    Run* run, Edge* edge, Iteration* iteration, Tensor* value, bint is_dead, bint may_move
) noexcept nogil:
    cdef Node* node = edge.target
    cdef Activation* activation = &iteration.activations[node.position]
    cdef Tensor* slot = &iteration.slots[node.first_slot + edge.input]
    if node.role == MERGE:
        if edge.output == CONTROL:
            activation.pending -= 1
        elif is_dead:
            activation.dead += 1
        elif activation.chosen < 0 and not activation.has_fired:
            activation.chosen = edge.input
            run.status |= move(slot, value) if may_move else assign(slot, value)
        if not activation.has_fired and not activation.pending and (
            activation.chosen >= 0 or activation.dead >= node.arrivals[iteration.number > 0]
        ):
            make_ready(run, activation)
        return
    if is_dead:
        activation.dead += 1
    elif edge.output != CONTROL:
        run.status |= move(slot, value) if may_move else assign(slot, value)
    activation.pending -= 1
    if not activation.pending:
        make_ready(run, activation)


cdef inline void send(
    Run* run, Node* node, Iteration* iteration, Tensor* first, Tensor* second, bint may_move
) noexcept nogil:
    """Deliver a node's two outputs, each NULL if dead. Its control edges are dead if both are."""
    cdef Edge* edge
    cdef Tensor* value
    cdef int index
    for index in range(node.edge_count):
        edge = &node.edges[index]
        value = first if edge.output == 0 or (edge.output == CONTROL and first) else second
        deliver(run, edge, iteration, value, not value, may_move and edge.is_last)


cdef void route(Run* run, Activation* activation, Tensor* outputs) noexcept nogil:
    cdef Node* node = activation.node
    cdef Edge* edge
    cdef int index
    for index in range(node.edge_count):
        edge = &node.edges[index]
        deliver(
            run, edge, activation.iteration, outputs + max(edge.output, 0) if outputs else NULL,
            not outputs, edge.is_last,
        )


cdef int step_control(Run* run, Activation* activation, const char** fault) noexcept nogil:
    """Run a node that has no kernel."""
    cdef Node* node = activation.node
    cdef Iteration* iteration = activation.iteration
    cdef Tensor* value = NULL
    cdef Tensor* predicate
    cdef Tensor other
    cdef int32_t chosen = activation.chosen
    if node.role == MERGE:
        value = input_of(activation, chosen) if chosen >= 0 else NULL
        initialize(&other)
        other.dtype, other.data = WF_INT32, &chosen
        send(run, node, iteration, value, &other if value else NULL, True)
        return WF_OK
    if node.role == TRIGGER or not activation.dead:
        value = &iteration.slots[node.first_slot] if node.input_count else &other
        if node.input_count and node.fixed[0]:  # Take a reference of our own, which can be moved.
            run.status |= assign(value, node.fixed[0])
    if node.role == SWITCH and value:
        predicate = input_of(activation, 1)
        if predicate.rank:
            fault[0] = "The predicate must be a scalar."
            return WF_INVALID_ARGUMENT
        if (<uint8_t*>predicate.data)[0]:
            send(run, node, iteration, NULL, value, True)
        else:
            send(run, node, iteration, value, NULL, True)
    elif node.role == ENTER:
        enter(run, node, iteration, value)
    elif node.role == EXIT:
        if value and iteration.frame.seen[node.number]:
            fault[0] = "It is live in more than one iteration of its frame."
            return WF_INVALID_ARGUMENT
        if value:
            iteration.frame.seen[node.number] = LIVE
            send(run, node, iteration.frame.parent, value, value, True)
    elif node.role == NEXT_ITERATION:
        if value and (iteration.next or open_iteration(run, iteration.frame)):
            send(run, node, iteration.next, value, value, True)
    else:
        send(run, node, iteration, value, value, True)
    return WF_OK


cdef void enter(Run* run, Node* node, Iteration* parent, Tensor* value) noexcept nogil:
    cdef Frame* frame = parent.children
    cdef Iteration* iteration
    while frame and frame.kind != node.child:
        frame = frame.sibling
    frame = frame if frame else open_frame(run, node.child, parent)
    if not frame:
        return
    if node.number < 0:
        send(run, node, frame.oldest, value, value, True)
    else:
        frame.seen[node.number] = LIVE if value else DEAD
        if value:
            run.status |= move(&frame.constants[node.number], value)
        iteration = frame.oldest
        while iteration:
            show_constant(run, iteration, node.number)
            iteration = iteration.next
    frame.enters_left -= 1
    settle(run, frame)


cdef void complete(Run* run, Activation* activation) noexcept nogil:
    """Free a node's inputs once its outputs are sent, and retire what was waiting for it."""
    cdef Iteration* iteration = activation.iteration
    cdef int index
    for index in range(activation.node.input_count):
        clear(&iteration.slots[activation.node.first_slot + index])
    iteration.outstanding -= 1
    if not iteration.outstanding:
        settle(run, iteration.frame)


cdef void settle(Run* run, Frame* frame) noexcept nogil:
    cdef Iteration* parent
    while frame.parent and not frame.enters_left:
        while frame.oldest and not frame.oldest.outstanding:
            retire(frame)
            if frame.newest and frame.newest.is_held:
                admit(run, frame.newest)
        if frame.oldest:
            return
        parent = frame.parent
        end_frame(run, frame)
        frame = parent.frame


cdef void retire(Frame* frame) noexcept nogil:
    cdef Iteration* iteration = frame.oldest
    cdef int index
    for index in range(frame.kind.slot_count):  # Of nodes that never became ready.
        clear(&iteration.slots[index])
    frame.oldest = iteration.next
    if not frame.oldest:
        frame.newest = NULL
    frame.open_count -= 1
    iteration.next, frame.kind.spare = <Iteration*>frame.kind.spare, iteration


cdef void admit(Run* run, Iteration* iteration) noexcept nogil:
    iteration.is_held = False
    while iteration.held.first:
        push(&run.ready, pop(&iteration.held))


cdef void end_frame(Run* run, Frame* frame) noexcept nogil:
    cdef FrameKind* kind = frame.kind
    cdef Iteration* parent = frame.parent
    cdef Frame** link = &parent.children
    cdef int index
    for index in range(kind.constant_count, kind.constant_count + kind.exit_count):
        if not frame.seen[index]:
            send(run, kind.boundary[index], parent, NULL, NULL, False)
    while link[0] != frame:
        link = &link[0].sibling
    link[0] = frame.sibling
    parent.outstanding -= 1
    discard(frame)


cdef void discard(Frame* frame) noexcept nogil:
    """Free a frame and all that is left in it."""
    cdef Frame* child
    cdef int index
    while frame.oldest:
        while frame.oldest.children:
            child = frame.oldest.children
            frame.oldest.children = child.sibling
            discard(child)
        retire(frame)
    for index in range(frame.kind.constant_count):
        finalize(&frame.constants[index])
    release(frame, frame_size(frame.kind))


cdef void free_spare(FrameKind* kind) noexcept nogil:
    cdef Iteration* iteration
    cdef int index
    while kind.spare:
        iteration = <Iteration*>kind.spare
        kind.spare = iteration.next
        for index in range(kind.slot_count):
            finalize(&iteration.slots[index])
        release(iteration, iteration_size(kind))
