from weirflow.runtime.frames cimport Activation, Queue, Run
from weirflow.runtime.workspace cimport Workspace


cdef class Rendezvous:
    cdef bytearray block  # owns `parked`
    cdef Queue* parked  # for each key: the Sends and Recvs that wait for their other half
    cdef int key_count
    cdef object transport  # of this run, or None
    cdef int awaited  # Recvs that wait for the transport

    # Those that give an int give a wf_status.
    cdef void open(self, object transport) noexcept
    cdef int arrive(self, Run* run, Activation* activation, Workspace* workspace) noexcept nogil
    cdef int collect(self, Run* run, Workspace* workspace, bint is_idle) noexcept nogil
    cdef int go_remote(self, Run* run, Activation* activation, Workspace* workspace) noexcept nogil
