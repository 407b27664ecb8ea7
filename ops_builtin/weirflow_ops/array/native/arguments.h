/* What the kernels' prepare functions share: reading and checking axes and shapes. */
#ifndef ARRAY_ARGUMENTS_H
#define ARRAY_ARGUMENTS_H

#include <inttypes.h>
#include <string.h>

#include "weirflow.h"

/* Declare `name` as the kernel's state, with `extra` bytes for a flexible array at its end. */
#define NEW_STATE(c, type, name, extra)                                \
    type *name = wf_allocate_state(c, sizeof(type) + (size_t)(extra)); \
    if (!name) return WF_RESOURCE_EXHAUSTED

#define REQUIRE_RANK(c, rank)                                                        \
    WF_REQUIRE(c, (rank) <= WF_MAX_RANK, "A tensor has at most %d axes, not %d.", \
               WF_MAX_RANK, (int)(rank))

/* One integer for each axis. */
typedef struct vector {
    int length;
    int64_t at[WF_MAX_RANK];
} vector;
#define VECTOR_TEXT(v) (wf_dims_text((v).length, (v).at).text)

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

static inline int64_t product(const int64_t *dims, int begin, int end) {
    int64_t result = 1;
    for (int i = begin; i < end; i++) result *= dims[i];
    return result;
}

static inline void append(vector *v, const int64_t *values, int begin, int end) {
    for (int i = begin; i < end; i++) v->at[v->length++] = values[i];
}

static inline vector dims_of(const wf_tensor *t) {
    vector dims;
    dims.length = 0;
    append(&dims, t->dims, 0, t->rank);
    return dims;
}

static inline int has_dims(const wf_tensor *t, int rank, const int64_t *dims) {
    if (t->rank != rank) return 0;
    for (int i = 0; i < rank; i++)
        if (t->dims[i] != dims[i]) return 0;
    return 1;
}

/* The elements between neighbours along each axis of a dense tensor. */
static inline void find_strides(int rank, const int64_t *dims, int64_t *strides) {
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) strides[i] = stride, stride *= dims[i];
}

static inline int resize_to(wf_context *c, int output, const vector *dims) {
    return wf_resize(c, output, dims->length, dims->at);
}

/* A scalar reads as a vector of one. */
static inline int read_vector(wf_context *c, int input, const char *name, vector *v) {
    const wf_tensor *t = c->inputs[input];
    v->length = 0;
    WF_REQUIRE(c, t->rank <= 1, "`%s` must be a vector, but has shape %s.", name, WF_SHAPE(t));
    WF_REQUIRE(c, t->count <= WF_MAX_RANK, "`%s` has %" PRId64 " entries, but a tensor has at "
               "most %d axes.", name, t->count, WF_MAX_RANK);
    const void *data = wf_read(c, input);
    v->length = (int)t->count;
    for (int i = 0; i < v->length; i++) v->at[i] = wf_index(data, t->dtype, i);
    return WF_OK;
}

static inline int require_one_for_each_axis(wf_context *c, int input, const char *name, int rank) {
    const wf_tensor *t = c->inputs[input];
    WF_REQUIRE(c, t->rank == 1 && t->count == rank, "`%s` needs one entry for each of the "
               "input's %d axes, but has shape %s.", name, rank, WF_SHAPE(t));
    return WF_OK;
}

static inline int read_shape(wf_context *c, int input, vector *dims) {
    WF_TRY(read_vector(c, input, "shape", dims));
    for (int i = 0; i < dims->length; i++)
        WF_REQUIRE(c, dims->at[i] >= 0, "Sizes cannot be negative, but the shape is %s.",
                   VECTOR_TEXT(*dims));
    return WF_OK;
}

static inline int read_scalar(wf_context *c, int input, const char *name, int64_t *value) {
    const wf_tensor *t = c->inputs[input];
    *value = 0;
    WF_REQUIRE(c, t->count == 1, "`%s` must be a scalar, but has shape %s.", name, WF_SHAPE(t));
    *value = wf_index(wf_read(c, input), t->dtype, 0);
    return WF_OK;
}

static inline int normalize_axis(wf_context *c, int64_t given, int rank, int *axis) {
    *axis = 0;
    WF_REQUIRE(c, -rank <= given && given < rank, "Axis %" PRId64 " is out of range for rank %d.",
               given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return WF_OK;
}

static inline int read_axis(wf_context *c, int input, int rank, int *axis) {
    int64_t given;
    *axis = 0;
    WF_TRY(read_scalar(c, input, "axis", &given));
    return normalize_axis(c, given, rank, axis);
}

static inline void store_index(void *data, int dtype, int64_t i, int64_t value) {
    if (dtype == WF_INT32) ((int32_t *)data)[i] = (int32_t)value;
    else ((int64_t *)data)[i] = value;
}

/* End a prepare that leaves run nothing to do. */
static inline int nothing_to_run(wf_context *c) {
    wf_choose(c, NULL);
    return WF_OK;
}

/* End a prepare whose one output is the first input's memory from `byte_offset` on. */
static inline int view_of_input(wf_context *c, int64_t byte_offset) {
    WF_TRY(wf_share(c, 0, WF_VIEW_OF, 0, byte_offset));
    return nothing_to_run(c);
}

#endif
