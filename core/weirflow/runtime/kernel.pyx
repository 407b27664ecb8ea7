"""A kernel bound to one node's attributes."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New

from weirflow.runtime.abi cimport WF_ABI_VERSION, WF_KERNEL_CAPSULE

from array import array

from weirflow.ir.dtypes import DType
from weirflow.ir.errors import UnimplementedError


def check_capsule(capsule):
    """Raise unless this is a native kernel that this runtime can call."""
    if not PyCapsule_IsValid(capsule, WF_KERNEL_CAPSULE):
        raise TypeError(f"A native kernel is a capsule from WF_EXPORT, not {capsule!r}.")
    version = (<wf_kernel*>PyCapsule_GetPointer(capsule, WF_KERNEL_CAPSULE)).abi_version
    if version > WF_ABI_VERSION:
        raise UnimplementedError(
            f"The kernel needs version {version} of the C interface, and this weirflow has "
            f"version {WF_ABI_VERSION}. Upgrade weirflow."
        )


cdef class Kernel:
    """Native code, a Python function of tensors, or both: then the function takes the shapes
    for which the native `prepare` says WF_UNIMPLEMENTED."""

    def __init__(self, capsule, python, attrs, output_dtypes):
        cdef const wf_kernel* native
        self.storage = [capsule, attrs]
        self.python = python
        self.code.python = NULL if python is None else <void*>python
        self.code.output_count = len(output_dtypes)
        numbers = bytes([dtype.as_datatype_enum for dtype in output_dtypes])
        self.code.output_dtypes = <uint8_t*>keep(self.storage, numbers)
        if capsule is None:
            return
        check_capsule(capsule)
        native = <wf_kernel*>PyCapsule_GetPointer(capsule, WF_KERNEL_CAPSULE)
        self.code.prepare, self.code.run = native.prepare, native.run
        self.code.attribute_count = len(attrs)
        self.code.attributes = <NamedAttribute*>keep(
            self.storage, bytes(len(attrs) * sizeof(NamedAttribute))
        )
        for index, (name, value) in enumerate(attrs.items()):
            self.code.attributes[index].name = keep(self.storage, name.encode())
            describe(&self.code.attributes[index].value, value, self.storage)


cdef char* keep(list storage, object data) except NULL:
    """An aligned copy, followed by at least one zero word, that lives as long as `storage`."""
    block = bytearray(data)
    block += bytes(8)
    storage.append(block)
    return <char*>block


cdef int describe(wf_attribute* attribute, object value, list storage) except -1:
    attribute.text = keep(storage, b"")
    attribute.ints, attribute.floats = <int64_t*>attribute.text, <double*>attribute.text
    if isinstance(value, (str, bytes)):
        text = value.encode(errors="surrogateescape") if isinstance(value, str) else value
        attribute.text, attribute.count = keep(storage, text), len(text)
        return 0
    if value is None:
        attribute.count = -1
        return 0
    items = [
        item.as_datatype_enum if isinstance(item, DType) else -1 if item is None else item
        for item in (value if isinstance(value, (tuple, list)) else [value])
    ]
    if all([isinstance(item, (int, float)) for item in items]):
        attribute.count = len(items)
        attribute.floats = <double*>keep(storage, array("d", items))
        if not any([isinstance(item, float) for item in items]):
            attribute.ints = <int64_t*>keep(storage, array("q", items))
    return 0


cdef object export(wf_kernel* kernel, wf_function run):
    kernel.size, kernel.abi_version = sizeof(wf_kernel), WF_ABI_VERSION
    kernel.prepare, kernel.run = NULL, run
    return PyCapsule_New(kernel, WF_KERNEL_CAPSULE, NULL)
