/* A GPU kernel behind the C ABI. It repeats its input by way of scratch memory, and gets its copies
 * launched by a function whose address is an attribute, so that it needs no CUDA to build. */

#include "weirflow_module.h"

typedef void (*copy_function)(void *stream, void *target, const void *source, int64_t size);

static int prepare(wf_context *c) {
    copy_function *copy = wf_allocate_state(c, sizeof *copy);
    if (!copy) return WF_RESOURCE_EXHAUSTED;
    *copy = (copy_function)wf_attr_int(c, "copy");
    WF_REQUIRE(c, c->inputs[0]->rank == 1, "x must be a vector, not %s.", WF_SHAPE(c->inputs[0]));
    return wf_resize_like(c, 1, 0);
}

static int run(wf_context *c) {
    const copy_function copy = *(const copy_function *)c->state;
    const wf_tensor *x = c->inputs[0];
    const int64_t times = *(const int32_t *)wf_read(c, 1), size = wf_bytes(x);
    WF_TRY(wf_resize(c, 0, 2, (int64_t[]){times, x->count}));
    char *rows = wf_mutable_data(c, 0), *scratch = wf_scratch(c, size);
    if (!rows || !scratch) return WF_RESOURCE_EXHAUSTED;
    copy(wf_stream(c), scratch, x->data, size);
    for (int64_t row = 0; row < times; row++) copy(wf_stream(c), rows + row * size, scratch, size);
    copy(wf_stream(c), c->outputs[1]->data, scratch, size);
    return WF_OK;
}

static const wf_kernel repeat = WF_KERNEL(prepare, run);
WF_MODULE(native_kernel, WF_EXPORT(repeat))
