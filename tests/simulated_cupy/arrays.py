"""The array, whose elements the host can reach only by a copy."""

import math
import operator
import types

import numpy as np

from simulated_cupy import cuda

__all__ = ["asarray", "ascontiguousarray", "from_dlpack", "ndarray"]


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.shape, self.dtype = tuple(map(operator.index, shape)), np.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.itemsize = self.dtype.itemsize
        self.nbytes = self.size * self.itemsize
        dense = tuple(math.prod(self.shape[k + 1 :]) * self.itemsize for k in range(self.ndim))
        self.strides = dense if strides is None else tuple(strides)
        pairs = zip(self.shape, self.strides, dense, strict=True)
        is_dense = not self.size or all(size == 1 or a == b for size, a, b in pairs)
        self.flags = types.SimpleNamespace(c_contiguous=is_dense)
        self.data = cuda.alloc(self.nbytes) if memptr is None else memptr
        if is_dense:
            self.data._check(self.nbytes)

    def _elements(self):
        """A NumPy array over its memory, which does not keep that from being reused."""
        assert self.data.device_id == cuda.current.devices[-1], "the array is another device's"
        memory = self.data.mem
        whole = cuda.raw(memory.ptr, memory.size)
        offset = self.data.ptr - memory.ptr if self.size else 0
        return np.ndarray(self.shape, self.dtype, whole, offset, self.strides)

    def _viewed(self, change):
        before = self._elements()
        after = change(before)
        assert not after.size or np.may_share_memory(before, after), "only views are simulated"
        memory = self.data + (after.ctypes.data - before.ctypes.data if after.size else 0)
        return ndarray(after.shape, after.dtype, memory, after.strides)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __bool__(self):
        return bool(self.get())

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return self._viewed(lambda x: x[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        deferred(lambda target, source: np.copyto(target, source), writes=0)(self[key], value)

    def reshape(self, *shape):
        return ascontiguousarray(self)._viewed(lambda x: x.reshape(*shape))

    def transpose(self, *axes):
        return self._viewed(lambda x: x.transpose(*axes))

    def swapaxes(self, axis1, axis2):
        return self._viewed(lambda x: x.swapaxes(axis1, axis2))

    def view(self, dtype=None):
        return self._viewed(lambda x: x.view(dtype or x.dtype))

    T = property(transpose)
    real = property(lambda self: self._viewed(lambda x: x.real))
    imag = property(lambda self: deferred(np.imag)(self))

    def astype(self, dtype, order="K", copy=True):
        is_same = not copy and dtype == self.dtype
        return self if is_same else deferred(lambda x: x.astype(dtype))(self)

    def copy(self):
        return deferred(np.copy)(self)

    def conj(self):
        return deferred(np.conj)(self)

    def get(self):
        with cuda.Device(self.data.device_id):
            stream, result, source = cuda.get_current_stream(), [], self._elements()
            stream.refuse_capture("a download")
            stream.enqueue(lambda: result.append(source.copy()))
            stream.synchronize()
        return result[0]

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": None if self.flags.c_contiguous else self.strides,
            "data": (self.data.ptr, False),
            "stream": cuda.get_current_stream().ptr or 1,
        }

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert not copy, "CuPy copies only to the CPU"
        consumer = cuda.streams[0 if stream in (None, 1) else stream]
        consumer.wait_event(cuda.get_current_stream().record())
        return _Capsule(self)


class _Capsule:
    def __init__(self, array):
        self.array = array


def deferred(function, *, writes=None, capturable=True):
    """A NumPy function that runs when the stream gets to it. Its results' shapes come from a call
    on stand-ins, so they cannot depend on the data. `writes` is an argument that it changes."""

    def call(*args, **kwargs):
        stream = cuda.get_current_stream()
        if not capturable:
            stream.refuse_capture("this library")
        cuda.counts["launches"] += 1
        with np.errstate(all="ignore"):
            example = function(*_mapped(args, _stand_in), **_mapped(kwargs, _stand_in))
        is_many = isinstance(example, tuple | list)
        examples = [] if writes is not None else example if is_many else [example]
        results = [ndarray(np.shape(y), y.dtype) for y in examples]
        targets = [y._elements() for y in results]
        args, kwargs = _mapped((args, kwargs), ndarray._elements)

        def work():
            try:
                with np.errstate(all="ignore"):
                    found = function(*args, **kwargs)
            except np.linalg.LinAlgError:  # CuPy does not look, and the result is anything.
                return
            for target, values in zip(targets, found if is_many else [found], strict=False):
                target[...] = values

        stream.enqueue(work)
        return args[writes] if writes is not None else tuple(results) if is_many else results[0]

    return call


def _stand_in(x):
    values = np.eye(*x.shape[-2:]) if x.ndim > 1 else np.zeros(x.shape)
    return np.broadcast_to(values, x.shape).astype(x.dtype)


def _mapped(value, change):
    assert not isinstance(value, np.ndarray), "CuPy's functions take no NumPy arrays"
    if isinstance(value, tuple | list):
        return type(value)(_mapped(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, ndarray) else value


for _name in ["add", "sub", "mul", "truediv", "pow", "and", "or"]:
    _apply = deferred(getattr(operator, f"__{_name}__"))
    setattr(ndarray, f"__{_name}__", lambda x, y, apply=_apply: apply(x, y))
    setattr(ndarray, f"__r{_name}__", lambda y, x, apply=_apply: apply(x, y))
for _name in ["neg", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"]:
    _apply = deferred(getattr(operator, f"__{_name}__"))
    setattr(ndarray, f"__{_name}__", lambda *xs, apply=_apply: apply(*xs))


def ascontiguousarray(a):
    return a if a.flags.c_contiguous else a.copy()


def asarray(a):
    if isinstance(a, ndarray):
        assert a.data.device_id == cuda.current.devices[-1], "it would be copied to this device"
        return a
    if (interface := getattr(a, "__cuda_array_interface__", None)) is not None:
        cuda.streams[0 if interface["stream"] == 1 else interface["stream"]].synchronize()
        shape, dtype = interface["shape"], np.dtype(interface["typestr"])
        memory = cuda.UnownedMemory(interface["data"][0], math.prod(shape) * dtype.itemsize, a)
        return ndarray(shape, dtype, cuda.MemoryPointer(memory, 0), interface["strides"])
    values, stream = np.array(a), cuda.get_current_stream()
    stream.refuse_capture("an upload")
    target = (array := ndarray(values.shape, values.dtype))._elements()
    stream.enqueue(lambda: np.copyto(target, values))
    return array


def from_dlpack(array):
    if hasattr(array, "__dlpack_device__"):
        with cuda.Device(array.__dlpack_device__()[1]):
            array = array.__dlpack__(stream=cuda.get_current_stream().ptr or 1, max_version=(1, 0))
    return array.array
