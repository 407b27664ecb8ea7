/* LowerBound and UpperBound: binary searches in sorted rows. */
#include "keys.h"
#include "loops.h"

typedef struct job {
    const wf_tensor *sorted, *values, *positions;
    int is_upper;
} job;

enum { ABREAST = 8 }; /* Searches that advance together, so that their loads overlap. */

static inline __attribute__((always_inline)) void search(const job *j, int dtype, int64_t begin,
                                                         int64_t count) {
    const int64_t length = j->sorted->dims[1], first = begin / j->values->dims[1] * length;
    const int64_t is_upper = j->is_upper;
    uint64_t keys[ABREAST];
    int64_t lows[ABREAST] = {0};
    for (int k = 0; k < count; k++) keys[k] = key_of(j->values->data, dtype, begin + k);
    for (int64_t left = length; left > 0; left /= 2)
        for (int k = 0; k < count; k++) {
            const uint64_t middle = key_of(j->sorted->data, dtype, first + lows[k] + left / 2);
            const int64_t is_before = (middle < keys[k]) | (is_upper & (middle == keys[k]));
            lows[k] += -is_before & (left - left / 2);
        }
    for (int k = 0; k < count; k++)
        set_index(j->positions->data, j->positions->dtype, begin + k, lows[k]);
}

static void search_range(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const int64_t width = j->values->dims[1];
    for (int64_t count; begin < end; begin += count) {
        count = smaller(ABREAST, smaller(end - begin, width - begin % width));
        if (j->sorted->dtype == WF_FLOAT32) search(j, WF_FLOAT32, begin, count);
        else search(j, j->sorted->dtype, begin, count);
    }
}

static int run(wf_context *c, int is_upper) {
    job j = {c->inputs[0], c->inputs[1], c->outputs[0], is_upper};
    wf_parallel_for(c, j.values->count, 30, search_range, &j);
    return WF_OK;
}

static int prepare(wf_context *c) {
    const wf_tensor *sorted = c->inputs[0], *values = c->inputs[1];
    WF_REQUIRE(c, sorted->rank == 2 && values->rank == 2 && sorted->dims[0] == values->dims[0],
               "The sequences and values must be matrices with as many rows, but are %s and %s.",
               WF_SHAPE(sorted), WF_SHAPE(values));
    WF_REQUIRE(c, wf_attr_int(c, "out_type") == WF_INT64 || sorted->dims[1] <= INT32_MAX,
               "Positions in shape %s do not fit in int32. Use out_type=int64.", WF_SHAPE(sorted));
    return wf_resize_like(c, 0, 1);
}

static int run_lower(wf_context *c) { return run(c, 0); }
static int run_upper(wf_context *c) { return run(c, 1); }

const wf_kernel lower_bound = WF_KERNEL(prepare, run_lower);
const wf_kernel upper_bound = WF_KERNEL(prepare, run_upper);
