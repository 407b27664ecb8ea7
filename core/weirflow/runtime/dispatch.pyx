"""Calling an op eagerly: from Python arguments straight to the kernel.

The first call with some pattern of arguments goes the long way, through the frontend, which
checks and converts them. It leaves an `EagerCall` behind for the calls that follow.
"""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItem
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t

from weirflow.runtime.abi cimport WF_INT32, WF_INT64, WF_RESOURCE_EXHAUSTED
from weirflow.runtime.allocator cimport allocate, release
from weirflow.runtime.calls cimport (
    DEAR, cost_of, drop_prepared, forget, needs_python, place_outputs, prepare, run
)
from weirflow.runtime.context cimport Call, open_call
from weirflow.runtime.tensor cimport HOST, Tensor, mutable_data, resize
from weirflow.runtime.values cimport (
    Value, check, from_array, from_number, has_remote, is_small_int, new_value, on_host, plain_dtype
)
from weirflow.runtime.workspace cimport Workspace, close_workspace, failure, open_workspace

from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Operand
from weirflow.ir.tensor import Tensor as TensorBase

cnp.import_array()


cdef extern from "Python.h":
    PyObject* PyThreadState_GetDict()


cdef enum:
    MOST_ARGUMENTS = 10  # Six bits of a pattern each. Tensors are their dtype's number, or:
    INT = 32
    FLOAT = 33
    INT_LIST = 34
    END_OF_LIST = 35
    EMPTY_LIST = 36
    ARRAY = 37  # plus its dtype's number
    MOST_CACHED = 256

cdef object frontend = None  # weirflow.frontend.apply, once it has attached itself
cdef object loader = None
cdef object NO_SECOND = object()
cdef object starting_graph = None
cdef object watcher = None


@cython.final
cdef class ThreadState:
    """What one thread is doing with ops."""

    def __cinit__(self):
        self.graph = starting_graph
        self.recorders = ()


cpdef ThreadState current():
    cdef dict local = <dict>PyThreadState_GetDict()
    cdef PyObject* found = PyDict_GetItem(local, ThreadState)
    return <ThreadState>found if found else local.setdefault(ThreadState, ThreadState())


@cython.final
cdef class EagerCall:
    """An op with its attributes and its kernel, ready to run on tensors of the right dtypes.

    `verify(inputs, outputs)` is called whenever their shapes are not those of the call before.
    """

    def __init__(self, op, Kernel kernel not None, dict attrs, input_dtypes, verify=None):
        self.op, self.kernel, self.attrs, self.verify = op, kernel, attrs, verify
        self.input_dtypes = bytes([dtype.as_datatype_enum for dtype in input_dtypes])

    def __dealloc__(self):
        forget(&self.site)

    def __call__(self, inputs):
        for value in inputs:
            <Value?>value
        return self.execute(list(inputs))

    cdef list execute(self, list inputs):
        for value in inputs:
            on_host(<Value>value)
        cdef Tensor* few[16]
        cdef Py_ssize_t index, count = len(inputs)
        cdef list outputs = [new_value() for _ in range(self.kernel.code.output_count)]
        cdef size_t size = (count + len(outputs)) * sizeof(Tensor*)
        cdef Tensor** operands = &few[0] if size <= sizeof(few) else <Tensor**>allocate(size)
        if not operands:
            check(WF_RESOURCE_EXHAUSTED)
        for index in range(count):
            operands[index] = &(<Value>inputs[index]).tensor
        for index in range(len(outputs)):
            operands[count + index] = &(<Value>outputs[index]).tensor
        try:
            self.invoke(operands, count)
        except InvalidArgumentError as error:
            frontend.raise_as_in_a_graph(error, self.op, inputs, self.attrs)
        finally:
            if operands != &few[0]:
                release(operands, size)
        if self.verify is not None:
            shapes = [value.dims for value in inputs + outputs]
            if shapes != self.verified_shapes:
                self.verify(inputs, outputs)
                self.verified_shapes = shapes
        return outputs

    cdef int invoke(self, Tensor** operands, int input_count) except -1:
        """The inputs come first among the operands, and then the outputs."""
        cdef Workspace workspace
        cdef Call call
        open_workspace(&workspace, 0)
        open_call(&call, &self.kernel.code, &workspace)
        call.inputs, call.input_count, call.outputs = operands, input_count, operands + input_count
        cdef int status = prepare(&self.site, &call)
        if not status:
            if call.prepared:  # Another thread may use the site while this one is without the GIL.
                call.prepared.references += 1
            if cost_of(&call) < DEAR or needs_python(&call):
                status = place_outputs(&call) or run(&call)
            else:
                with nogil:
                    status = place_outputs(&call) or run(&call)
            drop_prepared(call.prepared)
        close_workspace(&workspace)
        if status:
            raise failure(&workspace, status, f"{self.op.title}{at(user_line())}")
        return 0


cdef int pattern_of(object value) except -1:
    """What the conversion of one argument depends on; 0 if it is not a common case."""
    if isinstance(value, Value):
        return (<Value>value).tensor.dtype
    if type(value) is float:
        return FLOAT
    if type(value) is list or type(value) is tuple:
        for item in value:
            if not is_small_int(item):
                return 0
        return INT_LIST if len(value) else EMPTY_LIST
    if cnp.PyArray_CheckExact(value) and plain_dtype(value):
        return ARRAY + plain_dtype(value)
    return INT if is_small_int(value) else 0


cdef Value converted(object argument, int dtype):
    """A tensor for a Python number, an array or a list of ints, or None for an unusual one."""
    cdef Value value = new_value()
    cdef int64_t index, length
    if type(argument) is float or type(argument) is int:
        return value if from_number(&value.tensor, argument, dtype) else None
    if cnp.PyArray_CheckExact(argument):
        from_array(&value.tensor, argument, False)
        return value if value.tensor.dtype == dtype else None
    length = len(argument)
    if (dtype != WF_INT32 and dtype != WF_INT64) or resize(&value.tensor, dtype, 1, &length):
        return None
    if not mutable_data(&value.tensor, HOST):
        return None
    for index in range(length):
        if dtype == WF_INT32:
            (<int32_t*>value.tensor.data)[index] = argument[index]
        else:
            (<int64_t*>value.tensor.data)[index] = argument[index]
    return value


cdef inline tuple with_variables_read(tuple args):
    for argument in args:
        if is_variable(argument):
            return tuple([x._as_tensor() if is_variable(x) else x for x in args])
    return args


cdef inline bint is_variable(object value):
    """Or anything else that stands for a tensor, and is not one."""
    if isinstance(value, Value):
        return False
    return isinstance(value, Operand) and not isinstance(value, TensorBase)


cdef object as_key(object value, int depth=0):
    """What is deeper than a list of shapes stays as it is: a list may contain itself."""
    if depth < 2 and (type(value) is list or type(value) is tuple):
        return tuple([as_key(item, depth + 1) for item in value])
    if (isinstance(value, float) or isinstance(value, cnp.floating)) and not value:
        return float, repr(value)  # 0.0 and -0.0 are equal, and are different attributes.
    return value


cdef object frozen(dict kwargs):
    return tuple([(name, as_key(value)) for name, value in kwargs.items() if name != "name"])


cdef class Dispatcher:
    """The callable half of an op."""

    def __init__(self, signature):
        self.signature = signature
        self.list_inputs = bytes([argument.is_list for argument in signature.inputs])
        self.has_one_output = signature.has_one_output
        self.is_cacheable = signature.has_plain_attrs
        self.calls = {}

    def _forget_calls(self):
        self.calls.clear()
        self.latest_call = None

    def __call__(self, *args, **kwargs):
        if 0 < len(args) < 3 and len(kwargs) == ("name" in kwargs):
            result = self.call_again(args[0], args[1] if len(args) == 2 else NO_SECOND)
            if result is not None:
                return result
        return self.call(args, kwargs)

    cdef inline Value call_again(self, object first, object second):
        """The commonest call: one or two tensors of the same dtypes as last time. Or None."""
        cdef Tensor* operands[3]
        cdef int count = 1
        if self.latest_call is None or not self.has_one_output or not isinstance(first, Value):
            return None
        if (<Value>first)._remote is not None:
            return None
        operands[0] = &(<Value>first).tensor
        cdef uint64_t pattern = operands[0].dtype
        if second is not NO_SECOND:
            if not isinstance(second, Value) or (<Value>second)._remote is not None:
                return None
            operands[1], count = &(<Value>second).tensor, 2
            pattern = pattern << 6 | operands[1].dtype
        cdef ThreadState state = current()
        if pattern != self.latest_pattern or state.graph is not None or watcher is not None:
            return None
        cdef EagerCall call = self.latest_call
        if call.verify is not None or state.gpu is not None:
            return None
        cdef Value result = new_value()
        operands[count] = &result.tensor
        try:
            call.invoke(operands, count)
        except InvalidArgumentError as error:
            frontend.raise_as_in_a_graph(error, self, (first, second)[:count], call.attrs)
        for recorder in state.recorders:
            recorder.record(self, (first, second)[:count], call.attrs, (result,))
        return result

    cdef object call(self, tuple args, dict kwargs):
        cdef ThreadState state = current()
        if frontend is None:
            loader()
        if state.graph is None and self.is_cacheable and len(args) == len(self.list_inputs):
            args = with_variables_read(args)
            result = self.call_eagerly(state, args, kwargs)
            if result is not NotImplemented:
                return result
        return frontend.call_op(self, args, kwargs)

    cdef object call_eagerly(self, ThreadState state, tuple args, dict kwargs):
        cdef const char* is_list = self.list_inputs
        cdef list inputs = []
        cdef uint64_t pattern = 0
        cdef int index, code, count = 0
        cdef EagerCall call
        for index in range(len(args)):
            argument = args[index]
            if not is_list[index]:
                code = pattern_of(argument)
                if not code:
                    return NotImplemented
                inputs.append(argument)
            elif type(argument) is list or type(argument) is tuple:
                for item in argument:
                    if not isinstance(item, Value):
                        return NotImplemented
                    pattern = pattern << 6 | (<Value>item).tensor.dtype
                    inputs.append(item)
                    count += 1
                code = END_OF_LIST
            else:
                return NotImplemented
            pattern = pattern << 6 | code
            count += 1
        if count > MOST_ARGUMENTS:
            return NotImplemented

        cdef bint has_attrs = len(kwargs) > ("name" in kwargs)
        if not has_attrs and pattern == self.latest_pattern and self.latest_call is not None:
            call = self.latest_call
        else:
            key = (pattern, frozen(kwargs)) if has_attrs else pattern
            try:
                call = self.calls.get(key)
            except TypeError:
                return NotImplemented
            if call is None:
                call = frontend.eager_call_for(self, args, kwargs)
                if call is None:
                    return NotImplemented
                if len(self.calls) >= MOST_CACHED:
                    self.calls.clear()
                self.calls[key] = call
            if not has_attrs:
                self.latest_pattern, self.latest_call = pattern, call

        for index in range(len(inputs)):
            if not isinstance(inputs[index], Value):
                inputs[index] = converted(inputs[index], (<const char*>call.input_dtypes)[index])
                if inputs[index] is None:
                    return NotImplemented
        if state.gpu is not None or has_remote(inputs):
            outputs = frontend.call_near_gpu(self, call, inputs)
            if outputs is None:
                return NotImplemented
        else:
            outputs = call.execute(inputs) if watcher is None else watcher(self, call, inputs)
        for recorder in state.recorders:
            recorder.record(self, inputs, call.attrs, outputs)
        if self.has_one_output:
            return outputs[0]
        return frontend.pack_outputs(self, outputs, call.attrs)


def operators_for(ops, str name, str node_name=None):
    """`__add__` and `__radd__`, or their like, for the op of that name, which is found on use."""
    cdef Dispatcher op = None

    def operator(x, y):
        nonlocal op
        if op is None:
            op = getattr(ops, name)
        result = op.call_again(x, y)
        if result is not None:
            return result
        return op.call((x, y), {"name": node_name} if node_name else {})

    def reflected(y, x):
        return operator(x, y)

    return operator, reflected


def attach(module):
    """Name the module that has `call_op`, `eager_call_for`, `pack_outputs` and the like."""
    global frontend
    frontend = module


def on_first_call(load):
    """Name a function that makes the frontend attach itself."""
    global loader
    loader = load


def watch(function):
    """Have `function(op, eager_call, inputs)` make each eager call; None to stop."""
    global watcher
    watcher = function


def start_threads_in(graph):
    """Make threads that have not used an op yet build this graph; None for eager execution."""
    global starting_graph
    starting_graph = graph
