from weirflow.runtime.tensor cimport Tensor


cdef class Value:
    cdef Tensor tensor  # never changes once Python can see it, but for getting a remote one's data
    cdef readonly object _remote  # what holds the elements, if a GPU does; then use `on_host`
    cdef public object _element  # the Kind of what a variable's handle holds
    cdef public object _owner  # a weak reference to the variable whose handle this is


cdef Value new_value()
cdef int check(int status) except -1  # raises for the status of a function of tensor.pxd
cdef int from_array(Tensor* tensor, object array, bint borrow) except -1
cdef int plain_dtype(object array) noexcept  # its number if it is a common one, or else 0
cdef bint from_number(Tensor* tensor, object number, int dtype) noexcept  # false if it can't be
cdef int set_dims(Tensor* tensor, int dtype, tuple dims) except -1
cdef int download(Value value) except -1
cdef object to_array(Value value)  # the caller's own; it may take over the value's memory


cdef inline Tensor* on_host(Value value) except NULL:
    """The value's tensor, with its data. Those of a GPU are copied when first asked for."""
    if value._remote is not None and not value.tensor.data:
        download(value)
    return &value.tensor


cdef inline bint has_remote(object values) except -1:
    for value in values:
        if isinstance(value, Value) and (<Value>value)._remote is not None:
            return True
    return False


cdef inline bint is_small_int(object value):
    return type(value) is int and -0x80000000 <= value <= 0x7FFFFFFF
