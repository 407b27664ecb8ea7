"""The messages of this process that are on their way, in or out.

Nothing here blocks inside MPI, and no MPI collective is used, since neither could be cancelled.
Messages from one task arrive in the order sent. An empty one says that its sender is exiting.

No Python code runs between starting a transfer and noting it. So Ctrl-C can neither lose a message
nor free memory that MPI still uses.
"""

from libc.stdint cimport int64_t

from weirflow.devices.wire cimport WF_UINT8, Message
from weirflow.runtime.abi cimport WF_RESOURCE_EXHAUSTED
from weirflow.runtime.tensor cimport HOST, mutable_data, resize
from weirflow.runtime.values cimport Value, check, new_value, to_array

from collections import deque


cdef class Mailbox:
    """`gone` holds the tasks that have exited, and `suspects` those that let a deadline pass and
    have not been heard from since."""

    cdef object world, status, any_source, tag
    cdef object outgoing  # (request, buffer) for each part that is under way
    cdef dict incoming  # by sender: the same, if it has any
    cdef dict latest  # by sender: the message that lacks enclosures, if one does
    cdef dict early  # by run: the whole messages that nobody has taken
    cdef readonly set gone, suspects

    def __init__(self, mpi, tag):
        self.world, self.status = mpi.COMM_WORLD, mpi.Status()
        self.any_source, self.tag = mpi.ANY_SOURCE, tag
        self.outgoing, self.incoming, self.latest, self.early = deque(), {}, {}, {}
        self.gone, self.suspects = set(), set()

    @property
    def is_sending(self):
        return bool(self.outgoing)

    @property
    def is_receiving(self):
        return bool(self.incoming)

    def send(self, peer, parts):
        """Start sending what `wire.pack` gave. `receive` also moves what is under way along."""
        for part in parts:
            request = self.world.Isend(part, peer, self.tag)
            if not request.Test():
                self.outgoing.append((request, part))

    def receive(self, int64_t run):
        """The messages of this run that have come. Those of earlier runs are dropped."""
        while self.outgoing and self.outgoing[0][0].Test():
            self.outgoing.popleft()
        while self.world.Iprobe(self.any_source, self.tag, self.status):
            self.accept(self.status.Get_source(), self.status.Get_count())
        for peer in list(self.incoming):
            self.collect(peer)
        messages = self.early.pop(run, ())
        for number in [number for number in self.early if number < run]:
            del self.early[number]
        for message in messages:
            (<Message>message).open()
        return messages

    cdef int accept(self, object peer, int64_t size) except -1:
        cdef Value part = new_value()
        check(resize(&part.tensor, WF_UINT8, 1, &size))
        if not mutable_data(&part.tensor, HOST):
            check(WF_RESOURCE_EXHAUSTED)
        request = self.world.Irecv(to_array(part), peer, self.tag)
        self.incoming.setdefault(peer, deque()).append((request, part))
        return 0

    cdef int collect(self, object peer) except -1:
        queue = self.incoming[peer]
        while queue and queue[0][0].Test():
            self.suspects.discard(peer)
            self.file(peer, queue.popleft()[1])
        if not queue:
            del self.incoming[peer]
        return 0

    cdef int file(self, object peer, Value part) except -1:
        if not part.tensor.count:
            self.gone.add(peer)
            return 0
        cdef Message message = self.latest.pop(peer, None)
        if message is None:
            message = Message(peer, part)
        else:
            message.enclosures.append(part)
            message.missing -= 1
        if message.missing:
            self.latest[peer] = message
        else:
            self.early.setdefault(message.run, []).append(message)
        return 0
