"""Where a Send meets the Recv that has the same key and the same path of iterations.

- Each Send has exactly one Recv. Both run in every iteration of their frames, dead or alive.
- Neither blocks a thread. Between local devices, whichever comes first is parked, and its
  iteration stays open. So a sender is at most `parallel_iterations` ahead of its receiver.
- When the other half is elsewhere, a transport stands for it. That has four methods:
  `send(key, peer, path, value)`, with None for a dead token; `expect(key, peer, path, ticket)`;
  `arrivals(is_idle)`, which gives a (ticket, value) for each expected value that has come, and may
  pause if there is nothing else to do; and `check()`, which raises if the run must end.
- If `send` returns true, the Send stays parked until a dead token comes back under the key `~key`.
"""

cimport cython

from weirflow.runtime cimport frames
from weirflow.runtime.abi cimport WF_OK
from weirflow.runtime.frames cimport Iteration, input_of, path_of, push
from weirflow.runtime.tensor cimport Tensor, assign, finalize, initialize, move
from weirflow.runtime.values cimport Value, check, new_value
from weirflow.runtime.workspace cimport hold_as_is


cdef inline bint have_same_path(Iteration* one, Iteration* other) noexcept nogil:
    while one != other:  # They are equally deep, and all devices share the root.
        if one.number != other.number:
            return False
        one, other = one.frame.parent, other.frame.parent
    return True


cdef Activation* take_partner(Queue* queue, Activation* activation) noexcept nogil:
    cdef Activation* before = NULL
    cdef Activation* other = queue.first
    while other and not have_same_path(other.iteration, activation.iteration):
        before, other = other, other.next
    if not other:
        return NULL
    if before:
        before.next = other.next
    else:
        queue.first = other.next
    if queue.last == other:
        queue.last = before
    return other


cdef int receive(Run* run, Activation* recv, Tensor* value, bint may_move) noexcept nogil:
    cdef Tensor own
    cdef int status = WF_OK
    initialize(&own)
    if value:
        status = move(&own, value) if may_move else assign(&own, value)
    if not status:
        frames.route(run, recv, &own if value else NULL)
        frames.complete(run, recv)
    finalize(&own)
    return status


@cython.final
cdef class Rendezvous:
    """The transfers of one scheduler."""

    def __init__(self, int key_count):
        self.block = bytearray(key_count * sizeof(Queue) + 1)
        self.parked, self.key_count = <Queue*><char*>self.block, key_count

    cdef void open(self, object transport) noexcept:
        cdef int key
        self.transport, self.awaited = transport, 0
        for key in range(self.key_count):
            self.parked[key].first = NULL

    cdef int arrive(self, Run* run, Activation* activation, Workspace* workspace) noexcept nogil:
        if activation.node.peer >= 0:
            return self.go_remote(run, activation, workspace)
        cdef Queue* queue = &self.parked[activation.node.number]
        cdef Activation* send = take_partner(queue, activation)
        cdef Activation* recv = activation
        if not send:
            push(queue, activation)
            return WF_OK
        if activation.node.role == frames.SEND:
            send, recv = recv, send
        cdef Tensor* value = NULL if send.dead else input_of(send, 0)
        cdef int status = receive(run, recv, value, not send.node.fixed[0])
        frames.complete(run, send)
        return status

    cdef int go_remote(self, Run* run, Activation* activation, Workspace* workspace) noexcept nogil:
        cdef int key = activation.node.number, peer = activation.node.peer
        with gil:
            try:
                path = path_of(activation.iteration)
                if activation.node.role == frames.RECV:
                    self.transport.expect(key, peer, path, <size_t>activation)
                    self.awaited += 1
                    return WF_OK
                value = None if activation.dead else new_value()
                if value is not None:
                    check(assign(&(<Value>value).tensor, input_of(activation, 0)))
                if self.transport.send(key, peer, path, value):
                    self.transport.expect(~key, peer, path, <size_t>activation)
                    self.awaited += 1
                    return WF_OK
            except BaseException as error:
                return hold_as_is(workspace, error)
        frames.complete(run, activation)
        return WF_OK

    cdef int collect(self, Run* run, Workspace* workspace, bint is_idle) noexcept nogil:
        """Complete the Recvs whose values the transport has, and the Sends whose receipts."""
        cdef Tensor* tensor
        cdef Activation* activation
        if not self.awaited:
            return WF_OK
        with gil:
            try:
                for ticket, value in self.transport.arrivals(is_idle):
                    tensor = NULL if value is None else &(<Value?>value).tensor
                    self.awaited -= 1
                    activation = <Activation*><size_t>ticket
                    if activation.node.role == frames.SEND:
                        frames.complete(run, activation)
                    else:
                        check(receive(run, activation, tensor, False))
            except BaseException as error:
                return hold_as_is(workspace, error)
        return WF_OK
