"""The part of a tape that every op passes through."""

from weirflow.runtime.abi cimport WF_RESOURCE
from weirflow.runtime.values cimport Value

from weirflow.ir.origin import user_line
from weirflow.transforms.activity import Entry

cdef object new_tuple = tuple.__new__


cdef class Taping:
    """Keeps the ops that take a tracked tensor, and tracks their outputs in turn.

    The subclass's `_starts_watching(tensor)` is asked about variables' handles and graph tensors.
    """

    cdef public list _steps  # None once the tape is used up
    cdef public dict _tracked  # by id

    cpdef bint watches(self, object tensor) except -1:
        if <size_t><void*>tensor in self._tracked:
            return True
        if isinstance(tensor, Value) and (<Value>tensor).tensor.dtype != WF_RESOURCE:
            return False
        return self._starts_watching(tensor)

    def record(self, op, inputs, attrs, outputs):
        cdef bint is_watched = False
        if self._steps is None:
            return
        for tensor in inputs:
            is_watched |= self.watches(tensor)
        if not is_watched:
            return
        # Only a gradient that may be missing, or is the user's own, can need a line to blame.
        origin = None if "gradient" in op._rules and op.name[0] != "_" else user_line()
        self._steps.append(new_tuple(Entry, (op, inputs, attrs, outputs, origin)))
        for tensor in outputs:
            self._tracked[<size_t><void*>tensor] = tensor
