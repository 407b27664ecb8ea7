/* TopKV2, which also sorts. Of equal values the earlier comes first. */
#include "keys.h"
#include "loops.h"

#define INSERTION_LIMIT 48 /* above this k, a heap or a radix sort is quicker */

typedef struct entry {
    uint64_t key;
    int64_t index;
} entry;

typedef struct job {
    const wf_tensor *x, *values, *indices;
    int64_t length, k;
    entry *scratch; /* `room` entries for each worker */
    int64_t room;
} job;

static int sorts_whole_rows(int64_t length, int64_t k) {
    return k > INSERTION_LIMIT && k > length / 16;
}

static inline entry *select_by_insertion(const void *x, int dtype, int64_t length, int64_t k,
                                         entry *best) {
    for (int64_t i = 0; i < length; i++) {
        uint64_t key = key_of(x, dtype, i);
        if (i >= k && key <= best[k - 1].key) continue;
        int64_t at = smaller(i, k - 1);
        for (; at > 0 && best[at - 1].key < key; at--) best[at] = best[at - 1];
        best[at] = (entry){key, i};
    }
    return best;
}

static inline int is_worse(entry a, entry b) {
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* Put `item` at or below `at`, in a heap that has its worst entry on top. */
static void sift_down(entry *heap, int64_t size, int64_t at, entry item) {
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item)) break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static inline entry *select_by_heap(const void *x, int dtype, int64_t length, int64_t k,
                                    entry *heap) {
    for (int64_t i = k - 1; i >= 0; i--) sift_down(heap, k, i, (entry){key_of(x, dtype, i), i});
    for (int64_t i = k; i < length; i++) {
        uint64_t key = key_of(x, dtype, i);
        if (key > heap[0].key) sift_down(heap, k, 0, (entry){key, i});
    }
    for (int64_t size = k - 1; size > 0; size--) {
        entry last = heap[size];
        heap[size] = heap[0];
        sift_down(heap, size, 0, last);
    }
    return heap;
}

/* `from` has room for twice `length`. */
static inline entry *sort_by_radix(const void *x, int dtype, int64_t length, entry *from) {
    entry *to = from + length;
    for (int64_t i = 0; i < length; i++) from[i] = (entry){key_of(x, dtype, i), i};
    for (int shift = 0; shift < 8 * wf_item_size(dtype); shift += 8) {
        int64_t starts[256] = {0};
        for (int64_t i = 0; i < length; i++) starts[from[i].key >> shift & 255]++;
        if (starts[from[0].key >> shift & 255] == length) continue;
        for (int64_t digit = 255, total = 0; digit >= 0; digit--) {
            total += starts[digit];
            starts[digit] = total - starts[digit];
        }
        for (int64_t i = 0; i < length; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
        entry *filled = to;
        to = from, from = filled;
    }
    return from;
}

static inline __attribute__((always_inline)) void top_of_row(const job *j, int dtype, int64_t row,
                                                             entry *scratch) {
    int64_t length = j->length, k = j->k, item = wf_item_size(dtype);
    const char *x = (const char *)j->x->data + row * length * item;
    const entry *best = sorts_whole_rows(length, k) ? sort_by_radix(x, dtype, length, scratch)
                        : k > INSERTION_LIMIT ? select_by_heap(x, dtype, length, k, scratch)
                                              : select_by_insertion(x, dtype, length, k, scratch);
    for (int64_t i = 0; i < k; i++) {
        memcpy((char *)j->values->data + (row * k + i) * item, x + best[i].index * item, item);
        set_index(j->indices->data, j->indices->dtype, row * k + i, best[i].index);
    }
}

static void top_of_rows(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    entry *scratch = j->scratch + worker * j->room;
    for (int64_t row = begin; row < end; row++) {
        switch (j->x->dtype) {
        case WF_FLOAT32: top_of_row(j, WF_FLOAT32, row, scratch); break;
        case WF_FLOAT64: top_of_row(j, WF_FLOAT64, row, scratch); break;
        case WF_INT32: top_of_row(j, WF_INT32, row, scratch); break;
        default: top_of_row(j, WF_INT64, row, scratch);
        }
    }
}

static int run(wf_context *c) {
    const wf_tensor *x = c->inputs[0], *values = c->outputs[0];
    if (!values->count) return WF_OK;
    job j = {x, values, c->outputs[1], x->dims[x->rank - 1], values->dims[x->rank - 1], NULL, 0};
    int64_t rows = x->count / j.length;
    j.room = (sorts_whole_rows(j.length, j.k) ? 2 * j.length : j.k) + 4; /* a cache line apart */
    j.scratch = wf_scratch(c, sizeof(entry) * (size_t)(j.room * (rows > 1 ? wf_threads(c) : 1)));
    if (!j.scratch) return WF_RESOURCE_EXHAUSTED;
    if (rows == 1) top_of_rows(&j, 0, 1, 0);
    else wf_parallel_for(c, rows, (double)(j.length + 20 * j.k), top_of_rows, &j);
    return WF_OK;
}

static int prepare(wf_context *c) {
    const wf_tensor *x = c->inputs[0], *given = c->inputs[1];
    WF_REQUIRE(c, x->rank > 0, "The input must have at least one axis, but is a scalar.");
    WF_REQUIRE(c, given->rank == 0, "k must be a scalar, but has shape %s.", WF_SHAPE(given));
    long long k = wf_index(wf_read(c, 1), given->dtype, 0), length = x->dims[x->rank - 1];
    WF_REQUIRE(c, 0 <= k && k <= length, "k is %lld, but the last axis has %lld elements.", k,
               length);
    WF_REQUIRE(c, wf_attr_int(c, "index_type") == WF_INT64 || length <= INT32_MAX,
               "Positions in shape %s do not fit in int32. Use index_type=int64.", WF_SHAPE(x));
    int64_t dims[WF_MAX_RANK];
    memcpy(dims, x->dims, sizeof *dims * (size_t)x->rank);
    dims[x->rank - 1] = k;
    WF_TRY(wf_resize(c, 0, x->rank, dims));
    wf_set_cost(c, (double)x->count * (1 + 20 * (double)k / (double)(length + 1)));
    return wf_resize(c, 1, x->rank, dims);
}

const wf_kernel top_k = WF_KERNEL(prepare, run);
