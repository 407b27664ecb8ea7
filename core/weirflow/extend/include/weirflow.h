/* The C interface between weirflow and native kernels.
 *
 * An op package keeps its own copy of this file, and links against nothing. Every struct that
 * starts with `size` only ever grows at its end, so a kernel built against one version of the
 * header runs on every later runtime.
 *
 * A kernel is two functions, both called without the GIL:
 *
 *   prepare  checks shapes, sizes the outputs, picks a loop and fills in its state. It runs
 *            again only when the shape of an input, or a value that it read, has changed. It
 *            gets at an input's data only through wf_read and wf_invariant.
 *   run      computes. The outputs that prepare sized already have memory, uninitialised. The
 *            state is read-only: several threads may be running with it. It is called for
 *            empty tensors too.
 *
 * The runtime has checked dtypes and the number of inputs. It has not checked shapes or values.
 * An output has no dtype, dims or count until wf_resize has been called for it, and no data in
 * prepare: read none of them before. Every output must be resized, in prepare or in run.
 */
#ifndef WEIRFLOW_H
#define WEIRFLOW_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define WF_ABI_VERSION 1
#define WF_MAX_RANK 32
#define WF_KERNEL_CAPSULE "weirflow.kernel"

/* Numbered as in GraphDef. */
enum wf_dtype {
    WF_FLOAT32 = 1, WF_FLOAT64 = 2, WF_INT32 = 3, WF_UINT8 = 4, WF_INT16 = 5, WF_INT8 = 6,
    WF_STRING = 7, WF_COMPLEX64 = 8, WF_INT64 = 9, WF_BOOL = 10, WF_BFLOAT16 = 14,
    WF_UINT16 = 17, WF_COMPLEX128 = 18, WF_FLOAT16 = 19, WF_RESOURCE = 20, WF_VARIANT = 21,
    WF_UINT32 = 22, WF_UINT64 = 23
};

/* Each is raised as the class of that name in weirflow.errors. */
enum wf_status {
    WF_OK = 0, WF_CANCELLED = 1, WF_UNKNOWN = 2, WF_INVALID_ARGUMENT = 3,
    WF_DEADLINE_EXCEEDED = 4, WF_NOT_FOUND = 5, WF_RESOURCE_EXHAUSTED = 8,
    WF_FAILED_PRECONDITION = 9, WF_OUT_OF_RANGE = 11, WF_UNIMPLEMENTED = 12, WF_INTERNAL = 13
};

/* The widest vector instructions that may be used. On Arm, WF_ISA_BASE includes NEON. */
enum wf_isa { WF_ISA_BASE = 0, WF_ISA_AVX2 = 1, WF_ISA_AVX512 = 2 };

/* How an output's memory relates to an input's. */
enum wf_sharing {
    WF_VIEW_OF = 1,      /* It is the input's data from a byte offset on; run leaves it alone. */
    WF_COPY_OF = 2,      /* It starts as the input's data: the same memory if nobody else has it. */
    WF_MAY_OVERWRITE = 3 /* It may be given the input's memory, so run reads before it writes. */
};

/* Row-major and dense, aligned for its dtype. The elements of string, resource and variant
 * tensors are opaque handles. */
typedef struct wf_tensor {
    void *data;
    const int64_t *dims;
    int64_t count; /* the product of dims */
    int32_t dtype;
    int32_t rank;
} wf_tensor;

/* Bools, dtypes, ints, shapes (-1 for unknown) and lists of them are in `ints`. Floats are in
 * `floats`. Text and bytes are in `text`, 8-byte aligned and followed by a zero. */
typedef struct wf_attribute {
    int64_t count;
    const int64_t *ints;
    const double *floats;
    const char *text;
} wf_attribute;

typedef struct wf_context wf_context;
typedef int (*wf_function)(wf_context *);
typedef void (*wf_range_function)(void *argument, int64_t begin, int64_t end, int worker);

/* Call these through the wf_* functions below. */
typedef struct wf_api {
    size_t size;
    int (*fail)(wf_context *, int status, const char *message);
    const wf_attribute *(*attribute)(wf_context *, const char *name);
    const void *(*read)(wf_context *, int input);
    const void *(*invariant)(wf_context *, int input);
    void *(*allocate_state)(wf_context *, size_t bytes);
    int (*resize)(wf_context *, int output, int rank, const int64_t *dims);
    int (*share)(wf_context *, int output, int how, int input, int64_t offset);
    void (*choose)(wf_context *, wf_function run);
    void (*set_cost)(wf_context *, double nanoseconds);
    void *(*mutable_data)(wf_context *, int output);
    void *(*scratch)(wf_context *, size_t bytes);
    int (*threads)(wf_context *);
    void (*parallel_for)(wf_context *, int64_t count, double each, wf_range_function, void *);
    int (*isa)(wf_context *);
    const char *(*string)(wf_context *, int input, int64_t index, int64_t *length);
    int (*set_string)(wf_context *, int output, int64_t index, const char *, int64_t length);
    void *(*stream)(wf_context *);
} wf_api;

struct wf_context {
    size_t size;
    const wf_api *api;
    const wf_tensor *const *inputs; /* an input that is a list is spread out */
    const wf_tensor *const *outputs;
    int32_t input_count;
    int32_t output_count;
    const void *state; /* the first block that prepare allocated */
};

typedef struct wf_kernel {
    size_t size;
    int32_t abi_version;
    wf_function prepare;
    wf_function run; /* NULL where every output is a view, or prepare always chooses */
} wf_kernel;

#define WF_KERNEL(prepare, run) {sizeof(wf_kernel), WF_ABI_VERSION, (prepare), (run)}

/* Return from the calling function if `call` failed. */
#define WF_TRY(call) do { int wf_status_ = (call); if (wf_status_) return wf_status_; } while (0)

/* Refuse the user's input, with a printf message, unless `condition` holds. */
#define WF_REQUIRE(context, condition, ...) \
    do { if (!(condition)) return wf_fail(context, WF_INVALID_ARGUMENT, __VA_ARGS__); } while (0)

/* ---- Errors. The runtime adds the op, the node and the user's line. ---- */

#ifdef __GNUC__
__attribute__((format(printf, 3, 4), cold))
#endif
static inline int wf_fail(wf_context *c, int status, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return c->api->fail(c, status, message);
}

typedef struct wf_text { char text[160]; } wf_text;

/* "[2, 3]", for messages: wf_dims_text(rank, dims).text */
static inline wf_text wf_dims_text(int rank, const int64_t *dims) {
    wf_text result = {"["};
    size_t used = 1;
    for (int i = 0; i < rank && used + 26 < sizeof result.text; i++)
        used += (size_t)snprintf(result.text + used, 24, i ? ", %lld" : "%lld", (long long)dims[i]);
    result.text[used] = ']';
    return result;
}
#define WF_SHAPE(tensor) (wf_dims_text((tensor)->rank, (tensor)->dims).text)

/* ---- In prepare ---- */

/* An attribute of the node. One that the op lacks reads as empty. */
static inline const wf_attribute *wf_attr(wf_context *c, const char *name) {
    return c->api->attribute(c, name);
}
static inline int64_t wf_attr_int(wf_context *c, const char *name) {
    return wf_attr(c, name)->ints[0];
}
static inline double wf_attr_float(wf_context *c, const char *name) {
    return wf_attr(c, name)->floats[0];
}
static inline const char *wf_attr_text(wf_context *c, const char *name) {
    return wf_attr(c, name)->text;
}

/* The data of a small numeric input, such as an axis. A new value prepares the kernel again. */
static inline const void *wf_read(wf_context *c, int input) { return c->api->read(c, input); }

/* The data of an input that keeps its value for many runs (a constant, a loop invariant), or
 * NULL. Pack it into the state, but keep no pointer to it: its address may change. */
static inline const void *wf_invariant(wf_context *c, int input) {
    return c->api->invariant(c, input);
}

/* Zeroed memory, 64-byte aligned, that lives until the next prepare. The first block becomes
 * `c->state`. On NULL, return WF_RESOURCE_EXHAUSTED. */
static inline void *wf_allocate_state(wf_context *c, size_t bytes) {
    return c->api->allocate_state(c, bytes);
}

/* Set an output's dims. Refuses negative and overflowing sizes. An output whose size depends
 * on the data is resized in run instead, and gets its memory from wf_mutable_data. */
static inline int wf_resize(wf_context *c, int output, int rank, const int64_t *dims) {
    return c->api->resize(c, output, rank, dims);
}
static inline int wf_resize_like(wf_context *c, int output, int input) {
    return wf_resize(c, output, c->inputs[input]->rank, c->inputs[input]->dims);
}

/* After wf_resize: see enum wf_sharing. WF_MAY_OVERWRITE may be said of several inputs. */
static inline int wf_share(wf_context *c, int output, int how, int input, int64_t byte_offset) {
    return c->api->share(c, output, how, input, byte_offset);
}

/* Run this function in place of the kernel's own `run`; NULL where nothing is left to do. */
static inline void wf_choose(wf_context *c, wf_function run) { c->api->choose(c, run); }

/* Roughly how long run takes on one core. Without it, the time to touch every element. */
static inline void wf_set_cost(wf_context *c, double nanoseconds) {
    c->api->set_cost(c, nanoseconds);
}

static inline int wf_isa(wf_context *c) { return c->api->isa(c); }

/* ---- In run ---- */

/* The memory of an output that run has resized. On NULL, return WF_RESOURCE_EXHAUSTED. */
static inline void *wf_mutable_data(wf_context *c, int output) {
    return c->api->mutable_data(c, output);
}

/* One block, 64-byte aligned and uninitialised, valid until run returns or asks again. On
 * NULL, return WF_RESOURCE_EXHAUSTED. */
static inline void *wf_scratch(wf_context *c, size_t bytes) { return c->api->scratch(c, bytes); }

/* The bound on `worker` in wf_parallel_for. Results must not depend on it. */
static inline int wf_threads(wf_context *c) { return c->api->threads(c); }

/* Call `function` on disjoint ranges that cover [0, count), and wait. `each` is the time of one
 * item in nanoseconds: work too small to share stays on this thread. Worker k starts on the
 * k-th share of the range, so data tends to stay in one core's cache from op to op. The
 * function may not use the context, and no two calls with the same `worker` overlap. */
static inline void wf_parallel_for(wf_context *c, int64_t count, double each,
                                   wf_range_function function, void *argument) {
    c->api->parallel_for(c, count, each, function, argument);
}

/* An element of a string input. */
static inline const char *wf_string(wf_context *c, int input, int64_t index, int64_t *length) {
    return c->api->string(c, input, index, length);
}

/* Copy bytes into an element of a string output. Elements start empty. */
static inline int wf_set_string(wf_context *c, int output, int64_t index,
                                const char *text, int64_t length) {
    return c->api->set_string(c, output, index, text, length);
}

/* The stream of the kernel's device; NULL on the CPU. */
static inline void *wf_stream(wf_context *c) { return c->api->stream(c); }

/* ---- Anywhere ---- */

static inline int64_t wf_item_size(int dtype) {
    switch (dtype) {
    case WF_UINT8: case WF_INT8: case WF_BOOL: return 1;
    case WF_INT16: case WF_UINT16: case WF_FLOAT16: case WF_BFLOAT16: return 2;
    case WF_FLOAT32: case WF_INT32: case WF_UINT32: return 4;
    case WF_COMPLEX128: return 16;
    default: return 8;
    }
}

static inline int64_t wf_bytes(const wf_tensor *t) { return t->count * wf_item_size(t->dtype); }

/* Element i of int32 or int64 data. */
static inline int64_t wf_index(const void *data, int dtype, int64_t i) {
    return dtype == WF_INT32 ? ((const int32_t *)data)[i] : ((const int64_t *)data)[i];
}

#endif
