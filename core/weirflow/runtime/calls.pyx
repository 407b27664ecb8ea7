"""Calling a kernel: the steps that eager execution, frames and plans share."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from weirflow.runtime.abi cimport (
    WF_COPY_OF, WF_INTERNAL, WF_OK, WF_RESOURCE_EXHAUSTED, WF_STRING, WF_UNIMPLEMENTED,
    WF_VIEW_OF, wf_context, wf_dims_text, wf_fail, wf_text
)
from weirflow.runtime.allocator cimport allocate_zeroed, release
from weirflow.runtime.context cimport LAST_USE, Block, Output, add_block, flags_of
from weirflow.runtime.packs cimport drop_pack
from weirflow.runtime.tensor cimport (
    HOST, Tensor, assign, byte_size, clear, copy, has_dims, is_exclusive, make_exclusive, move,
    mutable_data, resize, retain, view
)
from weirflow.runtime.values cimport Value, check, new_value, on_host
from weirflow.runtime.workspace cimport check_deadline, hold


cdef void drop_prepared(Prepared* prepared) noexcept nogil:
    cdef Block* block
    if not prepared:
        return
    prepared.references -= 1
    if prepared.references:
        return
    while prepared.blocks:
        block = prepared.blocks
        prepared.blocks = block.next
        if block.pack:
            drop_pack(block.pack)
        release(block, block.size)
    release(prepared, sizeof(Prepared))


cdef void forget(Site* site) noexcept nogil:
    cdef int index
    for index in range(SITE_SIZE):
        drop_prepared(site.recent[index])
        site.recent[index] = NULL
    site.latest, site.packs_invariants = 0, False


cdef inline int64_t words_read(Prepared* prepared, Call* call, int index) noexcept nogil:
    return (byte_size(call.inputs[index]) + 7) // 8 if prepared.was_read[index] else 0


cdef inline bint matches(Prepared* prepared, Call* call) noexcept nogil:
    cdef int64_t* key = prepared.key
    cdef Tensor* source
    cdef int index
    for index in range(call.input_count):
        source = call.inputs[index]
        if not has_dims(source, <int>key[0], key + 1):
            return False
        key += 1 + source.rank
        if prepared.was_read[index]:
            if memcmp(key, source.data, byte_size(source)):
                return False
            key += words_read(prepared, call, index)
    return True


cdef int write_key(Prepared* prepared, Call* call) noexcept nogil:
    cdef int64_t words = 0
    cdef Tensor* source
    cdef int index
    for index in range(call.input_count):
        words += 1 + call.inputs[index].rank + words_read(prepared, call, index)
    cdef int64_t* key = <int64_t*>add_block(prepared, words * sizeof(int64_t))
    if not key:
        return WF_RESOURCE_EXHAUSTED
    prepared.key = key
    for index in range(call.input_count):
        source = call.inputs[index]
        key[0] = source.rank
        memcpy(key + 1, source.dims, source.rank * sizeof(int64_t))
        key += 1 + source.rank
        if prepared.was_read[index]:
            memcpy(key, source.data, byte_size(source))
            key += words_read(prepared, call, index)
    return WF_OK


cdef int prepare(Site* site, Call* call) noexcept nogil:
    cdef Prepared* prepared
    cdef int step, index
    if not call.code.prepare:
        return WF_OK
    for step in range(SITE_SIZE):
        index = (site.latest + step) % SITE_SIZE
        prepared = site.recent[index]
        if prepared and matches(prepared, call):
            site.latest = index
            call.prepared, call.state = prepared, prepared.state
            return WF_OK
    cdef int status = prepare_afresh(call)
    if status:
        drop_prepared(call.prepared)
        call.prepared = NULL
        return status
    site.latest = (site.latest + 1) % SITE_SIZE
    drop_prepared(site.recent[site.latest])
    site.recent[site.latest] = call.prepared
    site.packs_invariants |= call.prepared.packs_invariants
    return WF_OK


cdef int prepare_afresh(Call* call) noexcept nogil:
    cdef Prepared* prepared = <Prepared*>allocate_zeroed(sizeof(Prepared))
    cdef int index
    call.prepared, call.state = prepared, NULL
    if not prepared:
        return WF_RESOURCE_EXHAUSTED
    prepared.references, prepared.run = 1, call.code.run
    prepared.outputs = <Output*>add_block(
        prepared, call.output_count * sizeof(Output) + call.input_count
    )
    if not prepared.outputs:
        return WF_RESOURCE_EXHAUSTED
    prepared.was_read = <uint8_t*>(prepared.outputs + call.output_count)
    call.is_preparing = True
    cdef int status = call.code.prepare(<wf_context*>call)
    call.is_preparing = False
    if status == WF_UNIMPLEMENTED and call.code.python:
        call.workspace.message[0] = 0
        prepared.needs_python, prepared.cost = True, 10_000
    elif status:
        return status
    if not prepared.cost:
        prepared.cost = 10
        for index in range(call.input_count if prepared.run else 0):
            prepared.cost += byte_size(call.inputs[index]) / 32.0
        for index in range(call.output_count if prepared.run else 0):
            if prepared.outputs[index].dims:
                prepared.cost += byte_size(call.outputs[index]) / 16.0
    return write_key(prepared, call)


cdef inline bint can_take(Call* call, int index, Tensor* result) noexcept nogil:
    return (
        flags_of(call, index) & LAST_USE
        and is_exclusive(call.inputs[index])
        and not result.has_fixed_data
    )


cdef inline int place(Call* call, Output* output, Tensor* result) noexcept nogil:
    cdef uint64_t candidates = output.overwritable if call.input_flags else 0
    cdef int index = 0
    if output.sharing == WF_VIEW_OF:
        return view(result, call.inputs[output.source], output.offset)
    if output.sharing == WF_COPY_OF:
        if can_take(call, output.source, result):
            return view(result, call.inputs[output.source], 0)
        return copy(result, call.inputs[output.source])
    while candidates:
        if candidates & 1 and can_take(call, index, result):
            return view(result, call.inputs[index], 0)
        candidates >>= 1
        index += 1
    return WF_OK if mutable_data(result, HOST) else WF_RESOURCE_EXHAUSTED


cdef int place_over_input(Call* call) noexcept nogil:
    cdef Output* output = &call.prepared.outputs[0]
    cdef int index = 0
    while call.inputs[index] != call.outputs[0]:
        index += 1
    cdef bint is_copy = output.sharing == WF_COPY_OF and output.source == index
    if is_copy or output.overwritable >> index & 1:
        return make_exclusive(call.outputs[0])
    return wf_fail(
        <wf_context*>call, WF_INTERNAL, "The op has the trait `updates`, but shares no memory."
    )


cdef int place_outputs(Call* call) noexcept nogil:
    """Give memory to the outputs that prepare sized."""
    cdef Output* output
    cdef Tensor* result
    cdef wf_text shape
    cdef int index, status
    if not call.prepared or call.prepared.needs_python:
        return WF_OK
    if call.is_in_place:
        return place_over_input(call)
    for index in range(call.output_count):
        output, result = &call.prepared.outputs[index], call.outputs[index]
        if not output.dims:
            if not result.has_fixed_data:
                clear(result)
                result.data = NULL
            continue
        status = resize(result, call.code.output_dtypes[index], output.rank, output.dims)
        if status or place(call, output, result):
            shape = wf_dims_text(output.rank, output.dims)
            return wf_fail(
                <wf_context*>call, status or WF_RESOURCE_EXHAUSTED,
                "There is not enough memory for a tensor of shape %s.", shape.text,
            )
    return WF_OK


cdef int run(Call* call) noexcept nogil:
    cdef int index, status = WF_OK
    if needs_python(call):
        return run_python(call)
    call.late_sizes = 0
    if not call.prepared:
        status = call.code.run(<wf_context*>call)
    elif call.prepared.run:
        status = call.prepared.run(<wf_context*>call)
    for index in range(0 if status else call.output_count):
        if call.prepared and not call.prepared.outputs[index].dims:
            call.late_sizes -= 1
        if call.late_sizes >= 0 and call.outputs[index].data:
            continue
        if call.late_sizes < 0 or call.outputs[index].count:
            return wf_fail(<wf_context*>call, WF_INTERNAL, "The kernel set no output %d.", index)
        if not mutable_data(call.outputs[index], HOST):
            return WF_RESOURCE_EXHAUSTED
    return status


cdef int run_python(Call* call) noexcept with gil:
    cdef Value value
    cdef int index, status
    try:
        inputs = []
        for index in range(call.input_count):
            value = new_value()
            if flags_of(call, index) & LAST_USE and call.inputs[index].dtype == WF_STRING:
                check(move(&value.tensor, call.inputs[index]))  # For `boxes.is_only`.
            else:
                check(retain(&value.tensor, call.inputs[index]))
            inputs.append(value)
        outputs = (<object>call.code.python)(inputs)
        for index in range(call.output_count):
            value = <Value?>outputs[index]
            status = assign(call.outputs[index], on_host(value))
            if status:
                return status
    except BaseException as error:
        return hold(call.workspace, error)
    return check_deadline(call.workspace)  # No estimate says how long Python takes.
