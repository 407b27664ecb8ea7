"""The kernel that runs several native kernels in turn on each block of rows.

The rows are the entries of the `leading` axes. A stage sees a block as a tensor of shape
[1, ..., 1, rows, *trailing], of the rank that it would have had, and is prepared for a whole block
and for the last one. Values are numbered: inputs, outputs, and those in between, which lie in each
worker's scratch memory. `ranks` has each one's rank, or 0 for an input that every block uses
whole, and `trailing` has the others' remaining dims, one after another.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from weirflow.runtime.abi cimport (
    WF_INTERNAL, WF_INVALID_ARGUMENT, WF_MAX_RANK, WF_OK, WF_RESOURCE_EXHAUSTED, wf_api,
    wf_attribute, wf_context, wf_fail, wf_function, wf_item_size, wf_kernel, wf_tensor
)
from weirflow.runtime.calls cimport drop_prepared, prepare_afresh
from weirflow.runtime.context cimport CONSTANT, Block, Call, add_block, flags_of, open_call
from weirflow.runtime.kernel cimport Code, Kernel, export
from weirflow.runtime.tensor cimport Tensor, finalize, has_dims, initialize
from weirflow.runtime.workspace cimport Workspace, close_workspace, open_workspace

cdef enum:
    MOST_OPERANDS = 48  # The inputs and outputs of one stage.

OPERANDS = MOST_OPERANDS


cdef struct Value:
    int64_t row_bytes  # 0 if it is used whole
    int64_t offset  # in a worker's scratch memory
    wf_tensor forms[2]  # for a whole block and for the last; `data` means nothing
    int64_t dims[2][WF_MAX_RANK]


cdef struct Stage:
    Code* code
    int input_count
    const int64_t* operands
    wf_function run[2]
    void* state[2]


cdef struct Layout:
    int64_t block_rows, block_count, scratch_bytes
    double block_cost
    int stage_count
    Value* values
    Stage* stages


cdef struct Job:
    Call* call
    char* scratch
    int status


def address_of(Kernel kernel not None):
    """For the attribute `codes`."""
    if not kernel.code.prepare:
        raise ValueError("Only a native kernel with a `prepare` can run in blocks of rows.")
    return <size_t>&kernel.code


cdef inline const wf_attribute* attribute(Call* call, const char* name) noexcept nogil:
    return call.api.attribute(<wf_context*>call, name)


cdef int describe_values(Call* call, Layout* layout) noexcept nogil:
    cdef const wf_attribute* leading = attribute(call, "leading")
    cdef const wf_attribute* ranks = attribute(call, "ranks")
    cdef const int64_t* trailing = attribute(call, "trailing").ints
    cdef int64_t dims[WF_MAX_RANK]
    cdef int64_t width, height, rows = 1
    cdef int number, form, axis, status, rank
    cdef Value* value
    cdef Tensor* given
    for axis in range(leading.count):
        dims[axis] = leading.ints[axis]
        rows *= dims[axis]
    layout.block_rows = attribute(call, "block").ints[0]
    layout.block_count = (rows + layout.block_rows - 1) // layout.block_rows
    for number in range(ranks.count):
        value, rank, width = &layout.values[number], ranks.ints[number], 1
        if not rank:
            given = call.inputs[number]
            memcpy(value.dims[0], given.dims, given.rank * sizeof(int64_t))
            value.forms[0] = wf_tensor(
                NULL, &value.dims[0][0], given.count, given.dtype, given.rank
            )
            value.forms[1] = value.forms[0]
            continue
        for axis in range(leading.count, rank):
            dims[axis] = trailing[0]
            width *= dims[axis]
            trailing += 1
        for form in range(2):
            height = (rows - 1) % layout.block_rows + 1 if form else layout.block_rows
            for axis in range(rank):
                value.dims[form][axis] = 1 if axis < leading.count else dims[axis]
            value.dims[form][leading.count - 1] = height
            value.forms[form] = wf_tensor(
                NULL, &value.dims[form][0], height * width, attribute(call, "dtypes").ints[number],
                rank,
            )
        value.row_bytes = width * wf_item_size(value.forms[0].dtype)
        if number >= call.input_count + call.output_count:
            value.offset = layout.scratch_bytes
            layout.scratch_bytes += (value.row_bytes * layout.block_rows + 63) // 64 * 64
        elif number >= call.input_count:
            status = call.api.resize(<wf_context*>call, number - call.input_count, rank, dims)
            if status:
                return status
        elif not has_dims(call.inputs[number], rank, dims):
            return wf_fail(
                <wf_context*>call, WF_INVALID_ARGUMENT, "Input %d has the wrong shape.", number
            )
    return WF_OK


cdef int prepare_stage(Call* outer, Layout* layout, Stage* stage, int form) noexcept nogil:
    cdef Tensor tensors[MOST_OPERANDS]
    cdef Tensor* operands[MOST_OPERANDS]
    cdef uint8_t flags[MOST_OPERANDS]
    cdef int index, number, count = stage.input_count + stage.code.output_count
    cdef Call call
    for index in range(count):
        number, operands[index], flags[index] = stage.operands[index], &tensors[index], 0
        initialize(operands[index])
        if index < stage.input_count:
            memcpy(operands[index], &layout.values[number].forms[form], sizeof(wf_tensor))
            if not layout.values[number].row_bytes:
                tensors[index].data = outer.inputs[number].data
                flags[index] = flags_of(outer, number) & CONSTANT
    open_call(&call, stage.code, outer.workspace)
    call.inputs, call.input_count, call.input_flags = operands, stage.input_count, flags
    call.outputs = operands + stage.input_count
    cdef int status = prepare_afresh(&call)
    for index in range(count):
        number = stage.operands[index]
        if index >= stage.input_count:
            if not status and (
                tensors[index].count != layout.values[number].forms[form].count
                or call.prepared.outputs[index - stage.input_count].sharing
                or call.prepared.needs_python
            ):
                status = wf_fail(<wf_context*>outer, WF_INTERNAL, "A kernel cannot run in blocks.")
            finalize(operands[index])
        elif not status and call.prepared.was_read[index]:
            outer.api.read(<wf_context*>outer, number)
    cdef Block* block
    if not status:
        stage.run[form], stage.state[form] = call.prepared.run, call.prepared.state
        layout.block_cost += 0 if form else call.prepared.cost
        while call.prepared.blocks:  # The stage's state lives as long as ours.
            block = call.prepared.blocks
            call.prepared.blocks, block.next = block.next, outer.prepared.blocks
            outer.prepared.blocks = block
    drop_prepared(call.prepared)
    return status


cdef int prepare(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef const wf_attribute* codes = attribute(call, "codes")
    cdef const int64_t* operands = attribute(call, "operands").ints
    cdef Layout* layout = <Layout*>call.api.allocate_state(context, sizeof(Layout))
    if not layout:
        return WF_RESOURCE_EXHAUSTED
    layout.stage_count = codes.count
    layout.stages = <Stage*>add_block(call.prepared, codes.count * sizeof(Stage))
    layout.values = <Value*>add_block(
        call.prepared, attribute(call, "ranks").count * sizeof(Value)
    )
    if not layout.stages or not layout.values:
        return WF_RESOURCE_EXHAUSTED
    cdef int index, form, status = describe_values(call, layout)
    cdef Stage* stage
    for index in range(layout.stage_count):
        stage = &layout.stages[index]
        stage.code, stage.operands = <Code*><size_t>codes.ints[index], operands
        stage.input_count = attribute(call, "arities").ints[index]
        operands += stage.input_count + stage.code.output_count
        for form in range(2):
            status = status or prepare_stage(call, layout, stage, form)
    call.api.set_cost(context, layout.block_cost * layout.block_count)
    return status


cdef int run_stage(
    Call* outer, Stage* stage, int64_t block, char* scratch, Workspace* workspace
) noexcept nogil:
    cdef const Layout* layout = <const Layout*>outer.state
    cdef wf_tensor tensors[MOST_OPERANDS]
    cdef wf_tensor* operands[MOST_OPERANDS]
    cdef int index, number, form = block == layout.block_count - 1
    cdef int64_t skipped
    cdef Call call
    for index in range(stage.input_count + stage.code.output_count):
        number, operands[index] = stage.operands[index], &tensors[index]
        tensors[index] = layout.values[number].forms[form]
        skipped = block * layout.block_rows * layout.values[number].row_bytes
        if number < outer.input_count:
            tensors[index].data = <char*>outer.inputs[number].data + skipped
        elif number < outer.input_count + outer.output_count:
            tensors[index].data = <char*>outer.outputs[number - outer.input_count].data + skipped
        else:
            tensors[index].data = scratch + layout.values[number].offset
    open_call(&call, stage.code, workspace)
    call.inputs, call.input_count = <Tensor**>operands, stage.input_count
    call.outputs, call.state = <Tensor**>operands + stage.input_count, stage.state[form]
    return stage.run[form](<wf_context*>&call) if stage.run[form] else WF_OK


cdef void run_blocks(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef const Layout* layout = <const Layout*>job.call.state
    cdef char* scratch = job.scratch + worker * layout.scratch_bytes
    cdef Workspace workspace
    cdef int64_t block
    cdef int index, status = WF_OK
    open_workspace(&workspace, 0)
    workspace.threads = 1
    for block in range(begin, end):
        for index in range(layout.stage_count):
            status = status or run_stage(
                job.call, &layout.stages[index], block, scratch, &workspace
            )
    close_workspace(&workspace)
    if status:  # The stages can fail only for want of memory, so it matters not which one wins.
        job.status = status


cdef int run(wf_context* context) noexcept nogil:
    cdef const Layout* layout = <const Layout*>context.state
    cdef const wf_api* api = <const wf_api*>context.api
    cdef size_t size = api.threads(context) * layout.scratch_bytes + 1
    cdef Job job = Job(<Call*>context, <char*>api.scratch(context, size), WF_OK)
    if not job.scratch:
        return WF_RESOURCE_EXHAUSTED
    api.parallel_for(context, layout.block_count, layout.block_cost, run_blocks, &job)
    return job.status


cdef wf_kernel kernel
RUN_IN_BLOCKS = export(&kernel, run)
kernel.prepare = prepare
