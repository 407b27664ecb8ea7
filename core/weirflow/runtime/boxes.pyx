"""Tensors that carry a Python object through a graph, and let go of it when they are freed."""

cimport numpy as cnp

from weirflow.runtime.abi cimport WF_STRING
from weirflow.runtime.platform cimport atomic_get
from weirflow.runtime.tensor cimport adopt, resize
from weirflow.runtime.values cimport Value, check, new_value

import numpy as np

cnp.import_array()

cdef cnp.ndarray EMPTY_TEXT = np.array(b"", object)


cdef class Box:
    cdef object content


def box(content):
    """To every op, this is an empty scalar string. The object rides on its buffer."""
    cdef Box owner = Box()
    cdef Value value = new_value()
    owner.content = content
    check(resize(&value.tensor, WF_STRING, 0, NULL))
    check(adopt(&value.tensor, owner, cnp.PyArray_DATA(EMPTY_TEXT), False))
    return value


def unbox(Value value not None):
    """What `box` was given."""
    if not value.tensor.buffer or not value.tensor.buffer.owner:
        raise ValueError("This tensor carries no Python object.")
    return (<Box?><object>value.tensor.buffer.owner).content


def is_only(Value value not None):
    """Whether no other tensor is this box. So it is in a Python kernel that is its last user."""
    return value.tensor.buffer != NULL and atomic_get(&value.tensor.buffer.references) == 1
