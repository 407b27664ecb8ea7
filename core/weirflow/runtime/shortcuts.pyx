"""The short way into a traced function: from positional arguments straight to its plan."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.float cimport PyFloat_AS_DOUBLE
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from weirflow.runtime.dispatch cimport ThreadState, current
from weirflow.runtime.plan cimport Plan
from weirflow.runtime.tensor cimport Tensor, is_plain
from weirflow.runtime.values cimport (
    Value, from_array, has_remote, is_small_int, new_value, plain_dtype
)

cnp.import_array()

cdef enum:
    KEY_WORDS = 256
    MOST_SHORTCUTS = 64
    CALLS_BEFORE_SPECIALISING = 8
    INT = -1  # In a key, these stand where a tensor's dtype would.
    FLOAT = -2
    FLAG = -3

cdef bint is_enabled = True, is_watched = False


def enable(bint value):
    """With False, every call goes the long way."""
    global is_enabled
    is_enabled = value


def watch(bint value):
    """With True, a shortcut leads to its function and not to the executable that it keeps."""
    global is_watched
    is_watched = value


cdef Py_ssize_t write_key(tuple args, int64_t* key, list tensors, bint borrow) except -2:
    """Describe the arguments and collect their tensors. The key's size in bytes, or -1."""
    cdef Py_ssize_t used = 0
    cdef Tensor* tensor
    cdef Value value
    cdef double real
    for argument in args:
        if used + 34 > KEY_WORDS:
            return -1
        if cnp.PyArray_CheckExact(argument) and plain_dtype(argument):
            value = new_value()
            from_array(&value.tensor, argument, borrow)
            argument = value
        if isinstance(argument, Value) and is_plain((<Value>argument).tensor.dtype):
            tensor = &(<Value>argument).tensor
            key[used], key[used + 1] = tensor.dtype, tensor.rank
            memcpy(key + used + 2, tensor.dims, tensor.rank * sizeof(int64_t))
            used += tensor.rank
            tensors.append(argument)
        elif is_small_int(argument):
            key[used], key[used + 1] = INT, argument
        elif type(argument) is float:
            key[used], real = FLOAT, PyFloat_AS_DOUBLE(argument)
            memcpy(key + used + 1, &real, sizeof(real))
        elif argument is None or type(argument) is bool:
            key[used], key[used + 1] = FLAG, 2 if argument is None else argument is True
        else:
            return -1
        used += 2
    return used * sizeof(int64_t)


@cython.final
@cython.internal
cdef class Shortcut:
    cdef bytes key
    cdef object function  # a GraphFunction
    cdef object repack
    cdef object executable
    cdef int64_t calls


cdef class Shortcuts:
    """The base of a traced function. `_call(args, kwargs)` is the long way, and may `_remember`.

    `_failed(error)` sees what a shortcut raises.
    """

    cdef dict by_key
    cdef Shortcut latest

    def __cinit__(self):
        self.by_key = {}

    def __call__(self, /, *args, **kwargs):
        cdef int64_t key[KEY_WORDS]
        cdef ThreadState state = current()
        cdef bint is_alone = state.graph is None and not state.recorders and not is_watched
        cdef list tensors = []
        cdef bint is_plain_call = is_enabled and not kwargs
        cdef Py_ssize_t size = write_key(args, key, tensors, is_alone) if is_plain_call else -1
        cdef Shortcut shortcut = self.latest
        if size < 0:
            return self._call(args, kwargs)
        if shortcut is None or len(shortcut.key) != size or memcmp(<char*>shortcut.key, key, size):
            shortcut = self.by_key.get(PyBytes_FromStringAndSize(<char*>key, size))
            if shortcut is None:
                return self._call(args, kwargs)
            self.latest = shortcut
        is_alone = is_alone and state.gpu is None and not has_remote(tensors)
        try:
            results = run(shortcut, tensors) if is_alone else shortcut.function(tensors)
        except Exception as error:
            self._failed(error)
            raise
        return results if shortcut.repack is list else shortcut.repack(results)

    def _remember(self, tuple args, inputs, function, repack):
        """Arguments like these go to this function, if their tensors were its inputs unchanged."""
        cdef int64_t key[KEY_WORDS]
        cdef list tensors = []
        cdef Py_ssize_t size = write_key(args, key, tensors, True)
        cdef Shortcut shortcut = Shortcut()
        if size < 0 or [x._kind for x in tensors] != [x._kind for x in inputs]:
            return
        if len(self.by_key) >= MOST_SHORTCUTS:
            self.by_key.clear()
        shortcut.key = PyBytes_FromStringAndSize(<char*>key, size)
        shortcut.function, shortcut.repack = function, repack
        self.by_key[shortcut.key] = shortcut


cdef object run(Shortcut shortcut, list tensors):
    shortcut.calls += 1
    if shortcut.executable is None:
        shortcut.executable = shortcut.function.executable()
    elif shortcut.calls == CALLS_BEFORE_SPECIALISING:
        shortcut.executable = shortcut.function.executable_for(tensors)
    executable = shortcut.executable
    return (<Plan>executable).call(tensors, 0) if type(executable) is Plan else executable(tensors)
