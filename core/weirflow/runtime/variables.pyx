"""Variables: mutable cells, and the kernels that read and update them atomically.

A read shares the buffer, and an update copies it first if a read is still held. So a value that
was read never changes, and an update that nobody could notice is done in place.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from weirflow.runtime.abi cimport (
    WF_BOOL, WF_FAILED_PRECONDITION, WF_INT64, WF_INVALID_ARGUMENT, WF_OK, WF_RESOURCE,
    WF_RESOURCE_EXHAUSTED, wf_attr_text, wf_context, wf_dims_text, wf_fail, wf_index,
    wf_item_size, wf_kernel, wf_text
)
from weirflow.runtime.context cimport Call
from weirflow.runtime.kernel cimport export
from weirflow.runtime.lists cimport accumulate
from weirflow.runtime.platform cimport pthread_atfork, spin_lock, spin_unlock
from weirflow.runtime.tensor cimport (
    Buffer, assign, clear, copy, fill_zeros, finalize, has_dims, initialize, is_plain,
    make_exclusive, move, new_object, payload, resize, retain
)
from weirflow.runtime.values cimport Value, check, new_value, on_host
from weirflow.runtime.workspace cimport hold


cdef Cell ring  # Its lock guards the links. Nobody takes it while holding a cell's.
ring.older = ring.newer = &ring


cdef void before_fork() noexcept nogil:
    """A child must find no update half done, and no lock held by a thread that it lacks."""
    spin_lock(&ring.lock)
    cdef Cell* cell = ring.older
    while cell != &ring:
        spin_lock(&cell.lock)
        cell = cell.older


cdef void after_fork() noexcept nogil:
    cdef Cell* cell = ring.older
    while cell != &ring:
        spin_unlock(&cell.lock)
        cell = cell.older
    spin_unlock(&ring.lock)


# An update may allocate. The allocator registered its handlers earlier, so it locks after us.
pthread_atfork(before_fork, after_fork, after_fork)


cdef void destroy(Buffer* buffer) noexcept nogil:
    cdef Cell* cell = <Cell*>payload(buffer)
    spin_lock(&ring.lock)
    cell.older.newer, cell.newer.older = cell.newer, cell.older
    spin_unlock(&ring.lock)
    finalize(&cell.value)
    if cell.remote:
        with gil:
            Py_DECREF(<object>cell.remote)


cdef Cell* new_cell(Tensor* handle, const char* name) noexcept nogil:
    cdef Cell* cell = <Cell*>new_object(handle, WF_RESOURCE, sizeof(Cell), destroy)
    if cell:
        initialize(&cell.value)
        snprintf(cell.name, sizeof(cell.name), "%s", name)
        spin_lock(&ring.lock)
        cell.older, cell.newer = ring.older, &ring
        cell.older.newer = cell
        ring.older = cell
        spin_unlock(&ring.lock)
    return cell


def new_handle(str name, element):
    """A resource tensor for a new, uninitialised cell that will hold tensors of this Kind."""
    cdef Value handle = new_value()
    if not new_cell(&handle.tensor, name.encode(errors="replace")):
        check(WF_RESOURCE_EXHAUSTED)
    handle._element = element
    return handle


def name_of(Value handle not None):
    return (<bytes>(<Cell*>handle.tensor.data).name).decode(errors="replace")


def snapshot(Value handle not None):
    """The variable's version and its value, which is a GPU's tensor if one has it; or None."""
    cdef Cell* cell = <Cell*>handle.tensor.data
    cdef Value value = new_value()
    cdef int status = WF_OK
    found = None
    spin_lock(&cell.lock)
    cdef int64_t version = cell.version
    if cell.is_mirrored:
        found = <object>cell.remote
    elif cell.value.dtype:
        found, status = value, assign(&value.tensor, &cell.value)
    spin_unlock(&cell.lock)
    check(status)
    return version, found


def publish(Value handle not None, Value remote not None, version, bint is_new):
    """Give the variable a GPU's tensor: a new value, or a copy of the one that it has.

    Returns whether that was done, which it is not if the variable has changed since `version`.
    """
    cdef Cell* cell = <Cell*>handle.tensor.data
    cdef int64_t expected = -1 if version is None else version
    cdef void* dropped = <void*>remote
    Py_INCREF(remote)
    spin_lock(&cell.lock)
    cdef bint is_done = expected < 0 or cell.version == expected
    if is_done:
        cell.remote, dropped = dropped, cell.remote
        cell.is_mirrored = True
        if is_new:
            cell.is_stale, cell.version = True, cell.version + 1
            clear(&cell.value)  # Numbers, whose memory is freed without Python.
    spin_unlock(&cell.lock)
    if dropped:
        Py_DECREF(<object>dropped)
    return is_done


def discard(Value handle not None):
    """Free the variable's value now, whoever still has its handle. It is then uninitialised."""
    cdef Cell* cell = <Cell*>handle.tensor.data
    cdef Tensor old
    initialize(&old)
    spin_lock(&cell.lock)
    cdef void* remote = cell.remote
    old.buffer, cell.value.buffer = cell.value.buffer, NULL
    cell.value.data, cell.value.dtype, cell.remote = NULL, 0, NULL
    note_change(cell)
    spin_unlock(&cell.lock)
    finalize(&old)
    if remote:
        Py_DECREF(<object>remote)


cdef int bring_home(Call* call, Cell* cell) noexcept with gil:
    cdef Tensor* fetched
    cdef int status = WF_OK
    if not cell.remote:  # It was discarded while this thread waited for the GIL.
        return WF_OK
    try:
        remote = <object>cell.remote  # It changes only under the GIL.
        fetched = on_host(<Value>remote)
    except BaseException as error:
        return hold(call.workspace, error)
    spin_lock(&cell.lock)
    if cell.is_stale and cell.remote == <void*>remote:
        status = assign(&cell.value, fetched)
        cell.is_stale = status != WF_OK
    spin_unlock(&cell.lock)
    return status


cdef inline int lock_value(Call* call, Cell* cell) noexcept nogil:
    """Take the lock, whatever the status. If that is good, the value is on the host."""
    cdef int status = WF_OK
    spin_lock(&cell.lock)
    while cell.is_stale and not status:
        spin_unlock(&cell.lock)
        status = bring_home(call, cell)
        spin_lock(&cell.lock)
    return status


cdef inline Cell* cell_of(Call* call) noexcept nogil:
    return <Cell*>call.inputs[0].data


cdef inline void note_change(Cell* cell) noexcept nogil:
    cell.is_mirrored = cell.is_stale = False
    cell.version += 1


cdef int check_holds(wf_context* context, Cell* cell, int dtype) noexcept nogil:
    if not cell.value.dtype:
        return wf_fail(
            context, WF_FAILED_PRECONDITION,
            "The variable '%s' is not initialised. Run its initializer first.", cell.name,
        )
    if cell.value.dtype != dtype:
        return wf_fail(context, WF_INVALID_ARGUMENT, "'%s' has another dtype.", cell.name)
    return WF_OK


cdef int refuse_shape(wf_context* context, Cell* cell, const Tensor* given) noexcept nogil:
    cdef wf_text held = wf_dims_text(cell.value.rank, cell.value.dims)
    cdef wf_text other = wf_dims_text(given.rank, given.dims)
    return wf_fail(
        context, WF_INVALID_ARGUMENT, "The variable '%s' has shape %s, which does not fit %s.",
        cell.name, held.text, other.text,
    )


cdef int read(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    clear(call.outputs[0])
    cdef Cell* cell = cell_of(call)
    cdef int status = (
        lock_value(call, cell)
        or check_holds(context, cell, call.code.output_dtypes[0])
        or assign(call.outputs[0], &cell.value)
    )
    spin_unlock(&cell.lock)
    return status


cdef int is_initialized(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef int status = resize(call.outputs[0], WF_BOOL, 0, NULL) or fill_zeros(call.outputs[0])
    cdef Cell* cell = cell_of(call)
    spin_lock(&cell.lock)
    if not status:
        (<char*>call.outputs[0].data)[0] = cell.value.dtype != 0 or cell.is_stale
    spin_unlock(&cell.lock)
    return status


cdef int write(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef Tensor* given = call.inputs[1]
    cdef Tensor fresh, old
    cdef Cell* cell = cell_of(call)
    initialize(&fresh)
    initialize(&old)
    # Memory that Python owns needs the GIL to be freed, which an update under the lock can't get.
    cdef int status = (
        resize(&fresh, given.dtype, given.rank, given.dims) or copy(&fresh, given)
        if given.buffer and given.buffer.owner and is_plain(given.dtype)
        else retain(&fresh, given)
    )
    if not status:
        spin_lock(&cell.lock)
        old.buffer, cell.value.buffer = cell.value.buffer, NULL
        status = move(&cell.value, &fresh)
        if status:
            cell.value.buffer, old.buffer = old.buffer, NULL
        else:
            note_change(cell)
        spin_unlock(&cell.lock)
    finalize(&fresh)
    finalize(&old)
    return status


cdef int update(wf_context* context, bint subtract, Tensor* result=NULL) noexcept nogil:
    cdef Tensor* step = (<Call*>context).inputs[1]
    cdef Cell* cell = cell_of(<Call*>context)
    cdef int status = lock_value(<Call*>context, cell) or check_holds(context, cell, step.dtype)
    if not status and not has_dims(&cell.value, step.rank, step.dims):
        status = refuse_shape(context, cell, step)
    status = status or make_exclusive(&cell.value)
    if not status:
        accumulate(step.dtype, cell.value.data, step.data, step.count, subtract)
        note_change(cell)
        if result:
            status = resize(result, step.dtype, step.rank, step.dims) or copy(result, &cell.value)
    spin_unlock(&cell.lock)
    return status


cdef int add(wf_context* context) noexcept nogil:
    return update(context, False)


cdef int subtract(wf_context* context) noexcept nogil:
    return update(context, True)


cdef int add_and_read(wf_context* context) noexcept nogil:
    clear((<Call*>context).outputs[0])
    return update(context, False, (<Call*>context).outputs[0])


cdef int check_scatter(wf_context* context, Cell* cell) noexcept nogil:
    """Everything is checked before anything is written, so a refusal changes nothing."""
    cdef Tensor* indices = (<Call*>context).inputs[1]
    cdef Tensor* updates = (<Call*>context).inputs[2]
    cdef Tensor* value = &cell.value
    cdef int64_t position, index
    cdef int axis, outer = indices.rank - 1
    if outer < 0 or not 0 < indices.dims[outer] <= value.rank:
        return refuse_shape(context, cell, indices)
    cdef int depth = <int>indices.dims[outer]
    if updates.rank != outer + value.rank - depth:
        return refuse_shape(context, cell, updates)
    for axis in range(updates.rank):
        index = indices.dims[axis] if axis < outer else value.dims[axis - outer + depth]
        if updates.dims[axis] != index:
            return refuse_shape(context, cell, updates)
    for position in range(indices.count):
        index = wf_index(indices.data, indices.dtype, position)
        if not 0 <= index < value.dims[position % depth]:
            return wf_fail(
                context, WF_INVALID_ARGUMENT, "Index %lld is not in [0, %lld) for '%s'.",
                <long long>index, <long long>value.dims[position % depth], cell.name,
            )
    return WF_OK


cdef void scatter_checked(Tensor* value, Tensor* indices, Tensor* rows, char mode) noexcept nogil:
    cdef int axis, depth = <int>indices.dims[indices.rank - 1]
    cdef int64_t row, offset, count = indices.count // depth
    cdef int64_t width = rows.count // count if count else 0
    cdef int64_t size = width * wf_item_size(value.dtype)
    cdef char* source = <char*>rows.data
    for row in range(count):
        offset = 0
        for axis in range(depth):
            offset *= value.dims[axis]
            offset += wf_index(indices.data, indices.dtype, row * depth + axis)
        if mode == b"u":
            memcpy(<char*>value.data + offset * size, source + row * size, size)
        else:
            accumulate(
                value.dtype, <char*>value.data + offset * size, source + row * size, width,
                mode == b"s",
            )


cdef int scatter(wf_context* context) noexcept nogil:
    """The attribute `mode` is "update", "add" or "sub"."""
    cdef Call* call = <Call*>context
    cdef Cell* cell = cell_of(call)
    cdef int status = (
        lock_value(call, cell)
        or check_holds(context, cell, call.inputs[2].dtype)
        or check_scatter(context, cell)
        or make_exclusive(&cell.value)
    )
    if not status:
        scatter_checked(
            &cell.value, call.inputs[1], call.inputs[2], wf_attr_text(context, "mode")[0]
        )
        note_change(cell)
    spin_unlock(&cell.lock)
    return status


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef int advance_key(wf_context* context) noexcept nogil:
    """The cell is a random stream, int64[2]. Step it, and give a key made from where it was."""
    cdef Tensor* key = (<Call*>context).outputs[0]
    cdef int64_t two = 2
    cdef uint64_t* state
    cdef int status = resize(key, WF_INT64, 1, &two) or fill_zeros(key)
    cdef Cell* cell = cell_of(<Call*>context)
    status = lock_value(<Call*>context, cell) or status
    if not status and (cell.value.dtype != WF_INT64 or cell.value.count != 2):
        status = refuse_shape(context, cell, key)
    if not status:
        state = <uint64_t*>cell.value.data
        state[1] += 0x9E3779B97F4A7C15ULL
        (<uint64_t*>key.data)[0] = scramble(state[0] ^ scramble(state[1]))
        (<uint64_t*>key.data)[1] = scramble(state[1])
        note_change(cell)
    spin_unlock(&cell.lock)
    return status


cdef wf_kernel kernels[8]
READ = export(&kernels[0], read)
IS_INITIALIZED = export(&kernels[1], is_initialized)
WRITE = export(&kernels[2], write)
ADD = export(&kernels[3], add)
SUBTRACT = export(&kernels[4], subtract)
SCATTER = export(&kernels[5], scatter)
ADVANCE_KEY = export(&kernels[6], advance_key)
ADD_AND_READ = export(&kernels[7], add_and_read)
