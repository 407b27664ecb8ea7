/* Cross products of float32 and float64 vectors. */
#include <string.h>

#include "weirflow.h"

#define CROSS(name, real)                                                    \
    static int name(wf_context *c) {                                         \
        const real *a = c->inputs[0]->data, *b = c->inputs[1]->data;         \
        real *out = c->outputs[0]->data, *end = out + c->outputs[0]->count;  \
        for (; out != end; a += 3, b += 3, out += 3) {                       \
            out[0] = a[1] * b[2] - a[2] * b[1];                              \
            out[1] = a[2] * b[0] - a[0] * b[2];                              \
            out[2] = a[0] * b[1] - a[1] * b[0];                              \
        }                                                                    \
        return WF_OK;                                                        \
    }

CROSS(run_float32, float)
CROSS(run_float64, double)

static int prepare(wf_context *c) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    WF_REQUIRE(c, a->rank && a->rank == b->rank && a->dims[a->rank - 1] == 3 &&
                      !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims),
               "A cross product needs equally many vectors of length 3, but has %s and %s.",
               WF_SHAPE(a), WF_SHAPE(b));
    WF_TRY(wf_resize_like(c, 0, 0));
    wf_choose(c, !a->count ? NULL : a->dtype == WF_FLOAT32 ? run_float32 : run_float64);
    return WF_OK;
}

const wf_kernel cross = WF_KERNEL(prepare, NULL);
