"""Keeps an object out of the collector's sight."""

cimport cython


@cython.final
@cython.no_gc
cdef class Keeper:
    """The collector calls the finalisers of a cycle in any order, and one of them may still run a
    graph. What a keeper holds is finalised after them all. It must not lead back to the keeper."""

    cdef object content

    def __init__(self, content):
        self.content = content
