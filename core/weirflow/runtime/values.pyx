"""The eager tensor, and its exchange with NumPy and DLPack."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from weirflow.runtime.abi cimport (
    WF_BOOL, WF_FLOAT32, WF_FLOAT64, WF_INT32, WF_INT64, WF_MAX_RANK, WF_RESOURCE_EXHAUSTED,
    WF_STRING, WF_VARIANT
)
from weirflow.runtime.lists cimport List
from weirflow.runtime.tensor cimport (
    HOST, SMALL_BYTES, adopt, assign, byte_size, finalize, initialize, is_exclusive, mutable_data,
    resize
)

import numpy as np

from weirflow.ir import dtypes, errors
from weirflow.ir.shapes import as_dims, merge_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor as TensorBase

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, void*
    )
    object PyArray_Scalar(void*, cnp.dtype, void*)


cdef extern from *:  # Cython would look `__new__` up by name, for a class that it does not know.
    """
    #define construct(type, arguments) ((type)->tp_new((type), (arguments), NULL))
    """
    object construct(PyTypeObject* type, tuple arguments)


cdef list DTYPES = [dtypes.BY_NUMBER.get(number) for number in range(32)]
cdef list DESCRIPTORS = [None] * 32  # Filled on demand: bfloat16 costs an import.
cdef dict NUMBERS = {}  # The other way: by NumPy dtype.


cdef cnp.dtype descriptor(int dtype):
    if DESCRIPTORS[dtype] is None:
        DESCRIPTORS[dtype] = np.dtype(DTYPES[dtype].as_numpy_dtype)
    return DESCRIPTORS[dtype]


cdef int check(int status) except -1:
    if status == WF_RESOURCE_EXHAUSTED:
        raise errors.ResourceExhaustedError("There is not enough memory for this tensor.")
    if status:
        raise errors.InvalidArgumentError(
            f"The tensor does not have the shape that is expected, or has over {WF_MAX_RANK} axes."
        )
    return 0


cdef class Value:
    """The native half of `EagerTensor`."""

    def __cinit__(self):
        initialize(&self.tensor)

    def __init__(self, *args, **kwargs):
        raise TypeError("Make a tensor with wf.constant or wf.convert_to_tensor.")

    def __dealloc__(self):
        finalize(&self.tensor)

    @property
    def dtype(self):
        return DTYPES[self.tensor.dtype]

    @property
    def dims(self):
        return tuple([self.tensor.dims[axis] for axis in range(self.tensor.rank)])

    @property
    def _kind(self):
        element = self._element
        if self.tensor.dtype == WF_VARIANT and (<List*>self.tensor.data).dtype:
            element = Kind(DTYPES[(<List*>self.tensor.data).dtype], None)
        return Kind(self.dtype, self.dims, element)

    def numpy(self):
        """A copy as a NumPy array; for a scalar, a NumPy scalar or `bytes`."""
        return wrap(self, False).copy() if self.tensor.rank else scalar(self)

    def __array__(self, dtype=None, copy=None):
        return np.array(wrap(self, False), dtype, copy=copy)


cdef int download(Value value) except -1:
    cdef Value copy = <Value?>value._download()
    if not value.tensor.data:  # Another thread may have been quicker.
        check(assign(&value.tensor, &copy.tensor))
    return 0


cdef object wrap(Value value, bint writable):
    """An array over the value's memory, which keeps the value alive."""
    on_host(value)
    cdef cnp.dtype element = descriptor(value.tensor.dtype)
    Py_INCREF(element)  # NumPy takes this reference.
    array = PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray,
        element,
        value.tensor.rank,
        <cnp.npy_intp*>value.tensor.dims,
        NULL,
        value.tensor.data,
        cnp.NPY_ARRAY_CARRAY if writable else cnp.NPY_ARRAY_CARRAY_RO,
        NULL,
    )
    cnp.set_array_base(array, value)
    return array


cdef object scalar(Value value):
    if value.tensor.dtype in (WF_FLOAT32, WF_FLOAT64, WF_INT32, WF_INT64, WF_BOOL):
        return PyArray_Scalar(on_host(value).data, descriptor(value.tensor.dtype), NULL)
    return wrap(value, False)[()]


cdef object to_array(Value value):
    if not value.tensor.rank:
        return scalar(value)
    if not on_host(value).buffer or is_exclusive(&value.tensor):
        return wrap(value, True)
    return wrap(value, False).copy()


class EagerTensor(Value, TensorBase):
    """A tensor that has its value."""

    __slots__ = ("__weakref__", "assign")  # A slice of a variable has `assign`.

    @property
    def device(self):
        """The name of the device that holds it."""
        return "/job:localhost/replica:0/task:0/device:CPU:0"

    def set_shape(self, shape):
        """Check the shape: an eager tensor's is known already."""
        merge_dims(self.dims, as_dims(shape))

    def _only_element(self, use):
        array = wrap(self, False)
        if array.size != 1:
            raise (ValueError if use == "bool" else TypeError)(
                f"Only a tensor with one element can become a Python {use}, but this one has "
                f"shape {list(self.dims)}. Reduce it first, as with wf.reduce_all or wf.reduce_sum."
            )
        return array.item()

    def __bool__(self):
        return bool(self._only_element("bool"))

    def __int__(self):
        return int(self._only_element("int"))

    def __float__(self):
        return float(self._only_element("float"))

    def __complex__(self):
        return complex(self._only_element("complex"))

    def __index__(self):
        if self.dims or not self.dtype.is_integer:
            raise TypeError(f"Only a scalar integer tensor can be an index, not {self!r}.")
        return int(self)

    def __hash__(self):
        raise TypeError("A tensor is unhashable, since == is element-wise. Use tensor.ref().")

    def __dlpack__(self, *, max_version=None, copy=None, **options):
        # Before version 1, DLPack could not say that memory is read-only.
        if max_version is None or max_version < (1, 0):
            if copy is False:
                raise BufferError("Tensors are immutable, so sharing one needs DLPack 1.0.")
            return wrap(self, False).copy().__dlpack__(**options)
        return wrap(self, False).__dlpack__(max_version=max_version, copy=copy, **options)

    def __dlpack_device__(self):
        return 1, 0

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return self

    def __format__(self, spec):
        return format(self.numpy(), spec) if self.dtype.is_numpy_compatible else str(self)

    def __str__(self):
        value = self.numpy() if self.dtype.is_numpy_compatible else "<opaque>"
        gap = "\n" if "\n" in str(value) else ""
        return f"wf.Tensor({gap}{value!s}, shape={self.dims}, dtype={self.dtype.name})"

    def __repr__(self):
        value = "<opaque>"
        if self.dtype.is_numpy_compatible:
            value = repr(self.numpy()) if self.dims else str(self.numpy())
        gap = "\n" if "\n" in value else ""
        return f"<wf.Tensor: shape={self.dims}, dtype={self.dtype.name}, numpy={gap}{value}>"


cdef object tensor_class = EagerTensor


cdef Value new_value():
    return <Value>construct(<PyTypeObject*>tensor_class, ())


cdef int from_array(Tensor* tensor, object array, bint borrow) except -1:
    """An array of objects must hold only `bytes`, and be the caller's to give away."""
    number = NUMBERS.get(array.dtype)
    if number is None:
        number = dtypes.as_dtype(array.dtype).as_datatype_enum
        array = array.astype(descriptor(number), copy=False)  # To this machine's byte order.
        NUMBERS[array.dtype] = number
    if not cnp.PyArray_ISCARRAY_RO(array):
        try:
            array = np.array(array, order="C")
        except MemoryError:  # A broadcast view may stand for any amount.
            check(WF_RESOURCE_EXHAUSTED)
    if cnp.PyArray_NDIM(array) > WF_MAX_RANK:
        raise errors.InvalidArgumentError(
            f"A tensor has at most {WF_MAX_RANK} axes, but this array has {array.ndim}."
        )
    check(resize(tensor, number, cnp.PyArray_NDIM(array), <int64_t*>cnp.PyArray_DIMS(array)))
    if tensor.dtype == WF_STRING:
        return check(adopt(tensor, array, cnp.PyArray_DATA(array), False))
    if borrow and byte_size(tensor) > SMALL_BYTES:
        return check(adopt(tensor, array, cnp.PyArray_DATA(array), True))
    if not mutable_data(tensor, HOST):
        check(WF_RESOURCE_EXHAUSTED)
    memcpy(tensor.data, cnp.PyArray_DATA(array), byte_size(tensor))
    return 0


cdef int plain_dtype(object array) noexcept:
    cdef int number = NUMBERS.get(<object>(<cnp.ndarray>array).descr, 0)
    return 0 if number == WF_STRING else number


cdef bint from_number(Tensor* tensor, object number, int dtype) noexcept:
    cdef int overflow = 0
    cdef int64_t whole = 0
    cdef double real
    if type(number) is float:
        real = PyFloat_AS_DOUBLE(number)
    elif type(number) is int:
        whole = PyLong_AsLongLongAndOverflow(number, &overflow)
        real = whole
    else:
        return False
    if overflow or resize(tensor, dtype, 0, NULL) or dtype == WF_STRING:
        return False
    cdef void* data = mutable_data(tensor, HOST)
    if dtype == WF_FLOAT32:
        (<float*>data)[0] = <float>real
    elif dtype == WF_FLOAT64:
        (<double*>data)[0] = real
    elif dtype == WF_INT32 and type(number) is int and whole == <int32_t>whole:
        (<int32_t*>data)[0] = <int32_t>whole
    elif dtype == WF_INT64 and type(number) is int:
        (<int64_t*>data)[0] = whole
    else:
        return False
    return True


def from_numpy(cnp.ndarray array not None, bint borrow=False):
    """A tensor of the array's own dtype. With `borrow`, a large array is not copied."""
    cdef Value value = new_value()
    if cnp.PyArray_TYPE(array) in (cnp.NPY_OBJECT, cnp.NPY_STRING, cnp.NPY_UNICODE):
        array = as_bytes(array)
    elif array.dtype.kind == "T":
        array = as_bytes(array)
    from_array(&value.tensor, array, borrow)
    return value


def from_file(file, dtype, tuple dims):
    """A tensor of numbers whose bytes come next in a binary file. Nothing else holds them."""
    cdef Value value = new_value()
    set_dims(&value.tensor, dtype.as_datatype_enum, dims)
    if not mutable_data(&value.tensor, HOST):
        check(WF_RESOURCE_EXHAUSTED)
    if file.readinto(wrap(value, True).reshape(-1).view(np.uint8)) != byte_size(&value.tensor):
        raise OSError("the file ends too soon")
    return value


def from_remote(cls, remote, dtype, tuple dims, Value copy=None):
    """A tensor of a subclass whose `_download()` gives one on the host, unless `copy` is that."""
    cdef Value value = <Value?>construct(<PyTypeObject*>cls, ())
    set_dims(&value.tensor, dtype.as_datatype_enum, dims)
    if copy is not None:
        check(assign(&value.tensor, &copy.tensor))
    value._remote = remote
    return value


cdef int set_dims(Tensor* tensor, int dtype, tuple dims) except -1:
    cdef int64_t sizes[WF_MAX_RANK]
    for axis, size in enumerate(dims[:WF_MAX_RANK]):
        sizes[axis] = size
    return check(resize(tensor, dtype, len(dims), sizes))


def any_remote(values):
    """Whether a GPU holds any of these."""
    return has_remote(values)


def from_scalar(number, dtype):
    """A tensor for a Python int or float, if the dtype is a common one that holds it; or None."""
    cdef Value value = new_value()
    return value if from_number(&value.tensor, number, dtype.as_datatype_enum) else None


cdef object as_bytes(cnp.ndarray array):
    """A new array of the same shape that holds exactly `bytes` objects."""
    strings = np.empty(array.size, object)
    for index, item in enumerate(array.ravel().tolist()):
        if not isinstance(item, (bytes, str)):
            raise TypeError(f"A string tensor holds bytes or text, not {type(item).__name__}.")
        strings[index] = item.encode() if isinstance(item, str) else bytes(item)
    return strings.reshape((<object>array).shape)


def fetch(Value value not None):
    """Like `numpy()`, with no copy where possible, for a value that nobody else has."""
    return to_array(value)
