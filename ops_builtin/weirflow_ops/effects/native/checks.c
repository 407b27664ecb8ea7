/* Assert and CheckNumerics. They are native so that one that passes costs next to nothing. */
#include "weirflow_module.h"

#include <math.h>
#include <string.h>

/* Text that is cut short when it is full. */
typedef struct {
    char text[4096];
    size_t used;
} message;

__attribute__((format(printf, 2, 3))) static void append(message *m, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    m->used += (size_t)vsnprintf(m->text + m->used, sizeof m->text - m->used, format, arguments);
    va_end(arguments);
    if (m->used >= sizeof m->text) m->used = sizeof m->text - 1;
}

/* Number i of floating-point data, in which a complex element is two numbers. */
static double real_at(const wf_tensor *t, int64_t i) {
    if (t->dtype == WF_FLOAT64 || t->dtype == WF_COMPLEX128) return ((const double *)t->data)[i];
    if (t->dtype == WF_FLOAT32 || t->dtype == WF_COMPLEX64) return ((const float *)t->data)[i];
    int bits = ((const uint16_t *)t->data)[i];
    int digits = t->dtype == WF_FLOAT16 ? 10 : 7, top = (1 << (15 - digits)) - 1;
    int exponent = bits >> digits & top, fraction = bits & ((1 << digits) - 1);
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                  : exponent      ? ldexp(fraction + (1 << digits), exponent - top / 2 - digits)
                                  : ldexp(fraction, 1 - top / 2 - digits);
    return bits >> 15 ? -size : size;
}

static void append_element(message *m, wf_context *c, int input, int64_t i) {
    const wf_tensor *t = c->inputs[input];
    int digits = t->dtype == WF_FLOAT64 || t->dtype == WF_COMPLEX128 ? 15 : 7;
    int64_t length;
    switch (t->dtype) {
    case WF_BOOL: append(m, ((const uint8_t *)t->data)[i] ? "True" : "False"); break;
    case WF_INT8: append(m, "%d", ((const int8_t *)t->data)[i]); break;
    case WF_UINT8: append(m, "%d", ((const uint8_t *)t->data)[i]); break;
    case WF_INT16: append(m, "%d", ((const int16_t *)t->data)[i]); break;
    case WF_UINT16: append(m, "%d", ((const uint16_t *)t->data)[i]); break;
    case WF_UINT32: append(m, "%u", ((const uint32_t *)t->data)[i]); break;
    case WF_UINT64: append(m, "%llu", (unsigned long long)((const uint64_t *)t->data)[i]); break;
    case WF_INT32:
    case WF_INT64: append(m, "%lld", (long long)wf_index(t->data, t->dtype, i)); break;
    case WF_COMPLEX64:
    case WF_COMPLEX128:
        append(m, "%.*g%+.*gj", digits, real_at(t, 2 * i), digits, real_at(t, 2 * i + 1));
        break;
    case WF_STRING: {
        const char *text = wf_string(c, input, i, &length);
        if (length) append(m, "%.*s", (int)(length < 4096 ? length : 4096), text);
        break;
    }
    case WF_RESOURCE:
    case WF_VARIANT: append(m, "<handle>"); break;
    default: append(m, "%.*g", digits, real_at(t, i));
    }
}

__attribute__((cold, noinline)) static int fail_assertion(wf_context *c) {
    int64_t summarize = *(const int64_t *)c->state;
    message m = {"", 0};
    append(&m, "assertion failed:");
    for (int input = 1; input < c->input_count; input++) {
        int64_t count = c->inputs[input]->count;
        int is_cut = summarize >= 0 && summarize < count && c->inputs[input]->rank;
        append(&m, " [");
        for (int64_t i = 0; i < (is_cut ? summarize : count) && i < 4096; i++) {
            if (i) append(&m, " ");
            append_element(&m, c, input, i);
        }
        append(&m, is_cut ? "...]" : "]");
    }
    return c->api->fail(c, WF_INVALID_ARGUMENT, m.text);
}

static int prepare_assertion(wf_context *c) {
    WF_REQUIRE(c, c->inputs[0]->count == 1, "The condition must be a scalar, but has shape %s.",
               WF_SHAPE(c->inputs[0]));
    int64_t *summarize = wf_allocate_state(c, sizeof *summarize);
    if (!summarize) return WF_RESOURCE_EXHAUSTED;
    *summarize = wf_attr_int(c, "summarize");
    wf_set_cost(c, 2);
    return WF_OK;
}

static int run_assertion(wf_context *c) {
    return *(const uint8_t *)c->inputs[0]->data ? WF_OK : fail_assertion(c);
}

static int prepare_numerics(wf_context *c) {
    const wf_attribute *text = wf_attr(c, "message");
    size_t length = strlen(text->text);
    char *kept = wf_allocate_state(c, length + 1);
    if (!kept) return WF_RESOURCE_EXHAUSTED;
    memcpy(kept, text->text, length);
    WF_TRY(wf_resize_like(c, 0, 0));
    return wf_share(c, 0, WF_VIEW_OF, 0, 0);
}

/* Infinities and NaNs have every exponent bit set, so adding one to it carries into the sign. */
#define ANY_SPECIAL(name, type)                                                         \
    static int name(const type *bits, int64_t count, type exponent) {                   \
        type one = exponent & -exponent, found = 0;                                     \
        for (int64_t i = 0; i < count; i++) found |= (type)((bits[i] & exponent) + one); \
        return (int)(found >> (8 * sizeof(type) - 1));                                  \
    }
ANY_SPECIAL(any_special_16, uint16_t)
ANY_SPECIAL(any_special_32, uint32_t)
ANY_SPECIAL(any_special_64, uint64_t)

static int run_numerics(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    int is_bad = x->dtype == WF_FLOAT32   ? any_special_32(x->data, x->count, 0x7F800000)
                 : x->dtype == WF_FLOAT64 ? any_special_64(x->data, x->count, 0x7FF0000000000000)
                 : any_special_16(x->data, x->count, x->dtype == WF_FLOAT16 ? 0x7C00 : 0x7F80);
    if (!is_bad) return WF_OK;
    int has_nan = 0, has_infinity = 0;
    for (int64_t i = 0; i < x->count; i++) {
        has_nan |= isnan(real_at(x, i)) != 0;
        has_infinity |= isinf(real_at(x, i)) != 0;
    }
    return wf_fail(c, WF_INVALID_ARGUMENT, "%.400s : Tensor had %s values", (const char *)c->state,
                   has_nan && has_infinity ? "Inf and NaN" : has_nan ? "NaN" : "Inf");
}

static const wf_kernel assertion = WF_KERNEL(prepare_assertion, run_assertion);
static const wf_kernel check_numerics = WF_KERNEL(prepare_numerics, run_numerics);

WF_MODULE(_native, WF_EXPORT(assertion), WF_EXPORT(check_numerics))
